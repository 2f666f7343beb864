//! Rewrites the operations that PTX lacks for bool, narrow types and bfloat16 into ones that it has.

use anywarp_ir::Type::{BF16, Bool, F16, F32, I8, I16, I32, I64};
use anywarp_ir::{
    Access, AtomicOp, BinaryOp, Builder, CompareOp, ConvertOp, Exit, Expr, Function, Inst, Op, Space, Type,
    UnaryOp, Values,
};

use super::arithmetic::{approximation, binary_name, compare_name};
use crate::passes::rewrite::rewrite;
use crate::passes::widen_narrow_floats_unless;

/// Whether PTX has an instruction for a math function or a directed rounding.
pub fn needs_no_expansion(function: &Function, inst: &Inst) -> bool {
    let (from, to) = (function.type_of(inst.args[0]), function.type_of(inst.results[0]));
    match inst.op {
        Op::Math(math) => approximation(math, to).is_some(),
        _ => from.bits() >= 32 && to != BF16,
    }
}

pub fn legalize(function: &mut Function) {
    widen_narrow_floats_unless(function, |op, args, ty| match op {
        Op::Fma | Op::Binary(BinaryOp::FMin | BinaryOp::FMax) => true,
        Op::Binary(BinaryOp::FAdd | BinaryOp::FSub | BinaryOp::FMul) | Op::Atomic(..) => ty == F16,
        Op::Convert(ConvertOp::FloatToFloat) => args[0].ty() == F32,
        _ => false,
    });
    // A replacement may itself need replacing.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        rewrite(function, |b, inst, args| {
            let results: Vec<Type> = inst.results.iter().map(|&result| b.expr(result).ty()).collect();
            replacement(b, inst.op, args, &results).inspect(|_| changed = true)
        });
    }
}

/// The results of an equivalent sequence, or `None` where the instruction is fine as it is.
fn replacement<'b>(b: &'b Builder, op: Op, args: &[Expr<'b>], results: &[Type]) -> Option<Vec<Expr<'b>>> {
    let result = match (op, args, results) {
        (Op::Load(_), _, [Bool, ..]) => {
            return Some(b.inst(op, args, &vec![I8; results.len()]).into_iter().map(|it| it.ne(0)).collect());
        }
        (Op::Store(_), [address, elements @ ..], _) if elements[0].ty() == Bool => {
            let bytes = elements.iter().map(|it| it.cast_u(I8));
            return Some(b.inst(op, &[*address].into_iter().chain(bytes).collect::<Vec<_>>(), &[]));
        }
        (Op::Unary(op), &[a], _) => unary(op, a)?,
        (Op::Binary(op), &[x, y], _) => binary(op, x, y)?,
        (Op::Compare(op), &[x, y], _) => compare(op, x, y)?,
        (Op::Select, &[condition, x, y], [Bool]) => (condition & x) | (!condition & y),
        (Op::Convert(op), &[a], &[to]) => convert(op, a, to)?,
        (Op::Atomic(op, space), [address, operands @ ..], &[ty]) if !has_atomic(op, space, ty) => {
            atomic(op, space, *address, operands)
        }
        _ => return None,
    };
    Some(vec![result])
}

fn is_narrow(ty: Type) -> bool {
    matches!(ty, I8 | I16)
}

/// The same number in 32 bits or more; `kind` is `s` for a signed integer.
fn widen(a: Expr, kind: char) -> Expr {
    match a.ty() {
        I8 | I16 if kind == 's' => a.cast(I32),
        Bool | I8 | I16 => a.cast_u(I32),
        _ => a,
    }
}

fn unary(op: UnaryOp, a: Expr) -> Option<Expr> {
    let ty = a.ty();
    let unused = 32 - i64::from(ty.bits());
    is_narrow(ty).then(|| match op {
        UnaryOp::LeadingZeros => (widen(a, 'u').unary(op) - unused).cast(ty),
        UnaryOp::ReverseBits => (widen(a, 'u').unary(op) >> unused).cast(ty),
        _ => widen(a, if op == UnaryOp::Abs { 's' } else { 'u' }).unary(op).cast(ty),
    })
}

fn binary<'b>(op: BinaryOp, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
    use BinaryOp::*;
    let (ty, bits) = (x.ty(), i64::from(x.ty().bits()));
    let wide = |a| widen(a, binary_name(op).1);
    Some(match op {
        _ if !is_narrow(ty) => return None,
        MulHighS | MulHighU => ((wide(x) * wide(y)) >> bits).cast(ty),
        Shl | ShrS | ShrU => wide(x).binary(op, wide(y) & (bits - 1)).cast(ty),
        _ => wide(x).binary(op, wide(y)).cast(ty),
    })
}

