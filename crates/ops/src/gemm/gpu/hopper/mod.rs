//! GEMM on Hopper: the ways to cut C into tiles, and their launch.

mod feed;
mod kernel;
mod lanes;
mod matrices;
#[cfg(test)]
mod tests;

use std::fmt;

use anywarp_core::{DType, Result, Stream};

pub use self::feed::{Feed, Loader, Piece, Source, takes};
use self::kernel::Persistent;
use super::epilogue::Epilogue;
use super::matrix::{Factor, has_whole_chunks};
use super::{Problem, split};
use crate::gpu::Argument;
use crate::hopper::{Mapped, Outlet, ROW_BYTES, launch, processors};

/// The fewest steps that are worth a tile of their own, where k is split.
const SHORTEST_PART: usize = 8;
/// In clock cycles.
const SECOND_LAUNCH: usize = 10_000;
/// The most tilings that are timed, and how much more than the best they may be guessed to cost.
const MOST_TIMED: usize = 5;
const SLACK: f64 = 1.35;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub block: [usize; 2],
    /// Whether each consumer has tiles of its own, and stores one while the other multiplies. Otherwise they
    /// share the rows of each.
    pub takes_turns: bool,
    /// Whether two blocks, one below the other, each load half of B for both.
    pub is_paired: bool,
}

const fn tiling(block: [usize; 2], takes_turns: bool, is_paired: bool) -> Tiling {
    Tiling { block, takes_turns, is_paired }
}

const ON_MATRIX_UNITS: &[Tiling] = &[
    tiling([128, 256], false, true),
    tiling([128, 256], false, false),
    tiling([256, 128], false, true),
    tiling([128, 128], true, true),
    tiling([128, 128], true, false),
    tiling([128, 192], false, false),
    tiling([128, 64], false, false),
    tiling([64, 128], true, false),
];
const IN_LANES: &[Tiling] = &[tiling([128, 128], false, false), tiling([128, 64], false, false)];

/// How a problem is shared out.
struct Plan {
    /// Of k, in all and in each part.
    steps: [usize; 2],
    splits: usize,
    /// For a block, or for a pair.
    tiles: usize,
    blocks: usize,
    /// A guess, for the busiest multiprocessor.
    cycles: f64,
}

impl Tiling {
    pub fn all(dtype: DType) -> &'static [Tiling] {
        if dtype == DType::F32 { IN_LANES } else { ON_MATRIX_UNITS }
    }

    /// Those worth timing, the best guess first.
    pub fn shortlist(stream: &Stream, problem: &Problem, all: &[Tiling]) -> Result<Vec<Tiling>> {
        let processors = processors(stream)?;
        let mut costs: Vec<_> =
            all.iter().map(|&tiling| (tiling.plan(problem, processors, problem.k).cycles, tiling)).collect();
        costs.sort_by(|first, second| first.0.total_cmp(&second.0));
        Ok(costs.iter().take(MOST_TIMED).filter(|it| it.0 <= SLACK * costs[0].0).map(|it| it.1).collect())
    }

    fn blocks_together(self) -> usize {
        1 + usize::from(self.is_paired)
    }

    /// Of a block, or of a pair.
    fn tile(self) -> [usize; 2] {
        [self.block[0] * self.blocks_together(), self.block[1]]
    }

    /// It splits k where that pays, or where k is past `most_places`.
    fn plan(self, problem: &Problem, processors: usize, most_places: usize) -> Plan {
        let (steps, [rows, columns]) =
            ((problem.k * problem.a.dtype().size()).div_ceil(ROW_BYTES), self.tile());
        let whole = problem.batch * problem.m.div_ceil(rows) * problem.n.div_ceil(columns);
        let room = processors / self.blocks_together();
        let [fewest, most] = [1, (room / whole).min(steps / SHORTEST_PART)].map(|splits| {
            let each = steps.div_ceil(splits.max(problem.k.div_ceil(most_places)));
            let (splits, tiles) = (steps.div_ceil(each), whole * steps.div_ceil(each));
            let cycles = self.cycles(problem.a.dtype(), [tiles.div_ceil(room), each, splits]);
            Plan {
                steps: [steps, each],
                splits,
                tiles,
                blocks: tiles.min(room) * self.blocks_together(),
                cycles,
            }
        });
        if most.cycles < fewest.cycles { most } else { fewest }
    }

    /// Of a block that takes `rounds` tiles of this many steps.
    fn cycles(self, dtype: DType, [rounds, steps, splits]: [usize; 3]) -> f64 {
        let [rows, columns] = self.block;
        let products = match dtype {
            DType::F32 => rows * columns / 4 + 8 * (rows + columns),
            // Narrow products wait for shared memory.
            _ => rows / 16 * (columns / 2).max(24 + columns / 4),
        };
        let loads = (rows + columns / self.blocks_together()) * ROW_BYTES / 64;
        let store = rows * columns / 24;
        let stores = if self.takes_turns { 2 } else { rounds } * store;
        let merge = if splits > 1 { SECOND_LAUNCH + 3 * store + 100 * splits } else { 0 };
        rounds as f64 * steps as f64 * products.max(loads) as f64 + (stores + merge) as f64
    }

    /// No tile sums much more than `most_places`.
    pub fn run(
        self,
        stream: &Stream,
        problem: &Problem,
        (a, b): (&impl Source, &Factor),
        most_places: usize,
    ) -> Result<()> {
        let Plan { steps, splits, tiles, blocks, .. } = self.plan(problem, processors(stream)?, most_places);
        let (a_feed, a_map, a_numbers) = a.prepare(self.block[0]);
        let (b_feed, b_map, b_numbers) = b.prepare(self.block[1] / self.blocks_together());
        let dtype = problem.a.dtype();
        split::in_parts(stream, problem, splits, |problem| {
            let has_outlet =
                dtype != DType::F32 && has_whole_chunks(&problem.c, 2) && Mapped::fits(&problem.c);
            let c_map = has_outlet.then(|| Outlet::mapped(&problem.c));
            let mut arguments = vec![Argument::Map(&a_map)];
            arguments.extend(&a_numbers);
            arguments.push(Argument::Map(&b_map));
            arguments.extend(&b_numbers);
            arguments.extend(c_map.as_ref().map(Argument::Map));
            arguments.extend([steps[0], steps[1], splits, tiles].map(Argument::I32));
            arguments.extend(Epilogue::arguments(problem));
            let (feeds, epilogue) = ((a_feed, b_feed), Epilogue::of(problem));
            launch(
                stream,
                &Persistent { tiling: self, dtype, feeds, epilogue, has_outlet },
                blocks,
                &arguments,
            )
        })
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let turns = if self.takes_turns { " in turns" } else { "" };
        let pairs = if self.is_paired { " in pairs" } else { "" };
        write!(f, "{}x{}{turns}{pairs}", self.block[0], self.block[1])
    }
}
