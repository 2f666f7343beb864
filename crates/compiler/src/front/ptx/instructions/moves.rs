//! Copies between registers, and conversions between address spaces.

use anywarp_ir::{Expr, Op, Space, Type};

use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::{pack, unpack};
use crate::front::ptx::syntax::Operand;
use crate::front::ptx::types::PtxType::{self, *};

/// Takes `.v2`, `.v4` or `.v8`, and gives how many values of `ty.ir()` the instruction moves.
pub fn take_length(cx: &Context, ty: PtxType) -> usize {
    let lanes = match cx.take_any(&["v2", "v4", "v8"]) {
        Some("v2") => 2,
        Some("v4") => 4,
        Some(_) => 8,
        None => 1,
    };
    lanes * (ty.bytes() / ty.ir().bytes()) as usize
}

pub fn mov(cx: &Context) -> Result<()> {
    let ty = cx.take_type_if(|_| true)?;
    let [result, source] = cx.operands()?;
    let length = take_length(cx, ty);
    let counts = [result, source].map(|operand| cx.elements(operand).len());
    if counts == [length; 2] {
        return cx.write_vector(result, &cx.read_vector(source, ty.ir(), length)?);
    }
    let bits = ty.ir().bits() as usize * length;
    let [to, from] = counts.map(|count| {
        [Type::I8, Type::I16, Type::I32, Type::I64]
            .into_iter()
            .find(|part| part.bits() as usize * count == bits)
    });
    let (Some(to), Some(from)) = (to, from) else {
        return Err(cx.malformed("the elements do not add up to the type's width"));
    };
    let parts = cx.read_vector(source, from, counts[1])?;
    let values: Vec<_> = match to.bits() / from.bits() {
        0 => parts.into_iter().flat_map(|whole| unpack(whole, to)).collect(),
        each => parts.chunks(each as usize).map(|parts| pack(parts, to)).collect(),
    };
    cx.write_vector(result, &values)
}

fn require_space(cx: &Context) -> Result<Space> {
    Some(cx.take_space()).filter(|&space| space != Space::Generic).ok_or_else(|| cx.unsupported_form())
}

fn to_generic(space: Space, address: Expr<'_>) -> Expr<'_> {
    if space.is_window() {
        address.builder().op(Op::ToGeneric(space), &[address], Type::I64)
    } else {
        address
    }
}

/// Reads a generic address, which may be a variable's name.
pub fn generic_pointer<'a>(cx: &Context<'a>, operand: &Operand) -> Result<Expr<'a>> {
    cx.pointer(operand, Space::Generic).map(|(space, address)| to_generic(space, address))
}

pub fn cvta(cx: &Context) -> Result<()> {
    let (is_from_generic, space) = (cx.take("to"), require_space(cx)?);
    cx.take_type(&[U64])?;
    let [result, source] = cx.operands()?;
    if !is_from_generic {
        // A register here holds a kernel's parameter address even in a device function.
        let (home, address) = cx.pointer(source, Space::Generic)?;
        return cx.write(result, to_generic(if home == Space::Generic { space } else { home }, address));
    }
    let address = generic_pointer(cx, source)?;
    cx.write(
        result,
        if space.is_window() { cx.b.op(Op::FromGeneric(space), &[address], Type::I64) } else { address },
    )
}

pub fn isspacep(cx: &Context) -> Result<()> {
    let space = require_space(cx)?;
    let [result, address] = cx.operands()?;
    let address = generic_pointer(cx, address)?;
    let in_window = |space| cx.b.op(Op::InSpace(space), &[address], Type::Bool);
    // Constant memory has no window of its own: it is just the module's constant variables.
    let is_constant = || {
        cx.symbols.constants().into_iter().fold(cx.b.bool(false), |found, (id, size)| {
            found | (address - cx.b.op(Op::GlobalAddress(id), &[], Type::I64)).lt_u(size as i64)
        })
    };
    let is_inside = match space {
        Space::Const => is_constant(),
        Space::Global => !(in_window(Space::Shared) | in_window(Space::Local) | is_constant()),
        _ => in_window(space),
    };
    cx.write(result, is_inside)
}
