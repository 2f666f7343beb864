//! Max pooling on a CPU, with vectors along channels, as for convolution.

use std::slice;

use anywarp_core::{Result, Stream};

use super::MaxPool2d;
use crate::conv::cpu::bands::{Bands, Region, block};
use crate::conv::cpu::image::{Image, Pixels};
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

/// Fills `taps` with the row and the column of each pixel in an output's window, in PyTorch's order.
#[inline(always)]
fn list_window(pool: &MaxPool2d, x: &Image, [row, column]: [usize; 2], taps: &mut Vec<[usize; 2]>) {
    let [down, across] = pool.window.forward();
    taps.clear();
    for y in (0..pool.taps[0]).filter_map(|tap| down.input(row, tap, x.shape[2])) {
        for x in (0..pool.taps[1]).filter_map(|tap| across.input(column, tap, x.shape[3])) {
            taps.push([y, x]);
        }
    }
}

#[inline(always)]
fn replaces(value: f32, largest: f32) -> bool {
    (value > largest) | value.is_nan()
}

/// # Safety
/// The pixel has that many lanes, and nothing else refers to them meanwhile.
#[inline(always)]
unsafe fn lanes<'a>(pixels: Pixels, image: usize, [row, column]: [usize; 2], count: usize) -> &'a [f32] {
    // SAFETY: the caller says so.
    unsafe { slice::from_raw_parts(pixels.at(image, row, column), count) }
}

/// The channels of a task, which the compiler keeps in a few vectors.
const SLICE: usize = 32;

/// The maximum in each of up to [`SLICE`] lanes, and the number of its tap.
#[inline(always)]
unsafe fn search(x: Pixels, image: usize, taps: &[[usize; 2]], count: usize) -> ([f32; SLICE], [u32; SLICE]) {
    let (mut largest, mut winners) = ([f32::NEG_INFINITY; SLICE], [0; SLICE]);
    for (number, &tap) in taps.iter().enumerate() {
        // SAFETY: the tap is in the image.
        for (lane, &value) in unsafe { lanes(x, image, tap, count) }.iter().enumerate().take(SLICE) {
            let wins = replaces(value, largest[lane]);
            largest[lane] = if wins { value } else { largest[lane] };
            winners[lane] = if wins { number as u32 } else { winners[lane] };
        }
    }
    (largest, winners)
}

/// Runs `$body` for each run of up to [`SLICE`] lanes, with a constant count where the run is whole.
macro_rules! each_run {
    ($lanes:expr, |$first:ident, $count:ident| $body:block) => {
        for $first in (0..$lanes).step_by(SLICE) {
            if $lanes - $first >= SLICE {
                let $count = SLICE;
                $body
            } else {
                let $count = $lanes - $first;
                $body
            }
        }
    };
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
                    for [image, row] in region.lines(y.shape[2]) {
                        for column in region.columns.clone() {
                            list_window(pool, &x, [row, column], &mut taps);
                            each_run!(all, |first, count| {
                                let (largest, _) = search(from.after(first), image, &taps, count);
                                to.at(image, row, column)
                                    .add(first)
                                    .copy_from_nonoverlapping(largest.as_ptr(), count);
                            });
                        }
                    }
                },
            );
            output.store::<V>(maxima);
        });
    });
}

/// A task has whole images, as windows may overlap.
unsafe fn send_back<V: Floats>(pool: &MaxPool2d, [x, dy, dx]: [Image; 3]) {
    let [batch, channels, height, width] = x.shape;
    let slices = channels.div_ceil(SLICE);
    parallel_tasks(batch * slices, (height * width * SLICE) as f32 * 0.5, &|task| {
        let (image, channels) = (task / slices, block(channels, SLICE, task % slices));
        let piece = |it: Image| {
            let region =
                Region { rows: image * it.shape[2]..(image + 1) * it.shape[2], columns: 0..it.shape[3] };
            it.piece::<V>(region, channels.clone())
        };
        let (pieces, all) = ([x, dy, dx].map(piece), channels.len().next_multiple_of(V::LANES));
        // SAFETY: the pieces have their room, and no two tasks write the same gradients.
        with_scratch(pieces.each_ref().map(|piece| piece.room()), |scratch| unsafe {
            let [from, gradients] = [0, 1].map(|index| pieces[index].load::<V>(scratch[index]));
            let (to, mut taps) = (pieces[2].pixels(scratch[2]), Vec::new());
            V::enable(
                #[inline(always)]
                || {
                    each_run!(all, |_first, count| {
                        for row in 0..height {
                            (0..width).for_each(|column| to.at(image, row, column).write_bytes(0, count));
                        }
                        for row in 0..dy.shape[2] {
                            for column in 0..dy.shape[3] {
                                list_window(pool, &x, [row, column], &mut taps);
                                let (_, winners) = search(from, image, &taps, count);
                                let mut gradient = [0.0; SLICE];
                                gradient[..count].copy_from_slice(lanes(
                                    gradients,
                                    image,
                                    [row, column],
                                    count,
                                ));
                                for (number, &[y, x]) in taps.iter().enumerate() {
                                    let sums = slice::from_raw_parts_mut(to.at(image, y, x), count);
                                    for (lane, sum) in sums.iter_mut().enumerate().take(SLICE) {
                                        *sum +=
                                            if winners[lane] == number as u32 { gradient[lane] } else { 0.0 };
                                    }
                                }
                            }
                        }
                    });
                },
            );
            pieces[2].store::<V>(scratch[2]);
        });
    });
}
