//! Decides how a kernel's threads map to lanes, and where its memory lies.

use anywarp_ir::{Builtin, FunctionId, GlobalId, Module, Op, Space, Stmt};
use rustc_hash::FxHashMap;

use super::abi::{Isa, MAX_LANES};
use super::spin::spin_loops;
use crate::passes::call_graph::CallGraph;
use crate::{Error, ErrorKind, Result};

/// CUDA's limit on a thread's local memory.
const MAX_LOCAL_BYTES: u64 = 512 << 10;
/// More than any NVIDIA GPU has.
const MAX_SHARED_BYTES: u64 = 1 << 20;
const MAX_INTERLEAVED_BYTES: u32 = 8 << 10;
/// A loop that carries more values than this runs out of registers in the widest groups.
const CROWDED_LOOP: usize = 24;

/// Which threads share a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Neighbours in x with the same y and z. A kernel that never looks at warps cannot tell.
    Rows,
    /// Warps, in a block whose width is a multiple of 32. These are rows as well.
    WholeWarps,
    /// Warps, in any block.
    PackedWarps,
}

/// What a function's code depends on, apart from the places of shared variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Style {
    pub lanes: u32,
    pub layout: Layout,
    /// The lanes' local memory alternates word by word, so that one index in all lanes is one
    /// vector access. Possible where no generic pointer leads there.
    pub interleaves_local: bool,
    pub frame_align: u32,
}

#[derive(Clone)]
pub struct Plan {
    pub kernel: FunctionId,
    pub style: Style,
    pub shared_offsets: FxHashMap<GlobalId, u32>,
    pub static_shared_bytes: u32,
    pub local_bytes: u32,
    pub is_recursive: bool,
}

impl Plan {
    pub fn new(module: &Module, graph: &CallGraph, kernel: FunctionId, isa: Isa) -> Result<Plan> {
        let functions = graph.reachable([kernel]);
        let usage = Usage::of(module, &functions);
        let too_large = |what: &str, bytes: u64, limit: u64| {
            let place = format!("kernel {}", module.functions[kernel.index()].name);
            Error::new(
                ErrorKind::TooLarge,
                place,
                format!("it needs {bytes} bytes of {what}; the limit is {limit}"),
            )
        };

        let frame_align =
            functions.iter().map(|id| module.functions[id.index()].frame_align).fold(16, u32::max);
        let mut stack_bytes: FxHashMap<FunctionId, u64> = FxHashMap::default();
        for &id in &functions {
            let deepest =
                graph.callees(id).filter_map(|callee| stack_bytes.get(&callee).copied()).max().unwrap_or(0);
            let frame =
                u64::from(module.functions[id.index()].frame_size).next_multiple_of(frame_align.into());
            stack_bytes.insert(id, frame + deepest);
        }
        let local_bytes = stack_bytes[&kernel];
        if local_bytes > MAX_LOCAL_BYTES {
            return Err(too_large("local memory", local_bytes, MAX_LOCAL_BYTES));
        }

        let (mut shared_offsets, mut shared_bytes) = (FxHashMap::default(), 0u64);
        let (fixed, dynamic): (Vec<GlobalId>, _) =
            usage.shared.iter().partition(|id| module.globals[id.index()].size > 0);
        for id in fixed {
            let global = &module.globals[id.index()];
            // Rows that start on a cache line make for aligned vector accesses.
            let offset = shared_bytes
                .next_multiple_of(global.align.max(if global.size % 64 == 0 { 64 } else { 1 }).into());
            shared_offsets.insert(id, offset as u32);
            shared_bytes = offset.saturating_add(global.size);
            if shared_bytes > MAX_SHARED_BYTES {
                return Err(too_large("shared memory", shared_bytes, MAX_SHARED_BYTES));
            }
        }
        let dynamic_align =
            dynamic.iter().map(|id| module.globals[id.index()].align.max(16)).max().unwrap_or(1);
        let static_shared_bytes = (shared_bytes as u32).next_multiple_of(dynamic_align);
        shared_offsets.extend(dynamic.into_iter().map(|id| (id, static_shared_bytes)));

        let is_recursive = functions.iter().any(|&id| graph.is_recursive(id));
        let local_bytes = local_bytes as u32;
        let (lanes, layout) = usage.grouping(isa);
        let interleaves_local = !usage.local_escapes && !is_recursive && local_bytes <= MAX_INTERLEAVED_BYTES;
        let style = Style { lanes, layout, interleaves_local, frame_align };
        Ok(Plan { kernel, style, shared_offsets, static_shared_bytes, local_bytes, is_recursive })
    }

    pub fn with_layout(&self, layout: Layout) -> Plan {
        Plan { style: Style { layout, ..self.style }, ..self.clone() }
    }
}

#[derive(Default)]
struct Usage {
    shared: Vec<GlobalId>,
    sees_warps: bool,
    /// Code from before `__syncwarp` passes data within a warp through volatile shared memory.
    assumes_lockstep: bool,
    spins: bool,
    reads_thread_y: bool,
    local_escapes: bool,
    most_carried: usize,
}

impl Usage {
    fn of(module: &Module, functions: &[FunctionId]) -> Usage {
        let mut usage = Usage::default();
        for function in functions.iter().map(|id| &module.functions[id.index()]) {
            usage.spins |= !spin_loops(function).is_empty();
            function.body.for_each_inst(&mut |inst| match inst.op {
                Op::GlobalAddress(id) if module.globals[id.index()].space == Space::Shared => {
                    usage.shared.push(id)
                }
                Op::Builtin(Builtin::Lane) => usage.sees_warps = true,
                Op::Builtin(Builtin::ThreadY) => usage.reads_thread_y = true,
                Op::Store(access) => usage.assumes_lockstep |= access.volatile,
                Op::ToGeneric(Space::Local) => usage.local_escapes = true,
                Op::Atomic(_, Space::Local) => usage.local_escapes = true,
                op => usage.sees_warps |= op.is_warp_wide(),
            });
            function.body.for_each_block(&mut |block| {
                for stmt in &block.stmts {
                    if let Stmt::Loop(it) = stmt {
                        usage.most_carried = usage.most_carried.max(it.params.len());
                    }
                }
            });
        }
        usage.shared.sort_unstable();
        usage.shared.dedup();
        usage
    }

    fn grouping(&self, isa: Isa) -> (u32, Layout) {
        if self.sees_warps || self.assumes_lockstep && !self.spins {
            return (MAX_LANES, Layout::WholeWarps);
        }
        if self.spins {
            // A lane that holds a lock must get to release it while its neighbours wait.
            return (1, Layout::Rows);
        }
        // Two registers for each value hide the latency of dependent instructions.
        let widest = match isa {
            Isa::Avx512 => 32,
            Isa::Avx2 | Isa::Neon => 16,
            Isa::Sse2 => 8,
        };
        let lanes = if self.most_carried > CROWDED_LOOP { widest / 2 } else { widest };
        // Two-dimensional blocks are seldom wider than 16.
        (if self.reads_thread_y { lanes.min(16) } else { lanes }, Layout::Rows)
    }
}
