//! The kernels move lines in aligned chunks. A tensor that has none goes through a copy.

use std::borrow::Cow;

use anywarp_core::{Result, Stream};

use super::view::stride_in_bytes;
use crate::{Tensor, copy, fill};

/// The size of a line is a multiple of this.
pub const GRANULE: usize = 8;

/// The tensor, or a new one with aligned lines to write instead.
pub fn output(tensor: &Tensor) -> Result<Cow<'_, Tensor>> {
    let (&[batch, heads, lines, size], false) = (tensor.shape(), tensor.is_empty()) else {
        return Ok(Cow::Borrowed(tensor));
    };
    let has_chunks = size % GRANULE == 0 && tensor.strides()[3] == 1 && tensor.row_alignment(3) == 16;
    if has_chunks && i32::try_from(stride_in_bytes(tensor, 2)).is_ok() {
        return Ok(Cow::Borrowed(tensor));
    }
    let shape = [batch, heads, lines, size.next_multiple_of(GRANULE)];
    Tensor::uninitialized(tensor.dtype(), &shape, tensor.device()).map(Cow::Owned)
}

/// The tensor, or a copy with aligned lines that end in zeros.
pub fn input<'a>(stream: &Stream, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    let aligned = output(tensor)?;
    if let Cow::Owned(aligned) = &aligned {
        let size = tensor.shape()[3];
        copy(stream, tensor, &aligned.narrow(3, 0..size)?)?;
        fill(stream, 0.0, &aligned.narrow(3, size..aligned.shape()[3])?)?;
    }
    Ok(aligned)
}

/// `written` is what [`output`] gave for `tensor`.
pub fn deliver(stream: &Stream, written: Cow<'_, Tensor>, tensor: &Tensor) -> Result<()> {
    if let Cow::Owned(written) = written {
        copy(stream, &written.narrow(3, 0..tensor.shape()[3])?, tensor)?;
    }
    Ok(())
}
