//! The kernels for quantized weights.
//!
//! For a few tokens, blocks are unpacked into registers as they stream by. For more, they are unpacked once
//! into a panel in the first-level cache. Both do the same arithmetic, so a token's result does not depend
//! on its company.

use super::activations::Block;
use super::dots::{Dots, Words};
use super::streaming::Ahead;
use super::unpack::{BYTES, CENTERED, Group, HALVES, Layout, SHIFTED};
use super::{Rows, Sums, TILE_ROWS};
use crate::cpu::simd::{Floats, Vector};

/// A [`Group`] of all the rows of a tile.
#[repr(C, align(64))]
pub struct PanelGroup {
    levels: [[u32; TILE_ROWS]; 8],
    scales: [[f32; TILE_ROWS]; 2],
}

/// Adds the products of `R` vectors of rows with the blocks of `T` tokens.
#[inline(always)]
unsafe fn add_group<V: Dots, const R: usize, const T: usize>(
    (kind, center): (u8, i16),
    levels: impl Fn(usize, usize) -> V,
    scales: impl Fn(usize, usize) -> V::Floats,
    x: &[Block; T],
    sums: &mut [[V::Floats; R]; T],
) {
    let center = if kind == BYTES { 128 * i16::from(V::UNSIGNED_BYTES) } else { center };
    let parts = if kind == HALVES { 2 } else { 1 };
    // SAFETY: the caller has the instructions.
    unsafe {
        for part in 0..parts {
            let mut dots = [[V::splat(0); R]; T];
            for token in 0..T {
                dots[token] =
                    [V::splat(x[token].sums(if kind == HALVES { part } else { 2 })).start(-center); R];
            }
            for quad in part * 4..part * 4 + 8 / parts {
                let mut weights = [V::splat(0); R];
                for (row, weights) in weights.iter_mut().enumerate() {
                    *weights = levels(quad, row);
                }
                for token in 0..T {
                    let activations = V::splat(x[token].quad(quad));
                    for (dot, &weights) in dots[token].iter_mut().zip(&weights) {
                        *dot = match kind {
                            BYTES => dot.add_bytes(weights, activations),
                            _ => dot.add_small(weights, activations),
                        };
                    }
                }
            }
            for token in 0..T {
                for (row, (sum, dot)) in sums[token].iter_mut().zip(&dots[token]).enumerate() {
                    let dot = if kind == BYTES { dot.to_floats() } else { dot.small_total() };
                    *sum = dot.mul_add(scales(part, row).mul(dot.constant(x[token].scale)), *sum);
                    if kind == SHIFTED {
                        *sum = scales(1, row).mul_add(dot.constant(x[token].total), *sum);
                    }
                }
            }
        }
    }
}

/// Writes the product of each row with one token to `sums`.
///
/// Each lane goes through a run of consecutive rows. A core fetches several long runs side by side
/// much faster than one, however far ahead that one is prefetched.
///
/// # Safety
/// The processor has `V`, the rows fill whole vectors, and `x` has a block for each of their groups.
pub unsafe fn stream<V: Words, L: Layout>(rows: Rows, x: *const Block, sums: *mut f32) {
    // SAFETY: as the caller says.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (lanes, block_bytes) = (V::Floats::LANES, const { L::FORMAT.block_bytes() });
                let (run, mut block) = (rows.count / lanes, rows.first);
                let mut ahead = Ahead::new(rows, lanes);
                for row in 0..run {
                    let (mut x, mut sum) = (x, [[V::Floats::zero()]]);
                    for _ in 0..rows.stride / block_bytes {
                        ahead.keep_before(block.add(block_bytes));
                        L::unpack(
                            block,
                            run * rows.stride,
                            #[inline(always)]
                            |group: Group<V>| {
                                let (levels, scales) =
                                    (|quad, _| group.levels[quad], |which, _| group.scales[which]);
                                add_group::<V, 1, 1>(
                                    (L::KIND, L::CENTER),
                                    levels,
                                    scales,
                                    &*x.cast(),
                                    &mut sum,
                                );
                                x = x.add(1);
                            },
                        );
                        block = block.add(block_bytes);
                    }
                    for (lane, &sum) in sum[0][0].lanes()[..lanes].iter().enumerate() {
                        sums.add(lane * run + row).write(sum);
                    }
                }
            },
        );
    }
}

