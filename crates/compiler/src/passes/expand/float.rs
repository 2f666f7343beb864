//! Building blocks for expansions that are written once for f32 and f64.

use anywarp_ir::{BinaryOp, Exit, Expr, Function, If, Operand, Stmt, Type, UnaryOp};

/// Numbers that differ between the two types.
pub struct Table {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Table {
    pub fn values(&self, ty: Type) -> Vec<f64> {
        if ty == Type::F32 {
            self.single.iter().map(|&value| value.into()).collect()
        } else {
            self.double.into()
        }
    }
}

/// 2^`exponent`, for the exponent of a normal f64.
pub fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

pub trait Float<'b>: Copy {
    fn expr(self) -> Expr<'b>;

    fn pick<T>(self, single: T, double: T) -> T {
        if self.expr().ty() == Type::F32 { single } else { double }
    }

    fn fraction_bits(self) -> i64 {
        self.pick(23, 52)
    }

    fn exponent_bias(self) -> i64 {
        self.pick(127, 1023)
    }

    /// Adding this to a much smaller number rounds it to an integer, held in the sum's low bits.
    fn rounder(self) -> f64 {
        1.5 * two_to(self.fraction_bits())
    }

    fn sqrt(self) -> Expr<'b> {
        self.expr().unary(UnaryOp::Sqrt)
    }

    fn round_even(self) -> Expr<'b> {
        self.expr().unary(UnaryOp::RoundEven)
    }

    fn is_integer(self) -> Expr<'b> {
        self.round_even().eq(self.expr())
    }

    fn is_finite(self) -> Expr<'b> {
        self.expr().abs().lt(f64::INFINITY)
    }

    /// Whether the sign bit is set.
    fn is_negative(self) -> Expr<'b> {
        self.expr().to_bits().lt(0)
    }

    fn with_sign_of(self, other: Expr<'b>) -> Expr<'b> {
        self.expr().binary(BinaryOp::CopySign, other)
    }

    /// Negates where the top bit of `other`, a float or an integer of the same width, is set.
    fn times_sign_of(self, other: Expr<'b>) -> Expr<'b> {
        let x = self.expr();
        (x.to_bits() ^ (other.to_bits() & (1 << (x.ty().bits() - 1)))).bitcast(x.ty())
    }

    /// `if condition { replacement } else { self }`
    fn unless(self, condition: Expr<'b>, replacement: impl Operand<'b>) -> Expr<'b> {
        condition.select(replacement.like(self.expr()), self.expr())
    }

    /// Unlike `min`, keeps NaN and is one instruction on x86.
    fn at_most(self, limit: f64) -> Expr<'b> {
        let limit = self.expr().constant(limit);
        self.unless(self.expr().gt(limit), limit)
    }

    fn at_least(self, limit: f64) -> Expr<'b> {
        let limit = self.expr().constant(limit);
        self.unless(self.expr().lt(limit), limit)
    }

    fn within(self, limit: f64) -> Expr<'b> {
        self.at_least(-limit).at_most(limit)
    }

    /// 2^`self`, for the exponent of a normal number.
    fn power_of_two(self) -> Expr<'b> {
        let biased = self.expr() + (self.rounder() + self.exponent_bias() as f64);
        (biased.to_bits() << self.fraction_bits()).bitcast(biased.ty())
    }

    fn polynomial(self, table: &Table) -> Expr<'b> {
        let x = self.expr();
        let coefficients = table.values(x.ty()).into_iter().rev().map(|value| x.constant(value));
        coefficients.reduce(|sum, next| sum.fma(x, next)).expect("the table has this type's coefficients")
    }
}

impl<'b> Float<'b> for Expr<'b> {
    fn expr(self) -> Expr<'b> {
        self
    }
}

/// Like `select`, but runs only the side that is taken.
pub fn branch<'b, const N: usize>(
    condition: Expr<'b>,
    then: impl FnOnce() -> [Expr<'b>; N],
    otherwise: impl FnOnce() -> [Expr<'b>; N],
) -> [Expr<'b>; N] {
    let b = condition.builder();
    let label = b.with_function(Function::new_label);
    let leave = |results: [Expr; N]| Exit::Break(label, results.iter().map(|it| it.value()).collect());
    let (then, otherwise) = (b.block(|| leave(then())), b.block(|| leave(otherwise())));
    let results: [_; N] =
        std::array::from_fn(|index| b.with_function(|f| f.new_value(f.type_of(then.exit.args()[index]))));
    let condition = condition.value();
    b.push(Stmt::If(Box::new(If { label, condition, then, otherwise, results: results[..].into() })));
    results.map(|value| b.expr(value))
}
