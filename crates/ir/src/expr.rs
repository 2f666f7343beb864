//! Values that append instructions when they are combined.

use crate::{BinaryOp, Builder, CompareOp, ConvertOp, MathFn, Op, Type, UnaryOp, Value};

/// A value together with its builder.
///
/// Operators and methods choose the float or the integer instruction by type. Integers count as
/// signed, except for `>>` and the methods whose names end in `_u`.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    builder: &'b Builder,
    value: Value,
    ty: Type,
}

/// An [`Expr`], or a literal that takes the type of the other operand.
pub trait Operand<'b> {
    fn like(self, other: Expr<'b>) -> Expr<'b>;
}

impl<'b> Operand<'b> for Expr<'b> {
    fn like(self, _: Expr<'b>) -> Expr<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn like(self, other: Expr<'b>) -> Expr<'b> {
        other.builder.float(other.ty, self)
    }
}

impl<'b> Operand<'b> for i64 {
    fn like(self, other: Expr<'b>) -> Expr<'b> {
        if other.ty.is_float() { (self as f64).like(other) } else { other.builder.int(other.ty, self) }
    }
}

macro_rules! comparisons {
    ($($name:ident, $flipped:ident: $int:ident, $float:ident;)*) => {$(
        pub fn $name(self, other: impl Operand<'b>) -> Self {
            self.compare(if self.ty.is_float() { CompareOp::$float } else { CompareOp::$int }, other)
        }

        pub fn $flipped(self, other: impl Operand<'b>) -> Self {
            other.like(self).$name(self)
        }
    )*};
}

impl<'b> Expr<'b> {
    pub(crate) fn new(builder: &'b Builder, value: Value, ty: Type) -> Self {
        Expr { builder, value, ty }
    }

    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn value(self) -> Value {
        self.value
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    /// A literal of this value's type.
    pub fn constant(self, literal: impl Operand<'b>) -> Self {
        literal.like(self)
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.builder.op(Op::Unary(op), &[self], self.ty)
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'b>) -> Self {
        self.builder.op(Op::Binary(op), &[self, other.like(self)], self.ty)
    }

    pub fn compare(self, op: CompareOp, other: impl Operand<'b>) -> Self {
        self.builder.op(Op::Compare(op), &[self, other.like(self)], Type::Bool)
    }

    /// Converts to `ty`, unless the value has that type already and `op` would keep it as it is.
    pub fn convert(self, op: ConvertOp, ty: Type) -> Self {
        if self.ty == ty { self } else { self.builder.op(Op::Convert(op), &[self], ty) }
    }

    pub fn math(self, function: MathFn) -> Self {
        self.builder.op(Op::Math(function), &[self], self.ty)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Self {
        self.builder.op(Op::Fma, &[self, factor.like(self), addend.like(self)], self.ty)
    }

    /// `if self { then } else { otherwise }`, with both evaluated.
    pub fn select(self, then: Self, otherwise: impl Operand<'b>) -> Self {
        self.builder.op(Op::Select, &[self, then, otherwise.like(then)], then.ty)
    }

    comparisons! {
        lt, gt: LtS, FLt;
        le, ge: LeS, FLe;
        lt_u, gt_u: LtU, FLt;
        le_u, ge_u: LeU, FLe;
    }

    pub fn eq(self, other: impl Operand<'b>) -> Self {
        self.compare(if self.ty.is_float() { CompareOp::FEq } else { CompareOp::Eq }, other)
    }

    pub fn ne(self, other: impl Operand<'b>) -> Self {
        self.compare(if self.ty.is_float() { CompareOp::FNe } else { CompareOp::Ne }, other)
    }

    pub fn is_nan(self) -> Self {
        self.compare(CompareOp::Unordered, self)
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.by_type(BinaryOp::MinS, BinaryOp::FMin, other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.by_type(BinaryOp::MaxS, BinaryOp::FMax, other)
    }

    pub fn abs(self) -> Self {
        self.unary(if self.ty.is_float() { UnaryOp::FAbs } else { UnaryOp::Abs })
    }

    /// Shifts right, copying the sign bit.
    pub fn shr_s(self, count: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::ShrS, count)
    }

    pub fn bitcast(self, ty: Type) -> Self {
        self.convert(ConvertOp::Bitcast, ty)
    }

    /// The same bits as an integer.
    pub fn to_bits(self) -> Self {
        self.bitcast(self.ty.as_int())
    }

    /// Converts by value, with integers as signed.
    pub fn cast(self, ty: Type) -> Self {
        self.cast_with(ty, [ConvertOp::SignExtend, ConvertOp::SignedToFloat, ConvertOp::FloatToSigned])
    }

    /// Converts by value, with integers as unsigned and true as 1.
    pub fn cast_u(self, ty: Type) -> Self {
        self.cast_with(ty, [ConvertOp::ZeroExtend, ConvertOp::UnsignedToFloat, ConvertOp::FloatToUnsigned])
    }

    fn cast_with(self, ty: Type, [extend, to_float, to_int]: [ConvertOp; 3]) -> Self {
        let op = match (self.ty.is_float(), ty.is_float()) {
            (true, true) => ConvertOp::FloatToFloat,
            (true, false) => to_int,
            (false, true) => to_float,
            (false, false) if ty.bits() < self.ty.bits() => ConvertOp::Truncate,
            (false, false) => extend,
        };
        self.convert(op, ty)
    }

    fn by_type(self, int: BinaryOp, float: BinaryOp, other: impl Operand<'b>) -> Self {
        self.binary(if self.ty.is_float() { float } else { int }, other)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: $int:ident, $float:ident;)*) => {$(
        impl<'b, T: Operand<'b>> std::ops::$trait<T> for Expr<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.by_type(BinaryOp::$int, BinaryOp::$float, other)
            }
        }

        operators!(@literal $trait $method f64);
        operators!(@literal $trait $method i64);
    )*};
    (@literal $trait:ident $method:ident $literal:ty) => {
        impl<'b> std::ops::$trait<Expr<'b>> for $literal {
            type Output = Expr<'b>;

            fn $method(self, other: Expr<'b>) -> Expr<'b> {
                std::ops::$trait::$method(self.like(other), other)
            }
        }
    };
}

operators! {
    Add add: Add, FAdd;
    Sub sub: Sub, FSub;
    Mul mul: Mul, FMul;
    Div div: DivS, FDiv;
    BitAnd bitand: And, And;
    BitOr bitor: Or, Or;
    BitXor bitxor: Xor, Xor;
    Shl shl: Shl, Shl;
    Shr shr: ShrU, ShrU;
}

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_float() { self.unary(UnaryOp::FNeg) } else { 0 - self }
    }
}

impl std::ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
