//! The state of a module that is being written, and its functions.

use std::collections::BTreeSet;

use anywarp_ir::{self as ir, Function, FunctionId, Inst, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Capability, ExecutionMode, FunctionControl, GlslStd450Op, Op};

use super::arrays::View;
use super::control::Construct;
use super::halves::Halves;
use super::inputs::{Input, Inputs};
use super::shapes::{Layout, Shape};
use super::writer::{GLSL, Id, MAIN, Section, Writer};
use super::{Code, Features, PipelineNeeds};
use crate::shader::{Shader, Target};
use crate::{Error, ErrorKind, Result};

pub struct Emitter<'a> {
    pub shader: &'a Shader,
    pub features: &'a Features,
    pub has_i16: bool,
    pub layout: Layout,
    pub usage: Usage,
    pub w: Writer,
    pub views: FxHashMap<(ir::GlobalId, Shape), View>,
    pub builtin_variables: FxHashMap<spirv::BuiltIn, Id>,
    pub block_size: [Id; 3],
    pub inputs: Inputs,
    pub push_constants: Id,
    function_ids: FxHashMap<FunctionId, Id>,
    pub function: &'a Function,
    pub body: Body,
}

/// What the shader as a whole does.
#[derive(Default)]
pub struct Usage {
    pub warps: bool,
    /// Whether threads can see each other's ordinary accesses to shared memory, and to device memory.
    pub orders_shared_memory: bool,
    pub orders_device_memory: bool,
    /// The barriers that order device memory.
    pub full_barriers: FxHashSet<*const Inst>,
    float_types: BTreeSet<Type>,
}

/// The function that is being written.
#[derive(Default)]
pub struct Body {
    /// What is computed once, on entry.
    prologue: Section,
    pub code: Section,
    pub block: Id,
    pub values: Vec<Id>,
    pub constants: FxHashMap<Value, u64>,
    /// Values that are another plus a constant.
    pub sums: FxHashMap<Value, (Value, i64)>,
    /// Byte offsets as indices, by the block that they were found in and the size of an element.
    pub indices: FxHashMap<(Id, Value, u32), Id>,
    pub halves: Halves,
    pub constructs: FxHashMap<ir::Label, Construct>,
    pub inputs: FxHashMap<Input, Id>,
    pub builtins: FxHashMap<ir::Builtin, Id>,
}

impl Usage {
    fn of(shader: &Shader) -> Usage {
        let full_barriers = super::barriers::ordering_device_memory(shader);
        let mut usage =
            Usage { orders_device_memory: !full_barriers.is_empty(), full_barriers, ..Usage::default() };
        for id in shader.functions() {
            let function = &shader.module.functions[id.index()];
            function.body.for_each_inst(&mut |inst| {
                use ir::Op::*;
                usage.warps |= inst.op.is_warp_wide();
                usage.orders_shared_memory |= matches!(inst.op, Barrier | WarpSync | Fence(_));
                usage.orders_device_memory |= matches!(inst.op, Fence(_));
                let types = inst.results.iter().map(|&result| function.type_of(result));
                usage.float_types.extend(types.filter(|ty| ty.is_float()));
            });
        }
        usage
    }
}

impl<'a> Emitter<'a> {
    pub fn new(shader: &'a Shader, target: &'a Target, layout: Layout) -> Self {
        let mut w = Writer::default();
        Emitter {
            shader,
            features: &target.spirv,
            has_i16: target.i8_and_i16,
            layout,
            usage: Usage::of(shader),
            push_constants: w.id(),
            w,
            views: FxHashMap::default(),
            builtin_variables: FxHashMap::default(),
            block_size: [0; 3],
            inputs: Inputs::default(),
            function_ids: FxHashMap::default(),
            function: shader.kernel(),
            body: Body::default(),
        }
    }

    pub fn module(mut self) -> Result<Code> {
        self.declare_block_size();
        self.declare_float_modes();
        self.shader.functions().into_iter().try_for_each(|id| self.define(id))?;
        self.declare_push_constants();
        let (warps, full_warps) = (self.usage.warps, self.has_full_warps());
        Ok(Code {
            words: self.w.finish(),
            pipeline: PipelineNeeds { inputs: self.inputs, warps, full_warps },
        })
    }

    /// Asks for IEEE 754, as far as the device offers it.
    fn declare_float_modes(&mut self) {
        let features = self.features;
        let mut modes = vec![
            (ExecutionMode::DenormPreserve, Capability::DenormPreserve, &features.keeps_subnormals),
            (ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE, &features.rounds_to_even),
        ];
        if features.float_controls2 {
            for ty in std::mem::take(&mut self.usage.float_types) {
                self.w.require_extension("SPV_KHR_float_controls2", Capability::FloatControls2);
                let (ty, no_liberties) = (self.w.scalar(ty), self.w.word(0));
                let mode = ExecutionMode::FPFastMathDefault as u32;
                self.w.modes.push(Op::ExecutionModeId, &[MAIN, mode, ty, no_liberties]);
            }
        } else {
            modes.push((
                ExecutionMode::SignedZeroInfNanPreserve,
                Capability::SignedZeroInfNanPreserve,
                &features.keeps_special_values,
            ));
        }
        for (mode, capability, widths) in modes {
            for &width in widths {
                self.w.require(capability);
                self.w.modes.push(Op::ExecutionMode, &[MAIN, mode as u32, width]);
            }
        }
    }

