//! Weight matrices in ggml's formats, and products with them.

mod cpu;
mod format;
mod gpu;
mod linear;
mod weights;

use anywarp_core::{Result, Storage, Stream, TensorProblem};

pub use self::format::WeightFormat;
pub use self::linear::Linear;
pub use self::weights::Weights;
use crate::check::{Check, FLOATS};
use crate::{Path, Tensor};

/// Quantizes `x`, which is `[rows, columns]` of f32, f16 or bf16, into the start of `bytes`.
///
/// `format` is Q4_0 or Q8_0. For finite `x` the bytes are those of ggml's reference, and
/// [`Weights::new`] takes them as they are.
pub fn quantize(stream: &Stream, x: &Tensor, format: WeightFormat, bytes: &Storage<u8>) -> Result<Path> {
    let check = Check::new("quantize", stream);
    check.setting(matches!(format, WeightFormat::Q4_0 | WeightFormat::Q8_0), || {
        format!("the format must be Q4_0 or Q8_0, but is {format}")
    })?;
    check.typed(("x", x), FLOATS)?;
    let [rows, columns] = check.axes(("x", x))?;
    check.require(columns.is_multiple_of(format.block_elements()), "x", TensorProblem::Shape, || {
        format!("must have a multiple of {} columns, but has {columns}", format.block_elements())
    })?;
    let to = Weights::over("quantize", bytes, format, rows, columns)?;
    to.check_device(check, "bytes")?;
    check.output(("bytes", &to.data), &[("x", x)])?;
    if x.is_empty() {
        Ok(Path::EMPTY)
    } else if crate::cpu::serves(stream) {
        cpu::quantize(stream, x, &to)
    } else {
        gpu::quantize(stream, x, &to)
    }
}
