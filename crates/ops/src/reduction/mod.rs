//! Sums, means and extremes over any axes.
//!
//! A pass reduces one axis, or cuts a long one into parts and reduces each. Passes follow each other until
//! no axis is left, so the order of all arithmetic is fixed.

mod cpu;
mod folds;
mod gpu;

use anywarp_core::{DType, Result, Stream, TensorProblem};
use smallvec::SmallVec;

use crate::check::{Check, FLOATS};
use crate::layout::{Axis, Layout};
use crate::{Path, Tensor};

/// Makes one number of many, along the axes that the output's shape leaves out.
///
/// The output's shape must broadcast to the input's. From `[a, b, c]`, an output of `[a, b, 1]` reduces the last
/// axis, one of `[c]` or `[1, 1, c]` the first two, and one of `[]` or `[1]` all of them. The input is f32, f16,
/// bf16 or i32. Floats are summed in f32, and give any of the three float types.
///
/// ```
/// use anywarp_core::{Device, Storage, Stream};
/// use anywarp_ops::{Reduction, Tensor};
///
/// let stream = Stream::new(Device::CPU)?;
/// let x = Tensor::new(&Storage::from_slice(&[1f32, 2., 3., 4.], Device::CPU)?, &[2, 2])?;
/// let sums = Storage::<f32>::zeros(2, Device::CPU)?;
/// Reduction::Sum.run(&stream, &x, &Tensor::new(&sums, &[2, 1])?)?;
/// assert_eq!(sums.to_vec()?, [3., 7.]);
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Zero where there are no elements. Integers wrap.
    Sum,
    /// Of floats. NaN where there are no elements.
    Mean,
    /// Of floats, as for the norm of a gradient.
    SumOfSquares,
    /// NaN where any element is.
    Max,
    /// NaN where any element is.
    Min,
    /// The index of the first NaN, or else of the first maximum, as i32, i64 or u32. Several axes are counted
    /// as one, with the last varying fastest.
    ArgMax,
}

/// One launch, or one job for the CPU's threads.
struct Pass<'a> {
    /// Never `Mean`, and `SumOfSquares` only at first.
    reduction: Reduction,
    /// Only their addresses and types count.
    from: &'a Results,
    to: &'a Results,
    line: Line,
    /// The other axes, with their strides in `from` and in `to`.
    kept: Layout<2>,
    parts: usize,
    part_length: usize,
    /// In `to`.
    part_stride: usize,
    divisor: f32,
}

/// The axis that a pass reduces.
#[derive(Clone, Copy)]
struct Line {
    length: usize,
    stride: usize,
    /// What one step adds to the index of a maximum.
    index_step: usize,
    /// Whether the first kept axis is the finer one, so that neighbouring lines are best read together.
    is_across: bool,
}

/// Where there are both, they have the same strides.
struct Results {
    values: Option<Tensor>,
    indices: Option<Tensor>,
}

impl Results {
    fn tensors(&self) -> SmallVec<[&Tensor; 2]> {
        self.values.iter().chain(&self.indices).collect()
    }
}

impl Reduction {
    /// Queues the reduction of `x` into `y`, which must share no memory with it.
    pub fn run(self, stream: &Stream, x: &Tensor, y: &Tensor) -> Result<Path> {
        let mut axes = self.checked(Check::new("reduction", stream), x, y)?;
        if y.is_empty() {
            return Ok(Path::EMPTY);
        }
        let is_cpu = crate::cpu::serves(stream);
        let mut from = Results { values: Some(x.clone()), indices: None };
        let mut reduction = if self == Reduction::Mean { Reduction::Sum } else { self };
        let mut first_path = None;
        loop {
            let line = take_line(&mut axes);
            let count = axes.iter().map(|axis| axis.size).product();
            let part_length = match is_cpu {
                true => cpu::part_length(line, axes.first().map_or(1, |axis| axis.size)),
                false => gpu::part_length(stream, line, count, from.tensors()[0].dtype())?,
            };
            let parts = line.length.div_ceil(part_length).max(1);
            let is_last = parts == 1 && axes.iter().all(|axis| axis.strides[1] != 0);
            let to = if is_last { self.final_results(y) } else { self.partial_results(x, count * parts)? };

            // Partial results lie as the input does, so that the next pass reads them in the same way.
            let (part_stride, mut reach) = if line.is_across { (count, 1) } else { (1, parts) };
            let kept = Layout::merged(axes.iter_mut().map(|Axis { size, strides }| {
                let own = [strides[0], if is_last { strides[1] } else { reach }];
                (strides[0], reach) = (reach, reach * *size);
                Axis { size: *size, strides: own }
            }));
            let divisor = if is_last && self == Reduction::Mean { (x.len() / y.len()) as f32 } else { 1.0 };
            let pass = Pass {
                reduction,
                from: &from,
                to: &to,
                line,
                kept,
                parts,
                part_length,
                part_stride,
                divisor,
            };
            let path = if is_cpu { cpu::run(stream, &pass) } else { gpu::run(stream, &pass) }?;
            let path = first_path.take().unwrap_or(path);
            if is_last {
                return Ok(path);
            }
            (first_path, from) = (Some(path), to);
            axes.push(Axis { size: parts, strides: [part_stride, 0, 0] });
            if reduction == Reduction::SumOfSquares {
                reduction = Reduction::Sum;
            }
        }
    }

