//! Which functions call which.

use anywarp_ir::{Function, FunctionId, Module, Op};

use crate::cfg::graph::{cycles, postorder};

pub struct CallGraph {
    /// One entry for each direct call.
    callees: Vec<Vec<usize>>,
    recursive: Vec<bool>,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let calls = |function: &Function| {
            let mut callees = Vec::new();
            function.body.for_each_inst(&mut |inst| {
                if let Op::Call(callee) = inst.op {
                    callees.push(callee.index());
                }
            });
            callees
        };
        let callees: Vec<Vec<usize>> = module.functions.iter().map(calls).collect();
        let mut recursive = vec![false; callees.len()];
        for function in
            cycles(0..callees.len(), |caller| callees[caller].iter().copied()).into_iter().flatten()
        {
            recursive[function] = true;
        }
        CallGraph { callees, recursive }
    }

    pub fn is_recursive(&self, function: FunctionId) -> bool {
        self.recursive[function.index()]
    }

    /// The target of each call in `caller`.
    pub fn callees(&self, caller: FunctionId) -> impl Iterator<Item = FunctionId> {
        self.callees[caller.index()].iter().map(|&index| FunctionId(index as u32))
    }

    /// The roots and all that they call, callees first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
        let order = postorder(roots.into_iter().map(FunctionId::index), |caller| {
            self.callees[caller].iter().copied()
        });
        order.into_iter().map(|index| FunctionId(index as u32)).collect()
    }
}

pub fn kernels(module: &Module) -> Vec<FunctionId> {
    let ids = (0..).map(FunctionId).zip(&module.functions);
    ids.filter(|(_, function)| function.kernel.is_some()).map(|(id, _)| id).collect()
}
