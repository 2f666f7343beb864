//! Normalizes `x`, and puts it in the forms that the kernels read.

use std::slice;

use super::GROUP;
use super::dots::Words;
use crate::cpu::Line;
use crate::cpu::simd::Floats;

/// 32 activations of one token, rounded to 8 bits.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Block {
    /// From -127 to 127.
    levels: [i8; GROUP],
    /// Of the levels in the first half, in the second and in both. Each is a pair, as [`Dots`] keeps them.
    ///
    /// [`Dots`]: super::dots::Dots
    sums: [[i16; 2]; 3],
    pub scale: f32,
    /// The sum of the rounded activations.
    pub total: f32,
}

impl Block {
    #[inline(always)]
    pub fn new(levels: [i8; GROUP], scale: f32, [first, second]: [[i16; 2]; 2]) -> Block {
        let both = [first[0] + second[0], first[1] + second[1]];
        Block { levels, sums: [first, second, both], scale, total: scale * f32::from(both[0] + both[1]) }
    }

    /// For a block whose greatest magnitude is this. An infinity or a NaN spreads through the scale.
    #[inline(always)]
    pub fn scale_and_inverse(greatest: f32) -> (f32, f32) {
        let inverse = 127.0 / greatest;
        (greatest / 127.0, if inverse < f32::INFINITY { inverse } else { 0.0 })
    }

    /// Levels `4 * index` and the next three.
    #[inline(always)]
    pub fn quad(&self, index: usize) -> u32 {
        // SAFETY: the slice has four bytes.
        unsafe { self.levels[4 * index..][..4].as_ptr().cast::<u32>().read_unaligned() }
    }

    #[inline(always)]
    pub fn sums(&self, which: usize) -> u32 {
        // SAFETY: a pair has four bytes.
        unsafe { self.sums[which].as_ptr().cast::<u32>().read_unaligned() }
    }
}

/// One token's activations, and where they go.
#[derive(Clone, Copy)]
pub struct Token {
    pub x: Line,
    pub columns: usize,
    pub rms_norm: Option<(Line, f32)>,
    /// For quantized weights: the first block, and the blocks from each to the next.
    pub blocks: Option<(*mut Block, usize)>,
    /// For the other weights.
    pub floats: Option<*mut f32>,
}

/// What is not contiguous f32 goes through buffers of this many values.
const PIECE: usize = 256;

/// The values of `line` from `start` on: a whole piece, or those before `end`.
#[inline(always)]
unsafe fn piece(line: Line, start: usize, end: usize, buffer: &mut [f32; PIECE]) -> &[f32] {
    let (line, buffer) = (line.from(start), &mut buffer[..PIECE.min(end - start)]);
    // SAFETY: the caller has the elements.
    unsafe {
        match line.as_f32() {
            Some(values) => slice::from_raw_parts(values, buffer.len()),
            None => {
                line.read(buffer);
                buffer
            }
        }
    }
}

/// # Safety
/// The processor has `V`, and all that `token` names is valid for its columns.
pub unsafe fn prepare<V: Words>(token: &Token) {
    let Token { x, columns, rms_norm, blocks, floats } = *token;
    let [mut x_buffer, mut weight_buffer, mut products] = [[0.0; PIECE]; 3];
    // SAFETY: as the caller says.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let mut factor = 1.0;
                if let Some((_, epsilon)) = rms_norm {
                    let mut squares = 0.0;
                    for start in (0..columns).step_by(PIECE) {
                        squares += sum_of_squares::<V::Floats>(piece(x, start, columns, &mut x_buffer));
                    }
                    factor /= (squares / columns as f32 + epsilon).sqrt();
                }
                for start in (0..columns).step_by(PIECE) {
                    let mut values = piece(x, start, columns, &mut x_buffer);
                    if let Some((weight, _)) = rms_norm {
                        let weights = piece(weight, start, columns, &mut weight_buffer);
                        for ((product, value), weight) in products.iter_mut().zip(values).zip(weights) {
                            *product = value * weight;
                        }
                        values = &products[..values.len()];
                    }
                    if let Some((first, step)) = blocks {
                        for (index, values) in values.as_chunks().0.iter().enumerate() {
                            first.add((start / GROUP + index) * step).write(V::quantize(values, factor));
                        }
                    }
                    if let Some(floats) = floats {
                        for (index, value) in values.iter().enumerate() {
                            floats.add(start + index).write(value * factor);
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn sum_of_squares<F: Floats>(values: &[f32]) -> f32 {
    // SAFETY: the caller has the instructions, and each load stays in its chunk.
    unsafe {
        let mut sums = [F::zero(); 2];
        let pairs = values.chunks_exact(2 * F::LANES);
        let rest: f32 = pairs.remainder().iter().map(|value| value * value).sum();
        for pair in pairs {
            for (index, sum) in sums.iter_mut().enumerate() {
                let value = F::load(pair.as_ptr().add(index * F::LANES));
                *sum = value.mul_add(value, *sum);
            }
        }
        sums[0].add(sums[1]).sum_of_lanes() + rest
    }
}
