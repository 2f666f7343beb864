//! The forward pass for a few queries, which is limited by how fast the cache can be read.
//!
//! Vectors run along a head. Keys and values go from their tensors to registers, where they are widened
//! and used for several queries, while the rows that come next are prefetched.

use std::array::from_fn;
use std::ops::Range;
use std::slice;

use anywarp_core::{DType, bf16, f16};

use super::block::{Block, pieces};
use super::forward::Sums;
use super::product::even_parts;
use super::rows::{Matrix, Rows, pitch};
use super::scores::{NO_PEAK, exp2};
use crate::cpu::cache::{LINE_BYTES, prefetch, with_scratch};
use crate::cpu::simd::{Convert, Element, Floats};

/// The keys of one step.
const KEYS: usize = 64;
/// The keys, or the vectors of a value, that a kernel takes at once.
const TILE: usize = 4;

/// Whether this beats tiles, whose vectors would be partly empty.
pub fn suits<V: Floats>(columns: usize) -> bool {
    columns < 16.min(2 * V::LANES)
}

/// Gives `finish` the block's sums over `keys`.
///
/// # Safety
/// The processor has `V`, and the problem's tensors are held.
pub unsafe fn attend<V: Floats>(block: &Block<'_>, keys: Range<usize>, finish: &dyn Fn(&Block<'_>, Sums)) {
    let (problem, columns) = (block.problem, block.columns.len());
    let (size, pitch) = (problem.size, pitch(problem.size));
    let (k, v) = (block.key_rows(problem.k), block.key_rows(problem.v));
    let is_direct = size % V::LANES == 0 && problem.k.strides()[3] == 1 && problem.v.strides()[3] == 1;
    let dtype = if is_direct { problem.k.dtype() } else { DType::F32 };
    let lengths = [columns * pitch, columns * pitch, KEYS * pitch, columns * KEYS, columns, columns, columns];
    with_scratch(lengths, |[q, out, spare, scores, peaks, totals, factors]| {
        let [q, out, spare] = [q, out, spare].map(|start| Matrix { start, pitch });
        let scores = Matrix { start: scores, pitch: KEYS };
        // SAFETY: the arrays have those lengths, and the columns and keys are the problem's.
        unsafe {
            let source = |rows: &Rows<'_>, keys: &Range<usize>| {
                if !is_direct {
                    rows.read::<V>(keys.clone(), 1.0, spare);
                    return Source { start: spare.start.cast(), pitch: pitch * size_of::<f32>() };
                }
                let pitch = rows.row_stride * dtype.size();
                let first =
                    if dtype == DType::F32 { rows.start::<f32>(0).cast() } else { rows.start::<u16>(0) };
                Source { start: first.cast::<u8>().wrapping_add(keys.start * pitch), pitch }
            };
            let each_tile = |stage: usize, step: Step| {
                for [first, rows, tiles] in even_parts(columns, if V::REGISTERS == 32 { 4 } else { 3 }) {
                    for row in (first..).step_by(rows).take(tiles) {
                        let (wide, scores) = (step.wide.from(row, 0), scores.from(row, 0));
                        let step = Step { wide, scores, factors: factors.add(row), ..step };
                        kernels::<V>(dtype, rows)[stage](&step);
                    }
                }
            };
            block.query_rows(problem.q).read::<V>(block.columns.clone(), problem.query_factor(), q);
            out.clear(columns);
            totals.write_bytes(0, columns);
            slice::from_raw_parts_mut(peaks, columns).fill(NO_PEAK);

            for keys in pieces(keys, KEYS) {
                let step =
                    Step { keys: keys.len(), size, cache: source(&k, &keys), wide: q, scores, factors };
                each_tile(0, step);
                for index in 0..columns {
                    let state = [peaks, totals, factors].map(|array| array.add(index));
                    weigh::<V>(&block.part(index, 1), &keys, scores.at(index, 0), state);
                }
                each_tile(1, Step { cache: source(&v, &keys), wide: out, ..step });
            }
        }
        finish(block, Sums { values: out, peaks, totals });
    });
}

/// One step of one column's online softmax, as in [`super::scores::weigh`].
unsafe fn weigh<V: Floats>(
    column: &Block<'_>,
    keys: &Range<usize>,
    scores: *mut f32,
    [peak, total, factor]: [*mut f32; 3],
) {
    // SAFETY: the caller has `V`, the tensors, and `KEYS` scores.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let scores = slice::from_raw_parts_mut(scores, keys.len().next_multiple_of(V::LANES));
                let seen = column.seen(keys);
                if let Some(slope) = column.slope(column.columns.start) {
                    let first = (column.positions()[0] - keys.start as isize) as f32;
                    for (score, key) in scores.iter_mut().zip(0..keys.len() as i32) {
                        *score -= slope * (first - key as f32).abs();
                    }
                }
                scores[..seen.start - keys.start].fill(f32::NEG_INFINITY);
                scores[seen.end - keys.start..].fill(f32::NEG_INFINITY);

                let mut highest = V::splat(*peak);
                for scores in scores.chunks_exact(V::LANES) {
                    highest = highest.max(V::load(scores.as_ptr()));
                }
                let (highest, mut sum) = (highest.max_of_lanes(), V::zero());
                for scores in scores.chunks_exact_mut(V::LANES) {
                    let weights = exp2(V::load(scores.as_ptr()).sub(V::splat(highest)));
                    weights.store(scores.as_mut_ptr());
                    sum = sum.add(weights);
                }
                *factor = exp2(V::splat(*peak - highest)).lanes()[0];
                (*peak, *total) = (highest, *total * *factor + sum.sum_of_lanes());
            },
        )
    }
}

