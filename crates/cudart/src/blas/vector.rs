//! Level 1: operations on vectors.

use anywarp_core::DType::{self, BF16, F16, F32, F64, I32};
use anywarp_ops::blas::{self, Formula, Measure};
use smallvec::SmallVec;

use super::job::{Operand, Queue, Scalar, dtype_of, failure, lacking, require_on_host, tensor};
use super::settings::{Settings, settings};
use crate::error::{Result, valid};
use crate::ffi::{Address, In, Out};
use crate::handle::Handle;
use crate::stream::stream;

fn scalar_type(dtype: DType) -> DType {
    if dtype == F64 { F64 } else { F32 }
}

/// The vectors' type in an Ex call, given the `cudaDataType`s that must be it, and its scalars' type.
fn ex_type(elements: &[i32], scalars: &[i32]) -> Result<DType> {
    let dtype = dtype_of(elements[0])?;
    let are_all = |numbers: &[i32], wanted| numbers.iter().all(|&number| dtype_of(number) == Ok(wanted));
    match [F16, BF16, F32, F64].contains(&dtype)
        && are_all(elements, dtype)
        && are_all(scalars, scalar_type(dtype))
    {
        true => Ok(dtype),
        false => Err(lacking("that combination of vector types")),
    }
}

fn axpy(settings: Settings, alpha: In<u8>, x: Operand, y: Operand) -> Result {
    if x.is_empty() {
        return Ok(());
    }
    match settings.scalar(alpha, scalar_type(x.dtype))? {
        alpha if alpha == Scalar::ZERO => Ok(()),
        alpha => settings.submit(move |queue| queue.map(Formula::Sum, &[alpha, Scalar::ONE], &[y, x, y])),
    }
}

fn scal(settings: Settings, alpha: In<u8>, x: Operand) -> Result {
    if x.is_empty() || x.strides[1] <= 0 {
        return Ok(());
    }
    let alpha = settings.scalar(alpha, scalar_type(x.dtype))?;
    settings.submit(move |queue| queue.map(Formula::Scale, &[alpha], &[x, x]))
}

/// In the host pointer mode, this waits for the result.
fn reduce(settings: Settings, measure: Measure, vectors: &[Operand], result: Out<u8>) -> Result {
    valid(!result.is_null())?;
    let mut vectors = SmallVec::<[Operand; 2]>::from_slice(vectors);
    if measure != Measure::Dot && vectors[0].strides[1] <= 0 {
        vectors[0].shape[1] = 0;
    }
    let (dtype, is_empty) = (if measure.is_index() { I32 } else { vectors[0].dtype }, vectors[0].is_empty());
    let run = move |queue: &Queue<'_>, result: &_| {
        let arrays = vectors.iter().map(Operand::resolve).collect::<Result<SmallVec<[_; 2]>>>()?;
        blas::reduce(&queue.stream, measure, &arrays, result).map_err(failure)
    };
    let pointer = result.address();
    if settings.scalars_on_device {
        return settings.submit(move |queue| run(queue, &tensor(pointer, dtype, &[], &[])?));
    }
    require_on_host(pointer)?;
    let bytes = &mut [0; 8][..dtype.size()];
    if !is_empty {
        let stream = stream(settings.stream)?;
        let queue = Queue::new(stream.uncaptured()?)?;
        let (scratch, address) = blas::scratch_scalar(dtype, queue.stream.device())?;
        run(&queue, &scratch)?;
        queue.download(address, bytes)?;
    }
    result.fill_optional(bytes.iter().copied());
    Ok(())
}

export! { [cublasSaxpy_v2: F32, cublasDaxpy_v2: F64] as dtype,
    (handle: Handle, n: i32, alpha: In<u8>, x: Address, incx: i32, y: Address, incy: i32) {
    axpy(settings(handle)?, alpha, Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy))
}}

