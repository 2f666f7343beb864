//! Rows on a GPU. A team of threads takes each row. It reads a row that fits its registers once, and
//! sweeps a longer one again for each pass. A kernel is written once for both.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::Rows;
pub use super::team::{Row, Stretch, Team, add_up, combine, load_words, map, widen, zip};
use crate::gpu::{Argument, KernelBuilder, multiprocessors};
use crate::layout::KernelLayout;
use crate::{Path, PathKind, Tensor};

pub const BLOCK: usize = 256;
/// Of each tensor, for each thread. Elements that are read one by one need more registers for addresses.
const MOST_HELD: usize = 32;
const MOST_HELD_SINGLY: usize = 16;

/// What a row kernel depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    /// The elements in a piece, which a thread moves at once: 16 bytes of the first tensor, or one.
    pub width: usize,
    /// In a team.
    pub threads: usize,
    /// That each thread takes at a time.
    pub pieces: usize,
    /// Whether that covers a row.
    pub is_held: bool,
    rank: usize,
}

impl Plan {
    /// In a block.
    pub fn teams(self) -> usize {
        BLOCK / self.threads
    }

    /// For another sweep of the same rows.
    pub fn by_element(self, threads: usize, pieces: usize) -> Plan {
        Plan { width: 1, threads, pieces, is_held: false, ..self }
    }

    pub fn path(self) -> Path {
        let detail = match (self.is_held, self.width > 1) {
            (true, true) => "rows in registers",
            (true, false) => "rows in registers, by element",
            (false, true) => "long rows",
            (false, false) => "long rows, by element",
        };
        Path::new(PathKind::Portable, detail)
    }
}

/// Whether lines along `axis` are made of aligned pieces of this width.
pub fn has_pieces(tensor: &Tensor, axis: usize, width: usize) -> bool {
    tensor.strides()[axis] == 1
        && tensor.row_alignment(axis) == 16
        && tensor.shape()[axis].is_multiple_of(width)
}

impl<'a, const N: usize> Rows<'a, N> {
    /// The kernel sweeps the last axis of `others` too. Where there is a choice, a thread holds `wanted` pieces.
    pub fn plan<'t>(
        &self,
        stream: &Stream,
        others: impl IntoIterator<Item = &'t Tensor>,
        wanted: usize,
    ) -> Result<Plan> {
        let (axes, whole) = (self.tensors[0].shape().len(), 16 / self.tensors[0].dtype().size());
        let fits = |tensor: &Tensor| has_pieces(tensor, tensor.shape().len() - 1, whole);
        let is_aligned = self.tensors.iter().all(|tensor| tensor.shape().len() < axes || fits(tensor))
            && others.into_iter().all(fits);
        // Neighbours must cover a cache line between them.
        let (width, wanted, most, fewest_threads) = match is_aligned {
            true => (whole, wanted, MOST_HELD / whole, 8),
            false => (1, 2 * wanted, MOST_HELD_SINGLY, 32),
        };
        let (all, rank) = (self.length / width, self.starts.rank());
        // With few rows, more threads finish sooner.
        let is_small = self.count * all <= multiprocessors(stream)? * BLOCK * 2;
        let threads = all.div_ceil(if is_small { 1 } else { wanted }).max(all.min(fewest_threads));
        let threads = threads.min(BLOCK).next_power_of_two();
        Ok(match all.div_ceil(threads) {
            pieces if (1..=most).contains(&pieces) => Plan { width, threads, pieces, is_held: true, rank },
            _ => Plan { width, threads, pieces: if is_aligned { 4 } else { 8 }, is_held: false, rank },
        })
    }

    /// With a team for each row.
    pub fn grid(&self, plan: Plan) -> [usize; 3] {
        [self.count.div_ceil(plan.teams()), 1, 1]
    }

    /// What [`KernelRows::declare`] declares.
    pub fn arguments(&self, is_written: [bool; N]) -> Vec<Argument<'a>> {
        let mut arguments = Vec::with_capacity(32);
        for ((tensor, step), is_written) in self.tensors.into_iter().zip(self.steps).zip(is_written) {
            let access = if is_written { Argument::Write } else { Argument::Read };
            arguments.extend([access(tensor), Argument::I64(step)]);
        }
        arguments.extend(self.starts.arguments());
        arguments.extend([Argument::I32(self.count), Argument::I32(self.length)]);
        arguments
    }
}

/// [`Rows`] as a kernel's parameters.
pub struct KernelRows<'b, const N: usize> {
    firsts: [Row<'b>; N],
    starts: KernelLayout<'b, N>,
    pub count: Expr<'b>,
    pub team: Team<'b>,
}

impl<'b, const N: usize> KernelRows<'b, N> {
    pub fn declare(kernel: &'b KernelBuilder, plan: Plan, tensors: [(&str, DType); N]) -> KernelRows<'b, N> {
        let firsts = tensors.map(|(name, dtype)| Row::declare(kernel, name, dtype));
        let starts = KernelLayout::declare(kernel, "rows", plan.rank);
        let [count, length] = ["count", "length"].map(|name| kernel.scalar(name, Type::I32));
        let lane = kernel.thread() & (plan.threads as i64 - 1);
        KernelRows { firsts, starts, count, team: Team { kernel, plan, length, lane } }
    }

    /// Past the end it gives the last row, as all of a block's teams must go on together.
    pub fn row(&self, index: Expr<'b>) -> [Row<'b>; N] {
        let offsets = self.starts.offsets(index.min(self.count - 1));
        std::array::from_fn(|tensor| self.firsts[tensor].offset(offsets[tensor]))
    }

    /// Comes between the first reads and the first writes, in a block whose first team has the row `first`.
    /// Teams past the end read the last row, and those within a warp have met no barrier since.
    pub fn wait_for_idle_teams(&self, first: Expr<'b>) {
        let Team { kernel, plan, .. } = self.team;
        if plan.threads <= 32 {
            kernel.if_((first + plan.teams() as i64).gt(self.count), || kernel.barrier());
        }
    }

    /// Runs `write` if this team's row is a real one.
    pub fn if_real(&self, write: impl FnOnce()) {
        self.wait_for_idle_teams(self.team.kernel.block_index()[0] * self.team.plan.teams() as i64);
        self.team.kernel.if_(self.team.index().lt(self.count), write);
    }

    /// The row of this team.
    pub fn own(&self) -> [Row<'b>; N] {
        self.row(self.team.index())
    }
}
