//! Many tokens: shares tiles of rows and batches of tokens among the threads, which unpack panels of them.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::integer::{self, PanelGroup};
use super::job::{Job, Part};
use super::kernels::Method;
use super::{GROUP, Rows, Sums, TILE_ROWS, float};
use crate::cpu::cache::{self, LINE_BYTES, prefetch};
use crate::cpu::parallel_shares;
use crate::quant::WeightFormat;

/// A panel is used for at most this many tokens, and for at least a quarter as many where there are that many.
const PANEL_TOKENS: usize = 256;
/// A panel has at most this many groups, or columns of floats, so that it stays in the first-level cache.
const PANEL_GROUPS: usize = 20;
const PANEL_COLUMNS: usize = 192;

impl Job {
    /// # Safety
    /// The activations are prepared for panels, and the tensors are checked and held.
    pub unsafe fn multiply_panels(&self, threads: usize, token_bytes: usize) {
        let tiles = self.units(TILE_ROWS);
        // A thread keeps to one batch of tokens, whose activations stay in its second-level cache.
        let mut batch = PANEL_TOKENS;
        while batch > PANEL_TOKENS / 4
            && (batch * token_bytes > cache::level_2_bytes() * 2 / 3
                || tiles * self.tokens.div_ceil(batch) < 8 * threads)
        {
            batch /= 2;
        }
        let batches = self.tokens.div_ceil(batch);
        let batch = self.tokens.div_ceil(batches).next_multiple_of(self.kernels.tokens_at_once);
        let tile_nanos = 0.02 * self.weight_bytes() * (batch + 4) as f32 / tiles as f32;
        parallel_shares(batches * tiles, tile_nanos, |items, _| {
            for item in items {
                let (first, tile) = (item / tiles * batch, item % tiles);
                for (part, rows) in self.rows_of(tile..tile + 1, TILE_ROWS) {
                    // SAFETY: as the caller says, and only this thread has these rows of these tokens.
                    unsafe { self.multiply_tile(part, rows, first..self.tokens.min(first + batch)) };
                }
            }
        });
    }

    unsafe fn multiply_tile(&self, part: &Part, rows: Range<usize>, tokens: Range<usize>) {
        /// Kernels write the sums of up to 8 tokens at once.
        #[repr(align(64))]
        struct Aligned(#[allow(dead_code)] [Sums; PANEL_TOKENS + 8]);
        let mut buffers = [const { MaybeUninit::<Aligned>::uninit() }; 2];
        let sums = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<Sums>());
        for (index, matrix) in part.matrices.iter().enumerate() {
            let own = matrix.rows.part(rows.clone());
            let mut upcoming = Upcoming::new(own.first.wrapping_add(own.bytes()), own.bytes(), tokens.len());
            let writes = index + 1 == part.matrices.len();
            // Runs a kernel on the tokens `few`, and does what else fits in beside it.
            let mut step = |few: Range<usize>, ends_rows: bool, kernel: &dyn Fn(*mut Sums)| {
                let sums = sums.map(|sums| sums.wrapping_add(few.start - tokens.start));
                upcoming.prefetch(few.len());
                if writes && ends_rows {
                    part.output.prefetch(few.clone(), rows.start);
                }
                kernel(sums[index]);
                if writes && ends_rows {
                    // SAFETY: the caller has the outputs, and their sums are complete.
                    unsafe { (self.kernels.finish)(&part.output, few, rows.clone(), [sums[0], sums[1]]) };
                }
            };
            // SAFETY: the caller has the rows and the tokens.
            unsafe {
                own.padded(TILE_ROWS, |own| self.each_panel(own, matrix.format, tokens.clone(), &mut step))
            };
        }
    }

    /// Unpacks a whole tile's rows, panel by panel. `step` gets each kernel's call, with its tokens and
    /// whether its panel is the last.
    unsafe fn each_panel(
        &self,
        rows: Rows,
        format: WeightFormat,
        tokens: Range<usize>,
        mut step: impl FnMut(Range<usize>, bool, &dyn Fn(*mut Sums)),
    ) {
        const { assert!(PANEL_COLUMNS * size_of::<Sums>() <= PANEL_GROUPS * size_of::<PanelGroup>()) };
        let mut buffer = MaybeUninit::<[PanelGroup; PANEL_GROUPS]>::uninit();
        let (panel, method) = (buffer.as_mut_ptr().cast::<PanelGroup>(), self.kernels.method(format));
        let (most_columns, at_once) = match method {
            Method::Integer(_) => (PANEL_GROUPS * GROUP, self.kernels.tokens_at_once),
            Method::Float(method) => (PANEL_COLUMNS, method.tokens_at_once),
        };
        let (blocks, most_blocks) =
            (self.columns / format.block_elements(), most_columns / format.block_elements());
        // With no columns, one empty panel zeroes the sums.
        let panels = blocks.div_ceil(most_blocks).max(1);
        let width = blocks.div_ceil(panels);
        for index in 0..panels {
            let (first, continues) = (index * width, index > 0);
            let count = width.min(blocks - first);
            let (column, columns) = (first * format.block_elements(), count * format.block_elements());
            // SAFETY: the caller has the rows and the tokens, and the panel has room.
            unsafe {
                let weights = rows.first.add(first * format.block_bytes());
                match method {
                    Method::Integer(method) => (method.pack)(weights, rows.stride, count, panel),
                    Method::Float(method) => (method.pack)(weights, rows.stride, count, panel.cast()),
                }
                for token in tokens.clone().step_by(at_once) {
                    let few = token..tokens.end.min(token + at_once);
                    step(few.clone(), index + 1 == panels, &|sums| match method {
                        Method::Integer(method) => {
                            let x = self.blocks.add((token * self.columns + column * at_once) / GROUP);
                            let (groups, center) = (columns / GROUP, method.center);
                            (method.multiply)(&integer::PanelProduct {
                                panel,
                                groups,
                                center,
                                x,
                                sums,
                                continues,
                            });
                        }
                        Method::Float(method) => {
                            let (x_stride, tokens, panel) = (self.float_stride, few.len(), panel.cast());
                            let x = self.floats.add(token * x_stride + column);
                            (method.multiply)(&float::PanelProduct {
                                panel,
                                columns,
                                x,
                                x_stride,
                                tokens,
                                sums,
                                continues,
                            });
                        }
                    });
                }
            }
        }
    }
}

/// The next tile's weights, which are fetched a little at a time while this one is multiplied.
struct Upcoming {
    next: *const u8,
    lines: usize,
    lines_per_token: usize,
}

impl Upcoming {
    fn new(next: *const u8, bytes: usize, tokens: usize) -> Upcoming {
        let lines = bytes.div_ceil(LINE_BYTES);
        Upcoming { next, lines, lines_per_token: lines.div_ceil(tokens.max(1)) }
    }

    fn prefetch(&mut self, tokens: usize) {
        for _ in 0..self.lines.min(tokens * self.lines_per_token) {
            prefetch::<2>(self.next);
            self.next = self.next.wrapping_add(LINE_BYTES);
            self.lines -= 1;
        }
    }
}
