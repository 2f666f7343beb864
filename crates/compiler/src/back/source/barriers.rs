//! Finds the barriers across which threads may pass data in device memory.

use std::ops::Range;

use anywarp_ir::{Block, Exit, GlobalId, Inst, Op, Stmt, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Source;
use super::arrays::uses_gpu_address;

/// For each `Barrier` and `WarpSync` of the kernel, in order: whether it must order device memory.
pub fn order_device_memory(source: &Source) -> Vec<bool> {
    let mut walk = Walk::default();
    walk.block(&source.shader.kernel().body, None);

    // Memory that can overlap has one entry, under `None`.
    let mut spans: FxHashMap<Option<GlobalId>, Spans> = FxHashMap::default();
    let mut barriers = Vec::new();
    for (index, &(inst, outer_loop)) in walk.insts.iter().enumerate() {
        let span = outer_loop.map_or(index..index + 1, |it| walk.loops[it].clone());
        let array = inst.op.array().map(|id| source.arrays.canonical(id));
        let memory = match (inst.op, array.map(|id| &source.arrays.all[&id])) {
            (Op::Barrier | Op::WarpSync, _) => {
                barriers.push(span);
                continue;
            }
            (Op::Call(callee), _) if !source.pure.contains(&callee) => {
                return vec![true; walk.insts.len()];
            }
            (Op::Read(access), _) if source.shader.is_unchanging(access.array) => continue,
            (_, Some(it)) if it.is_pointer() && source.arrays.may_overlap => None,
            (_, Some(it)) if it.origin.is_device_memory() => array,
            (op, None) if uses_gpu_address(op) => None,
            _ => continue,
        };
        let is_read = matches!(inst.op, Op::Read(_) | Op::Load(_));
        let has_arrived = inst.results.iter().all(|value| walk.stored.contains(value));
        spans.entry(memory).or_default().add(span, is_read, has_arrived);
    }
    barriers.iter().map(|barrier| spans.values().any(|it| it.conflict_across(barrier))).collect()
}

#[derive(Default)]
struct Spans {
    first_write: Option<usize>,
    first_pending_read: Option<usize>,
    end_of_writes: usize,
    end: usize,
}

impl Spans {
    fn add(&mut self, span: Range<usize>, is_read: bool, has_arrived: bool) {
        self.end = self.end.max(span.end);
        if !is_read {
            self.first_write.get_or_insert(span.start);
            self.end_of_writes = self.end_of_writes.max(span.end);
        } else if !has_arrived {
            self.first_pending_read.get_or_insert(span.start);
        }
    }

    fn conflict_across(&self, barrier: &Range<usize>) -> bool {
        let precedes = |first: Option<usize>| first.is_some_and(|it| it < barrier.end);
        precedes(self.first_write) && self.end > barrier.start
            || precedes(self.first_pending_read) && self.end_of_writes > barrier.start
    }
}

#[derive(Default)]
struct Walk<'a> {
    /// Each with its outermost loop.
    insts: Vec<(&'a Inst, Option<usize>)>,
    loops: Vec<Range<usize>>,
    /// What each value since the last barrier is computed from.
    inputs: FxHashMap<Value, Values>,
    /// Values that go into a store before the next barrier, which no later write can then change.
    stored: FxHashSet<Value>,
}

impl<'a> Walk<'a> {
    fn block(&mut self, block: &'a Block, outer_loop: Option<usize>) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(inst) => self.inst(inst, outer_loop),
                Stmt::Loop(it) if outer_loop.is_none() => {
                    let start = self.insts.len();
                    self.block(&it.body, Some(self.loops.len()));
                    self.loops.push(start..self.insts.len());
                }
                _ => {
                    for inner in stmt.blocks() {
                        self.block(inner, outer_loop);
                        if let Exit::Break(label, args) = &inner.exit
                            && Some(*label) == stmt.label()
                        {
                            for (&result, &arg) in stmt.results().iter().zip(args) {
                                self.inputs.entry(result).or_default().push(arg);
                            }
                        }
                    }
                }
            }
        }
    }

    fn inst(&mut self, inst: &'a Inst, outer_loop: Option<usize>) {
        self.insts.push((inst, outer_loop));
        match inst.op {
            Op::Barrier | Op::WarpSync => self.inputs = FxHashMap::default(),
            Op::Write(_) => {
                let mut pending = inst.args.to_vec();
                while let Some(value) = pending.pop() {
                    if let Some(inputs) = self.inputs.remove(&value) {
                        self.stored.insert(value);
                        pending.extend(inputs);
                    }
                }
            }
            _ => self.inputs.extend(inst.results.iter().map(|&result| (result, inst.args.clone()))),
        }
    }
}
