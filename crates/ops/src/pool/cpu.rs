//! Max pooling on a CPU, with vectors along channels, as for convolution.

use std::ops::Range;

use anywarp_core::{Result, Stream};

use super::MaxPool2d;
use crate::conv::cpu::bands::{Bands, Region, block, part};
use crate::conv::cpu::image::{Image, Pixels};
use crate::conv::window::Axis;
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, with_floats};
use crate::cpu::{self, parallel_tasks};
use crate::{Path, Tensor};

pub fn forward(stream: &Stream, pool: &MaxPool2d, x: &Tensor, y: &Tensor) -> Result<Path> {
    cpu::run(stream, &[x], &[y], || {
        // SAFETY: the processor has `V`, and the tensors are checked and held.
        with_floats!(V => unsafe { find_maxima::<V>(pool, Image::of(x), Image::of(y)) });
        Ok(())
    })?;
    Ok(cpu::path())
}

pub fn backward(stream: &Stream, pool: &MaxPool2d, [x, dy, dx]: [&Tensor; 3]) -> Result<Path> {
    cpu::run(stream, &[x, dy], &[dx], || {
        // SAFETY: as in `forward`.
        with_floats!(V => unsafe { send_back::<V>(pool, [x, dy, dx].map(Image::of)) });
        Ok(())
    })?;
    Ok(cpu::path())
}

/// The channels of a task whose images are copied. Others have more.
const SLICE: usize = 32;

/// Runs a block with the image, the row and the column of each output, and the two spans of its window.
macro_rules! each_window {
    ($pool:expr, $region:expr, $x:expr, $y:expr, |$place:pat_param, $rows:ident, $columns:ident| $visit:block) => {
        let [down, across] = $pool.window.forward();
        let spans: Vec<_> =
            $region.columns.clone().map(|column| span(across, column, $pool.taps[1], $x.shape[3])).collect();
        for [image, row] in $region.lines($y.shape[2]) {
            let $rows = span(down, row, $pool.taps[0], $x.shape[2]);
            for (column, &$columns) in $region.columns.clone().zip(&spans) {
                let $place = [image, row, column];
                $visit
            }
        }
    };
}

/// The part of a window that is in the image, along one axis.
#[derive(Clone, Copy)]
struct Span {
    first: usize,
    step: usize,
    count: usize,
}

impl Span {
    /// How many of its pixels come before a range, and those in it.
    #[inline(always)]
    fn within(self, range: &Range<usize>) -> (usize, Span) {
        if range.start <= self.first && self.first + self.count * self.step <= range.end {
            return (0, self);
        }
        let [start, end] = [range.start, range.end]
            .map(|it| it.saturating_sub(self.first).div_ceil(self.step).min(self.count));
        (start, Span { first: self.first + start * self.step, count: end - start, ..self })
    }
}

fn span(axis: Axis, output: usize, taps: usize, size: usize) -> Span {
    let mut inputs = (0..taps).filter_map(|tap| axis.input(output, tap, size)).peekable();
    Span { first: inputs.peek().copied().unwrap_or(0), step: axis.dilation as usize, count: inputs.count() }
}

/// Lists a window's pixels in PyTorch's order.
#[inline(always)]
fn list_window(pixels: Pixels, image: usize, [rows, columns]: [Span; 2], taps: &mut Vec<*mut f32>) {
    taps.clear();
    for row in 0..rows.count {
        let first = pixels.at(image, rows.first + row * rows.step, columns.first);
        for column in 0..columns.count {
            taps.push(first.wrapping_add(column * columns.step * pixels.pitch()));
        }
    }
}

/// Of the vector at `lane` in each tap.
#[inline(always)]
unsafe fn maximum<V: Floats>(taps: &[*mut f32], lane: usize) -> V {
    // SAFETY: the caller has `V` and those lanes.
    unsafe {
        let (mut largest, mut nan) = (V::splat(f32::NEG_INFINITY), V::splat(f32::NEG_INFINITY));
        for tap in taps {
            let value = V::load(tap.add(lane));
            (largest, nan) = (value.max(largest), value.if_at_most(value, nan, value));
        }
        largest.max(nan)
    }
}

/// The number of the tap that gives the [`maximum`]: the last NaN, or else the first of the largest.
#[inline(always)]
unsafe fn winner<V: Floats>(taps: &[*mut f32], lane: usize) -> V {
    // SAFETY: as in `maximum`.
    unsafe {
        let (mut largest, mut number) = (V::splat(f32::NEG_INFINITY), V::zero());
        let (mut winner, mut last_nan) = (V::zero(), V::splat(-1.0));
        for tap in taps {
            let value = V::load(tap.add(lane));
            (winner, last_nan) =
                (value.if_at_most(largest, winner, number), value.if_at_most(value, last_nan, number));
            (largest, number) = (value.max(largest), number.add(V::splat(1.0)));
        }
        V::zero().if_at_most(last_nan, last_nan, winner)
    }
}

