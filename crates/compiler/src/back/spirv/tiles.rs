//! Multiplies tiles as cooperative matrices.
//!
//! Drivers keep each lane's elements in registers, so making a matrix of them costs nothing.

use anywarp_ir::{Factor, Inst, Role, Tile, Type};
use spirv::{Capability, CooperativeMatrixOperands, CooperativeMatrixUse, FPEncoding, Op, Scope};

use super::emitter::Emitter;
use super::writer::Id;

/// NVIDIA's driver numbers all of a lane's elements in one line before those in its other line. The IR,
/// like PTX, does that for B alone.
fn in_driver_order<T: Copy>(tile: Tile, role: Role, values: &[T]) -> Vec<T> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by_key(|&value| tile.position(role, 0, value * tile.per_value(role)));
    order.into_iter().map(|value| values[value]).collect()
}

impl Emitter<'_> {
    pub fn multiply_tiles(&mut self, tile: Tile, inst: &Inst) {
        self.w.require_extension("SPV_KHR_cooperative_matrix", Capability::CooperativeMatrixKHR);
        let id = |value| self.body.halves.unhidden.get(value).copied().unwrap_or(self.id(*value));
        let args: Vec<_> = inst.args.iter().map(id).collect();
        let mut operands: Vec<Id> = Role::ALL
            .into_iter()
            .zip(tile.split(&args))
            .map(|(role, values)| self.matrix(tile, role, values))
            .collect();
        if tile.factor == Factor::S8 {
            let all_signed =
                CooperativeMatrixOperands::all() - CooperativeMatrixOperands::SATURATING_ACCUMULATION_KHR;
            operands.push(all_signed.bits());
        }
        let (element, ty) = self.matrix_types(tile, Role::Accumulator);
        let product = self.emit(Op::CooperativeMatrixMulAddKHR, ty, &operands);
        for (index, result) in (0..).zip(in_driver_order(tile, Role::Accumulator, &inst.results)) {
            let (sum, wanted) =
                (self.emit(Op::CompositeExtract, element, &[product, index]), self.type_id(result));
            let sum = if element == wanted { sum } else { self.emit(Op::Bitcast, wanted, &[sum]) };
            self.set(result, sum);
        }
    }

    fn matrix(&mut self, tile: Tile, role: Role, values: &[Id]) -> Id {
        let ((element, ty), count) = (self.matrix_types(tile, role), tile.per_value(role) as u32);
        let mut elements = Vec::new();
        for value in in_driver_order(tile, role, values) {
            if count > 1 {
                let vector = self.w.declare_type(Op::TypeVector, &[element, count]);
                let vector = self.emit(Op::Bitcast, vector, &[value]);
                elements.extend(
                    (0..count).map(|index| self.emit(Op::CompositeExtract, element, &[vector, index])),
                );
            } else {
                elements.push(if tile.factor == Factor::S8 {
                    self.emit(Op::Bitcast, element, &[value])
                } else {
                    value
                });
            }
        }
        let filled = self.emit(Op::CompositeConstruct, ty, &elements[..1]);
        (0..)
            .zip(elements)
            .skip(1)
            .fold(filled, |matrix, (index, it)| self.emit(Op::CompositeInsert, ty, &[it, matrix, index]))
    }

    /// The types of an element and of the matrix.
    fn matrix_types(&mut self, tile: Tile, role: Role) -> (Id, Id) {
        let element = match tile.element_type(role) {
            Type::BF16 => {
                self.w.require_extension("SPV_KHR_bfloat16", Capability::BFloat16TypeKHR);
                self.w.require(Capability::BFloat16CooperativeMatrixKHR);
                self.w.declare_type(Op::TypeFloat, &[16, FPEncoding::BFloat16KHR as u32])
            }
            ty if tile.factor == Factor::S8 => {
                self.w.require(Capability::Int8);
                self.w.declare_type(Op::TypeInt, &[ty.bits(), 1])
            }
            ty => self.w.scalar(ty),
        };
        let [m, n, k] = tile.size().map(|it| it as u32);
        let shape = match role {
            Role::A => [m, k, CooperativeMatrixUse::MatrixAKHR as u32],
            Role::B => [k, n, CooperativeMatrixUse::MatrixBKHR as u32],
            Role::Accumulator => [m, n, CooperativeMatrixUse::MatrixAccumulatorKHR as u32],
        };
        let [rows, columns, usage] = shape.map(|it| self.w.word(it));
        let scope = self.w.word(Scope::Subgroup as u32);
        (element, self.w.declare_type(Op::TypeCooperativeMatrixKHR, &[element, scope, rows, columns, usage]))
    }
}
