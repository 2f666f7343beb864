//! Max pooling on every GPU. Going backward, one kernel notes each window's winning tap, and another has each
//! pixel sum the windows that it won, which needs no atomics.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::MaxPool2d;
use crate::conv::gpu::image::{Image, Slide, THREADS, Walk, channels_last};
use crate::conv::pass::sizes;
use crate::gpu::{Argument, Kernel, KernelBuilder, launch};
use crate::{Path, PathKind, Tensor};

pub fn forward(stream: &Stream, pool: &MaxPool2d, x: &Tensor, y: &Tensor) -> Result<Path> {
    run(stream, pool, Step::Maxima, &[y, x])
}

pub fn backward(stream: &Stream, pool: &MaxPool2d, [x, dy, dx]: [&Tensor; 3]) -> Result<Path> {
    let winners = match Walk::over(&[x]).is_channels_last {
        true => channels_last(DType::I32, sizes(dy), dy)?,
        false => Tensor::uninitialized(DType::I32, dy.shape(), dy.device())?,
    };
    run(stream, pool, Step::Winners, &[&winners, x])?;
    run(stream, pool, Step::Gradients, &[dx, dy, &winners])
}

/// The first image is written.
fn run(stream: &Stream, pool: &MaxPool2d, step: Step, images: &[&Tensor]) -> Result<Path> {
    let axes = if step == Step::Gradients { pool.window.backward() } else { pool.window.forward() };
    let walk = Walk::over(images);
    let (grid, places) = walk.cover(sizes(images[0]));
    let mut arguments = Image::arguments(images[0], Argument::Write).to_vec();
    arguments.extend(images[1..].iter().flat_map(|image| Image::arguments(image, Argument::Read)));
    arguments.extend(
        pool.taps.map(Argument::I32).into_iter().chain(Slide::arguments(axes, images[1])).chain(places),
    );
    launch(
        stream,
        &Pool { step, dtype: images[1].dtype(), divides: Slide::divides(axes), walk },
        grid,
        &arguments,
    )?;
    Ok(Path::new(PathKind::Portable, ""))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Maxima,
    Winners,
    Gradients,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Pool {
    step: Step,
    dtype: DType,
    divides: bool,
    walk: Walk,
}

impl Kernel for Pool {
    const NAME: &'static str = "max_pool2d";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Pool { step, dtype, walk: Walk { width, .. }, .. } = *self;
        let output = Image::declare(kernel, "output", if step == Step::Winners { DType::I32 } else { dtype });
        let input = Image::declare(kernel, "input", dtype);
        let noted = (step == Step::Gradients).then(|| Image::declare(kernel, "winners", DType::I32));
        let [rows, columns] = ["rows", "columns"].map(|name| kernel.scalar(name, Type::I32));
        let [down, across] = Slide::declare(kernel, self.divides);
        self.walk.each(kernel, |index @ [image, channel, y, x]| {
            let vars = |first: Expr| (0..width).map(|_| kernel.var(first)).collect::<Vec<_>>();
            let first = if noted.is_some() { 0.0 } else { f64::NEG_INFINITY };
            let (results, winners) = (vars(kernel.float(Type::F32, first)), vars(kernel.int(Type::I32, -1)));
            let visit = |tap, from| {
                let noted = noted.map(|noted| noted.load(from, width));
                for (lane, value) in input.load(from, width).into_iter().enumerate() {
                    let (result, winner) = (kernel.get(results[lane]), kernel.get(winners[lane]));
                    if let Some(noted) = &noted {
                        kernel.set(results[lane], noted[lane].eq(tap).select(result + value, result));
                        continue;
                    }
                    let wins = value.gt(result) | value.is_nan();
                    kernel.set(results[lane], wins.select(value, result));
                    kernel.set(winners[lane], (wins | winner.lt(0)).select(tap, winner));
                }
            };
            kernel.for_(kernel.i32(0), rows, 1, |row| {
                let (y, has_row) = down.input(y, row);
                kernel.if_(has_row, || {
                    kernel.for_(kernel.i32(0), columns, 1, |column| {
                        let (x, has_column) = across.input(x, column);
                        kernel.if_(has_column, || visit(row * columns + column, [image, channel, y, x]));
                    });
                });
            });
            let stored = if step == Step::Winners { &winners } else { &results };
            output.store(index, &stored.iter().map(|&var| kernel.get(var)).collect::<Vec<_>>());
        });
    }
}
