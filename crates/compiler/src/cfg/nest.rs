//! Turns a reducible graph into nested constructs by walking its dominator tree.
//!
//! A block that several jumps reach follows a construct that those jumps break out of, as in
//! Norman Ramsey's "Beyond Relooper". So does every block that a loop exits to.

use anywarp_ir::{Block, Exit, Function, If, Label, Loop, Scope, Stmt, Value, Values};

use super::graph::Order;
use super::loops::Forest;
use super::{Cfg, Jump, MAX_NESTING, TooDeep};

#[derive(Clone, Default)]
struct Node {
    /// Blocks placed after this block's branch, in order.
    after_branch: Vec<usize>,
    /// Blocks placed after the loop that this block heads, in order.
    after_loop: Vec<usize>,
    /// What to break out of to get here. `None` for a block placed at its only predecessor.
    reached_by: Option<Label>,
    loop_label: Option<Label>,
    /// How many blocks this one dominates.
    weight: usize,
}

struct Nester<'a> {
    function: &'a mut Function,
    cfg: Cfg,
    order: Order,
    nodes: Vec<Node>,
    depth: usize,
}

/// Where straight-line emission goes next.
enum Next {
    Block(usize),
    Exit(Exit),
}

/// Appends a loop or a branch to the statements.
type Construct<'c, N> = dyn FnMut(&mut N, &mut Vec<Stmt>) -> Result<Next, TooDeep> + 'c;

pub fn nest(function: &mut Function, cfg: Cfg, entry: usize, forest: &Forest) -> Result<Block, TooDeep> {
    let order = Order::new(&cfg, entry);
    let predecessors = order.forward_predecessors(&cfg);
    let dominator = order.dominators(&predecessors);
    let mut nodes = vec![Node::default(); cfg.blocks.len()];
    for &block in &order.blocks[1..] {
        let holds_block = |header: &usize| forest.around(block).any(|other| other == *header);
        if let Some(left) = forest.around(dominator[block]).take_while(|header| !holds_block(header)).last() {
            nodes[left].after_loop.push(block);
            nodes[block].reached_by = Some(function.new_label());
        } else if predecessors[block].len() > 1 {
            nodes[dominator[block]].after_branch.push(block);
            nodes[block].reached_by = Some(function.new_label());
        }
    }
    for &block in order.blocks.iter().rev() {
        nodes[dominator[block]].weight += nodes[block].weight + 1;
        if forest.is_header(block) {
            let first_exit = nodes[block].after_loop.first().and_then(|&exit| nodes[exit].reached_by);
            nodes[block].loop_label = Some(first_exit.unwrap_or_else(|| function.new_label()));
        }
    }
    Nester { function, cfg, order, nodes, depth: 0 }.block(|_, _| Ok(Next::Block(entry)))
}

