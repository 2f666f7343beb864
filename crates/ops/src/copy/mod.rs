//! Copies with casts and changes of layout, and fills.

mod cast;
mod cpu;
mod gpu;

use anywarp_core::{DType, Result, Stream};

pub use self::cast::{Elements, convert};
use crate::check::{Check, is_same_view};
use crate::elementwise::{Operands, Role};
use crate::layout::{Axis, Layout};
use crate::{Path, Tensor};

/// Queues `to = from`, between any types and strides. `from` broadcasts to the shape of `to`. To transpose,
/// copy from a view made by [`Tensor::transpose`].
///
/// | To | Conversion |
/// |---|---|
/// | The same type | Keeps every bit |
/// | A float | Rounds once, to nearest even, and overflows to infinity |
/// | An integer, from a float | Rounds toward zero and saturates. NaN gives 0 |
/// | An integer, from another | Wraps |
/// | `bool` | Whether it is not zero. `true` converts to 1 |
pub fn copy(stream: &Stream, from: &Tensor, to: &Tensor) -> Result<Path> {
    let (check, tensors) = (Check::new("copy", stream), [("to", to), ("from", from)].map(Some));
    let operands = Operands::checked(check, &[Role::Write, Role::Read], DType::ALL, &tensors)?;
    let Some(operands) = operands.filter(|_| from.dtype() != to.dtype() || !is_same_view(from, to)) else {
        return Ok(Path::EMPTY);
    };
    match (crate::cpu::serves(stream), Transpose::of(&operands)) {
        (true, Some(transpose)) => cpu::transpose(stream, &operands, &transpose, from, to),
        (true, None) => cpu::copy(stream, &operands, from.dtype(), to.dtype()),
        (false, Some(transpose)) => gpu::transpose(stream, &transpose, from, to),
        (false, None) => gpu::copy(stream, &operands, from.dtype(), to.dtype()),
    }
}

/// Queues setting every element of `to`, of any type, to `value`. That is converted as by [`copy`].
pub fn fill(stream: &Stream, value: f64, to: &Tensor) -> Result<Path> {
    let check = Check::new("fill", stream);
    let Some(operands) = Operands::checked(check, &[Role::Write], DType::ALL, &[Some(("to", to))])? else {
        return Ok(Path::EMPTY);
    };
    let bits = cast::bits_of(value, to.dtype());
    match crate::cpu::serves(stream) {
        true => cpu::fill(stream, &operands, bits, to.dtype()),
        false => gpu::fill(stream, &operands, bits),
    }
}

/// A copy whose tensors have different fastest axes. Strides are those of `to`, and then of `from`.
struct Transpose {
    /// The fastest in `to`.
    written: Axis<2>,
    /// The fastest in `from`.
    read: Axis<2>,
    batch: Layout<2>,
}

impl Transpose {
    /// Along a shorter axis, most of a tile would be empty.
    const SHORTEST: usize = 8;

    fn of(operands: &Operands<'_>) -> Option<Transpose> {
        let all = operands.layout.axes().iter();
        let axes = all.map(|axis| Axis { size: axis.size, strides: [axis.strides[0], axis.strides[1]] });
        let moving = axes.clone().enumerate().filter(|(_, axis)| axis.strides[1] != 0);
        let (written, (index, read)) =
            (axes.clone().next()?, moving.min_by_key(|(_, axis)| axis.strides[1])?);
        let others =
            axes.enumerate().filter(|&(other, _)| other != 0 && other != index).map(|(_, axis)| axis);
        (read.strides[1] < written.strides[1] && read.size.min(written.size) >= Transpose::SHORTEST)
            .then(|| Transpose { written, read, batch: Layout::merged(others) })
    }

    /// How many square tiles there are along the written axis, and along the read one.
    fn tiles(&self, side: usize) -> [usize; 2] {
        [self.written.size.div_ceil(side), self.read.size.div_ceil(side)]
    }
}
