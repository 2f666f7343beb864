//! Exact remainders, by long division with nearly a whole mantissa of quotient at each step.

use anywarp_ir::{Expr, UnaryOp};

use super::log::Split;
use crate::passes::expand::float::{Float, two_to};

/// The quotient, rounded down, and the remainder. The quotient must be small enough to be exact.
fn divide_once<'b>(dividend: Expr<'b>, divisor: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let quotient = (dividend / divisor).unary(UnaryOp::Trunc);
    let rest = (-quotient).fma(divisor, dividend).unless(divisor.eq(f64::INFINITY), dividend);
    let overshot = rest.lt(0.0);
    (quotient.unless(overshot, quotient - 1.0), rest.unless(overshot, rest + divisor))
}

/// For `|x| / divisor`, a number with the quotient's parity, and the remainder.
fn divide<'b>(x: Expr<'b>, divisor: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let (b, digits) = (x.builder(), x.fraction_bits());
    let rest = b.var((x.is_finite() & divisor.gt(0.0)).select(x.abs(), f64::NAN));
    let one_step_limit = divisor * two_to(digits);
    b.while_(
        || b.get(rest).gt(one_step_limit),
        || {
            let dividend = b.get(rest);
            let leading_digit = (dividend.to_bits() & (-1 << digits)).bitcast(x.ty());
            let even_multiple = leading_digit * two_to(2 - digits) * Split::new(divisor).mantissa;
            b.set(rest, divide_once(dividend, even_multiple).1);
        },
    );
    divide_once(b.get(rest), divisor)
}

pub fn fmod<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    divide(x, y.abs()).1.with_sign_of(x)
}

pub fn remainder<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let divisor = y.abs();
    let (quotient, rest) = divide(x, divisor);
    let twice = rest + rest;
    let round_up = twice.gt(divisor) | (twice.eq(divisor) & !(quotient * 0.5).is_integer());
    rest.unless(round_up, rest - divisor).times_sign_of(x)
}
