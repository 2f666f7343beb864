//! The kernels for F32, F16 and BF16 weights, which multiply f32 activations.

use super::streaming::Ahead;
use super::{RUNS, Rows, Sums, TILE_ROWS};
use crate::cpu::simd::{Convert, Element, Floats, MAX_LANES};

/// As [`integer::stream`](super::integer::stream), with a vector of sums for each run.
pub unsafe fn stream<V, W>(rows: Rows, x: *const f32, sums: *mut f32)
where
    V: Floats + Convert<W>,
    W: Element<Wide = f32>,
{
    // SAFETY: the caller has the instructions, the rows, and an activation for each column.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (columns, run) = (rows.stride / size_of::<W>(), rows.count / RUNS);
                let (whole, rest) = (columns / V::LANES, columns % V::LANES);
                let mut ahead = Ahead::new(rows, RUNS);
                for row in 0..run {
                    let weights = |which: usize, at: usize| {
                        rows.first.cast::<W>().add((which * run + row) * columns + at)
                    };
                    let mut parts = [V::zero(); RUNS];
                    for at in (0..whole).map(|index| index * V::LANES) {
                        ahead.keep_before(weights(0, at).cast());
                        let x = V::load(x.add(at));
                        for (which, part) in parts.iter_mut().enumerate() {
                            *part = V::load_wide(weights(which, at)).mul_add(x, *part);
                        }
                    }
                    for (which, mut part) in parts.into_iter().enumerate() {
                        if rest > 0 {
                            let at = columns - rest;
                            part = V::gather(weights(which, at), 1, rest)
                                .mul_add(V::load_first(x.add(at), rest), part);
                        }
                        sums.add(which * run + row).write(part.sum_of_lanes());
                    }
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
