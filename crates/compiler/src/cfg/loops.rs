//! Finds the loops of a graph, giving each a single entry where it has several.

use anywarp_ir::{Builder, Function, Op, Stmt, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{cycles, postorder};
use super::{Cfg, Jump, MAX_NESTING, TooDeep};

/// Loops are named by their headers.
#[derive(Default)]
pub struct Forest {
    innermost: FxHashMap<usize, usize>,
    parent: FxHashMap<usize, usize>,
}

impl Forest {
    pub fn is_header(&self, block: usize) -> bool {
        self.innermost.get(&block) == Some(&block)
    }

    /// The loops that hold `block`, from the inside out.
    pub fn around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost.get(&block).copied(), |header| self.parent.get(header).copied())
    }
}

/// Part of the graph that is entered only at `header`.
struct Region {
    header: usize,
    blocks: FxHashSet<usize>,
}

impl Region {
    /// Successors within one round of the region.
    fn successors(&self, cfg: &Cfg, block: usize) -> impl Iterator<Item = usize> {
        cfg.successors(block).filter(|next| *next != self.header && self.blocks.contains(next))
    }
}

pub fn find(function: &mut Function, cfg: &mut Cfg, entry: usize) -> Result<Forest, TooDeep> {
    let mut forest = Forest::default();
    let blocks = postorder([entry], |block| cfg.successors(block)).into_iter().collect();
    let mut regions = vec![(Region { header: entry, blocks }, 0)];
    while let Some((region, depth)) = regions.pop() {
        if depth > MAX_NESTING {
            return Err(TooDeep);
        }
        let components = cycles([region.header], |block| region.successors(cfg, block));
        let mut edges_in = entering_edges(cfg, &region, &components);
        for (index, component) in components.into_iter().enumerate() {
            let mut inner = Region { header: component[0], blocks: component.into_iter().collect() };
            let edges = std::mem::take(&mut edges_in[index]);
            let added_from = cfg.blocks.len();
            if edges.iter().any(|&(_, to)| to != inner.header) {
                add_dispatcher(function, cfg, &mut inner, &edges);
            } else {
                split_shared_header(cfg, &mut inner, &edges);
            }
            if depth > 0 {
                forest.parent.insert(inner.header, region.header);
                forest.innermost.extend((added_from..cfg.blocks.len()).map(|block| (block, region.header)));
            }
            forest.innermost.extend(inner.blocks.iter().map(|&block| (block, inner.header)));
            regions.push((inner, depth + 1));
        }
    }
    Ok(forest)
}

/// For each component, the `(from, to)` edges that enter it.
fn entering_edges(cfg: &Cfg, region: &Region, components: &[Vec<usize>]) -> Vec<Vec<(usize, usize)>> {
    let component_of: FxHashMap<usize, usize> = components
        .iter()
        .enumerate()
        .flat_map(|(index, blocks)| blocks.iter().map(move |&b| (b, index)))
        .collect();
    let mut edges = vec![Vec::new(); components.len()];
    for &from in &region.blocks {
        for to in cfg.successors(from) {
            match component_of.get(&to) {
                Some(index) if component_of.get(&from) != Some(index) => edges[*index].push((from, to)),
                _ => {}
            }
        }
    }
    edges
}

fn redirect(cfg: &mut Cfg, from: usize, old: usize, new: usize) {
    cfg.blocks[from].jump.retarget(|target| if target == old { new } else { target });
}

fn latches(cfg: &Cfg, region: &Region) -> Vec<usize> {
    region
        .blocks
        .iter()
        .copied()
        .filter(|&block| cfg.successors(block).any(|to| to == region.header))
        .collect()
}

/// Gives an irreducible cycle a new header that jumps to the entry which a variable names.
///
/// Inner edges to the other entries stay as they are, so threads still meet there.
fn add_dispatcher(function: &mut Function, cfg: &mut Cfg, region: &mut Region, edges_in: &[(usize, usize)]) {
    let b = Builder::new(std::mem::take(function));
    let selector = b.with_function(|function| function.new_var(Type::I32));
    let old_header = region.header;
    let latches = latches(cfg, region);
    let mut others: Vec<usize> = edges_in.iter().map(|&(_, to)| to).filter(|&to| to != old_header).collect();
    others.sort_unstable();
    others.dedup();
    for entry in others {
        let condition = b.get(selector).eq(entry as i64).value();
        region.header =
            cfg.add_block(b.take_stmts(), Jump::Branch { condition, then: entry, otherwise: region.header });
        region.blocks.insert(region.header);
    }
    let header = region.header;
    let selecting = |cfg: &mut Cfg, entry: usize| {
        b.set(selector, b.int(Type::I32, entry as i64));
        cfg.add_block(b.take_stmts(), Jump::To(header))
    };
    for &(from, to) in edges_in {
        let via = selecting(cfg, to);
        redirect(cfg, from, to, via);
    }
    let latch = selecting(cfg, old_header);
    region.blocks.insert(latch);
    latches.into_iter().for_each(|from| redirect(cfg, from, old_header, latch));
    *function = b.into_function();
}

/// Separates nested loops that a compiler gave one header, where that matters: threads must finish
/// the inner loop before they meet at a barrier of the outer one.
fn split_shared_header(cfg: &mut Cfg, region: &mut Region, edges_in: &[(usize, usize)]) {
    let latches = latches(cfg, region);
    if latches.len() < 2 {
        return;
    }
    let meetings = region.blocks.iter().copied().filter(|&block| needs_whole_warp(&cfg.blocks[block].stmts));
    let after_meeting: FxHashSet<usize> =
        postorder(meetings, |block| region.successors(cfg, block)).into_iter().collect();
    let outer: Vec<usize> = latches.iter().copied().filter(|latch| after_meeting.contains(latch)).collect();
    if outer.is_empty() || outer.len() == latches.len() {
        return;
    }
    let header = cfg.add_block(Vec::new(), Jump::To(region.header));
    for from in outer.into_iter().chain(edges_in.iter().map(|&(from, _)| from)) {
        redirect(cfg, from, region.header, header);
    }
    region.header = header;
    region.blocks.insert(header);
}

fn needs_whole_warp(stmts: &[Stmt]) -> bool {
    let (mut full_masks, mut found) = (FxHashSet::default(), false);
    for stmt in stmts {
        stmt.for_each_inst(&mut |inst| {
            if inst.op == Op::Const(u32::MAX.into()) {
                full_masks.insert(inst.results[0]);
            }
            let all_lanes = inst.args.last().is_some_and(|members| full_masks.contains(members));
            // The callee is not known yet, and may hold either.
            let is_call = matches!(inst.op, Op::Call(_) | Op::CallIndirect);
            found |= is_call || inst.op.is_barrier() || inst.op.is_warp_wide() && all_lanes;
        });
    }
    found
}
