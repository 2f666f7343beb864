//! The cosine and sine of `position * frequency`. In f32 that product would be off by 0.004 at position 100,000,
//! so whole turns are taken away first: in f64 on the CPU, and in 64-bit fixed point on GPUs, where f64 is slow.

use std::f64::consts::{FRAC_PI_2, TAU};

use anywarp_ir::{BinaryOp, Expr, Type};

use crate::real::Real;

/// For an angle within an eighth of a turn.
#[inline(always)]
fn taylor<R: Real>(angle: R) -> [R; 2] {
    let square = angle * angle;
    let cosine = square.polynomial([1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    [cosine, angle * square.polynomial([1.0 / 362880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0])]
}

/// It has no branches, so that loops of it become vector code.
#[inline(always)]
pub fn on_cpu(position: f64, frequency: f64) -> [f32; 2] {
    /// Adding this leaves a rounded integer in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let quarters = position / FRAC_PI_2 * frequency;
    let shifted = quarters + ROUNDER;
    let [cosine, sine] = taylor((quarters - (shifted - ROUNDER)) as f32 * FRAC_PI_2 as f32);
    let quadrant = shifted.to_bits() as u32;
    let (cosine, sine) = if quadrant & 1 == 0 { (cosine, sine) } else { (-sine, cosine) };
    if quadrant & 2 == 0 { [cosine, sine] } else { [-cosine, -sine] }
}

/// The part of a turn that a frequency in f64 makes, times 2^64. It needs only the bits.
fn turns(bits: Expr<'_>) -> Expr<'_> {
    let (mantissa, exponent) = (bits << 11 | i64::MIN, (bits >> 52 & 0x7ff).cast(Type::I32) - 1023);
    let product = mantissa.binary(BinaryOp::MulHighU, (2f64.powi(66) / TAU) as u64 as i64);
    let shift = exponent - 1;
    let count = shift.abs().cast_u(Type::I64);
    let size = shift.abs().lt(64).select(shift.lt(0).select(product >> count, product << count), 0);
    bits.lt(0).select(-size, size)
}

/// `position` is an `i64`, and `frequency` has the bits of an f32 or an f64.
pub fn on_gpu<'b>(position: Expr<'b>, frequency: Expr<'b>) -> [Expr<'b>; 2] {
    let (bits, is_finite) = match frequency.ty() {
        Type::I64 => (frequency, (frequency >> 52 & 0x7ff).ne(0x7ff)),
        // Zero becomes 2^-127, which turns nothing.
        _ => {
            let size = ((frequency & 0x7fff_ffff).cast_u(Type::I64) << 29) + ((1023 - 127) << 52);
            (size | frequency.cast(Type::I64) & i64::MIN, (frequency >> 23 & 0xff).ne(0xff))
        }
    };
    let phase = ((position * turns(bits)) >> 32).cast(Type::I32);
    let (rest, quadrant) = ((phase << 2).cast(Type::F32), (phase + (1 << 29)) >> 30);
    let [cosine, sine] = taylor(is_finite.select(rest * (TAU / 2f64.powi(34)), f64::NAN));
    let (is_even, is_upper) = ((quadrant & 1).eq(0), (quadrant & 2).eq(0));
    [is_even.select(cosine, -sine), is_even.select(sine, cosine)].map(|part| is_upper.select(part, -part))
}