export! { cublasAxpyEx(handle: Handle, n: i32, alpha: In<u8>, alpha_type: i32, x: Address, x_type: i32, incx: i32,
    y: Address, y_type: i32, incy: i32, execution_type: i32) {
    let (settings, dtype) = (settings(handle)?, ex_type(&[x_type, y_type], &[alpha_type, execution_type])?);
    axpy(settings, alpha, Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy))
}}

export! { [cublasSscal_v2: F32, cublasDscal_v2: F64] as dtype,
    (handle: Handle, n: i32, alpha: In<u8>, x: Address, incx: i32) {
    scal(settings(handle)?, alpha, Operand::vector(x, dtype, n, incx))
}}

export! { cublasScalEx(handle: Handle, n: i32, alpha: In<u8>, alpha_type: i32, x: Address, x_type: i32, incx: i32,
    execution_type: i32) {
    let (settings, dtype) = (settings(handle)?, ex_type(&[x_type], &[alpha_type, execution_type])?);
    scal(settings, alpha, Operand::vector(x, dtype, n, incx))
}}

export! { [cublasScopy_v2: (F32, Formula::Copy), cublasDcopy_v2: (F64, Formula::Copy),
    cublasSswap_v2: (F32, Formula::Swap), cublasDswap_v2: (F64, Formula::Swap)] as (dtype, formula),
    (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32) {
    let (settings, x, y) = (settings(handle)?, Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy));
    if x.is_empty() { Ok(()) } else { settings.submit(move |queue| queue.map(formula, &[], &[y, x])) }
}}

export! { [cublasSrot_v2: F32, cublasDrot_v2: F64] as dtype,
    (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32, cosine: In<u8>, sine: In<u8>) {
    let (settings, x, y) = (settings(handle)?, Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy));
    if x.is_empty() {
        return Ok(());
    }
    let scalars = [settings.scalar(cosine, dtype)?, settings.scalar(sine, dtype)?];
    settings.submit(move |queue| queue.map(Formula::Rotate, &scalars, &[x, y]))
}}

export! { [cublasSdot_v2: F32, cublasDdot_v2: F64] as dtype,
    (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32, result: Out<u8>) {
    let vectors = [Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy)];
    reduce(settings(handle)?, Measure::Dot, &vectors, result)
}}

export! { cublasDotEx(handle: Handle, n: i32, x: Address, x_type: i32, incx: i32, y: Address, y_type: i32, incy: i32,
    result: Out<u8>, result_type: i32, execution_type: i32) {
    let (settings, dtype) = (settings(handle)?, ex_type(&[x_type, y_type, result_type], &[execution_type])?);
    let vectors = [Operand::vector(x, dtype, n, incx), Operand::vector(y, dtype, n, incy)];
    reduce(settings, Measure::Dot, &vectors, result)
}}

export! { [cublasSnrm2_v2: (F32, Measure::Norm), cublasDnrm2_v2: (F64, Measure::Norm),
    cublasSasum_v2: (F32, Measure::SumOfMagnitudes), cublasDasum_v2: (F64, Measure::SumOfMagnitudes),
    cublasIsamax_v2: (F32, Measure::Largest), cublasIdamax_v2: (F64, Measure::Largest),
    cublasIsamin_v2: (F32, Measure::Smallest), cublasIdamin_v2: (F64, Measure::Smallest)] as (dtype, measure),
    (handle: Handle, n: i32, x: Address, incx: i32, result: Out<u8>) {
    reduce(settings(handle)?, measure, &[Operand::vector(x, dtype, n, incx)], result)
}}

export! { cublasNrm2Ex(handle: Handle, n: i32, x: Address, x_type: i32, incx: i32, result: Out<u8>, result_type: i32,
    execution_type: i32) {
    let (settings, dtype) = (settings(handle)?, ex_type(&[x_type, result_type], &[execution_type])?);
    reduce(settings, Measure::Norm, &[Operand::vector(x, dtype, n, incx)], result)
}}
