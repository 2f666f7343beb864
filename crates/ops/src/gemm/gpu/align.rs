//! Copies a factor into aligned chunks. That costs little if many blocks then read each.

use anywarp_core::{Result, Stream};
use anywarp_ir::Type;

use super::matrix::{Factor, Form, Matrix, Source, View};
use crate::Tensor;
use crate::gpu::words::{per_chunk, word_type};
use crate::gpu::{Argument, Kernel, KernelBuilder, divide, launch};

const THREADS: usize = 256;

/// The factor stays as it is if there is no room for a copy.
pub fn aligned(stream: &Stream, factor: Factor) -> Result<Factor> {
    let Factor { ref tensor, form } = factor;
    let (&[batch, lines, k], is_shared) = (tensor.shape(), tensor.strides()[0] == 0) else {
        return Ok(factor);
    };
    let (outer, inner) = if form.along_k { (lines, k) } else { (k, lines) };
    let per_chunk = per_chunk(form.element());
    // Rows of whole cache lines.
    let shape = [if is_shared { 1 } else { batch }, outer, inner.next_multiple_of(8 * per_chunk)];
    let chunks = shape[0] * outer * (shape[2] / per_chunk);
    if form.is_aligned || chunks > 1 << 30 {
        return Ok(factor);
    }
    let Ok(copy) = Tensor::uninitialized(form.dtype, &shape, stream.device()) else { return Ok(factor) };
    let sizes = [lines, k, shape[2] / per_chunk, chunks].map(Argument::I32);
    let arguments =
        [&View::arguments(tensor, Argument::Read)[..], &[Argument::Write(&copy)], &sizes].concat();
    launch(stream, &Align(form), [chunks.div_ceil(THREADS), 1, 1], &arguments)?;

    let apart = if is_shared { 0 } else { copy.strides()[0] };
    let strides = if form.along_k { [apart, shape[2], 1] } else { [apart, 1, shape[2]] };
    Ok(Factor { tensor: copy.view(tensor.shape(), &strides), form: Form { is_aligned: true, ..form } })
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Align(Form);

impl Kernel for Align {
    const NAME: &'static str = "gemm_align";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (form, per_chunk) = (self.0, per_chunk(self.0.element()) as i64);
        let (view, copy) = (View::declare(kernel, "factor", form.dtype), kernel.tensor("copy", form.dtype));
        let [lines, places, across, chunks] =
            ["lines", "k", "across", "chunks"].map(|name| kernel.scalar(name, Type::I32));
        let index = kernel.block_index()[0] * THREADS as i64 + kernel.thread();
        kernel.if_(index.lt(chunks), || {
            let (outer, chunk) = divide(index, across);
            let (number, outer) = divide(outer, if form.along_k { lines } else { places });
            let (matrix, inner) =
                (Matrix { form, view: view.from(0, number), lines, places }, chunk * per_chunk);
            let words = if form.along_k { matrix.chunk(outer, inner) } else { matrix.chunk(inner, outer) };
            copy.at(index.cast_u(Type::I64) * per_chunk).cast(word_type(form.element())).store_many(&words);
        });
    }
}
