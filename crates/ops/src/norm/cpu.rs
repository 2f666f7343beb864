//! The norms on a CPU: one sweep for a row's sums, and one for its results.

use std::slice;

use anywarp_core::{Result, Stream};
use smallvec::SmallVec;

use super::{Norm, Partials, new_partials};
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::Floats;
use crate::cpu::{self, Line};
use crate::rows::Rows;
use crate::rows::cpu::{At, Float, Sweeps, kernel_for, sums, sweep};
use crate::{Path, Tensor};

/// What all rows share. The weight and the bias are addresses of contiguous f32.
#[derive(Clone, Copy)]
struct Settings {
    length: usize,
    is_centered: bool,
    epsilon: f32,
    weight: Option<usize>,
    bias: Option<usize>,
}

/// Runs `work` while the tensors and the norm's parameters are held.
fn run(
    stream: &Stream,
    norm: &Norm,
    reads: &[&Tensor],
    writes: &[&Tensor],
    work: impl FnOnce(Settings),
) -> Result<Path> {
    let length = reads[0].shape()[reads[0].shape().len() - 1];
    let reads: SmallVec<[_; 4]> = reads.iter().copied().chain(&norm.weight).chain(&norm.bias).collect();
    let lines = [&norm.weight, &norm.bias].map(|tensor| tensor.as_ref().map(|tensor| Line::along(tensor, 0)));
    let copies = lines.map(|line| if line.is_some_and(|line| line.as_f32().is_none()) { length } else { 0 });
    cpu::run(stream, &reads, writes, || {
        with_scratch(copies, |copies: [*mut f32; 2]| {
            let widened = |index: usize| {
                let (line, copy) = (lines[index]?, copies[index]);
                Some(line.as_f32().unwrap_or_else(|| {
                    // SAFETY: the parameter is held, and it and its copy have this length.
                    unsafe { line.read(slice::from_raw_parts_mut(copy, length)) };
                    copy
                }) as usize)
            };
            let Norm { is_centered, epsilon, .. } = *norm;
            work(Settings { length, is_centered, epsilon, weight: widened(0), bias: widened(1) });
        });
        Ok(())
    })?;
    Ok(cpu::path())
}

pub fn forward(stream: &Stream, norm: &Norm, [x, y]: [&Tensor; 2]) -> Result<Path> {
    let rows = Rows::new([x, y]);
    let kernel: unsafe fn(Settings, [*mut u8; 2]) = kernel_for!(x, forward_row);
    run(stream, norm, &[x], &[y], |settings| {
        // SAFETY: the tensors are checked and held, and each row goes to one thread.
        cpu::parallel_shares(rows.count, rows.nanos(0.15), |range, _| unsafe {
            rows.visit(range, Some(1), &mut |row| kernel(settings, row));
        });
    })
}

pub fn backward(
    stream: &Stream,
    norm: &Norm,
    [x, dy, dx]: [&Tensor; 3],
    wanted: [bool; 2],
) -> Result<(Path, Partials)> {
    let rows = Rows::new([x, dy, dx]);
    let Rows { count, length, .. } = rows;
    // The shape alone decides which rows are summed together, and no sum gets long.
    let per_part = match wanted {
        [false, false] => 1,
        _ => count.div_ceil(64).max(16384 / length).clamp(8, 2048),
    };
    let parts = count.div_ceil(per_part);
    let partials = new_partials(stream, wanted, [parts, length])?;
    let kernel: unsafe fn(Settings, [*mut u8; 3], [Option<*mut f32>; 2]) = kernel_for!(x, backward_row);
    let path = run(stream, norm, &[x, dy], &[dx], |settings| {
        cpu::parallel_shares(parts, rows.nanos(0.3) * per_part as f32, |parts, _| {
            for part in parts {
                // SAFETY: the tensors are checked and held, nothing else knows of the partial sums yet, and
                // each part goes to one thread.
                unsafe {
                    let own = |partial: &Tensor| (partial.address as *mut f32).add(part * length);
                    let sums = partials.each_ref().map(|partial| partial.as_ref().map(own));
                    sums.iter().flatten().for_each(|sums| sums.write_bytes(0, length));
                    let range = part * per_part..count.min((part + 1) * per_part);
                    rows.visit(range, Some(2), &mut |row| kernel(settings, row, sums));
                }
            }
        });
    })?;
    Ok((path, partials))
}

/// A row's normalized values are `(x - shift - mean) * scale`. The shift is near the row's mean where
/// that is large, so the subtraction is exact, and the rest of the mean keeps all its digits.
#[derive(Clone, Copy)]
struct Moments {
    shift: f32,
    mean: f32,
    scale: f32,
}

