//! Kernels for groups that are too small for a matrix product. They use no shared memory: neighbouring
//! threads read the same pixels, and find them in the cache.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::image::{Divisor, Image, Slide, THREADS, Walk, channels_last};
use crate::conv::pass::{Pass, sizes};
use crate::conv::per_channel;
use crate::gpu::{Argument, Kernel, KernelBuilder, launch, multiprocessors};
use crate::{Path, PathKind, Reduction, Tensor, copy};

/// The output rows of a thread, which share each weight.
const ROWS: usize = 4;
/// The taps of a thread that sums gradients, which share each output.
const TAPS: usize = 9;
/// The pixels that such a thread sums at most, which bounds the rounding error.
const MOST_PIXELS: usize = 2048;

/// Several channels go together only if each reads its own.
fn walk(pass: &Pass) -> Walk {
    let walk = Walk::over(&[&pass.output, &pass.input]);
    if matches!(sizes(&pass.weight), [_, 1, 1]) { walk } else { Walk { width: 1, ..walk } }
}

pub fn run(stream: &Stream, pass: &Pass) -> Result<Path> {
    let ([_, filters, depth, rows, columns], [batch, channels, height, width]) =
        (sizes(&pass.weight), sizes(&pass.output));
    let walk = walk(pass);
    // As an image, with the filters for its channels.
    let weight = channels_last(DType::F32, [depth, channels, rows, columns], &pass.weight)?;
    let by_group =
        weight.view(pass.weight.shape(), &[filters, 1, weight.strides()[0], columns * channels, channels]);
    copy(stream, &pass.weight, &by_group)?;

    let bias = pass.bias.as_ref().map(per_channel);
    let (grid, places) = walk.cover([batch, channels, height.div_ceil(ROWS), width]);
    let mut arguments = Image::arguments(&pass.output, Argument::Write).to_vec();
    arguments.extend(
        [&pass.input, &weight].into_iter().chain(&bias).flat_map(|it| Image::arguments(it, Argument::Read)),
    );
    arguments.extend(
        [depth, rows, columns, height].map(Argument::I32).into_iter().chain(Divisor::arguments(filters)),
    );
    arguments.extend(Slide::arguments(pass.axes, &pass.input).into_iter().chain(places));
    let kernel = Direct {
        dtype: pass.input.dtype(),
        bias: bias.as_ref().map(Tensor::dtype),
        divides: Slide::divides(pass.axes),
        walk,
    };
    launch(stream, &kernel, grid, &arguments)?;
    Ok(Path::new(PathKind::Portable, "direct"))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Direct {
    dtype: DType,
    bias: Option<DType>,
    divides: bool,
    walk: Walk,
}

impl Kernel for Direct {
    const NAME: &'static str = "conv2d_direct";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let [output, input] = ["output", "input"].map(|name| Image::declare(kernel, name, self.dtype));
        let weight = Image::declare(kernel, "weight", DType::F32);
        let bias = self.bias.map(|dtype| Image::declare(kernel, "bias", dtype));
        let [depth, rows, columns, height] =
            ["channels", "rows", "columns", "height"].map(|name| kernel.scalar(name, Type::I32));
        let (filters, [down, across]) =
            (Divisor::declare(kernel, "filters"), Slide::declare(kernel, self.divides));
        let (width, zero) = (self.walk.width, kernel.i32(0));
        self.walk.each(kernel, |[image, filter, strip, x]| {
            let start = |lane: usize| match bias {
                Some(bias) => bias.load([zero, filter + lane as i64, zero, zero], 1)[0],
                None => kernel.float(Type::F32, 0.0),
            };
            let starts: Vec<_> = (0..width).map(start).collect();
            let sums = [(); ROWS].map(|()| starts.iter().map(|&start| kernel.var(start)).collect::<Vec<_>>());
            let (first, y) =
                (filters.divide(filter).0 * depth, |index: usize| strip * ROWS as i64 + index as i64);
            let add_tap = |channel, row, column, from_x| {
                let weights = weight.load([channel, filter, row, column], width);
                for (index, sums) in sums.iter().enumerate() {
                    let (from_y, exists) = down.input(y(index), row);
                    let values = input.load_if(exists, [image, first + channel, from_y, from_x], width);
                    for ((&sum, value), &weight) in sums.iter().zip(values).zip(&weights) {
                        kernel.set(sum, exists.select(value.fma(weight, kernel.get(sum)), kernel.get(sum)));
                    }
                }
            };
            kernel.for_(zero, columns, 1, |column| {
                let (from_x, exists) = across.input(x, column);
                kernel.if_(exists, || {
                    kernel.for_(zero, depth, 1, |channel| {
                        kernel.for_(zero, rows, 1, |row| add_tap(channel, row, column, from_x))
                    });
                });
            });
            for (index, sums) in sums.iter().enumerate() {
                let values: Vec<_> = sums.iter().map(|&sum| kernel.get(sum)).collect();
                kernel.if_(y(index).lt(height), || output.store([image, filter, y(index), x], &values));
            }
        });
    }
}

