//! The kernels for F32, F16 and BF16 weights, which multiply f32 activations.

use super::integer::AHEAD_BYTES;
use super::{Rows, Sums, TILE_ROWS};
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::simd::{Convert, Element, Floats, MAX_LANES};

/// As [`integer::stream`](super::integer::stream), for any number of rows.
pub unsafe fn stream<V, W>(rows: Rows, end: *const u8, x: *const f32, sums: *mut f32)
where
    V: Floats + Convert<W>,
    W: Element<Wide = f32>,
{
    // SAFETY: the caller has the instructions, the rows, and an activation for each column.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (columns, step) = (rows.stride / size_of::<W>(), 4 * V::LANES);
                for row in 0..rows.count {
                    let weights = rows.first.add(row * rows.stride).cast::<W>();
                    let mut parts = [V::zero(); 4];
                    for start in (0..columns / step).map(|index| index * step) {
                        let ahead = weights.add(start).cast::<u8>().wrapping_add(AHEAD_BYTES);
                        if ahead < end {
                            for line in 0..(step * size_of::<W>()).div_ceil(LINE_BYTES) {
                                prefetch::<1>(ahead.wrapping_add(line * LINE_BYTES));
                            }
                        }
                        for (index, part) in parts.iter_mut().enumerate() {
                            let at = start + index * V::LANES;
                            *part = V::load_wide(weights.add(at)).mul_add(V::load(x.add(at)), *part);
                        }
                    }
                    let mut sum = parts[0].add(parts[1]).add(parts[2].add(parts[3]));
                    for at in (columns - columns % step..columns).step_by(V::LANES) {
                        let count = V::LANES.min(columns - at);
                        sum = V::gather(weights.add(at), 1, count)
                            .mul_add(V::load_first(x.add(at), count), sum);
                    }
                    sums.add(row).write(sum.sum_of_lanes());
                }
            },
        );
    }
}

/// Widens and transposes `columns` columns of a tile's rows, from `first` on.
///
/// # Safety
/// The processor has `V`, and the panel has room for a multiple of [`MAX_LANES`] columns.
pub unsafe fn pack<V, W>(first: *const u8, stride: usize, columns: usize, panel: *mut Sums)
where
    V: Floats + Convert<W>,
    W: Element<Wide = f32>,
{
    // SAFETY: as the caller says.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                for row in (0..TILE_ROWS).step_by(V::LANES) {
                    for column in (0..columns).step_by(V::LANES) {
                        let mut square = [V::zero(); MAX_LANES];
                        for (index, vector) in square[..V::LANES].iter_mut().enumerate() {
                            let weights = first.add((row + index) * stride).cast::<W>();
                            *vector = V::gather(weights.add(column), 1, columns - column);
                        }
                        V::transpose(&mut square);
                        for (index, vector) in square[..V::LANES].iter().enumerate() {
                            vector.store(panel.add(column + index).cast::<f32>().add(row));
                        }
                    }
                }
            },
        );
    }
}

/// A panel's product with a few tokens.
#[derive(Clone, Copy)]
pub struct PanelProduct {
    pub panel: *const Sums,
    pub columns: usize,
    pub x: *const f32,
    /// From one token's activations to the next's.
    pub x_stride: usize,
    /// Those that exist. The sums of the others are written, and mean nothing.
    pub tokens: usize,
    pub sums: *mut Sums,
    /// Whether `sums` holds the products with earlier columns.
    pub continues: bool,
}

pub const fn tokens_at_once<V: Floats>() -> usize {
    if V::REGISTERS == 16 { 6 } else { 8 }
}

pub unsafe fn multiply<V: Floats>(product: &PanelProduct) {
    let PanelProduct { panel, columns, x, x_stride, tokens, sums, continues } = *product;
    // SAFETY: the caller has the instructions, and all that the product names.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let x: [_; 8] = std::array::from_fn(|token| x.add(token.min(tokens - 1) * x_stride));
                for row in (0..TILE_ROWS).step_by(2 * V::LANES) {
                    let mut totals = [[V::zero(); 2]; 8];
                    let totals = &mut totals[..tokens_at_once::<V>()];
                    for column in 0..columns {
                        let weights = panel.add(column).cast::<f32>().add(row);
                        let weights = [V::load(weights), V::load(weights.add(V::LANES))];
                        for (totals, x) in totals.iter_mut().zip(&x) {
                            let x = V::splat(x.add(column).read());
                            *totals = [weights[0].mul_add(x, totals[0]), weights[1].mul_add(x, totals[1])];
                        }
                    }
                    for (token, totals) in totals.iter().enumerate() {
                        for (vector, &total) in totals.iter().enumerate() {
                            let to = sums.add(token).cast::<f32>().add(row + vector * V::LANES);
                            if continues { total.add(V::load(to)) } else { total }.store(to);
                        }
                    }
                }
            },
        );
    }
}
