//! Operations on each element of a matrix.

use anywarp_core::DType::{F32, F64};
use anywarp_ops::blas::Formula;

use super::job::{Operand, Queue, Scalar};
use super::settings::settings;
use crate::error::{Result, valid};
use crate::ffi::{Address, In};
use crate::handle::Handle;

const SIDE_LEFT: u32 = 0;
const SIDE_RIGHT: u32 = 1;

/// `c = alpha * a + beta * b`. A matrix whose scalar is zero need not exist.
fn add(queue: &Queue<'_>, [(mut alpha, a), (mut beta, b)]: [(Scalar, Operand); 2], c: Operand) -> Result {
    if a.pointer == 0 || b.pointer == 0 {
        (alpha, beta) = (Scalar::Value(alpha.value(queue)?), Scalar::Value(beta.value(queue)?));
    }
    match (alpha == Scalar::ZERO, beta == Scalar::ZERO) {
        (true, true) => queue.map(Formula::Zero, &[], &[c]),
        (false, true) => queue.map(Formula::Scale, &[alpha], &[c, a]),
        (true, false) => queue.map(Formula::Scale, &[beta], &[c, b]),
        (false, false) => queue.map(Formula::Sum, &[alpha, beta], &[c, a, b]),
    }
}

export! { [cublasSgeam: F32, cublasDgeam: F64] as dtype,
    (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, alpha: In<u8>, a: Address, lda: i32, beta: In<u8>,
     b: Address, ldb: i32, c: Address, ldc: i32) {
    let settings = settings(handle)?;
    let a = Operand::matrix(a, dtype, transa, [m, n], lda)?;
    let b = Operand::matrix(b, dtype, transb, [m, n], ldb)?;
    let c = Operand::matrix(c, dtype, 0, [m, n], ldc)?;
    if c.is_empty() {
        return Ok(());
    }
    // In place, each element must stay where it is.
    valid([(a, transa), (b, transb)].iter().all(|&(it, turns)| it.pointer != c.pointer || (turns, it.strides) == (0, c.strides)))?;
    let terms = [(settings.scalar(alpha, dtype)?, a), (settings.scalar(beta, dtype)?, b)];
    settings.submit(move |queue| add(queue, terms, c))
}}

export! { [cublasSdgmm: F32, cublasDdgmm: F64] as dtype,
    (handle: Handle, side: u32, m: i32, n: i32, a: Address, lda: i32, x: Address, incx: i32, c: Address, ldc: i32) {
    let settings = settings(handle)?;
    let (a, c) = (Operand::matrix(a, dtype, 0, [m, n], lda)?, Operand::matrix(c, dtype, 0, [m, n], ldc)?);
    valid(side <= SIDE_RIGHT)?;
    let x = Operand::vector(x, dtype, 1, incx);
    let x = if side == SIDE_LEFT { x.as_columns_of(c) } else { x.as_rows_of(c) };
    if c.is_empty() { Ok(()) } else { settings.submit(move |queue| queue.map(Formula::Product, &[], &[c, a, x])) }
}}

export! { [cublasSger_v2: F32, cublasDger_v2: F64] as dtype,
    (handle: Handle, m: i32, n: i32, alpha: In<u8>, x: Address, incx: i32, y: Address, incy: i32, a: Address,
     lda: i32) {
    let (settings, a) = (settings(handle)?, Operand::matrix(a, dtype, 0, [m, n], lda)?);
    valid(incx != 0 && incy != 0)?;
    if a.is_empty() {
        return Ok(());
    }
    let (x, y) = (Operand::vector(x, dtype, m, incx).as_columns_of(a), Operand::vector(y, dtype, n, incy).as_rows_of(a));
    match settings.scalar(alpha, dtype)? {
        alpha if alpha == Scalar::ZERO => Ok(()),
        alpha => settings.submit(move |queue| queue.map(Formula::AddProduct, &[alpha], &[a, x, y])),
    }
}}
