//! The products with plain multiplies. A few neighbouring lanes share out the places of their rows, and
//! each of them has all columns.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::block::{Columns, Table};
use super::stage::Stage;
use super::tiling::Tiling;
use super::view::Words;
use super::warp::{Combine, Kept, Warp};
use crate::gpu::{KernelBuilder, Pointer};

/// That a lane has of each row.
pub const PLACES: usize = 16;

pub struct Plain<'b> {
    kernel: &'b KernelBuilder,
    tiling: Tiling,
    /// That share a row.
    lanes: usize,
    /// The places in a chunk of the columns' lines.
    run: usize,
    /// Without the hardware's shuffles, each of which would cost barriers, all values cross here at once.
    exchange: Option<Pointer<'b>>,
}

impl<'b> Plain<'b> {
    pub fn exchange_bytes(tiling: Tiling) -> usize {
        if tiling.has_shuffles || tiling.size == PLACES {
            0
        } else {
            4 * tiling.rows * tiling.step * tiling.threads
        }
    }

    pub fn new(kernel: &'b KernelBuilder, tiling: Tiling, dtype: DType) -> Plain<'b> {
        let bytes = Plain::exchange_bytes(tiling);
        let exchange = (bytes > 0).then(|| kernel.shared(Type::F32, bytes / 4));
        Plain { kernel, tiling, lanes: tiling.size / PLACES, run: 16 / dtype.size(), exchange }
    }

    /// The number of this lane's set of lanes.
    pub fn team(&self) -> Expr<'b> {
        self.kernel.thread() >> i64::from(self.lanes.ilog2())
    }

    fn first_place(&self) -> Expr<'b> {
        (self.kernel.thread() & (self.lanes as i64 - 1)) * self.run as i64
    }

    /// Of the lane's runs, from the first.
    fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.tiling.size).step_by(self.lanes * self.run)
    }

    fn lines(&self, stage: Stage<'b>) -> impl Iterator<Item = Words<'b>> {
        let stage = stage.from(self.kernel.i32(0), self.first_place());
        let line = move |line| Words::join(self.offsets().map(|place| stage.read(line, place, self.run)));
        (0..self.tiling.step).map(line)
    }

    /// As [`Warp::products`], with the lane's part of each column's line.
    pub fn dots(&self, rows: &Kept<'b>, lines: impl Iterator<Item = Words<'b>>) -> Table<Expr<'b>> {
        let (count, rows) = (self.tiling.rows, rows.get(0..self.tiling.rows * PLACES));
        let of_line = |line: Words<'b>| {
            let line = line.floats();
            rows.chunks(PLACES).map(move |row| dot(row, &line))
        };
        let dots = self.over_places(lines.flat_map(of_line).collect());
        (0..count).map(|row| dots[row..].iter().copied().step_by(count).collect()).collect()
    }

    /// Likewise for [`Warp::accumulate`].
    pub fn add(
        sums: &mut Table<Expr<'b>>,
        weights: &Table<Expr<'b>>,
        lines: impl Iterator<Item = Words<'b>>,
    ) {
        for (column, line) in lines.enumerate() {
            let line = line.floats();
            for (sums, weights) in sums.iter_mut().zip(weights) {
                sums.iter_mut().zip(&line).for_each(|(sum, &term)| *sum = weights[column].fma(term, *sum));
            }
        }
    }
}

pub fn dot<'b>(a: &[Expr<'b>], b: &[Expr<'b>]) -> Expr<'b> {
    (1..a.len()).fold(a[0] * b[0], |sum, place| a[place].fma(b[place], sum))
}

impl<'b> Warp<'b> for Plain<'b> {
    fn rows(&self) -> Vec<Expr<'b>> {
        let count = self.tiling.rows as i64;
        (0..count).map(|row| self.team() * count + row).collect()
    }

    fn columns(&self) -> Columns<'b> {
        let step = self.tiling.step;
        Columns { step, origin: self.kernel.i32(0), offsets: (0..step).collect() }
    }

    fn leads(&self) -> Expr<'b> {
        self.first_place().eq(0)
    }

    fn factor_runs(&self) -> (Vec<Expr<'b>>, usize) {
        (self.offsets().map(|offset| self.first_place() + offset as i64).collect(), self.run)
    }

    fn sum_runs(&self) -> Vec<(Expr<'b>, Vec<usize>)> {
        let (starts, run) = self.factor_runs();
        starts.into_iter().zip((0..PLACES).step_by(run).map(|first| (first..first + run).collect())).collect()
    }

    fn keep(&self, rows: &[Words<'b>]) -> Kept<'b> {
        Kept::Registers(rows.iter().flat_map(Words::floats).collect())
    }

    fn products(&self, rows: &Kept<'b>, stage: Stage<'b>) -> Table<Expr<'b>> {
        self.dots(rows, self.lines(stage))
    }

    fn accumulate(&self, sums: &mut Table<Expr<'b>>, weights: &Table<Expr<'b>>, stage: Stage<'b>) {
        Plain::add(sums, weights, self.lines(stage));
    }

    fn over_columns(&self, value: Expr<'b>, _: Combine<'b>) -> Expr<'b> {
        value
    }

    fn over_places(&self, values: Vec<Expr<'b>>) -> Vec<Expr<'b>> {
        let (kernel, lanes, threads) = (self.kernel, self.lanes, self.tiling.threads);
        let Some(exchange) = self.exchange else {
            return values
                .into_iter()
                .map(|value| kernel.reduce(value, [lanes, threads], |a, b| a + b))
                .collect();
        };
        let (own, team) = (exchange.at(kernel.thread()), exchange.at(self.team() * lanes as i64));
        values.iter().enumerate().for_each(|(index, &value)| own.plus(index * threads).store(value));
        kernel.barrier();
        let total = |index: usize| {
            let load = |lane| team.plus(index * threads + lane).load_many(lanes.min(4));
            let parts: Vec<_> = (0..lanes).step_by(4).flat_map(load).collect();
            parts[1..].iter().fold(parts[0], |sum, &part| sum + part)
        };
        let totals = (0..values.len()).map(total).collect();
        kernel.barrier();
        totals
    }
}
