//! Weights on every GPU.

mod convert;
mod decode;
mod matrix;
mod operands;
mod streaming;
mod tiled;

use anywarp_core::{DType, Result, Stream, TensorProblem};
use smallvec::SmallVec;

pub use self::convert::{dequantize, quantize};
use self::matrix::Form;
pub use self::matrix::interleave;
use self::operands::{Input, Output};
use super::{Linear, Weights};
use crate::check::Check;
use crate::{Path, PathKind, Tensor};

/// Up to here, reading the weights once for each token is faster than a tile that is mostly empty.
const MOST_STREAMED_TOKENS: usize = 8;
/// Rows, and the bytes of a row, are counted in `i32`, a little past their ends.
const MOST_LINES: usize = 1 << 28;

fn check_size(stream: &Stream, weights: &Weights) -> Result<()> {
    let fits = weights.rows().max(weights.columns()) <= MOST_LINES;
    Check::new("weights", stream).require(fits, "the matrix", TensorProblem::TooLarge, || {
        format!("can have {MOST_LINES} rows or columns on a GPU, but is {weights:?}")
    })
}

pub fn linear(stream: &Stream, linear: &Linear, x: &Tensor, outputs: &[&Tensor]) -> Result<Path> {
    linear.matrices().try_for_each(|weights| check_size(stream, weights))?;
    let input = Input { x, norm: linear.rms_norm.as_ref() };
    let is_tiled = x.shape()[0] > MOST_STREAMED_TOKENS && !x.is_empty();
    let prepared = is_tiled.then(|| tiled::prepare(stream, input, linear.matrices())).transpose()?;
    let multiply = |weights: &Weights, output: Output<'_>| match &prepared {
        Some(prepared) => tiled::run(stream, prepared, weights, output),
        None => streaming::run(stream, input, &[weights], &[output]),
    };

    let mut streamed = SmallVec::<[_; streaming::MOST_MATRICES]>::new();
    for (product, &y) in linear.products.iter().zip(outputs).filter(|(_, y)| !y.is_empty()) {
        let weights = &product.weights;
        let output = Output { y, bias: product.bias.as_ref(), gate: None, accumulates: linear.accumulates };
        match &product.up {
            Some(up) if !is_tiled && Form::of(up) == Form::of(weights) => {
                streaming::run(stream, input, &[weights, up], &[output])?
            }
            Some(up) => {
                let gate = Tensor::uninitialized(DType::F32, y.shape(), y.device())?;
                multiply(weights, Output { y: &gate, accumulates: false, ..output })?;
                multiply(up, Output { gate: Some(&gate), ..output })?;
            }
            None if is_tiled => multiply(weights, output)?,
            None => streamed.push((weights, output)),
        }
    }
    let alike = streamed.chunk_by(|(first, _), (second, _)| Form::of(first) == Form::of(second));
    for together in alike.flat_map(|alike| alike.chunks(streaming::MOST_MATRICES)) {
        let (matrices, outputs): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = together.iter().copied().unzip();
        streaming::run(stream, input, &matrices, &outputs)?;
    }
    let detail = match prepared.map(|prepared| prepared.values.dtype()) {
        None => "streamed rows",
        Some(DType::F16) => "tiles in f16",
        Some(_) => "tiles in f32",
    };
    Ok(Path::new(PathKind::Portable, detail))
}