fn compare<'b>(op: CompareOp, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
    let wide = |a| widen(a, compare_name(op).1);
    matches!(x.ty(), Bool | I8).then(|| wide(x).compare(op, wide(y)))
}

fn convert(op: ConvertOp, a: Expr, to: Type) -> Option<Expr> {
    use ConvertOp::*;
    let (b, from) = (a.builder(), a.ty());
    Some(match op {
        ZeroExtend | SignExtend if from == Bool => {
            a.select(b.int(to, if op == ZeroExtend { 1 } else { -1 }), 0)
        }
        SignedToFloat if from.bits() < 32 => widen(a, 's').cast(to),
        UnsignedToFloat if from.bits() < 32 => widen(a, 'u').cast_u(to),
        FloatToSigned if is_narrow(to) => {
            let most = i64::MAX >> (64 - to.bits());
            a.cast(I32).min(most).max(-most - 1).cast(to)
        }
        FloatToUnsigned if is_narrow(to) => {
            a.cast_u(I32).binary(BinaryOp::MinU, to.truncate(u64::MAX) as i64).cast(to)
        }
        _ => return None,
    })
}

fn has_atomic(op: AtomicOp, space: Space, ty: Type) -> bool {
    space != Space::Local
        && match op {
            AtomicOp::FAdd => true,
            AtomicOp::CompareExchange => ty != I8,
            AtomicOp::Increment | AtomicOp::Decrement => ty == I32,
            _ => ty.bits() >= 32,
        }
}

fn atomic<'b>(op: AtomicOp, space: Space, address: Expr<'b>, operands: &[Expr<'b>]) -> Expr<'b> {
    let (b, ty) = (address.builder(), operands[0].ty());
    if space == Space::Local {
        let old = b.load(space, address, ty);
        b.store(space, address, updated(op, old, operands));
        return old;
    }
    // Swaps the word that holds the element until no other thread has come between.
    let word_type = if ty.bits() == 64 { I64 } else { I32 };
    let (word_address, shift) = (address & -4, (address & 3).cast(word_type) * 8);
    let element = |word: Expr<'b>| (word >> shift).cast(ty.as_int()).bitcast(ty);
    let seen = b.var(b.load(Access { space, volatile: true }, word_address, word_type));
    b.loop_(|label| {
        let word = b.get(seen);
        let old = element(word);
        let change = (old.to_bits() ^ updated(op, old, operands).to_bits()).cast_u(word_type) << shift;
        let swap = Op::Atomic(AtomicOp::CompareExchange, space);
        let found = b.op(swap, &[word_address, word, word ^ change], word_type);
        b.set(seen, found);
        b.exit_if(found.eq(word), Exit::Break(label, Values::new()));
    });
    element(b.get(seen))
}

/// What an atomic operation leaves in memory.
fn updated<'b>(op: AtomicOp, old: Expr<'b>, operands: &[Expr<'b>]) -> Expr<'b> {
    let operand = operands[0];
    match op {
        AtomicOp::Add | AtomicOp::FAdd => old + operand,
        AtomicOp::MinS => old.min(operand),
        AtomicOp::MaxS => old.max(operand),
        AtomicOp::MinU => old.binary(BinaryOp::MinU, operand),
        AtomicOp::MaxU => old.binary(BinaryOp::MaxU, operand),
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::Exchange => operand,
        AtomicOp::CompareExchange => old.eq(operand).select(operands[1], old),
        AtomicOp::Increment => old.lt_u(operand).select(old + 1, 0),
        AtomicOp::Decrement => (old.eq(0) | old.gt_u(operand)).select(operand, old - 1),
    }
}
