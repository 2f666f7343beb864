//! `cvt`: conversions between numeric types.

use anywarp_ir::{BinaryOp, ConvertOp, Expr, Op, RoundedOp, Rounding, Type, UnaryOp};

use super::float::{Clamp, Flush, canonical_nan, take_rounding};
use super::integer::{extend, saturate};
use super::narrow_floats;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::pack;
use crate::front::ptx::types::PtxType::{self, *};

pub fn cvt(cx: &Context) -> Result<()> {
    if cx.take("pack") {
        return pack_integers(cx);
    }
    let (to, from) = (cx.take_type_if(|_| true)?, cx.take_type_if(|_| true)?);
    let is_float = |ty: PtxType| ty.ir().is_float();
    match (to, from) {
        (TF32, F32) => return narrow_floats::to_tf32(cx),
        (E4M3x2 | E5M2x2, F32 | F16x2) => return narrow_floats::to_fp8(cx, to, from),
        (F16x2, E4M3x2 | E5M2x2) => return narrow_floats::from_fp8(cx, from),
        (F16x2 | BF16x2, F32) => {
            let conversion = FloatConversion::take(cx, to.element(), Type::F32);
            return cx.elementwise(F32, |[high, low]| {
                pack(&[low, high].map(|it| conversion.apply(it)), Type::I32)
            });
        }
        _ if [to, from].iter().all(|&ty| ty.is_integer() || is_float(ty)) => {}
        _ => return Err(cx.unsupported_form()),
    }
    let [result, source] = cx.operands()?;
    let value = cx.read(source, from.ir())?;
    let value = match (is_float(from), is_float(to)) {
        (false, false) => between_integers(cx, value, from, to),
        (false, true) => integer_to_float(cx, value, from, to.ir()),
        (true, false) => float_to_integer(cx, value, to)?,
        (true, true) => FloatConversion::take(cx, to.ir(), from.ir()).apply(value),
    };
    cx.write_extended(result, value, to.is_signed())
}

fn range(ty: PtxType) -> (i128, i128) {
    let limit = 1i128 << (ty.ir().bits() - u32::from(ty.is_signed()));
    (if ty.is_signed() { -limit } else { 0 }, limit - 1)
}

fn between_integers<'a>(cx: &Context, mut value: Expr<'a>, from: PtxType, to: PtxType) -> Expr<'a> {
    if cx.take("sat") {
        let ((from_least, from_most), (least, most)) = (range(from), range(to));
        if from_least < least {
            value = value.max(least as i64);
        }
        if from_most > most {
            value = value.binary(if from.is_signed() { BinaryOp::MinS } else { BinaryOp::MinU }, most as i64);
        }
    }
    extend(value, from.is_signed(), to.ir())
}

fn integer_to_float<'a>(cx: &Context<'a>, value: Expr<'a>, from: PtxType, to: Type) -> Expr<'a> {
    // No integer gives a subnormal.
    cx.take("ftz");
    let op = if from.is_signed() { RoundedOp::SignedToFloat } else { RoundedOp::UnsignedToFloat };
    Clamp::take(cx).apply(match take_rounding(cx) {
        Some(rounding) => cx.b.op(Op::Rounded(op, rounding), &[value], to),
        None => extend(value, from.is_signed(), to),
    })
}

fn take_integer_rounding(cx: &Context) -> Option<UnaryOp> {
    cx.take_map(|modifier| match modifier {
        "rni" => Some(UnaryOp::RoundEven),
        "rzi" => Some(UnaryOp::Trunc),
        "rmi" => Some(UnaryOp::Floor),
        "rpi" => Some(UnaryOp::Ceil),
        _ => None,
    })
}

fn float_to_integer<'a>(cx: &Context<'a>, value: Expr<'a>, to: PtxType) -> Result<Expr<'a>> {
    // These conversions always saturate.
    cx.take("sat");
    let value = Flush(cx.take("ftz") && value.ty() == Type::F32).apply(value);
    let whole = match take_integer_rounding(cx).ok_or_else(|| cx.unsupported_form())? {
        UnaryOp::Trunc => value,
        rounding => value.unary(rounding),
    };
    let converted = extend(whole, to.is_signed(), to.ir());
    if value.ty() != Type::F64 && to.ir() != Type::I64 {
        return Ok(converted);
    }
    // Where either side has 64 bits, NaN gives the top bit and not zero.
    Ok(value.is_nan().select(cx.b.bits(to.ir(), 1 << (to.ir().bits() - 1)), converted))
}

struct FloatConversion {
    to: Type,
    flushes: bool,
    to_whole: Option<UnaryOp>,
    rounding: Option<Rounding>,
    clamp: Clamp,
    stays_finite: bool,
}

impl FloatConversion {
    fn take(cx: &Context, to: Type, from: Type) -> Self {
        let is_exact = to == from || to.bits() > from.bits();
        FloatConversion {
            to,
            // GPUs ignore it on the way to f16.
            flushes: cx.take("ftz") && to != Type::F16,
            to_whole: if to == from { take_integer_rounding(cx) } else { None },
            rounding: take_rounding(cx).filter(|_| !is_exact),
            clamp: Clamp::take(cx),
            stays_finite: to.bits() == 16 && cx.take("satfinite"),
        }
    }

    fn apply<'a>(&self, source: Expr<'a>) -> Expr<'a> {
        let flush = |value: Expr<'a>| Flush(self.flushes && value.ty() == Type::F32).apply(value);
        let (b, source) = (source.builder(), flush(source));
        let mut value = match (self.to_whole, self.rounding) {
            (Some(rounding), _) => source.unary(rounding),
            (_, Some(rounding)) => b.op(Op::Rounded(RoundedOp::FloatToFloat, rounding), &[source], self.to),
            _ => source.convert(ConvertOp::FloatToFloat, self.to),
        };
        if self.stays_finite {
            // The largest finite number is the one before infinity.
            let largest = (value.to_bits() - 1).bitcast(self.to);
            value = value.abs().eq(f64::INFINITY).select(largest, value);
        }
        if self.to.bits() == 16 && source.ty() == Type::F32 {
            value = source.is_nan().select(canonical_nan(value), value);
        }
        self.clamp.apply(flush(value))
    }
}

/// `cvt.pack`: saturates two integers, and shifts them into a third.
fn pack_integers(cx: &Context) -> Result<()> {
    cx.require(&["sat"])?;
    let field = cx.require(&["u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"])?;
    let bits: u32 = field[1..].parse().expect("each name ends in a number");
    cx.take_type(&[S32])?;
    let narrow = |value| saturate(value, field.starts_with('s'), bits) & ((1i64 << bits) - 1);
    let pair = |high, low| (narrow(high) << i64::from(bits)) | narrow(low);
    if bits == 16 {
        return cx.elementwise(S32, |[high, low]| pair(high, low));
    }
    cx.elementwise(cx.take_type(&[B32])?, |[high, low, rest]| pair(high, low) | (rest << i64::from(2 * bits)))
}
