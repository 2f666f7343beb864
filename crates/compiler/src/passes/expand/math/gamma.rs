//! The gamma function and its logarithm.

use anywarp_ir::Expr;

use super::exp::exp_parts_clamped;
use super::log::Split;
use super::{tables, trig};
use crate::passes::expand::float::{Float, branch, two_to};
use crate::passes::expand::wide::Wide;

/// Stirling's series serves from here on.
const STIRLING_START: f64 = 8.0;

/// `Γ(x)` as `e^log` times `factor`, or divided by it.
struct Gamma<'b> {
    log: Wide<'b>,
    factor: Wide<'b>,
    divide: Expr<'b>,
}

impl<'b> Gamma<'b> {
    fn new(x: Expr<'b>) -> Self {
        let flat = |(log, factor): (Wide<'b>, Wide<'b>)| [log.hi, log.lo, factor.hi, factor.lo];
        let [log, log_lo, factor, factor_lo] =
            branch(x.abs().lt(STIRLING_START), || flat(by_recurrence(x)), || flat(by_stirling(x)));
        Gamma {
            log: Wide { hi: log, lo: log_lo }.normalised(),
            factor: Wide { hi: factor, lo: factor_lo },
            divide: x.round_even().lt(2.0),
        }
    }
}

/// Steps from `x` to `2 + t`, with `|t| ≤ ½`, by `Γ(x + 1) = x Γ(x)`.
fn by_recurrence(x: Expr) -> (Wide, Wide) {
    let (b, whole) = (x.builder(), x.round_even());
    let t = x - whole;
    let log =
        (Wide::constant(&tables::LGAMMA_SLOPE, t) * t).plus_small(t * t * t.polynomial(&tables::LGAMMA));

    let (step, end) = (b.var(whole.at_most(2.0)), whole.at_least(2.0));
    let (hi, lo) = (b.var(x.constant(1.0)), b.var(x.constant(0.0)));
    let product = || Wide { hi: b.get(hi), lo: b.get(lo) };
    b.while_(
        || b.get(step).lt(end),
        || {
            let next = product() * Wide::ordered_sum(b.get(step), t);
            b.set(hi, next.hi);
            b.set(lo, next.lo);
            b.set(step, b.get(step) + 1.0);
        },
    );
    (log, product())
}

/// Stirling's series for `|x|`, reflected by `Γ(-a) = π / (a sin(-πa) Γ(a))`.
fn by_stirling(x: Expr) -> (Wide, Wide) {
    let a = x.abs();
    let inverse = 1.0 / a;
    let series = inverse * (inverse * inverse).polynomial(&tables::STIRLING);
    let leading =
        Wide::ordered_sum(a, a.constant(-0.5)) * (Split::new(a).precise_log() - a.constant(1.0).into());
    let log = (leading + Wide::constant(&tables::STIRLING_OFFSET, a)).plus_small(series);

    let negative = x.lt(0.0);
    let log = Wide::select(negative, Wide::constant(&tables::LN_PI, a) - log, log);
    (log, Wide::select(negative, Wide::product(a, trig::sinpi(x)), a.constant(1.0).into()))
}

pub fn tgamma(x: Expr) -> Expr {
    // Larger arguments overflow just the same.
    let Gamma { log, factor, divide } = Gamma::new(x.at_most(200.0));
    let (near_one, scale) = exp_parts_clamped(log);
    let near_one = near_one.normalised();
    scale
        .apply(divide.select((near_one / factor).rounded(), (near_one * factor).rounded()))
        .unless(x.abs().lt(two_to(-x.fraction_bits() - 4)), 1.0 / x)
        .unless(x.lt(0.0) & x.is_integer(), f64::NAN)
}

pub fn lgamma(x: Expr) -> Expr {
    let Gamma { log, factor, divide } = Gamma::new(x);
    let split = Split::new(factor.hi.abs());
    let log_factor = split.log().plus_small(factor.lo / factor.hi);
    let result = (log + Wide::select(divide, -log_factor, log_factor)).rounded();
    // Poles, infinities and overflow all leave NaN in the low parts.
    result.unless(result.is_nan() & !x.is_nan(), f64::INFINITY)
}
