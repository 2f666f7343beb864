//! 3×3 windows by Winograd's F(4×4, 3×3), which needs 36 multiplications for what would take 144.
//!
//! Patches of 6×6 inputs and the weights are transformed, each of the 36 points is a matrix product over
//! channels, and the results are transformed back to tiles of 4×4 outputs.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anywarp_core::Result;

use super::bands::{Bands, Region, block, part};
use super::filters::Blocks;
use super::image::Pixels;
use super::tile::{Product, ROWS, ZEROS, list_rows, odd_pitch, panel};
use super::transforms::{self, both_ways};
use super::{Job, direct, nanos, table_room};
use crate::conv::pass::{Pass, sizes};
use crate::cpu::cache::{level_2_bytes, with_scratch};
use crate::cpu::parallel_tasks;
use crate::cpu::simd::{Floats, MAX_LANES};

pub const POINTS: usize = 36;

/// In multiplications for each pair of channels. Transforming a weight once costs as much as 12 tiles.
pub fn cost(pass: &Pass, transforms: f32) -> f32 {
    let ([_, filters, depth], [batch, _, height, width]) = (sizes(&pass.weight), sizes(&pass.output));
    let tiles = batch * height.div_ceil(4) * width.div_ceil(4);
    POINTS as f32 * (tiles as f32 * (1.1 + 12.0 / filters as f32 + 12.0 / depth as f32) + 12.0 * transforms)
}

/// Whether it applies, and saves more than the transforms cost.
pub fn pays(pass: &Pass) -> bool {
    let ([groups, filters, depth], [batch, _, height, width]) = (sizes(&pass.weight), sizes(&pass.output));
    let is_dense = pass.axes.iter().all(|axis| axis.stride == 1 && axis.dilation.abs() == 1);
    pass.taps() == [3, 3]
        && is_dense
        && groups == 1
        && filters.min(depth) >= 16
        && cost(pass, 1.0) < 0.9 * (9 * batch * height * width) as f32
}

/// # Safety
/// The processor has `V`, the job's tensors are held, and it [`pays`].
pub unsafe fn run<V: Floats>(job: &Job) -> Result<()> {
    let ([batch, _, height, width], depth, panels) = (job.output.shape, job.depth, job.panels::<V>());
    let size = [batch * height.div_ceil(4), width.div_ceil(4)];
    let total = nanos((size[0] * size[1] * POINTS * panels * V::REGISTERS / 8).saturating_mul(depth));
    // Weights that outgrow the last cache are transformed again for each band, so bands are then large.
    let is_huge = 4 * POINTS * depth * job.filters > 12 << 20;
    let ideal = if is_huge { 96 } else { (level_2_bytes() / 2 / (4 * POINTS * depth)).clamp(30, 96) };
    let ideal = if size[0] * size[1] <= 2 * ideal { 2 * ideal } else { ideal };
    let extra = [6.0, 16.0 / panel::<V>() as f32];
    let (bands, parts) = Bands::new(size, ideal).shared(panels, extra, job.threads, total);

    // A thread that would use them once or twice transforms weights sooner than it fetches them from other cores.
    let is_shared = bands.count() > 2 && bands.count() * parts > 2 * job.threads && !is_huge;
    let slice = depth.div_ceil(depth.div_ceil(if is_shared { 256 } else { 64 }));
    let length = POINTS * odd_pitch(slice * panel::<V>());
    // SAFETY: a block has room for each point of a slice of a panel.
    let make =
        |panel, index, to| unsafe { transform_weights::<V>(job, panel, block(depth, slice, index), to) };
    let blocks = Blocks::new([panels, depth.div_ceil(slice)], length, is_shared, &make)?;
    let (tasks, is_finite) = (bands.count() * parts, AtomicBool::new(true));
    parallel_tasks(tasks, total / tasks as f32, &|task| {
        let band = Band::new(job, bands.get(task / parts));
        // SAFETY: no two tasks write the same outputs.
        if !unsafe { band.run::<V>(&blocks, slice, part(panels, parts, task % parts)) } {
            is_finite.store(false, Relaxed);
        }
    });
    // The transforms spread an infinity or a NaN over its whole tile, and can overflow.
    // SAFETY: the caller says so.
    if is_finite.into_inner() { Ok(()) } else { unsafe { direct::run::<V>(job) } }
}

