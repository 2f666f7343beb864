//! Reads ggml's blocks from a vector's worth of rows, into a form that all formats share.

use super::dots::{Dots, Words};
use crate::cpu::simd::Floats;
use crate::quant::WeightFormat;

// The kinds of group. Their centers keep a sum of 16 products, or for `HALVES` of 8, within 16 bits.
/// A weight is `scales[0] * (level - center)`.
pub const CENTERED: u8 = 0;
/// A weight is `scales[0] * (level - center) + scales[1]`.
pub const SHIFTED: u8 = 1;
/// A weight is `scales[half] * (level - center)`, for each 16.
pub const HALVES: u8 = 2;
/// A weight is `scales[0] * level`, and levels are signed bytes.
pub const BYTES: u8 = 3;

/// 32 consecutive weights of each row.
#[derive(Clone, Copy)]
pub struct Group<V: Dots> {
    pub levels: [V; 8],
    pub scales: [V::Floats; 2],
}

pub trait Layout {
    const FORMAT: WeightFormat;
    const KIND: u8;
    const CENTER: i16;

    /// Gives `visit` each group of the block at `first`, and of those in the following rows, in order.
    unsafe fn unpack<V: Words>(first: *const u8, stride: usize, visit: impl FnMut(Group<V>));
}

/// `with_layout!(format, L => expression)` evaluates it with `L` as a quantized format's [`Layout`].
macro_rules! with_layout {
    ($format:expr, $layout:ident => $body:expr) => {
        with_layout!(@ $format, $layout, $body,
            Q4_0 Small<4, false>, Q4_1 Small<4, true>, Q5_0 Small<5, false>, Q5_1 Small<5, true>,
            Q8_0 Bytes<>, Q4_K Nested<4>, Q5_K Nested<5>, Q6_K SixBits<>)
    };
    (@ $format:expr, $layout:ident, $body:expr, $($name:ident $type:ident<$($argument:literal),*>),*) => {
        match $format {
            $($crate::quant::WeightFormat::$name => {
                type $layout = $crate::quant::cpu::unpack::$type<$($argument),*>;
                $body
            })*
            other => unreachable!("{other} is not quantized"),
        }
    };
}
pub(super) use with_layout;

const NIBBLES: u32 = 0x0f0f_0f0f;
const FIFTH_BITS: u32 = 0x1010_1010;

#[inline(always)]
unsafe fn eight_words<V: Words>(first: *const u8, stride: usize) -> [V; 8] {
    // SAFETY: the caller has 32 bytes of each row.
    let ([a, b, c, d], [e, f, g, h]) = unsafe { (V::words(first, stride), V::words(first.add(16), stride)) };
    [a, b, c, d, e, f, g, h]
}

/// The scales of a [`SHIFTED`] group whose weights are `scale * level + minimum`.
#[inline(always)]
fn shifted<F: Floats>(scale: F, minimum: F, center: i16) -> [F; 2] {
    [scale, scale.mul_add(scale.constant(center.into()), minimum)]
}

/// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, any minimum, any fifth bits, and 16 bytes of nibbles.
pub struct Small<const BITS: u8, const HAS_MINIMUM: bool>;

impl<const BITS: u8, const HAS_MINIMUM: bool> Layout for Small<BITS, HAS_MINIMUM> {
    const FORMAT: WeightFormat = match (BITS, HAS_MINIMUM) {
        (4, false) => WeightFormat::Q4_0,
        (4, true) => WeightFormat::Q4_1,
        (_, false) => WeightFormat::Q5_0,
        (_, true) => WeightFormat::Q5_1,
    };
    const KIND: u8 = if HAS_MINIMUM { SHIFTED } else { CENTERED };
    const CENTER: i16 = 1 << (BITS - 1);

    #[inline(always)]
    unsafe fn unpack<V: Words>(first: *const u8, stride: usize, mut visit: impl FnMut(Group<V>)) {
        // SAFETY: all that is read lies in the block.
        unsafe {
            let nibbles = first.add(Self::FORMAT.block_bytes() - 16);
            let words = V::words(nibbles, stride);
            let mut levels = [words[0]; 8];
            for quad in 0..4 {
                levels[quad] = words[quad].and(NIBBLES);
                levels[quad + 4] = words[quad].shift_right(4).and(NIBBLES);
            }
            if const { BITS == 5 } {
                let fifths = V::words(nibbles.sub(4), stride)[0];
                for (quad, level) in levels.iter_mut().enumerate() {
                    // The product has each of the four bits in the fifth place of its own byte.
                    *level = level
                        .xor(fifths.shift_right(4 * quad as u32).and(15).times(0x0204_0810).and(FIFTH_BITS));
                }
            }
            let scale = V::halves(first, stride);
            let scales = if HAS_MINIMUM {
                shifted(scale, V::halves(first.add(2), stride), Self::CENTER)
            } else {
                [scale; 2]
            };
            visit(Group { levels, scales });
        }
    }
}

/// Q8_0: a scale, and 32 bytes.
pub struct Bytes;

