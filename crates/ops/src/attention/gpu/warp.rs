//! The two products that all passes are made of. Each lane has a few rows, and some places of each.

use std::ops::Range;

use anywarp_ir::{Expr, Type, Var};

use super::block::{Block, Columns, Row, Table};
use super::stage::Stage;
use super::view::{View, Words};
use crate::gpu::{KernelBuilder, Pointer};

pub type Combine<'b> = fn(Expr<'b>, Expr<'b>) -> Expr<'b>;

pub trait Warp<'b> {
    /// A lane's rows, from the block's first.
    fn rows(&self) -> Vec<Expr<'b>>;

    fn columns(&self) -> Columns<'b>;

    /// Whether this lane is the one that stores what all lanes of its rows know.
    fn leads(&self) -> Expr<'b>;

    /// The places that a lane has of a factor: where each run starts, and the length of all runs.
    fn factor_runs(&self) -> (Vec<Expr<'b>>, usize);

    /// The places that it has sums for: where each run starts, and which of a row's sums it has.
    fn sum_runs(&self) -> Vec<(Expr<'b>, Vec<usize>)>;

    /// Makes rows ready for [`Warp::products`].
    fn keep(&self, rows: &[Words<'b>]) -> Kept<'b>;

    /// `rows·stageᵀ`
    fn products(&self, rows: &Kept<'b>, stage: Stage<'b>) -> Table<Expr<'b>>;

    /// `sums += weights·stage`
    fn accumulate(&self, sums: &mut Table<Expr<'b>>, weights: &Table<Expr<'b>>, stage: Stage<'b>);

    /// Whether the warp's lanes run together, and so can skip work that none needs.
    fn has_votes(&self) -> bool {
        false
    }

    /// Over the lanes that have other columns of a row.
    fn over_columns(&self, value: Expr<'b>, combine: Combine<'b>) -> Expr<'b>;

    /// Adds each value over the lanes that have other places of a row.
    fn over_places(&self, values: Vec<Expr<'b>>) -> Vec<Expr<'b>>;

    /// A lane's part of each row, with zeros past the size.
    fn load(&self, block: Block<'b>, view: View<'b>, rows: &[Row<'b>]) -> Vec<Words<'b>> {
        let (starts, count) = self.factor_runs();
        let run = |line: Pointer<'b>, place: Expr<'b>| {
            let Words { element, words } = Words::load(line.at(place.min(block.size - count as i64)), count);
            Words { element, words: words.iter().map(|&word| place.lt(block.size).select(word, 0)).collect() }
        };
        let line = |line| Words::join(starts.iter().map(|&place| run(line, place)));
        rows.iter().map(|row| line(view.at(row.index))).collect()
    }

    /// Stores a lane's sums for one row.
    fn store(&self, block: Block<'b>, line: Pointer<'b>, exists: Expr<'b>, sums: &[Expr<'b>]) {
        for (place, indices) in self.sum_runs() {
            let values: Vec<_> = indices.into_iter().map(|index| sums[index]).collect();
            block.kernel.if_(exists & place.lt(block.size), || line.at(place).store_run(&values));
        }
    }

    fn zeros(&self, kernel: &'b KernelBuilder) -> Sums<'b> {
        let (count, zero) =
            (self.sum_runs().iter().map(|run| run.1.len()).sum(), kernel.float(Type::F32, 0.0));
        let row = |_| (0..count).map(|_| kernel.var(zero)).collect();
        Sums { kernel, vars: self.rows().into_iter().map(row).collect() }
    }
}

/// Values that a lane needs in every step.
pub enum Kept<'b> {
    Registers(Vec<Expr<'b>>),
    /// In shared memory that no other lane uses, in chunks that are this many values apart.
    Shared(Pointer<'b>, usize),
}

impl<'b> Kept<'b> {
    pub fn in_shared(kernel: &'b KernelBuilder, values: &[Expr<'b>], threads: usize) -> Kept<'b> {
        let own = kernel.shared(values[0].ty(), values.len() * threads).at(kernel.thread() * 4);
        values
            .chunks(4)
            .enumerate()
            .for_each(|(index, chunk)| own.plus(index * 4 * threads).store_many(chunk));
        Kept::Shared(own, 4 * threads)
    }

    /// Whole chunks.
    pub fn get(&self, range: Range<usize>) -> Vec<Expr<'b>> {
        match *self {
            Kept::Registers(ref values) => values[range].to_vec(),
            Kept::Shared(own, apart) => {
                range.step_by(4).flat_map(|index| own.plus(index / 4 * apart).load_many(4)).collect()
            }
        }
    }
}

/// A lane's sums, which outlast a step.
pub struct Sums<'b> {
    kernel: &'b KernelBuilder,
    vars: Table<Var>,
}

impl<'b> Sums<'b> {
    pub fn get(&self) -> Table<Expr<'b>> {
        self.vars.iter().map(|row| self.kernel.get_all(row)).collect()
    }

    pub fn update(&self, change: impl FnOnce(&mut Table<Expr<'b>>)) {
        let mut sums = self.get();
        change(&mut sums);
        self.vars.iter().zip(sums).for_each(|(row, sums)| self.kernel.set_all(row, &sums));
    }

    pub fn scale(&self, row: usize, factor: Expr<'b>) {
        self.vars[row].iter().for_each(|&sum| self.kernel.set(sum, self.kernel.get(sum) * factor));
    }
}
