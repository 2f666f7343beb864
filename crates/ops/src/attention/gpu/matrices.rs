//! The products on matrix units.
//!
//! Eight lanes have different rows, and four have different pairs of columns. A tile's sums lie as a
//! first factor does, so weights never leave their registers. The order of places does not matter if both
//! factors agree on it, so each lane reads whole runs, and gives each part of a run to another tile.

use anywarp_ir::{Expr, Op, Role, Tile, TileShape, Type};

use super::block::{Columns, Table};
use super::stage::{Layout, Stage, TILE_LINES};
use super::tiling::Tiling;
use super::view::Words;
use super::warp::{Combine, Kept, Warp};
use crate::gpu::KernelBuilder;
use crate::gpu::words::{gather, pack, unpack};

/// The places of which each of four lanes has a run, in a row.
pub const SPAN: usize = 32;
const RUN: usize = SPAN / 4;

pub struct Matrices<'b> {
    kernel: &'b KernelBuilder,
    tiling: Tiling,
    tile: Tile,
    /// Apple's tiles, in whose second factor a lane has two columns at one depth.
    is_small: bool,
    /// Among eight.
    row: Expr<'b>,
    /// Among four.
    pair: Expr<'b>,
}

impl<'b> Matrices<'b> {
    pub fn new(kernel: &'b KernelBuilder, tiling: Tiling, tile: Tile) -> Matrices<'b> {
        let (thread, is_small) = (kernel.thread(), tile.shape == TileShape::M8N8K8);
        let [row, pair] = match is_small {
            true => [((thread >> 2) & 4) | ((thread >> 1) & 3), ((thread >> 2) & 2) | (thread & 1)],
            false => [(thread >> 2) & 7, thread & 3],
        };
        Matrices { kernel, tiling, tile, is_small, row, pair }
    }

    /// A factor's values for these elements.
    fn values(&self, element: Type, sources: &[(Expr<'b>, usize)]) -> Vec<Expr<'b>> {
        match self.tile.per_value(Role::A) {
            1 => sources.iter().map(|&(word, index)| unpack(element, word, index)).collect(),
            _ => sources.chunks(2).map(|pair| gather(element, pair)).collect(),
        }
    }

    /// The values of each row, in the order in which tiles take them.
    fn interleaved(&self, rows: Table<Expr<'b>>) -> Vec<Expr<'b>> {
        let tiles = rows.chunks(self.tile.size()[0] / 8);
        tiles
            .flat_map(|rows| (0..rows[0].len()).flat_map(move |it| rows.iter().map(move |row| row[it])))
            .collect()
    }

    /// One tile's depth. `b` has the values for each eight columns, from the lane's pair `first` on.
    fn multiply(&self, sums: &mut Table<Expr<'b>>, a: &[Expr<'b>], b: &[Vec<Expr<'b>>], first: usize) {
        let ([m, n, _], types) = (self.tile.size(), self.tile.value_types(Role::Accumulator));
        for (across, b) in b.chunks(n / 8).enumerate() {
            for (down, a) in a.chunks(self.tile.value_types(Role::A).len()).enumerate() {
                let place = |index| {
                    let (row, column) = self.tile.position(Role::Accumulator, 0, index);
                    (down * m / 8 + row / 8, 2 * (first + across * n / 8 + column / 8) + column % 2)
                };
                let places: Vec<_> = (0..types.len()).map(place).collect();
                let c: Vec<_> = places.iter().map(|&(row, column)| sums[row][column]).collect();
                let args = [a, &b.concat(), &c, &[self.kernel.int(Type::I32, -1)]].concat();
                let results = self.kernel.inst(Op::TileMultiply(self.tile), &args, &types);
                places.into_iter().zip(results).for_each(|((row, column), sum)| sums[row][column] = sum);
            }
        }
    }

    /// The multiplications that a span takes.
    fn turns(&self) -> usize {
        SPAN / self.tile.size()[2]
    }

    /// The neighbouring places that a lane reads for [`Warp::accumulate`].
    fn sum_run(&self) -> usize {
        if self.is_small || !self.tiling.size.is_multiple_of(64) { 4 } else { 8 }
    }
}

impl<'b> Warp<'b> for Matrices<'b> {
    fn rows(&self) -> Vec<Expr<'b>> {
        let first = (self.kernel.thread() >> 5) * (8 * self.tiling.rows) as i64 + self.row;
        (0..self.tiling.rows as i64).map(|row| first + 8 * row).collect()
    }

    fn columns(&self) -> Columns<'b> {
        let step = self.tiling.step;
        Columns {
            step,
            origin: self.pair * 2,
            offsets: (0..step / 4).map(|it| it / 2 * 8 + it % 2).collect(),
        }
    }

    fn leads(&self) -> Expr<'b> {
        self.pair.eq(0)
    }

    fn factor_runs(&self) -> (Vec<Expr<'b>>, usize) {
        ((0..self.tiling.size as i64).step_by(SPAN).map(|span| self.pair * RUN as i64 + span).collect(), RUN)
    }

    fn sum_runs(&self) -> Vec<(Expr<'b>, Vec<usize>)> {
        let run = self.sum_run();
        let of = |number: usize| match self.is_small {
            true => (self.pair * 4 + 16 * number as i64, (4 * number..4 * number + 4).collect()),
            false => (
                self.pair * (2 * run) as i64 + ((number / 2 * 8 + number % 2) * run) as i64,
                (0..run).map(|place| 2 * (number / 2 * run + place) + number % 2).collect(),
            ),
        };
        (0..self.tiling.size / 4 / run).map(of).collect()
    }

    fn keep(&self, rows: &[Words<'b>]) -> Kept<'b> {
        let of_turn = |number: usize| {
            let (run, turn) = (number / self.turns() * RUN, number % self.turns());
            let places =
                if self.is_small { vec![turn, turn + 4] } else { (4 * turn..4 * turn + 4).collect() };
            let of_row = |row: &Words<'b>| {
                self.values(
                    row.element,
                    &places.iter().map(|place| row.find(run + place)).collect::<Vec<_>>(),
                )
            };
            self.interleaved(rows.iter().map(of_row).collect())
        };
        let values: Vec<_> = (0..self.tiling.size / SPAN * self.turns()).flat_map(of_turn).collect();
        match self.tiling.keeps_in_shared {
            true => Kept::in_shared(self.kernel, &values, self.tiling.threads),
            false => Kept::Registers(values),
        }
    }

    fn products(&self, rows: &Kept<'b>, stage: Stage<'b>) -> Table<Expr<'b>> {
        let Tiling { rows: count, step, size, .. } = self.tiling;
        let mut sums = vec![vec![self.kernel.float(Type::F32, 0.0); step / 4]; count];
        let (stage, lines, run) = match self.is_small {
            true => (stage.from(self.pair * 2, self.row * 4), 2, 4),
            false => (stage.from(self.row, self.pair * RUN as i64), 1, RUN),
        };
        let (per_span, each) = (count * RUN / self.tile.per_value(Role::A), run / self.turns());
        for span in 0..size / SPAN {
            let a = rows.get(span * per_span..(span + 1) * per_span);
            let read = |first| (0..lines).map(|line| stage.read(first + line, span * SPAN, run)).collect();
            let columns: Table<Words> = (0..step).step_by(8).map(read).collect();
            // Two tiles' worth of columns at a time leave few registers waiting.
            for (number, columns) in columns.chunks(2).enumerate() {
                for (turn, a) in a.chunks(per_span / self.turns()).enumerate() {
                    let values = |lines: &Vec<Words<'b>>| {
                        let source = |it: usize| lines[it / each].find(turn * each + it % each);
                        self.values(stage.element(), &(0..lines.len() * each).map(source).collect::<Vec<_>>())
                    };
                    self.multiply(&mut sums, a, &columns.iter().map(values).collect::<Vec<_>>(), 2 * number);
                }
            }
        }
        sums
    }

