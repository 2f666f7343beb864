//! A module's code: its kernels, and a copy of each function for each style of kernel that calls it.

use std::cell::RefCell;

use anywarp_ir::{FunctionId, GlobalId, Module, Op, Space, Type};
use rustc_hash::FxHashMap;

use super::abi::Request;
use super::emitter::{Emitter, Group, RUNTIME_PARAMS, local_stride, serve};
use super::llvm::{I32, I64, Ty, Unit, Writer};
use super::plan::{Plan, Style};
use crate::Result;
use crate::passes::call_graph::CallGraph;

/// The kernel is part of the key only for functions that depend on its shared memory or parameters.
type InstanceKey = (FunctionId, Style, bool, Option<FunctionId>);

pub struct Program<'m> {
    pub module: &'m Module,
    pub unit: &'m Unit,
    pub graph: CallGraph,
    /// The variables that the runtime allocates, in the order of its table.
    pub variables: Vec<GlobalId>,
    instances: RefCell<FxHashMap<InstanceKey, String>>,
    pending: RefCell<Vec<(FunctionId, Plan, String)>>,
    depends_on_kernel: Vec<bool>,
}

impl<'m> Program<'m> {
    pub fn new(module: &'m Module, unit: &'m Unit) -> Self {
        let ids = (0..module.globals.len() as u32).map(GlobalId);
        let variables = ids.filter(|id| module.globals[id.index()].space != Space::Shared).collect();
        let mut depends_on_kernel = vec![false; module.functions.len()];
        for (function, depends) in module.functions.iter().zip(&mut depends_on_kernel) {
            function.body.for_each_inst(&mut |inst| match inst.op {
                Op::GlobalAddress(id) => *depends |= module.globals[id.index()].space == Space::Shared,
                Op::InSpace(_) => *depends = true,
                _ => {}
            });
        }
        let (instances, pending) = Default::default();
        Program {
            module,
            unit,
            graph: CallGraph::new(module),
            variables,
            instances,
            pending,
            depends_on_kernel,
        }
    }

    pub fn variable_index(&self, id: GlobalId) -> usize {
        self.variables.partition_point(|&other| other < id)
    }

    /// The name of `function` as compiled for `plan`. [`Self::emit_called_functions`] defines it.
    pub fn instance(&self, function: FunctionId, plan: &Plan) -> String {
        let depends = self.graph.reachable([function]).iter().any(|id| self.depends_on_kernel[id.index()]);
        let mut instances = self.instances.borrow_mut();
        let name = format!("function{}", instances.len());
        let key = (function, plan.style, plan.is_recursive, depends.then_some(plan.kernel));
        let request = || {
            self.pending.borrow_mut().push((function, plan.clone(), name.clone()));
            name
        };
        instances.entry(key).or_insert_with(request).clone()
    }

    pub fn emit_called_functions(&self) -> Result<()> {
        loop {
            let Some((id, plan, name)) = self.pending.borrow_mut().pop() else { return Ok(()) };
            let (function, w) = (&self.module.functions[id.index()], Writer::new(self.unit));
            let (local, [frame, first, x, y, z]) = (w.param(I64), [I32; 5].map(|ty| w.param(ty)));
            let mask = w.param(Ty::new(Type::Bool, plan.style.lanes));
            let mut emitter = Emitter::new(
                &w,
                self,
                &plan,
                function,
                Group { local, frame, first, thread: [x, y, z] },
                mask,
            );
            function
                .params
                .iter()
                .for_each(|&param| emitter.define(param, w.param(emitter.held_type(param))));
            if plan.is_recursive && function.frame_size > 0 {
                let end = w.with_int("add", frame, function.frame_size.into());
                w.either(w.compare("ule", end, local_stride(&w, &plan)), Vec::new, || {
                    serve(&w, Request::StackOverflow, &[]);
                    Vec::new()
                });
            }
            let results = emitter.body()?;
            w.finish_returning(&results, &name, RUNTIME_PARAMS, "noinline");
        }
    }
}
