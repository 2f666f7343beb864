//! Pairs of 16-bit values, and roundings to f16.
//!
//! NVIDIA's compiler drops a rounding that it can see is widened again, so each result meets a zero that it cannot see.

use anywarp_ir::{self as ir, ConvertOp, Inst, Type, Value};
use rustc_hash::FxHashMap;
use spirv::Op;

use super::emitter::Emitter;
use super::inputs::Input;
use super::writer::Id;
use crate::back::pairs::{Half, Pairs};

#[derive(Default)]
pub struct Halves {
    pairs: Pairs,
    /// The f32 that each f16, or its bits, was rounded from.
    sources: FxHashMap<Value, Value>,
    /// Words of two roundings, before they met the zero. Matrix units widen nothing, and take these.
    pub unhidden: FxHashMap<Value, Id>,
}

impl Emitter<'_> {
    pub fn hide_rounding(&mut self, bits: Id, ty: Type) -> Id {
        let zero = self.input(Input::Zero);
        let zero = self.convert(ConvertOp::Truncate, Type::I32, ty, zero);
        self.op(Op::BitwiseOr, ty, &[bits, zero])
    }

    /// The instruction's result, if it is a pair that has an instruction. It must see all arithmetic.
    pub fn pair(&mut self, inst: &Inst) -> Option<Id> {
        let (halves, function, result) = (&mut self.body.halves, self.function, inst.results[0]);
        let source = match (inst.op, &inst.args[..]) {
            (ir::Op::Convert(ConvertOp::Bitcast), [from]) => halves.sources.get(from).copied(),
            (ir::Op::Convert(ConvertOp::FloatToFloat), &[from]) => {
                ([from, result].map(|it| function.type_of(it)) == [Type::F32, Type::F16]).then_some(from)
            }
            _ => None,
        };
        halves.sources.extend(source.map(|source| (result, source)));
        match halves.pairs.joined(function, &self.body.constants, inst)? {
            [Half::Whole(low), Half::Whole(high)] => {
                let floats = [*halves.sources.get(&low)?, *halves.sources.get(&high)?];
                Some(self.round_both(floats, result))
            }
            [Half::Of(low, from_low), Half::Of(high, from_high)] if self.has_i16 => {
                let vector = self.w.vector(Type::I16, 2);
                let [low, high] = [low, high].map(|word| self.emit(Op::Bitcast, vector, &[self.id(word)]));
                let picked = self.emit(Op::VectorShuffle, vector, &[low, high, from_low, 2 + from_high]);
                Some(self.op(Op::Bitcast, Type::I32, &[picked]))
            }
            _ => None,
        }
    }

    fn round_both(&mut self, floats: [Value; 2], result: Value) -> Id {
        let [wide, narrow] = [Type::F32, Type::F16].map(|ty| self.w.vector(ty, 2));
        let floats = self.join(wide, &floats);
        let rounded = self.emit(Op::FConvert, narrow, &[floats]);
        let word = self.op(Op::Bitcast, Type::I32, &[rounded]);
        self.body.halves.unhidden.insert(result, word);
        self.hide_rounding(word, Type::I32)
    }
}
