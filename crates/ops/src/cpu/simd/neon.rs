//! NEON, which every AArch64 processor has.

use std::arch::aarch64::*;
use std::arch::asm;

use anywarp_core::{bf16, f16};

use super::Convert;

vector! {
    F32(float32x4_t) = [f32; 4], registers 32;
    splat(value) = vdupq_n_f32(value);
    add(a, b) = vaddq_f32(a, b);
    mul_add(.., c) = vfmaq_f32(c, a, b);
    zip(..) = [vzip1q_f32(a, b), vzip2q_f32(a, b)];
}

floats! {
    F32, "neon", |a, b| {
        sub = vsubq_f32(a, b);
        mul = vmulq_f32(a, b);
        div = vdivq_f32(a, b);
        max = vmaxq_f32(a, b);
        min = vminq_f32(a, b);
    } {
        low_bits_as_exponent = vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
        sqrt = vsqrtq_f32(a);
        swap_neighbours = vrev64q_f32(a);
    }
    if_at_most(.., then, otherwise) = vbslq_f32(vcleq_f32(a, b), then, otherwise)
}

vector! {
    F64(float64x2_t) = [f64; 2], registers 32;
    splat(value) = vdupq_n_f64(value);
    add(a, b) = vaddq_f64(a, b);
    mul_add(.., c) = vfmaq_f64(c, a, b);
    zip(..) = [vzip1q_f64(a, b), vzip2q_f64(a, b)];
}

vector! {
    I32(int32x4_t) = [i32; 4], registers 32;
    splat(value) = vdupq_n_s32(value);
    add(a, b) = vaddq_s32(a, b);
    mul_add(.., c) = vmlaq_s32(c, a, b);
    zip(..) = [vzip1q_s32(a, b), vzip2q_s32(a, b)];
}

vector! {
    I32Dot(int32x4_t) = [i32; 4] depth 4, registers 32, "dotprod";
    splat(value) = vdupq_n_s32(value);
    add(a, b) = vaddq_s32(a, b);
    mul_add(.., c) = vmlaq_s32(c, a, b);
    zip(..) = [vzip1q_s32(a, b), vzip2q_s32(a, b)];

    fn dot_add(self, other: Self, sum: Self) -> Self {
        // SAFETY: a vector exists only where its instructions do.
        Self(unsafe { dot_add(self.0, other.0, sum.0) })
    }

    fn shift_in(self, first: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { vsliq_n_s32::<8>(first.0, self.0) })
    }
}

/// Stable Rust has no intrinsic for this.
#[inline]
#[target_feature(enable = "dotprod")]
fn dot_add(a: int32x4_t, b: int32x4_t, mut sum: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Convert<f32> for F32 {}

impl Convert<f64> for F64 {}

impl Convert<i32> for I32 {}

impl Convert<i8> for I32 {}

impl Convert<i32> for I32Dot {}

impl Convert<i8> for I32Dot {
    #[inline(always)]
    unsafe fn load_deep(from: *const i8) -> Self {
        // SAFETY: the caller has 16 elements.
        Self(unsafe { vreinterpretq_s32_s8(vld1q_s8(from)) })
    }
}

/// Through pointers, as the intrinsics that reinterpret f16 need the feature `fp16`, and become calls without it.
impl Convert<f16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const f16) -> Self {
        // SAFETY: the caller has 4 elements.
        Self(unsafe { vcvt_f32_f16(from.cast::<float16x4_t>().read_unaligned()) })
    }

    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut f16) {
        // SAFETY: as above.
        unsafe { to.cast::<float16x4_t>().write_unaligned(vcvt_f16_f32(self.0)) }
    }
}

impl Convert<bf16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const bf16) -> Self {
        // SAFETY: the caller has 4 elements.
        Self(unsafe { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from.cast()))) })
    }

    /// Rounds as [`Element::narrow`](super::Element::narrow) does.
    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut bf16) {
        // SAFETY: as above.
        unsafe {
            let bits = vreinterpretq_u32_f32(self.0);
            let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
            let rounded = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7fff)), odd);
            let chosen = vbslq_u32(vceqq_f32(self.0, self.0), rounded, vorrq_u32(bits, vdupq_n_u32(1 << 22)));
            vst1_u16(to.cast(), vshrn_n_u32::<16>(chosen))
        }
    }
}
