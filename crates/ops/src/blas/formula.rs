//! The arithmetic, written once for the CPU's numbers and for the IR's.

use std::ops::{Add, Div, Mul, Sub};

use anywarp_ir::{Expr, Type, UnaryOp};

pub trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn is_double(self) -> bool;

    /// A constant of the same type.
    fn like(self, value: f64) -> Self;

    fn times_plus(self, factor: Self, addend: Self) -> Self;

    fn magnitude(self) -> Self;

    fn root(self) -> Self;

    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;

    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;
}

macro_rules! number {
    ($($type:ty: $fma:path, $root:path;)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn is_double(self) -> bool {
                size_of::<Self>() == 8
            }

            #[inline(always)]
            fn like(self, value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                $fma(self, factor, addend)
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            fn root(self) -> Self {
                $root(self)
            }

            #[inline(always)]
            fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
                if self < bound { then } else { otherwise }
            }

            #[inline(always)]
            fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self {
                if self == other { then } else { otherwise }
            }
        }
    )*};
}

number! {
    f32: f32::mul_add, f32::sqrt;
    f64: f64::mul_add, f64::sqrt;
}

impl Number for Expr<'_> {
    fn is_double(self) -> bool {
        self.ty() == Type::F64
    }

    fn like(self, value: f64) -> Self {
        self.constant(value)
    }

    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self.fma(factor, addend)
    }

    fn magnitude(self) -> Self {
        self.abs()
    }

    fn root(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        self.lt(bound).select(then, otherwise)
    }

    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.eq(other).select(then, otherwise)
    }
}

/// Of the arrays `z`, `x` and `y`, and the scalars `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// `z = 0`
    Zero,
    /// `z = x`
    Copy,
    /// `z = a * x`
    Scale,
    /// `z = a * x + b * y`, without a term whose scalar is zero.
    Sum,
    /// `z = x * y`
    Product,
    /// `z += a * x * y`, unless `a` is zero.
    AddProduct,
    /// `(z, x) = (x, z)`
    Swap,
    /// `(z, x) = (a * z + b * x, a * x - b * z)`
    Rotate,
}

impl Formula {
    /// How many scalars and arrays it has.
    pub(super) fn operands(self) -> (usize, usize) {
        match self {
            Formula::Zero => (0, 1),
            Formula::Copy | Formula::Swap => (0, 2),
            Formula::Scale => (1, 2),
            Formula::Sum => (2, 3),
            Formula::Product => (0, 3),
            Formula::AddProduct => (1, 3),
            Formula::Rotate => (2, 2),
        }
    }

    /// How many of the first arrays it writes.
    #[inline(always)]
    pub(super) fn outputs(self) -> usize {
        if matches!(self, Formula::Swap | Formula::Rotate) { 2 } else { 1 }
    }

    pub(super) fn reads(self, array: usize) -> bool {
        array > 0 || self.outputs() == 2 || self == Formula::AddProduct
    }

    /// The new `z` and `x`.
    #[inline(always)]
    pub(super) fn apply<T: Number>(self, [a, b]: [T; 2], [z, x, y]: [T; 3]) -> [T; 2] {
        let zero = a.like(0.0);
        match self {
            Formula::Zero => [zero, x],
            Formula::Copy | Formula::Swap => [x, z],
            Formula::Scale => [a * x, x],
            Formula::Sum => {
                let second = b.if_equal(zero, zero, b * y);
                [a.if_equal(zero, second, a.times_plus(x, second)), x]
            }
            Formula::Product => [x * y, x],
            Formula::AddProduct => [a.if_equal(zero, z, (a * y).times_plus(x, z)), x],
            Formula::Rotate => [a.times_plus(z, b * x), a * x - b * z],
        }
    }
}

/// One number that is made of whole vectors. For empty ones it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Dot,
    /// Euclidean. It overflows or underflows only if the result does.
    Norm,
    SumOfMagnitudes,
    /// The first index, from 1, of the greatest magnitude. NaN is passed over.
    Largest,
    Smallest,
}

/// A norm sums small, middling and large magnitudes apart (Blue, 1978). These are the bounds between
/// them, and what the small and the large are scaled by, so that 2^31 squares stay in range.
#[inline(always)]
fn norm_classes<T: Number>(like: T) -> [T; 4] {
    let power = |single: i64, double: i64| {
        like.like(f64::from_bits(((1023 + if like.is_double() { double } else { single }) as u64) << 52))
    };
    [power(-63, -511), power(47, 480), power(90, 600), power(-81, -544)]
}

impl Measure {
    pub fn is_index(self) -> bool {
        matches!(self, Measure::Largest | Measure::Smallest)
    }

    pub(super) fn vectors(self) -> usize {
        if self == Measure::Dot { 2 } else { 1 }
    }

    /// How many sums it keeps.
    #[inline(always)]
    pub(super) fn sums(self) -> usize {
        if self == Measure::Norm { 3 } else { 1 }
    }

    #[inline(always)]
    pub(super) fn add<T: Number>(self, [first, small, large]: [T; 3], x: T, y: T) -> [T; 3] {
        match self {
            Measure::Dot => [x.times_plus(y, first), small, large],
            Measure::Norm => {
                let ([low, high, up, down], size, zero) = (norm_classes(x), x.magnitude(), x.like(0.0));
                let middling = size.if_below(low, zero, high.if_below(size, zero, size));
                let (raised, lowered) =
                    (size.if_below(low, size, zero) * up, high.if_below(size, size, zero) * down);
                [
                    middling.times_plus(middling, first),
                    raised.times_plus(raised, small),
                    lowered.times_plus(lowered, large),
                ]
            }
            _ => [first + x.magnitude(), small, large],
        }
    }

    pub(super) fn finish<T: Number>(self, [first, small, large]: [T; 3]) -> T {
        if self != Measure::Norm {
            return first;
        }
        let ([_, _, up, down], zero, one) = (norm_classes(first), first.like(0.0), first.like(1.0));
        // Beside a large element, the small ones are nothing.
        let other = large.if_equal(zero, small, large).root() / large.if_equal(zero, up, down);
        let middling = first.root();
        let (less, more) =
            (other.if_below(middling, other, middling), other.if_below(middling, middling, other));
        let ratio = less / more;
        less.if_equal(zero, more, more * ratio.times_plus(ratio, one).root())
    }

    /// What an index is chosen by: the greatest wins.
    #[inline(always)]
    pub(super) fn rank<T: Number>(self, x: T) -> T {
        let rank = if self == Measure::Largest { x.magnitude() } else { x.like(0.0) - x.magnitude() };
        x.if_equal(x, rank, x.like(f64::NEG_INFINITY))
    }
}
