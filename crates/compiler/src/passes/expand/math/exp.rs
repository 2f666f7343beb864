//! Exponentials: take out a power of two, and approximate the rest by a polynomial.

use std::f64::consts::{LN_2, LOG2_E};

use anywarp_ir::{Expr, MathFn, Type};

use super::{Hardware, tables};
use crate::passes::expand::float::{Float, Table, two_to};
use crate::passes::expand::wide::Wide;

/// A power of two with up to twice the type's range of exponents.
#[derive(Clone, Copy)]
pub struct Scale<'b> {
    /// The exponent plus [`Self::offset`].
    biased: Expr<'b>,
}

impl<'b> Scale<'b> {
    fn offset(x: Expr) -> f64 {
        x.rounder() + (2 * x.exponent_bias()) as f64
    }

    /// The largest exponent in either direction. Its power is far outside the type's range.
    fn limit(x: Expr) -> f64 {
        (2 * x.exponent_bias() - 8) as f64
    }

    /// The power of two nearest to e^`x`.
    fn near_exp(x: Expr<'b>) -> Self {
        Scale { biased: x.fma(LOG2_E, Self::offset(x)) }
    }

    pub fn exponent(self) -> Expr<'b> {
        self.biased - Self::offset(self.biased)
    }

    pub fn halved(self) -> Self {
        Scale { biased: self.biased - 1.0 }
    }

    /// Multiplies by two normal factors, so that the result overflows and underflows properly.
    pub fn apply(self, value: Expr<'b>) -> Expr<'b> {
        let (bits, shift) = (self.biased.to_bits(), value.fraction_bits());
        let first = (bits >> 1) << shift;
        let second = (bits << shift) - first;
        value * first.bitcast(value.ty()) * second.bitcast(value.ty())
    }
}

/// Limits `x` to the arguments that [`exp_parts`] takes.
pub fn clamp_argument(x: Expr) -> Expr {
    x.within(Scale::limit(x) * LN_2)
}

/// e^`x` as a number near 1, not normalised and good to a fifth of an ulp, and a scale.
pub fn exp_parts(x: Wide) -> (Wide, Scale) {
    let scale = Scale::near_exp(x.hi);
    let (steps, ln2) = (-scale.exponent(), Wide::constant(&tables::LN_2, x.hi));
    let rest = Wide { hi: steps.fma(ln2.hi, x.hi), lo: steps.fma(ln2.lo, x.lo) };
    let r = rest.rounded();
    let higher_terms = (r * r).fma(r.polynomial(&tables::EXP), rest.lo);
    (Wide::ordered_sum(1.0, rest.hi).plus_small(higher_terms), scale)
}

/// [`exp_parts`] for any `x`, whose `lo` may be NaN if `hi` is out of range.
pub fn exp_parts_clamped(x: Wide) -> (Wide, Scale) {
    let hi = clamp_argument(x.hi);
    exp_parts(Wide { hi, lo: hi.eq(x.hi).select(x.lo, 0.0) })
}

/// `x - steps * step * log 2`
fn reduce<'b>(x: Expr<'b>, steps: Expr<'b>, step: f64) -> Expr<'b> {
    tables::LN_2.values(x.ty()).into_iter().fold(x, |rest, part| steps.fma(-step * part, rest))
}

pub fn exp(x: Expr) -> Expr {
    let x = clamp_argument(x);
    let scale = Scale::near_exp(x);
    let r = reduce(x, scale.exponent(), 1.0);
    scale.apply(r.fma(r.fma(r.polynomial(&tables::EXP), 1.0), 1.0))
}

/// Takes out an even power of two, whose two factors are equal and cost one shift. That saves more
/// than the longer polynomial adds.
pub fn exp_single(x: Expr) -> Expr {
    let x = clamp_argument(x);
    let offset = x.rounder() + x.exponent_bias() as f64;
    let biased = x.fma(LOG2_E / 2.0, offset);
    let r = reduce(x, biased - offset, 2.0);
    let factor = (biased.to_bits() << x.fraction_bits()).bitcast(x.ty());
    r.fma(r.polynomial(&tables::EXP_DOUBLE_STEP), 1.0) * factor * factor
}

/// 2^(`x * log2_base`). Takes out a normal power of two, and leaves to the instruction whatever lies
/// beyond, with infinities and NaN; for that, both parts of `log2_base` must be positive.
pub fn exp_on_hardware<'b>(x: Expr<'b>, log2_base: &Table) -> Expr<'b> {
    let offset = x.rounder() + x.exponent_bias() as f64;
    let factor = Wide::constant(log2_base, x);
    let biased = x.fma(factor.hi, offset).max(offset - 126.0).min(offset + 127.0);
    let rest = x.fma(factor.lo, x.fma(factor.hi, offset - biased));
    rest.math(MathFn::FastExp2) * (biased.to_bits() << x.fraction_bits()).bitcast(x.ty())
}

pub fn exp2<'b>(x: Expr<'b>, table: &Table) -> Expr<'b> {
    let x = x.within(Scale::limit(x));
    let scale = Scale { biased: x + Scale::offset(x) };
    let r = x - scale.exponent();
    scale.apply(r.fma(r.polynomial(table), 1.0))
}

pub fn exp2_on_hardware(x: Expr) -> Expr {
    let subnormal = x.lt(-126.0);
    let power = x.unless(subnormal, x + 32.0).math(MathFn::FastExp2);
    power.unless(subnormal, power * two_to(-32))
}

/// 2^`x`, where that is a normal number.
pub fn exp2_in_range(x: Expr, hardware: Hardware) -> Expr {
    if hardware.fast_exp2 && x.ty() == Type::F32 {
        return x.math(MathFn::FastExp2);
    }
    let rounded = x + x.rounder();
    let r = x - (rounded - x.rounder());
    let near_one = r.fma(r.polynomial(&tables::EXP2), 1.0);
    (near_one.to_bits() + (rounded.to_bits() << x.fraction_bits())).bitcast(x.ty())
}

pub fn exp10(x: Expr) -> Expr {
    let (near_one, scale) = exp_parts(Wide::constant(&tables::LN_10, x) * x.within(x.pick(70.0, 600.0)));
    scale.apply(near_one.rounded())
}

pub fn expm1(x: Expr) -> Expr {
    let (near_one, scale) = exp_parts(x.at_least(-40.0).at_most(x.pick(89.0, 710.0)).into());
    // The whole scale can overflow where the result does not.
    let half = scale.halved().exponent().power_of_two();
    let result = near_one.lo.fma(half, near_one.hi.fma(half, -0.5)) * 2.0;
    result.unless(x.abs().lt(two_to(-x.fraction_bits() - 2)), x)
}
