//! Finds loops that wait for another thread to change memory.
//!
//! Such a loop has to let the block's other threads run, or it would never end.

use anywarp_ir::{AtomicOp, Block, Function, Inst, Label, Op, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// For a value that another thread writes.
    Flag,
    /// For the turn to write a value.
    Lock,
}

/// The loops whose course depends on polling a location, with operands that stay the same.
///
/// A compare-and-swap retry is not among them: it tries a new value each round, and always ends.
pub fn spin_loops(function: &Function) -> FxHashMap<Label, Wait> {
    let mut zeros = FxHashSet::default();
    let mut has_polls = false;
    function.body.for_each_inst(&mut |inst| {
        if inst.op == Op::Const(0) {
            zeros.insert(inst.results[0]);
        }
        has_polls |= polls(inst, &zeros);
    });
    let mut found = FxHashMap::default();
    if has_polls {
        function.body.for_each_block(&mut |block| {
            for stmt in &block.stmts {
                if let Stmt::Loop(it) = stmt {
                    let changing = it.params.iter().copied().collect();
                    let mut scan =
                        Scan { zeros: &zeros, changing, polled: FxHashSet::default(), wait: Wait::Flag };
                    if scan.branches_on_poll(&it.body) {
                        found.insert(it.label, scan.wait);
                    }
                }
            }
        });
    }
    found
}

fn polls(inst: &Inst, zeros: &FxHashSet<Value>) -> bool {
    match inst.op {
        Op::Load(access) => access.volatile,
        // Adding anything else draws a ticket.
        Op::Atomic(AtomicOp::Add | AtomicOp::FAdd, _) => zeros.contains(&inst.args[1]),
        Op::Atomic(op, _) => !matches!(op, AtomicOp::Increment | AtomicOp::Decrement),
        _ => false,
    }
}

struct Scan<'a> {
    zeros: &'a FxHashSet<Value>,
    /// Values that depend on the loop's parameters or on a poll.
    changing: FxHashSet<Value>,
    polled: FxHashSet<Value>,
    wait: Wait,
}

impl Scan<'_> {
    fn branches_on_poll(&mut self, block: &Block) -> bool {
        block.stmts.iter().any(|stmt| {
            let changes = stmt.args().iter().any(|arg| self.changing.contains(arg));
            let mut is_polled = stmt.args().iter().any(|arg| self.polled.contains(arg));
            match stmt {
                Stmt::Inst(inst) if !changes && polls(inst, self.zeros) => {
                    is_polled = true;
                    if matches!(inst.op, Op::Atomic(op, _) if op != AtomicOp::Add) {
                        self.wait = Wait::Lock;
                    }
                }
                Stmt::If(_) if is_polled => return true,
                _ => {
                    if let Stmt::Loop(inner) = stmt {
                        self.changing.extend(&inner.params);
                    }
                    let before = self.polled.len();
                    if stmt.blocks().any(|inner| self.branches_on_poll(inner)) {
                        return true;
                    }
                    is_polled |= self.polled.len() > before;
                }
            }
            if is_polled {
                self.polled.extend(stmt.results());
            }
            if changes || is_polled {
                self.changing.extend(stmt.results());
            }
            false
        })
    }
}
