//! Arithmetic on vectors of f32, beyond what a matrix product needs.

use anywarp_core::{bf16, f16};

use super::{Convert, Vector};

/// Implements [`Floats`] from an expression for each required method.
macro_rules! floats {
    ($name:ident, $isa:literal, |$a:ident, $b:ident| { $($method:ident = $result:expr;)* }
        { $($unary:ident = $unary_result:expr;)* } if_at_most(.., $then:ident, $otherwise:ident) = $chosen:expr) => {
        #[allow(unused_unsafe)]
        impl $crate::cpu::simd::Floats for $name {
            const ISA: &'static str = $isa;

            $(#[inline(always)]
            fn $method(self, other: Self) -> Self {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: a vector exists only where its instructions do.
                Self(unsafe { $result })
            })*

            $(#[inline(always)]
            fn $unary(self) -> Self {
                let $a = self.0;
                // SAFETY: as above.
                Self(unsafe { $unary_result })
            })*

            #[inline(always)]
            fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self {
                let ($a, $b, $then, $otherwise) = (self.0, bound.0, then.0, otherwise.0);
                // SAFETY: as above.
                Self(unsafe { $chosen })
            }
        }
    };
}

/// `with_floats!(V => expression)` evaluates it with `V` as the best [`Floats`] that the processor has.
macro_rules! with_floats {
    ($vector:ident => $body:expr) => {
        match $crate::cpu::simd::Isa::chosen() {
            #[cfg(all(unix, target_arch = "x86_64"))]
            $crate::cpu::simd::Isa::Avx512 => {
                type $vector = $crate::cpu::simd::avx512::F32;
                $body
            }
            #[cfg(all(unix, target_arch = "x86_64"))]
            $crate::cpu::simd::Isa::Avx2 => {
                type $vector = $crate::cpu::simd::avx2::F32;
                $body
            }
            #[cfg(all(unix, target_arch = "aarch64"))]
            $crate::cpu::simd::Isa::Neon => {
                type $vector = $crate::cpu::simd::neon::F32;
                $body
            }
            $crate::cpu::simd::Isa::Plain => {
                type $vector = $crate::cpu::simd::plain::F32;
                $body
            }
        }
    };
}
pub(crate) use with_floats;

pub trait Floats: Vector<Lane = f32> + Convert<f32> + Convert<f16> + Convert<bf16> {
    /// The instruction set's name in a [`Path`](crate::Path).
    const ISA: &'static str;

    fn sub(self, other: Self) -> Self;

    fn mul(self, other: Self) -> Self;

    fn div(self, other: Self) -> Self;

    /// A NaN in `other` is kept, and one in `self` may be lost.
    fn max(self, other: Self) -> Self;

    /// As [`Floats::max`].
    fn min(self, other: Self) -> Self;

    fn sqrt(self) -> Self;

    /// Lanes 0 and 1 change places, and so do 2 and 3, and so on.
    fn swap_neighbours(self) -> Self;

    /// `if self <= bound { then } else { otherwise }` in each lane.
    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self;

    /// Shifts each lane's bits up by 23.
    fn low_bits_as_exponent(self) -> Self;

    /// [`Vector::splat`], which is safe once there is a vector.
    #[inline(always)]
    fn constant(self, value: f32) -> Self {
        // SAFETY: a vector exists only where its instructions do.
        unsafe { Self::splat(value) }
    }

    /// Within 2e-7. It is zero below -87.7 and infinite above 88.3, a little before the true function.
    #[inline(always)]
    fn exp(self) -> Self {
        /// Adding this leaves a rounded integer, with an exponent's bias, in the low bits.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32 + 127.0;
        /// The first part is short, so its product with the integer is exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
        /// Interpolates `(exp(r) - 1) / r` at Chebyshev nodes, the highest power first.
        const FIT: [f32; 6] = [0.001393373, 0.00836922, 0.04166646, 0.166665, 0.5, 1.0];
        let x = self.constant(89.0).min(self.constant(-88.0).max(self));
        let shifted = x.mul_add(x.constant(std::f32::consts::LOG2_E), x.constant(ROUNDER));
        let minus_n = x.constant(ROUNDER).sub(shifted);
        let rest = minus_n.mul_add(x.constant(LN_2[1]), minus_n.mul_add(x.constant(LN_2[0]), x));
        let mut series = x.constant(FIT[0]);
        for &coefficient in &FIT[1..] {
            series = series.mul_add(rest, x.constant(coefficient));
        }
        series.mul_add(rest, x.constant(1.0)).mul(shifted.low_bits_as_exponent())
    }

    #[inline(always)]
    fn sum_of_lanes(mut self) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let [low, high] = self.zip(self);
            self = low.add(high);
        }
        self.lanes()[0]
    }

    /// A NaN may be lost.
    #[inline(always)]
    fn max_of_lanes(mut self) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let [low, high] = self.zip(self);
            self = low.max(high);
        }
        self.lanes()[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exp<V: Floats>(x: f32) -> f32 {
        // SAFETY: the processor has these vectors.
        unsafe { V::enable(|| V::splat(x).exp().sum_of_lanes() / V::LANES as f32) }
    }

    #[test]
    fn exp_is_close_and_keeps_the_special_values() {
        let exp: fn(f32) -> f32 = with_floats!(V => exp::<V>);
        for x in (-8700..8500).map(|step| step as f32 * 0.01) {
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "at {x}");
        }
        assert_eq!([f32::NEG_INFINITY, 0.0, 100.0].map(exp), [0.0, 1.0, f32::INFINITY]);
        assert!(exp(f32::NAN).is_nan());
    }
}
