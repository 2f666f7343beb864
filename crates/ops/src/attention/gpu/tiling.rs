//! The ways to share out rows among lanes, and the choice between them.

use std::any::Any;
use std::fmt;
use std::hash::Hash;

use anywarp_core::raw::KernelFeatures;
use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Factor, Tile, TileShape};

use super::backward::NOTES;
use super::matrices::{Matrices, SPAN};
use super::plain::{PLACES, Plain};
use super::stage::{Layout, Stage, TILE_LINES, WIDE};
use super::warp::Warp;
use crate::attention::Problem;
use crate::gpu::{KernelBuilder, multiprocessors, tune};

/// The most rows that any block has.
const LARGEST_BLOCK: usize = 256;
/// The columns from which a problem is worth tuning for, and the most that a trial has.
const LEAST_TUNED: usize = 512;
const TRIAL_LENGTH: usize = 4096;

/// What a kernel finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    Forward,
    Queries,
    Keys,
    Values,
    KeysAndValues,
}

impl Pass {
    pub fn finds_dk(self) -> bool {
        matches!(self, Pass::Keys | Pass::KeysAndValues)
    }

    pub fn finds_dv(self) -> bool {
        matches!(self, Pass::Values | Pass::KeysAndValues)
    }

    /// On tiles of 16 rows: a lane's rows, the threads, the step, and whether rows wait in shared memory.
    /// The first is for small problems.
    fn on_large_tiles(self, size: usize) -> &'static [(usize, usize, usize, bool)] {
        match (self, size) {
            (Pass::Forward, ..=64) => &[(2, 128, 64, false), (4, 128, 64, false), (4, 128, 64, true)],
            (Pass::Forward, ..=128) => {
                &[(2, 128, 64, false), (4, 128, 32, true), (4, 256, 64, true), (2, 256, 64, false)]
            }
            (Pass::Forward, _) => &[(2, 128, 32, true), (2, 256, 64, true)],
            (Pass::Queries, ..=64) => &[(2, 128, 64, false), (4, 128, 32, false)],
            (Pass::Queries, ..=128) => &[(2, 128, 32, false), (2, 256, 64, false)],
            (_, ..=64) => &[(2, 128, 32, false), (2, 128, 64, false), (4, 128, 32, true)],
            (_, ..=128) => &[(2, 128, 32, true), (2, 256, 32, true)],
            _ => &[(2, 128, 16, true), (2, 256, 32, true)],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub tile: Option<Tile>,
    /// Of a line, with padding.
    pub size: usize,
    /// That a lane has.
    pub rows: usize,
    pub threads: usize,
    /// The columns that a block takes at once.
    pub step: usize,
    /// Whether a lane's own rows wait in shared memory, to leave registers for more sums.
    pub keeps_in_shared: bool,
    pub has_shuffles: bool,
}

/// A tile that holds the inputs exactly.
pub fn tile_for(features: &KernelFeatures, problem: &Problem) -> Option<Tile> {
    let own = match problem.q.dtype() {
        DType::F16 => Factor::F16,
        DType::BF16 => Factor::BF16,
        _ => Factor::F32,
    };
    let shapes = [TileShape::M16N8K16, TileShape::M16N16K16, TileShape::M8N8K8];
    let widened = Tile { shape: TileShape::M8N8K8, factor: Factor::F32 };
    let mut wanted = shapes.into_iter().map(|shape| Tile { shape, factor: own }).chain([widened]);
    wanted.find(|tile| features.tiles.contains(tile))
}

impl Tiling {
    /// The first suits small problems.
    pub fn all(features: &KernelFeatures, problem: &Problem, pass: Pass, is_software: bool) -> Vec<Tiling> {
        let (tile, size) = (tile_for(features, problem), problem.size);
        let size =
            if tile.is_some() { size.next_multiple_of(SPAN) } else { size.next_power_of_two().max(PLACES) };
        let (shapes, least_step): (&[_], _) = match (tile.map(|tile| tile.shape), pass) {
            // A step is unrolled, and software devices take long to compile a long one.
            (None, _) if is_software => (&[(1, 128, 2, false), (2, 128, 2, false)], 2),
            (None, Pass::Forward) => (&[(2, 128, 8, false), (4, 128, 8, false)], 2),
            (None, _) => (&[(2, 128, 8, false)], 2),
            (Some(TileShape::M8N8K8), Pass::Forward) => {
                (&[(1, 128, 32, false), (1, 256, 32, false), (2, 128, 32, false)], 8)
            }
            (Some(TileShape::M8N8K8), _) => (&[(1, 128, 16, false), (1, 256, 32, false)], 8),
            _ => (pass.on_large_tiles(size), 16),
        };
        let mut all = Vec::new();
        for &(rows, threads, step, keeps_in_shared) in shapes {
            let wanted =
                Tiling { tile, size, rows, threads, step, keeps_in_shared, has_shuffles: features.warps };
            let shorter = |tiling: Tiling| {
                let steps =
                    (0..=(step / least_step).ilog2()).map(move |it| Tiling { step: step >> it, ..tiling });
                steps.filter(|it| it.shared_bytes(problem.k.dtype(), pass) <= features.shared_bytes).take(1)
            };
            let smallest = Tiling { step: least_step, keeps_in_shared: false, ..wanted };
            let fitting = shorter(wanted).chain(shorter(Tiling { keeps_in_shared: false, ..wanted })).next();
            all.extend(Some(fitting.unwrap_or(smallest)).filter(|tiling| !all.contains(tiling)));
        }
        all
    }

