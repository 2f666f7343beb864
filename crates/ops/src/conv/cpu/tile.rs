//! The register kernel. It sums outer products as GEMM's does, but finds its rows in tables of addresses,
//! and sums over several taps.

use std::array::from_fn;

use super::Table;
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::simd::Floats;

/// Of a whole tile. A table of `a` has entries up to a multiple of this.
pub const ROWS: usize = 6;
/// How far ahead `b` is prefetched.
const AHEAD_STEPS: usize = 8;

/// The columns of a whole tile.
pub const fn panel<V: Floats>() -> usize {
    V::REGISTERS / 8 * V::LANES
}

/// `c[row][column] = start + Σ a[tap][row][step] * b[tap][step][column]`, in one panel of columns.
#[derive(Clone, Copy)]
pub struct Product {
    pub rows: usize,
    /// Up to [`panel`]. Whole vectors are read and written.
    pub columns: usize,
    pub taps: usize,
    pub steps: usize,
    /// The address of each row of each tap, what is added to each, and the entries from tap to tap.
    pub a: Table,
    pub a_offset: usize,
    pub a_pitch: usize,
    pub b: *const f32,
    /// From tap to tap, and from step to step.
    pub b_strides: [usize; 2],
    pub c: Table,
    pub c_offset: usize,
    /// A row from which all start, or else they start from what `c` holds.
    pub start: Option<*const f32>,
}

impl Product {
    /// # Safety
    /// The processor has `V`, and the operands are that large.
    pub unsafe fn run<V: Floats>(&self) {
        let (whole, rest) = (self.rows - self.rows % ROWS, self.rows % ROWS);
        // SAFETY: the caller says so.
        unsafe {
            self.of_height::<V, ROWS>(0, whole);
            match rest {
                0 => {}
                1 | 2 => self.of_height::<V, 2>(whole, self.rows),
                3 | 4 => self.of_height::<V, 4>(whole, self.rows),
                _ => self.of_height::<V, ROWS>(whole, self.rows),
            }
        }
    }

    unsafe fn of_height<V: Floats, const HEIGHT: usize>(&self, first: usize, end: usize) {
        let vectors = self.columns.div_ceil(V::LANES);
        // SAFETY: as in `run`.
        unsafe {
            if const { V::REGISTERS == 32 } {
                match vectors {
                    3 => return self.tiles::<V, HEIGHT, 3>(first, end),
                    4 => return self.tiles::<V, HEIGHT, 4>(first, end),
                    _ => {}
                }
            }
            match vectors {
                1 => self.tiles::<V, HEIGHT, 1>(first, end),
                _ => self.tiles::<V, HEIGHT, 2>(first, end),
            }
        }
    }

    unsafe fn tiles<V: Floats, const HEIGHT: usize, const VECTORS: usize>(&self, first: usize, end: usize) {
        // SAFETY: as in `run`.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for first in (first..end).step_by(HEIGHT) {
                        self.tile::<V, HEIGHT, VECTORS>(first, end - first);
                    }
                },
            )
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<V: Floats, const HEIGHT: usize, const VECTORS: usize>(&self, first: usize, rows: usize) {
        let (lines, [b_tap, b_step]) = (size_of::<[V; VECTORS]>().div_ceil(LINE_BYTES), self.b_strides);
        // SAFETY: as in `run`. A row past the last reads a spare entry of `a`, and is not stored.
        unsafe {
            for row in 0..HEIGHT.min(rows) {
                let c = self.c.add(first + row).read().add(self.c_offset).cast::<u8>();
                (0..lines).for_each(|line| prefetch::<1>(c.wrapping_add(line * LINE_BYTES)));
            }
            let mut sums = [[V::zero(); VECTORS]; HEIGHT];
            for tap in 0..self.taps {
                let entries = self.a.add(tap * self.a_pitch + first);
                let a: [*mut f32; HEIGHT] = from_fn(|row| entries.add(row).read());
                let mut b = self.b.add(tap * b_tap);
                macro_rules! step {
                    ($step:expr) => {
                        let mut vectors = [V::zero(); VECTORS];
                        for vector in 0..VECTORS {
                            vectors[vector] = V::load(b.add(vector * V::LANES));
                        }
                        for line in 0..lines {
                            prefetch::<1>(
                                b.wrapping_add(AHEAD_STEPS * b_step)
                                    .cast::<u8>()
                                    .wrapping_add(line * LINE_BYTES),
                            );
                        }
                        for row in 0..HEIGHT {
                            let factor = V::splat(a[row].add($step).read());
                            for vector in 0..VECTORS {
                                sums[row][vector] = factor.mul_add(vectors[vector], sums[row][vector]);
                            }
                        }
                        b = b.wrapping_add(b_step);
                    };
                }
                let (mut step, end) = (self.a_offset, self.a_offset + self.steps);
                while step + 1 < end {
                    step!(step);
                    step!(step + 1);
                    step += 2;
                }
                if step < end {
                    step!(step);
                }
                let _ = b;
            }
            for row in 0..HEIGHT {
                if row < rows {
                    let c = self.c.add(first + row).read().add(self.c_offset);
                    let start = self.start.unwrap_or(c);
                    for vector in 0..VECTORS {
                        let at = vector * V::LANES;
                        sums[row][vector].add(V::load(start.add(at))).store(c.add(at));
                    }
                }
            }
        }
    }
}

/// Lists `count` rows that are `pitch` apart, and repeats the last to fill a tile.
pub unsafe fn list_rows(first: *mut f32, count: usize, pitch: usize, table: Table) {
    for row in 0..count.next_multiple_of(ROWS) {
        // SAFETY: the caller has the entries and the rows.
        unsafe { table.add(row).write(first.add(row.min(count - 1) * pitch)) };
    }
}

/// At least `length` f32s, and an odd number of cache lines, so that rows stay out of each other's sets.
pub fn odd_pitch(length: usize) -> usize {
    const LINE: usize = LINE_BYTES / size_of::<f32>();
    (length.div_ceil(LINE) | 1) * LINE
}

/// A start for sums that have none.
pub const ZEROS: &[f32; 64] = &[0.0; 64];
