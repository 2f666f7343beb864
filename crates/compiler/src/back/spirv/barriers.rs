//! Finds the barriers that must order device memory. That is slow on some GPUs, and most need not.
//!
//! One must if an access follows a write, or if a write follows a read that may still be under way.
//! A read is over by the next barrier if nothing that depends on it is used after that barrier.

use anywarp_ir::{Block, Exit, FunctionId, Inst, Label, Op, Space, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shader::{Origin, Shader};

/// What instructions do to device memory.
#[derive(Clone, Copy, Default)]
struct Traffic {
    reads: usize,
    /// Also fences and volatile reads, by which a thread learns of others' writes.
    writes: usize,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Traffic) {
        self.reads += other.reads;
        self.writes += other.writes;
    }
}

fn is_barrier(inst: &Inst) -> bool {
    matches!(inst.op, Op::Barrier | Op::WarpSync)
}

/// Instructions are known by their address.
pub fn ordering_device_memory(shader: &Shader) -> FxHashSet<*const Inst> {
    let body = &shader.kernel().body;
    let lasting = Lifetimes::outliving_a_barrier(shader);
    let mut walk = Walk { shader, lasting, busy_functions: FxHashSet::default(), state: State::default() };
    for id in shader.functions() {
        let mut traffic = Traffic::default();
        shader.module.functions[id.index()].body.for_each_inst(&mut |inst| traffic += walk.traffic(inst));
        if traffic.reads + traffic.writes > 0 {
            walk.busy_functions.insert(id);
        }
        walk.state.ahead = traffic;
    }
    walk.block(body, Traffic::default(), false);
    walk.state.found
}

struct Walk<'a> {
    shader: &'a Shader,
    lasting: FxHashSet<Value>,
    busy_functions: FxHashSet<FunctionId>,
    state: State,
}

#[derive(Default)]
struct State {
    /// All that can still run.
    ahead: Traffic,
    /// What is not ordered yet on the paths that leave each construct.
    leaving: FxHashMap<Label, Traffic>,
    found: FxHashSet<*const Inst>,
}

impl Walk<'_> {
    fn traffic(&self, inst: &Inst) -> Traffic {
        // The runtime buffer's users bring their own fences.
        let counts = |array| {
            let origin = self.shader.origin(array);
            origin.is_device_memory() && origin != Origin::Runtime && !self.shader.is_unchanging(array)
        };
        let is_write = match inst.op {
            Op::Load(access) if access.space != Space::Param => access.volatile,
            Op::Read(access) if counts(access.array) => access.volatile,
            Op::Store(_) | Op::Atomic(..) | Op::Fence(_) => true,
            Op::Call(callee) if self.busy_functions.contains(&callee) => true,
            op if op.array().is_some_and(counts) => true,
            _ => return Traffic::default(),
        };
        Traffic { reads: usize::from(!is_write), writes: usize::from(is_write) }
    }

    /// What a later barrier may have to order.
    fn unfinished(&self, inst: &Inst) -> Traffic {
        let (traffic, lasts) = (self.traffic(inst), inst.results.iter().any(|it| self.lasting.contains(it)));
        Traffic { reads: traffic.reads * usize::from(lasts), ..traffic }
    }

    fn block(&mut self, block: &Block, mut behind: Traffic, in_loop: bool) {
        for stmt in &block.stmts {
            let is_loop = matches!(stmt, Stmt::Loop(_));
            match stmt {
                Stmt::Inst(inst) if is_barrier(inst) => {
                    let Traffic { reads, writes } = self.state.ahead;
                    if (behind.writes > 0 && reads + writes > 0) || (behind.reads > 0 && writes > 0) {
                        self.state.found.insert(inst);
                        if inst.op == Op::Barrier {
                            behind = Traffic::default();
                        }
                    }
                }
                Stmt::Inst(inst) => behind += self.unfinished(inst),
                _ => {
                    if is_loop {
                        stmt.for_each_inst(&mut |inst| behind += self.unfinished(inst));
                    }
                    stmt.blocks().for_each(|inner| self.block(inner, behind, in_loop || is_loop));
                    behind =
                        stmt.label().and_then(|label| self.state.leaving.remove(&label)).unwrap_or_default();
                }
            }
            if !in_loop && matches!(stmt, Stmt::Inst(_) | Stmt::Loop(_)) {
                stmt.for_each_inst(&mut |inst| {
                    let passed = self.traffic(inst);
                    self.state.ahead.reads -= passed.reads;
                    self.state.ahead.writes -= passed.writes;
                });
            }
        }
        if let Exit::Break(label, _) = block.exit {
            // Only whether each is zero matters, and sums would double at every branch.
            *self.state.leaving.entry(label).or_default() +=
                Traffic { reads: behind.reads.min(1), writes: behind.writes.min(1) };
        }
    }
}

/// Divides the kernel into periods, so that values of one period are never separated by a barrier.
#[derive(Default)]
struct Lifetimes<'a> {
    period: u32,
    born: FxHashMap<Value, u32>,
    sources: FxHashMap<Value, Vec<Value>>,
    constructs: FxHashMap<Label, &'a Stmt>,
    lasting: Vec<Value>,
}

impl<'a> Lifetimes<'a> {
    /// The values that are used after a barrier, and all that they are computed from.
    fn outliving_a_barrier(shader: &'a Shader) -> FxHashSet<Value> {
        let mut it = Lifetimes::default();
        it.block(shader, &shader.kernel().body);
        let mut found = FxHashSet::default();
        while let Some(value) = it.lasting.pop() {
            if found.insert(value) {
                it.lasting.extend(it.sources.remove(&value).unwrap_or_default());
            }
        }
        found
    }

    fn note_uses(&mut self, values: &[Value]) {
        self.lasting.extend(values.iter().filter(|value| self.born.get(value) != Some(&self.period)));
    }

    fn flow(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.sources.entry(to).or_default().push(from));
    }

    fn block(&mut self, shader: &Shader, block: &'a Block) {
        for stmt in &block.stmts {
            self.note_uses(stmt.args());
            match stmt {
                Stmt::Inst(inst) if is_barrier(inst) => self.period += 1,
                Stmt::Inst(inst) if inst.op.array().is_some_and(|it| shader.origin(it) == Origin::Local) => {
                    self.lasting.extend(&inst.args);
                }
                Stmt::Loop(it) => {
                    stmt.for_each_inst(&mut |inst| self.period += u32::from(is_barrier(inst)));
                    self.born.extend(it.params.iter().map(|&param| (param, self.period)));
                    self.flow(&it.inits, &it.params);
                }
                _ => {}
            }
            self.constructs.extend(stmt.label().map(|label| (label, stmt)));
            stmt.blocks().for_each(|inner| self.block(shader, inner));
            for &result in stmt.results() {
                self.born.insert(result, self.period);
                self.sources.entry(result).or_default().extend(stmt.args());
            }
        }
        self.note_uses(block.exit.args());
        match &block.exit {
            Exit::Break(label, args) => self.flow(args, self.constructs[label].results()),
            Exit::Continue(label, args) => {
                if let Stmt::Loop(it) = self.constructs[label] {
                    self.flow(args, &it.params);
                }
            }
            Exit::Return(_) | Exit::Unreachable => {}
        }
    }
}
