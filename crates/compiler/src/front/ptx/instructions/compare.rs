//! Comparison and selection.

use anywarp_ir::{BinaryOp, CompareOp, Expr, Type};

use super::float::Flush;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{pack, split_pair, unpack};
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::{self, *};

fn is_scalar(ty: PtxType) -> bool {
    (ty.is_integer() || ty.is_untyped() || matches!(ty, F32 | F64)) && ty.bytes() > 1
}

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    name: &'a str,
    is_signed: bool,
}

impl<'a> Comparison<'a> {
    pub fn take(cx: &Context<'a>, ty: PtxType) -> Result<Self> {
        let names: &[&str] = match ty.is_float() {
            true => {
                &["eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"]
            }
            false if ty.is_untyped() => &["eq", "ne"],
            false => &["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"],
        };
        Ok(Comparison { name: cx.require(names)?, is_signed: ty.is_signed() })
    }

    pub fn apply(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        match self.name {
            "eq" => a.eq(b),
            "ne" if a.ty().is_float() => a.lt(b) | a.gt(b),
            "ne" | "neu" => a.ne(b),
            "lt" if self.is_signed => a.lt(b),
            "le" if self.is_signed => a.le(b),
            "gt" if self.is_signed => a.gt(b),
            "ge" if self.is_signed => a.ge(b),
            "lt" | "lo" => a.lt_u(b),
            "le" | "ls" => a.le_u(b),
            "gt" | "hi" => a.gt_u(b),
            "ge" | "hs" => a.ge_u(b),
            "equ" => !(a.lt(b) | a.gt(b)),
            "ltu" => !a.ge(b),
            "leu" => !a.gt(b),
            "gtu" => !a.le(b),
            "geu" => !a.lt(b),
            "num" => !a.compare(CompareOp::Unordered, b),
            _ => a.compare(CompareOp::Unordered, b),
        }
    }
}

/// What `set` and `setp` have in common.
struct Outcome<'a> {
    result: &'a Operand<'a>,
    /// The comparison of each element.
    truths: Vec<Expr<'a>>,
    combination: Option<(BinaryOp, Expr<'a>)>,
}

impl<'a> Outcome<'a> {
    fn take(cx: &Context<'a>) -> Result<Self> {
        let ty = cx.take_type_if(|ty| is_scalar(ty) || ty.is_float())?;
        let (comparison, flush) = (Comparison::take(cx, ty)?, Flush(Flush::take(cx).0 && ty.is_float()));
        let ([result, a, b], rest) = cx.operands_and_rest(1)?;
        let elements = |whole| if ty.is_packed() { unpack(whole, ty.element()) } else { vec![whole] };
        let [a, b] = cx.read_each([a, b], ty.ir())?.map(elements);
        let truths =
            a.into_iter().zip(b).map(|(a, b)| comparison.apply(flush.apply(a), flush.apply(b))).collect();
        let combination = match (cx.take_any(&["and", "or", "xor"]).and_then(BinaryOp::from_name), rest) {
            (None, []) => None,
            (Some(op), [other]) => Some((op, cx.read(other, Type::Bool)?)),
            _ => return Err(cx.malformed("a fourth operand goes with `.and`, `.or` or `.xor`")),
        };
        Ok(Outcome { result, truths, combination })
    }

    fn combine(&self, truth: Expr<'a>) -> Expr<'a> {
        self.combination.map_or(truth, |(op, other)| truth.binary(op, other))
    }
}

pub fn setp(cx: &Context) -> Result<()> {
    let outcome = Outcome::take(cx)?;
    let (first, second) = split_pair(outcome.result);
    cx.write(first, outcome.combine(outcome.truths[0]))?;
    let Some(second) = second else { return Ok(()) };
    cx.write(second, outcome.combine(outcome.truths.get(1).copied().unwrap_or_else(|| !outcome.truths[0])))
}

pub fn set(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[U16, S16, U32, S32, F16, BF16, F32, F16x2, BF16x2])?;
    let outcome = Outcome::take(cx)?;
    let element = match (outcome.truths.len(), ty) {
        (1, _) if !ty.is_packed() => ty.ir(),
        (2, F16x2 | BF16x2) => ty.element(),
        (2, U32 | S32) => Type::I16,
        _ => return Err(cx.unsupported_form()),
    };
    let yes = if element.is_float() { cx.b.float(element, 1.0) } else { cx.b.int(element, -1) };
    let values: Vec<_> = outcome.truths.iter().map(|&truth| outcome.combine(truth).select(yes, 0)).collect();
    cx.write(outcome.result, if let [value] = values[..] { value } else { pack(&values, Type::I32) })
}

fn select<'a>(cx: &Context<'a>, ty: PtxType, condition: Expr<'a>) -> Result<()> {
    let [result, a, b, _] = cx.operands()?;
    let carrier = cx.carrier(result, ty);
    let [a, b] = cx.read_each([a, b], ty.ir())?.map(|value| value.bitcast(carrier));
    cx.write(result, condition.select(a, b))
}

pub fn selp(cx: &Context) -> Result<()> {
    let [_, _, _, condition] = cx.operands()?;
    select(cx, cx.take_type_if(is_scalar)?, cx.read(condition, Type::Bool)?)
}

pub fn slct(cx: &Context) -> Result<()> {
    let (ty, tested) = (cx.take_type_if(is_scalar)?, cx.take_type(&[S32, F32])?);
    let [_, _, _, value] = cx.operands()?;
    let flush = Flush(tested == F32 && cx.take("ftz"));
    select(cx, ty, flush.apply(cx.read(value, tested.ir())?).ge(0))
}
