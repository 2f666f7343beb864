//! Loads, stores and atomics.
//!
//! Ordinary accesses stay cached: barriers and fences make them available and visible. Only volatile
//! ones do that for themselves. Vulkan's widest scope that needs no feature is the queue family.

use anywarp_ir::{self as ir, AtomicOp, ConvertOp, Inst, Space, Type};
use spirv::{Capability, MemoryAccess, Op, Scope, StorageClass};

use super::emitter::Emitter;
use super::inputs::Input;
use super::shapes::Shape;
use super::writer::Id;
use crate::Result;

/// A typed pointer.
#[derive(Clone, Copy)]
pub struct Place {
    pointer: Id,
    class: StorageClass,
    shape: Shape,
}

impl Place {
    fn scope(self) -> Scope {
        if self.class == StorageClass::Workgroup { Scope::Workgroup } else { Scope::QueueFamily }
    }
}

impl Emitter<'_> {
    pub fn access(&mut self, inst: &Inst) -> Result<()> {
        use ir::Op::*;
        let shape = Shape::of(self.function, inst);
        let place = self.place(inst, shape)?;
        let ty = self.w.vector(shape.ty, shape.count);
        match inst.op {
            Read(access)
                if self.shader.is_unchanging(access.array)
                    && place.class == StorageClass::PhysicalStorageBuffer =>
            {
                let value =
                    self.emit(Op::Load, ty, &[place.pointer, MemoryAccess::ALIGNED.bits(), shape.bytes()]);
                self.set_parts(&inst.results, value);
            }
            Load(ir::Access { volatile, .. }) | Read(ir::ArrayAccess { volatile, .. }) => {
                let operands = self.access_operands(place, volatile, MemoryAccess::MAKE_POINTER_VISIBLE);
                let stored = self.w.vector(place.shape.ty, place.shape.count);
                let value = self.emit(Op::Load, stored, &[&[place.pointer], &operands[..]].concat());
                let value = if stored == ty { value } else { self.emit(Op::Bitcast, ty, &[value]) };
                self.set_parts(&inst.results, value);
            }
            Store(ir::Access { volatile, .. }) | Write(ir::ArrayAccess { volatile, .. }) => {
                let operands = self.access_operands(place, volatile, MemoryAccess::MAKE_POINTER_AVAILABLE);
                let stored = self.w.vector(place.shape.ty, place.shape.count);
                let value = self.join(ty, &inst.args[1..]);
                let value = if stored == ty { value } else { self.emit(Op::Bitcast, stored, &[value]) };
                self.body.code.push_parts(Op::Store, &[&[place.pointer, value], &operands]);
            }
            Atomic(op, _) | Update(op, _) => {
                let old = self.atomic(op, place, &self.ids(&inst.args[1..]));
                self.set(inst.results[0], old.ok_or_else(|| self.unexpected(inst))?);
            }
            _ => return Err(self.unexpected(inst)),
        }
        Ok(())
    }

    fn place(&mut self, inst: &Inst, shape: Shape) -> Result<Place> {
        use ir::Op::*;
        let at = inst.args[0];
        if shape.ty == Type::Bool || !matches!(shape.count, 1 | 2 | 4) {
            return Err(self.unexpected(inst));
        }
        let address = match (inst.op, inst.op.array()) {
            (_, Some(array)) if self.layout.contains_key(&array) => {
                let view = self.view(array, shape);
                let pointer = self.element_pointer(view, at);
                return Ok(Place { pointer, class: view.class, shape: view.element });
            }
            (_, Some(array)) => {
                let base = self.input(Input::Array(array.0));
                self.address(base, at)
            }
            (Load(ir::Access { space, .. }) | Store(ir::Access { space, .. }) | Atomic(_, space), _)
                if space == Space::Global =>
            {
                self.id(at)
            }
            _ => return Err(self.unexpected(inst)),
        };
        Ok(self.device_place(address, shape))
    }

    /// A constant part of a 64-bit offset is added last, so that neighbouring accesses share the rest.
    pub fn address(&mut self, base: Id, offset: ir::Value) -> Id {
        let ty = self.function.type_of(offset);
        if let (Type::I64, Some(&(rest, constant))) = (ty, self.body.sums.get(&offset)) {
            let operands =
                [self.op(Op::IAdd, ty, &[base, self.id(rest)]), self.w.constant(ty, constant as u64)];
            return self.op(Op::IAdd, ty, &operands);
        }
        let offset = self.convert(ConvertOp::SignExtend, ty, Type::I64, self.id(offset));
        self.op(Op::IAdd, Type::I64, &[base, offset])
    }

    fn device_place(&mut self, address: Id, shape: Shape) -> Place {
        match shape.ty.bytes() {
            1 => self.w.require(Capability::StorageBuffer8BitAccess),
            2 => self.w.require(Capability::StorageBuffer16BitAccess),
            _ => {}
        }
        let class = StorageClass::PhysicalStorageBuffer;
        let ty = self.w.vector(shape.ty, shape.count);
        let ty = self.w.pointer(class, ty);
        Place { pointer: self.emit(Op::ConvertUToPtr, ty, &[address]), class, shape }
    }

    /// Reads device memory that no thread writes.
    pub fn load_constant(&mut self, address: Id, shape: Shape) -> Id {
        let pointer = self.device_place(address, shape).pointer;
        let ty = self.w.vector(shape.ty, shape.count);
        self.emit(Op::Load, ty, &[pointer, MemoryAccess::ALIGNED.bits(), shape.bytes()])
    }

    /// `publish` is what a volatile access does besides.
    fn access_operands(&mut self, place: Place, volatile: bool, publish: MemoryAccess) -> Vec<u32> {
        if place.class == StorageClass::Private {
            return Vec::new();
        }
        let (mut flags, mut operands) = (MemoryAccess::NONE, vec![0]);
        if place.class == StorageClass::PhysicalStorageBuffer {
            flags |= MemoryAccess::ALIGNED;
            operands.push(place.shape.bytes());
        }
        if volatile {
            flags |= MemoryAccess::VOLATILE | MemoryAccess::NON_PRIVATE_POINTER | publish;
            operands.push(self.w.word(place.scope() as u32));
        } else if match place.class {
            StorageClass::Workgroup => self.usage.orders_shared_memory,
            _ => self.usage.orders_device_memory,
        } {
            flags |= MemoryAccess::NON_PRIVATE_POINTER;
        }
        operands[0] = flags.bits();
        operands
    }

    fn atomic(&mut self, op: AtomicOp, place: Place, args: &[Id]) -> Option<Id> {
        let ty = place.shape.ty;
        if place.class == StorageClass::Private {
            return self.update_own(op, place, args);
        }
        const FLOAT_ADD: &str = "SPV_EXT_shader_atomic_float_add";
        match (ty, op) {
            (Type::I32, _) => {}
            (Type::I64, _) => self.w.require(Capability::Int64Atomics),
            (Type::F32, AtomicOp::FAdd) => {
                self.w.require_extension(FLOAT_ADD, Capability::AtomicFloat32AddEXT)
            }
            (Type::F64, AtomicOp::FAdd) => {
                self.w.require_extension(FLOAT_ADD, Capability::AtomicFloat64AddEXT)
            }
            _ => return None,
        }
        let (scope, relaxed) = (self.w.word(place.scope() as u32), self.w.word(0));
        let op = match op {
            AtomicOp::Add => Op::AtomicIAdd,
            AtomicOp::MinS => Op::AtomicSMin,
            AtomicOp::MinU => Op::AtomicUMin,
            AtomicOp::MaxS => Op::AtomicSMax,
            AtomicOp::MaxU => Op::AtomicUMax,
            AtomicOp::And => Op::AtomicAnd,
            AtomicOp::Or => Op::AtomicOr,
            AtomicOp::Xor => Op::AtomicXor,
            AtomicOp::Exchange => Op::AtomicExchange,
            AtomicOp::FAdd => Op::AtomicFAddEXT,
            AtomicOp::CompareExchange => {
                let operands = [place.pointer, scope, relaxed, relaxed, args[1], args[0]];
                return Some(self.op(Op::AtomicCompareExchange, ty, &operands));
            }
            AtomicOp::Increment | AtomicOp::Decrement => return None,
        };
        Some(self.op(op, ty, &[place.pointer, scope, relaxed, args[0]]))
    }

    /// An atomic on memory that no other thread has.
    fn update_own(&mut self, op: AtomicOp, place: Place, args: &[Id]) -> Option<Id> {
        let ty = place.shape.ty;
        let old = self.op(Op::Load, ty, &[place.pointer]);
        let new = match op {
            AtomicOp::Exchange => args[0],
            AtomicOp::CompareExchange => {
                let equal = self.op(Op::IEqual, Type::Bool, &[old, args[0]]);
                self.op(Op::Select, ty, &[equal, args[1], old])
            }
            _ => self.binary(op.binary()?, ty, &[old, args[0]])?,
        };
        self.body.code.push(Op::Store, &[place.pointer, new]);
        Some(old)
    }
}