impl Nester<'_> {
    /// Builds a block from `start` and everything that follows it at the same depth.
    fn block(
        &mut self,
        start: impl FnOnce(&mut Self, &mut Vec<Stmt>) -> Result<Next, TooDeep>,
    ) -> Result<Block, TooDeep> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(TooDeep);
        }
        let mut stmts = Vec::new();
        let mut next = start(self, &mut stmts)?;
        loop {
            next = match next {
                Next::Block(block) => match self.nodes[block].loop_label {
                    Some(label) => self.looped(block, label, &mut stmts)?,
                    None => self.plain(block, &mut stmts)?,
                },
                Next::Exit(exit) => {
                    self.depth -= 1;
                    return Ok(Block { stmts, exit });
                }
            };
        }
    }

    fn looped(&mut self, header: usize, label: Label, stmts: &mut Vec<Stmt>) -> Result<Next, TooDeep> {
        let followers = std::mem::take(&mut self.nodes[header].after_loop);
        self.followed_by(&followers, stmts, &mut |nester, stmts| {
            let body = nester.block(|nester, stmts| nester.plain(header, stmts))?;
            let none = Values::new;
            stmts.push(Stmt::Loop(Box::new(Loop {
                label,
                inits: none(),
                params: none(),
                body,
                results: none(),
            })));
            Ok(followers.first().map_or(Next::Exit(Exit::Unreachable), |&first| Next::Block(first)))
        })
    }

    fn plain(&mut self, block: usize, stmts: &mut Vec<Stmt>) -> Result<Next, TooDeep> {
        stmts.append(&mut self.cfg.blocks[block].stmts);
        let (condition, then, otherwise) = match self.cfg.blocks[block].jump.clone() {
            Jump::To(target) => return Ok(self.follow(block, target)),
            Jump::Return(values) => return Ok(Next::Exit(Exit::Return(values))),
            Jump::Unreachable => return Ok(Next::Exit(Exit::Unreachable)),
            Jump::Branch { condition, then, otherwise } => (condition, then, otherwise),
        };
        let followers = std::mem::take(&mut self.nodes[block].after_branch);
        self.followed_by(&followers, stmts, &mut |nester, stmts| {
            let arms = [nester.follow(block, then), nester.follow(block, otherwise)];
            match followers.first() {
                Some(&join) => nester.diamond(condition, arms, join, stmts),
                None => nester.guard(condition, arms, stmts),
            }
        })
    }

    /// Wraps `construct`, which the first follower follows, in a scope for each further one.
    fn followed_by(
        &mut self,
        followers: &[usize],
        stmts: &mut Vec<Stmt>,
        construct: &mut Construct<Self>,
    ) -> Result<Next, TooDeep> {
        let [_, .., last] = *followers else { return construct(self, stmts) };
        let inner = &followers[..followers.len() - 1];
        let body = self.block(|nester, stmts| nester.followed_by(inner, stmts, construct))?;
        stmts.push(Stmt::Scope(Box::new(Scope {
            label: self.label_before(last),
            body,
            results: Values::new(),
        })));
        Ok(Next::Block(last))
    }

    fn diamond(
        &mut self,
        condition: Value,
        arms: [Next; 2],
        join: usize,
        stmts: &mut Vec<Stmt>,
    ) -> Result<Next, TooDeep> {
        let [then, otherwise] = arms;
        let (then, otherwise) = (self.block(|_, _| Ok(then))?, self.block(|_, _| Ok(otherwise))?);
        let label = self.label_before(join);
        stmts.push(Stmt::If(Box::new(If { label, condition, then, otherwise, results: Values::new() })));
        Ok(Next::Block(join))
    }

    /// Arms that never meet: the smaller one nests, and the other carries on after it.
    fn guard(&mut self, condition: Value, arms: [Next; 2], stmts: &mut Vec<Stmt>) -> Result<Next, TooDeep> {
        let weight = |arm: &Next| match arm {
            Next::Exit(Exit::Continue(..)) => 1,
            Next::Exit(_) => 0,
            Next::Block(block) => 2 + self.nodes[*block].weight,
        };
        let nests_then = weight(&arms[0]) <= weight(&arms[1]);
        let [then, otherwise] = arms;
        let (nested, rest) = if nests_then { (then, otherwise) } else { (otherwise, then) };
        let label = self.function.new_label();
        let (nested, skip) =
            (self.block(|_, _| Ok(nested))?, Block::exiting(Exit::Break(label, Values::new())));
        let (then, otherwise) = if nests_then { (nested, skip) } else { (skip, nested) };
        stmts.push(Stmt::If(Box::new(If { label, condition, then, otherwise, results: Values::new() })));
        Ok(rest)
    }

    fn follow(&self, from: usize, to: usize) -> Next {
        let node = &self.nodes[to];
        match (node.loop_label, node.reached_by) {
            (Some(label), _) if !self.order.is_forward(from, to) => {
                Next::Exit(Exit::Continue(label, Values::new()))
            }
            (_, Some(label)) => Next::Exit(Exit::Break(label, Values::new())),
            (_, None) => Next::Block(to),
        }
    }

    fn label_before(&self, follower: usize) -> Label {
        self.nodes[follower].reached_by.expect("every follower has a label")
    }
}
