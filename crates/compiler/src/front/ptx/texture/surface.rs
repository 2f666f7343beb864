//! `suld`, `sust` and `sured` on raw bytes.

use anywarp_ir::{AtomicOp, Expr, Op, Space, TrapCause, Type};

use super::descriptor::Object;
use super::{Geometry, read_place};
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType;

/// Takes the addressing modifiers, and gives the address of an access and whether it takes place.
fn locate<'a>(cx: &Context<'a>, operand: &'a Operand<'a>, bytes: u32) -> Result<(Expr<'a>, Expr<'a>)> {
    cx.require(&["b"])?;
    cx.ignore(|modifier| matches!(modifier, "ca" | "cg" | "cs" | "cv" | "wb" | "wt"));
    let geometry = Geometry::take(cx, &["1d", "2d", "3d", "a1d", "a2d"])?;
    let boundary = cx.take_any(&["trap", "clamp", "zero"]).unwrap_or("trap");
    let place = read_place(cx, operand, geometry, Type::I32)?;
    let surface = Object(place[0]);
    let mut index = geometry.index(place[1], &place[2..]);
    let bytes = i64::from(bytes);
    index[0] = index[0] & -bytes;
    let last = [surface.size(0) * surface.texel_bytes() - bytes, surface.size(1) - 1, surface.size(2) - 1];
    if boundary == "clamp" {
        index = [0, 1, 2].map(|axis| index[axis].min(last[axis]).max(0));
        index[0] = index[0] & -bytes;
    }
    let [x, y, z] = [0, 1, 2].map(|axis| index[axis].ge(0) & index[axis].le(last[axis]));
    let is_inside = x & y & z;
    if boundary == "trap" {
        cx.b.if_(!is_inside, || cx.b.effect(Op::Trap(TrapCause::Explicit), &[]));
    }
    Ok((surface.row_address(index[1], index[2]) + index[0].cast_u(Type::I64), is_inside))
}

fn take_elements(cx: &Context) -> Result<(Type, u32)> {
    let count = cx.take_any(&["v2", "v4"]).map_or(1, |name| if name == "v2" { 2 } else { 4 });
    Ok((cx.take_type_if(PtxType::is_untyped)?.ir(), count))
}

pub fn suld(cx: &Context) -> Result<()> {
    let ((ty, count), [result, place]) = (take_elements(cx)?, cx.operands()?);
    let (address, is_inside) = locate(cx, place, ty.bytes() * count)?;
    let vars: Vec<_> = (0..count).map(|_| cx.b.var(cx.b.int(ty, 0))).collect();
    cx.b.if_(is_inside, || {
        for (offset, &var) in (0..).step_by(ty.bytes() as usize).zip(&vars) {
            cx.b.set(var, cx.b.load(Space::Global, address + offset, ty));
        }
    });
    cx.write_vector(result, &vars.into_iter().map(|var| cx.b.get(var)).collect::<Vec<_>>())
}

pub fn sust(cx: &Context) -> Result<()> {
    let ((ty, count), [place, source]) = (take_elements(cx)?, cx.operands()?);
    let elements = cx.read_vector(source, ty, count as usize)?;
    let (address, is_inside) = locate(cx, place, ty.bytes() * count)?;
    cx.b.if_(is_inside, || {
        for (offset, element) in (0..).step_by(ty.bytes() as usize).zip(elements) {
            cx.b.store(Space::Global, address + offset, element);
        }
    });
    Ok(())
}

pub fn sured(cx: &Context) -> Result<()> {
    use PtxType::*;
    let (ty, [place, source]) = (cx.take_type(&[B32, U32, S32, U64, S64])?, cx.operands()?);
    let op = match (cx.require(&["add", "min", "max", "and", "or"])?, ty.is_signed()) {
        ("add", _) => AtomicOp::Add,
        ("min", true) => AtomicOp::MinS,
        ("min", false) => AtomicOp::MinU,
        ("max", true) => AtomicOp::MaxS,
        ("max", false) => AtomicOp::MaxU,
        ("and", _) => AtomicOp::And,
        _ => AtomicOp::Or,
    };
    let operand = cx.read(source, ty.ir())?;
    let (address, is_inside) = locate(cx, place, ty.bytes())?;
    cx.b.if_(is_inside, || {
        cx.b.op(Op::Atomic(op, Space::Global), &[address, operand], ty.ir());
    });
    Ok(())
}
