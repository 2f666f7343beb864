//! Arguments that are likely to find errors, as the bits of a float type.

use std::f64::consts::FRAC_PI_2;

use anywarp_ir::eval::{from_f64, to_f64};
use anywarp_ir::{MathFn, Type};
use fastrand::Rng;

/// Zeros, infinities, NaN, the ends of the ranges and small integers, with both signs.
pub fn special(ty: Type) -> Vec<u64> {
    let infinity = from_f64(ty, f64::INFINITY);
    let least_normal = 1 << infinity.trailing_zeros();
    let one = from_f64(ty, 1.0);
    let ends = [0, 1, least_normal - 1, least_normal, one - 1, one + 1, infinity - 1, infinity];
    let values = [0.5, 1.0, 1.5, 2.0, 3.0, 10.0, f64::NAN].map(|value| from_f64(ty, value));
    ends.into_iter().chain(values).flat_map(|bits| [bits, bits | sign_bit(ty)]).collect()
}

pub fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// Any bits; sometimes with a short mantissa, so that results are exact or tie.
pub fn any(ty: Type, rng: &mut Rng) -> u64 {
    let zeros = if rng.bool() { 0 } else { rng.u32(..ty.bits() - 4) };
    ty.truncate(rng.u64(..) << zeros)
}

/// A number within a few steps of `value`, or a fair way off.
pub fn near(ty: Type, value: f64, rng: &mut Rng) -> u64 {
    let reach = 1 << rng.u32(..ty.bits() * 2 / 3);
    ty.truncate(from_f64(ty, value).wrapping_add_signed(rng.i64(-reach..=reach)))
}

fn between(low: f64, high: f64, rng: &mut Rng) -> f64 {
    low + (high - low) * rng.f64()
}

fn single(ty: Type, rng: &mut Rng) -> u64 {
    let magnitude = match rng.u32(..10) {
        0 | 1 => return any(ty, rng),
        2 => return near(ty, f64::from(rng.i32(-40..=40)) / 4.0, rng),
        3 => return near(ty, FRAC_PI_2 * between(0.0, 44.0, rng).exp2().round(), rng),
        4 => between(-60.0, 44.0, rng).exp2(),
        5 => between(0.0, if ty == Type::F32 { 160.0 } else { 1100.0 }, rng),
        6 => between(0.0, 40.0, rng),
        7 => between(0.0, 6.0, rng),
        8 => between(0.0, 2.0, rng),
        _ => between(0.0, 1.0, rng),
    };
    from_f64(ty, if rng.bool() { magnitude } else { -magnitude })
}

pub fn random(function: MathFn, ty: Type, rng: &mut Rng) -> [u64; 2] {
    let first = single(ty, rng);
    let x = to_f64(ty, first);
    let second = match function {
        _ if rng.bool() => single(ty, rng),
        // Results all over the range, where errors in the logarithm count most.
        MathFn::Pow => {
            let range = to_f64(ty, 1).log2();
            let y = between(range, -range, rng) / x.abs().log2();
            from_f64(ty, if x < 0.0 { y.round() } else { y })
        }
        MathFn::Fmod | MathFn::Remainder => near(ty, 2.0 * x / f64::from(rng.i32(1..20)), rng),
        _ => from_f64(ty, x * between(-3.0, 3.0, rng)),
    };
    [first, second]
}
