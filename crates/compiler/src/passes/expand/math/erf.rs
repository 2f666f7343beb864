//! The error function, its complements and its inverses.

use std::f64::consts::FRAC_1_SQRT_2;

use anywarp_ir::Expr;

use super::exp::{Scale, exp_parts_clamped, exp2_in_range};
use super::log::Split;
use super::{Hardware, tables};
use crate::passes::expand::float::{Float, branch, two_to};
use crate::passes::expand::wide::Wide;

pub fn erf(x: Expr, hardware: Hardware) -> Expr {
    let near_zero = x.fma((x * x).polynomial(&tables::ERF), x);
    let a = x.abs();
    // Beyond this limit the result rounds to 1.
    let t = a.at_most(x.pick(4.0, 6.0)) - 1.0;
    let complement = exp2_in_range(t.polynomial(&tables::LOG2_ERFC), hardware);
    near_zero.unless(a.gt(1.0), (1.0 - complement).with_sign_of(x))
}

/// `erfcx a` for finite `a ≥ 0`. Following Shepherd and Laframboise, `(a + ½) erfcx a` is nearly
/// constant, and smooth once the half line is mapped to an interval.
fn scaled_complement(a: Expr) -> Wide {
    let t = a / (a + a.pick(2.0, 4.0));
    Wide::ordered_sum(0.5, t * (t - 0.5).polynomial(&tables::ERFCX)) / Wide::sum(a, 0.5)
}

/// `erfc a` for `a ≥ 0`, given `-a²` exactly, as a number and its scale.
fn complement<'b>(a: Expr<'b>, minus_square: Wide<'b>) -> (Expr<'b>, Scale<'b>) {
    let (gaussian, scale) = exp_parts_clamped(minus_square);
    ((gaussian.normalised() * scaled_complement(a.at_most(two_to(10)))).rounded(), scale)
}

pub fn erfc(x: Expr) -> Expr {
    let (tail, scale) = complement(x.abs(), Wide::product(x, -x));
    let tail = scale.apply(tail);
    tail.unless(x.lt(0.0), 2.0 - tail)
}

pub fn normcdf(x: Expr) -> Expr {
    let (tail, scale) = complement(x.abs() * FRAC_1_SQRT_2, Wide::product(x, x * -0.5));
    let tail = scale.halved().apply(tail);
    tail.unless(x.gt(0.0), 1.0 - tail)
}

pub fn erfcx(x: Expr) -> Expr {
    let a = x.abs();
    let positive = scaled_complement(a).rounded().unless(a.eq(f64::INFINITY), 0.0);
    let reflected = || {
        let (growth, scale) = exp_parts_clamped(Wide::product(x, x));
        [scale.apply(growth.rounded()).fma(2.0, -positive)]
    };
    branch(x.lt(0.0), reflected, || [positive])[0]
}

/// `erfinv x`, given also `1 - |x|`, which must be exact where it is below ¼.
fn inverse<'b>(x: Expr<'b>, complement: Expr<'b>) -> Expr<'b> {
    let central = || {
        let (square, slope) = (x * x, Wide::constant(&tables::HALF_SQRT_PI, x));
        [x.fma(slope.hi, x * square.fma(square.polynomial(&tables::ERFINV), slope.lo))]
    };
    let tail = || {
        let split = Split::new(complement);
        let log = split.log().normalised();
        let root = (-log.hi).sqrt();
        let root_error = (root.fma(root, log.hi) + log.lo) / (root + root);
        let correction = (1.0 / root.sqrt() - 0.5625).polynomial(&tables::ERFCINV);
        [split.or_special(root + (correction - root_error))]
    };
    branch(complement.lt(0.25), tail, central)[0].with_sign_of(x)
}

pub fn erfinv(x: Expr) -> Expr {
    inverse(x, 1.0 - x.abs())
}

pub fn erfcinv(y: Expr) -> Expr {
    inverse(1.0 - y, y.unless(y.gt(1.0), 2.0 - y))
}
