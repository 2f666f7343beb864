//! Logarithms: take out the exponent, and approximate the logarithm of a number near 1.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use anywarp_ir::{Expr, MathFn, eval};

use super::{Hardware, tables};
use crate::passes::expand::float::{Float, Table, branch, two_to};
use crate::passes::expand::wide::Wide;

/// The number `mantissa * 2^exponent`.
#[derive(Clone, Copy)]
pub struct Split<'b> {
    /// From √½ to √2, whatever the number.
    pub mantissa: Expr<'b>,
    /// For a number that is not positive and finite, its logarithm: an infinity or NaN.
    pub exponent: Expr<'b>,
}

impl<'b> Split<'b> {
    pub fn new(x: Expr<'b>) -> Self {
        let (ty, shift) = (x.ty(), x.fraction_bits());
        let bits_of = |value: f64| eval::from_f64(ty, value) as i64;
        // Placed in the fraction of 2^shift, the exponent's field needs no conversion.
        let offset = two_to(shift) + x.exponent_bias() as f64;

        let least_normal = 1 << shift;
        let unusual = (x.to_bits() - least_normal).ge_u(bits_of(f64::INFINITY) - least_normal);
        let normalise = || {
            let offset = x.constant(offset + shift as f64).unless(x.eq(f64::INFINITY), f64::NEG_INFINITY);
            [x * two_to(shift), x.ge(0.0).select(offset.unless(x.eq(0.0), f64::INFINITY), f64::NAN)]
        };
        let [normal, offset] = branch(unusual, normalise, || [x, x.constant(offset)]);

        let carried = normal.to_bits() + (bits_of(1.0) - bits_of(FRAC_1_SQRT_2));
        Split {
            mantissa: ((carried & (least_normal - 1)) + bits_of(FRAC_1_SQRT_2)).bitcast(ty),
            exponent: ((carried >> shift) | bits_of(two_to(shift))).bitcast(ty) - offset,
        }
    }

    /// The instruction gives the exponent, special values included. The mantissa of a special value
    /// is zero, infinite or arbitrary, as its logarithm is -∞, +∞ or NaN.
    fn on_hardware(x: Expr<'b>) -> Self {
        let shift = x.fraction_bits();
        let subnormal = x.lt(two_to(1 - x.exponent_bias()));
        let normal = x.unless(subnormal, x * two_to(shift));
        let rounded = normal.math(MathFn::FastLog2) + x.rounder();
        Split {
            mantissa: (normal.to_bits() - (rounded.to_bits() << shift)).bitcast(x.ty()),
            exponent: rounded - x.constant(x.rounder()).unless(subnormal, x.rounder() + shift as f64),
        }
    }

    /// `result` for a positive finite number, and else the number's logarithm.
    pub fn or_special(self, result: Expr<'b>) -> Expr<'b> {
        self.exponent.is_finite().select(result, self.exponent)
    }

    /// The logarithm, not normalised and good to a tenth of an ulp.
    pub fn log(self) -> Wide<'b> {
        let u = self.ratio();
        let square = u.hi * u.hi;
        self.add_exponent(Wide { hi: u.hi, lo: (u.hi * square).fma(square.polynomial(&tables::LOG), u.lo) })
    }

    /// The logarithm with enough further digits to be multiplied and then exponentiated.
    pub fn precise_log(self) -> Wide<'b> {
        let u = self.ratio();
        let square = u * u;
        let twelfth = Wide::constant(&tables::TWELFTH, u.hi);
        let higher_terms = square.hi.fma(square.hi.polynomial(&tables::LOG_PRECISE), twelfth.lo);
        let correction = u * square * Wide::ordered_sum(twelfth.hi, higher_terms);
        self.add_exponent(Wide::ordered_sum(u.hi, correction.hi).plus_small(u.lo + correction.lo))
            .normalised()
    }

    /// `u = 2 (m - 1) / (m + 1)`, so that `log m = 2 atanh(u / 2)`.
    fn ratio(self) -> Wide<'b> {
        let f = self.mantissa - 1.0;
        let inverse = 1.0 / f.fma(0.5, 1.0);
        let hi = f * inverse;
        Wide { hi, lo: (f * -0.5).fma(hi, f - hi) * inverse }
    }

    fn add_exponent(self, log: Wide<'b>) -> Wide<'b> {
        let ln2 = Wide::constant(&tables::LN_2, log.hi);
        let hi = self.exponent.fma(ln2.hi, log.hi);
        let lost = self.exponent.fma(ln2.hi, -hi) + log.hi;
        Wide { hi, lo: self.exponent.fma(ln2.lo, lost + log.lo) }
    }
}

pub fn log(x: Expr) -> Expr {
    let split = Split::new(x);
    split.or_special(split.log().rounded())
}

/// Needs no division, which f32's shorter polynomial would not repay.
pub fn log_single(x: Expr, hardware: Hardware) -> Expr {
    let Split { mantissa, exponent } = if hardware.fast_log2 { Split::on_hardware(x) } else { Split::new(x) };
    let f = mantissa - 1.0;
    exponent.fma(LN_2, (f * f).fma(f.polynomial(&tables::LOG1P), f))
}

pub fn fast_log2(x: Expr) -> Expr {
    let Split { mantissa, exponent } = Split::new(x);
    let f = mantissa - 1.0;
    f.fma(f.polynomial(&tables::FAST_LOG2), exponent)
}

pub fn log_times<'b>(x: Expr<'b>, factor: &Table) -> Expr<'b> {
    let split = Split::new(x);
    split.or_special((split.log() * Wide::constant(factor, x)).rounded())
}

pub fn log1p(x: Expr) -> Expr {
    log1p_scaled(x, x.constant(0.0)).unless(x.abs().lt(two_to(-x.fraction_bits() - 1)), x)
}

/// `log((1 + x) * 2^exponent)`
pub fn log1p_scaled<'b>(x: Expr<'b>, exponent: Expr<'b>) -> Expr<'b> {
    let sum = Wide::sum(x, 1.0);
    let mut split = Split::new(sum.hi);
    split.exponent = split.exponent + exponent;
    split.or_special(split.log().plus_small(sum.lo / sum.hi).rounded())
}
