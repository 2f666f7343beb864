//! Bitwise logic, shifts and byte permutation.

use anywarp_ir::{BinaryOp, Expr, Type};

use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{immediate, split_pair};
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::*;

/// A number of bits. One that is known needs no range checks at run time.
#[derive(Clone, Copy)]
pub enum Amount<'a> {
    Known(u32),
    Computed(Expr<'a>),
}

impl<'a> Amount<'a> {
    pub fn read(cx: &Context<'a>, operand: &Operand) -> Result<Self> {
        match immediate(operand) {
            Some(value) => Ok(Amount::Known(value as u32)),
            None => cx.read(operand, Type::I32).map(Amount::Computed),
        }
    }

    pub fn masked(self, mask: u32) -> Self {
        match self {
            Amount::Known(amount) => Amount::Known(amount & mask),
            Amount::Computed(amount) => Amount::Computed(amount & i64::from(mask)),
        }
    }

    /// `width - self`, or zero if that is negative.
    pub fn short_of(self, width: u32) -> Self {
        match self {
            Amount::Known(amount) => Amount::Known(width.saturating_sub(amount)),
            Amount::Computed(amount) => {
                Amount::Computed(i64::from(width) - amount.binary(BinaryOp::MinU, i64::from(width)))
            }
        }
    }

    /// Reads the amount for an instruction that says whether to `.clamp` or `.wrap` it at 32.
    pub fn read_in_mode(cx: &Context<'a>, operand: &Operand, mode: &str) -> Result<Self> {
        Self::read(cx, operand).map(|amount| if mode == "wrap" { amount.masked(31) } else { amount })
    }

