//! Weights as the register kernel reads them: in blocks of a panel of filters by a slice of their depth.

use std::ops::Range;

use anywarp_core::{DType, Device, Result};

use super::Job;
use super::bands::block;
use super::plane::{Place, Plane};
use super::tile::panel;
use crate::Tensor;
use crate::conv::pass::merged_stride;
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::parallel;
use crate::cpu::simd::Floats;

impl Job<'_> {
    /// Of all groups.
    pub fn panels<V: Floats>(&self) -> usize {
        self.groups * self.filters.div_ceil(panel::<V>())
    }

    /// A panel's group, and its filters within the group.
    pub fn panel<V: Floats>(&self, index: usize) -> (usize, Range<usize>) {
        let each = self.filters.div_ceil(panel::<V>());
        (index / each, block(self.filters, panel::<V>(), index % each))
    }

    /// Whether each filter's taps and channels are one run, with the taps varying faster.
    fn is_flat(&self) -> bool {
        merged_stride(&self.pass.weight, &[2, 3, 4]).is_some()
    }

    /// From tap to tap and from channel to channel, in a block with this many channels and this pitch.
    pub fn packed_strides(&self, channels: usize, pitch: usize) -> [usize; 2] {
        if self.is_flat() { [pitch, self.taps * pitch] } else { [channels * pitch, pitch] }
    }

    /// Copies a block to rows of a panel's filters, each as long as their whole vectors.
    pub unsafe fn pack<V: Floats>(&self, index: usize, channels: Range<usize>, to: *mut f32) {
        let (weight, (group, filters), columns) =
            (&self.pass.weight, self.panel::<V>(index), self.pass.taps()[1]);
        let (strides, pitch) = (weight.strides(), filters.len().next_multiple_of(V::LANES));
        let start = Place::of(weight)
            .offset(group * strides[0] + filters.start * strides[1] + channels.start * strides[2]);
        let plane =
            |start, rows, stride| Plane { start, size: [rows, filters.len()], strides: [stride, strides[1]] };
        // SAFETY: the planes are parts of the weight, and the caller has room for the block.
        unsafe {
            if let Some(stride) = merged_stride(weight, &[2, 3, 4]) {
                return plane(start, channels.len() * self.taps, stride).read::<V>(to, pitch);
            }
            // A few channels at a time, so that each tap finds them in the cache.
            let slice = if strides[1] < strides[2] { 4 } else { channels.len() };
            for first in (0..channels.len()).step_by(slice) {
                for tap in 0..self.taps {
                    let start = start
                        .offset(first * strides[2] + tap / columns * strides[3] + tap % columns * strides[4]);
                    let to = to.add((tap * channels.len() + first) * pitch);
                    // The runs are too short and far apart for the processor to foresee.
                    if strides[1] == 1 {
                        prefetch_runs(start.offset(slice * strides[2]), [slice, filters.len()], strides[2]);
                    } else if strides[2] == 1 {
                        prefetch_runs(start.offset(strides[4]), [filters.len(), slice], strides[1]);
                    }
                    plane(start, slice.min(channels.len() - first), strides[2]).read::<V>(to, pitch);
                }
            }
        }
    }
}

fn prefetch_runs(start: Place, [runs, length]: [usize; 2], stride: usize) {
    for run in 0..runs {
        for byte in (0..length * start.dtype.size()).step_by(LINE_BYTES) {
            prefetch::<2>((start.offset(run * stride).address + byte) as *const u8);
        }
    }
}

/// Blocks that are made once for all tasks, or else by each task as it needs them.
pub struct Blocks<'a> {
    /// Takes a panel, a slice, and room for a block.
    make: &'a (dyn Fn(usize, usize, *mut f32) + Sync),
    slices: usize,
    length: usize,
    shared: Option<Tensor>,
}

impl<'a> Blocks<'a> {
    pub fn new(
        [panels, slices]: [usize; 2],
        length: usize,
        is_shared: bool,
        make: &'a (dyn Fn(usize, usize, *mut f32) + Sync),
    ) -> Result<Blocks<'a>> {
        let length = length.next_multiple_of(16);
        let shared =
            is_shared.then(|| Tensor::uninitialized(DType::F32, &[panels, slices, length], Device::CPU));
        let blocks = Blocks { make, slices, length, shared: shared.transpose()? };
        if is_shared {
            parallel(panels * slices, 0.2 * length as f32, |indices, _| {
                for (panel, slice) in indices.map(|index| (index / slices, index % slices)) {
                    make(panel, slice, blocks.get(panel, slice, std::ptr::null_mut()));
                }
            });
        }
        Ok(blocks)
    }

    /// The f32s of scratch that [`Blocks::get`] needs.
    pub fn room(&self) -> usize {
        if self.shared.is_some() { 0 } else { self.length }
    }

    pub fn get(&self, panel: usize, slice: usize, scratch: *mut f32) -> *mut f32 {
        let Some(shared) = &self.shared else {
            (self.make)(panel, slice, scratch);
            return scratch;
        };
        (shared.address as *mut f32).wrapping_add((panel * self.slices + slice) * self.length)
    }
}
