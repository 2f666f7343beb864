//! The register kernel of every product in tiled attention.
//!
//! The left factor is broadcast an element at a time, so it can have any strides. That is why keys and
//! values are never transposed. The right factor and the result are made of whole vectors.

use std::array::from_fn;
use std::hint::black_box;

use super::rows::Matrix;
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::simd::Floats;

const TILE_ROWS: usize = 6;

/// The columns of a tile, whose sums fill three quarters of the registers.
pub const fn panel_width<V: Floats>() -> usize {
    V::REGISTERS / 8 * V::LANES
}

/// The left factor.
#[derive(Clone, Copy)]
pub enum Left {
    Plain(Matrix),
    Transposed(Matrix),
}

/// What becomes of the result's old contents.
#[derive(Clone, Copy)]
pub enum Old {
    Dropped,
    Added,
    /// Added, after each column is multiplied by its factor.
    Scaled(*const f32),
}

/// Cuts `count` into the fewest parts of at most `most`, as evenly as can be. Gives two runs of equal
/// parts, each as its start, its parts' size and their number.
pub fn even_parts(count: usize, most: usize) -> impl Iterator<Item = [usize; 3]> {
    let parts = count.div_ceil(most);
    let (size, larger) = (count / parts.max(1), count % parts.max(1));
    [[0, size + 1, larger], [larger * (size + 1), size, parts - larger]].into_iter().filter(|run| run[2] > 0)
}

/// `c = a·b`, where `a` is `rows` by `steps`, and `b` is `steps` by `columns`.
///
/// # Safety
/// The processor has `V`, and the matrices are that large, with `columns` rounded up to whole vectors.
pub unsafe fn multiply<V: Floats>(
    [rows, columns, steps]: [usize; 3],
    a: Left,
    b: Matrix,
    c: Matrix,
    old: Old,
) {
    let (a, [a_row, a_step]) = match a {
        Left::Plain(a) => (a.start, [a.pitch, 1]),
        Left::Transposed(a) => (a.start, [1, a.pitch]),
    };
    for column in (0..columns).step_by(panel_width::<V>()) {
        let vectors = panel_width::<V>().min(columns - column).div_ceil(V::LANES);
        for [row, height, tiles] in even_parts(rows, TILE_ROWS) {
            let old = if let Old::Scaled(by) = old { Old::Scaled(by.wrapping_add(column)) } else { old };
            let (a, b, c) = (a.wrapping_add(row * a_row), b.from(0, column), c.from(row, column));
            // SAFETY: the strip lies within the matrices.
            unsafe { kernel::<V>(height, vectors)(&Strip { tiles, steps, a, a_row, a_step, b, c, old }) };
        }
    }
}

/// Tiles of one size, each below the last.
#[derive(Clone, Copy)]
struct Strip {
    tiles: usize,
    steps: usize,
    a: *const f32,
    a_row: usize,
    a_step: usize,
    b: Matrix,
    c: Matrix,
    old: Old,
}

fn kernel<V: Floats>(rows: usize, vectors: usize) -> unsafe fn(&Strip) {
    fn of_width<V: Floats, const VECTORS: usize>(rows: usize) -> unsafe fn(&Strip) {
        [
            run::<V, 1, VECTORS>,
            run::<V, 2, VECTORS>,
            run::<V, 3, VECTORS>,
            run::<V, 4, VECTORS>,
            run::<V, 5, VECTORS>,
            run::<V, TILE_ROWS, VECTORS>,
        ][rows - 1]
    }
    if const { V::REGISTERS == 32 } {
        match vectors {
            3 => return of_width::<V, 3>(rows),
            4 => return of_width::<V, 4>(rows),
            _ => {}
        }
    }
    if vectors == 1 { of_width::<V, 1>(rows) } else { of_width::<V, 2>(rows) }
}

#[allow(clippy::needless_range_loop)]
unsafe fn run<V: Floats, const ROWS: usize, const VECTORS: usize>(strip: &Strip) {
    // SAFETY: the caller has `V`, and the tiles are those of the strip.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let strip = *strip;
                // Knowing the offsets, the compiler would find each row from the last, in a slow chain.
                let offsets: [usize; ROWS] = from_fn(|row| black_box(row * strip.a_row));
                for tile in 0..strip.tiles {
                    let (a, c) = (strip.a.add(tile * ROWS * strip.a_row), strip.c.from(tile * ROWS, 0));
                    for row in 0..ROWS {
                        for byte in (0..size_of::<[V; VECTORS]>()).step_by(LINE_BYTES) {
                            prefetch::<1>(c.at(row, 0).cast::<u8>().wrapping_add(byte));
                        }
                    }
                    let sums = sum::<V, ROWS, VECTORS>(&strip, from_fn(|row| a.wrapping_add(offsets[row])));
                    store(sums, c, strip.old);
                }
            },
        );
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn sum<V: Floats, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    a: [*const f32; ROWS],
) -> [[V; VECTORS]; ROWS] {
    // SAFETY: the caller has `V`, and each step stays within the tile's part of `a` and `b`.
    unsafe {
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        let (mut b, mut along) = (strip.b.start, 0);
        for _ in 0..strip.steps {
            let vectors = b.cast::<[V; VECTORS]>().read_unaligned();
            for row in 0..ROWS {
                let factor = V::splat(a[row].add(along).read());
                for vector in 0..VECTORS {
                    sums[row][vector] = factor.mul_add(vectors[vector], sums[row][vector]);
                }
            }
            (b, along) = (b.wrapping_add(strip.b.pitch), along + strip.a_step);
        }
        sums
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn store<V: Floats, const ROWS: usize, const VECTORS: usize>(
    mut sums: [[V; VECTORS]; ROWS],
    c: Matrix,
    old: Old,
) {
    // SAFETY: the caller has `V`, the tile, and a factor for each of its columns.
    unsafe {
        if !matches!(old, Old::Dropped) {
            for vector in 0..VECTORS {
                let column = vector * V::LANES;
                let factor = if let Old::Scaled(by) = old { V::load(by.add(column)) } else { V::splat(1.0) };
                for row in 0..ROWS {
                    sums[row][vector] = V::load(c.at(row, column)).mul_add(factor, sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].store(c.at(row, vector * V::LANES));
            }
        }
    }
}