    fn final_results(self, y: &Tensor) -> Results {
        match self {
            Reduction::ArgMax => Results { values: None, indices: Some(y.clone()) },
            _ => Results { values: Some(y.clone()), indices: None },
        }
    }

    fn partial_results(self, x: &Tensor, count: usize) -> Result<Results> {
        let new = |dtype| Tensor::uninitialized(dtype, &[count], x.device());
        Ok(Results {
            values: Some(new(if x.dtype().is_float() { DType::F32 } else { DType::I32 })?),
            indices: (self == Reduction::ArgMax).then(|| new(DType::I32)).transpose()?,
        })
    }

    fn checked(self, check: Check, x: &Tensor, y: &Tensor) -> Result<Axes> {
        use Reduction::*;
        let takes_integers = !matches!(self, Mean | SumOfSquares);
        check.typed(
            ("x", x),
            if takes_integers { &[DType::F32, DType::F16, DType::BF16, DType::I32] } else { FLOATS },
        )?;
        let outputs: &[DType] = match x.dtype() {
            _ if self == ArgMax => &[DType::I32, DType::I64, DType::U32],
            DType::I32 => &[DType::I32],
            _ => FLOATS,
        };
        check.typed(("y", y), outputs)?;
        // Leading axes of size 1 make no difference.
        let extra = y.shape().len().saturating_sub(x.shape().len());
        let repeated = y.view(&y.shape()[extra..], &y.strides()[extra..]).broadcast(x.shape()).ok();
        let fits = repeated.is_some() && y.shape()[..extra].iter().all(|&size| size == 1);
        check.require(fits, "y", TensorProblem::Shape, || {
            format!(
                "must have the shape {:?} with 1 for each reduced axis, but has {:?}",
                x.shape(),
                y.shape()
            )
        })?;
        check.output(("y", y), &[("x", x)])?;
        let needs_elements = matches!(self, Max | Min | ArgMax) && !y.is_empty();
        check.require(!(needs_elements && x.is_empty()), "x", TensorProblem::Shape, || {
            format!("has the shape {:?}, and so no elements to choose from", x.shape())
        })?;
        let most = if self == ArgMax { i32::MAX as usize } else { usize::MAX };
        check.require(x.len() / y.len().max(1) <= most, "x", TensorProblem::TooLarge, || {
            format!("can have {most} elements for each index, but is {x:?}")
        })?;

        let (repeated, mut index_step) = (repeated.unwrap_or_else(|| y.clone()), usize::from(self == ArgMax));
        let axis = |axis: usize| {
            let (size, to) = (x.shape()[axis], repeated.strides()[axis]);
            let strides = [x.strides()[axis], to, if to == 0 { index_step } else { 0 }];
            index_step *= if to == 0 { size } else { 1 };
            Axis { size, strides }
        };
        Ok((0..x.shape().len()).rev().map(axis).collect())
    }
}

/// With strides in a pass's input, in the final output, and in the index of a maximum. An axis is reduced
/// if its stride in the output is 0.
type Axes = SmallVec<[Axis<3>; 5]>;

/// Takes out the longest reduced axis, which leaves the least for later. The rest come finest first.
fn take_line(axes: &mut Axes) -> Line {
    // An empty input is not read, and all its reduced axes are as one.
    if axes.iter().any(|axis| axis.size == 0) {
        axes.retain(|axis| axis.strides[1] != 0 && axis.size > 1);
        return Line { length: 0, stride: 0, index_step: 0, is_across: false };
    }
    axes.sort_by_key(|axis| axis.strides[0].wrapping_sub(1));
    *axes = Layout::merged(axes.drain(..)).axes().iter().copied().filter(|axis| axis.size > 1).collect();
    let longest = (0..axes.len()).filter(|&at| axes[at].strides[1] == 0).max_by_key(|&at| axes[at].size);
    let Axis { size, strides } = longest.map_or(Axis { size: 1, strides: [0; 3] }, |at| axes.remove(at));
    let is_across = !axes.is_empty() && longest != Some(0);
    Line { length: size, stride: strides[0], index_step: strides[2], is_across }
}