/// Each thread sums some taps over evenly spaced pixels, and a reduction adds the threads' sums in order.
pub fn weight_gradient(stream: &Stream, pass: &Pass) -> Result<Path> {
    let ([groups, filters, depth, rows, columns], [batch, channels, height, width]) =
        (sizes(&pass.weight), sizes(&pass.output));
    let (walk, pixels, taps) = (walk(pass), batch * height * width, rows * columns);
    let threads = depth * channels / walk.width * taps.div_ceil(TAPS);
    let slots =
        (1024 * multiprocessors(stream)? / threads).min(pixels / 16).max(pixels.div_ceil(MOST_PIXELS));
    let shape = [depth, channels, taps, slots];
    let parts = match walk.is_channels_last {
        true => channels_last(DType::F32, shape, &pass.weight)?,
        false => Tensor::uninitialized(DType::F32, &shape, stream.device())?,
    };
    crate::check::Check::new("conv2d", stream).small(("dweight, with its partial sums,", &parts))?;

    let (grid, places) = walk.cover([depth, channels, taps.div_ceil(TAPS), slots]);
    let mut arguments = Image::arguments(&parts, Argument::Write).to_vec();
    arguments
        .extend([&pass.input, &pass.output].into_iter().flat_map(|it| Image::arguments(it, Argument::Read)));
    arguments.extend([depth, taps, pixels, slots].map(Argument::I32));
    arguments.extend([filters, columns, height, width].into_iter().flat_map(Divisor::arguments));
    arguments.extend(Slide::arguments(pass.axes, &pass.input).into_iter().chain(places));
    launch(stream, &Correlate { dtype: pass.input.dtype(), walk }, grid, &arguments)?;

    let sums = Tensor::uninitialized(DType::F32, &[depth, channels, taps, 1], stream.device())?;
    Reduction::Sum.run(stream, &parts, &sums)?;
    copy(
        stream,
        &sums.reshape(&[depth, groups, filters, rows, columns])?.transpose(0, 1)?.transpose(1, 2)?,
        &pass.weight,
    )?;
    Ok(Path::new(PathKind::Portable, "direct"))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Correlate {
    dtype: DType,
    walk: Walk,
}

impl Kernel for Correlate {
    const NAME: &'static str = "conv2d_direct_weight";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let parts = Image::declare(kernel, "parts", DType::F32);
        let [input, output] = ["x", "dy"].map(|name| Image::declare(kernel, name, self.dtype));
        let [depth, taps, pixels, slots] =
            ["channels", "taps", "pixels", "slots"].map(|name| kernel.scalar(name, Type::I32));
        let [filters, columns, height, width] =
            ["filters", "columns", "height", "width"].map(|name| Divisor::declare(kernel, name));
        let ([down, across], lanes) = (Slide::declare(kernel, false), self.walk.width);
        self.walk.each(kernel, |[channel, filter, run, slot]| {
            let own: [Expr; TAPS] = std::array::from_fn(|index| run * TAPS as i64 + index as i64);
            let (places, from) =
                (own.map(|tap| columns.divide(tap)), filters.divide(filter).0 * depth + channel);
            let sums =
                own.map(|_| (0..lanes).map(|_| kernel.var(kernel.float(Type::F32, 0.0))).collect::<Vec<_>>());
            // Counted up to zero, so that it cannot overflow.
            kernel.for_(slot - pixels, kernel.i32(0), slots, |left| {
                let (line, x) = width.divide(pixels + left);
                let (image, y) = height.divide(line);
                let gradients = output.load([image, filter, y, x], lanes);
                for ((row, column), sums) in places.into_iter().zip(&sums) {
                    let ((y, has_row), (x, has_column)) = (down.input(y, row), across.input(x, column));
                    let values = input.load_if(has_row & has_column, [image, from, y, x], lanes);
                    for ((&sum, value), &gradient) in sums.iter().zip(values).zip(&gradients) {
                        kernel.set(
                            sum,
                            (has_row & has_column)
                                .select(value.fma(gradient, kernel.get(sum)), kernel.get(sum)),
                        );
                    }
                }
            });
            for (tap, sums) in own.into_iter().zip(&sums) {
                let values: Vec<_> = sums.iter().map(|&sum| kernel.get(sum)).collect();
                kernel.if_(tap.lt(taps), || parts.store([channel, filter, tap, slot], &values));
            }
        });
    }
}