/// Makes `[point][channel][filter]`.
unsafe fn transform_weights<V: Floats>(job: &Job, index: usize, channels: Range<usize>, to: *mut f32) {
    const AT_ONCE: usize = 16;
    let mut packed = MaybeUninit::<[[V; 4]; 9 * AT_ONCE]>::uninit();
    let (packed, pitch) =
        (packed.as_mut_ptr().cast::<f32>(), job.panel::<V>(index).1.len().next_multiple_of(V::LANES));
    let apart = odd_pitch(channels.len() * pitch);
    let order = job.pass.axes.map(|axis| if axis.dilation < 0 { [2, 1, 0] } else { [0, 1, 2] });
    for first in (0..channels.len()).step_by(AT_ONCE) {
        let count = AT_ONCE.min(channels.len() - first);
        let [tap, step] = job.packed_strides(count, pitch);
        let taps = order[0].map(|row| order[1].map(|column| (3 * row + column) * tap));
        // SAFETY: `packed` has room for these channels of a panel, and `to` for all their points.
        unsafe {
            job.pack::<V>(index, channels.start + first..channels.start + first + count, packed);
            V::enable(
                #[inline(always)]
                || {
                    for channel in 0..count {
                        for lane in (0..pitch).step_by(V::LANES) {
                            let (from, to) =
                                (packed.add(channel * step + lane), to.add((first + channel) * pitch + lane));
                            both_ways!(transforms::weights, 3 => 6,
                                |row, column| V::load(from.add(taps[row][column])),
                                |row, column, point| point.store(to.add((6 * row + column) * apart)));
                        }
                    }
                },
            );
        }
    }
}

pub struct Band<'a> {
    job: &'a Job<'a>,
    pub tiles: Region,
    pub outputs: Region,
}