    fn define(&mut self, which: FunctionId) -> Result<()> {
        let function = &self.shader.module.functions[which.index()];
        let id = if which == self.shader.kernel { MAIN } else { self.w.id() };
        self.function_ids.insert(which, id);
        self.w.name(id, &function.name);
        self.function = function;
        self.body = Body { values: vec![0; function.value_types.len()], ..Body::default() };
        let mut signature = vec![self.result_type(&function.results)];
        signature.extend(function.params.iter().map(|&param| self.type_id(param)));
        let ty = self.w.declare_type(Op::TypeFunction, &signature);
        self.w.functions.push(Op::Function, &[signature[0], id, FunctionControl::NONE.bits(), ty]);
        for (&param, &ty) in function.params.iter().zip(&signature[1..]) {
            let id = self.w.id();
            self.w.functions.push(Op::FunctionParameter, &[ty, id]);
            self.set(param, id);
        }
        self.body.block = self.w.id();
        self.w.functions.push(Op::Label, &[self.body.block]);
        self.block(&function.body)?;
        let body = std::mem::take(&mut self.body);
        self.w.functions.append(body.prologue);
        self.w.functions.append(body.code);
        self.w.functions.push(Op::FunctionEnd, &[]);
        Ok(())
    }

    /// Several results travel in a struct.
    pub fn result_type(&mut self, types: &[Type]) -> Id {
        let members: Vec<Id> = types.iter().map(|&ty| self.w.scalar(ty)).collect();
        match members[..] {
            [] => self.w.declare_type(Op::TypeVoid, &[]),
            [only] => only,
            _ => self.w.declare_type(Op::TypeStruct, &members),
        }
    }

    pub fn inst(&mut self, inst: &Inst) -> Result<()> {
        use ir::Op::*;
        match inst.op {
            op if op.is_arithmetic() => self.arithmetic(inst),
            Load(access) if access.space == ir::Space::Param => self.load_argument(inst),
            Load(_) | Store(_) | Atomic(..) | Read(_) | Write(_) | Update(..) => self.access(inst),
            Call(callee) => {
                let ty = self.result_type(&self.shader.module.functions[callee.index()].results);
                let operands = [vec![self.function_ids[&callee]], self.ids(&inst.args)].concat();
                let whole = self.emit(Op::FunctionCall, ty, &operands);
                self.set_parts(&inst.results, whole);
                Ok(())
            }
            TileMultiply(tile) => {
                self.multiply_tiles(tile, inst);
                Ok(())
            }
            _ => self.thread_operation(inst),
        }
    }

    /// For what the passes should have removed.
    pub fn unexpected(&self, inst: &Inst) -> Error {
        let message = format!("{:?} has no form in SPIR-V; please report this as a bug", inst.op);
        Error::new(ErrorKind::Internal, self.shader.module.describe(inst.location), message)
    }

    pub fn id(&self, value: Value) -> Id {
        self.body.values[value.index()]
    }

    pub fn ids(&self, values: &[Value]) -> Vec<Id> {
        values.iter().map(|&value| self.id(value)).collect()
    }

    pub fn set(&mut self, value: Value, id: Id) {
        self.body.values[value.index()] = id;
    }

    /// Takes `whole` apart, unless it is one value.
    pub fn set_parts(&mut self, values: &[Value], whole: Id) {
        if let &[only] = values {
            return self.set(only, whole);
        }
        for (index, &value) in (0..).zip(values) {
            let part = self.op(Op::CompositeExtract, self.function.type_of(value), &[whole, index]);
            self.set(value, part);
        }
    }

    /// The reverse of [`Self::set_parts`].
    pub fn join(&mut self, ty: Id, values: &[Value]) -> Id {
        match self.ids(values)[..] {
            [only] => only,
            ref parts => self.emit(Op::CompositeConstruct, ty, parts),
        }
    }

    pub fn type_id(&mut self, value: Value) -> Id {
        self.w.scalar(self.function.type_of(value))
    }

    pub fn emit(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.w.id();
        self.body.code.push_parts(op, &[&[ty, id], operands]);
        id
    }

    /// An instruction with a scalar result.
    pub fn op(&mut self, op: Op, ty: Type, operands: &[u32]) -> Id {
        let ty = self.w.scalar(ty);
        self.emit(op, ty, operands)
    }

    pub fn glsl(&mut self, op: GlslStd450Op, ty: Type, operands: &[Id]) -> Id {
        self.op(Op::ExtInst, ty, &[&[GLSL, op as u32], operands].concat())
    }

    /// Runs `compute` at the start of the function. It may not nest.
    pub fn on_entry(&mut self, compute: impl FnOnce(&mut Self) -> Id) -> Id {
        std::mem::swap(&mut self.body.prologue, &mut self.body.code);
        let id = compute(self);
        std::mem::swap(&mut self.body.prologue, &mut self.body.code);
        id
    }
}
