//! A pass of a reduction on a CPU.

use std::mem::MaybeUninit;
use std::slice;

use anywarp_core::{DType, Result, Stream};

use super::folds::{Loops, integer};
use super::{Line, Pass};
use crate::{Path, Tensor, cpu};

/// The elements that are widened at a time, and the lines that are read together.
const TILE: usize = 1024;
const TASK_ELEMENTS: usize = 1 << 15;

/// It depends on the shape alone, and keeps each chain of additions short.
pub fn part_length(line: Line, neighbours: usize) -> usize {
    if line.is_across { (TASK_ELEMENTS / neighbours.min(TILE)).clamp(128, 2048) } else { TASK_ELEMENTS }
}

pub fn run(stream: &Stream, pass: &Pass<'_>) -> Result<Path> {
    let (reads, line) = (pass.from.tensors(), pass.line);
    let is_float = reads[0].dtype().is_float();
    let loops = Loops::new(pass.reduction, is_float);
    let (neighbours, others) = pass.kept.lines();
    let part_length = pass.part_length.min(line.length);
    let tile = if line.is_across { TILE } else { (TILE / part_length.max(1)).max(1) }.min(neighbours.size);
    let (job, tiles) = (Job { pass, values: reads[0], loops, is_float }, neighbours.size.div_ceil(tile));
    let nanos = (tile * (part_length + 16)) as f32 * 0.1;
    cpu::run(stream, &reads, &pass.to.tensors(), || {
        cpu::parallel_shares(others.len() * pass.parts * tiles, nanos, |tasks, _| {
            for task in tasks {
                let (first, part) = (task % tiles * tile, task / tiles % pass.parts);
                let [from, to] = others.offsets(task / tiles / pass.parts);
                let ([from_step, to_step], start) = (neighbours.strides, part * pass.part_length);
                let tile = Tile {
                    from: from + first * from_step + start * line.stride,
                    to: to + first * to_step + part * pass.part_stride,
                    steps: neighbours.strides,
                    lines: tile.min(neighbours.size - first),
                    start,
                    length: part_length.min(line.length - start),
                };
                // SAFETY: the tensors are checked and held, and each result belongs to one task.
                unsafe { job.run(tile) };
            }
        });
        Ok(())
    })?;
    Ok(cpu::path())
}

/// One part of some neighbouring lines.
#[derive(Clone, Copy)]
struct Tile {
    from: usize,
    to: usize,
    /// From line to line, in the input and in the output.
    steps: [usize; 2],
    lines: usize,
    /// Where the part starts in its line.
    start: usize,
    length: usize,
}

/// Its unsafe methods need the pass's tensors to be held, and to have the elements that they name.
struct Job<'a> {
    pass: &'a Pass<'a>,
    values: &'a Tensor,
    loops: Loops,
    is_float: bool,
}

type Buffer<T> = [MaybeUninit<T>; TILE];

fn filled<T: Copy>(buffer: &mut Buffer<T>, count: usize, value: T) -> &mut [T] {
    buffer[..count].fill(MaybeUninit::new(value));
    // SAFETY: these have just been written.
    unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), count) }
}

impl Job<'_> {
    unsafe fn read<'v>(&self, offset: usize, stride: usize, copy: &'v mut [f32]) -> &'v [f32] {
        let line = cpu::Line::with_stride(self.values, stride).offset(offset);
        // SAFETY: the caller has these elements.
        unsafe {
            if let Some(first) = line.as_f32() {
                return slice::from_raw_parts(first, copy.len());
            }
            line.read(copy);
        }
        copy
    }

    unsafe fn run(&self, tile: Tile) {
        let Job { pass, loops, .. } = *self;
        let (Line { stride, is_across, .. }, has_indices) = (pass.line, pass.to.indices.is_some());
        let mut buffers =
            ([MaybeUninit::uninit(); TILE], [MaybeUninit::uninit(); TILE], [MaybeUninit::uninit(); TILE]);
        let totals = filled(&mut buffers.0, tile.lines, loops.identity);
        let indices = filled(&mut buffers.1, if has_indices { tile.lines } else { 0 }, usize::MAX);
        let copy = filled(&mut buffers.2, if is_across { tile.lines } else { tile.length.min(TILE) }, 0.0);
        // SAFETY: all offsets are within the tile, and the loops were chosen for this processor.
        unsafe {
            if is_across {
                for place in 0..tile.length {
                    let values = self.read(tile.from + place * stride, tile.steps[0], copy);
                    if !has_indices {
                        (loops.across)(totals, values);
                    }
                    for (line, index) in indices.iter_mut().enumerate() {
                        self.challenge((&mut totals[line], index), values[line], tile, [line, place]);
                    }
                }
            } else {
                for (line, total) in totals.iter_mut().enumerate() {
                    for first in (0..tile.length).step_by(TILE) {
                        let copy = &mut copy[..TILE.min(tile.length - first)];
                        let values =
                            self.read(tile.from + line * tile.steps[0] + first * stride, stride, copy);
                        if !has_indices {
                            *total = (loops.along)(*total, values);
                            continue;
                        }
                        let top = self.rank((loops.along)(loops.identity, values));
                        if top >= self.rank(*total) {
                            for (at, &value) in
                                values.iter().enumerate().filter(|&(_, &v)| self.rank(v) == top)
                            {
                                self.challenge((total, &mut indices[line]), value, tile, [line, first + at]);
                            }
                        }
                    }
                }
            }
            self.write(tile, totals, indices);
        }
    }

    /// Orders the values, with NaN on top and the two zeros equal.
    #[inline(always)]
    fn rank(&self, value: f32) -> i32 {
        match integer(value) {
            own if !self.is_float => own,
            _ if value.is_nan() => i32::MAX,
            own if own < 0 => -(own & i32::MAX),
            own => own,
        }
    }

    /// Makes an element of the tile the best, if it is greater, or equal and earlier.
    #[inline(always)]
    unsafe fn challenge(
        &self,
        best: (&mut f32, &mut usize),
        value: f32,
        tile: Tile,
        [line, place]: [usize; 2],
    ) {
        let (own, rival) = (self.rank(value), self.rank(*best.0));
        if own >= rival {
            let offset = tile.from + line * tile.steps[0] + place * self.pass.line.stride;
            // SAFETY: earlier indices lie as the values do.
            let read = |indices: &Tensor| unsafe { *(indices.address as *const i32).add(offset) as usize };
            let index = self.pass.from.indices.as_ref().map_or(0, read)
                + (tile.start + place) * self.pass.line.index_step;
            if own > rival || index < *best.1 {
                (*best.0, *best.1) = (value, index);
            }
        }
    }

    unsafe fn write(&self, tile: Tile, totals: &mut [f32], indices: &[usize]) {
        if self.pass.divisor != 1.0 {
            totals.iter_mut().for_each(|total| *total /= self.pass.divisor);
        }
        // SAFETY: the caller has the tile's results.
        unsafe {
            if let Some(values) = &self.pass.to.values {
                cpu::Line::with_stride(values, tile.steps[1]).offset(tile.to).write(totals);
            }
            let Some(to) = &self.pass.to.indices else { return };
            for (line, &index) in indices.iter().enumerate() {
                let offset = tile.to + line * tile.steps[1];
                match to.dtype() {
                    DType::I64 => *(to.address as *mut i64).add(offset) = index as i64,
                    _ => *(to.address as *mut i32).add(offset) = index as i32,
                }
            }
        }
    }
}
