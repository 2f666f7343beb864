//! Moves the rows of a head between its tensor and f32 working memory.
//!
//! The unsafe functions need a processor that has `V`, rows that exist, and tensors that are held.

use std::ops::Range;
use std::slice;

use crate::Tensor;
use crate::cpu::Line;
use crate::cpu::simd::{Floats, MAX_LANES};

/// A pitch that holds whole vectors and is an odd number of cache lines, so that a column uses every set.
pub const fn pitch(size: usize) -> usize {
    (size.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

/// Rows of f32.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: *mut f32,
    pub pitch: usize,
}

impl Matrix {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.pitch + column)
    }

    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Matrix {
        Matrix { start: self.at(row, column), ..self }
    }

    pub unsafe fn clear(self, rows: usize) {
        // SAFETY: the caller has that many whole rows.
        unsafe { self.start.write_bytes(0, rows * self.pitch) }
    }

    /// Both sizes are rounded up to whole vectors.
    pub unsafe fn transpose<V: Floats>(self, [rows, columns]: [usize; 2], to: Matrix) {
        // SAFETY: the caller has `V`, and both matrices hold the squares.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for row in (0..rows).step_by(V::LANES) {
                        for column in (0..columns).step_by(V::LANES) {
                            let mut square = [V::zero(); MAX_LANES];
                            for (lane, vector) in square[..V::LANES].iter_mut().enumerate() {
                                *vector = V::load(self.at(row + lane, column));
                            }
                            V::transpose(&mut square);
                            for (lane, vector) in square[..V::LANES].iter().enumerate() {
                                vector.store(to.at(column + lane, row));
                            }
                        }
                    }
                },
            )
        }
    }
}

/// The rows of `group` neighbouring heads: each head's first row, then each head's second, and so on.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub tensor: &'a Tensor,
    first: usize,
    group: usize,
    head_stride: usize,
    pub row_stride: usize,
}

impl<'a> Rows<'a> {
    /// `tensor` starts with the axes `[batch, heads, rows]`.
    pub fn new(tensor: &'a Tensor, batch: usize, first_head: usize, group: usize) -> Rows<'a> {
        // An axis of size 1 can have any stride.
        let stride = |axis: usize| if tensor.shape()[axis] > 1 { tensor.strides()[axis] } else { 0 };
        let first = batch.wrapping_mul(stride(0)).wrapping_add(first_head.wrapping_mul(stride(1)));
        Rows { tensor, first, group, head_stride: stride(1), row_stride: stride(2) }
    }

    /// In elements.
    #[inline(always)]
    fn offset(&self, row: usize) -> usize {
        match self.group {
            1 => self.first + row * self.row_stride,
            group => self.first + row / group * self.row_stride + row % group * self.head_stride,
        }
    }

    /// `T` is the tensor's type.
    #[inline(always)]
    pub fn start<T>(&self, row: usize) -> *mut T {
        (self.tensor.address as *mut T).wrapping_add(self.offset(row))
    }

    /// Each row is multiplied by `factor`, and padded with zeros to whole vectors.
    pub unsafe fn read<V: Floats>(&self, rows: Range<usize>, factor: f32, to: Matrix) {
        let (line, size) = (Line::along(self.tensor, 3), self.tensor.shape()[3]);
        let (whole, padded) = (size - size % V::LANES, size.next_multiple_of(V::LANES));
        // SAFETY: the caller has `V` and the rows, and `to` holds them with their padding.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for (index, row) in rows.enumerate() {
                        let (line, to) = (line.offset(self.offset(row)), to.at(index, 0));
                        if let Some(from) = line.as_f32().filter(|_| whole == size) {
                            scale::<V>(from, size, factor, to);
                            continue;
                        }
                        V::zero().store(to.add(padded - V::LANES));
                        line.read(slice::from_raw_parts_mut(to, size));
                        if factor != 1.0 {
                            scale::<V>(to, size, factor, to);
                        }
                    }
                },
            )
        }
    }

    /// Each row is multiplied by its factor. `from` is padded to whole vectors, and is spoiled.
    pub unsafe fn write<V: Floats>(&self, rows: Range<usize>, factor: &dyn Fn(usize) -> f32, from: Matrix) {
        let (line, size) = (Line::along(self.tensor, 3), self.tensor.shape()[3]);
        // SAFETY: as in `read`.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for (index, row) in rows.enumerate() {
                        let (line, from) = (line.offset(self.offset(row)), from.at(index, 0));
                        let direct = line.as_f32().filter(|_| size % V::LANES == 0);
                        scale::<V>(from, size, factor(index), direct.unwrap_or(from));
                        if direct.is_none() {
                            line.write(slice::from_raw_parts(from, size));
                        }
                    }
                },
            )
        }
    }

    /// Rows of one head as f32: where they are if that is as fast, and otherwise copied to `spare`.
    pub unsafe fn view<V: Floats>(&self, rows: Range<usize>, spare: Matrix) -> Matrix {
        /// Rows that are further apart than this can crowd into too few of a cache's sets.
        const FURTHEST: usize = 128;
        if Line::along(self.tensor, 3).as_f32().is_some() && self.row_stride <= FURTHEST {
            return Matrix { start: self.start(rows.start), pitch: self.row_stride };
        }
        // SAFETY: as in `read`.
        unsafe { self.read::<V>(rows, 1.0, spare) };
        spare
    }
}

#[inline(always)]
unsafe fn scale<V: Floats>(from: *const f32, size: usize, factor: f32, to: *mut f32) {
    for at in (0..size).step_by(V::LANES) {
        // SAFETY: the caller has `V`, and `size` rounded up to whole vectors.
        unsafe { V::load(from.add(at)).mul(V::splat(factor)).store(to.add(at)) };
    }
}
