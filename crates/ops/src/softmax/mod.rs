//! Softmax along the last axis.

pub mod cpu;
pub mod gpu;

use anywarp_core::{Result, Stream};

use crate::check::Check;
use crate::rows::{check_alike, check_rows};
use crate::{Path, Tensor};

/// Queues `y = exp(x) / sum(exp(x))` along the last axis of an f32, f16 or bf16 tensor.
///
/// `y` has the type and shape of `x`, and can be `x`. A row that is all -∞, as when all of it is masked,
/// gives zeros. One with a NaN or +∞ gives NaN.
pub fn softmax(stream: &Stream, x: &Tensor, y: &Tensor) -> Result<Path> {
    let check = Check::new("softmax", stream);
    check_rows(check, ("x", x))?;
    check_alike(check, x, &[("y", y)])?;
    check.output_in_place(("y", y), &[("x", x)])?;
    if x.is_empty() {
        Ok(Path::EMPTY)
    } else if crate::cpu::serves(stream) {
        cpu::forward(stream, [x, y])
    } else {
        gpu::run(stream, [x, y])
    }
}

/// Queues `dx = y * (dy - sum(y * dy))`, from the result `y` of [`softmax`] and its gradient `dy`.
///
/// All three have one type and shape, and `dx` can be either of the others.
pub fn softmax_backward(stream: &Stream, y: &Tensor, dy: &Tensor, dx: &Tensor) -> Result<Path> {
    let check = Check::new("softmax backward", stream);
    check_rows(check, ("y", y))?;
    check_alike(check, y, &[("dy", dy), ("dx", dx)])?;
    check.output_in_place(("dx", dx), &[("y", y), ("dy", dy)])?;
    if y.is_empty() {
        Ok(Path::EMPTY)
    } else if crate::cpu::serves(stream) {
        cpu::backward(stream, [y, dy, dx])
    } else {
        gpu::run(stream, [y, dy, dx])
    }
}
