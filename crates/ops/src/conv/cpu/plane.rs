//! Copies between a matrix of any float type and strides, and rows of f32.

use std::slice;

use anywarp_core::DType;

use crate::Tensor;
use crate::cpu::Line;
use crate::cpu::simd::{Floats, MAX_LANES};

/// The elements of each column that are converted at once, on the way to or from a transposition.
const RUN: usize = 64;

/// An element of a tensor.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: usize,
    pub dtype: DType,
}

impl Place {
    pub fn of(tensor: &Tensor) -> Place {
        Place { address: tensor.address as usize, dtype: tensor.dtype() }
    }

    #[inline(always)]
    pub fn offset(self, elements: usize) -> Place {
        Place { address: self.address.wrapping_add(elements.wrapping_mul(self.dtype.size())), ..self }
    }

    /// Copies `count` elements that are `stride` apart, to or from `wide`.
    #[inline(always)]
    unsafe fn copy<V: Floats, const WRITES: bool>(self, stride: usize, wide: *mut f32, count: usize) {
        let own = self.address as *mut f32;
        // SAFETY: both sides have `count` elements.
        unsafe {
            if self.dtype != DType::F32 {
                let line = Line::at(self.address, self.dtype, stride);
                return match WRITES {
                    true => line.write(slice::from_raw_parts(wide, count)),
                    false => line.read(slice::from_raw_parts_mut(wide, count)),
                };
            }
            let ends = |own, wide| if WRITES { (wide, own) } else { (own, wide) };
            if stride == 1 && count >= V::LANES {
                let (from, to): (*mut f32, *mut f32) = ends(own, wide);
                for at in (0..count).step_by(V::LANES) {
                    let at = at.min(count - V::LANES);
                    V::load(from.add(at)).store(to.add(at));
                }
            } else {
                for at in 0..count {
                    let (from, to) = ends(own.add(at * stride), wide.add(at));
                    // Or the compiler would use gathers and scatters, which are slower.
                    to.write(from.read_volatile());
                }
            }
        }
    }
}

/// Its unsafe methods need `V`, its elements, and as many rows of f32, `pitch` apart, with room for whole vectors.
#[derive(Clone, Copy)]
pub struct Plane {
    pub start: Place,
    /// The rows and the columns.
    pub size: [usize; 2],
    pub strides: [usize; 2],
}

impl Plane {
    /// Fills the rest of each row's last vector with zeros.
    pub unsafe fn read<V: Floats>(self, to: *mut f32, pitch: usize) {
        // SAFETY: the caller says so.
        unsafe { self.copy::<V, false>(to, pitch) }
    }

    pub unsafe fn write<V: Floats>(self, from: *mut f32, pitch: usize) {
        // SAFETY: the caller says so.
        unsafe { self.copy::<V, true>(from, pitch) }
    }

    unsafe fn copy<V: Floats, const WRITES: bool>(self, wide: *mut f32, pitch: usize) {
        let Plane { start, size: [rows, columns], strides: [down, across] } = self;
        let transposes = across > 1 && rows > 2 && (down == 1 || (down < across && rows >= 2 * V::LANES));
        // SAFETY: each run lies within the plane and the rows.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    if transposes {
                        return self.transpose::<V, WRITES>(wide, pitch);
                    }
                    for row in 0..rows {
                        if !WRITES && columns % V::LANES != 0 {
                            V::zero().store(wide.add(row * pitch + columns - columns % V::LANES));
                        }
                        start.offset(row * down).copy::<V, WRITES>(across, wide.add(row * pitch), columns);
                    }
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn transpose<V: Floats, const WRITES: bool>(self, wide: *mut f32, pitch: usize) {
        let Plane { start, size: [rows, columns], strides: [down, across] } = self;
        let mut converted = std::mem::MaybeUninit::<[f32; MAX_LANES * RUN]>::uninit();
        let converted = converted.as_mut_ptr().cast::<f32>();
        // SAFETY: as in `copy`. Only what has been written to `converted` is read.
        unsafe {
            for first in (0..columns).step_by(V::LANES) {
                let (start, wide, count) =
                    (start.offset(first * across), wide.add(first), V::LANES.min(columns - first));
                if start.dtype == DType::F32 && down == 1 {
                    turn::<V, WRITES>(start.address as *mut f32, across, [rows, count], wide, pitch);
                    continue;
                }
                for row in (0..rows).step_by(RUN) {
                    let (length, wide) = (RUN.min(rows - row), wide.add(row * pitch));
                    if WRITES {
                        turn::<V, true>(converted, RUN, [length, count], wide, pitch);
                    }
                    for column in 0..count {
                        let start = start.offset(column * across + row * down);
                        start.copy::<V, WRITES>(down, converted.add(column * RUN), length);
                    }
                    if !WRITES {
                        turn::<V, false>(converted, RUN, [length, count], wide, pitch);
                    }
                }
            }
        }
    }
}

/// Moves up to a vector's worth of contiguous columns, `stride` apart, to or from rows of one vector.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn turn<V: Floats, const WRITES: bool>(
    own: *mut f32,
    stride: usize,
    [rows, columns]: [usize; 2],
    wide: *mut f32,
    pitch: usize,
) {
    // SAFETY: only these rows and columns are touched.
    unsafe {
        macro_rules! square {
            ($first:expr, $rows:expr, $columns:expr) => {{
                let (own, wide) = (own.add($first), wide.add($first * pitch));
                let mut square = [V::zero(); MAX_LANES];
                for line in 0..V::LANES {
                    if WRITES && line < $rows {
                        square[line] = V::load(wide.add(line * pitch));
                    } else if !WRITES && line < $columns {
                        let from = own.add(line * stride);
                        square[line] =
                            if $rows == V::LANES { V::load(from) } else { V::load_first(from, $rows) };
                    }
                }
                V::transpose(&mut square);
                for line in 0..V::LANES {
                    if !WRITES && line < $rows {
                        square[line].store(wide.add(line * pitch));
                    } else if WRITES && line < $columns && $rows == V::LANES {
                        square[line].store(own.add(line * stride));
                    } else if WRITES && line < $columns {
                        square[line].store_first(own.add(line * stride), $rows);
                    }
                }
            }};
        }
        if rows < V::LANES {
            return square!(0, rows, columns);
        }
        // The last square overlaps the one before it.
        for first in (0..rows).step_by(V::LANES) {
            square!(first.min(rows - V::LANES), V::LANES, columns);
        }
    }
}