impl Moments {
    /// `sums` sweeps the row less a shift. The first two that it gives are of the values and of their
    /// squares. Most rows need no shift, and so one sweep. The means of the last sweep come back too.
    #[inline(always)]
    fn find<const N: usize>(settings: Settings, sums: impl Fn(f32) -> [f32; N]) -> (Moments, [f32; N]) {
        let (mut shift, mut sweeps, share) = (0.0, 1, 1.0 / settings.length as f32);
        loop {
            let means = sums(shift).map(|sum| sum * share);
            let mean = if settings.is_centered { means[0] } else { 0.0 };
            let variance = means[1] - mean * mean;
            if mean == 0.0 || mean * mean < 4.0 * variance || sweeps == 3 {
                let variance = if variance < 0.0 { 0.0 } else { variance };
                return (Moments { shift, mean, scale: 1.0 / (variance + settings.epsilon).sqrt() }, means);
            }
            (shift, sweeps) = (shift + mean, sweeps + 1);
        }
    }

    #[inline(always)]
    fn apply<V: Floats>(self, x: V) -> V {
        x.sub(x.constant(self.shift)).mul_add(x.constant(self.scale), x.constant(-self.mean * self.scale))
    }
}

#[inline(always)]
unsafe fn weighted<V: Floats>(settings: Settings, at: At, values: V) -> V {
    match settings.weight {
        // SAFETY: the weight is as long as a row.
        Some(weight) => values.mul(unsafe { at.load(weight as *mut f32) }),
        None => values,
    }
}

unsafe fn forward_row<V: Sweeps<T>, T: Float>(settings: Settings, rows: [*mut u8; 2]) {
    let ([x, y], length) = (rows.map(<*mut u8>::cast::<T>), settings.length);
    // SAFETY: the caller has the instructions, and rows of this type and length.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (moments, _) = Moments::find(
                    settings,
                    #[inline(always)]
                    |shift| {
                        sums(
                            length,
                            #[inline(always)]
                            |at, [sum, squares]: [V; 2]| {
                                let x = at.or_zero(at.load::<V, T>(x).sub(V::splat(shift)));
                                [sum.add(x), x.mul_add(x, squares)]
                            },
                        )
                    },
                );
                sweep::<V>(
                    length,
                    #[inline(always)]
                    |at| {
                        at.prefetch_next(x, length);
                        let mut values = weighted(settings, at, moments.apply(at.load::<V, T>(x)));
                        if let Some(bias) = settings.bias {
                            values = values.add(at.load(bias as *mut f32));
                        }
                        at.store(y, values);
                    },
                );
            },
        )
    }
}

/// With `n` the normalized row and `g = dy * weight`, `dx = (g - mean(g) - n * mean(g * n)) * scale`.
unsafe fn backward_row<V: Sweeps<T>, T: Float>(
    settings: Settings,
    rows: [*mut u8; 3],
    [dweight, dbias]: [Option<*mut f32>; 2],
) {
    let ([x, dy, dx], length) = (rows.map(<*mut u8>::cast::<T>), settings.length);
    // SAFETY: as in `forward_row`.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (moments, [.., mean_g, mean_gx]) = Moments::find(
                    settings,
                    #[inline(always)]
                    |shift| {
                        sums(
                            length,
                            #[inline(always)]
                            |at, [sum, squares, sum_g, sum_gx]: [V; 4]| {
                                let x = at.or_zero(at.load::<V, T>(x).sub(V::splat(shift)));
                                let g = weighted(settings, at, at.load::<V, T>(dy));
                                [sum.add(x), x.mul_add(x, squares), sum_g.add(g), g.mul_add(x, sum_gx)]
                            },
                        )
                    },
                );
                let mean_g = if settings.is_centered { mean_g } else { 0.0 };
                let slope = V::splat((moments.mean * mean_g - mean_gx) * moments.scale);
                sweep::<V>(
                    length,
                    #[inline(always)]
                    |at| {
                        at.prefetch_next(x, length);
                        at.prefetch_next(dy, length);
                        let (n, dy) = (moments.apply(at.load::<V, T>(x)), at.load::<V, T>(dy));
                        let g = weighted(settings, at, dy).sub(V::splat(mean_g));
                        if let Some(sums) = dweight {
                            at.store(sums, dy.mul_add(n, at.load(sums)));
                        }
                        if let Some(sums) = dbias {
                            at.store(sums, dy.add(at.load(sums)));
                        }
                        at.store(dx, n.mul_add(slope, g).mul(V::splat(moments.scale)));
                    },
                );
            },
        )
    }
}