    fn accumulate(&self, sums: &mut Table<Expr<'b>>, weights: &Table<Expr<'b>>, stage: Stage<'b>) {
        let (depth, run, factor) = (self.tile.size()[2], self.sum_run(), self.tile.element_type(Role::A));
        let (stage, lines, span): (_, &[usize], _) = match self.is_small {
            true => (stage.from(self.row, self.pair * run as i64), &[0], 4 * run),
            false => (stage.from(self.pair * 2, self.row * run as i64), &TILE_LINES, 8 * run),
        };
        let each = 8 * run / span;
        for first in (0..self.tiling.step).step_by(depth) {
            let rounded = |row: &Vec<Expr<'b>>| {
                pack(&row[first / 4..][..depth / 4].iter().map(|it| it.cast(factor)).collect::<Vec<_>>())
            };
            let a = self.interleaved(weights.iter().map(rounded).collect());
            for place in (0..self.tiling.size).step_by(span) {
                let lines: Vec<_> = lines.iter().map(|line| stage.read(first + line, place, run)).collect();
                let values = |tile: usize| {
                    if stage.layout == Layout::Transposed {
                        return lines[tile / 2].words[tile % 2 * 2..][..2].to_vec();
                    }
                    let source = |it: usize| lines[it / each].find(tile * each + it % each);
                    self.values(stage.element(), &(0..lines.len() * each).map(source).collect::<Vec<_>>())
                };
                self.multiply(sums, &a, &(0..span / 8).map(values).collect::<Vec<_>>(), place / 8);
            }
        }
    }

    fn has_votes(&self) -> bool {
        true
    }

    fn over_columns(&self, value: Expr<'b>, combine: Combine<'b>) -> Expr<'b> {
        let masks = [1, if self.is_small { 8 } else { 2 }];
        masks.into_iter().fold(value, |value, mask| combine(value, self.kernel.shuffle_xor(value, mask)))
    }

    fn over_places(&self, values: Vec<Expr<'b>>) -> Vec<Expr<'b>> {
        values.into_iter().map(|value| self.over_columns(value, |a, b| a + b)).collect()
    }
}
