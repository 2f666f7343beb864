//! What the operations along the last axis share.

pub mod cpu;
pub mod gpu;
mod team;

use anywarp_core::{Device, Result, TensorProblem};

use crate::Tensor;
use crate::check::{Check, FLOATS, Named};
use crate::layout::Layout;

/// Leaves a GPU's 32-bit counters room to step past the end.
const MOST_ON_A_GPU: usize = (1 << 31) - (1 << 24);

/// The rows of `N` tensors, which have the first one's shape, or else one element for each of its rows.
pub struct Rows<'a, const N: usize> {
    tensors: [&'a Tensor; N],
    starts: Layout<N>,
    /// From one element of a row to the next.
    steps: [usize; N],
    pub count: usize,
    pub length: usize,
}

impl<'a, const N: usize> Rows<'a, N> {
    /// The first tensor has passed [`check_rows`].
    pub fn new(tensors: [&'a Tensor; N]) -> Rows<'a, N> {
        let (shape, last) = (tensors[0].shape(), tensors[0].shape().len() - 1);
        let starts = Layout::new(&shape[..last], tensors.map(Tensor::strides));
        let step = |tensor: &Tensor| *tensor.strides().get(last).filter(|_| shape[last] > 1).unwrap_or(&1);
        Rows { tensors, steps: tensors.map(step), count: starts.len(), starts, length: shape[last] }
    }
}

/// That it is made of rows of floats. Gives its leading axes, and the length of a row.
pub fn check_rows<'a>(check: Check, (name, tensor): Named<'a>) -> Result<(&'a [usize], usize)> {
    check.typed((name, tensor), FLOATS)?;
    let axes = tensor.shape().split_last();
    check.require(axes.is_some(), name, TensorProblem::Shape, || "must have an axis, but has none".into())?;
    let (&length, leading) = axes.unwrap_or((&0, &[]));
    let fits =
        matches!(tensor.device(), Device::Cpu(_)) || length.max(leading.iter().product()) <= MOST_ON_A_GPU;
    check.require(fits, name, TensorProblem::TooLarge, || {
        format!("can have {MOST_ON_A_GPU} rows on a GPU, and as many elements in each, but is {tensor:?}")
    })?;
    Ok((leading, length))
}

/// That each of `others` has the type and shape of `first`.
pub fn check_alike(check: Check, first: &Tensor, others: &[Named<'_>]) -> Result<()> {
    others.iter().try_for_each(|&other| check.exactly(other, &[first.dtype()], first.shape()))
}
