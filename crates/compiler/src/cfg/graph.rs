//! Orders, dominators and cycles of a control-flow graph. Nothing here recurses.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cfg, Jump};

/// The blocks that `entry` reaches, in reverse postorder.
pub struct Order {
    pub blocks: Vec<usize>,
    /// Each block's place in `blocks`.
    pub rank: Vec<usize>,
}

impl Order {
    pub fn new(cfg: &Cfg, entry: usize) -> Self {
        let mut blocks = postorder([entry], |block| cfg.successors(block));
        blocks.reverse();
        let mut rank = vec![usize::MAX; cfg.blocks.len()];
        for (place, &block) in blocks.iter().enumerate() {
            rank[block] = place;
        }
        Order { blocks, rank }
    }

    pub fn is_forward(&self, from: usize, to: usize) -> bool {
        self.rank[from] < self.rank[to]
    }

    /// Each block's predecessors along forward edges, earliest first.
    pub fn forward_predecessors(&self, cfg: &Cfg) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); cfg.blocks.len()];
        for &block in &self.blocks {
            cfg.successors(block)
                .filter(|&to| self.is_forward(block, to))
                .for_each(|to| predecessors[to].push(block));
        }
        predecessors
    }

    /// Immediate dominators. In a reducible graph they do not depend on the back edges.
    pub fn dominators(&self, predecessors: &[Vec<usize>]) -> Vec<usize> {
        let mut dominator = vec![self.blocks[0]; predecessors.len()];
        for &block in &self.blocks {
            // Latest first, so that a chain of early exits is climbed only once.
            let common = predecessors[block].iter().rev().copied().reduce(|mut a, mut b| {
                while a != b {
                    let later = if self.is_forward(a, b) { &mut b } else { &mut a };
                    *later = dominator[*later];
                }
                a
            });
            dominator[block] = common.unwrap_or(block);
        }
        dominator
    }
}

pub fn postorder<I: Iterator<Item = usize>>(
    roots: impl IntoIterator<Item = usize>,
    successors: impl Fn(usize) -> I,
) -> Vec<usize> {
    let (mut seen, mut order, mut stack) = (FxHashSet::default(), Vec::new(), Vec::new());
    for root in roots {
        if seen.insert(root) {
            stack.push((root, successors(root)));
        }
        while let Some((node, rest)) = stack.last_mut() {
            match rest.find(|&next| seen.insert(next)) {
                Some(next) => stack.push((next, successors(next))),
                None => {
                    order.push(*node);
                    stack.pop();
                }
            }
        }
    }
    order
}

/// The strongly connected components that have a cycle, among the nodes that `roots` reach.
/// Each starts with the node that a depth-first search meets first.
pub fn cycles<I: Iterator<Item = usize>>(
    roots: impl IntoIterator<Item = usize>,
    successors: impl Fn(usize) -> I,
) -> Vec<Vec<usize>> {
    let order = postorder(roots, &successors);
    let mut predecessors: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for &node in &order {
        successors(node).for_each(|next| predecessors.entry(next).or_default().push(node));
    }
    let (mut placed, mut components) = (FxHashSet::default(), Vec::new());
    for &root in order.iter().rev() {
        if !placed.insert(root) {
            continue;
        }
        let (mut component, mut next) = (vec![root], 0);
        while let Some(node) = component.get(next) {
            component
                .extend(predecessors.get(node).into_iter().flatten().filter(|&&from| placed.insert(from)));
            next += 1;
        }
        if component.len() > 1 || successors(root).any(|next| next == root) {
            components.push(component);
        }
    }
    components
}

/// Points jumps past blocks that only jump on. Those before a loop header stay, as they may be all
/// that tells two nested loops apart.
pub fn skip_empty_blocks(cfg: &mut Cfg, entry: usize) {
    let order = Order::new(cfg, entry);
    let mut is_header = vec![false; cfg.blocks.len()];
    for &block in &order.blocks {
        cfg.successors(block).filter(|&to| !order.is_forward(block, to)).for_each(|to| is_header[to] = true);
    }
    let mut destination: Vec<usize> = (0..cfg.blocks.len()).collect();
    for &index in order.blocks.iter().rev() {
        let block = &mut cfg.blocks[index];
        block.jump.retarget(|target| destination[target]);
        if let Jump::To(target) = block.jump
            && block.stmts.is_empty()
            && !is_header[target]
            && !is_header[index]
        {
            destination[index] = target;
        }
    }
}