    /// Shifts as PTX does: an amount of the width or more shifts everything out.
    pub fn shift(self, op: BinaryOp, value: Expr<'a>) -> Expr<'a> {
        let last = i64::from(value.ty().bits() - 1);
        match self {
            Amount::Known(0) => value,
            Amount::Known(amount) if i64::from(amount) <= last || op == BinaryOp::ShrS => {
                value.binary(op, last.min(amount.into()))
            }
            Amount::Known(_) => value.constant(0),
            Amount::Computed(amount) if op == BinaryOp::ShrS => {
                value.binary(op, amount.binary(BinaryOp::MinU, last).cast_u(value.ty()))
            }
            Amount::Computed(amount) => {
                amount.le_u(last).select(value.binary(op, amount.cast_u(value.ty())), 0)
            }
        }
    }

    /// A value of `like`'s type in which this many low bits are set.
    pub fn low_mask(self, like: Expr<'a>) -> Expr<'a> {
        match self {
            Amount::Known(amount) => like.constant(!(-1i64).unbounded_shl(amount)),
            Amount::Computed(_) => !self.shift(BinaryOp::Shl, like.constant(-1)),
        }
    }
}

pub fn bitwise(cx: &Context) -> Result<()> {
    let ty = cx.take_type(if cx.opcode() == "cnot" { &[B16, B32, B64] } else { &[Pred, B16, B32, B64] })?;
    match cx.opcode() {
        "and" => cx.elementwise(ty, |[a, b]| a & b),
        "or" => cx.elementwise(ty, |[a, b]| a | b),
        "xor" => cx.elementwise(ty, |[a, b]| a ^ b),
        "not" => cx.elementwise(ty, |[a]| !a),
        _ => cx.elementwise(ty, |[a]| a.eq(0).cast_u(a.ty())),
    }
}

pub fn lop3(cx: &Context) -> Result<()> {
    cx.take_type(&[B32])?;
    let ([results, a, b, c, table], rest) = cx.operands_and_rest(1)?;
    let table = immediate(table).ok_or_else(|| cx.malformed("the truth table must be a constant"))?;
    let inputs = cx.read_each([a, b, c], Type::I32)?;
    let value = truth_table(inputs[0], &inputs, table as u32 & 0xff);
    let (result, predicate) = split_pair(results);
    match (predicate, rest) {
        (None, []) => {}
        (Some(predicate), [other]) => {
            let (own, other) = (value.ne(0), cx.read(other, Type::Bool)?);
            cx.write(
                predicate,
                if cx.require(&["and", "or"])? == "and" { own & other } else { own | other },
            )?;
        }
        _ => return Err(cx.malformed("a predicate result needs a predicate operand")),
    }
    cx.write(result, value)
}

/// Splits on the first input, which selects the table's upper half.
fn truth_table<'a>(like: Expr<'a>, inputs: &[Expr<'a>], table: u32) -> Expr<'a> {
    let Some((&first, rest)) = inputs.split_first() else { return like.constant(-i64::from(table)) };
    let rows = 1 << rest.len();
    let all = (1 << rows) - 1;
    let (high, low) = (table >> rows, table & all);
    let of = |table| truth_table(like, rest, table);
    match (high, low) {
        _ if high == low => of(low),
        _ if (high, low) == (all, 0) => first,
        _ if high ^ low == all => first ^ of(low),
        (_, 0) => first & of(high),
        (0, _) => !first & of(low),
        _ if high == all => first | of(low),
        _ => (first & of(high)) | (!first & of(low)),
    }
}

pub fn shift(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[B16, B32, B64, U16, U32, U64, S16, S32, S64])?;
    let [result, value, amount] = cx.operands()?;
    let op = match cx.opcode() {
        "shl" => BinaryOp::Shl,
        _ if ty.is_signed() => BinaryOp::ShrS,
        _ => BinaryOp::ShrU,
    };
    cx.write(result, Amount::read(cx, amount)?.shift(op, cx.read(value, ty.ir())?))
}

pub fn funnel_shift(cx: &Context) -> Result<()> {
    cx.take_type(&[B32])?;
    let [result, low, high, amount] = cx.operands()?;
    let [low, high] = cx.read_each([low, high], Type::I32)?;
    let rest = Amount::read_in_mode(cx, amount, cx.require(&["clamp", "wrap"])?)?.short_of(32);
    let amount = rest.short_of(32);
    let (up, down) = if cx.require(&["l", "r"])? == "l" { (amount, rest) } else { (rest, amount) };
    cx.write(result, up.shift(BinaryOp::Shl, high) | down.shift(BinaryOp::ShrU, low))
}

/// The selectors that a mode chooses from by the low two bits of its operand, the first lowest.
fn mode_selectors(mode: &str) -> Option<u64> {
    Some(match mode {
        "f4e" => 0x6543_5432_4321_3210,
        "b4e" => 0x0123_7012_6701_5670,
        "rc8" => 0x3333_2222_1111_0000,
        "ecl" => 0x3333_3222_3211_3210,
        "ecr" => 0x3210_2210_1110_0000,
        "rc16" => 0x3232_1010_3232_1010,
        _ => return None,
    })
}

pub fn permute(cx: &Context) -> Result<()> {
    cx.take_type(&[B32])?;
    let [result, a, b, control] = cx.operands()?;
    let [a, b, mut selector] = cx.read_each([a, b, control], Type::I32)?;
    let mut known = immediate(control);
    if let Some(selectors) = cx.take_map(mode_selectors) {
        known = known.map(|control| (selectors >> (16 * (control & 3))) as i64);
        let shift = ((selector & 3) << 4).cast_u(Type::I64);
        selector = (cx.b.bits(Type::I64, selectors) >> shift).cast_u(Type::I32);
    }
    // A nibble's low bits pick one of eight bytes, and its top bit asks for that byte's sign.
    let byte = |index: i64| match known.map(|selector| (selector >> (4 * index)) & 15) {
        Some(nibble) => {
            let shifted = Amount::Known(8 * (nibble as u32 & 3))
                .shift(BinaryOp::ShrU, if nibble & 4 == 0 { a } else { b });
            if nibble & 8 == 0 { shifted } else { (shifted << 24).shr_s(31) }
        }
        None => {
            let nibble = selector >> (4 * index);
            let shifted = (nibble & 4).eq(0).select(a, b) >> ((nibble & 3) << 3);
            (nibble & 8).eq(0).select(shifted, (shifted << 24).shr_s(31))
        }
    };
    cx.write(result, (1..4).fold(byte(0) & 0xff, |low, index| low | ((byte(index) & 0xff) << (8 * index))))
}
