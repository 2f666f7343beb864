//! Finds words that are put together from two halves.
//!
//! NVIDIA's compilers round two floats, or move two halves, in one fast instruction only if they are told of the
//! pair. Given shifts and masks, they round each float on the much slower unit for special functions.

use anywarp_ir::{BinaryOp, ConvertOp, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub enum Half {
    /// A 16-bit value.
    Whole(Value),
    /// A word's low half, 0, or its high one, 1.
    Of(Value, u32),
}

#[derive(Default)]
pub struct Pairs {
    /// Words that are zero but for their low half, 0, or their high one, 1.
    placed: FxHashMap<Value, (Half, u32)>,
}

impl Pairs {
    /// The low and the high half of the instruction's result, if it joins two. It must see all arithmetic.
    pub fn joined(
        &mut self,
        function: &Function,
        constants: &FxHashMap<Value, u64>,
        inst: &Inst,
    ) -> Option<[Half; 2]> {
        use BinaryOp::{And, Or, Shl, ShrU};
        let (&first, &result) = (inst.args.first()?, inst.results.first()?);
        if function.type_of(result) != Type::I32 {
            return None;
        }
        let placed = |index: usize| self.placed.get(inst.args.get(index)?).copied();
        let constant = inst.args.get(1).and_then(|value| constants.get(value)).map(|&bits| bits as u32);
        let found = match (inst.op, placed(0), constant) {
            (Op::Convert(ConvertOp::ZeroExtend), ..) if function.type_of(first) == Type::I16 => {
                (Half::Whole(first), 0)
            }
            (Op::Binary(Shl), Some(same), Some(0)) | (Op::Binary(And), Some(same @ (_, 0)), Some(0xffff)) => {
                same
            }
            (Op::Binary(Shl), Some((moved, 0)), Some(16)) => (moved, 1),
            (Op::Binary(And), _, Some(0xffff)) => (Half::Of(first, 0), 0),
            (Op::Binary(And), _, Some(0xffff_0000)) => (Half::Of(first, 1), 1),
            (Op::Binary(Shl), _, Some(16)) => (Half::Of(first, 0), 1),
            (Op::Binary(ShrU), _, Some(16)) => (Half::Of(first, 1), 0),
            (Op::Binary(Or), Some(one), _) => {
                return match (one, placed(1)?) {
                    ((low, 0), (high, 1)) | ((high, 1), (low, 0)) => Some([low, high]),
                    _ => None,
                };
            }
            _ => return None,
        };
        self.placed.insert(result, found);
        None
    }
}
