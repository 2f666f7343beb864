//! Passes in which each channel has a filter of its own, so that a vector holds as many convolutions as lanes.

use std::array::from_fn;

use anywarp_core::Result;

use super::bands::{Bands, Region, block};
use super::direct::MOST_ENTRIES;
use super::image::Image;
use super::plane::Place;
use super::{Job, Table, nanos, table_room};
use crate::cpu::cache::with_scratch;
use crate::cpu::parallel_tasks;
use crate::cpu::simd::Floats;

/// The pixels whose sums are in registers at once.
const PIXELS: usize = 4;

impl Job<'_> {
    /// The channels of a task: few if they are copied, so that its band can be tall.
    pub fn depthwise_channels(&self) -> usize {
        if self.input.is_channels_last() { 256 } else { 32 }
    }

    pub fn depthwise_pixels(&self) -> usize {
        (if self.input.is_channels_last() { 256 } else { 800 }).min(MOST_ENTRIES / self.taps).max(PIXELS)
    }

    /// The weights as one image, with a channel for each group, and the region that is all of it.
    pub fn depthwise_weights(&self) -> (Image, Region) {
        let ([rows, columns], strides) = (self.pass.taps(), self.pass.weight.strides());
        let (start, strides) = (Place::of(&self.pass.weight), [0, strides[0], strides[3], strides[4]]);
        (
            Image { start, shape: [1, self.groups, rows, columns], strides },
            Region { rows: 0..rows, columns: 0..columns },
        )
    }
}

/// # Safety
/// The processor has `V`, and the job's tensors are held.
pub unsafe fn run<V: Floats>(job: &Job) -> Result<()> {
    let Job { groups, taps, .. } = *job;
    let total = nanos((job.pass.output.len() / V::LANES).saturating_mul(2 * taps + 16));
    let (slice, (weights, window)) = (job.depthwise_channels(), job.depthwise_weights());
    let slices = groups.div_ceil(slice);
    let bands = Bands::of(&job.output, job.depthwise_pixels());
    let (bands, _) = bands.shared(1, [8.0, 0.0], job.threads.div_ceil(slices), total);
    let tasks = bands.count() * slices;
    parallel_tasks(tasks, total / tasks as f32, &|task| {
        let (band, number) = match job.input.is_channels_last() {
            true => (task / slices, task % slices),
            false => (task % bands.count(), task / bands.count()),
        };
        let (region, channels) = (bands.get(band), block(groups, slice, number));
        let input = job.input.piece::<V>(job.reach(&region), channels.clone());
        let output = job.output.piece::<V>(region.clone(), channels.clone());
        let (pixels, lanes) = (region.pixels(), channels.len().next_multiple_of(V::LANES));
        let pitch = pixels.next_multiple_of(PIXELS);
        let rooms = [
            input.room(),
            output.room(),
            taps * lanes,
            lanes,
            lanes,
            table_room(taps * pitch),
            table_room(pixels),
        ];
        // SAFETY: each array has the room that its use needs, and no two tasks write the same outputs.
        with_scratch(rooms, |[copy, sums, packed, zeros, bias, from, to]: [*mut f32; 7]| unsafe {
            zeros.write_bytes(0, lanes);
            job.read_bias(channels.start, channels.len(), bias, lanes);
            weights
                .each_plane(&window, &channels, |plane, tap| plane.read::<V>(packed.add(tap * lanes), lanes));
            job.list_taps(&region, input.load::<V>(copy), zeros, from.cast(), pitch);
            output.list(sums, to.cast());
            let taps = Taps { table: from.cast(), count: taps, pitch, pixels, lanes };
            taps.sum::<V>(packed, bias, to.cast());
            output.store::<V>(sums);
        });
    });
    Ok(())
}

/// What a band's taps read. Its methods need `V`, and this many lanes at each address.
#[derive(Clone, Copy)]
pub struct Taps {
    pub table: Table,
    pub count: usize,
    pub pitch: usize,
    pub pixels: usize,
    pub lanes: usize,
}

#[allow(clippy::needless_range_loop)]
impl Taps {
    /// `weights` is `[tap][lane]`. The table has entries up to a multiple of [`PIXELS`].
    unsafe fn sum<V: Floats>(self, weights: *const f32, bias: *const f32, outputs: Table) {
        // SAFETY: the caller says so.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let paired = self.lanes - self.lanes % (2 * V::LANES);
                    for first in (0..self.pixels).step_by(PIXELS) {
                        for lane in (0..paired).step_by(2 * V::LANES) {
                            self.tile::<V, 2>([first, lane], weights, bias, outputs);
                        }
                        if paired < self.lanes {
                            self.tile::<V, 1>([first, paired], weights, bias, outputs);
                        }
                    }
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn tile<V: Floats, const VECTORS: usize>(
        self,
        [first, lane]: [usize; 2],
        weights: *const f32,
        bias: *const f32,
        outputs: Table,
    ) {
        // SAFETY: as in `sum`.
        unsafe {
            let mut sums = [bias.add(lane).cast::<[V; VECTORS]>().read_unaligned(); PIXELS];
            for tap in 0..self.count {
                let weights = weights.add(tap * self.lanes + lane).cast::<[V; VECTORS]>().read_unaligned();
                for pixel in 0..PIXELS {
                    let from = self.table.add(tap * self.pitch + first + pixel).read().add(lane);
                    for vector in 0..VECTORS {
                        sums[pixel][vector] = V::load(from.add(vector * V::LANES))
                            .mul_add(weights[vector], sums[pixel][vector]);
                    }
                }
            }
            for pixel in 0..PIXELS {
                if first + pixel < self.pixels {
                    let to = outputs.add(first + pixel).read().add(lane);
                    for vector in 0..VECTORS {
                        sums[pixel][vector].store(to.add(vector * V::LANES));
                    }
                }
            }
        }
    }

    /// Adds the products of each tap and each pixel's gradient to `[tap][lane]`.
    pub unsafe fn correlate<V: Floats>(self, gradients: Table, totals: *mut f32) {
        const TAPS: usize = 9;
        /// The pixels whose lanes stay in the first-level cache together.
        const RUN: usize = 32;
        // SAFETY: the caller says so. Taps past the last repeat it, and are not stored.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for first_tap in (0..self.count).step_by(TAPS) {
                        let rows: [Table; TAPS] =
                            from_fn(|tap| self.table.add((first_tap + tap).min(self.count - 1) * self.pitch));
                        for first in (0..self.pixels).step_by(RUN) {
                            for lane in (0..self.lanes).step_by(V::LANES) {
                                let mut sums = [V::zero(); TAPS];
                                for pixel in first..self.pixels.min(first + RUN) {
                                    let gradient = V::load(gradients.add(pixel).read().add(lane));
                                    for tap in 0..TAPS {
                                        sums[tap] = V::load(rows[tap].add(pixel).read().add(lane))
                                            .mul_add(gradient, sums[tap]);
                                    }
                                }
                                for tap in 0..TAPS {
                                    if first_tap + tap < self.count {
                                        let total = totals.add((first_tap + tap) * self.lanes + lane);
                                        V::load(total).add(sums[tap]).store(total);
                                    }
                                }
                            }
                        }
                    }
                },
            )
        }
    }
}
