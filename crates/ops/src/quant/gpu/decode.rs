//! What each format's bytes mean, for places that are known when a kernel is built or when it runs.

use std::ops::{Add, BitAnd, Mul, Shr};

use anywarp_ir::{Expr, Type};

use crate::WeightFormat::{self, *};

/// The weights that are decoded together.
pub const RUN: usize = 4;
/// 2^23, in which a whole number can be put with a bitwise or.
pub const CARRIER: f32 = 8_388_608.0;

pub trait Index:
    Copy
    + Add<Output = Self>
    + Add<i64, Output = Self>
    + Mul<i64, Output = Self>
    + Shr<i64, Output = Self>
    + BitAnd<i64, Output = Self>
{
}

impl Index for i64 {}
impl Index for Expr<'_> {}

/// Some of a row's bytes.
pub trait Bytes<'b> {
    type At: Index;

    /// The two at an even offset, in the low half of an `i32`. The high half holds anything.
    fn half(&self, at: Self::At) -> Expr<'b>;

    fn word(&self, at: Self::At) -> Expr<'b> {
        (self.half(at) & 0xffff) | (self.half(at + 2) << 16)
    }

    /// `bits` shifted right by `count`, but for a part of the count that is known and comes back.
    fn shift(&self, bits: Expr<'b>, count: Self::At) -> (Expr<'b>, i64);
}

/// A weight is `scale * level + minimum`.
#[derive(Clone, Copy)]
pub struct Scale<'b> {
    pub scale: Option<Expr<'b>>,
    pub minimum: Option<Expr<'b>>,
}

impl<'b> Scale<'b> {
    /// The product is exact, so this rounds as ggml does.
    pub fn apply(self, level: Expr<'b>) -> Expr<'b> {
        match (self.scale, self.minimum) {
            (Some(scale), Some(minimum)) => level.fma(scale, minimum),
            (Some(scale), None) => level * scale,
            (None, _) => level,
        }
    }
}

/// How many neighbouring weights share a [`Scale`].
pub fn group_size(format: WeightFormat) -> usize {
    if format == Q6_K { 16 } else { 32 }
}

pub struct Decoder<'b, B> {
    pub format: WeightFormat,
    /// From one block to the next.
    pub block_stride: usize,
    pub bytes: B,
    /// [`CARRIER`]. Where it is no constant, a compiler masks a level and sets its exponent in one instruction.
    pub carrier: Expr<'b>,
}

