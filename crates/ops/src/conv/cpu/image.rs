//! Shows part of any batch of images as channels-last f32.

use std::ops::Range;

use anywarp_core::DType;

use super::bands::Region;
use super::plane::{Place, Plane};
use crate::Tensor;
use crate::cpu::simd::Floats;

/// `[batch, channels, height, width]`
#[derive(Clone, Copy)]
pub struct Image {
    pub(super) start: Place,
    pub shape: [usize; 4],
    pub(super) strides: [usize; 4],
}

/// Pixels whose channels are contiguous f32.
#[derive(Clone, Copy)]
pub struct Pixels {
    /// Where the first pixel of the whole batch would be.
    origin: *mut f32,
    strides: [usize; 3],
}

impl Pixels {
    #[inline(always)]
    pub fn at(self, image: usize, row: usize, column: usize) -> *mut f32 {
        self.origin.wrapping_add(image * self.strides[0] + row * self.strides[1] + column * self.strides[2])
    }

    /// From one column to the next.
    #[inline(always)]
    pub fn pitch(self) -> usize {
        self.strides[2]
    }
}

impl Image {
    pub fn of(tensor: &Tensor) -> Image {
        let strides = [0, 1, 2, 3].map(|axis| tensor.strides()[axis]);
        Image { start: Place::of(tensor), shape: [0, 1, 2, 3].map(|axis| tensor.shape()[axis]), strides }
    }

    pub fn is_channels_last(&self) -> bool {
        self.start.dtype == DType::F32 && (self.strides[1] == 1 || self.shape[1] == 1)
    }

    /// For a kernel that touches whole vectors of channels.
    pub fn piece<V: Floats>(&self, region: Region, channels: Range<usize>) -> Piece {
        let is_copy = !self.is_channels_last() || !channels.len().is_multiple_of(V::LANES);
        Piece { image: *self, pitch: channels.len().next_multiple_of(V::LANES), region, channels, is_copy }
    }

    /// For a kernel that reads one channel at a time.
    pub(super) fn scalar_piece<V: Floats>(&self, region: Region, channels: Range<usize>) -> Piece {
        Piece { is_copy: !self.is_channels_last(), ..self.piece::<V>(region, channels) }
    }
}

/// Some channels of a region, where they lie or in a copy. Its unsafe methods need `V`, the image's
/// elements, and [`Piece::room`] in `scratch`.
pub struct Piece {
    image: Image,
    region: Region,
    channels: Range<usize>,
    pitch: usize,
    is_copy: bool,
}

impl Piece {
    /// The f32s of scratch that it needs.
    pub fn room(&self) -> usize {
        if self.is_copy { self.region.pixels() * self.pitch } else { 0 }
    }

    /// To be written, and then stored.
    pub fn pixels(&self, scratch: *mut f32) -> Pixels {
        let Piece { image: Image { start, shape, strides }, ref region, pitch, .. } = *self;
        if !self.is_copy {
            let origin = start.offset(self.channels.start).address as *mut f32;
            return Pixels { origin, strides: [strides[0], strides[2], strides[3]] };
        }
        let row = region.columns.len() * pitch;
        let origin = scratch.wrapping_sub(region.rows.start * row + region.columns.start * pitch);
        Pixels { origin, strides: [shape[2] * row, row, pitch] }
    }

    pub unsafe fn load<V: Floats>(&self, scratch: *mut f32) -> Pixels {
        // SAFETY: the planes make up the piece.
        self.each_plane(|plane, at| unsafe { plane.read::<V>(scratch.add(at), self.pitch) });
        self.pixels(scratch)
    }

    pub unsafe fn store<V: Floats>(&self, scratch: *mut f32) {
        // SAFETY: the planes make up the piece.
        self.each_plane(|plane, at| unsafe { plane.write::<V>(scratch.add(at), self.pitch) });
    }

    /// Lists the address of each pixel.
    pub(super) unsafe fn list(&self, scratch: *mut f32, table: *mut *mut f32) {
        let (pixels, columns) = (self.pixels(scratch), &self.region.columns);
        for (line, [image, row]) in self.region.lines(self.image.shape[2]).enumerate() {
            for (index, column) in columns.clone().enumerate() {
                // SAFETY: the caller has an entry for each pixel.
                unsafe { table.add(line * columns.len() + index).write(pixels.at(image, row, column)) };
            }
        }
    }

    fn each_plane(&self, mut visit: impl FnMut(Plane, usize)) {
        if self.room() > 0 {
            self.image
                .each_plane(&self.region, &self.channels, |plane, pixel| visit(plane, pixel * self.pitch));
        }
    }
}

impl Image {
    /// Visits evenly spaced runs of a region's pixels as `[pixels, channels]`, with the number of each one's first.
    pub(super) fn each_plane(
        &self,
        region: &Region,
        channels: &Range<usize>,
        mut visit: impl FnMut(Plane, usize),
    ) {
        let (Image { start, shape: [_, _, height, _], strides }, width) = (*self, region.columns.len());
        let step = if width == 1 { strides[2] } else { strides[3] };
        let rows_follow = height == 1 || strides[2] == width * step;
        let images_follow = rows_follow && strides[0] == height * width * step;
        let start = start.offset(channels.start * strides[1] + region.columns.start * strides[3]);
        let mut line = region.rows.start;
        while line < region.rows.end {
            let (image, row, left) = (line / height, line % height, region.rows.end - line);
            let count = left.min(if images_follow {
                left
            } else if rows_follow {
                height - row
            } else {
                1
            });
            let start = start.offset(image * strides[0] + row * strides[2]);
            let plane = Plane { start, size: [count * width, channels.len()], strides: [step, strides[1]] };
            visit(plane, (line - region.rows.start) * width);
            line += count;
        }
    }
}
