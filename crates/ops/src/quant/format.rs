//! The formats, and their sizes.

use std::fmt;

use anywarp_core::DType;

/// How a row of [`Weights`](super::Weights) is stored. The names and the layouts are ggml's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types)]
pub enum WeightFormat {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    BF16,
    /// 4 bits, and a scale for each 32.
    Q4_0,
    /// 4 bits, and a scale and a minimum for each 32.
    Q4_1,
    /// 5 bits, and a scale for each 32.
    Q5_0,
    /// 5 bits, and a scale and a minimum for each 32.
    Q5_1,
    /// 8 bits, and a scale for each 32.
    Q8_0,
    /// 4 bits, in blocks of 256 with a 6-bit scale and minimum for each 32.
    Q4_K,
    /// 5 bits, in blocks of 256 with a 6-bit scale and minimum for each 32.
    Q5_K,
    /// 6 bits, in blocks of 256 with an 8-bit scale for each 16.
    Q6_K,
}

use WeightFormat::*;

impl WeightFormat {
    /// Every format.
    pub const ALL: &[WeightFormat] = &[F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K];

    /// Its name, its number in ggml, and a block's elements and bytes.
    const fn facts(self) -> (&'static str, u32, usize, usize) {
        match self {
            F32 => ("F32", 0, 1, 4),
            F16 => ("F16", 1, 1, 2),
            BF16 => ("BF16", 30, 1, 2),
            Q4_0 => ("Q4_0", 2, 32, 18),
            Q4_1 => ("Q4_1", 3, 32, 20),
            Q5_0 => ("Q5_0", 6, 32, 22),
            Q5_1 => ("Q5_1", 7, 32, 24),
            Q8_0 => ("Q8_0", 8, 32, 34),
            Q4_K => ("Q4_K", 12, 256, 144),
            Q5_K => ("Q5_K", 13, 256, 176),
            Q6_K => ("Q6_K", 14, 256, 210),
        }
    }

    /// As in `Q4_K`.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// Its number in a GGUF file.
    pub const fn ggml_type(self) -> u32 {
        self.facts().1
    }

    /// The format with this number in a GGUF file, if it is one of these.
    pub fn from_ggml_type(number: u32) -> Option<WeightFormat> {
        WeightFormat::ALL.iter().copied().find(|format| format.ggml_type() == number)
    }

    /// A row is made of blocks of this many weights: 1, 32 or 256.
    pub const fn block_elements(self) -> usize {
        self.facts().2
    }

    /// The size of a block.
    pub const fn block_bytes(self) -> usize {
        self.facts().3
    }

    /// The size of a matrix. `None` if `columns` is not a multiple of a block, or the size overflows.
    pub fn bytes(self, rows: usize, columns: usize) -> Option<usize> {
        let blocks =
            columns.is_multiple_of(self.block_elements()).then(|| columns / self.block_elements())?;
        blocks.checked_mul(self.block_bytes())?.checked_mul(rows)
    }

    /// The type of a format that is not quantized.
    pub(crate) fn dtype(self) -> Option<DType> {
        match self {
            F32 => Some(DType::F32),
            F16 => Some(DType::F16),
            BF16 => Some(DType::BF16),
            _ => None,
        }
    }
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
