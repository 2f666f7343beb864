//! Integer arithmetic.

use anywarp_ir::{BinaryOp, Expr, Type};

use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::unpack;
use crate::front::ptx::types::PtxType::{self, *};

const SCALARS: &[PtxType] = &[U16, U32, U64, S16, S32, S64];
const WITH_PAIRS: &[PtxType] = &[U16, U32, U64, S16, S32, S64, U16x2, S16x2];

pub fn extend(value: Expr<'_>, is_signed: bool, ty: Type) -> Expr<'_> {
    if is_signed { value.cast(ty) } else { value.cast_u(ty) }
}

/// Clamps a signed value to what `bits` bits can hold. The value's own type must be wider.
pub fn saturate(value: Expr<'_>, is_signed: bool, bits: u32) -> Expr<'_> {
    let limit = 1i64 << (bits - u32::from(is_signed));
    value.max(if is_signed { -limit } else { 0 }).min(limit - 1)
}

fn by_sign(ty: PtxType, signed: BinaryOp, unsigned: BinaryOp) -> BinaryOp {
    if ty.is_signed() { signed } else { unsigned }
}

/// The last step of `add`, `sub` and `mad`, with their ways to overflow.
struct Sum {
    op: BinaryOp,
    saturates: bool,
    carries_in: bool,
    carries_out: bool,
}

impl Sum {
    fn take(cx: &Context, ty: PtxType) -> Self {
        let op = if cx.opcode().starts_with("sub") { BinaryOp::Sub } else { BinaryOp::Add };
        let carries_in = cx.opcode().ends_with('c');
        let saturates = ty == S32 && !carries_in && cx.take("sat");
        Sum { op, saturates, carries_in, carries_out: !saturates && !ty.is_packed() && cx.take("cc") }
    }

    fn apply<'a>(&self, cx: &Context<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        if self.saturates {
            let exact = a.cast(Type::I64).binary(self.op, b.cast(Type::I64));
            return saturate(exact, true, 32).cast(a.ty());
        }
        let is_sub = self.op == BinaryOp::Sub;
        let wrapped =
            |before: Expr<'a>, after: Expr<'a>| if is_sub { after.gt_u(before) } else { after.lt_u(before) };
        // The flag is the adder's carry, so for a subtraction it says that there is no borrow.
        let flag = |bit: Expr<'a>| if is_sub { !bit } else { bit };
        let partial = a.binary(self.op, b);
        let carried = || partial.binary(self.op, flag(cx.b.get(cx.locals.carry())).cast_u(a.ty()));
        let total = if self.carries_in { carried() } else { partial };
        if self.carries_out {
            let first = wrapped(a, partial);
            cx.b.set(
                cx.locals.carry(),
                flag(if self.carries_in { first | wrapped(partial, total) } else { first }),
            );
        }
        total
    }
}

pub fn add_sub(cx: &Context) -> Result<()> {
    let ty = cx.take_type(if cx.opcode() == "add" { WITH_PAIRS } else { SCALARS })?;
    let sum = Sum::take(cx, ty);
    cx.elementwise(ty, |[a, b]| sum.apply(cx, a, b))
}

/// `mul` and `mad`, with their 24-bit and carrying forms.
pub fn multiply(cx: &Context) -> Result<()> {
    let is_24 = cx.opcode().ends_with("24");
    let ty = cx.take_type(if is_24 { &[U32, S32] } else { SCALARS })?;
    let ([result, a, b], rest) = cx.operands_and_rest(1)?;
    let [a, b] = cx.read_each([a, b], ty.ir())?;
    let is_signed = ty.is_signed();
    let product = match cx.require(&["lo", "hi", "wide"])? {
        "wide" if is_24 || ty.ir() == Type::I64 => return Err(cx.unsupported_form()),
        part if is_24 => {
            let [a, b] = [a, b].map(|x| if is_signed { (x << 8).shr_s(8) } else { x & 0xff_ffff });
            let wide = |x| extend(x, is_signed, Type::I64);
            if part == "lo" { a * b } else { ((wide(a) * wide(b)) >> 16).cast(Type::I32) }
        }
        "lo" => a * b,
        "hi" => a.binary(by_sign(ty, BinaryOp::MulHighS, BinaryOp::MulHighU), b),
        _ => {
            let wide = if ty.ir() == Type::I16 { Type::I32 } else { Type::I64 };
            extend(a, is_signed, wide) * extend(b, is_signed, wide)
        }
    };
    match (cx.opcode().starts_with("mad"), rest) {
        (false, []) => cx.write(result, product),
        (true, [addend]) => {
            let sum = Sum::take(cx, ty);
            if sum.saturates && !cx.instruction.modifiers.contains(&"hi") {
                return Err(cx.unsupported_form());
            }
            cx.write(result, sum.apply(cx, product, cx.read(addend, product.ty())?))
        }
        _ => Err(cx.malformed("the number of operands is wrong")),
    }
}

pub fn divide(cx: &Context) -> Result<()> {
    let ty = cx.take_type(SCALARS)?;
    let op = match cx.opcode() {
        "div" => by_sign(ty, BinaryOp::DivS, BinaryOp::DivU),
        _ => by_sign(ty, BinaryOp::RemS, BinaryOp::RemU),
    };
    cx.elementwise(ty, |[a, b]| a.binary(op, b))
}

pub fn min_max(cx: &Context) -> Result<()> {
    let ty = cx.take_type(WITH_PAIRS)?;
    let op = match cx.opcode() {
        "min" => by_sign(ty, BinaryOp::MinS, BinaryOp::MinU),
        _ => by_sign(ty, BinaryOp::MaxS, BinaryOp::MaxU),
    };
    let is_rectified = ty.is_signed() && cx.take("relu");
    cx.elementwise(ty, |[a, b]| if is_rectified { a.binary(op, b).max(0) } else { a.binary(op, b) })
}

pub fn sign(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[S16, S32, S64])?;
    cx.elementwise(ty, |[a]| if cx.opcode() == "abs" { a.abs() } else { -a })
}

pub fn sad(cx: &Context) -> Result<()> {
    let ty = cx.take_type(SCALARS)?;
    cx.elementwise(ty, |[a, b, c]| c + if ty.is_signed() { a.lt(b) } else { a.lt_u(b) }.select(b - a, a - b))
}

pub fn dot_product(cx: &Context) -> Result<()> {
    let (element, skipped) = match cx.opcode() {
        "dp4a" => (Type::I8, 0),
        _ => (Type::I16, if cx.require(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
    };
    let (a_type, b_type) = (cx.take_type(&[U32, S32])?, cx.take_type(&[U32, S32])?);
    cx.elementwise(U32, |[a, b, c]| {
        let pairs = unpack(a, element).into_iter().zip(unpack(b, Type::I8).into_iter().skip(skipped));
        pairs.fold(c, |sum, (a, b)| {
            sum + extend(a, a_type.is_signed(), Type::I32) * extend(b, b_type.is_signed(), Type::I32)
        })
    })
}
