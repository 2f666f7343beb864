//! Finds words that are put together from two 16-bit values.
//!
//! The assembler rounds two floats in one fast instruction only if a `mov` packs them. Given shifts and
//! masks, it converts each on the much slower unit for special functions.

use anywarp_ir::{BinaryOp, ConvertOp, Inst, Op, Type};

use super::body::{Body, Register};

/// A word that has a 16-bit register in one half, and zeros in the other.
#[derive(Clone, Copy)]
pub enum Half {
    Low(Register),
    High(Register),
}

impl Body<'_> {
    /// The low and the high half of the instruction's result, if it joins two. It must see every instruction.
    pub fn pair(&mut self, inst: &Inst, args: &[Register]) -> Option<[Register; 2]> {
        let half = |index: usize| self.halves.get(inst.args.get(index)?).copied();
        let constant = inst.args.get(1).and_then(|value| self.constants.get(value)).copied();
        let result = match (inst.op, half(0), constant) {
            (Op::Convert(ConvertOp::ZeroExtend), ..)
                if args[0].ty == Type::I16 && self.function.type_of(inst.results[0]) == Type::I32 =>
            {
                Half::Low(args[0])
            }
            (Op::Binary(BinaryOp::Shl), Some(same), Some(0)) => same,
            (Op::Binary(BinaryOp::And), Some(same @ Half::Low(_)), Some(0xffff)) => same,
            (Op::Binary(BinaryOp::Shl), Some(Half::Low(moved)), Some(16)) => Half::High(moved),
            (Op::Binary(BinaryOp::Or), Some(Half::Low(low)), _) => {
                return if let Half::High(high) = half(1)? { Some([low, high]) } else { None };
            }
            _ => return None,
        };
        self.halves.insert(inst.results[0], result);
        None
    }
}