impl Layout for Bytes {
    const FORMAT: WeightFormat = WeightFormat::Q8_0;
    const KIND: u8 = BYTES;
    const CENTER: i16 = 0;

    #[inline(always)]
    unsafe fn unpack<V: Words>(first: *const u8, stride: usize, mut visit: impl FnMut(Group<V>)) {
        // SAFETY: all that is read lies in the block.
        let (mut levels, scale) =
            unsafe { (eight_words::<V>(first.add(2), stride), V::halves(first, stride)) };
        if V::UNSIGNED_BYTES {
            for level in &mut levels {
                // SAFETY: the caller has the instructions.
                *level = level.xor(unsafe { V::splat(0x8080_8080) });
            }
        }
        visit(Group { levels, scales: [scale; 2] });
    }
}

/// Q4_K and Q5_K: two scales, 12 bytes of 6-bit factors for them, any fifth bits, and 128 bytes of nibbles.
pub struct Nested<const BITS: u8>;

impl<const BITS: u8> Layout for Nested<BITS> {
    const FORMAT: WeightFormat = if BITS == 4 { WeightFormat::Q4_K } else { WeightFormat::Q5_K };
    const KIND: u8 = SHIFTED;
    const CENTER: i16 = 1 << (BITS - 1);

    #[inline(always)]
    unsafe fn unpack<V: Words>(first: *const u8, stride: usize, mut visit: impl FnMut(Group<V>)) {
        // SAFETY: all that is read lies in the block.
        unsafe {
            let (scale, minimum) = (V::halves(first, stride), V::halves(first.add(2), stride));
            let minimum = minimum.mul(minimum.constant(-1.0));
            let [_, scales, minimums, rest] = V::words(first, stride);
            // For each four groups, a byte each of their scales' and their minimums' factors.
            let factors = [
                [scales.and(0x3f3f_3f3f), minimums.and(0x3f3f_3f3f)],
                [
                    rest.and(NIBBLES).xor(scales.shift_right(2).and(0x3030_3030)),
                    rest.shift_right(4).and(NIBBLES).xor(minimums.shift_right(2).and(0x3030_3030)),
                ],
            ];
            let fifths = if const { BITS == 5 } { eight_words(first.add(16), stride) } else { [rest; 8] };
            for pair in 0..4 {
                let words = eight_words::<V>(
                    first.add(Self::FORMAT.block_bytes() - 128 + 32 * pair as usize),
                    stride,
                );
                // Written out twice, so that the shifts of the nibbles are constants.
                macro_rules! group {
                    ($nibble:literal) => {
                        let group: u32 = 2 * pair + $nibble;
                        let mut levels = words;
                        for (level, fifths) in levels.iter_mut().zip(&fifths) {
                            *level = level.shift_right(4 * $nibble).and(NIBBLES);
                            if const { BITS == 5 } {
                                *level = level.xor(fifths.shift_right(group).shift_left(4).and(FIFTH_BITS));
                            }
                        }
                        let ([of_scale, of_minimum], place) = (factors[group as usize / 4], group % 4 * 8);
                        let scale = scale.mul(of_scale.shift_right(place).and(63).to_floats());
                        let minimum = minimum.mul(of_minimum.shift_right(place).and(63).to_floats());
                        visit(Group { levels, scales: shifted(scale, minimum, Self::CENTER) });
                    };
                }
                group!(0);
                group!(1);
            }
        }
    }
}

/// Q6_K: 128 bytes of nibbles, 64 of pairs of upper bits, 16 signed factors, and their scale.
pub struct SixBits;

impl Layout for SixBits {
    const FORMAT: WeightFormat = WeightFormat::Q6_K;
    const KIND: u8 = HALVES;
    const CENTER: i16 = 32;

    #[inline(always)]
    unsafe fn unpack<V: Words>(first: *const u8, stride: usize, mut visit: impl FnMut(Group<V>)) {
        // SAFETY: all that is read lies in the block.
        unsafe {
            let (factors, scale) = (V::words(first.add(192), stride), V::halves(first.add(208), stride));
            for side in 0..2 {
                let low = first.add(64 * side);
                let nibbles = [eight_words::<V>(low, stride), eight_words(low.add(32), stride)];
                let uppers = eight_words::<V>(first.add(128 + 32 * side), stride);
                for part in 0..4 {
                    let mut levels = nibbles[part as usize % 2];
                    for (level, upper) in levels.iter_mut().zip(&uppers) {
                        let upper = upper.shift_right(2 * part).shift_left(4).and(0x3030_3030);
                        *level = level.shift_right(part / 2 * 4).and(NIBBLES).xor(upper);
                    }
                    let two = factors[2 * side + part as usize / 2].shift_right(part % 2 * 16);
                    let scales = [
                        scale.mul(two.shift_left(24).shift_right(24).to_floats()),
                        scale.mul(two.shift_left(16).shift_right(24).to_floats()),
                    ];
                    visit(Group { levels, scales });
                }
            }
        }
    }
}
