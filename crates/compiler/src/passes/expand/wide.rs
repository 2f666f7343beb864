//! Arithmetic on pairs of floats, for the steps that need more digits than the type has.

use std::ops::{Add, Div, Mul, Neg, Sub};

use anywarp_ir::{Expr, Operand};

use super::float::Table;

/// The number `hi + lo`. Products and quotients are as good as `lo` is small: see [`Self::normalised`].
#[derive(Clone, Copy)]
pub struct Wide<'b> {
    pub hi: Expr<'b>,
    pub lo: Expr<'b>,
}

impl<'b> Wide<'b> {
    /// The table's first two parts, in the type of `like`.
    pub fn constant(table: &Table, like: Expr<'b>) -> Self {
        let parts = table.values(like.ty());
        Wide { hi: like.constant(parts[0]), lo: like.constant(parts[1]) }
    }

    /// `a + b`, exactly.
    pub fn sum(a: Expr<'b>, b: impl Operand<'b>) -> Self {
        let b = b.like(a);
        let hi = a + b;
        let from_b = hi - a;
        Wide { hi, lo: (a - (hi - from_b)) + (b - from_b) }
    }

    /// `large + small`, exactly if `large` is zero or has no smaller exponent.
    pub fn ordered_sum(large: impl Operand<'b>, small: Expr<'b>) -> Self {
        let large = large.like(small);
        let hi = large + small;
        Wide { hi, lo: small - (hi - large) }
    }

    /// `a * b`, exactly unless it underflows.
    pub fn product(a: Expr<'b>, b: Expr<'b>) -> Self {
        let hi = a * b;
        Wide { hi, lo: a.fma(b, -hi) }
    }

    pub fn select(condition: Expr<'b>, then: Self, otherwise: Self) -> Self {
        Wide { hi: condition.select(then.hi, otherwise.hi), lo: condition.select(then.lo, otherwise.lo) }
    }

    /// Adds a term that is much smaller than `hi`.
    pub fn plus_small(self, term: Expr<'b>) -> Self {
        Wide { hi: self.hi, lo: self.lo + term }
    }

    /// The same number, with `lo` at most half an ulp of `hi`.
    pub fn normalised(self) -> Self {
        Wide::ordered_sum(self.hi, self.lo)
    }

    pub fn rounded(self) -> Expr<'b> {
        self.hi + self.lo
    }
}

impl<'b> From<Expr<'b>> for Wide<'b> {
    fn from(hi: Expr<'b>) -> Self {
        // Adding -0 changes nothing, so optimisers drop it.
        Wide { hi, lo: hi.constant(-0.0) }
    }
}

impl Neg for Wide<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Wide { hi: -self.hi, lo: -self.lo }
    }
}

impl Add for Wide<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Wide::sum(self.hi, other.hi).plus_small(self.lo + other.lo)
    }
}

impl Sub for Wide<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<'b> Mul<Expr<'b>> for Wide<'b> {
    type Output = Self;

    fn mul(self, factor: Expr<'b>) -> Self {
        let Wide { hi, lo } = Wide::product(self.hi, factor);
        Wide { hi, lo: self.lo.fma(factor, lo) }
    }
}

impl Mul for Wide<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Wide { hi, lo } = self * other.hi;
        Wide { hi, lo: self.hi.fma(other.lo, lo) }
    }
}

impl Div for Wide<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let inverse = 1.0 / divisor.hi;
        let hi = self.hi * inverse;
        let rest = (-hi).fma(divisor.lo, (-hi).fma(divisor.hi, self.hi) + self.lo);
        Wide { hi, lo: rest * inverse }
    }
}
