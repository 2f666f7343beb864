//! Directed rounding: round to nearest, find which side the exact result lies on, and step.

use anywarp_ir::{Expr, RoundedOp, Rounding, Type};

use super::float::{Float, two_to};
use super::wide::Wide;

/// A result rounded to nearest, and how its magnitude compares with the exact one.
struct Nearest<'b> {
    value: Expr<'b>,
    too_small: Expr<'b>,
    too_large: Expr<'b>,
}

pub fn rounded<'b>(op: RoundedOp, direction: Rounding, args: &[Expr<'b>], ty: Type) -> Expr<'b> {
    // Rounding down is the one direction in which terms that cancel give -0.
    let negative_zero = direction == Rounding::Down;
    let Nearest { value, too_small, too_large } = match op {
        RoundedOp::Add => add(args[0], args[1], negative_zero),
        RoundedOp::Mul => mul(args[0], args[1]),
        RoundedOp::Div => div(args[0], args[1]),
        RoundedOp::Fma => fma(args[0], args[1], args[2], negative_zero),
        RoundedOp::Sqrt => sqrt(args[0]),
        RoundedOp::FloatToFloat => from_float(args[0], ty),
        RoundedOp::SignedToFloat => from_integer(args[0].abs(), args[0].cast(ty)),
        RoundedOp::UnsignedToFloat => from_integer(args[0], args[0].cast_u(ty)),
    };
    // Neighbouring floats have neighbouring bits, from zero through the subnormals to infinity.
    let bits = value.to_bits();
    let inward = bits - too_large.cast_u(bits.ty());
    let outward = || bits + too_small.cast_u(bits.ty());
    let stepped = match direction {
        Rounding::TowardZero => inward,
        Rounding::Down => value.is_negative().select(outward(), inward),
        Rounding::Up => value.is_negative().select(inward, outward()),
    };
    stepped.bitcast(ty)
}

/// Whether `a * b` is exactly less than `c`, and whether it is greater. Neither holds if the
/// difference is NaN. A zero product must have the sign of a zero `c`.
fn compare_product<'b>(a: Expr<'b>, b: Expr<'b>, c: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    // A difference that underflows keeps its sign, and one that is exactly zero is +0.
    let (excess, shortfall) = (a.fma(b, -c), (-a).fma(b, c));
    let ordered = !excess.is_nan();
    (excess.is_negative() & ordered, shortfall.is_negative() & ordered)
}

/// `a + b`, with no overflow on the way unless the sum overflows.
fn exact_sum<'b>(a: Expr<'b>, b: Expr<'b>) -> Wide<'b> {
    let swap = a.abs().lt(b.abs());
    Wide::ordered_sum(swap.select(b, a), swap.select(a, b))
}

fn add<'b>(a: Expr<'b>, b: Expr<'b>, negative_zero: bool) -> Nearest<'b> {
    let sum = exact_sum(a, b);
    let missing = sum.lo.times_sign_of(sum.hi);
    let value = if negative_zero { -(-a - b) } else { sum.hi };
    Nearest { value, too_small: missing.gt(0.0), too_large: missing.lt(0.0) }
}

fn mul<'b>(a: Expr<'b>, b: Expr<'b>) -> Nearest<'b> {
    let value = a * b;
    let (too_large, too_small) = compare_product(a.abs(), b.abs(), value.abs());
    Nearest { value, too_small, too_large }
}

fn div<'b>(a: Expr<'b>, b: Expr<'b>) -> Nearest<'b> {
    let value = a / b;
    let (too_small, too_large) = compare_product(value.abs(), b.abs(), a.abs());
    Nearest { value, too_small, too_large }
}

fn sqrt(a: Expr) -> Nearest {
    let value = a.sqrt();
    let (too_small, too_large) = compare_product(value, value, a.abs());
    Nearest { value, too_small, too_large }
}

fn fma<'b>(a: Expr<'b>, b: Expr<'b>, c: Expr<'b>, negative_zero: bool) -> Nearest<'b> {
    let value = if negative_zero { -(-a).fma(b, -c) } else { a.fma(b, c) };
    let overflowed = !value.is_finite() & a.is_finite() & b.is_finite() & c.is_finite();
    let may_round = value.is_finite() & a.ne(0.0) & b.ne(0.0);

    // The result is exact if the product equals `value - c`. Scaling keeps that difference finite
    // and the product's last digit above the subnormals.
    let distance = (value - c).abs();
    let product_bits = 2 * a.fraction_bits() + 4;
    let tiny = distance.gt(0.0) & distance.lt(two_to(product_bits - a.exponent_bias()));
    let scale = a.constant(1.0).unless(tiny, two_to(product_bits)).unless(!distance.is_finite(), 0.25);
    let (a, wanted) = ((a * scale).times_sign_of(value), value.abs() * scale);
    let wanted = exact_sum(wanted, -(c * scale).times_sign_of(value));

    // Rounding `rest` cannot change its order with `wanted.lo`: where they are close, it is exact.
    let rest = a.fma(b, -wanted.hi);
    let (less, greater) = compare_product(a, b, wanted.hi);
    let single_part = wanted.lo.eq(0.0);
    let too_small = may_round & (rest.gt(wanted.lo) | (single_part & greater));
    let too_large = may_round & (rest.lt(wanted.lo) | (single_part & less));
    Nearest { value, too_small, too_large: too_large | overflowed }
}

fn from_float(source: Expr, ty: Type) -> Nearest {
    let common = if source.ty() == Type::F64 || ty == Type::F64 { Type::F64 } else { Type::F32 };
    let value = source.cast(ty);
    let (got, exact) = (value.cast(common).abs(), source.cast(common).abs());
    Nearest { value, too_small: got.lt(exact), too_large: got.gt(exact) }
}

/// `value` is the float nearest to an integer whose magnitude is `exact`, read as unsigned.
fn from_integer<'b>(exact: Expr<'b>, value: Expr<'b>) -> Nearest<'b> {
    let magnitude = value.cast(if value.ty() == Type::F64 { Type::F64 } else { Type::F32 }).abs();
    let got = magnitude.cast_u(exact.ty());
    let saturated = magnitude.ge(two_to(exact.ty().bits().into()));
    Nearest { value, too_small: got.lt_u(exact), too_large: got.gt_u(exact) | saturated }
}
