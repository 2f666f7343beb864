//! Which lines a block owns, and which of the others they see.
//!
//! A block has *rows*, which are queries or keys, and walks over *columns*, which are the others. The
//! queries of all heads that share keys are rows of one matrix, with the head varying fastest.

use std::f64::consts::LOG2_E;

use anywarp_ir::{Expr, Type};

use super::view::{Arguments, View};
use crate::attention::Problem;
use crate::gpu::{Argument, KernelBuilder, divide};

/// By a lane's row, and then by its column or place.
pub type Table<T> = Vec<Vec<T>>;

#[derive(Clone, Copy)]
pub struct Block<'b> {
    pub kernel: &'b KernelBuilder,
    pub batch: Expr<'b>,
    pub key_head: Expr<'b>,
    pub group: Expr<'b>,
    pub keys: Expr<'b>,
    pub size: Expr<'b>,
    pub scale: Expr<'b>,
    queries: Expr<'b>,
    behind: Expr<'b>,
    ahead: Expr<'b>,
    /// Among the `count` blocks of its key head.
    number: Expr<'b>,
    count: Expr<'b>,
}

#[derive(Clone, Copy)]
pub struct Row<'b> {
    /// A row past the last is a copy of that, and is not stored.
    pub exists: Expr<'b>,
    /// `[batch, head, line]`
    pub index: [Expr<'b>; 3],
    /// The column at its own position.
    centre: Expr<'b>,
}

