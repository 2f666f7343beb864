//! Softmax on a CPU: a sweep for the maximum, one for the exponentials, and one that scales them.

use anywarp_core::{Result, Stream};

use crate::cpu::cache::with_scratch;
use crate::rows::Rows;
use crate::rows::cpu::{Float, Sweeps, fold, kernel_for, sums, sweep};
use crate::{Path, Tensor, cpu};

pub const ELEMENT_NANOS: f32 = 0.4;

/// Of a row: its maximum, or the lowest finite number, and the sum of `exp(x - max)`.
pub struct Exponentials {
    pub max: f32,
    pub sum: f32,
}

/// Where a row's probabilities go.
#[derive(Clone, Copy)]
pub struct Output {
    pub row: *mut u8,
    /// From [`with_wide_row`].
    pub wide: *mut f32,
    /// What they add up to.
    pub total: f32,
}

pub type RowKernel = unsafe fn(*mut u8, usize, Option<Output>) -> Exponentials;

pub fn row_kernel(x: &Tensor) -> RowKernel {
    kernel_for!(x, forward_row)
}

/// Lends room for a row's exponentials, if they cannot wait in the output itself.
pub fn with_wide_row(output: Option<&Tensor>, length: usize, work: impl FnOnce(*mut f32)) {
    let is_narrow = output.is_some_and(|output| output.dtype().size() < 4);
    with_scratch([if is_narrow { length } else { 0 }], |[wide]| work(wide));
}

pub fn forward(stream: &Stream, [x, y]: [&Tensor; 2]) -> Result<Path> {
    let (rows, kernel) = (Rows::new([x, y]), row_kernel(x));
    cpu::run(stream, &[x], &[y], || {
        cpu::parallel_shares(rows.count, rows.nanos(ELEMENT_NANOS), |range, _| {
            // SAFETY: the tensors are checked and held, and each row goes to one thread.
            with_wide_row(Some(y), rows.length, |wide| unsafe {
                rows.visit(range, Some(1), &mut |[x, row]| {
                    kernel(x, rows.length, Some(Output { row, wide, total: 1.0 }));
                });
            });
        });
        Ok(())
    })?;
    Ok(cpu::path())
}

pub fn backward(stream: &Stream, [y, dy, dx]: [&Tensor; 3]) -> Result<Path> {
    let rows = Rows::new([y, dy, dx]);
    let kernel: unsafe fn([*mut u8; 3], usize) = kernel_for!(y, backward_row);
    cpu::run(stream, &[y, dy], &[dx], || {
        // SAFETY: as in `forward`.
        cpu::parallel_shares(rows.count, rows.nanos(0.15), |range, _| unsafe {
            rows.visit(range, Some(2), &mut |row| kernel(row, rows.length));
        });
        Ok(())
    })?;
    Ok(cpu::path())
}

unsafe fn forward_row<V: Sweeps<T>, T: Float>(
    x: *mut u8,
    length: usize,
    output: Option<Output>,
) -> Exponentials {
    let x = x.cast::<T>();
    let y = output.map_or(x, |output| output.row.cast());
    let wide = output.map(|output| if T::IS_WIDE { output.row.cast() } else { output.wide });
    // SAFETY: the caller has the instructions, and rows of this type and length.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let [max] = fold(
                    length,
                    V::splat(f32::MIN),
                    #[inline(always)]
                    |a, b| a.max(b),
                    #[inline(always)]
                    |at, [max]| [at.or_minus_infinity(at.load::<V, T>(x)).max(max)],
                );
                let max = max.max_of_lanes();
                let [sum] = sums(
                    length,
                    #[inline(always)]
                    |at, [sum]: [V; 1]| {
                        at.prefetch_next(x, length);
                        at.prefetch_next(y, length);
                        let values = at.or_minus_infinity(at.load::<V, T>(x)).sub(V::splat(max)).exp();
                        if let Some(wide) = wide {
                            at.store(wide, values);
                        }
                        [sum.add(values)]
                    },
                );
                if let (Some(Output { total, .. }), Some(wide)) = (output, wide) {
                    let scale = V::splat(if sum == 0.0 { 0.0 } else { total / sum });
                    sweep::<V>(
                        length,
                        #[inline(always)]
                        |at| at.store(y, at.load::<V, f32>(wide).mul(scale)),
                    );
                }
                Exponentials { max, sum }
            },
        )
    }
}

unsafe fn backward_row<V: Sweeps<T>, T: Float>(rows: [*mut u8; 3], length: usize) {
    let [y, dy, dx] = rows.map(<*mut u8>::cast::<T>);
    // SAFETY: as in `forward_row`.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let [dot] = sums(
                    length,
                    #[inline(always)]
                    |at, [sum]: [V; 1]| [at.load::<V, T>(y).mul_add(at.load(dy), sum)],
                );
                sweep::<V>(
                    length,
                    #[inline(always)]
                    |at| {
                        at.prefetch_next(y, length);
                        at.prefetch_next(dy, length);
                        at.store(dx, at.load::<V, T>(dy).sub(V::splat(dot)).mul(at.load(y)));
                    },
                );
            },
        )
    }
}
