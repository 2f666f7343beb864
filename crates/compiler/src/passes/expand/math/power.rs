//! Powers and roots.

use anywarp_ir::Expr;

use super::exp::exp_parts_clamped;
use super::log::Split;
use super::tables;
use crate::passes::expand::float::{Float, two_to};
use crate::passes::expand::wide::Wide;

const CBRT_2: f64 = 1.259_921_049_894_873_2;

pub fn rsqrt(x: Expr) -> Expr {
    1.0 / x.sqrt()
}

pub fn cbrt(x: Expr) -> Expr {
    let Split { mantissa, exponent } = Split::new(x.abs());
    let third = (exponent * (1.0 / 3.0)).round_even();
    let left_over = third.fma(-3.0, exponent);
    let cube = mantissa * left_over.power_of_two();
    let factor = x.constant(1.0).unless(left_over.gt(0.0), CBRT_2).unless(left_over.lt(0.0), 1.0 / CBRT_2);
    let guess = (mantissa - 1.0).polynomial(&tables::CBRT) * factor;

    // One step of Newton's method doubles the digits.
    let square = Wide::product(guess, guess);
    let excess = square.lo.fma(guess, square.hi.fma(guess, -cube));
    let root = guess - excess / (square.hi * 3.0);
    exponent.is_finite().select((root * third.power_of_two()).with_sign_of(x), x)
}

pub fn hypot<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let (x, y) = (x.abs(), y.abs());
    let (limit, shift) = x.pick((50, 100), (450, 700));
    let size = x + y;
    let (large, small) = (size.gt(two_to(limit)), size.lt(two_to(-limit)));
    let scale = |shift: i64| x.constant(1.0).unless(large, two_to(-shift)).unless(small, two_to(shift));
    let into_range = scale(shift);
    let (a, b) = (x * into_range, y * into_range);
    let length = a.fma(a, b * b).sqrt() * scale(-shift);
    length.unless(x.eq(f64::INFINITY) | y.eq(f64::INFINITY), f64::INFINITY)
}

pub fn pow<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let base = x.abs();
    let split = Split::new(base);
    let log = split.precise_log();
    let (near_one, scale) = exp_parts_clamped(Wide { hi: split.or_special(log.hi), lo: log.lo } * y);
    let magnitude = scale.apply(near_one.rounded()).unless(base.eq(1.0) & y.abs().eq(f64::INFINITY), 1.0);

    let integer = y.is_integer();
    let odd = integer & !(y * 0.5).is_integer();
    magnitude
        .unless(odd, magnitude.with_sign_of(x))
        .unless(x.lt(0.0) & base.lt(f64::INFINITY) & !integer, f64::NAN)
        .unless(x.eq(1.0) | y.eq(0.0), 1.0)
}
