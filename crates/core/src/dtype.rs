//! Element types, as values and as traits.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use anywarp_ir::{Type, eval};
use half::{bf16, f16};

mod sealed {
    pub trait Sealed {}
}

/// A type that [`Storage`](crate::Storage) can hold. Its default is zero, with all bits clear.
///
/// ```
/// use anywarp_core::{DType, Scalar, f16};
///
/// assert_eq!(f16::DTYPE, DType::F16);
/// assert_eq!((DType::F16.size(), DType::F16.to_string()), (2, "f16".to_owned()));
/// ```
pub trait Scalar:
    sealed::Sealed + Copy + Default + PartialOrd + fmt::Debug + fmt::Display + Send + Sync + 'static
{
    /// The value that stands for this type.
    const DTYPE: DType;
}

/// A [`Scalar`] with arithmetic: any but `bool`.
pub trait Numeric:
    Scalar + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// The identity of addition.
    const ZERO: Self;
    /// The identity of multiplication.
    const ONE: Self;
    /// The lowest finite value.
    const MIN: Self;
    /// The highest finite value.
    const MAX: Self;

    /// Converts as `as` does: to the nearest float, or toward zero and saturating to an integer.
    fn from_f64(value: f64) -> Self;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

/// A floating-point [`Numeric`]. Its functions work in `f64`, and round the result.
///
/// ```
/// use anywarp_core::{Float, bf16};
///
/// fn sigmoid<T: Float>(x: T) -> T {
///     T::ONE / (T::ONE + (-x).exp())
/// }
/// assert_eq!(sigmoid(bf16::ZERO), bf16::from_f32(0.5));
/// ```
pub trait Float: Numeric + Neg<Output = Self> {
    /// The gap between one and the next value.
    const EPSILON: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// A quiet NaN.
    const NAN: Self;

    /// Whether this is a NaN.
    fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }

    /// Whether this is neither infinite nor a NaN.
    fn is_finite(self) -> bool {
        self.to_f64().is_finite()
    }

    /// The absolute value.
    fn abs(self) -> Self {
        Self::from_f64(self.to_f64().abs())
    }

    /// The square root.
    fn sqrt(self) -> Self {
        Self::from_f64(self.to_f64().sqrt())
    }

    /// `e` to this power.
    fn exp(self) -> Self {
        Self::from_f64(self.to_f64().exp())
    }

    /// The natural logarithm.
    fn ln(self) -> Self {
        Self::from_f64(self.to_f64().ln())
    }

    /// This, to the power `exponent`.
    fn powf(self, exponent: Self) -> Self {
        Self::from_f64(self.to_f64().powf(exponent.to_f64()))
    }

    /// The sine, of radians.
    fn sin(self) -> Self {
        Self::from_f64(self.to_f64().sin())
    }

    /// The cosine, of radians.
    fn cos(self) -> Self {
        Self::from_f64(self.to_f64().cos())
    }

    /// The hyperbolic tangent.
    fn tanh(self) -> Self {
        Self::from_f64(self.to_f64().tanh())
    }
}

macro_rules! dtypes {
    ($($variant:ident $type:ident),*) => {
        /// The type of a storage's elements, as a value. It displays as the Rust type's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self {
                    $(DType::$variant => size_of::<$type>(),)*
                }
            }

            /// The Rust type's name.
            pub const fn name(self) -> &'static str {
                match self {
                    $(DType::$variant => stringify!($type),)*
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}

            impl Scalar for $type {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes!(F16 f16, BF16 bf16, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64, Bool bool);

impl DType {
    /// Whether the type is a [`Float`].
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether the type is an integer. `bool` is not.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, DType::Bool)
    }

    /// Whether the type has negative values.
    pub const fn is_signed(self) -> bool {
        !matches!(self, DType::U8 | DType::U32 | DType::U64 | DType::Bool)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

macro_rules! numeric {
    ($($type:ident),*; $zero:expr, $one:expr, $from_f64:expr, $to_f64:expr) => {$(
        impl Numeric for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = $type::MIN;
            const MAX: Self = $type::MAX;

            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }

            fn to_f64(self) -> f64 {
                $to_f64(self)
            }
        }
    )*};
}

numeric!(i8, i16, i32, i64, u8, u32, u64; 0, 1, |value| value as Self, |value| value as f64);
numeric!(f32, f64; 0.0, 1.0, |value| value as Self, f64::from);
// The `half` crate's own conversion can round twice.
numeric!(f16; Self::ZERO, Self::ONE, |value| Self::from_bits(eval::from_f64(Type::F16, value) as u16), f64::from);
numeric!(bf16; Self::ZERO, Self::ONE, |value| Self::from_bits(eval::from_f64(Type::BF16, value) as u16), f64::from);

macro_rules! float {
    ($($type:ident),*) => {$(
        impl Float for $type {
            const EPSILON: Self = $type::EPSILON;
            const INFINITY: Self = $type::INFINITY;
            const NAN: Self = $type::NAN;
        }
    )*};
}

float!(f16, bf16, f32, f64);

pub(crate) fn as_bytes<T: Scalar>(values: &[T]) -> &[u8] {
    // SAFETY: no scalar has padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_know_their_sizes_and_classes() {
        assert_eq!(
            DType::ALL.iter().map(|it| it.size()).collect::<Vec<_>>(),
            [2, 2, 4, 8, 1, 2, 4, 8, 1, 4, 8, 1]
        );
        let count = |class: fn(DType) -> bool| DType::ALL.iter().filter(|&&it| class(it)).count();
        assert_eq!([DType::is_float, DType::is_integer, DType::is_signed].map(count), [4, 7, 8]);
    }

    #[test]
    fn conversions_round_floats_and_saturate_integers() {
        assert_eq!((i8::from_f64(-2.9), i8::from_f64(300.0), u32::from_f64(-1.0)), (-2, 127, 0));
        assert_eq!(<f16 as Numeric>::from_f64(2049.0 + 1e-9), f16::from_f32(2050.0));
        assert_eq!(<bf16 as Numeric>::from_f64(257.0 + 1e-9), bf16::from_f32(258.0));
        assert_eq!(Float::sqrt(<bf16 as Numeric>::from_f64(9.0)).to_f64(), 3.0);
    }
}
