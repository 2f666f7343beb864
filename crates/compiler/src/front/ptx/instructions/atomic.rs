//! `atom` and `red`.

use anywarp_ir::{Access, AtomicOp, BinaryOp, Exit, Expr, FenceScope, Op, Space, Values};

use super::memory::{Order, ignore_cache_hints};
use super::moves::take_length;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{pack, unpack};
use crate::front::ptx::types::PtxType::{self, *};

/// Replaces an integer with what `change` makes of it, atomically, and gives the old one.
pub fn update<'a>(
    space: Space,
    address: Expr<'a>,
    ty: anywarp_ir::Type,
    change: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    let b = address.builder();
    let seen = b.var(b.load(Access { space, volatile: true }, address, ty));
    b.loop_(|label| {
        let expected = b.get(seen);
        let found =
            b.op(Op::Atomic(AtomicOp::CompareExchange, space), &[address, expected, change(expected)], ty);
        b.set(seen, found);
        b.exit_if(found.eq(expected), Exit::Break(label, Values::new()));
    });
    b.get(seen)
}

#[derive(Clone, Copy)]
enum Operation {
    Native(AtomicOp),
    /// Built from compare-and-swap.
    Looped(BinaryOp),
}

fn take_operation(cx: &Context, ty: PtxType) -> Result<Operation> {
    let name = cx.require(&["add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"])?;
    let is_word = (ty.is_integer() || ty.is_untyped()) && ty.bytes() >= 4;
    Ok(Operation::Native(match name {
        "add" if ty.is_float() => AtomicOp::FAdd,
        "min" if ty.is_float() => return Ok(Operation::Looped(BinaryOp::FMin)),
        "max" if ty.is_float() => return Ok(Operation::Looped(BinaryOp::FMax)),
        "cas" if is_word || ty == B16 => AtomicOp::CompareExchange,
        _ if !is_word => return Err(cx.unsupported_form()),
        "add" => AtomicOp::Add,
        "min" if ty.is_signed() => AtomicOp::MinS,
        "max" if ty.is_signed() => AtomicOp::MaxS,
        "min" => AtomicOp::MinU,
        "max" => AtomicOp::MaxU,
        "and" => AtomicOp::And,
        "or" => AtomicOp::Or,
        "xor" => AtomicOp::Xor,
        "exch" => AtomicOp::Exchange,
        "inc" if ty == U32 => AtomicOp::Increment,
        "dec" if ty == U32 => AtomicOp::Decrement,
        _ => return Err(cx.unsupported_form()),
    }))
}

impl Operation {
    fn apply<'a>(
        self,
        space: Space,
        address: Expr<'a>,
        expected: Option<Expr<'a>>,
        value: Expr<'a>,
    ) -> Expr<'a> {
        let ty = value.ty();
        match self {
            Operation::Native(op) => {
                let args: Vec<_> = [Some(address), expected, Some(value)].into_iter().flatten().collect();
                address.builder().op(Op::Atomic(op, space), &args, ty)
            }
            Operation::Looped(op) => {
                update(space, address, ty.as_int(), |old| old.bitcast(ty).binary(op, value).to_bits())
            }
        }
    }
}

/// Each element of a vector or a packed pair is atomic on its own, as PTX says.
pub fn atomic(cx: &Context) -> Result<()> {
    let ty = cx.take_type_if(|_| true)?;
    let (operation, length) = (take_operation(cx, ty)?, take_length(cx, ty));
    let (order, space) = (Order::take(cx, "relaxed", FenceScope::Device), cx.take_space());
    cx.take("noftz");
    let operands = &cx.instruction.operands[..];
    let operands = &operands[..operands.len().saturating_sub(ignore_cache_hints(cx))];
    let compares = matches!(operation, Operation::Native(AtomicOp::CompareExchange));
    let (result, address, expected, source) = match (cx.opcode(), compares, operands) {
        ("atom", false, [result, address, source]) => (Some(result), address, None, source),
        ("atom", true, [result, address, expected, source]) => {
            (Some(result), address, Some(expected), source)
        }
        ("red", false, [address, source]) => (None, address, None, source),
        _ => return Err(cx.malformed("the number of operands is wrong")),
    };
    let (space, base) = cx.address(address, space)?;
    if !matches!(space, Space::Generic | Space::Global | Space::Shared) {
        return Err(cx.malformed("atomics work only in global and shared memory"));
    }
    let expected = expected.map(|expected| cx.read(expected, ty.ir())).transpose()?;
    let mut values = cx.read_vector(source, ty.ir(), length)?;
    if ty.is_packed() {
        values = values.into_iter().flat_map(|pair| unpack(pair, ty.element())).collect();
    }
    let apply = |(value, index)| {
        let address = if index == 0 { base } else { base + i64::from(index * ty.element().bytes()) };
        operation.apply(space, address, expected, value)
    };
    let mut old: Vec<_> = order.around(cx, || values.into_iter().zip(0..).map(apply).collect());
    if ty.is_packed() {
        old = old.chunks(2).map(|halves| pack(halves, ty.ir())).collect();
    }
    result.map_or(Ok(()), |result| cx.write_vector(result, &old))
}
