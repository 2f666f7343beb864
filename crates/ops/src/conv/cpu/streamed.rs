//! Few pixels and many weights, where packing the weights would take longer than using them.
//!
//! Here vectors run along pixels, and each weight is read where it lies. The channels are copied to padded
//! planes, one for each phase of the stride, so that a tap reads a plane from some offset on. A thread has
//! the same filters in each call, which then stay in its cache.

use std::array::from_fn;
use std::ops::Range;

use anywarp_core::{DType, Result};

use super::bands::{block, part};
use super::image::Image;
use super::plane::Plane;
use super::tile::{ROWS, odd_pitch, panel};
use super::{Job, nanos, winograd};
use crate::conv::pass::{Pass, sizes};
use crate::conv::window::Axis;
use crate::cpu::cache::{prefetch, with_scratch};
use crate::cpu::parallel_tasks;
use crate::cpu::simd::Floats;

/// The products that are summed in registers at once. Their planes stay in the first-level cache.
const TERMS: usize = 288;
/// The least filters of a task, which has to copy all of the input.
const LEAST_FILTERS: usize = 16;

/// Whether it applies, and the lanes that it wastes cost less than preparing the weights.
pub fn pays<V: Floats>(pass: &Pass, threads: usize) -> bool {
    let [groups, filters, depth, rows, columns] = sizes(&pass.weight);
    let pixels = pass.output.len() / pass.output.shape()[1];
    let is_near = |(axis, taps): (&Axis, usize)| axis.dilation.unsigned_abs().saturating_mul(taps - 1) < 16;
    // Filters that are neighbours in memory need no transposition, and would share cache lines here.
    let is_apart = pass.weight.dtype() == DType::F32 && pass.weight.strides()[1] > 1;
    if groups > 1 || filters.min(depth) < 64 || pixels > 400 || !is_apart {
        return false;
    }
    if !pass.axes.iter().zip([rows, columns]).all(is_near) {
        return false;
    }
    // In multiplications for each pair of channels. Threads that share a panel each prepare it.
    let repeats = (threads as f32 / filters.div_ceil(panel::<V>()) as f32).max(1.0);
    let other = match winograd::pays(pass) {
        true => winograd::cost(pass, repeats * V::LANES as f32 / 8.0),
        false => (rows * columns) as f32 * (pixels as f32 + repeats * 3.0 * V::LANES as f32),
    };
    ((rows * columns * Grid::new(pass).places().next_multiple_of(V::LANES)) as f32) < other
}

/// A plane along one axis.
#[derive(Clone, Copy)]
struct Side {
    axis: Axis,
    /// The position in the input of the first place of the first phase.
    origin: isize,
    phases: usize,
    outputs: usize,
    /// The places that the outputs read.
    length: usize,
    /// Less than the length where the padding after a line is also that before the next.
    period: usize,
}

impl Side {
    fn new(axis: Axis, taps: usize, inputs: usize, outputs: usize) -> Side {
        let origin = axis.position(0, 0).min(axis.position(0, taps - 1));
        let extent = (taps - 1) * axis.dilation.unsigned_abs();
        let length = outputs + extent / axis.stride;
        let padding = (-origin).min(origin + length as isize - inputs as isize);
        let overlap = if axis.stride == 1 { padding.clamp(0, extent as isize) as usize } else { 0 };
        Side { axis, origin, phases: axis.stride.min(extent + 1), outputs, length, period: length - overlap }
    }

    /// The phase and the place that a tap of the first output reads.
    fn tap(self, tap: usize) -> [usize; 2] {
        let position = (self.axis.position(0, tap) - self.origin) as usize;
        [position % self.axis.stride, position / self.axis.stride]
    }

    /// The places of a phase that are not padding, and the input at the first.
    fn inside(self, phase: usize, inputs: usize) -> (Range<usize>, usize) {
        let (origin, stride) = (self.origin + phase as isize, self.axis.stride);
        let place =
            |input: usize| ((input as isize - origin).max(0) as usize).div_ceil(stride).min(self.length);
        (place(0)..place(inputs), (place(0) * stride).wrapping_add_signed(origin))
    }
}

/// The places of a plane, which holds the whole batch.
#[derive(Clone, Copy)]
struct Grid {
    batch: usize,
    down: Side,
    across: Side,
}

