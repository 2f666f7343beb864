//! PTX's fundamental types.

use anywarp_ir::Type;

macro_rules! ptx_types {
    ($($variant:ident = $name:literal as $ir:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum PtxType { $($variant,)* }

        impl PtxType {
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// The IR type that holds a value. Packed types are integers, and `.b128` is two of them.
            pub fn ir(self) -> Type {
                match self { $(Self::$variant => Type::$ir,)* }
            }
        }
    };
}

ptx_types! {
    Pred = "pred" as Bool,
    B8 = "b8" as I8,
    B16 = "b16" as I16,
    B32 = "b32" as I32,
    B64 = "b64" as I64,
    B128 = "b128" as I64,
    U8 = "u8" as I8,
    U16 = "u16" as I16,
    U32 = "u32" as I32,
    U64 = "u64" as I64,
    S8 = "s8" as I8,
    S16 = "s16" as I16,
    S32 = "s32" as I32,
    S64 = "s64" as I64,
    U16x2 = "u16x2" as I32,
    S16x2 = "s16x2" as I32,
    F16 = "f16" as F16,
    BF16 = "bf16" as BF16,
    F32 = "f32" as F32,
    F64 = "f64" as F64,
    F16x2 = "f16x2" as I32,
    BF16x2 = "bf16x2" as I32,
    TF32 = "tf32" as I32,
    E4M3x2 = "e4m3x2" as I16,
    E5M2x2 = "e5m2x2" as I16,
}

impl PtxType {
    pub fn bytes(self) -> u32 {
        if self == Self::B128 { 16 } else { self.ir().bytes() }
    }

    /// The type of each half of a packed pair; otherwise the same as [`Self::ir`].
    pub fn element(self) -> Type {
        match self {
            Self::U16x2 | Self::S16x2 => Type::I16,
            Self::F16x2 => Type::F16,
            Self::BF16x2 => Type::BF16,
            Self::E4M3x2 | Self::E5M2x2 => Type::I8,
            _ => self.ir(),
        }
    }

    pub fn is_packed(self) -> bool {
        self.element() != self.ir()
    }

    /// Whether the elements are floats that the IR computes with.
    pub fn is_float(self) -> bool {
        self.element().is_float()
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64 | Self::S16x2)
    }

    /// Whether this is a signed or unsigned scalar.
    pub fn is_integer(self) -> bool {
        use PtxType::*;
        matches!(self, U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64)
    }

    pub fn is_untyped(self) -> bool {
        matches!(self, Self::B8 | Self::B16 | Self::B32 | Self::B64)
    }
}
