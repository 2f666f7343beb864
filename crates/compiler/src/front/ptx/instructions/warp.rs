//! Instructions in which the lanes of a warp exchange values.

use anywarp_ir::{BinaryOp, Builtin, Expr, Op, Type, UnaryOp};

use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{immediate, split_pair};
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::*;

/// The number of the lowest set bit.
pub fn lowest_lane(lanes: Expr<'_>) -> Expr<'_> {
    ((lanes & -lanes) - 1).unary(UnaryOp::Popcount)
}

/// The first `N` operands, and the member mask after them. Without `.sync`, the executing lanes are the members.
fn operands_and_members<'a, const N: usize>(cx: &Context<'a>) -> Result<(&'a [Operand<'a>; N], Expr<'a>)> {
    match (cx.take("sync"), cx.operands_and_rest(1)?) {
        (true, (operands, [members])) => Ok((operands, cx.read(members, Type::I32)?)),
        (false, (operands, [])) => Ok((operands, cx.b.op(Op::ActiveMask, &[], Type::I32))),
        _ => Err(cx.malformed("a member mask goes with `.sync`")),
    }
}

fn ballot<'a>(predicate: Expr<'a>, members: Expr<'a>) -> Expr<'a> {
    members.builder().op(Op::Ballot, &[predicate, members], Type::I32)
}

fn write_pair<'a>(
    cx: &Context<'a>,
    results: &'a Operand<'a>,
    value: Expr<'a>,
    truth: Expr<'a>,
) -> Result<()> {
    let (result, predicate) = split_pair(results);
    cx.write(result, value)?;
    predicate.map_or(Ok(()), |predicate| cx.write(predicate, truth))
}

pub fn shuffle(cx: &Context) -> Result<()> {
    cx.take_type(&[B32])?;
    let mode = cx.require(&["up", "down", "bfly", "idx"])?;
    let ([results, source, offset, control], members) = operands_and_members(cx)?;
    let spans_warp = immediate(control) == Some(31);
    let [value, offset, control] = cx.read_each([source, offset, control], Type::I32)?;
    let (lane, offset, segment) = (cx.b.builtin(Builtin::Lane), offset & 31, (control >> 8) & 31);
    let first = lane & segment;
    let bound = first | (control & 31 & !segment);
    let wanted = match mode {
        "up" => lane - offset,
        "down" => lane + offset,
        "bfly" => lane ^ offset,
        _ if spans_warp => offset,
        _ => first | (offset & !segment),
    };
    let (is_inside, from) = if spans_warp && matches!(mode, "bfly" | "idx") {
        (cx.b.bool(true), wanted)
    } else {
        let is_inside = if mode == "up" { wanted.ge(bound) } else { wanted.le(bound) };
        (is_inside, is_inside.select(wanted, lane))
    };
    let value = value.bitcast(cx.carrier(source, B32));
    write_pair(cx, results, cx.b.op(Op::Shuffle, &[value, from, members], value.ty()), is_inside)
}

pub fn vote(cx: &Context) -> Result<()> {
    let mode = cx.require(&["all", "any", "uni", "ballot"])?;
    cx.take_type(&[if mode == "ballot" { B32 } else { Pred }])?;
    let ([result, predicate], members) = operands_and_members(cx)?;
    let predicate = cx.read(predicate, Type::Bool)?;
    let none = |predicate| ballot(predicate, members).eq(0);
    let value = match mode {
        "all" => none(!predicate),
        "any" => ballot(predicate, members).ne(0),
        "uni" => none(predicate) | none(!predicate),
        _ => ballot(predicate, members),
    };
    cx.write(result, value)
}

pub fn match_(cx: &Context) -> Result<()> {
    let ty = cx.take_type(&[B32, B64])?;
    let ([results, value], members) = operands_and_members(cx)?;
    let peers = cx.b.op(Op::MatchAny, &[cx.read(value, ty.ir())?, members], Type::I32);
    if cx.require(&["any", "all"])? == "any" {
        return cx.write(results, peers);
    }
    let all_agree = peers.eq(ballot(cx.b.bool(true), members));
    write_pair(cx, results, all_agree.select(peers, 0), all_agree)
}

pub fn redux(cx: &Context) -> Result<()> {
    let is_signed = cx.take_type(&[U32, S32, B32])?.is_signed();
    let op = match cx.require(&["add", "min", "max", "and", "or", "xor"])? {
        "add" => BinaryOp::Add,
        "min" if is_signed => BinaryOp::MinS,
        "max" if is_signed => BinaryOp::MaxS,
        "min" => BinaryOp::MinU,
        "max" => BinaryOp::MaxU,
        "and" => BinaryOp::And,
        "or" => BinaryOp::Or,
        _ => BinaryOp::Xor,
    };
    let ([result, value], members) = operands_and_members(cx)?;
    cx.write(result, cx.b.op(Op::WarpReduce(op), &[cx.read(value, Type::I32)?, members], Type::I32))
}

pub fn activemask(cx: &Context) -> Result<()> {
    cx.elementwise(cx.take_type(&[B32])?, |[]| cx.b.op(Op::ActiveMask, &[], Type::I32))
}

pub fn elect(cx: &Context) -> Result<()> {
    let ([results], members) = operands_and_members(cx)?;
    let leader = lowest_lane(ballot(cx.b.bool(true), members));
    write_pair(cx, results, leader, cx.b.builtin(Builtin::Lane).eq(leader))
}
