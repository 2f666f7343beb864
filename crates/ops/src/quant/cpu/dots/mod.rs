//! Integer vectors in which each 32-bit lane belongs to one row of the weights, and holds four of them.
//!
//! Multiplied by four activations that are repeated in all lanes, they give each row's sum in its own lane.
//! So nothing is summed across lanes, and one multiplication applies the scales of all the rows.

#[cfg(all(unix, target_arch = "aarch64"))]
pub mod neon;
pub mod plain;
#[cfg(all(unix, target_arch = "x86_64"))]
pub mod x86;

use super::GROUP;
use super::activations::Block;
use crate::cpu::simd::Floats;

/// See [`Vector`](crate::cpu::simd::Vector) for safety, and for what `enable` asks of a kernel.
///
/// A sum is one 32-bit number a lane, or two of 16 bits that wrap. In those, weights 0 and 1 of each four
/// go to the first, and weights 2 and 3 to the second.
pub trait Dots: Copy {
    /// With as many lanes.
    type Floats: Floats;
    /// Whether [`Dots::add_bytes`] takes unsigned weights, which are 128 too great.
    const UNSIGNED_BYTES: bool;

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R;

    unsafe fn splat(word: u32) -> Self;

    /// Each lane holds two 16-bit sums of activations. Gives those times `factor`, as a sum.
    fn start(self, factor: i16) -> Self;

    /// Adds to this sum the products of weights that are below 64 with signed activations.
    fn add_small(self, weights: Self, activations: Self) -> Self;

    /// The value of a sum from [`Dots::add_small`].
    #[inline(always)]
    fn small_total(self) -> Self::Floats {
        self.to_floats()
    }

    /// As [`Dots::add_small`] for weights of 8 bits, with a sum of 32.
    #[inline(always)]
    fn add_bytes(self, weights: Self, activations: Self) -> Self {
        self.add_small(weights, activations)
    }

    /// Of signed lanes.
    fn to_floats(self) -> Self::Floats;
}

/// What reading ggml's blocks takes. The rows start `stride` bytes apart, with no alignment.
pub trait Words: Dots {
    /// The 16 bytes at `first` in each row.
    unsafe fn words(first: *const u8, stride: usize) -> [Self; 4];

    /// The f16 at `first` in each row.
    unsafe fn halves(first: *const u8, stride: usize) -> Self::Floats;

    fn and(self, mask: u32) -> Self;

    fn xor(self, other: Self) -> Self;

    fn times(self, factor: u32) -> Self;

    fn shift_left(self, bits: u32) -> Self;

    /// With copies of the sign.
    fn shift_right(self, bits: u32) -> Self;

    /// Rounds `values`, whose scale is then multiplied by `factor`.
    #[inline(always)]
    unsafe fn quantize(values: &[f32; GROUP], factor: f32) -> Block {
        /// Adding this leaves a rounded integer in the low bits.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
        let greatest = values.iter().fold(0, |greatest, value| value.abs().to_bits().max(greatest));
        let (scale, inverse) = Block::scale_and_inverse(f32::from_bits(greatest));
        let (mut levels, mut sums) = ([0; GROUP], [[0; 2]; 2]);
        for (level, value) in levels.iter_mut().zip(values) {
            *level = (value * inverse + ROUNDER).to_bits() as i8;
        }
        for (index, &level) in levels.iter().enumerate() {
            sums[index / 16][index / 2 % 2] += i16::from(level);
        }
        Block::new(levels, scale * factor, sums)
    }
}
