//! AVX2, with FMA and F16C.

use std::arch::x86_64::*;

use anywarp_core::{bf16, f16};

use super::Convert;

/// Interleaves within each 128-bit half, and then puts the halves in order.
macro_rules! zip {
    ($a:ident, $b:ident, $low:ident, $high:ident, $halves:ident) => {{
        let (low, high) = ($low($a, $b), $high($a, $b));
        [$halves::<0x20>(low, high), $halves::<0x31>(low, high)]
    }};
}

/// Sets the first `count` 32-bit lanes.
#[inline(always)]
unsafe fn first(count: usize) -> __m256i {
    // SAFETY: the caller has AVX2.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

vector! {
    F32(__m256) = [f32; 8], registers 16, "avx2,fma,f16c";
    splat(value) = _mm256_set1_ps(value);
    add(a, b) = _mm256_add_ps(a, b);
    mul_add(.., c) = _mm256_fmadd_ps(a, b, c);
    zip(..) = zip!(a, b, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_permute2f128_ps);

    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: lanes outside the mask touch no memory.
        Self(unsafe { _mm256_maskload_ps(from, first(count)) })
    }

    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: lanes outside the mask touch no memory.
        unsafe { _mm256_maskstore_ps(to, first(count), self.0) }
    }
}

floats! {
    F32, "avx2", |a, b| {
        sub = _mm256_sub_ps(a, b);
        mul = _mm256_mul_ps(a, b);
        div = _mm256_div_ps(a, b);
        max = _mm256_max_ps(a, b);
        min = _mm256_min_ps(a, b);
    } {
        low_bits_as_exponent = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        sqrt = _mm256_sqrt_ps(a);
        swap_neighbours = _mm256_permute_ps::<0b10_11_00_01>(a);
    }
    if_at_most(.., then, otherwise) = _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LE_OQ>(a, b))
}

vector! {
    F64(__m256d) = [f64; 4], registers 16, "avx2,fma,f16c";
    splat(value) = _mm256_set1_pd(value);
    add(a, b) = _mm256_add_pd(a, b);
    mul_add(.., c) = _mm256_fmadd_pd(a, b, c);
    zip(..) = zip!(a, b, _mm256_unpacklo_pd, _mm256_unpackhi_pd, _mm256_permute2f128_pd);

    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        // SAFETY: lanes outside the mask touch no memory.
        Self(unsafe { _mm256_maskload_pd(from, first(2 * count)) })
    }

    unsafe fn store_first(self, to: *mut f64, count: usize) {
        // SAFETY: lanes outside the mask touch no memory.
        unsafe { _mm256_maskstore_pd(to, first(2 * count), self.0) }
    }
}

vector! {
    I32(__m256i) = [i32; 8] depth 2, registers 16, "avx2,fma,f16c";
    splat(value) = _mm256_set1_epi32(value);
    add(a, b) = _mm256_add_epi32(a, b);
    mul_add(.., c) = _mm256_add_epi32(_mm256_mullo_epi32(a, b), c);
    zip(..) = zip!(a, b, _mm256_unpacklo_epi32, _mm256_unpackhi_epi32, _mm256_permute2x128_si256);

    unsafe fn load_first(from: *const i32, count: usize) -> Self {
        // SAFETY: lanes outside the mask touch no memory.
        Self(unsafe { _mm256_maskload_epi32(from, first(count)) })
    }

    unsafe fn store_first(self, to: *mut i32, count: usize) {
        // SAFETY: lanes outside the mask touch no memory.
        unsafe { _mm256_maskstore_epi32(to, first(count), self.0) }
    }

    fn dot_add(self, other: Self, sum: Self) -> Self {
        // SAFETY: a vector exists only where its instructions do.
        Self(unsafe { _mm256_add_epi32(_mm256_madd_epi16(self.0, other.0), sum.0) })
    }

    fn shift_in(self, first: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm256_blend_epi16::<0xaa>(first.0, _mm256_slli_epi32::<16>(self.0)) })
    }
}

impl Convert<f32> for F32 {}

impl Convert<f64> for F64 {}

impl Convert<i32> for I32 {}

impl Convert<f16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const f16) -> Self {
        // SAFETY: the caller has the instructions and 8 elements.
        Self(unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) })
    }

    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut f16) {
        // SAFETY: as above.
        unsafe { _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0)) }
    }
}

impl Convert<bf16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const bf16) -> Self {
        // SAFETY: the caller has the instructions and 8 elements.
        Self(unsafe {
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
        })
    }

    /// Rounds as [`Element::narrow`](super::Element::narrow) does.
    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut bf16) {
        // SAFETY: as above.
        unsafe {
            let bits = _mm256_castps_si256(self.0);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
            let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0));
            let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22));
            let high = _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan));
            let packed = _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256::<1>(high));
            _mm_storeu_si128(to.cast(), packed)
        }
    }
}

impl Convert<i8> for I32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const i8) -> Self {
        // SAFETY: the caller has the instructions and 8 elements.
        Self(unsafe { _mm256_cvtepi8_epi32(_mm_loadu_si64(from.cast())) })
    }

    #[inline(always)]
    unsafe fn load_deep(from: *const i8) -> Self {
        // SAFETY: the caller has the instructions and 16 elements.
        Self(unsafe { _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast())) })
    }
}
