//! NEON, with and without its dot-product instructions.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::{Dots, Words};
use crate::cpu::simd::neon::{F32, I32Dot};
use crate::cpu::simd::{Convert, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Neon<const DOTPROD: bool>(int32x4_t);

impl<const DOTPROD: bool> Dots for Neon<DOTPROD> {
    type Floats = F32;
    const UNSIGNED_BYTES: bool = false;

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has the instructions.
        unsafe { if DOTPROD { I32Dot::enable(kernel) } else { F32::enable(kernel) } }
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        // SAFETY: every AArch64 processor has NEON.
        Self(unsafe { vdupq_n_s32(word.cast_signed()) })
    }

    #[inline(always)]
    fn start(self, factor: i16) -> Self {
        // SAFETY: as in `splat`.
        Self(unsafe { vmulq_n_s32(vpaddlq_s16(vreinterpretq_s16_s32(self.0)), factor.into()) })
    }

    #[inline(always)]
    fn add_small(self, weights: Self, activations: Self) -> Self {
        // SAFETY: a vector exists only where its instructions do, and `I32Dot` wraps the same register.
        unsafe {
            if DOTPROD {
                let [sum, weights, activations] =
                    transmute::<[int32x4_t; 3], [I32Dot; 3]>([self.0, weights.0, activations.0]);
                return Self(transmute::<I32Dot, int32x4_t>(weights.dot_add(activations, sum)));
            }
            // No activation is -128, so two products fit 16 bits.
            let (a, b) = (vreinterpretq_s8_s32(weights.0), vreinterpretq_s8_s32(activations.0));
            Self(vpadalq_s16(
                self.0,
                vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)),
            ))
        }
    }

    #[inline(always)]
    fn to_floats(self) -> F32 {
        // SAFETY: `F32` wraps that register.
        unsafe { transmute::<float32x4_t, F32>(vcvtq_f32_s32(self.0)) }
    }
}

impl<const DOTPROD: bool> Words for Neon<DOTPROD> {
    #[inline(always)]
    unsafe fn words(first: *const u8, stride: usize) -> [Self; 4] {
        // SAFETY: the caller has the rows.
        unsafe {
            let row = |row: usize| first.add(row * stride).cast::<int32x4_t>().read_unaligned();
            let (even, odd) = (vzipq_s32(row(0), row(2)), vzipq_s32(row(1), row(3)));
            let (low, high) = (vzipq_s32(even.0, odd.0), vzipq_s32(even.1, odd.1));
            [Self(low.0), Self(low.1), Self(high.0), Self(high.1)]
        }
    }

    #[inline(always)]
    unsafe fn halves(first: *const u8, stride: usize) -> F32 {
        // SAFETY: the caller has the rows.
        unsafe {
            let row = |row: usize| first.add(row * stride).cast::<anywarp_core::f16>().read_unaligned();
            F32::load_wide([row(0), row(1), row(2), row(3)].as_ptr())
        }
    }

    #[inline(always)]
    fn and(self, mask: u32) -> Self {
        // SAFETY: as in `splat`.
        Self(unsafe { vandq_s32(self.0, Self::splat(mask).0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: as in `splat`.
        Self(unsafe { veorq_s32(self.0, other.0) })
    }

    #[inline(always)]
    fn times(self, factor: u32) -> Self {
        // SAFETY: as in `splat`.
        Self(unsafe { vmulq_n_s32(self.0, factor.cast_signed()) })
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: as in `splat`.
        Self(unsafe { vshlq_s32(self.0, Self::splat(bits).0) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        self.shift_left(bits.wrapping_neg())
    }
}
