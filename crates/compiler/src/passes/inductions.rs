//! Rewrites a pointer that a loop advances as its first value plus a running offset.
//!
//! The offset is usually the same in every thread, and the pointer keeps a visible base.

use anywarp_ir::{BinaryOp, Block, Builder, Exit, Function, Inst, Location, Loop, Op, Stmt, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

const ADD: Op = Op::Binary(BinaryOp::Add);
/// How many additions may lie between one round's pointer and the next.
const MAX_STEPS: usize = 6;

type Sums = FxHashMap<Value, [Value; 2]>;

pub fn rebase_inductions(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    let mut sums = Sums::default();
    body.for_each_inst(&mut |inst| {
        if inst.op == ADD {
            sums.insert(inst.results[0], [inst.args[0], inst.args[1]]);
        }
    });
    let b = Builder::new(std::mem::take(function));
    let zero = b.int(Type::I64, 0).value();
    let zero_stmts = b.take_stmts();
    body.for_each_block_mut(&mut |block| {
        for stmt in &mut block.stmts {
            if let Stmt::Loop(it) = stmt {
                rebase_loop(&b, it, &sums, zero);
            }
        }
    });
    body.stmts.splice(0..0, zero_stmts);
    *function = Function { body, ..b.into_function() };
}

fn rebase_loop(b: &Builder, it: &mut Loop, sums: &Sums, zero: Value) {
    let label = it.label;
    let repeats = |block: &Block| matches!(block.exit, Exit::Continue(to, _) if to == label);
    let mut pointers: Vec<usize> =
        (0..it.params.len()).filter(|&i| b.expr(it.params[i]).ty() == Type::I64).collect();
    it.body.for_each_block(&mut |block| {
        if repeats(block) {
            pointers.retain(|&i| steps(sums, it.params[i], block.exit.args()[i], MAX_STEPS).is_some());
        }
    });

    let mut definitions = Vec::new();
    let mut rebased = Vec::new();
    for index in pointers {
        let offset = b.with_function(|function| function.new_value(Type::I64));
        let pointer = std::mem::replace(&mut it.params[index], offset);
        let args = smallvec![std::mem::replace(&mut it.inits[index], zero), offset];
        definitions.push(Stmt::Inst(Inst {
            op: ADD,
            args,
            results: smallvec![pointer],
            location: Location::default(),
        }));
        rebased.push((index, pointer, offset));
    }
    it.body.stmts.splice(0..0, definitions);
    it.body.for_each_block_mut(&mut |block| {
        if repeats(block) {
            for &(index, pointer, offset) in &rebased {
                let next = &mut block.exit.args_mut()[index];
                let steps = steps(sums, pointer, *next, MAX_STEPS).unwrap_or_default();
                *next = steps.into_iter().fold(b.expr(offset), |sum, step| sum + b.expr(step)).value();
            }
            block.stmts.extend(b.take_stmts());
        }
    });
}

/// The values that are added to `start` to make `end`.
fn steps(sums: &Sums, start: Value, end: Value, limit: usize) -> Option<Vec<Value>> {
    if start == end {
        return Some(Vec::new());
    }
    let &[a, b] = sums.get(&end).filter(|_| limit > 0)?;
    [(a, b), (b, a)].into_iter().find_map(|(rest, step)| {
        let mut found = steps(sums, start, rest, limit - 1)?;
        found.push(step);
        Some(found)
    })
}
