//! The unit of work: some queries of the heads that share a head of keys.
//!
//! Those queries are numbered as *columns*, with the head varying fastest. So a group reads its keys once,
//! and a vector holds queries at nearly one position.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::super::Problem;
use super::rows::Rows;
use crate::Tensor;

#[derive(Clone)]
pub struct Block<'a> {
    pub problem: &'a Problem<'a>,
    batch: usize,
    key_head: usize,
    pub columns: Range<usize>,
}

impl Problem<'_> {
    /// Over the whole batch.
    pub(super) fn all_key_heads(&self) -> usize {
        self.batch * (self.heads / self.group)
    }

    pub(super) fn columns(&self) -> usize {
        self.queries * self.group
    }

    /// Scores are kept in base 2.
    pub(super) fn query_factor(&self) -> f32 {
        self.scale * LOG2_E
    }
}

impl<'a> Block<'a> {
    /// Block `index` of those of this `width`. `head` is below [`Problem::all_key_heads`].
    pub fn new(problem: &'a Problem<'a>, head: usize, index: usize, width: usize) -> Block<'a> {
        let key_heads = problem.heads / problem.group;
        let columns = index * width..problem.columns().min((index + 1) * width);
        Block { problem, batch: head / key_heads, key_head: head % key_heads, columns }
    }

    /// Up to `width` of its columns, from its `first` on.
    pub fn part(&self, first: usize, width: usize) -> Block<'a> {
        let start = self.columns.start + first;
        Block { columns: start..self.columns.end.min(start + width), ..*self }
    }

    /// Of a tensor with a row for each query. They are indexed by column.
    pub fn query_rows<'t>(&self, tensor: &'t Tensor) -> Rows<'t> {
        Rows::new(tensor, self.batch, self.key_head * self.problem.group, self.problem.group)
    }

    pub fn key_rows<'t>(&self, tensor: &'t Tensor) -> Rows<'t> {
        Rows::new(tensor, self.batch, self.key_head, 1)
    }

    /// Of the first column, and of the last.
    pub fn positions(&self) -> [isize; 2] {
        [self.columns.start, self.columns.end - 1].map(|column| self.position(column))
    }

    pub fn position(&self, column: usize) -> isize {
        self.problem.position(column / self.problem.group)
    }

    /// Those of `keys` that any column sees. It is empty, but within `keys`, if there are none.
    pub fn seen(&self, keys: &Range<usize>) -> Range<usize> {
        let group = self.problem.group;
        let seen = self.problem.keys_seen_by(self.columns.start / group..self.columns.end.div_ceil(group));
        seen.start.clamp(keys.start, keys.end)..seen.end.clamp(keys.start, keys.end)
    }

    /// ALiBi's, in base 2.
    ///
    /// # Safety
    /// The problem's tensors are held.
    pub unsafe fn slope(&self, column: usize) -> Option<f32> {
        let (slopes, group) = (self.problem.slopes.as_ref()?, self.problem.group);
        let head = self.key_head * group + column % group;
        let offset = self.batch * slopes.strides()[0] + head * slopes.strides()[1];
        // SAFETY: it is f32, and `[batch, heads]`.
        Some(unsafe { (slopes.address as *const f32).add(offset).read() } * LOG2_E)
    }
}

/// `whole` in pieces of `size`, the last of which may be smaller.
pub fn pieces(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(size).map(move |start| start..whole.end.min(start + size))
}