    fn shared_bytes(self, dtype: DType, pass: Pass) -> usize {
        let kept = if matches!(pass, Pass::Forward | Pass::Values) { 1 } else { 2 };
        let of_lanes = match self.tile {
            None => Plain::exchange_bytes(self),
            Some(_) => {
                usize::from(self.keeps_in_shared) * kept * self.block_rows() * self.size * dtype.size()
            }
        };
        let stages = self.layouts(pass).map(|layout| Stage::bytes(dtype, [self.step, self.size], layout));
        let notes = Stage::bytes(DType::F32, [self.step, NOTES], Layout::Padded);
        of_lanes + stages[0] + stages[1] + if pass == Pass::Forward { 0 } else { notes }
    }

    /// In the forward pass, each stage serves only one product.
    fn layouts(self, pass: Pass) -> [Layout; 2] {
        let is_large =
            self.tile.is_some_and(|tile| tile.shape != TileShape::M8N8K8 && tile.factor != Factor::F32);
        let has_whole_tiles = (self.step * self.size).is_multiple_of(self.threads * 8 * TILE_LINES.len());
        let is_wide = self.size.is_power_of_two() && self.size >= WIDE;
        match pass == Pass::Forward && is_large && is_wide && has_whole_tiles {
            true => [Layout::Swapped, Layout::Transposed],
            false => [Layout::Padded; 2],
        }
    }

    pub fn block_rows(self) -> usize {
        self.rows * self.threads / if self.tile.is_some() { 4 } else { self.size / PLACES }
    }

    /// `dtype` is that of the columns' lines.
    pub fn warp<'b>(self, kernel: &'b KernelBuilder, dtype: DType) -> Box<dyn Warp<'b> + 'b> {
        match self.tile {
            Some(tile) => Box::new(Matrices::new(kernel, self, tile)),
            None => Box::new(Plain::new(kernel, self, dtype)),
        }
    }

    pub fn stages(self, kernel: &KernelBuilder, dtype: DType, pass: Pass) -> [Stage<'_>; 2] {
        self.layouts(pass)
            .map(|layout| Stage::new(kernel, dtype, ([self.step, self.size], layout), self.threads))
    }
}

/// The first candidate suits small problems. `run` queues the pass with a tiling. A trial leaves anything in the outputs.
pub fn choose<T: Any + Copy + fmt::Debug + Eq + Hash + Send>(
    stream: &Stream,
    problem: &Problem,
    (pass, candidates): (Pass, &[T]),
    forced: Option<usize>,
    run: impl Fn(&Problem, T) -> Result<()>,
) -> Result<T> {
    if let Some(index) = forced {
        return Ok(candidates[index % candidates.len()]);
    }
    let (queries, keys) = (problem.queries.min(TRIAL_LENGTH), problem.keys.min(TRIAL_LENGTH));
    let [rows, columns] = match pass {
        Pass::Forward | Pass::Queries => [problem.heads * queries, keys],
        _ => [problem.heads / problem.group * keys, problem.group * queries],
    };
    let enough_rows = LARGEST_BLOCK * multiprocessors(stream)?;
    let never_tunes = tune::is_off(stream)?;
    if never_tunes || candidates.len() == 1 || 2 * problem.batch * rows < enough_rows || columns < LEAST_TUNED
    {
        return Ok(candidates[0]);
    }
    let batch = problem.batch.min((8 * enough_rows).div_ceil(rows));
    let waves = (batch * rows).div_ceil(enough_rows).next_power_of_two().min(8);
    let class = ("attention", pass, candidates[0], problem.k.dtype(), waves, problem.ahead == 0);
    tune::fastest(stream, &class, candidates, || {
        let (behind, ahead) = (problem.behind.min(keys), problem.ahead.min(queries));
        let trial = Problem { batch, queries, keys, behind, ahead, ..problem.clone() };
        Ok(move |tiling| run(&trial, tiling))
    })
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = if self.tile.is_some() { " on matrix units" } else { "" };
        write!(f, "{}x{} in {} warps{units}", self.block_rows(), self.step, self.threads / 32)
    }
}
