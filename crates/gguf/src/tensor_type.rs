//! ggml's element types.

use std::fmt;

use anywarp_ops::WeightFormat;

/// How a tensor's elements are stored: in blocks, along its first dimension. It displays as ggml's name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorType {
    number: u32,
    name: &'static str,
    block_elements: usize,
    block_bytes: usize,
}

macro_rules! tensor_types {
    ($($number:literal $name:ident $elements:literal $bytes:literal,)*) => {
        impl TensorType {
            $(
                #[doc = concat!("Blocks of ", $elements, " in ", $bytes, " bytes.")]
                pub const $name: TensorType = TensorType {
                    number: $number,
                    name: stringify!($name),
                    block_elements: $elements,
                    block_bytes: $bytes,
                };
            )*

            /// Every type, with those that ggml has since withdrawn.
            pub const ALL: &[TensorType] = &[$(TensorType::$name),*];
        }
    };
}

tensor_types!(
    0 F32 1 4, 1 F16 1 2, 2 Q4_0 32 18, 3 Q4_1 32 20, 4 Q4_2 16 10, 5 Q4_3 16 12, 6 Q5_0 32 22, 7 Q5_1 32 24,
    8 Q8_0 32 34, 9 Q8_1 32 36,
    10 Q2_K 256 84, 11 Q3_K 256 110, 12 Q4_K 256 144, 13 Q5_K 256 176, 14 Q6_K 256 210, 15 Q8_K 256 292,
    16 IQ2_XXS 256 66, 17 IQ2_XS 256 74, 18 IQ3_XXS 256 98, 19 IQ1_S 256 50, 20 IQ4_NL 32 18,
    21 IQ3_S 256 110, 22 IQ2_S 256 82, 23 IQ4_XS 256 136,
    24 I8 1 1, 25 I16 1 2, 26 I32 1 4, 27 I64 1 8, 28 F64 1 8, 29 IQ1_M 256 56, 30 BF16 1 2,
    31 Q4_0_4_4 32 18, 32 Q4_0_4_8 32 18, 33 Q4_0_8_8 32 18, 34 TQ1_0 256 54, 35 TQ2_0 256 66,
    36 IQ4_NL_4_4 32 18, 37 IQ4_NL_4_8 32 18, 38 IQ4_NL_8_8 32 18,
    39 MXFP4 32 17, 40 NVFP4 64 36, 41 Q1_0 128 18, 42 Q2_0 64 18, 43 F8_E4M3 1 1,
);

impl TensorType {
    /// The type with this number in a file.
    pub fn from_number(number: u32) -> Option<TensorType> {
        TensorType::ALL.iter().copied().find(|it| it.number == number)
    }

    /// The type with this name, such as `Q4_K`.
    pub fn from_name(name: &str) -> Option<TensorType> {
        TensorType::ALL.iter().copied().find(|it| it.name == name)
    }

    /// Its number in a file.
    pub fn number(self) -> u32 {
        self.number
    }

    /// ggml's name for it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The elements in a block.
    pub fn block_elements(self) -> usize {
        self.block_elements
    }

    /// The size of a block.
    pub fn block_bytes(self) -> usize {
        self.block_bytes
    }

    /// The kernel library's name for it, if that can compute with it.
    pub fn weight_format(self) -> Option<WeightFormat> {
        WeightFormat::from_ggml_type(self.number)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
