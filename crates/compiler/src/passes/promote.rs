//! Replaces variables by values, adding results to constructs and parameters to loops.

use std::rc::Rc;

use anywarp_ir::{Block, Exit, Function, Inst, Label, Op, Stmt, Value, Values, Var};
use rustc_hash::{FxHashMap, FxHashSet};

type VarSet = Rc<FxHashSet<Var>>;

pub fn promote(function: &mut Function) {
    if function.var_types.is_empty() {
        return;
    }
    let mut body = std::mem::take(&mut function.body);
    let labels = function.label_count as usize;
    let mut live =
        Liveness { after: vec![VarSet::default(); labels], at_head: vec![VarSet::default(); labels] };
    // The first walk sees no back edges; the second knows what each loop reads.
    live.block(&body, &VarSet::default());
    live.block(&body, &VarSet::default());

    let mut writes = Writes {
        positions: vec![Vec::new(); function.var_types.len()],
        spans: vec![(0, 0); labels],
        clock: 0,
    };
    writes.block(&body);

    let mut renamer = Renamer {
        current: vec![None; function.var_types.len()],
        undo: Vec::new(),
        aliases: FxHashMap::default(),
        zeros: Vec::new(),
        carried_out: vec![Vec::new(); labels],
        carried_round: vec![Vec::new(); labels],
        function,
        live,
        writes,
    };
    renamer.block(&mut body);
    body.stmts.splice(0..0, renamer.zeros);
    function.body = body;
    function.var_types.clear();
}

/// The variables that may be read before they are next written, by label.
struct Liveness {
    after: Vec<VarSet>,
    at_head: Vec<VarSet>,
}

fn union(a: VarSet, b: VarSet) -> VarSet {
    let (mut large, small) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    if !Rc::ptr_eq(&large, &small) && !small.is_subset(&large) {
        Rc::make_mut(&mut large).extend(small.iter());
    }
    large
}

impl Liveness {
    fn block(&mut self, block: &Block, outer_head: &VarSet) -> VarSet {
        let mut live = match &block.exit {
            Exit::Break(label, _) => self.after[label.index()].clone(),
            Exit::Continue(label, _) => self.at_head[label.index()].clone(),
            Exit::Return(_) | Exit::Unreachable => VarSet::default(),
        };
        for stmt in block.stmts.iter().rev() {
            match stmt {
                Stmt::Inst(inst) => match inst.op {
                    Op::Get(var) if !live.contains(&var) => _ = Rc::make_mut(&mut live).insert(var),
                    Op::Set(var) if live.contains(&var) => _ = Rc::make_mut(&mut live).remove(&var),
                    _ => {}
                },
                Stmt::Loop(it) => {
                    let index = it.label.index();
                    self.after[index] = live;
                    // Whatever an outer loop carries may pass through this one.
                    let head = union(self.at_head[index].clone(), outer_head.clone());
                    self.at_head[index] = head.clone();
                    live = self.block(&it.body, &head);
                    self.at_head[index] = union(head, live.clone());
                }
                Stmt::If(it) => {
                    self.after[it.label.index()] = live;
                    live = union(self.block(&it.then, outer_head), self.block(&it.otherwise, outer_head));
                }
                Stmt::Scope(it) => {
                    self.after[it.label.index()] = live;
                    live = self.block(&it.body, outer_head);
                }
            }
        }
        live
    }
}

/// Where each variable is written, and which of those places each construct covers.
struct Writes {
    positions: Vec<Vec<u32>>,
    spans: Vec<(u32, u32)>,
    clock: u32,
}

