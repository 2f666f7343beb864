//! Arithmetic in which a formula is written once, for the CPU's numbers and vectors and for GPU kernels.

use std::ops::{Add, Div, Mul, Neg, Sub};

use anywarp_ir::{Expr, MathFn, Type, UnaryOp};

/// The provided methods are as precise as f32. For the CPU's sake, all that is generic over this must be
/// `#[inline(always)]`.
pub trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// A literal of this value's type.
    fn number(self, value: f64) -> Self;

    /// Fused where that is fast.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// `if self <= bound { then } else { otherwise }`
    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self;

    fn sqrt(self) -> Self;

    fn exp(self) -> Self;

    fn ln(self) -> Self;

    /// It may reach zero and infinity a little before [`Real::exp`], and lose a digit on its way there.
    #[inline(always)]
    fn quick_exp(self) -> Self {
        self.exp()
    }

    /// Of a number that is 1 or more. It may be off in its last bits.
    #[inline(always)]
    fn quick_reciprocal(self) -> Self {
        self.number(1.0) / self
    }

    #[inline(always)]
    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        self.if_at_most(self, otherwise, then)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        let zero = self.number(0.0);
        self.if_at_most(zero, zero - self, self)
    }

    /// It keeps NaN.
    #[inline(always)]
    fn at_least(self, bound: f64) -> Self {
        self.if_at_most(self.number(bound), self.number(bound), self)
    }

    /// The highest power's coefficient comes first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f64; N]) -> Self {
        let mut sum = self.number(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.number(coefficient));
        }
        sum
    }

    #[inline(always)]
    fn tanh(self) -> Self {
        let (size, one) = (self.abs(), self.number(1.0));
        // Near zero the subtraction would cancel, so a Taylor series serves there.
        let near =
            self * (self * self).polynomial([62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
        let far = one - self.number(2.0) / ((size + size).quick_exp() + one);
        size.if_at_most(self.number(0.3), near, self.if_at_most(self.number(0.0), -far, far))
    }

    #[inline(always)]
    fn erfc(self) -> Self {
        /// Interpolates `ln(erfc(x) / t) + x²` at Chebyshev nodes in `t`, for `x` from 0 to 11, to within 2e-7.
        const FIT: [f64; 10] = [
            0.1560077,
            -0.74044749,
            1.2951184,
            -0.8774998,
            0.06683777,
            -0.075198926,
            0.059956342,
            0.38148855,
            0.99921306,
            -1.2654755,
        ];
        let t = self.abs().polynomial([0.5, 1.0]).quick_reciprocal();
        let tail = t * (t.polynomial(FIT) - self * self).quick_exp();
        self.number(0.0).if_at_most(self, tail, self.number(2.0) - tail)
    }
}

/// For f32 and f64. Integers have the operators, `number`, `abs` and the comparisons.
impl Real for Expr<'_> {
    fn number(self, value: f64) -> Self {
        if self.ty().is_float() { self.constant(value) } else { self.constant(value as i64) }
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.fma(factor, addend)
    }

    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self {
        self.le(bound).select(then, otherwise)
    }

    fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    fn exp(self) -> Self {
        self.math(MathFn::Exp)
    }

    fn ln(self) -> Self {
        self.math(MathFn::Log)
    }

    fn quick_reciprocal(self) -> Self {
        if self.ty() != Type::F32 {
            return 1.0 / self;
        }
        // A division would branch. This is a guess and a step of Newton's, in which `min` drops infinity's NaN.
        let root = self.math(MathFn::Rsqrt);
        let guess = root * root;
        guess.fma(guess.fma(-self, 1.0).min(1.0), guess)
    }

    fn quick_exp(self) -> Self {
        if self.ty() == Type::F32 {
            (self * std::f64::consts::LOG2_E).math(MathFn::FastExp2)
        } else {
            self.exp()
        }
    }

    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        if self.ty().is_float() { self.is_nan().select(then, otherwise) } else { otherwise }
    }

    fn abs(self) -> Self {
        Expr::abs(self)
    }

    fn tanh(self) -> Self {
        self.math(MathFn::Tanh)
    }

    fn erfc(self) -> Self {
        self.math(MathFn::Erfc)
    }
}
