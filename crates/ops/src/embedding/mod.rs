//! Looks up the rows of a table, and sums gradients back into them.

mod cpu;
mod gpu;
mod sort;

use anywarp_core::{Result, Stream, TensorProblem};

use crate::check::{Check, FLOATS, INDICES, Named};
use crate::layout::Layout;
use crate::tensor::Axes;
use crate::{Path, Tensor};

/// Queues `y[.., :] = table[indices[..], :]`.
///
/// `table` is `[vocabulary, size]`, and `y` has the shape of `indices` and then `size`. Each is f32, f16 or
/// bf16. `indices` is i32, i64 or u32.
///
/// An index outside the table is an error on the CPU, and nothing is written. A GPU cannot report it without
/// waiting, so there its row of `y` is NaN.
pub fn embedding(stream: &Stream, table: &Tensor, indices: &Tensor, y: &Tensor) -> Result<Path> {
    let check = Check::new("embedding", stream);
    let problem = Problem::checked(check, ("table", table), indices, ("y", y))?;
    check.output(("y", y), &[("table", table), ("indices", indices)])?;
    match crate::cpu::serves(stream) {
        _ if y.is_empty() => Ok(Path::EMPTY),
        true => cpu::forward(stream, &problem),
        false => gpu::forward(stream, &problem),
    }
}

/// Queues the gradient of [`embedding`]: each row of `dtable` becomes the sum of the rows of `dy` that have its
/// index, or zero. Sums are taken in f32, in the same order on every run.
///
/// An index outside the table is an error on the CPU, and nothing is written. On a GPU it makes row 0 NaN.
pub fn embedding_backward(stream: &Stream, indices: &Tensor, dy: &Tensor, dtable: &Tensor) -> Result<Path> {
    let check = Check::new("embedding_backward", stream);
    let problem = Problem::checked(check, ("dtable", dtable), indices, ("dy", dy))?;
    check.output(("dtable", dtable), &[("indices", indices), ("dy", dy)])?;
    match crate::cpu::serves(stream) {
        _ if indices.is_empty() || dtable.is_empty() => crate::fill(stream, 0.0, dtable),
        true => cpu::backward(stream, &problem),
        false => gpu::backward(stream, &problem),
    }
}

/// Either direction.
struct Problem<'a> {
    check: Check,
    table: &'a Tensor,
    indices: &'a Tensor,
    /// It has a row for each index.
    rows: &'a Tensor,
    /// Where each token is in `indices`, and in `rows`.
    tokens: Layout<2>,
    vocabulary: usize,
    size: usize,
}

impl<'a> Problem<'a> {
    fn checked(check: Check, table: Named<'a>, indices: &'a Tensor, rows: Named<'a>) -> Result<Problem<'a>> {
        check.typed(table, FLOATS)?;
        check.typed(("indices", indices), INDICES)?;
        let [vocabulary, size] = check.axes(table)?;
        check.exactly(rows, FLOATS, &indices.shape().iter().copied().chain([size]).collect::<Axes>())?;
        check.require(vocabulary > 0 || indices.is_empty(), table.0, TensorProblem::Shape, || {
            "must have a row, as there are indices".to_owned()
        })?;
        let tokens = Layout::new(indices.shape(), [indices.strides(), rows.1.strides()]);
        Ok(Problem { check, table: table.1, indices, rows: rows.1, tokens, vocabulary, size })
    }
}
