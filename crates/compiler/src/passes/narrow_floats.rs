//! Computes f16 and bf16 operations in wider types, with the same results.
//!
//! What remains of those types: moving their bits, and converting between f16 and f32.

use anywarp_ir::{
    Access, AtomicOp, BinaryOp, Builder, ConvertOp, Exit, Expr, Function, Op, Space, Type, UnaryOp, Values,
};

use super::rewrite::rewrite;

/// The NaN that NVIDIA's GPUs produce in both types.
const NAN: i64 = 0x7fff;
const SIGN: i64 = 0x8000;

pub fn widen_narrow_floats(function: &mut Function) {
    widen_narrow_floats_unless(function, |_, _, _| false);
}

/// Keeps the instructions for which `is_native` holds, given their arguments and result type.
pub fn widen_narrow_floats_unless(function: &mut Function, is_native: impl Fn(Op, &[Expr], Type) -> bool) {
    rewrite(function, |b, inst, args| {
        let ty = b.expr(*inst.results.first()?).ty();
        if (!is_narrow(ty) && !args.iter().any(|arg| is_narrow(arg.ty()))) || is_native(inst.op, args, ty) {
            return None;
        }
        let widened = || args.iter().map(|&arg| widen(arg)).collect::<Vec<_>>();
        let result = match (inst.op, args) {
            (Op::Unary(UnaryOp::FNeg), &[a]) => (a.to_bits() ^ SIGN).bitcast(ty),
            (Op::Unary(UnaryOp::FAbs), &[a]) => (a.to_bits() & !SIGN).bitcast(ty),
            (Op::Binary(BinaryOp::CopySign), &[a, sign]) => {
                (a.to_bits() & !SIGN | sign.to_bits() & SIGN).bitcast(ty)
            }
            // f32 has more than twice the digits, so rounding twice is harmless.
            (Op::Unary(_) | Op::Binary(_), _) => narrow(b.op(inst.op, &widened(), Type::F32), ty),
            (Op::Compare(_), _) => b.op(inst.op, &widened(), ty),
            (Op::Fma, _) => fma(&widened(), ty),
            (Op::Convert(ConvertOp::Bitcast), _) => return None,
            (Op::Convert(op), &[a]) => convert(op, a, ty),
            (Op::Atomic(AtomicOp::FAdd, space), &[address, addend]) => atomic_add(b, space, address, addend),
            _ => return None,
        };
        Some(vec![result])
    });
}

fn is_narrow(ty: Type) -> bool {
    matches!(ty, Type::F16 | Type::BF16)
}

fn widen(x: Expr) -> Expr {
    match x.ty() {
        Type::BF16 => (x.to_bits().cast_u(Type::I32) << 16).bitcast(Type::F32),
        _ => x.cast(Type::F32),
    }
}

/// Rounds an f32 or f64 once.
fn narrow(x: Expr, ty: Type) -> Expr {
    let x = if x.ty() == Type::F64 {
        let near = x.cast(Type::F32);
        round_to_odd(near, x - near.cast(Type::F64))
    } else {
        x
    };
    let bits = match ty {
        Type::BF16 => ((x.to_bits() + 0x7fff + (x.to_bits() >> 16 & 1)) >> 16).cast(Type::I16),
        _ => x.cast(ty).to_bits(),
    };
    x.is_nan().select(bits.constant(NAN), bits).bitcast(ty)
}

/// Moves an inexact result to its odd neighbour, so that a second rounding meets no false tie.
fn round_to_odd<'b>(near: Expr<'b>, error: Expr<'b>) -> Expr<'b> {
    let bits = near.to_bits();
    let (below, above) = (error.lt(0.0), error.gt(0.0));
    let overshot = bits.lt(0).select(above, below);
    (below | above).select((bits - overshot.cast_u(bits.ty())) | 1, bits).bitcast(near.ty())
}

fn fma<'b>(args: &[Expr<'b>], ty: Type) -> Expr<'b> {
    // The product must be exact, and bf16's range leaves no room for that in f32.
    let wide = if ty == Type::BF16 { Type::F64 } else { Type::F32 };
    let (product, addend) = (args[0].cast(wide) * args[1].cast(wide), args[2].cast(wide));
    let sum = product + addend;
    let from_addend = sum - product;
    narrow(round_to_odd(sum, (product - (sum - from_addend)) + (addend - from_addend)), ty)
}

fn convert(op: ConvertOp, x: Expr, ty: Type) -> Expr {
    let x = if is_narrow(x.ty()) { widen(x) } else { x };
    if !is_narrow(ty) {
        return x.convert(op, ty);
    }
    let exact = match x.ty() {
        Type::F32 | Type::F64 => x,
        Type::I64 => {
            // The bits that f64 cannot hold matter only by being non-zero.
            let is_large = x.convert(op, Type::F32).abs().ge(2f64.powi(52));
            is_large.select((x | ((x & 0x7ff) + 0x7ff)) & !0x7ff, x).convert(op, Type::F64)
        }
        // f16 overflows long before f32 runs out of digits.
        Type::I32 if ty == Type::BF16 => x.convert(op, Type::F64),
        _ => x.convert(op, Type::F32),
    };
    narrow(exact, ty)
}

fn atomic_add<'b>(b: &'b Builder, space: Space, address: Expr<'b>, addend: Expr<'b>) -> Expr<'b> {
    let ty = addend.ty();
    let old = b.var(b.load(Access { space, volatile: true }, address, Type::I16));
    b.loop_(|label| {
        let expected = b.get(old);
        let sum = narrow(widen(expected.bitcast(ty)) + widen(addend), ty).to_bits();
        let found = b.op(Op::Atomic(AtomicOp::CompareExchange, space), &[address, expected, sum], Type::I16);
        b.exit_if(found.eq(expected), Exit::Break(label, Values::new()));
        b.set(old, found);
    });
    b.get(old).bitcast(ty)
}
