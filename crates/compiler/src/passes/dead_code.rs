//! Removes instructions, results and loop parameters that nothing needs.

use anywarp_ir::{Block, Exit, Function, Stmt, Value, Values};

pub fn remove_dead_code(function: &mut Function) {
    let labels = function.label_count as usize;
    let mut uses = Uses {
        needs: vec![Values::new(); function.value_types.len()],
        roots: Vec::new(),
        results: vec![Values::new(); labels],
        params: vec![Values::new(); labels],
    };
    uses.block(&function.body);

    let mut live = vec![false; function.value_types.len()];
    while let Some(value) = uses.roots.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            uses.roots.extend(&uses.needs[value.index()]);
        }
    }

    let keep_feeding = |args: &mut Values, targets: &[Value]| {
        *args = args
            .iter()
            .zip(targets)
            .filter(|(_, target)| live[target.index()])
            .map(|(&arg, _)| arg)
            .collect();
    };
    function.body.for_each_block_mut(&mut |block| {
        match &mut block.exit {
            Exit::Break(label, args) => keep_feeding(args, &uses.results[label.index()]),
            Exit::Continue(label, args) => keep_feeding(args, &uses.params[label.index()]),
            Exit::Return(_) | Exit::Unreachable => {}
        }
        block.stmts.retain_mut(|stmt| {
            match stmt {
                Stmt::Inst(inst) => {
                    return inst.op.has_effect() || inst.results.iter().any(|v| live[v.index()]);
                }
                Stmt::Loop(it) => {
                    keep_feeding(&mut it.inits, &it.params);
                    it.params.retain(|param| live[param.index()]);
                }
                Stmt::If(_) | Stmt::Scope(_) => {}
            }
            stmt.results_mut().retain(|result| live[result.index()]);
            true
        });
    });
}

struct Uses {
    /// What each value is computed from.
    needs: Vec<Values>,
    roots: Vec<Value>,
    results: Vec<Values>,
    params: Vec<Values>,
}

fn feed(needs: &mut [Values], targets: &[Value], args: &[Value]) {
    targets.iter().zip(args).for_each(|(target, &arg)| needs[target.index()].push(arg));
}

impl Uses {
    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(inst) if inst.op.has_effect() => self.roots.extend(&inst.args),
                Stmt::Inst(inst) => {
                    inst.results.iter().for_each(|v| self.needs[v.index()] = inst.args.clone())
                }
                Stmt::If(it) => self.roots.push(it.condition),
                Stmt::Loop(it) => {
                    feed(&mut self.needs, &it.params, &it.inits);
                    self.params[it.label.index()] = it.params.clone();
                }
                Stmt::Scope(_) => {}
            }
            if let Some(label) = stmt.label() {
                self.results[label.index()] = stmt.results().into();
                stmt.blocks().for_each(|inner| self.block(inner));
            }
        }
        match &block.exit {
            Exit::Break(label, args) => feed(&mut self.needs, &self.results[label.index()], args),
            Exit::Continue(label, args) => feed(&mut self.needs, &self.params[label.index()], args),
            Exit::Return(args) => self.roots.extend(args),
            Exit::Unreachable => {}
        }
    }
}
