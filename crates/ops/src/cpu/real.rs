//! [`Real`] on the CPU. That of f32 has no branches or calls, so that inside
//! [`Vector::enable`](super::simd::Vector::enable) loops of it become vector code.

use std::f64::consts::LN_2;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::simd::Floats;
use crate::real::Real;

/// Gives a vector operators.
#[derive(Clone, Copy)]
pub struct Lanes<V>(pub V);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<V: Floats> $trait for Lanes<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Lanes(self.0.$method(other.0))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Floats> Neg for Lanes<V> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.number(-0.0) - self
    }
}

impl<V: Floats> Real for Lanes<V> {
    #[inline(always)]
    fn number(self, value: f64) -> Self {
        Lanes(self.0.constant(value as f32))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Lanes(self.0.mul_add(factor.0, addend.0))
    }

    #[inline(always)]
    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Lanes(self.0.if_at_most(bound.0, then.0, otherwise.0))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Lanes(self.0.sqrt())
    }

    #[inline(always)]
    fn exp(self) -> Self {
        let root = (self * self.number(0.5)).quick_exp();
        root * root
    }

    #[inline(always)]
    fn quick_exp(self) -> Self {
        Lanes(self.0.exp())
    }

    #[inline(always)]
    fn ln(self) -> Self {
        let mut lanes = self.0.lanes();
        for lane in &mut lanes[..V::LANES] {
            *lane = ln(*lane);
        }
        // SAFETY: there is a vector, and the array is as long as any.
        Lanes(unsafe { V::load(lanes.as_ptr()) })
    }
}

macro_rules! scalar {
    ($float:ty: $($method:ident = $function:path),*) => {
        impl Real for $float {
            #[inline(always)]
            fn number(self, value: f64) -> $float {
                value as $float
            }

            #[inline(always)]
            fn mul_add(self, factor: $float, addend: $float) -> $float {
                self * factor + addend
            }

            #[inline(always)]
            fn if_at_most(self, bound: $float, then: $float, otherwise: $float) -> $float {
                if self <= bound { then } else { otherwise }
            }

            $(#[inline(always)]
            fn $method(self) -> $float {
                $function(self)
            })*
        }
    };
}

scalar!(f32: abs = f32::abs, sqrt = f32::sqrt, exp = exp, ln = ln);
scalar!(f64: abs = f64::abs, sqrt = f64::sqrt, exp = f64::exp, ln = f64::ln, tanh = f64::tanh, erfc = libm::erfc);

/// `2ⁿ * exp(r)`, with a Taylor series for the small rest `r`.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding this leaves a rounded integer in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    /// The first part is short, so its product with `n` is exact.
    const PARTS: [f32; 2] = [355.0 / 512.0, (LN_2 - 355.0 / 512.0) as f32];
    let x = x.clamp(-104.0, 89.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (shifted - ROUNDER) * PARTS[0] - (shifted - ROUNDER) * PARTS[1];
    let series = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // In two factors, `2ⁿ` reaches both infinity and the subnormals.
    let n = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    rest.polynomial(series) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// `n * ln(2) + ln(m)`, where `m` is near 1 and its logarithm is `2 * atanh((m - 1) / (m + 1))`.
#[inline(always)]
fn ln(x: f32) -> f32 {
    const LOWEST: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let (normal, scaling) = if x < f32::MIN_POSITIVE { (x * power_of_two(24), 24) } else { (x, 0) };
    let bits = normal.to_bits().wrapping_sub(LOWEST);
    let (n, m) = ((bits as i32 >> 23) - scaling, f32::from_bits((bits & 0x7f_ffff) + LOWEST));
    let ratio = (m - 1.0) / (m + 1.0);
    let series = (ratio * ratio).polynomial([2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    let finite = n as f32 * LN_2 as f32 + ratio * series;
    let positive = if x < f32::INFINITY { finite } else { x };
    let rest = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { positive } else { rest }
}
