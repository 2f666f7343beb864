//! Scalar types and address spaces.

use crate::named_enum;

named_enum! {
    /// The type of a value. Integers have no sign: operations choose how to read them.
    Type {
        Bool = "bool",
        I8 = "i8",
        I16 = "i16",
        I32 = "i32",
        I64 = "i64",
        F16 = "f16",
        BF16 = "bf16",
        F32 = "f32",
        F64 = "f64",
    }
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::I8 => 8,
            Type::I16 | Type::F16 | Type::BF16 => 16,
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::BF16 | Type::F32 | Type::F64)
    }

    pub fn is_int(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    /// The integer type of the same width.
    pub fn as_int(self) -> Type {
        match self {
            Type::F16 | Type::BF16 => Type::I16,
            Type::F32 => Type::I32,
            Type::F64 => Type::I64,
            other => other,
        }
    }

    /// Clears the bits that the type does not have.
    pub fn truncate(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - self.bits()))
    }

    /// Reads the type's bits as a two's complement number.
    pub fn sign_extend(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits << unused) as i64 >> unused
    }
}

named_enum! {
    /// How an address is read.
    ///
    /// Generic, global and constant addresses are the same numbers. Shared, local and parameter
    /// addresses are offsets into a window; only their low 32 bits count.
    Space {
        Generic = "generic",
        Global = "global",
        Const = "const",
        Shared = "shared",
        /// The thread's own stack.
        Local = "local",
        /// The kernel's arguments, laid out as [`crate::Kernel::params`] says.
        Param = "param",
    }
}

impl Space {
    /// Whether addresses are offsets that [`crate::Op::ToGeneric`] must convert.
    pub fn is_window(self) -> bool {
        matches!(self, Space::Shared | Space::Local | Space::Param)
    }
}