impl<'b> Block<'b> {
    /// The first arguments of a kernel with `count` blocks for each key head, and the blocks in all.
    pub fn arguments<'a>(problem: &Problem, count: usize) -> (Arguments<'a>, usize) {
        let Problem { batch, heads, group, queries, keys, size, behind, ahead, scale, .. } = *problem;
        let mut arguments = Arguments::default();
        arguments
            .0
            .extend([heads / group, group, queries, keys, size, behind, ahead, count].map(Argument::I32));
        arguments.0.push(Argument::F32(scale));
        (arguments, batch * (heads / group) * count)
    }

    pub fn declare(kernel: &'b KernelBuilder) -> Block<'b> {
        let [key_heads, group, queries, keys, size, behind, ahead, count] =
            ["key_heads", "group", "queries", "keys", "size", "behind", "ahead", "blocks"]
                .map(|name| kernel.scalar(name, Type::I32));
        let scale = kernel.scalar("scale", Type::F32);
        let (head, number) = divide(kernel.block_index()[0], count);
        let (batch, key_head) = divide(head, key_heads);
        Block { kernel, batch, key_head, group, keys, size, scale, queries, behind, ahead, number, count }
    }

    /// For a block of `rows` queries: those at `offsets`, and the keys that the block sees.
    pub fn own_queries(self, rows: usize, offsets: &[Expr<'b>]) -> (Vec<Row<'b>>, Band<'b>) {
        // Under a causal mask the last queries take longest, so they start first.
        let (first, all) = ((self.count - 1 - self.number) * rows as i64, self.queries * self.group);
        let row = |offset: Expr<'b>| {
            let (query, member) = divide((first + offset).min(all - 1), self.group);
            let index = [self.batch, self.key_head * self.group + member, query];
            Row { exists: (first + offset).lt(all), index, centre: query + self.keys - self.queries }
        };
        self.own(row, rows, offsets, [self.behind, self.ahead], self.keys)
    }

    /// Likewise for a block of keys.
    pub fn own_keys(self, rows: usize, offsets: &[Expr<'b>]) -> (Vec<Row<'b>>, Band<'b>) {
        let first = self.number * rows as i64;
        let row = |offset: Expr<'b>| {
            let key = (first + offset).min(self.keys - 1);
            let index = [self.batch, self.key_head, key];
            Row { exists: (first + offset).lt(self.keys), index, centre: key + self.queries - self.keys }
        };
        self.own(row, rows, offsets, [self.ahead, self.behind], self.queries)
    }

    fn own(
        self,
        row: impl Fn(Expr<'b>) -> Row<'b>,
        rows: usize,
        offsets: &[Expr<'b>],
        [before, after]: [Expr<'b>; 2],
        columns: Expr<'b>,
    ) -> (Vec<Row<'b>>, Band<'b>) {
        let [top, bottom] = [0, rows - 1].map(|offset| row(self.kernel.i32(offset)).centre);
        let band = Band {
            kernel: self.kernel,
            factor: self.scale * LOG2_E,
            reach: [before, after],
            first: (top - before).max(0),
            end: (bottom + after + 1).min(columns),
            common: [bottom - before, top + after + 1],
        };
        (offsets.iter().copied().map(row).collect(), band)
    }

    /// Of `k` or `v`.
    pub fn own_head(self, view: View<'b>) -> View<'b> {
        view.from(0, self.batch).from(1, self.key_head)
    }
}

/// The columns that a block's rows see.
#[derive(Clone, Copy)]
pub struct Band<'b> {
    kernel: &'b KernelBuilder,
    factor: Expr<'b>,
    /// Before a row's centre, and after it.
    reach: [Expr<'b>; 2],
    pub first: Expr<'b>,
    pub end: Expr<'b>,
    /// The first and the end of those that are in reach of all rows.
    common: [Expr<'b>; 2],
}

/// A lane's columns in one step of a walk.
pub struct Columns<'b> {
    /// The block's columns in a step.
    pub step: usize,
    pub origin: Expr<'b>,
    /// From `origin`.
    pub offsets: Vec<usize>,
}

impl<'b> Band<'b> {
    /// One of `parts`, which are whole steps. It can be empty.
    pub fn part(self, part: Expr<'b>, parts: Expr<'b>, step: usize) -> Band<'b> {
        let longest = divide((self.end - self.first).max(0) + parts - 1, parts).0;
        let length = (longest + (step as i64 - 1)) & -(step as i64);
        let first = self.first + part * length;
        Band { first, end: self.end.min(first + length), ..self }
    }

    /// The scores, in base 2, of the products in the step at `start`. Those out of sight are minus
    /// infinity. `slope` takes a lane's row and column.
    pub fn scores(
        self,
        products: &Table<Expr<'b>>,
        rows: &[Row<'b>],
        (start, columns): (Expr<'b>, &Columns<'b>),
        slope: impl Fn(usize, usize) -> Option<Expr<'b>>,
    ) -> Table<Expr<'b>> {
        let (kernel, origin) = (self.kernel, start + columns.origin);
        let of_row = |(number, row): (usize, &Row<'b>)| -> Vec<_> {
            let centre = (row.centre - origin).cast(Type::F32);
            let score = |(column, &offset): (usize, &usize)| {
                let score = products[number][column] * self.factor;
                let biased = |slope: Expr<'b>| (centre - offset as f64).abs().fma(slope * -LOG2_E, score);
                kernel.var(slope(number, column).map_or(score, biased))
            };
            columns.offsets.iter().enumerate().map(score).collect()
        };
        let scores: Table<_> = rows.iter().enumerate().map(of_row).collect();
        let is_at_edge =
            start.lt(self.common[0]) | (start + columns.step as i64).gt(self.common[1].min(self.end));
        kernel.if_(is_at_edge, || {
            for (row, scores) in rows.iter().zip(&scores) {
                let first = row.centre - self.reach[0] - origin;
                let last = (row.centre + self.reach[1]).min(self.end - 1) - origin;
                for (&score, &offset) in scores.iter().zip(&columns.offsets) {
                    let is_seen = first.le(offset as i64) & last.ge(offset as i64);
                    kernel.set(score, is_seen.select(kernel.get(score), f64::NEG_INFINITY));
                }
            }
        });
        scores.iter().map(|row| row.iter().map(|&score| kernel.get(score)).collect()).collect()
    }
}
