//! Barriers that a program keeps in its own shared memory.
//!
//! The 64 opaque bits hold, from the lowest: pending arrivals, expected arrivals, the phase's
//! parity, and the pending transaction count, which may be negative for a while.

use anywarp_ir::{Access, Expr, FenceScope, Space, Type};

use super::atomic::update;
use super::memory::Order;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::B64;

const COUNT: i64 = (1 << EXPECTED_SHIFT) - 1;
const EXPECTED_SHIFT: i64 = 20;
const PHASE_SHIFT: i64 = 40;
const TRANSACTIONS_SHIFT: i64 = 41;

fn locate<'a>(cx: &Context<'a>, operand: &Operand) -> Result<(Space, Expr<'a>)> {
    match cx.address(operand, cx.take_space())? {
        place @ (Space::Generic | Space::Shared, _) => Ok(place),
        _ => Err(cx.malformed("the barrier must be in shared memory")),
    }
}

fn read_count<'a>(cx: &Context<'a>, operand: &Operand) -> Result<Expr<'a>> {
    Ok(cx.read(operand, Type::I32)?.cast_u(Type::I64))
}

/// Adds `change` to the state, starts the next phase if nothing is pending, and gives the old state.
fn advance<'a>((space, address): (Space, Expr<'a>), change: Expr<'a>) -> Expr<'a> {
    update(space, address, Type::I64, |old| {
        let state = old + change;
        let is_complete = (state & (COUNT | (-1i64 << TRANSACTIONS_SHIFT))).eq(0);
        is_complete.select((state ^ (1i64 << PHASE_SHIFT)) | ((state >> EXPECTED_SHIFT) & COUNT), state)
    })
}

pub fn mbarrier(cx: &Context) -> Result<()> {
    cx.take_type(&[B64])?;
    let operations = [
        "init",
        "inval",
        "arrive",
        "arrive_drop",
        "expect_tx",
        "complete_tx",
        "test_wait",
        "try_wait",
        "pending_count",
    ];
    match cx.require(&operations)? {
        "init" => {
            let [barrier, count] = cx.operands()?;
            let ((space, address), count) = (locate(cx, barrier)?, read_count(cx, count)? & COUNT);
            cx.b.store(Access { space, volatile: true }, address, count | (count << EXPECTED_SHIFT));
            Ok(())
        }
        "inval" => locate(cx, &cx.operands::<1>()?[0]).map(drop),
        operation @ ("arrive" | "arrive_drop") => arrive(cx, operation == "arrive_drop"),
        operation @ ("expect_tx" | "complete_tx") => {
            let [barrier, count] = cx.operands()?;
            let (place, change) = (locate(cx, barrier)?, read_count(cx, count)? << TRANSACTIONS_SHIFT);
            let change = if operation == "expect_tx" { change } else { -change };
            Order::take(cx, "relaxed", FenceScope::Block).around(cx, || advance(place, change));
            Ok(())
        }
        "pending_count" => cx.elementwise(B64, |[state]| (state & COUNT).cast_u(Type::I32)),
        _ => test(cx),
    }
}

fn arrive(cx: &Context, drops: bool) -> Result<()> {
    cx.take("noComplete");
    let ([result, barrier], rest) = cx.operands_and_rest(1)?;
    let one = cx.b.int(Type::I64, 1);
    let operand = rest.first().map(|count| read_count(cx, count)).transpose()?;
    let (count, transactions) = match operand {
        Some(bytes) if cx.take("expect_tx") => (one, bytes << TRANSACTIONS_SHIFT),
        _ => (operand.unwrap_or(one), one.constant(0)),
    };
    let change = transactions - if drops { count + (count << EXPECTED_SHIFT) } else { count };
    let place = locate(cx, barrier)?;
    cx.write(result, Order::take(cx, "release", FenceScope::Block).around(cx, || advance(place, change)))
}

/// A phase has ended if the barrier is in one of the other parity.
fn test(cx: &Context) -> Result<()> {
    let ([result, barrier, phase], _time_limit) = cx.operands_and_rest(1)?;
    let parity =
        if cx.take("parity") { read_count(cx, phase)? } else { cx.read(phase, Type::I64)? >> PHASE_SHIFT };
    let (space, address) = locate(cx, barrier)?;
    let load = || cx.b.load(Access { space, volatile: true }, address, Type::I64);
    let state = Order::take(cx, "acquire", FenceScope::Block).around(cx, load);
    cx.write(result, (((state >> PHASE_SHIFT) ^ parity) & 1).ne(0))
}

/// `cp.async.mbarrier.arrive`. The copies are done, so an arrival that it first announces cancels out.
pub fn arrive_after_copies(cx: &Context) -> Result<()> {
    cx.require(&["arrive"])?;
    cx.take_type(&[B64])?;
    let place = locate(cx, &cx.operands::<1>()?[0])?;
    if cx.take("noinc") {
        Order::take(cx, "release", FenceScope::Block).around(cx, || advance(place, cx.b.int(Type::I64, -1)));
    }
    Ok(())
}