impl<'a> Band<'a> {
    pub fn new(job: &'a Job<'a>, tiles: Region) -> Band<'a> {
        let [_, _, height, width] = job.output.shape;
        let row = |tile: usize| tile / height.div_ceil(4) * height + tile % height.div_ceil(4) * 4;
        let columns = 4 * tiles.columns.start..width.min(4 * tiles.columns.end);
        Band { job, outputs: Region { rows: row(tiles.rows.start)..row(tiles.rows.end), columns }, tiles }
    }

    /// The image, the row and the column of each tile's first output.
    #[inline(always)]
    pub fn corners(&self) -> impl Iterator<Item = [usize; 3]> {
        let across = |[image, row]: [usize; 2]| {
            self.tiles.columns.clone().map(move |column| [image, 4 * row, 4 * column])
        };
        self.tiles.lines(self.job.output.shape[2].div_ceil(4)).flat_map(across)
    }

    /// Whether all outputs are finite.
    unsafe fn run<V: Floats>(&self, blocks: &Blocks, slice: usize, panels: Range<usize>) -> bool {
        let (job, rows, width) = (self.job, self.tiles.pixels(), panel::<V>());
        let input = job.input.piece::<V>(job.reach(&self.outputs), 0..job.depth);
        let (pitch, mut is_finite) = (job.depth.next_multiple_of(V::LANES), true);
        let [patches_apart, sums_apart] = [pitch, width].map(|pitch| odd_pitch(rows * pitch));
        let (table, copy_room) = (table_room(rows + ROWS), input.room().max(self.outputs.pixels() * width));
        let rooms = [
            copy_room,
            POINTS * patches_apart,
            POINTS * sums_apart,
            blocks.room(),
            pitch,
            width,
            table,
            table,
        ];
        // SAFETY: each array has the room that its use needs.
        with_scratch(rooms, |[copy, patches, sums, weights, zeros, bias, a, c]: [*mut f32; 8]| unsafe {
            zeros.write_bytes(0, pitch);
            self.transform_inputs::<V>(input.load::<V>(copy), zeros, patches, [patches_apart, pitch]);
            list_rows(patches, rows, pitch, a.cast());
            list_rows(sums, rows, width, c.cast());
            for index in panels {
                let filters = job.panel::<V>(index).1;
                let lanes = filters.len().next_multiple_of(V::LANES);
                for number in 0..job.depth.div_ceil(slice) {
                    let (channels, b) = (block(job.depth, slice, number), blocks.get(index, number, weights));
                    for point in 0..POINTS {
                        let product = Product {
                            rows,
                            columns: lanes,
                            taps: 1,
                            steps: channels.len(),
                            a: a.cast(),
                            a_offset: point * patches_apart + channels.start,
                            a_pitch: 0,
                            b: b.add(point * odd_pitch(channels.len() * lanes)),
                            b_strides: [0, lanes],
                            c: c.cast(),
                            c_offset: point * sums_apart,
                            start: (number == 0).then_some(ZEROS.as_ptr()),
                        };
                        product.run::<V>();
                    }
                }
                job.read_bias(filters.start, filters.len(), bias, width);
                let output = job.output.piece::<V>(self.outputs.clone(), filters);
                is_finite &= self.transform_sums::<V>(sums, sums_apart, bias, lanes, output.pixels(copy));
                output.store::<V>(copy);
            }
        });
        is_finite
    }

    /// Makes `[point][tile][channel]`.
    pub unsafe fn transform_inputs<V: Floats>(
        &self,
        input: Pixels,
        zeros: *mut f32,
        to: *mut f32,
        [apart, pitch]: [usize; 2],
    ) {
        let ([_, _, height, width], [_, _, down, across]) = (self.job.input.shape, self.job.output.shape);

        let starts = self.job.pass.axes.map(|axis| axis.position(0, 0).min(axis.position(0, 2)));
        for (tile, [image, top, left]) in self.corners().enumerate() {
            let mut patch = [[zeros; 6]; 6];
            // Only what outputs read: the rest may be outside the copy.
            for (row, entries) in patch.iter_mut().enumerate().take(down - top + 2) {
                for (column, entry) in entries.iter_mut().enumerate().take(across - left + 2) {
                    let [y, x] = [
                        (top + row).wrapping_add_signed(starts[0]),
                        (left + column).wrapping_add_signed(starts[1]),
                    ];
                    if y < height && x < width {
                        *entry = input.at(image, y, x);
                    }
                }
            }
            // SAFETY: each entry has whole vectors of channels, and `to` has room for the tiles.
            unsafe {
                V::enable(
                    #[inline(always)]
                    || {
                        for lane in (0..pitch).step_by(V::LANES) {
                            let to = to.add(tile * pitch + lane);
                            both_ways!(transforms::inputs, 6 => 6,
                                |row, column| V::load(patch[row][column].add(lane)),
                                |row, column, point| point.store(to.add((6 * row + column) * apart)));
                        }
                    },
                );
            }
        }
    }

    /// Whether all outputs are finite.
    unsafe fn transform_sums<V: Floats>(
        &self,
        sums: *const f32,
        apart: usize,
        bias: *const f32,
        lanes: usize,
        output: Pixels,
    ) -> bool {
        let [_, _, height, width] = self.job.output.shape;
        // SAFETY: the sums have been made, and only the band's outputs are written.
        let probe: [f32; MAX_LANES] = unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let mut probes = [V::zero(); 4];
                    for (tile, [image, top, left]) in self.corners().enumerate() {
                        for lane in (0..lanes).step_by(V::LANES) {
                            let (from, bias) =
                                (sums.add(tile * panel::<V>() + lane), V::load(bias.add(lane)));
                            both_ways!(transforms::sums, 6 => 4,
                            |row, column| V::load(from.add((6 * row + column) * apart)),
                            |row, column, sum| if top + row < height && left + column < width {
                                probes[column] = sum.mul_add(V::zero(), probes[column]);
                                sum.add(bias).store(output.at(image, top + row, left + column).add(lane));
                            });
                        }
                    }
                    probes[0].add(probes[1]).add(probes[2].add(probes[3])).lanes()
                },
            )
        };
        probe.iter().all(|&lane| lane == 0.0)
    }
}
