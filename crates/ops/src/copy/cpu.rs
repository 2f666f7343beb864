//! Copies, transposes and fills on the CPU.

use anywarp_core::{DType, Result, Stream};

use super::Transpose;
use super::cast::{Elements, by_size, convert};
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, MAX_LANES, with_floats};
use crate::elementwise::Operands;
use crate::{Path, PathKind, Tensor, cpu};

/// A tile's side.
const SIDE: usize = 64;

pub fn copy(stream: &Stream, operands: &Operands<'_>, from: DType, to: DType) -> Result<Path> {
    operands.each_piece(stream, &|piece| {
        let side = |slot: usize, dtype| Elements {
            address: piece.addresses[slot],
            dtype,
            stride: piece.strides[slot],
        };
        // SAFETY: the piece's elements are held, and the tensors are apart or the same view.
        unsafe { convert(side(1, from), side(0, to), piece.count) }
    })
}

#[allow(clippy::unnecessary_cast)]
pub fn fill(stream: &Stream, operands: &Operands<'_>, bits: u64, dtype: DType) -> Result<Path> {
    operands.each_piece(stream, &|piece| {
        // SAFETY: the piece's elements are held, and have the size of `T`.
        by_size!(dtype, T => unsafe {
            match (piece.addresses[0] as *mut T, piece.strides[0]) {
                (start, 1) => (0..piece.count).for_each(|at| start.add(at).write(bits as T)),
                (start, stride) => (0..piece.count).for_each(|at| start.add(at * stride).write(bits as T)),
            }
        })
    })
}

/// Converts each tile into a buffer, and writes that out the other way, so that both tensors are used by whole lines.
pub fn transpose(
    stream: &Stream,
    operands: &Operands<'_>,
    transpose: &Transpose,
    from: &Tensor,
    to: &Tensor,
) -> Result<Path> {
    let (Transpose { written, read, batch }, [across, down]) = (transpose, transpose.tiles(SIDE));
    let copy_tile = |tile: usize, buffer: usize| {
        let (column, row) = (tile % across * SIDE, tile / across % down * SIDE);
        let (columns, rows) = (SIDE.min(written.size - column), SIDE.min(read.size - row));
        let offsets = batch.offsets(tile / across / down);
        let address = |side: usize, tensor: &Tensor, column: usize| {
            let offset = offsets[side] + column * written.strides[side] + row * read.strides[side];
            tensor.address as usize + offset * tensor.dtype().size()
        };
        // SAFETY: the tile lies within the tensors, which are held, and the buffer has room for a whole one.
        unsafe {
            for line in 0..columns {
                let source = Elements {
                    address: address(1, from, column + line),
                    dtype: from.dtype(),
                    stride: read.strides[1],
                };
                let address = buffer + line * SIDE * to.dtype().size();
                convert(source, Elements { address, dtype: to.dtype(), stride: 1 }, rows);
            }
            let (target, strides) = (address(0, to, column), [read.strides[0], written.strides[0]]);
            if (to.dtype().size(), strides[1], rows % MAX_LANES, columns % MAX_LANES) == (4, 1, 0, 0) {
                with_floats!(V => turn_words::<V>(buffer as _, target as _, strides[0], [rows, columns]));
            } else {
                by_size!(to.dtype(), T => turn::<T>(buffer as _, target as _, strides, [rows, columns]));
            }
        }
    };
    operands.hold(stream, &|| {
        cpu::parallel_shares(across * down * batch.len(), (SIDE * SIDE) as f32 * 0.5, |tiles, _| {
            with_scratch::<u64, 1>([SIDE * SIDE], |[buffer]| {
                tiles.for_each(|tile| copy_tile(tile, buffer as usize))
            })
        })
    })?;
    Ok(Path::new(PathKind::Cpu, "transpose"))
}

/// Writes the buffer's columns as the rows of `to`.
unsafe fn turn<T>(buffer: *const T, to: *mut T, strides: [usize; 2], [rows, columns]: [usize; 2]) {
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: the caller has both tiles.
            unsafe {
                to.add(row * strides[0] + column * strides[1]).write(buffer.add(column * SIDE + row).read())
            };
        }
    }
}

/// As [`turn`], for contiguous rows, and sizes that are multiples of the vector's. No bit changes.
unsafe fn turn_words<V: Floats>(
    buffer: *const f32,
    to: *mut f32,
    stride: usize,
    [rows, columns]: [usize; 2],
) {
    // SAFETY: the caller has the vectors and both tiles.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                for row in (0..rows).step_by(V::LANES) {
                    for column in (0..columns).step_by(V::LANES) {
                        let mut square = [V::zero(); MAX_LANES];
                        for (line, vector) in square[..V::LANES].iter_mut().enumerate() {
                            *vector = V::load(buffer.add((column + line) * SIDE + row));
                        }
                        V::transpose(&mut square);
                        for (line, vector) in square[..V::LANES].iter().enumerate() {
                            vector.store(to.add((row + line) * stride + column));
                        }
                    }
                }
            },
        )
    }
}