impl Writes {
    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            if let Stmt::Inst(Inst { op: Op::Set(var), .. }) = stmt {
                self.positions[var.index()].push(self.clock);
                self.clock += 1;
            } else if let Some(label) = stmt.label() {
                let start = self.clock;
                stmt.blocks().for_each(|inner| self.block(inner));
                self.spans[label.index()] = (start, self.clock);
            }
        }
    }

    fn written_in(&self, label: Label, candidates: &VarSet) -> Vec<Var> {
        let (start, end) = self.spans[label.index()];
        if start == end {
            return Vec::new();
        }
        let is_written = |var: &Var| {
            let positions = &self.positions[var.index()];
            positions.get(positions.partition_point(|&at| at < start)).is_some_and(|&at| at < end)
        };
        let mut vars: Vec<Var> = candidates.iter().copied().filter(is_written).collect();
        vars.sort_unstable();
        vars
    }
}

struct Renamer<'a> {
    function: &'a mut Function,
    live: Liveness,
    writes: Writes,
    current: Vec<Option<Value>>,
    undo: Vec<(Var, Option<Value>)>,
    aliases: FxHashMap<Value, Value>,
    /// Definitions for variables that are read before any write.
    zeros: Vec<Stmt>,
    carried_out: Vec<Vec<Var>>,
    carried_round: Vec<Vec<Var>>,
}

impl Renamer<'_> {
    fn read(&mut self, var: Var) -> Value {
        self.current[var.index()].unwrap_or_else(|| {
            let zero = self.function.new_value(self.function.var_types[var.index()]);
            let results = Values::from_elem(zero, 1);
            self.zeros.push(Stmt::Inst(Inst {
                op: Op::Const(0),
                args: Values::new(),
                results,
                location: Default::default(),
            }));
            zero
        })
    }

    fn write(&mut self, var: Var, value: Value) {
        self.undo.push((var, self.current[var.index()].replace(value)));
    }

    fn define(&mut self, vars: &[Var], values: &mut Values) {
        for &var in vars {
            let value = self.function.new_value(self.function.var_types[var.index()]);
            self.write(var, value);
            values.push(value);
        }
    }

    fn resolve(&self, args: &mut [Value]) {
        args.iter_mut().for_each(|arg| *arg = self.aliases.get(arg).copied().unwrap_or(*arg));
    }

    fn block(&mut self, block: &mut Block) {
        let mark = self.undo.len();
        block.stmts.retain_mut(|stmt| self.keeps(stmt));
        self.resolve(block.exit.args_mut());
        match &mut block.exit {
            Exit::Break(label, args) => {
                args.extend(self.carried_out[label.index()].clone().into_iter().map(|v| self.read(v)))
            }
            Exit::Continue(label, args) => {
                args.extend(self.carried_round[label.index()].clone().into_iter().map(|v| self.read(v)))
            }
            Exit::Return(_) | Exit::Unreachable => {}
        }
        for (var, value) in self.undo.drain(mark..).rev() {
            self.current[var.index()] = value;
        }
    }

    fn keeps(&mut self, stmt: &mut Stmt) -> bool {
        self.resolve(stmt.args_mut());
        if let Stmt::Inst(inst) = stmt {
            match inst.op {
                Op::Get(var) => {
                    let value = self.read(var);
                    self.aliases.insert(inst.results[0], value);
                }
                Op::Set(var) => self.write(var, inst.args[0]),
                _ => return true,
            }
            return false;
        }
        let Some(label) = stmt.label() else { return true };
        let carried_out = self.writes.written_in(label, &self.live.after[label.index()]);
        self.carried_out[label.index()] = carried_out.clone();
        if let Stmt::Loop(it) = stmt {
            let carried = self.writes.written_in(label, &self.live.at_head[label.index()]);
            it.inits.extend(carried.iter().map(|&var| self.read(var)));
            let before: Vec<_> = carried.iter().map(|var| self.current[var.index()]).collect();
            self.define(&carried, &mut it.params);
            self.carried_round[label.index()] = carried.clone();
            self.block(&mut it.body);
            carried.iter().zip(before).for_each(|(var, value)| self.current[var.index()] = value);
        } else {
            stmt.blocks_mut().for_each(|inner| self.block(inner));
        }
        self.define(&carried_out, stmt.results_mut());
        true
    }
}