/// Rows of keys or of values.
#[derive(Clone, Copy)]
struct Source {
    start: *const u8,
    /// In bytes.
    pitch: usize,
}

#[derive(Clone, Copy)]
struct Step {
    keys: usize,
    size: usize,
    cache: Source,
    /// The queries, or the weighted sums of values.
    wide: Matrix,
    scores: Matrix,
    factors: *const f32,
}

/// The kernels for keys and for values.
fn kernels<V: Floats>(dtype: DType, rows: usize) -> [unsafe fn(&Step); 2] {
    fn of_type<V: Floats + Convert<T>, T: Element<Wide = f32>>(rows: usize) -> [unsafe fn(&Step); 2] {
        match rows {
            1 => [score::<V, T, 1>, add_values::<V, T, 1>],
            2 => [score::<V, T, 2>, add_values::<V, T, 2>],
            4 if const { V::REGISTERS == 32 } => [score::<V, T, 4>, add_values::<V, T, 4>],
            _ => [score::<V, T, 3>, add_values::<V, T, 3>],
        }
    }
    match dtype {
        DType::F16 => of_type::<V, f16>(rows),
        DType::BF16 => of_type::<V, bf16>(rows),
        _ => of_type::<V, f32>(rows),
    }
}

#[allow(clippy::needless_range_loop)]
unsafe fn score<V: Floats + Convert<T>, T: Element<Wide = f32>, const ROWS: usize>(step: &Step) {
    // SAFETY: the caller has `V`, and rows of whole vectors. The last key stands in for any after it.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let Step { keys, size, cache, wide: q, scores, .. } = *step;
                for first in (0..keys).step_by(TILE) {
                    let k: [_; TILE] =
                        from_fn(|key| cache.start.add((first + key).min(keys - 1) * cache.pitch));
                    for key in 0..TILE {
                        for byte in (0..size * size_of::<T>()).step_by(LINE_BYTES) {
                            prefetch::<2>(k[key].wrapping_add(KEYS * cache.pitch + byte));
                        }
                    }
                    let mut sums = [[V::zero(); TILE]; ROWS];
                    for at in (0..size).step_by(V::LANES) {
                        for key in 0..TILE {
                            let k = V::load_wide(k[key].cast::<T>().add(at));
                            for row in 0..ROWS {
                                sums[row][key] = k.mul_add(V::load(q.at(row, at)), sums[row][key]);
                            }
                        }
                    }
                    for row in 0..ROWS {
                        scores.at(row, first).cast::<[f32; TILE]>().write(V::sums(sums[row]));
                    }
                }
            },
        )
    }
}

unsafe fn add_values<V: Floats + Convert<T>, T: Element<Wide = f32>, const ROWS: usize>(step: &Step) {
    let tiled = step.size - step.size % (TILE * V::LANES);
    // SAFETY: the caller has `V`, and rows of whole vectors.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for at in (0..tiled).step_by(TILE * V::LANES) {
                    add_columns::<V, T, ROWS, TILE>(*step, at);
                }
                for at in (tiled..step.size).step_by(V::LANES) {
                    add_columns::<V, T, ROWS, 1>(*step, at);
                }
            },
        )
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_columns<
    V: Floats + Convert<T>,
    T: Element<Wide = f32>,
    const ROWS: usize,
    const VECTORS: usize,
>(
    Step { keys, cache, wide: out, scores, factors, .. }: Step,
    at: usize,
) {
    // SAFETY: the caller has `V`, and that many vectors from `at` on.
    unsafe {
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        for key in 0..keys {
            let v = cache.start.add(key * cache.pitch).cast::<T>().add(at);
            for byte in (0..VECTORS * V::LANES * size_of::<T>()).step_by(LINE_BYTES) {
                prefetch::<2>(v.cast::<u8>().wrapping_add(KEYS * cache.pitch + byte));
            }
            for vector in 0..VECTORS {
                let v = V::load_wide(v.add(vector * V::LANES));
                for row in 0..ROWS {
                    let weight = V::splat(scores.start.add(row * KEYS + key).read());
                    sums[row][vector] = v.mul_add(weight, sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let place = out.at(row, at + vector * V::LANES);
                V::load(place).mul_add(V::splat(factors.add(row).read()), sums[row][vector]).store(place);
            }
        }
    }
}
