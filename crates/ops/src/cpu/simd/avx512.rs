//! AVX-512.

use std::arch::asm;
use std::arch::x86_64::*;

use anywarp_core::{bf16, f16};

use super::Convert;

/// The lanes of two vectors in the order of `zip`, numbered through the first and then the second.
const ZIP_32: [[i32; 16]; 2] = [
    [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23],
    [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31],
];
const ZIP_64: [[i64; 8]; 2] = [[0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]];

macro_rules! zip {
    ($a:ident, $b:ident, $permute:ident, $order:ident) => {
        [
            $permute($a, _mm512_loadu_si512($order[0].as_ptr().cast()), $b),
            $permute($a, _mm512_loadu_si512($order[1].as_ptr().cast()), $b),
        ]
    };
}

#[inline(always)]
fn first(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

vector! {
    F32(__m512) = [f32; 16], registers 32, "avx512f,avx512bw,avx512dq,avx512vl";
    splat(value) = _mm512_set1_ps(value);
    add(a, b) = _mm512_add_ps(a, b);
    mul_add(.., c) = _mm512_fmadd_ps(a, b, c);
    zip(..) = zip!(a, b, _mm512_permutex2var_ps, ZIP_32);

    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: lanes outside the mask touch no memory.
        Self(unsafe { _mm512_maskz_loadu_ps(first(count), from) })
    }

    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: as above.
        unsafe { _mm512_mask_storeu_ps(to, first(count), self.0) }
    }
}

floats! {
    F32, "avx512", |a, b| {
        sub = _mm512_sub_ps(a, b);
        mul = _mm512_mul_ps(a, b);
        div = _mm512_div_ps(a, b);
        max = _mm512_max_ps(a, b);
        min = _mm512_min_ps(a, b);
    } {
        low_bits_as_exponent = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        sqrt = _mm512_sqrt_ps(a);
        swap_neighbours = _mm512_permute_ps::<0b10_11_00_01>(a);
    }
    if_at_most(.., then, otherwise) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b), otherwise, then)
}

vector! {
    F64(__m512d) = [f64; 8], registers 32, "avx512f,avx512bw,avx512dq,avx512vl";
    splat(value) = _mm512_set1_pd(value);
    add(a, b) = _mm512_add_pd(a, b);
    mul_add(.., c) = _mm512_fmadd_pd(a, b, c);
    zip(..) = zip!(a, b, _mm512_permutex2var_pd, ZIP_64);

    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        // SAFETY: lanes outside the mask touch no memory.
        Self(unsafe { _mm512_maskz_loadu_pd(first(count) as u8, from) })
    }

    unsafe fn store_first(self, to: *mut f64, count: usize) {
        // SAFETY: as above.
        unsafe { _mm512_mask_storeu_pd(to, first(count) as u8, self.0) }
    }
}

macro_rules! integers {
    ($name:ident, $features:literal, |$a:ident, $b:ident, $sum:ident| $dot_add:expr) => {
        vector! {
            $name(__m512i) = [i32; 16] depth 2, registers 32, $features;
            splat(value) = _mm512_set1_epi32(value);
            add(a, b) = _mm512_add_epi32(a, b);
            mul_add(.., c) = _mm512_add_epi32(_mm512_mullo_epi32(a, b), c);
            zip(..) = zip!(a, b, _mm512_permutex2var_epi32, ZIP_32);

            unsafe fn load_first(from: *const i32, count: usize) -> Self {
                // SAFETY: lanes outside the mask touch no memory.
                Self(unsafe { _mm512_maskz_loadu_epi32(first(count), from) })
            }

            unsafe fn store_first(self, to: *mut i32, count: usize) {
                // SAFETY: lanes outside the mask touch no memory.
                unsafe { _mm512_mask_storeu_epi32(to, first(count), self.0) }
            }

            fn dot_add(self, other: Self, sum: Self) -> Self {
                let ($a, $b, $sum) = (self.0, other.0, sum.0);
                // SAFETY: a vector exists only where its instructions do.
                Self(unsafe { $dot_add })
            }

            fn shift_in(self, first: Self) -> Self {
                // SAFETY: as above.
                Self(unsafe { _mm512_mask_blend_epi16(0xaaaa_aaaa, first.0, _mm512_slli_epi32::<16>(self.0)) })
            }
        }

        impl Convert<i32> for $name {}

        impl Convert<i8> for $name {
            #[inline(always)]
            unsafe fn load_wide(from: *const i8) -> Self {
                // SAFETY: the caller has the instructions and 16 elements.
                Self(unsafe { _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())) })
            }

            #[inline(always)]
            unsafe fn load_deep(from: *const i8) -> Self {
                // SAFETY: the caller has the instructions and 32 elements.
                Self(unsafe { _mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast())) })
            }
        }
    };
}

integers!(I32, "avx512f,avx512bw,avx512dq,avx512vl", |a, b, sum| _mm512_add_epi32(
    _mm512_madd_epi16(a, b),
    sum
));
integers!(I32Vnni, "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni", |a, b, sum| dot_add(a, b, sum));

/// The compiler splits the intrinsic in two, to shorten a latency that many sums hide anyway.
#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
fn dot_add(a: __m512i, b: __m512i, mut sum: __m512i) -> __m512i {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Convert<f32> for F32 {}

impl Convert<f64> for F64 {}

impl Convert<f16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const f16) -> Self {
        // SAFETY: the caller has the instructions and 16 elements.
        Self(unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) })
    }

    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut f16) {
        const ROUNDING: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
        // SAFETY: as above.
        unsafe { _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<ROUNDING>(self.0)) }
    }
}

impl Convert<bf16> for F32 {
    #[inline(always)]
    unsafe fn load_wide(from: *const bf16) -> Self {
        // SAFETY: the caller has the instructions and 16 elements.
        Self(unsafe {
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(
                from.cast(),
            ))))
        })
    }

    /// Rounds as [`Element::narrow`](super::Element::narrow) does.
    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut bf16) {
        // SAFETY: as above.
        unsafe {
            let bits = _mm512_castps_si512(self.0);
            let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
            let rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
            let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0);
            let chosen = _mm512_mask_or_epi32(rounded, is_nan, bits, _mm512_set1_epi32(1 << 22));
            _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(chosen)))
        }
    }
}
