//! GEMM's tiled kernel, with one factor that is never stored: a row for each output pixel, which holds
//! what its taps read.

use anywarp_ir::{Expr, Type};

use super::image::{Divisor, Slide};
use crate::Tensor;
use crate::conv::pass::Pass;
use crate::gemm::gpu::epilogue::Epilogue;
use crate::gemm::gpu::matrix::{Cursor, Form, Matrix, Source};
use crate::gemm::gpu::multiply_block;
use crate::gemm::gpu::split::Share;
use crate::gemm::gpu::tiling::Tiling;
use crate::gpu::words::{word_type, words_per_chunk};
use crate::gpu::{Argument, Kernel, KernelBuilder};

/// The patches are the first factor if chunks lie along k, and else the second.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Implicit {
    pub tiling: Tiling,
    pub form: Form,
    pub epilogue: Epilogue,
}

impl Implicit {
    /// Those after GEMM's. `input` is channels-last, and each of its groups is whole chunks.
    pub fn arguments<'a>(pass: &Pass, input: &Tensor) -> Vec<Argument<'a>> {
        let (depth, output) = (input.shape()[1] / pass.weight.shape()[0], pass.output.shape());
        let divisors = [output[2], output[3], pass.taps()[1], depth].into_iter().flat_map(Divisor::arguments);
        let strides = [0, 2, 3]
            .map(|axis| Argument::I32(if input.shape()[axis] > 1 { input.strides()[axis] } else { 0 }));
        divisors.chain(strides).chain(Slide::arguments(pass.axes, input)).collect()
    }
}

impl Kernel for Implicit {
    const NAME: &'static str = "conv2d";

    fn threads(&self) -> u32 {
        self.tiling.threads() as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Share { factors: [a, b], output, corner, places } =
            Share::declare(kernel, [self.form; 2], self.epilogue, self.tiling.block);
        let [height, width, columns, channels] =
            ["height", "width", "columns", "channels"].map(|name| Divisor::declare(kernel, name));
        let strides =
            ["image", "row", "column"].map(|name| kernel.scalar(&format!("{name}_stride"), Type::I32));
        let matrix = if self.form.along_k { a } else { b };
        let slides = Slide::declare(kernel, false);
        let patches = Patches { kernel, matrix, height, width, columns, channels, strides, slides };
        let factors: [&dyn Source; 2] = if self.form.along_k { [&patches, &b] } else { [&a, &patches] };
        for strip in multiply_block(kernel, self.tiling, factors, corner, places) {
            output.store(strip);
        }
    }
}

#[derive(Clone, Copy)]
struct Patches<'b> {
    kernel: &'b KernelBuilder,
    /// Gives the group's start and the sizes.
    matrix: Matrix<'b>,
    /// Of the output.
    height: Divisor<'b>,
    width: Divisor<'b>,
    /// Of the window.
    columns: Divisor<'b>,
    channels: Divisor<'b>,
    strides: [Expr<'b>; 3],
    slides: [Slide<'b>; 2],
}

impl<'b> Patches<'b> {
    /// A pixel's image, row and column, or a term's channel, row and column.
    fn split(&self, index: Expr<'b>, is_pixel: bool) -> [Expr<'b>; 3] {
        if is_pixel {
            let (line, column) = self.width.divide(index);
            let (image, row) = self.height.divide(line);
            return [image, row, column];
        }
        let (tap, channel) = self.channels.divide(index);
        let (row, column) = self.columns.divide(tap);
        [channel, row, column]
    }

    fn line(&self, line: Expr<'b>) -> [Expr<'b>; 3] {
        self.split(line.lt(self.matrix.lines).select(line, 0), self.matrix.form.along_k)
    }

    fn read(&self, line: [Expr<'b>; 3], place: Expr<'b>, exists: Expr<'b>) -> Vec<Expr<'b>> {
        let (Patches { kernel, strides, .. }, form) = (*self, self.matrix.form);
        let place = self.split(place, !form.along_k);
        let (pixel, term) = if form.along_k { (line, place) } else { (place, line) };
        let [(row, has_row), (column, has_column)] =
            [1, 2].map(|axis| self.slides[axis - 1].input(pixel[axis], term[axis]));
        let offset = pixel[0] * strides[0] + row * strides[1] + column * strides[2] + term[0];
        let (word, count) = (word_type(form.element()), words_per_chunk(form.element()));
        // Choosing zeros after the load would wait for it.
        let words: Vec<_> = (0..count).map(|_| kernel.var(kernel.bits(word, 0))).collect();
        kernel.if_(exists & has_row & has_column, || {
            let address = self.matrix.view.at(kernel.i32(0), kernel.i32(0)).at(offset).cast(word);
            words.iter().zip(address.load_many(count)).for_each(|(&word, value)| kernel.set(word, value));
        });
        words.into_iter().map(|word| kernel.get(word)).collect()
    }
}

impl<'b> Source<'b> for Patches<'b> {
    fn form(&self) -> Form {
        self.matrix.form
    }

    fn chunk(&self, line: Expr<'b>, place: Expr<'b>) -> Vec<Expr<'b>> {
        self.read(self.line(line), place, place.lt(self.matrix.places))
    }

    fn cursor(&self, line: Expr<'b>, place: Expr<'b>) -> Cursor<'b> {
        let (patches, line) = (*self, self.line(line));
        Box::new(move |further| patches.read(line, place + further, patches.kernel.bool(true)))
    }
}
