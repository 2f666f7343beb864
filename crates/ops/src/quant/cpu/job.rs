//! One round of a call, as the threads see it.

use std::ops::Range;

use smallvec::SmallVec;

use super::Rows;
use super::activations::Block;
use super::finish::Output;
use super::kernels::Kernels;
use crate::quant::{WeightFormat, Weights};

#[derive(Clone, Copy)]
pub struct Matrix {
    pub rows: Rows,
    pub format: WeightFormat,
}

impl Matrix {
    pub fn new(weights: &Weights) -> Matrix {
        let rows = Rows {
            first: weights.data.address as *const u8,
            stride: weights.row_bytes(),
            count: weights.rows(),
        };
        Matrix { rows, format: weights.format() }
    }
}

/// One output, and its one or two matrices.
pub struct Part {
    pub matrices: SmallVec<[Matrix; 2]>,
    pub output: Output,
}

impl Part {
    pub fn rows(&self) -> usize {
        self.matrices[0].rows.count
    }
}

pub struct Job {
    pub kernels: &'static Kernels,
    pub parts: SmallVec<[Part; 3]>,
    pub tokens: usize,
    pub columns: usize,
    /// For streaming, each token's in turn. For panels, those of `tokens_at_once` tokens alternate.
    pub blocks: *mut Block,
    pub floats: *mut f32,
    pub float_stride: usize,
}

// SAFETY: threads only read through the pointers, or write parts that are their own.
unsafe impl Sync for Job {}

impl Job {
    pub fn weight_bytes(&self) -> f32 {
        self.parts.iter().flat_map(|part| &part.matrices).map(|matrix| matrix.rows.bytes()).sum::<usize>()
            as f32
    }

    /// The parts' rows make this many units.
    pub fn units(&self, unit_rows: usize) -> usize {
        self.parts.iter().map(|part| part.rows().div_ceil(unit_rows)).sum()
    }

    /// The rows that these units are.
    pub fn rows_of(
        &self,
        units: Range<usize>,
        unit_rows: usize,
    ) -> impl Iterator<Item = (&Part, Range<usize>)> {
        let mut before = 0;
        self.parts.iter().filter_map(move |part| {
            let row = |unit: usize| (unit.saturating_sub(before) * unit_rows).min(part.rows());
            let rows = row(units.start)..row(units.end);
            before += part.rows().div_ceil(unit_rows);
            (!rows.is_empty()).then_some((part, rows))
        })
    }
}
