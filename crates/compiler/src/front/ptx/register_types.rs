//! Guesses which untyped registers hold floats.
//!
//! Either guess is correct, as reads and writes cast the bits. The right one spares a loop's
//! accumulator two casts a round, and keeps generated source readable.

use rustc_hash::{FxHashMap, FxHashSet};

use super::syntax::{Body, Instruction, Local, Name, Operand};
use super::types::PtxType;

/// Registers that are copied to each other, as a union-find forest with a vote for each tree.
#[derive(Default)]
struct Groups {
    nodes: FxHashMap<Local, usize>,
    parents: Vec<usize>,
    /// Uses as a float minus uses as an integer.
    votes: Vec<i64>,
}

impl Groups {
    fn root(&mut self, register: Local) -> usize {
        let mut node = *self.nodes.entry(register).or_insert(self.parents.len());
        if node == self.parents.len() {
            self.parents.push(node);
            self.votes.push(0);
        }
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    fn join(&mut self, a: &Operand, b: &Operand) {
        let (Some(a), Some(b)) = (register(a), register(b)) else { return };
        let (a, b) = (self.root(a), self.root(b));
        if a != b {
            self.parents[a] = b;
            self.votes[b] += self.votes[a];
        }
    }

    fn vote(&mut self, operand: &Operand, ty: PtxType) {
        if let Operand::Vector(elements) = operand {
            elements.iter().for_each(|element| self.vote(element, ty));
        } else if let Some(register) = register(operand) {
            let root = self.root(register);
            self.votes[root] += if matches!(ty, PtxType::F32 | PtxType::F64) { 1 } else { -1 };
        }
    }

    fn observe(&mut self, instruction: &Instruction) {
        let mut types = instruction.modifiers.iter().filter_map(|name| PtxType::from_name(name));
        let Some(result_type) = types.next() else { return };
        let source_type = types.next_back().unwrap_or(result_type);
        let Some((result, sources)) = instruction.operands.split_first() else { return };
        match instruction.opcode {
            "mov" | "selp" | "shfl" if result_type.is_untyped() => {
                let result = if let Operand::Pair(pair) = result { &pair[0] } else { result };
                let copied = if instruction.opcode == "selp" { 2 } else { 1 };
                sources.iter().take(copied).for_each(|source| self.join(result, source));
            }
            "ld" | "st" if result_type.is_untyped() => {}
            _ => {
                self.vote(result, result_type);
                sources.iter().for_each(|source| self.vote(source, source_type));
            }
        }
    }
}

fn register(operand: &Operand) -> Option<Local> {
    if let Operand::Name(Name { local, .. }) = operand { *local } else { None }
}

pub fn float_registers(body: &Body) -> FxHashSet<Local> {
    let mut groups = Groups::default();
    body.instructions().for_each(|instruction| groups.observe(instruction));
    let mut registers: FxHashSet<Local> = groups.nodes.keys().copied().collect();
    registers.retain(|&register| {
        let root = groups.root(register);
        groups.votes[root] > 0
    });
    registers
}