/// Unpacks `blocks` blocks of each of a tile's rows, from `first` on.
///
/// # Safety
/// The processor has `V`, and the panel has room.
pub unsafe fn pack<V: Words, L: Layout>(
    first: *const u8,
    stride: usize,
    blocks: usize,
    panel: *mut PanelGroup,
) {
    // SAFETY: as the caller says.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                for row in (0..TILE_ROWS).step_by(V::Floats::LANES) {
                    let mut to = panel;
                    for block in 0..blocks {
                        L::unpack(
                            first.add(row * stride + block * L::FORMAT.block_bytes()),
                            stride,
                            #[inline(always)]
                            |group: Group<V>| {
                                for (quad, &levels) in group.levels.iter().enumerate() {
                                    (&raw mut (*to).levels[quad])
                                        .cast::<u32>()
                                        .add(row)
                                        .cast::<V>()
                                        .write(levels);
                                }
                                for which in 0..if matches!(L::KIND, SHIFTED | HALVES) { 2 } else { 1 } {
                                    group.scales[which]
                                        .store((&raw mut (*to).scales[which]).cast::<f32>().add(row));
                                }
                                to = to.add(1);
                            },
                        );
                    }
                }
            },
        );
    }
}

/// A panel's product with a few tokens, whose blocks alternate.
#[derive(Clone, Copy)]
pub struct PanelProduct {
    pub panel: *const PanelGroup,
    pub groups: usize,
    pub center: i16,
    pub x: *const Block,
    pub sums: *mut Sums,
    /// Whether `sums` holds the products with earlier columns.
    pub continues: bool,
}

/// The kernel for `T` tokens and groups of this kind.
pub fn multiplier<V: Dots, const T: usize>(kind: u8) -> unsafe fn(&PanelProduct) {
    match kind {
        CENTERED => multiply::<V, CENTERED, T>,
        SHIFTED => multiply::<V, SHIFTED, T>,
        HALVES => multiply::<V, HALVES, T>,
        _ => multiply::<V, BYTES, T>,
    }
}

unsafe fn multiply<V: Dots, const KIND: u8, const T: usize>(product: &PanelProduct) {
    let PanelProduct { panel, groups, center, x, sums, continues } = *product;
    // SAFETY: the caller has the instructions, and all that the product names.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let lanes = V::Floats::LANES;
                for row in (0..TILE_ROWS).step_by(2 * lanes) {
                    let at =
                        |token: usize, vector: usize| sums.add(token).cast::<f32>().add(row + vector * lanes);
                    let mut totals = [[V::Floats::zero(); 2]; T];
                    if continues {
                        for (token, totals) in totals.iter_mut().enumerate() {
                            *totals = [V::Floats::load(at(token, 0)), V::Floats::load(at(token, 1))];
                        }
                    }
                    for index in 0..groups {
                        let group = panel.add(index);
                        let (levels, scales) = (
                            (&raw const (*group).levels).cast::<u32>(),
                            (&raw const (*group).scales).cast::<f32>(),
                        );
                        add_group::<V, 2, T>(
                            (KIND, center),
                            |quad, vector| {
                                levels.add(quad * TILE_ROWS + row + vector * lanes).cast::<V>().read()
                            },
                            |which, vector| {
                                V::Floats::load(scales.add(which * TILE_ROWS + row + vector * lanes))
                            },
                            &*x.add(index * T).cast(),
                            &mut totals,
                        );
                    }
                    for (token, totals) in totals.iter().enumerate() {
                        totals[0].store(at(token, 0));
                        totals[1].store(at(token, 1));
                    }
                }
            },
        );
    }
}
