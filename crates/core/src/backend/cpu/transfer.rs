//! Copies and fills in host memory. Large ones use the pool, as one core cannot fill the memory bus.

use std::ops::ControlFlow;

use super::pool::Pool;
use crate::raw::{Extent, Fill};

/// Smaller transfers stay on the calling thread, in whose cache the data probably is.
const SHARED_BYTES: usize = 512 << 10;
/// The unit of sharing: a multiple of each fill's size.
const PIECE_BYTES: usize = 64 << 10;
/// About 10 GB/s.
const PIECE_NANOS: f32 = PIECE_BYTES as f32 / 10.0;

/// Rows in host memory.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: u64,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Rows {
    fn at(self, [byte, row, slice]: [usize; 3]) -> *mut u8 {
        (self.start as usize + slice * self.slice_pitch + row * self.row_pitch + byte) as *mut u8
    }

    fn end(self, extent: Extent) -> u64 {
        self.at([extent.row_bytes, extent.rows - 1, extent.slices - 1]) as u64
    }

    fn is_dense(self, extent: Extent) -> bool {
        (extent.rows == 1 || self.row_pitch == extent.row_bytes)
            && (extent.slices == 1 || self.slice_pitch == extent.row_bytes * extent.rows)
    }
}

fn volume(extent: Extent) -> usize {
    extent.row_bytes * extent.rows * extent.slices
}

/// Calls `each` with the position and length of runs that cover the extent, each within one row.
fn for_each_run(pool: Option<&'static Pool>, extent: Extent, each: impl Fn([usize; 3], usize) + Sync) {
    let total = volume(extent);
    let cover = |mut offset: usize, end: usize| {
        while offset < end {
            let (row, byte) = (offset / extent.row_bytes, offset % extent.row_bytes);
            let bytes = (extent.row_bytes - byte).min(end - offset);
            each([byte, row % extent.rows, row / extent.rows], bytes);
            offset += bytes;
        }
    };
    let Some(pool) = pool.filter(|_| total >= SHARED_BYTES) else { return cover(0, total) };
    pool.run(total.div_ceil(PIECE_BYTES) as u64, PIECE_NANOS, &|pieces, _| {
        cover(pieces.start as usize * PIECE_BYTES, total.min(pieces.end as usize * PIECE_BYTES));
        ControlFlow::Continue(())
    });
}

/// # Safety
/// All rows of both ends are valid.
pub unsafe fn copy(pool: &'static Pool, to: Rows, from: Rows, extent: Extent) {
    if extent.is_empty() {
        return;
    }
    let overlaps = to.start < from.end(extent) && from.start < to.end(extent);
    let is_dense = to.is_dense(extent) && from.is_dense(extent);
    let extent = if is_dense { Extent::linear(volume(extent)) } else { extent };
    for_each_run((!overlaps).then_some(pool), extent, |at, bytes| {
        // SAFETY: the run lies within a row of each end.
        unsafe { to.at(at).copy_from(from.at(at), bytes) }
    });
}

/// # Safety
/// All rows are valid, and aligned for `value`.
pub unsafe fn fill(pool: &'static Pool, to: Rows, value: Fill, extent: Extent) {
    unsafe fn repeat<T: Copy>(start: *mut u8, bytes: usize, value: T) {
        for index in 0..bytes / size_of::<T>() {
            // SAFETY: the caller's `bytes` are valid.
            unsafe { start.cast::<T>().add(index).write_unaligned(value) };
        }
    }
    let extent = if to.is_dense(extent) { Extent::linear(volume(extent)) } else { extent };
    // SAFETY: the run lies within a row.
    for_each_run(Some(pool), extent, |at, bytes| unsafe {
        match value {
            Fill::U8(value) => to.at(at).write_bytes(value, bytes),
            Fill::U16(value) => repeat(to.at(at), bytes, value),
            Fill::U32(value) => repeat(to.at(at), bytes, value),
        }
    });
}
