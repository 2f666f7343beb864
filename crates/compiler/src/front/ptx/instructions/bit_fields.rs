//! Counting, finding, extracting and inserting bits.

use anywarp_ir::BinaryOp::{Shl, ShrS, ShrU};
use anywarp_ir::{Expr, Type, UnaryOp};

use super::logic::Amount;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::{self, *};

pub fn count_or_reverse(cx: &Context) -> Result<()> {
    cx.elementwise(cx.take_type(&[B32, B64])?, |[a]| match cx.opcode() {
        "popc" => a.unary(UnaryOp::Popcount).cast_u(Type::I32),
        "clz" => a.unary(UnaryOp::LeadingZeros).cast_u(Type::I32),
        _ => a.unary(UnaryOp::ReverseBits),
    })
}

pub fn bfind(cx: &Context) -> Result<()> {
    let (ty, gives_shift) = (cx.take_type(&[U32, U64, S32, S64])?, cx.take("shiftamt"));
    let last = i64::from(ty.ir().bits() - 1);
    cx.elementwise(ty, |[a]| {
        let a = if ty.is_signed() { a ^ a.shr_s(last) } else { a };
        let zeros = a.unary(UnaryOp::LeadingZeros).cast_u(Type::I32);
        if gives_shift { a.ne(0).select(zeros, -1) } else { last - zeros }
    })
}

/// Finds the n-th set bit, counting up or down from a base.
pub fn fns(cx: &Context) -> Result<()> {
    cx.elementwise(cx.take_type(&[B32])?, |[mask, base, offset]| {
        let is_down = offset.lt(0);
        let start = is_down.select(31 - base, base);
        let bits = is_down.select(mask.unary(UnaryOp::ReverseBits), mask) >> start;
        let bits = offset.eq(0).select(bits & 1, bits);
        let mut wanted = offset.eq(0).select(offset.constant(1), offset.abs());
        let is_found = base.lt_u(32) & wanted.le_u(bits.unary(UnaryOp::Popcount));
        let mut skipped = base.constant(0);
        for width in [16, 8, 4, 2, 1] {
            let count = ((bits >> skipped) & ((1i64 << width) - 1)).unary(UnaryOp::Popcount);
            let is_beyond = count.lt_u(wanted);
            wanted = is_beyond.select(wanted - count, wanted);
            skipped = is_beyond.select(skipped + width, skipped);
        }
        is_found.select(is_down.select(base - skipped, base + skipped), -1)
    })
}

/// Extends the low `length` bits of `value`.
fn extend_field<'a>(value: Expr<'a>, length: Amount<'a>, is_signed: bool) -> Expr<'a> {
    if !is_signed {
        return value & length.low_mask(value);
    }
    let unused = length.short_of(value.ty().bits());
    unused.shift(ShrS, unused.shift(Shl, value))
}

/// Reads a field's start or length. GPUs look at only its low byte, except in the 64-bit forms.
fn read_bound<'a>(cx: &Context<'a>, ty: PtxType, operand: &Operand) -> Result<Amount<'a>> {
    Amount::read(cx, operand).map(|amount| if ty.ir() == Type::I32 { amount.masked(0xff) } else { amount })
}

pub fn bfe(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[U32, U64, S32, S64])?;
    let [result, value, start, length] = cx.operands()?;
    let (start, length) = (read_bound(cx, ty, start)?, read_bound(cx, ty, length)?);
    let shifted = start.shift(if ty.is_signed() { ShrS } else { ShrU }, cx.read(value, ty.ir())?);
    cx.write(result, extend_field(shifted, length, ty.is_signed()))
}

pub fn bfi(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[B32, B64])?;
    let [result, field, into, start, length] = cx.operands()?;
    let [field, into] = cx.read_each([field, into], ty.ir())?;
    let (start, length) = (read_bound(cx, ty, start)?, read_bound(cx, ty, length)?);
    let mask = start.shift(Shl, length.low_mask(field));
    cx.write(result, (into & !mask) | (start.shift(Shl, field) & mask))
}

pub fn bmsk(cx: &Context) -> Result<()> {
    cx.take_type(&[B32])?;
    let ([result, start, length], mode) = (cx.operands()?, cx.require(&["clamp", "wrap"])?);
    let mask = Amount::read_in_mode(cx, length, mode)?.low_mask(cx.b.int(Type::I32, 0));
    cx.write(result, Amount::read_in_mode(cx, start, mode)?.shift(Shl, mask))
}

pub fn szext(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[U32, S32])?;
    let [result, value, length] = cx.operands()?;
    let length = Amount::read_in_mode(cx, length, cx.require(&["clamp", "wrap"])?)?;
    cx.write(result, extend_field(cx.read(value, Type::I32)?, length, ty.is_signed()))
}
