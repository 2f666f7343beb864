//! Asks for the memory that a later block will use.
//!
//! Short blocks touch a little of many rows, which processors' own prefetchers follow poorly.

use anywarp_ir::{BinaryOp, Builtin, ConvertOp, Inst, Op, Space, Value};

use super::address::Place;
use super::emitter::Emitter;
use super::llvm::{I32, Ty, Val};

const BLOCKS_AHEAD: i64 = 2;
const LINE_BYTES: i64 = 64;
/// The widest access that is worth it.
const MAX_LINES: i64 = 8;
/// How many operations of an address are looked into.
const MAX_OPERATIONS: u32 = 32;

impl Emitter<'_> {
    /// Prefetches for a load or store whose lanes lie as in `place`. Accesses in loops are
    /// left alone: they either stream, or return to the same data.
    pub fn prefetch(&self, inst: &Inst, space: Space, place: &Place) {
        let (address, is_write) = (inst.args[0], inst.results.is_empty());
        let Place::Spread { base, offsets } = place else { return };
        let extent = offsets.last().copied().unwrap_or(0);
        let is_worth_it = (LINE_BYTES / 2..MAX_LINES * LINE_BYTES).contains(&extent);
        if space.is_window() || self.loop_depth > 0 || !is_worth_it || self.is_neighbour(address) {
            return;
        }
        let Some(distance) = self.growth(address, &mut { MAX_OPERATIONS }) else { return };
        let w = self.w;
        w.unit.declare("void @llvm.prefetch.p0(ptr, i32, i32, i32)".to_owned());
        for line in 0..=extent / LINE_BYTES {
            let pointer = w.pointer(w.with_int("add", w.add(*base, distance), line * LINE_BYTES));
            w.line(format_args!(
                "call void @llvm.prefetch.p0({pointer}, i32 {}, i32 3, i32 1)",
                u8::from(is_write)
            ));
        }
    }

    /// Whether `address` is a few bytes from another, whose lines are most likely fetched anyway.
    fn is_neighbour(&self, address: Value) -> bool {
        let sum = self.definitions[address.index()].filter(|inst| inst.op == Op::Binary(BinaryOp::Add));
        let offset = sum.and_then(|inst| self.shape(inst.args[1]).constant());
        offset.is_some_and(|offset| (offset as i64).unsigned_abs() < LINE_BYTES as u64)
    }

    /// A guess at how much larger `value` is in the later block, if it grows with the block's x.
    fn growth(&self, value: Value, budget: &mut u32) -> Option<Val> {
        let (w, inst) = (self.w, self.definitions[value.index()]?);
        *budget = budget.checked_sub(1)?;
        let uniform =
            |index: usize| self.shape(inst.args[index]).is_uniform().then(|| self.held(inst.args[index]));
        let mut growth = |index: usize| self.growth(inst.args[index], budget);
        let ty = Ty::scalar(self.function.type_of(value));
        match inst.op {
            Op::Builtin(Builtin::BlockX) => Some(I32.int(BLOCKS_AHEAD)),
            Op::Convert(ConvertOp::SignExtend | ConvertOp::ZeroExtend | ConvertOp::Truncate) => {
                Some(w.resize(growth(0)?, ty.element, true))
            }
            Op::Binary(BinaryOp::Add | BinaryOp::Or) => {
                [growth(0), growth(1)].into_iter().flatten().reduce(|a, b| w.add(a, b))
            }
            Op::Binary(BinaryOp::Sub) => growth(0),
            Op::Binary(BinaryOp::Mul) => {
                [(0, 1), (1, 0)].into_iter().find_map(|(a, b)| Some(w.binary("mul", uniform(b)?, growth(a)?)))
            }
            Op::Binary(BinaryOp::Shl) => {
                Some(super::arithmetic::binary(w, BinaryOp::Shl, growth(0)?, uniform(1)?))
            }
            _ => None,
        }
    }
}
