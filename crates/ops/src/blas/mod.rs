//! What cuBLAS has beyond [`Gemm`](crate::Gemm): f64 vectors, negative increments, and scalars that stay
//! on the device.
//!
//! It is internal to anywarp, and changes between releases.

mod cpu;
mod formula;
mod map_kernel;
mod multiply;
mod reduce_kernel;

use anywarp_core::{DType, Device, Pool, Result, Stream};

pub use self::formula::{Formula, Measure};
pub use self::multiply::multiply;
use crate::Tensor;
use crate::check::Check;

const TYPES: &[DType] = &[DType::F32, DType::F64, DType::F16, DType::BF16, DType::I8];

/// `[lines, length]`. A vector is one line.
#[derive(Clone)]
pub struct Array {
    pub tensor: Tensor,
    /// The axes along which it runs from the tensor's last index to its first.
    pub reversed: [bool; 2],
}

impl Array {
    pub fn new(tensor: Tensor) -> Array {
        Array { tensor, reversed: [false; 2] }
    }

    fn transposed(&self) -> Result<Array> {
        Ok(Array { tensor: self.tensor.transpose(0, 1)?, reversed: [self.reversed[1], self.reversed[0]] })
    }

    fn at(&self, axis: usize, index: usize) -> Result<Array> {
        let index = if self.reversed[axis] { self.tensor.shape()[axis] - 1 - index } else { index };
        Ok(Array { tensor: self.tensor.narrow(axis, index..index + 1)?, ..*self })
    }

    /// The offset of its first element, and its strides.
    fn steps(&self) -> (isize, [isize; 2]) {
        let stride = |axis: usize| self.tensor.strides()[axis] as isize;
        let last = |axis: usize| self.tensor.shape()[axis].saturating_sub(1) as isize * stride(axis);
        let first = (0..2).filter(|&axis| self.reversed[axis]).map(last).sum();
        (first, [0, 1].map(|axis| if self.reversed[axis] { -stride(axis) } else { stride(axis) }))
    }
}

pub enum Scalar {
    Host(f64),
    /// One element, of the type that the arrays are computed in. It is read when the work runs.
    Device(Tensor),
}

fn computed_in(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// Applies `formula` to each element of `arrays`, which are its `z`, `x` and `y`. An input may be the
/// very same view as `z`.
pub fn map(stream: &Stream, formula: Formula, scalars: &[Scalar], arrays: &[Array]) -> Result<()> {
    let check = Check::new("blas", stream);
    check.setting((scalars.len(), arrays.len()) == formula.operands(), || {
        format!("{formula:?} has other operands")
    })?;
    let z = &arrays[0].tensor;
    let shape: [usize; 2] = check.axes(("z", z))?;
    arrays.iter().try_for_each(|array| check.exactly(("an array", &array.tensor), TYPES, &shape))?;
    for scalar in scalars {
        if let Scalar::Device(tensor) = scalar {
            check.exactly(("a scalar", tensor), &[computed_in(z.dtype())], &[])?;
        }
    }
    if z.is_empty() {
        return Ok(());
    }
    // An increment of zero writes one element many times, and BLAS defines the order.
    let repeats = |&axis: &usize| {
        shape[axis] > 1 && arrays[..formula.outputs()].iter().any(|array| array.tensor.strides()[axis] == 0)
    };
    if let Some(axis) = (0..2).find(repeats) {
        return (0..shape[axis]).try_for_each(|index| {
            let parts = arrays.iter().map(|array| array.at(axis, index)).collect::<Result<Vec<_>>>()?;
            map(stream, formula, scalars, &parts)
        });
    }
    match crate::cpu::serves(stream) {
        true => cpu::map(stream, formula, scalars, arrays),
        false => map_kernel::run(stream, formula, scalars, arrays),
    }
}

/// Writes the measure of `vectors` to the one element of `result`, which is i32 for an index.
pub fn reduce(stream: &Stream, measure: Measure, vectors: &[Array], result: &Tensor) -> Result<()> {
    let check = Check::new("blas", stream);
    check.setting(vectors.len() == measure.vectors(), || format!("{measure:?} has other operands"))?;
    let x = &vectors[0].tensor;
    check.typed(("x", x), TYPES)?;
    vectors.iter().try_for_each(|it| check.exactly(("a vector", &it.tensor), &[x.dtype()], &[1, x.len()]))?;
    check.exactly(("result", result), &[if measure.is_index() { DType::I32 } else { x.dtype() }], &[])?;
    match crate::cpu::serves(stream) {
        true => cpu::reduce(stream, measure, vectors, result),
        false => reduce_kernel::run(stream, measure, vectors, result),
    }
}

/// One element from the device's pool, and its address.
pub fn scratch_scalar(dtype: DType, device: Device) -> Result<(Tensor, u64)> {
    Tensor::uninitialized(dtype, &[], device).map(|tensor| (tensor.clone(), tensor.address))
}

/// Drops all that the library keeps on a device, which is about to be reset.
pub fn release(device: Device) -> Result<()> {
    crate::gpu::forget(device);
    Pool::shared(device).map(|pool| pool.trim())
}
