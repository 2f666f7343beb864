//! The forward pass for many queries.
//!
//! It computes the transposes, `k·qᵀ` and `vᵀ·weights`, so that only a block's queries and its results
//! have to be transposed, and each of them once.

use std::ops::Range;
use std::slice;

use super::block::{Block, pieces};
use super::forward::Sums;
use super::product::{Left, Old, multiply, panel_width};
use super::rows::{Matrix, pitch};
use super::scores::{Lanes, NO_PEAK, weigh};
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, MAX_LANES};

/// The keys of one step. Their scores stay in the first-level cache.
pub const KEYS: usize = 96;

/// A block's rows, transposed a panel at a time.
#[derive(Clone, Copy)]
pub struct Panels {
    pub start: *mut f32,
    /// The head size, rounded up to whole vectors.
    pub height: usize,
}

impl Panels {
    /// `column` is its first.
    pub fn panel<V: Floats>(self, column: usize) -> Matrix {
        Matrix { start: self.start.wrapping_add(column * self.height), pitch: panel_width::<V>() }
    }

    /// Fills the panel that starts at `column` from `count` rows, to which it first adds rows of zeros up to
    /// whole vectors.
    pub unsafe fn pack<V: Floats>(self, column: usize, count: usize, rows: Matrix) {
        // SAFETY: the caller has `V`, and a panel's worth of padded rows.
        unsafe {
            rows.from(count, 0).clear(count.next_multiple_of(V::LANES) - count);
            rows.transpose::<V>([count, self.height], self.panel::<V>(column));
        }
    }
}

/// Gives `finish` the sums over `keys` for each panel of the block.
///
/// # Safety
/// The processor has `V`, and the problem's tensors are held.
pub unsafe fn attend<V: Floats>(block: &Block<'_>, keys: Range<usize>, finish: &dyn Fn(&Block<'_>, Sums)) {
    let (problem, width) = (block.problem, panel_width::<V>());
    let (size, pitch) = (problem.size, pitch(problem.size));
    let (height, columns) = (size.next_multiple_of(V::LANES), block.columns.len().next_multiple_of(width));
    let panels = || (0..columns).step_by(width).map(|first| (first, block.part(first, width)));
    const { assert!(KEYS >= 4 * MAX_LANES, "the rows for keys also hold a panel's queries") };
    let [wide, tall] = [columns * height, KEYS * pitch];
    let lengths = [wide, wide, tall, tall, KEYS * width, columns, columns, columns, columns, width];
    with_scratch(lengths, |[q, out, k, v, scores, peaks, totals, positions, slopes, factors]| {
        let [q, out] = [q, out].map(|start| Panels { start, height });
        let [k_rows, v_rows] = [k, v].map(|start| Matrix { start, pitch });
        let scores = Matrix { start: scores, pitch: width };
        let [q_source, k, v] =
            [block.query_rows(problem.q), block.key_rows(problem.k), block.key_rows(problem.v)];
        // SAFETY: the arrays have those lengths, and the columns and keys are the problem's.
        unsafe {
            for (first, panel) in panels() {
                q_source.read::<V>(panel.columns.clone(), problem.query_factor(), k_rows);
                q.pack::<V>(first, panel.columns.len(), k_rows);
            }
            out.start.write_bytes(0, wide);
            totals.write_bytes(0, columns);
            slice::from_raw_parts_mut(peaks, columns).fill(NO_PEAK);
            let lanes = Lanes::new::<V>(block, [positions, slopes]);

            for step in pieces(keys, KEYS) {
                let (k, v) = (k.view::<V>(step.clone(), k_rows), v.view::<V>(step.clone(), v_rows));
                for (first, panel) in panels() {
                    let seen = panel.seen(&step);
                    if seen.is_empty() {
                        continue;
                    }
                    let (count, width) = (seen.len(), panel.columns.len());
                    let [k, v] = [k, v].map(|rows| rows.from(seen.start - step.start, 0));
                    let (q, out) = (q.panel::<V>(first), out.panel::<V>(first));
                    multiply::<V>([count, width, size], Left::Plain(k), q, scores, Old::Dropped);
                    lanes.mask::<V>(&panel, seen, scores);
                    weigh::<V>([count, width], scores, [peaks.add(first), totals.add(first), factors]);
                    multiply::<V>(
                        [size, width, count],
                        Left::Transposed(v),
                        scores,
                        out,
                        Old::Scaled(factors),
                    );
                }
            }

            for (first, panel) in panels() {
                out.panel::<V>(first).transpose::<V>([height, panel.columns.len()], k_rows);
                finish(&panel, Sums { values: k_rows, peaks: peaks.add(first), totals: totals.add(first) });
            }
        }
    });
}
