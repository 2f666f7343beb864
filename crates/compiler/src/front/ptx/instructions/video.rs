//! The video instructions: exact arithmetic on selected bytes, halves or words.

use anywarp_ir::{BinaryOp, Expr, Type};

use super::compare::Comparison;
use super::integer::{extend, saturate};
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{pack, unpack};
use crate::front::ptx::syntax::{Name, Operand};
use crate::front::ptx::types::PtxType::{S32, U32};

/// Splits `-name.b0` into the plain register and its selector.
fn split_selector<'a>(operand: &Operand<'a>) -> (Operand<'a>, &'a str) {
    match operand {
        Operand::Name(name) | Operand::Negated(name) => {
            (Operand::Name(Name { suffix: "", ..*name }), name.suffix)
        }
        other => (other.clone(), ""),
    }
}

/// The type and the index of the part of a word that `selector` names.
fn part(cx: &Context, selector: &str) -> Result<(Type, usize)> {
    match *selector.as_bytes() {
        [] => Ok((Type::I32, 0)),
        [b'b', digit @ b'0'..=b'3'] => Ok((Type::I8, (digit - b'0').into())),
        [b'h', digit @ b'0'..=b'1'] => Ok((Type::I16, (digit - b'0').into())),
        _ => Err(cx.malformed(format_args!("`.{selector}` selects no byte or half"))),
    }
}

fn read_part<'a>(cx: &Context<'a>, operand: &Operand, is_signed: bool) -> Result<Expr<'a>> {
    if matches!(operand, Operand::Negated(_)) && cx.opcode() != "vmad" {
        return Err(cx.malformed("an operand cannot be negated"));
    }
    let (register, selector) = split_selector(operand);
    let (ty, index) = part(cx, selector)?;
    Ok(extend(unpack(cx.read(&register, Type::I32)?, ty)[index], is_signed, Type::I64))
}

/// Takes whether the result, `a` and `b` are signed. A comparison has no result type.
fn take_signs(cx: &Context) -> Result<[bool; 3]> {
    let take = || cx.take_type(&[U32, S32]).map(|ty| ty.is_signed());
    Ok([!cx.opcode().starts_with("vset") && take()?, take()?, take()?])
}

