//! `bar` and `barrier`.

use anywarp_ir::{Op, Type};

use super::counted_barrier::Arrival;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::types::PtxType::{Pred, U32};

pub fn barrier(cx: &Context) -> Result<()> {
    if cx.take("warp") {
        cx.require(&["sync"])?;
        let [members] = cx.operands()?;
        cx.b.effect(Op::WarpSync, &[cx.read(members, Type::I32)?]);
        return Ok(());
    }
    if cx.take("cluster") {
        return Err(cx.unsupported_form());
    }
    cx.take("cta");
    let is_aligned = cx.take("aligned") || cx.opcode() == "bar";
    let kind = cx.require(&["sync", "arrive", "red"])?;
    let (reduction, named) = match (kind, &cx.instruction.operands[..]) {
        ("red", [result, named @ .., predicate]) => (Some((result, cx.read(predicate, Type::Bool)?)), named),
        (_, named) => (None, named),
    };
    let op = reduction.map(|_| cx.require(&["popc", "and", "or"])).transpose()?;
    // All are true where none is false.
    let counted = reduction.map(|(_, predicate)| if op == Some("and") { !predicate } else { predicate });
    let count = match named {
        // Every thread takes part, so the barrier's number does not matter.
        [number] if kind != "arrive" => {
            cx.read(number, Type::I32)?;
            let count = counted.map(|counted| cx.b.op(Op::BarrierCount, &[counted], Type::I32));
            if count.is_none() {
                cx.b.effect(Op::Barrier, &[]);
            }
            count
        }
        [number, threads] => {
            let [number, threads] = cx.read_each([number, threads], Type::I32)?;
            let arrival = Arrival::new(cx, number, threads, counted, is_aligned);
            (kind != "arrive").then(|| arrival.wait())
        }
        _ => return Err(cx.malformed("expected a barrier's number and its threads")),
    };
    let (Some((result, _)), Some(count)) = (reduction, count) else { return Ok(()) };
    cx.take_type(&[if op == Some("popc") { U32 } else { Pred }])?;
    match op {
        Some("and") => cx.write(result, count.eq(0)),
        Some("or") => cx.write(result, count.ne(0)),
        _ => cx.write(result, count),
    }
}
