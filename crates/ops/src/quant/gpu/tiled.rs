//! Products with many tokens: GEMM's tiled kernel, which here decodes weights on their way to shared memory.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, TileShape, Type};

use super::matrix::{Form, Matrix};
use super::operands::{Input, InputForm, Output, OutputForm, Strided, strided};
use crate::gemm::gpu::matrix::{self as dense, Cursor, Source, View};
use crate::gemm::gpu::multiply_block;
use crate::gemm::gpu::tiling::{Tiling, tile_for};
use crate::gpu::words::{pack, per_chunk};
use crate::gpu::{Argument, Kernel, KernelBuilder, divide, features, ir_type, launch, multiprocessors};
use crate::{Tensor, WeightFormat, Weights};

/// `x` as the tiled kernel reads it.
pub struct Prepared {
    /// `[1, tokens, columns]`, padded with zeros to whole chunks.
    pub values: Tensor,
    /// What each token's products are multiplied by.
    factors: Tensor,
}

/// In f16 only where its matrix units are much the faster, and it has the range of the weights.
pub fn prepare<'a>(
    stream: &Stream,
    input: Input<'_>,
    mut matrices: impl Iterator<Item = &'a Weights>,
) -> Result<Prepared> {
    let device = stream.device();
    let has_units =
        tile_for(&features(device)?, DType::F16).is_some_and(|tile| tile.shape != TileShape::M8N8K8);
    let fits = matrices.all(|weights| !matches!(weights.format(), WeightFormat::F32 | WeightFormat::BF16));
    let dtype = if has_units && fits { DType::F16 } else { DType::F32 };
    let (tokens, padded) = (input.x.shape()[0], input.x.shape()[1].next_multiple_of(16 / dtype.size()));
    let values = Tensor::uninitialized(dtype, &[1, tokens, padded], device)?;
    let factors = Tensor::uninitialized(DType::F32, &[tokens], device)?;
    let own = [Argument::Write(&values), Argument::I32(padded), Argument::Write(&factors)];
    let arguments: Vec<_> = input.arguments().chain(own).collect();
    launch(stream, &Prepare { input: input.form(), dtype }, [tokens, 1, 1], &arguments)?;
    Ok(Prepared { values, factors })
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Prepare {
    input: InputForm,
    dtype: DType,
}

impl Kernel for Prepare {
    const NAME: &'static str = "linear_prepare";

    fn threads(&self) -> u32 {
        128
    }

    fn build(&self, kernel: &KernelBuilder) {
        let x = self.input.declare(kernel);
        let (values, padded) = (kernel.tensor("values", self.dtype), kernel.scalar("padded", Type::I32));
        let (factors, token) = (kernel.tensor("factors", DType::F32), kernel.block_index()[0]);
        let (threads, zero) = (self.threads() as usize, kernel.float(Type::F32, 0.0));
        let (squares, greatest) = (kernel.var(zero), kernel.var(zero));
        kernel.for_(kernel.thread(), padded, threads as i64, |column| {
            let [plain, weighted] = x.read(token, column);
            kernel.set(squares, plain.fma(plain, kernel.get(squares)));
            kernel.set(greatest, weighted.abs().max(kernel.get(greatest)));
        });
        // A power of two puts each token's greatest element just within f16's range.
        let greatest = kernel.reduce(kernel.get(greatest), [threads; 2], |a, b| a.max(b));
        let exponent = (greatest.to_bits() >> 23).max(16).min(254);
        let [up, down] = [268 - exponent, exponent - 14].map(|exponent| (exponent << 23).bitcast(Type::F32));
        let norm = x.factor(|| kernel.reduce(kernel.get(squares), [threads; 2], |a, b| a + b));
        kernel.if_(kernel.thread().eq(0), || factors.at(token).store(norm.map_or(down, |norm| norm * down)));
        let row = values.at(token.cast_u(Type::I64) * padded.cast_u(Type::I64));
        kernel.for_(kernel.thread(), padded, threads as i64, |column| {
            row.at(column).store((x.read(token, column)[1] * up).cast(row.element));
        });
    }
}

pub fn run(stream: &Stream, x: &Prepared, weights: &Weights, output: Output<'_>) -> Result<()> {
    let (dtype, tokens, padded) = (x.values.dtype(), x.values.shape()[1], x.values.shape()[2]);
    let blocks =
        |tiling: &Tiling| tokens.div_ceil(tiling.block[0]) * weights.rows().div_ceil(tiling.block[1]);
    let (all, processors) = (Tiling::all(&features(stream.device())?, dtype, true), multiprocessors(stream)?);
    let is_large =
        |tiling: &Tiling| tiling.block == [128, 128] && tokens > 64 && 4 * blocks(tiling) >= 3 * processors;
    let tiling = all.iter().copied().find(is_large).unwrap_or(all[0]);
    let kernel = Tiled { tiling, dtype, form: Form::of(weights).ignoring_alignment(), output: output.form() };
    let mut arguments = vec![Argument::I32(tokens), Argument::I32(padded)];
    arguments.extend(View::arguments(&x.values, Argument::Read));
    arguments.extend(
        strided(&x.factors, Argument::Read).chain(Matrix::arguments(weights)).chain(output.arguments()),
    );
    launch(stream, &kernel, [blocks(&tiling), 1, 1], &arguments)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Tiled {
    tiling: Tiling,
    dtype: DType,
    form: Form,
    output: OutputForm,
}

impl Kernel for Tiled {
    const NAME: &'static str = "linear_tiled";

    fn threads(&self) -> u32 {
        self.tiling.threads() as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let [tokens, places] = ["tokens", "padded"].map(|name| kernel.scalar(name, Type::I32));
        let form = dense::Form { dtype: self.dtype, along_k: true, is_aligned: true };
        let x = dense::Matrix { form, view: View::declare(kernel, "x", self.dtype), lines: tokens, places };
        let factors = Strided::declare(kernel, "factors", DType::F32);
        let weights = Decoded { form, matrix: Matrix::declare(kernel, "weights", self.form), places };
        let (output, [height, width]) = (self.output.declare(kernel, "y"), self.tiling.block);
        // Neighbouring blocks share weights.
        let (across, down) = divide(kernel.block_index()[0], ((tokens - 1) >> i64::from(height.ilog2())) + 1);
        let corner = [down * height as i64, across * width as i64];
        for strip in multiply_block(kernel, self.tiling, [&x, &weights], corner, [kernel.i32(0), places]) {
            for (token, sums) in strip.rows {
                kernel.if_(token.lt(tokens), || {
                    let factor = factors.read([token]);
                    for (index, sum) in (0..).zip(sums) {
                        let row = strip.column + index;
                        kernel.if_(row.lt(weights.matrix.rows), || output.store([token, row], sum * factor));
                    }
                });
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Decoded<'b> {
    form: dense::Form,
    matrix: Matrix<'b>,
    places: Expr<'b>,
}

impl<'b> Source<'b> for Decoded<'b> {
    fn form(&self) -> dense::Form {
        self.form
    }

    fn chunk(&self, line: Expr<'b>, place: Expr<'b>) -> Vec<Expr<'b>> {
        let last = self.places - per_chunk(self.form.element()) as i64;
        let words = self.cursor(line, place.min(last))(place.constant(0));
        words.into_iter().map(|word| place.le(last).select(word, 0)).collect()
    }

    fn cursor(&self, line: Expr<'b>, place: Expr<'b>) -> Cursor<'b> {
        let (row, element) = (self.matrix.row(line), ir_type(self.form.dtype));
        Box::new(move |further| {
            let weights = row.weights(place + further, per_chunk(element));
            pack(&weights.into_iter().map(|weight| weight.cast(element)).collect::<Vec<_>>())
        })
    }
}