/// An operation on operands that are extended far enough for it to be exact.
enum Operation<'a> {
    Compare(Comparison<'a>),
    Shift { is_left: bool, wraps: bool },
    Named(&'a str),
}

impl<'a> Operation<'a> {
    fn take(cx: &Context<'a>) -> Result<Self> {
        Ok(match cx.opcode().trim_end_matches(['2', '4']) {
            "vset" => Operation::Compare(Comparison::take(cx, S32)?),
            name @ ("vshl" | "vshr") => {
                Operation::Shift { is_left: name == "vshl", wraps: cx.require(&["clamp", "wrap"])? == "wrap" }
            }
            name => Operation::Named(name),
        })
    }

    fn apply(&self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        match *self {
            Operation::Compare(comparison) => comparison.apply(a, b).cast_u(a.ty()),
            Operation::Shift { is_left, wraps } => {
                let amount = if wraps { b & 31 } else { b.binary(BinaryOp::MinU, 32) };
                // The intermediate result has 34 bits.
                if is_left { (a << amount << 30).shr_s(30) } else { a.shr_s(amount) }
            }
            Operation::Named("vadd") => a + b,
            Operation::Named("vsub") => a - b,
            Operation::Named("vabsdiff") => (a - b).abs(),
            Operation::Named("vavrg") => (a + b + (a + b).ge(0).cast_u(a.ty())).shr_s(1),
            Operation::Named("vmin") => a.min(b),
            Operation::Named(_) => a.max(b),
        }
    }
}

pub fn scalar(cx: &Context) -> Result<()> {
    let [is_signed, a_is_signed, b_is_signed] = take_signs(cx)?;
    let ([result, a, b], rest) = cx.operands_and_rest(1)?;
    let (result, selector) = split_selector(result);
    let (ty, index) = part(cx, selector)?;
    let exact = Operation::take(cx)?.apply(read_part(cx, a, a_is_signed)?, read_part(cx, b, b_is_signed)?);
    let value = if cx.take("sat") { saturate(exact, is_signed, ty.bits()) } else { exact };
    let other = rest.first().map(|c| cx.read(c, Type::I32)).transpose()?;
    let value = match (cx.take_any(&["add", "min", "max"]), other, ty) {
        (None, None, Type::I32) => value,
        (Some(second), Some(other), Type::I32) => {
            let other = extend(other, is_signed, Type::I64);
            match second {
                "add" => value + other,
                "min" => value.min(other),
                _ => value.max(other),
            }
        }
        (None, Some(other), _) => {
            let mut parts = unpack(other, ty);
            parts[index] = value.cast_u(ty);
            pack(&parts, Type::I32)
        }
        _ => return Err(cx.malformed("a fourth operand goes with either a second operation or a merge")),
    };
    cx.write(&result, value.cast_u(Type::I32))
}

pub fn vmad(cx: &Context) -> Result<()> {
    let [_, a_is_signed, b_is_signed] = take_signs(cx)?;
    let [result, a, b, c] = cx.operands()?;
    let is_negated = |operand: &Operand| matches!(operand, Operand::Negated(_));
    let negates_product = is_negated(a) != is_negated(b);
    let is_signed = a_is_signed || b_is_signed || negates_product || is_negated(c);
    let saturates = cx.take("sat");
    let mut product = read_part(cx, a, a_is_signed)? * read_part(cx, b, b_is_signed)?;
    if saturates && !a_is_signed && !b_is_signed {
        // Any product this large saturates, and a larger one would read as negative.
        product = product.binary(BinaryOp::MinU, 1i64 << 62);
    }
    let addend = read_part(cx, c, is_signed)?;
    let sum = match (cx.take("po"), negates_product, is_negated(c)) {
        (false, false, false) => product + addend,
        (true, false, false) => product + addend + 1,
        (false, true, false) => addend - product,
        (false, false, true) => product - addend,
        _ => return Err(cx.malformed("only one of `.po`, `-a * b` and `-c` can be given")),
    };
    let scaled = match cx.take_any(&["shr7", "shr15"]) {
        Some(scale) => sum.shr_s(if scale == "shr7" { 7 } else { 15 }),
        None => sum,
    };
    cx.write(result, if saturates { saturate(scaled, is_signed, 32) } else { scaled }.cast_u(Type::I32))
}

/// The digits of a selector such as `.b7654`, lowest lane first.
fn digits(cx: &Context, selector: &str, lanes: usize, below: usize) -> Result<Vec<usize>> {
    let digits =
        selector.strip_prefix(if lanes == 2 { 'h' } else { 'b' }).filter(|digits| !digits.is_empty());
    let parse = |digit: char| digit.to_digit(10).map(|digit| digit as usize).filter(|&digit| digit < below);
    let parsed = digits.and_then(|digits| digits.chars().rev().map(parse).collect());
    parsed.ok_or_else(|| cx.malformed(format_args!("`.{selector}` is not a selector for {lanes} lanes")))
}

pub fn simd(cx: &Context, lanes: usize) -> Result<()> {
    let ty = if lanes == 2 { Type::I16 } else { Type::I8 };
    let [is_signed, a_is_signed, b_is_signed] = take_signs(cx)?;
    let [result, a, b, c] = cx.operands()?;
    let [(result, mask), (a, a_selector), (b, b_selector)] = [result, a, b].map(split_selector);
    let [a, b, c] = cx.read_each([&a, &b, c], Type::I32)?;
    let sources = [unpack(a, ty), unpack(b, ty)].concat();
    let indices = |selector: &str, first: usize, below| match selector {
        "" => Ok((first..first + lanes).collect()),
        _ => digits(cx, selector, lanes, below),
    };
    let (from_a, from_b) = (indices(a_selector, 0, 2 * lanes)?, indices(b_selector, lanes, 2 * lanes)?);
    if from_a.len() != lanes || from_b.len() != lanes {
        return Err(cx.malformed(format_args!("a selector must have {lanes} digits")));
    }
    let (mask, operation) = (indices(mask, 0, lanes)?, Operation::take(cx)?);
    let (saturates, accumulates) = (cx.take("sat"), cx.take("add"));
    let (mut sum, mut merged) = (c, unpack(c, ty));
    for lane in (0..lanes).filter(|lane| mask.contains(lane)) {
        let a = extend(sources[from_a[lane]], a_is_signed, Type::I32);
        let exact = operation.apply(a, extend(sources[from_b[lane]], b_is_signed, Type::I32));
        let value = if saturates { saturate(exact, is_signed, ty.bits()) } else { exact };
        (sum, merged[lane]) = (sum + value, value.cast_u(ty));
    }
    cx.write(&result, if accumulates { sum } else { pack(&merged, Type::I32) })
}