impl Grid {
    fn new(pass: &Pass) -> Grid {
        let (inputs, outputs) = (pass.input.shape(), pass.output.shape());
        let [down, across] =
            [0, 1].map(|at| Side::new(pass.axes[at], pass.taps()[at], inputs[2 + at], outputs[2 + at]));
        Grid { batch: outputs[0], down, across }
    }

    fn at(&self, image: usize, row: usize, column: usize) -> usize {
        (image * self.down.period + row) * self.across.period + column
    }

    /// Up to the last output.
    fn places(&self) -> usize {
        self.at(self.batch - 1, self.down.outputs - 1, self.across.outputs)
    }

    /// From one phase to the next, with a spare vector.
    fn pitch<V: Floats>(&self) -> usize {
        odd_pitch(self.at(self.batch - 1, self.down.length - 1, self.across.length) + V::LANES)
    }

    /// Copies some channels to `[phase][channel][place]`, whose padding is zeros already.
    unsafe fn load<V: Floats>(&self, input: &Image, channels: Range<usize>, to: *mut f32, apart: usize) {
        let (Grid { down, across, .. }, Image { start, shape, strides }) = (*self, *input);
        for phase in 0..down.phases * across.phases {
            let (rows, top) = down.inside(phase / across.phases, shape[2]);
            let (columns, left) = across.inside(phase % across.phases, shape[3]);
            for image in (0..self.batch).filter(|_| !columns.is_empty()) {
                for (row, y) in rows.clone().zip((top..shape[2]).step_by(down.axis.stride)) {
                    let offset =
                        image * strides[0] + channels.start * strides[1] + y * strides[2] + left * strides[3];
                    let strides = [strides[1], strides[3].wrapping_mul(across.axis.stride)];
                    let plane =
                        Plane { start: start.offset(offset), size: [channels.len(), columns.len()], strides };
                    // SAFETY: the caller has the room. The zeros after a row fall on padding or on later rows.
                    unsafe {
                        plane.read::<V>(
                            to.add(phase * apart + self.at(image, row, columns.start)),
                            self.pitch::<V>(),
                        )
                    };
                }
            }
        }
    }
}

/// The offsets of one channel's tap.
struct Term {
    weight: usize,
    plane: usize,
    /// Of the same weight in one of a tile's filters, each in turn.
    ahead: usize,
}

/// # Safety
/// The processor has `V`, the job's tensors are held, and it [`pays`].
pub unsafe fn run<V: Floats>(job: &Job) -> Result<()> {
    let (grid, strides, columns) = (Grid::new(job.pass), job.pass.weight.strides(), job.pass.taps()[1]);
    let slice = (TERMS / job.taps).next_multiple_of(16).min(job.depth);
    let list = |channels: usize| -> Vec<Term> {
        let term = |index: usize| {
            // In the order of the weights in memory.
            let [channel, tap] = match strides[2] < strides[3].max(strides[4]) {
                true => [index % channels, index / channels],
                false => [index / job.taps, index % job.taps],
            };
            let (down, across) = (grid.down.tap(tap / columns), grid.across.tap(tap % columns));
            let plane = (down[0] * grid.across.phases + across[0]) * slice + channel;
            let weight = channel * strides[2] + tap / columns * strides[3] + tap % columns * strides[4];
            let plane = plane * grid.pitch::<V>() + grid.at(0, down[1], across[1]);
            Term { weight, plane, ahead: weight + index % ROWS * strides[1] }
        };
        (0..channels * job.taps).map(term).collect()
    };
    let terms = [list(slice), list(job.depth % slice)];
    let units = job.filters.div_ceil(LEAST_FILTERS);
    let tasks = units.min(job.threads);
    let total = nanos(job.pass.weight.len().saturating_mul(grid.places().div_ceil(V::LANES)));
    parallel_tasks(tasks, total / tasks as f32, &|task| {
        let units = part(units, tasks, task);
        let filters = units.start * LEAST_FILTERS..job.filters.min(units.end * LEAST_FILTERS);
        // SAFETY: no two tasks write the same outputs.
        unsafe { apply::<V>(job, &grid, slice, &terms, filters) }
    });
    Ok(())
}