unsafe fn find_maxima<V: Floats>(pool: &MaxPool2d, x: Image, y: Image) {
    let width = if x.is_channels_last() { 8 * SLICE } else { SLICE };
    let (bands, slices) = (Bands::of(&y, 200), y.shape[1].div_ceil(width));
    let tasks = bands.count() * slices;
    let nanos = x.shape.iter().product::<usize>() as f32 * 0.3 / tasks as f32;
    parallel_tasks(tasks, nanos, &|task| {
        let (region, channels) = (bands.get(task / slices), block(y.shape[1], width, task % slices));
        let input = x.piece::<V>(region.reach(pool.window.forward(), pool.taps, &y, &x), channels.clone());
        let (output, all) =
            (y.piece::<V>(region.clone(), channels.clone()), channels.len().next_multiple_of(V::LANES));
        // SAFETY: the pieces have their room, and no two tasks write the same outputs.
        with_scratch([input.room(), output.room()], |[copy, maxima]| unsafe {
            let (from, to, mut taps) = (input.load::<V>(copy), output.pixels(maxima), Vec::new());
            V::enable(
                #[inline(always)]
                || {
                    each_window!(pool, region, x, y, |[image, row, column], rows, columns| {
                        list_window(from, image, [rows, columns], &mut taps);
                        for lane in (0..all).step_by(V::LANES) {
                            maximum::<V>(&taps, lane).store(to.at(image, row, column).add(lane));
                        }
                    });
                },
            );
            output.store::<V>(maxima);
        });
    });
}

/// A task has some rows of `dx`, and visits every window that reaches them.
unsafe fn send_back<V: Floats>(pool: &MaxPool2d, [x, dy, dx]: [Image; 3]) {
    let ([batch, channels, height, width], [down, _]) = (x.shape, pool.window.forward());
    let slice = if x.is_channels_last() { 8 * SLICE } else { SLICE / 2 };
    // Few of a band's windows are also those of the next.
    let rows = ((pool.taps[0] - 1) * down.dilation as usize).saturating_mul(8).max(2048 / width).max(1);
    let (bands, slices) = (height.div_ceil(rows), channels.div_ceil(slice));
    let nanos = (height / bands * width * slice.min(channels)) as f32 * 0.5;
    parallel_tasks(batch * bands * slices, nanos, &|task| {
        let (image, channels) = (task / slices / bands, block(channels, slice, task % slices));
        let own = part(height, bands, task / slices % bands);
        let outputs = pool.window.backward()[0].reach(own.clone(), pool.taps[0], dy.shape[2]);
        let inputs =
            if outputs.is_empty() { 0..0 } else { down.reach(outputs.clone(), pool.taps[0], height) };
        let region = |it: Image, rows: &Range<usize>| Region {
            rows: image * it.shape[2] + rows.start..image * it.shape[2] + rows.end,
            columns: 0..it.shape[3],
        };
        let pieces = [(x, &inputs), (dy, &outputs), (dx, &own)]
            .map(|(it, rows)| it.piece::<V>(region(it, rows), channels.clone()));
        let all = channels.len().next_multiple_of(V::LANES);
        // SAFETY: the pieces have their room, and no two tasks write the same gradients.
        with_scratch(pieces.each_ref().map(|piece| piece.room()), |scratch| unsafe {
            let [from, gradients] = [0, 1].map(|index| pieces[index].load::<V>(scratch[index]));
            let (to, mut taps) = (pieces[2].pixels(scratch[2]), Vec::new());
            V::enable(
                #[inline(always)]
                || {
                    let (outputs, mut sums, mut cleared) = (region(dy, &outputs), Vec::new(), own.start);
                    // Rows are zeroed as windows reach them, while they are in the cache.
                    macro_rules! clear_to {
                        ($end:expr) => {
                            while cleared < own.end.min($end) {
                                if to.pitch() == all {
                                    to.at(image, cleared, 0).write_bytes(0, width * all);
                                } else {
                                    (0..width)
                                        .for_each(|column| to.at(image, cleared, column).write_bytes(0, all));
                                }
                                cleared += 1;
                            }
                        };
                    }
                    each_window!(pool, outputs, x, dy, |[_, row, column], rows, columns| {
                        let (before, inside) = rows.within(&own);
                        if inside.count > 0 && columns.count > 0 {
                            clear_to!(inside.first + (inside.count - 1) * inside.step + 1);
                            list_window(from, image, [rows, columns], &mut taps);
                            list_window(to, image, [inside, columns], &mut sums);
                            let (gradients, skipped) =
                                (gradients.at(image, row, column), (before * columns.count) as f32);
                            for lane in (0..all).step_by(V::LANES) {
                                let winner = winner::<V>(&taps, lane).sub(V::splat(skipped));
                                add_to_winner(V::load(gradients.add(lane)), winner, &sums, lane);
                            }
                        }
                    });
                    clear_to!(height);
                },
            );
            pieces[2].store::<V>(scratch[2]);
        });
    });
}

/// Adds each lane of `gradient` to the tap that `winner` numbers, if there is one.
#[inline(always)]
unsafe fn add_to_winner<V: Floats>(gradient: V, winner: V, taps: &[*mut f32], lane: usize) {
    // SAFETY: as in `maximum`.
    unsafe {
        let (zero, mut number) = (V::zero(), V::zero());
        let mut rest = zero.if_at_most(winner, gradient, zero);
        for tap in taps {
            let share = winner.if_at_most(number, rest, zero);
            share.add(V::load(tap.add(lane))).store(tap.add(lane));
            (rest, number) = (winner.if_at_most(number, zero, rest), number.add(V::splat(1.0)));
        }
    }
}
