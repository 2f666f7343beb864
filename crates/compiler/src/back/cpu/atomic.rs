//! Atomic operations and fences.
//!
//! One operating-system thread runs a whole block, so shared memory needs no real atomics.

use anywarp_ir::{AtomicOp, FenceScope, Inst, Space, Type};

use super::arithmetic::binary;
use super::emitter::Emitter;
use super::llvm::{BOOL, I32, Ty, Val, Writer};

pub fn fence(w: &Writer, scope: FenceScope) -> Vec<Val> {
    w.line(if scope == FenceScope::Block {
        "fence syncscope(\"singlethread\") seq_cst"
    } else {
        "fence seq_cst"
    });
    Vec::new()
}

impl Emitter<'_> {
    pub fn atomic(&self, inst: &Inst, op: AtomicOp, space: Space) -> Vec<Val> {
        let (w, is_private) = (self.w, space.is_window());
        let ty = Ty::new(self.function.type_of(inst.results[0]), self.lanes());
        let results = if self.is_used[inst.results[0].index()] { vec![ty] } else { Vec::new() };
        let wants_old = !results.is_empty();
        let operands = inst.args[1..].iter().map(|&operand| self.operand(operand));
        let operands: Vec<Val> = operands.collect();
        let name = format!("atomic.{op}.{is_private}.{wants_old}");

        self.with_place(&self.address(inst.args[0], space), |place, _| {
            if let Some(address) = place.uniform_address().filter(|_| self.lanes() > 1) {
                let args = [&[self.mask, address], &operands[..]].concat();
                return w.helper(&name, "", &args, &results, |w, args| {
                    one_address(w, op, is_private, wants_old, args[0], args[1], &args[2..])
                        .into_iter()
                        .collect()
                });
            }
            let (base, index, scale) = place.indexed(w);
            let args = [&[self.mask, base, index], &operands[..]].concat();
            w.helper(&format!("{name}.{scale}"), "", &args, &results, |w, args| {
                let old = w.each_lane(args[0], &args[2..], |_, inputs| {
                    let address =
                        w.add(args[1], w.with_int("mul", w.resize(inputs[0], Type::I64, true), scale));
                    Some(one_lane(w, op, is_private, address, &inputs[1..])).filter(|_| wants_old)
                });
                old.into_iter().collect()
            })
        })
    }
}

/// The value that `op` leaves in memory.
fn combine(w: &Writer, op: AtomicOp, old: Val, operands: &[Val]) -> Val {
    let (operand, zero) = (operands[0], old.ty.int(0));
    match op {
        AtomicOp::CompareExchange => w.select(w.compare("eq", old, operand), operands[1], old),
        AtomicOp::Increment => w.select(w.compare("uge", old, operand), zero, w.with_int("add", old, 1)),
        AtomicOp::Decrement => {
            let wraps = w.binary("or", w.compare("eq", old, zero), w.compare("ugt", old, operand));
            w.select(wraps, operand, w.with_int("add", old, -1))
        }
        // An exchange leaves the operand as it is.
        _ => op.binary().map_or(operand, |plain| binary(w, plain, old, operand)),
    }
}

/// Replaces the value at `address` by what `update` makes of it, and gives the old one.
///
/// Orderings are stronger than CUDA's relaxed ones: programs lean on what its hardware does.
fn modify(w: &Writer, is_private: bool, ty: Ty, address: Val, update: impl FnOnce(Val) -> Val) -> Val {
    if is_private {
        let old = w.load(ty, address);
        w.store(update(old), address);
        return old;
    }
    let (int, pointer, retry) = (ty.of(ty.element.as_int()), w.pointer(address), w.mark());
    w.jump(retry);
    w.enter(retry);
    let expected = w.def(int, format_args!("load atomic {int}, {pointer} acquire, align {}", int.bytes()));
    let old = w.cast("bitcast", expected, ty.element);
    let new = w.cast("bitcast", update(old), int.element);
    let swap = || {
        let outcome = w.temporary(format_args!("cmpxchg weak {pointer}, {expected}, {new} acq_rel acquire"));
        vec![w.def(BOOL, format_args!("extractvalue {{{int}, i1}} {outcome}, 1"))]
    };
    // Writing the same value back would only take the cache line from the other cores.
    let is_done = w.choose(w.compare("eq", new, expected), || vec![BOOL.int(1)], swap)[0];
    w.proceed_if(is_done, retry);
    old
}

fn one_lane(w: &Writer, op: AtomicOp, is_private: bool, address: Val, operands: &[Val]) -> Val {
    let operand = operands[0];
    if op == AtomicOp::Add && !is_private {
        return w.def(operand.ty, format_args!("atomicrmw add {}, {operand} acq_rel", w.pointer(address)));
    }
    modify(w, is_private, operand.ty, address, |old| combine(w, op, old, operands))
}

/// All lanes' operations on one location, as a single change of memory.
fn one_address(
    w: &Writer,
    op: AtomicOp,
    is_private: bool,
    wants_old: bool,
    mask: Val,
    address: Val,
    operands: &[Val],
) -> Option<Val> {
    let ty = I32.of(operands[0].ty.element);
    if op == AtomicOp::Add && !wants_old {
        let addends = w.splat(operands[0], mask.ty.lanes);
        one_lane(w, op, is_private, address, &[w.reduce("add", w.select(mask, addends, addends.ty.int(0)))]);
        return None;
    }
    let mut olds = None;
    modify(w, is_private, ty, address, |first| {
        let running = w.slot(ty);
        w.set(running, first);
        olds = w.each_lane(mask, operands, |_, operands| {
            let old = w.get(running);
            w.set(running, combine(w, op, old, operands));
            wants_old.then_some(old)
        });
        w.get(running)
    });
    olds
}