/// `terms` are those of a whole slice of channels, and of the rest.
unsafe fn apply<V: Floats>(
    job: &Job,
    grid: &Grid,
    slice: usize,
    terms: &[Vec<Term>; 2],
    filters: Range<usize>,
) {
    let (strides, count, places) = (job.pass.weight.strides(), filters.len(), grid.places());
    let (apart, pitch) = (slice * grid.pitch::<V>(), odd_pitch(places + V::LANES));
    let weights = |filter: usize, channel: usize| {
        (job.pass.weight.address as *const f32)
            .wrapping_add((filters.start + filter) * strides[1] + channel * strides[2])
    };
    let rooms = [grid.down.phases * grid.across.phases * apart, (count + ROWS) * pitch, count + ROWS];
    // SAFETY: each array has the room that its use needs. Rows past the last repeat it into spare sums.
    with_scratch(rooms, |[planes, sums, bias]: [*mut f32; 3]| unsafe {
        planes.write_bytes(0, rooms[0]);
        job.read_bias(filters.start, count, bias, count + ROWS);
        for row in 0..count + ROWS {
            let row_sums = std::ptr::slice_from_raw_parts_mut(sums.add(row * pitch), pitch);
            (*row_sums).fill(bias.add(row).read());
        }
        for channels in (0..job.depth.div_ceil(slice)).map(|index| block(job.depth, slice, index)) {
            grid.load::<V>(&job.input, channels.clone(), planes, apart);
            let (terms, mut first) = (&terms[usize::from(channels.len() < slice)][..], 0);
            while first < count {
                let height = if matches!(count - first, 1..=4 | 7 | 8) { 4 } else { ROWS };
                let rows = from_fn(|row| weights((first + row).min(count - 1), channels.start));
                let next = if first + height < count {
                    weights(first + height, channels.start)
                } else {
                    weights(0, channels.end)
                };
                for place in (0..places).step_by(panel::<V>()) {
                    let (planes, sums) = (planes.add(place), sums.add(first * pitch + place));
                    let tile = Tile { terms, rows, next, planes, sums, pitch };
                    let vectors = (places - place).div_ceil(V::LANES);
                    if height == ROWS { tile.add::<V, ROWS>(vectors) } else { tile.add::<V, 4>(vectors) }
                }
                first += height;
            }
        }
        let Image { start, shape: [batch, _, height, width], strides } = job.output;
        for [image, row] in (0..batch * height).map(|line| [line / height, line % height]) {
            let start = start.offset(image * strides[0] + filters.start * strides[1] + row * strides[2]);
            Plane { start, size: [count, width], strides: [strides[1], strides[3]] }
                .write::<V>(sums.add(grid.at(image, row, 0)), pitch);
        }
    });
}

/// A few filters by up to a panel of places.
struct Tile<'a> {
    terms: &'a [Term],
    rows: [*const f32; ROWS],
    /// The first row of the next tile, which is prefetched.
    next: *const f32,
    planes: *const f32,
    sums: *mut f32,
    pitch: usize,
}

impl Tile<'_> {
    unsafe fn add<V: Floats, const HEIGHT: usize>(&self, vectors: usize) {
        // SAFETY: the processor has `V`, and the operands are that large.
        unsafe {
            match vectors {
                1 => self.add_vectors::<V, HEIGHT, 1>(),
                3 if const { V::REGISTERS == 32 } => self.add_vectors::<V, HEIGHT, 3>(),
                4.. if const { V::REGISTERS == 32 } => self.add_vectors::<V, HEIGHT, 4>(),
                _ => self.add_vectors::<V, HEIGHT, 2>(),
            }
        }
    }

    #[allow(clippy::needless_range_loop)]
    unsafe fn add_vectors<V: Floats, const HEIGHT: usize, const VECTORS: usize>(&self) {
        // SAFETY: as in `add`.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let mut sums = [[V::zero(); VECTORS]; HEIGHT];
                    for term in self.terms {
                        let mut vectors = [V::zero(); VECTORS];
                        for vector in 0..VECTORS {
                            vectors[vector] = V::load(self.planes.add(term.plane + vector * V::LANES));
                        }
                        prefetch::<2>(self.next.wrapping_add(term.ahead).cast());
                        for row in 0..HEIGHT {
                            let weight = V::splat(self.rows[row].add(term.weight).read());
                            for vector in 0..VECTORS {
                                sums[row][vector] = weight.mul_add(vectors[vector], sums[row][vector]);
                            }
                        }
                    }
                    for row in 0..HEIGHT {
                        for vector in 0..VECTORS {
                            let to = self.sums.add(row * self.pitch + vector * V::LANES);
                            sums[row][vector].add(V::load(to)).store(to);
                        }
                    }
                },
            )
        }
    }
}
