//! Control flow with arbitrary jumps, as front ends find it, and its conversion to structured form.

use anywarp_ir::{Stmt, Value, Values};

/// A function body as basic blocks. Block 0 is the entry.
///
/// A value is visible only in the block that defines it; variables carry data between blocks.
#[derive(Clone, Debug, Default)]
pub struct Cfg {
    pub blocks: Vec<BasicBlock>,
}

#[derive(Clone, Debug)]
pub struct BasicBlock {
    /// May hold constructs, as long as no exit inside them leaves the statement.
    pub stmts: Vec<Stmt>,
    pub jump: Jump,
}

/// Targets are indices into [`Cfg::blocks`].
#[derive(Clone, Debug)]
pub enum Jump {
    To(usize),
    Branch { condition: Value, then: usize, otherwise: usize },
    Return(Values),
    Unreachable,
}
