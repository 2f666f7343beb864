//! Control flow with arbitrary jumps, as front ends find it, and its conversion to structured form.

pub(crate) mod graph;
mod loops;
mod nest;

use anywarp_ir::{Function, Stmt, Value, Values};

/// How deeply constructs may nest. Passes recurse over the nesting, so this bounds their stacks.
pub const MAX_NESTING: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("control flow nests more than {MAX_NESTING} levels deep")]
pub struct TooDeep;

/// Makes `cfg` the body of `function`, without copying any code.
///
/// Threads that part at a branch meet again at the first block that several paths reach, and
/// threads that leave a loop wait for those still in it.
pub fn structurize(function: &mut Function, mut cfg: Cfg) -> Result<(), TooDeep> {
    let entry = cfg.add_block(Vec::new(), Jump::To(0));
    graph::skip_empty_blocks(&mut cfg, entry);
    let forest = loops::find(function, &mut cfg, entry)?;
    function.body = nest::nest(function, cfg, entry, &forest)?;
    Ok(())
}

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

impl Cfg {
    fn add_block(&mut self, stmts: Vec<Stmt>, jump: Jump) -> usize {
        self.blocks.push(BasicBlock { stmts, jump });
        self.blocks.len() - 1
    }

    fn successors(&self, block: usize) -> impl Iterator<Item = usize> + use<> {
        let targets = match self.blocks[block].jump {
            Jump::To(target) => [Some(target), None],
            Jump::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Jump::Return(_) | Jump::Unreachable => [None, None],
        };
        targets.into_iter().flatten()
    }
}

impl Jump {
    fn retarget(&mut self, mut map: impl FnMut(usize) -> usize) {
        match self {
            Jump::To(target) => *target = map(*target),
            Jump::Branch { then, otherwise, .. } => {
                (*then, *otherwise) = (map(*then), map(*otherwise));
                if then == otherwise {
                    *self = Jump::To(*then);
                }
            }
            Jump::Return(_) | Jump::Unreachable => {}
        }
    }
}
