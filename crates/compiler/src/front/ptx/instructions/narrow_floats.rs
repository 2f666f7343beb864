//! Conversions for the float formats that the IR holds as bits: tf32, e4m3 and e5m2.

use anywarp_ir::{Expr, Type, UnaryOp};

use super::float::{Clamp, canonical_nan};
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{pack, unpack};
use crate::front::ptx::types::PtxType::{self, *};

const F32_FRACTION_BITS: i64 = 23;
const F32_BIAS: i64 = 127;
/// The low bits of an f32 that a tf32 lacks.
const TF32_DROPPED: i64 = 13;

/// Adds what makes the truncation of `dropped` bits round to nearest even.
fn bias_to_even(bits: Expr<'_>, dropped: i64) -> Expr<'_> {
    bits + ((1i64 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)
}

fn take_relu(cx: &Context) -> Clamp {
    if cx.take("relu") { Clamp::Relu } else { Clamp::None }
}

pub fn to_tf32(cx: &Context) -> Result<()> {
    let rounding = cx.require(&["rna", "rn", "rz"])?;
    let (clamp, stays_finite) = (take_relu(cx), cx.take("satfinite"));
    let unit = 1i64 << TF32_DROPPED;
    cx.elementwise(F32, |[value]| {
        let bits = clamp.apply(value).to_bits();
        let biased = match rounding {
            "rna" => bits + unit / 2,
            "rn" => bias_to_even(bits, TF32_DROPPED),
            _ => bits,
        };
        let mut rounded = biased & -unit;
        if stays_finite {
            rounded = rounded.bitcast(Type::F32).abs().eq(f64::INFINITY).select(rounded - unit, rounded);
        }
        let nan = if rounding == "rna" { bits } else { canonical_nan(value).to_bits() };
        value.is_nan().select(nan & -unit, rounded)
    })
}

pub struct Fp8 {
    fraction_bits: i64,
    bias: i64,
    largest: f64,
}

impl Fp8 {
    const NAN: i64 = 0x7f;

    pub fn of(ty: PtxType) -> Self {
        match ty {
            E4M3x2 => Fp8 { fraction_bits: 3, bias: 7, largest: 448.0 },
            _ => Fp8 { fraction_bits: 2, bias: 15, largest: 57344.0 },
        }
    }

    /// Rounds an f32 to the nearest finite value.
    fn encode<'a>(&self, value: Expr<'a>) -> Expr<'a> {
        let magnitude = value.abs().min(self.largest);
        let dropped = F32_FRACTION_BITS - self.fraction_bits;
        let normal = (bias_to_even(magnitude.to_bits(), dropped) >> dropped)
            - ((F32_BIAS - self.bias) << self.fraction_bits);
        let steps = magnitude * 2f64.powi((self.bias - 1 + self.fraction_bits) as i32);
        let subnormal = steps.unary(UnaryOp::RoundEven).cast(Type::I32);
        let code = magnitude.lt(2f64.powi(1 - self.bias as i32)).select(subnormal, normal);
        (!value.is_nan()).select(code | ((value.to_bits() >> 24) & 0x80), Self::NAN).cast_u(Type::I8)
    }

    pub fn decode<'a>(&self, byte: Expr<'a>) -> Expr<'a> {
        let bits = byte.cast_u(Type::I16);
        let aligned = ((bits & 0x80) << 8) | ((bits & 0x7f) << (10 - self.fraction_bits));
        let value = aligned.bitcast(Type::F16) * 2f64.powi(15 - self.bias as i32);
        ((bits & 0x7f).eq(Self::NAN) | value.is_nan()).select(canonical_nan(value), value)
    }
}

pub fn to_fp8(cx: &Context, to: PtxType, from: PtxType) -> Result<()> {
    cx.require(&["rn"])?;
    cx.require(&["satfinite"])?;
    let (format, clamp) = (Fp8::of(to), take_relu(cx));
    let encode = |value| format.encode(clamp.apply(Expr::cast(value, Type::F32)));
    if from == F32 {
        return cx.elementwise(F32, |[high, low]| pack(&[low, high].map(encode), Type::I16));
    }
    cx.elementwise(B32, |[pair]| {
        pack(&unpack(pair, Type::F16).into_iter().map(encode).collect::<Vec<_>>(), Type::I16)
    })
}

pub fn from_fp8(cx: &Context, from: PtxType) -> Result<()> {
    cx.require(&["rn"])?;
    let (format, clamp) = (Fp8::of(from), take_relu(cx));
    cx.elementwise(B16, |[pair]| {
        let halves: Vec<_> =
            unpack(pair, Type::I8).into_iter().map(|byte| clamp.apply(format.decode(byte))).collect();
        pack(&halves, Type::I32)
    })
}