impl<'b, B: Bytes<'b>> Decoder<'b, B> {
    /// Where a column's block starts, and the column's index in it.
    fn locate(&self, column: B::At) -> [B::At; 2] {
        let elements = self.format.block_elements();
        [(column >> elements.ilog2().into()) * self.block_stride as i64, column & (elements as i64 - 1)]
    }

    fn shifted(&self, at: B::At, count: B::At) -> Expr<'b> {
        let (bits, rest) = self.bytes.shift(self.bytes.half(at), count);
        bits >> rest
    }

    /// The bits of the byte `at`, from bit `first` up.
    fn bits(&self, at: B::At, first: B::At) -> Expr<'b> {
        self.shifted(at & -2, (at & 1) * 8 + first)
    }

    /// As [`Self::bits`], from the byte's first bit.
    fn low_byte(&self, at: B::At) -> Expr<'b> {
        self.shifted(at & -2, (at & 1) * 8)
    }

    fn f16(&self, at: B::At) -> Expr<'b> {
        self.bytes.half(at).cast(Type::I16).bitcast(Type::F16).cast(Type::F32)
    }

    pub fn scale(&self, column: B::At) -> Scale<'b> {
        let [block, index] = self.locate(column);
        let (scale, minimum) = match self.format {
            F32 | F16 | BF16 => return Scale { scale: None, minimum: None },
            Q4_0 | Q5_0 | Q8_0 => (self.f16(block), None),
            Q4_1 | Q5_1 => (self.f16(block), Some(self.f16(block + 2))),
            Q4_K | Q5_K => {
                // The last four groups keep their high bits in the bytes of the first four.
                let (group, is_late) = (block + (index >> 5), index >> 7);
                let six_bits = |low: Expr<'b>, high_at: i64| {
                    let high = self.bits(group + is_late * -4 + high_at, is_late * 2 + 4);
                    ((low & 15) | ((high & 3) << 4)).cast(Type::F32)
                };
                let scale = six_bits(self.low_byte(group + is_late * 4 + 4), 4);
                let minimum = six_bits(self.bits(group + 8, is_late * 4), 8);
                (self.f16(block) * scale, Some(-(self.f16(block + 2) * minimum)))
            }
            Q6_K => {
                let scale = (self.low_byte(block + (index >> 4) + 192) << 24).shr_s(24);
                (self.f16(block + 208) * scale.cast(Type::F32), None)
            }
        };
        Scale { scale: Some(scale), minimum }
    }

    /// Of the [`RUN`] weights from `column`, which is a multiple of that.
    pub fn levels(&self, column: B::At) -> Vec<Expr<'b>> {
        match self.format {
            F32 | F16 | BF16 => (0..RUN as i64).map(|index| self.float(column + index)).collect(),
            _ => [column, column + 2].into_iter().flat_map(|column| self.pair(column)).collect(),
        }
    }

    fn float(&self, column: B::At) -> Expr<'b> {
        match self.format {
            F16 => self.f16(column * 2),
            BF16 => (self.bytes.half(column * 2) << 16).bitcast(Type::F32),
            _ => self.bytes.word(column * 4).bitcast(Type::F32),
        }
    }

    /// Two levels, which lie in neighbouring bytes.
    fn pair(&self, column: B::At) -> [Expr<'b>; 2] {
        let [block, i] = self.locate(column);
        let (of_32, of_256) = (
            |start: i64| (block + (i & 15) + start, (i >> 4) * 4),
            |start: i64| (block + (i >> 6) * 32 + (i & 31) + start, ((i >> 5) & 1) * 4),
        );
        let alone = |(at, count)| self.bytes.shift(self.bytes.half(at), count);
        let joined = |(at, count), high: Expr<'b>| ((self.shifted(at, count) & 0x0f0f) | high, 0);
        let fifth_bits =
            |start: i64| ((self.shifted(block + (i >> 4) * 2 + start, i & 15) & 3) * 0x810) & 0x1010;
        let ((bits, first), mask, zero) = match self.format {
            Q4_0 => (alone(of_32(2)), 15, 8),
            Q4_1 => (alone(of_32(4)), 15, 0),
            Q5_0 => (joined(of_32(6), fifth_bits(2)), 31, 16),
            Q5_1 => (joined(of_32(8), fifth_bits(4)), 31, 0),
            Q4_K => (alone(of_256(16)), 15, 0),
            Q5_K => (joined(of_256(48), (self.shifted(block + (i & 31) + 16, i >> 5) & 0x0101) << 4), 31, 0),
            Q6_K => {
                let high = self.shifted(block + (i >> 7) * 32 + (i & 31) + 128, ((i >> 5) & 3) * 2) & 0x0303;
                (joined((block + (i >> 7) * 64 + (i & 63), ((i >> 6) & 1) * 4), high << 4), 63, 32)
            }
            _ => ((self.bytes.half(block + i + 2) ^ 0x8080, 0), 255, 128),
        };
        // Converting an integer is slow. So the level stays where it is, in a float whose unit is that bit.
        [first, first + 8].map(|bit| {
            let carrier = self.carrier.to_bits() - (bit << 23);
            let empty = f64::from(CARRIER) / f64::from(1 << bit) + f64::from(zero);
            ((bits & (mask << bit)) | carrier).bitcast(Type::F32) - empty
        })
    }
}
