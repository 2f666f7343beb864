//! A few tokens: shares the rows among the threads, which read them once, as fast as memory allows.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::job::{Job, Part};
use super::kernels::Method;
use super::{GROUP, RUNS, Rows, Sums, TILE_ROWS};
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::parallel_shares;

/// A run ends after this many rows or bytes. It has reached full speed long before, and a second token
/// finds the runs in the last cache.
const RUN_ROWS: usize = 256;
const RUN_BYTES: usize = 128 << 10;
/// How far ahead each run is prefetched. The processor's own prefetcher does the rest.
const AHEAD_BYTES: usize = 256;

impl Job {
    /// # Safety
    /// The activations are prepared for streaming, and the tensors are checked and held.
    pub unsafe fn stream(&self) {
        let units = self.units(RUNS);
        // A core reads some 10 bytes a nanosecond.
        parallel_shares(units, 0.1 * self.weight_bytes() * self.tokens as f32 / units as f32, |units, _| {
            for (part, mut rows) in self.rows_of(units, RUNS) {
                while !rows.is_empty() {
                    let count = rows_at_once(rows.len(), part.matrices[0].rows.stride);
                    // SAFETY: as the caller says, and only this thread has these rows.
                    unsafe { self.stream_rows(part, rows.start..rows.start + count) };
                    rows.start += count;
                }
            }
        });
    }

    unsafe fn stream_rows(&self, part: &Part, rows: Range<usize>) {
        let mut buffers = [const { MaybeUninit::<[f32; RUNS * RUN_ROWS]>::uninit() }; 2];
        let sums = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<f32>());
        for token in 0..self.tokens {
            // SAFETY: the caller has the rows, the token is prepared, and the buffers hold whole tiles.
            unsafe {
                for (matrix, &sums) in part.matrices.iter().zip(&sums) {
                    // The last tile's spare sums are read, though never used.
                    sums.cast::<Sums>().add((rows.len() - 1) / TILE_ROWS).write([0.0; TILE_ROWS]);
                    matrix.rows.part(rows.clone()).padded(RUNS, |own| {
                        match self.kernels.method(matrix.format) {
                            Method::Integer(method) => {
                                (method.stream)(own, self.blocks.add(token * (self.columns / GROUP)), sums)
                            }
                            Method::Float(method) => {
                                (method.stream)(own, self.floats.add(token * self.float_stride), sums)
                            }
                        }
                    });
                }
                for (index, start) in rows.clone().step_by(TILE_ROWS).enumerate() {
                    let sums = sums.map(|sums| sums.cast_const().cast::<Sums>().add(index));
                    (self.kernels.finish)(
                        &part.output,
                        token..token + 1,
                        start..rows.end.min(start + TILE_ROWS),
                        sums,
                    );
                }
            }
        }
    }
}

/// How many of the rows that are left make the next runs.
fn rows_at_once(left: usize, row_bytes: usize) -> usize {
    let longest = (RUN_BYTES / row_bytes.max(1)).clamp(1, RUN_ROWS);
    let all = left / RUNS;
    match all.div_ceil(all.div_ceil(longest).max(1)) {
        0 => left,
        // Runs this far apart would compete for the same sets of the first-level cache.
        run if run > 1 && (run * row_bytes).is_multiple_of(2048) && !row_bytes.is_multiple_of(2048) => {
            RUNS * (run - 1)
        }
        run => RUNS * run,
    }
}

/// Prefetches runs that are read side by side.
pub struct Ahead {
    /// In the first run.
    next: *const u8,
    end: *const u8,
    runs: usize,
    run_bytes: usize,
}

impl Ahead {
    #[inline(always)]
    pub fn new(rows: Rows, runs: usize) -> Ahead {
        let run_bytes = rows.count / runs * rows.stride;
        Ahead { next: rows.first, end: rows.first.wrapping_add(run_bytes), runs, run_bytes }
    }

    /// The first run is about to be read as far as `place`.
    #[inline(always)]
    pub fn keep_before(&mut self, place: *const u8) {
        while self.next < place.wrapping_add(AHEAD_BYTES).min(self.end) {
            for run in 0..self.runs {
                prefetch::<1>(self.next.wrapping_add(run * self.run_bytes));
            }
            self.next = self.next.wrapping_add(LINE_BYTES);
        }
    }
}
