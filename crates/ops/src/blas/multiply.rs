//! The products that cuBLAS allows and [`Gemm`] does not.

use anywarp_core::{DType, Error, Result, Stream, TensorProblem};

use super::{Array, Formula, map};
use crate::check::Check;
use crate::{Gemm, Tensor};

/// Runs `gemm` on `[batch, rows, columns]` tensors, which may overlap, and may be i8 with an f32 `c`.
/// `reversed` says whether the rows of `b` and of `c` run backwards.
pub fn multiply(stream: &Stream, gemm: &Gemm, [a, b, c]: [&Tensor; 3], reversed: [bool; 2]) -> Result<()> {
    let check = Check::new("blas", stream);
    let [batch, ..] =
        check.axes::<3>(("a", a)).and(check.axes::<3>(("b", b))).and(check.axes::<3>(("c", c)))?;
    let copy_of = |tensor: &Tensor, dtype, is_reversed| {
        let copy = Tensor::uninitialized(dtype, tensor.shape(), stream.device())?;
        copy_matrices(stream, tensor, &copy, is_reversed).map(|()| copy)
    };
    if reversed[1] {
        let forwards = copy_of(c, c.dtype(), true)?;
        multiply(stream, gemm, [a, b, &forwards], [reversed[0], false])?;
        return copy_matrices(stream, &forwards, c, true);
    } else if reversed[0] {
        return multiply(stream, gemm, [a, &copy_of(b, b.dtype(), true)?, c], [false; 2]);
    } else if (a.dtype(), c.dtype()) == (DType::I8, DType::F32) {
        // Every i8 is a bf16.
        let (a, b) = (copy_of(a, DType::BF16, false)?, copy_of(b, DType::BF16, false)?);
        return multiply(stream, gemm, [&a, &b, c], reversed);
    }
    match gemm.run(stream, a, b, c) {
        Err(Error::InvalidTensor { problem: TensorProblem::Overlap, .. }) if batch > 1 => (0..batch)
            .try_for_each(|index| {
                let [a, b, c] = [a, b, c].map(|tensor| tensor.narrow(0, index..index + 1));
                multiply(stream, gemm, [&a?, &b?, &c?], reversed)
            }),
        Err(Error::InvalidTensor { problem: TensorProblem::Overlap, .. }) => {
            gemm.run(stream, &copy_of(a, a.dtype(), false)?, &copy_of(b, b.dtype(), false)?, c).map(drop)
        }
        outcome => outcome.map(drop),
    }
}

fn copy_matrices(stream: &Stream, from: &Tensor, to: &Tensor, reverses_rows: bool) -> Result<()> {
    // A batch of columns is one array.
    let looped = if from.shape()[2] == 1 { 2 } else { 0 };
    let array = |tensor: &Tensor, index: usize| {
        let (shape, strides) = (tensor.shape(), tensor.strides());
        let part = tensor.narrow(looped, index..index + 1)?;
        Ok(Array::new(part.view(&[shape[2 - looped], shape[1]], &[strides[2 - looped], strides[1]])))
    };
    (0..from.shape()[looped]).try_for_each(|index| {
        let from = Array { reversed: [false, reverses_rows], ..array(from, index)? };
        map(stream, Formula::Copy, &[], &[array(to, index)?, from])
    })
}
