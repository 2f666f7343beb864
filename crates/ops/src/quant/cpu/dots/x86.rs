//! AVX2, and the two encodings of VNNI.
//!
//! The products are assembly, as the compiler would reorder the sums and run out of registers.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::super::GROUP;
use super::super::activations::Block;
use super::{Dots, Words};
use crate::cpu::simd::{avx2, avx512};

/// 256 bits, multiplied with one of the instruction sets below.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Ymm<const SET: u8>(__m256i);

/// With sums of 16 bits.
pub const AVX2: u8 = 0;
pub const AVX_VNNI: u8 = 1;
pub const AVX512_VNNI: u8 = 2;

/// 512 bits, with VNNI.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Zmm(__m512i);

macro_rules! instruction_sets {
    ($($name:ident = $features:literal;)*) => {$(
        #[inline(never)]
        #[target_feature(enable = $features)]
        fn $name<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
    )*};
}

instruction_sets! {
    with_avx2 = "avx2,fma,f16c";
    with_avx_vnni = "avx2,fma,f16c,avxvnni";
    with_avx512_vnni = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni";
}

macro_rules! products {
    ($($name:ident($raw:ty, $class:ident, $features:literal $(, $spare:ident)?) = $($line:literal),*;)*) => {$(
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(mut sum: $raw, unsigned: $raw, signed: $raw) -> $raw {
            // SAFETY: it touches only these registers.
            unsafe {
                asm!(
                    $($line),*,
                    sum = inout($class) sum, a = in($class) unsigned, b = in($class) signed,
                    $($spare = out($class) _,)?
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        }
    )*};
}

products! {
    add_pairs(__m256i, ymm_reg, "avx2", pairs) = "vpmaddubsw {pairs}, {a}, {b}", "vpaddw {sum}, {sum}, {pairs}";
    add_quads_vex(__m256i, ymm_reg, "avx2,avxvnni") = "{{vex}} vpdpbusd {sum}, {a}, {b}";
    add_quads_evex(__m256i, ymm_reg, "avx512vl,avx512vnni") = "vpdpbusd {sum}, {a}, {b}";
    add_quads_512(__m512i, zmm_reg, "avx512f,avx512vnni") = "vpdpbusd {sum}, {a}, {b}";
}

/// An unsigned byte's products would saturate, so the weights give their signs to the activations.
#[inline]
#[target_feature(enable = "avx2")]
fn add_signed_quads(mut sum: __m256i, weights: __m256i, activations: __m256i) -> __m256i {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "vpsignb {terms}, {activations}, {weights}",
            "vpmaddubsw {terms}, {sizes}, {terms}",
            "vpmaddwd {terms}, {terms}, {ones}",
            "vpaddd {sum}, {sum}, {terms}",
            sum = inout(ymm_reg) sum,
            weights = in(ymm_reg) weights,
            activations = in(ymm_reg) activations,
            sizes = in(ymm_reg) _mm256_abs_epi8(weights),
            ones = in(ymm_reg) _mm256_set1_epi16(1),
            terms = out(ymm_reg) _,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl<const SET: u8> Dots for Ymm<SET> {
    type Floats = avx2::F32;
    const UNSIGNED_BYTES: bool = SET != AVX2;

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has the instructions.
        unsafe {
            if const { SET == AVX2 } {
                with_avx2(kernel)
            } else if const { SET == AVX_VNNI } {
                with_avx_vnni(kernel)
            } else {
                with_avx512_vnni(kernel)
            }
        }
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        // SAFETY: the caller has the instructions.
        Self(unsafe { _mm256_set1_epi32(word.cast_signed()) })
    }

    #[inline(always)]
    fn start(self, factor: i16) -> Self {
        // SAFETY: a vector exists only where its instructions do.
        unsafe {
            let factor = _mm256_set1_epi16(factor);
            Self(if SET == AVX2 {
                _mm256_mullo_epi16(self.0, factor)
            } else {
                _mm256_madd_epi16(self.0, factor)
            })
        }
    }

    #[inline(always)]
    fn add_small(self, weights: Self, activations: Self) -> Self {
        // SAFETY: as in `start`.
        Self(unsafe {
            match SET {
                AVX2 => add_pairs(self.0, weights.0, activations.0),
                AVX_VNNI => add_quads_vex(self.0, weights.0, activations.0),
                _ => add_quads_evex(self.0, weights.0, activations.0),
            }
        })
    }

    #[inline(always)]
    fn small_total(self) -> avx2::F32 {
        // SAFETY: as in `start`.
        if SET == AVX2 { Self(unsafe { _mm256_madd_epi16(self.0, _mm256_set1_epi16(1)) }) } else { self }
            .to_floats()
    }

    #[inline(always)]
    fn add_bytes(self, weights: Self, activations: Self) -> Self {
        match SET {
            // SAFETY: as in `start`.
            AVX2 => Self(unsafe { add_signed_quads(self.0, weights.0, activations.0) }),
            _ => self.add_small(weights, activations),
        }
    }

    #[inline(always)]
    fn to_floats(self) -> avx2::F32 {
        // SAFETY: as in `start`, and `F32` wraps that register.
        unsafe { transmute::<__m256, avx2::F32>(_mm256_cvtepi32_ps(self.0)) }
    }
}

impl Dots for Zmm {
    type Floats = avx512::F32;
    const UNSIGNED_BYTES: bool = true;

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has the instructions.
        unsafe { with_avx512_vnni(kernel) }
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Zmm {
        // SAFETY: the caller has the instructions.
        Zmm(unsafe { _mm512_set1_epi32(word.cast_signed()) })
    }

    #[inline(always)]
    fn start(self, factor: i16) -> Zmm {
        // SAFETY: a vector exists only where its instructions do.
        Zmm(unsafe { _mm512_madd_epi16(self.0, _mm512_set1_epi16(factor)) })
    }

    #[inline(always)]
    fn add_small(self, weights: Zmm, activations: Zmm) -> Zmm {
        // SAFETY: as in `start`.
        Zmm(unsafe { add_quads_512(self.0, weights.0, activations.0) })
    }

    #[inline(always)]
    fn to_floats(self) -> avx512::F32 {
        // SAFETY: as in `start`, and `F32` wraps that register.
        unsafe { transmute::<__m512, avx512::F32>(_mm512_cvtepi32_ps(self.0)) }
    }
}

impl<const SET: u8> Words for Ymm<SET> {
    #[inline(always)]
    unsafe fn words(first: *const u8, stride: usize) -> [Self; 4] {
        // SAFETY: the caller has the instructions and the rows.
        unsafe {
            let mut rows = [_mm256_setzero_si256(); 4];
            for (row, pair) in rows.iter_mut().enumerate() {
                *pair =
                    _mm256_loadu2_m128i(first.add((row + 4) * stride).cast(), first.add(row * stride).cast());
            }
            let [a, b, c, d] = rows;
            let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            [
                Self(_mm256_unpacklo_epi64(ab_low, cd_low)),
                Self(_mm256_unpackhi_epi64(ab_low, cd_low)),
                Self(_mm256_unpacklo_epi64(ab_high, cd_high)),
                Self(_mm256_unpackhi_epi64(ab_high, cd_high)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn halves(first: *const u8, stride: usize) -> avx2::F32 {
        // SAFETY: the caller has the instructions and the rows, and `F32` wraps that register.
        unsafe {
            let row = |row: usize| first.add(row * stride).cast::<i16>().read_unaligned();
            let bits = _mm_setr_epi16(row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7));
            transmute::<__m256, avx2::F32>(_mm256_cvtph_ps(bits))
        }
    }

    #[inline(always)]
    fn and(self, mask: u32) -> Self {
        // SAFETY: a vector exists only where its instructions do.
        Self(unsafe { _mm256_and_si256(self.0, Self::splat(mask).0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: as in `and`.
        Self(unsafe { _mm256_xor_si256(self.0, other.0) })
    }

    #[inline(always)]
    fn times(self, factor: u32) -> Self {
        // SAFETY: as in `and`.
        Self(unsafe { _mm256_mullo_epi32(self.0, Self::splat(factor).0) })
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: as in `and`.
        Self(unsafe { _mm256_sllv_epi32(self.0, Self::splat(bits).0) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: as in `and`.
        Self(unsafe { _mm256_srav_epi32(self.0, Self::splat(bits).0) })
    }

    #[inline(always)]
    unsafe fn quantize(values: &[f32; GROUP], factor: f32) -> Block {
        // SAFETY: the caller has the instructions, and each transmutation is between plain numbers.
        unsafe {
            let values = transmute::<[f32; GROUP], [__m256; 4]>(*values);
            // As integers, so that a NaN is the greatest.
            let mut greatest = _mm256_setzero_si256();
            for &eight in &values {
                greatest = _mm256_max_epi32(greatest, Self(_mm256_castps_si256(eight)).and(u32::MAX >> 1).0);
            }
            let four =
                _mm_max_epi32(_mm256_castsi256_si128(greatest), _mm256_extracti128_si256::<1>(greatest));
            let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0b1110>(four));
            let one = _mm_max_epi32(two, _mm_shuffle_epi32::<0b01>(two));
            let (scale, inverse) = Block::scale_and_inverse(_mm_cvtss_f32(_mm_castsi128_ps(one)));

            let mut wide = [_mm256_setzero_si256(); 4];
            for (wide, &eight) in wide.iter_mut().zip(&values) {
                *wide = _mm256_cvtps_epi32(_mm256_mul_ps(eight, _mm256_set1_ps(inverse)));
            }
            let mixed = _mm256_packs_epi16(
                _mm256_packs_epi32(wide[0], wide[1]),
                _mm256_packs_epi32(wide[2], wide[3]),
            );
            let levels = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            let sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), levels);
            let sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32::<0b1110>(sums));
            let sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32::<0b01>(sums));
            let sums = transmute::<__m256i, [[i16; 2]; 8]>(sums);
            Block::new(transmute::<__m256i, [i8; GROUP]>(levels), scale * factor, [sums[0], sums[4]])
        }
    }
}
