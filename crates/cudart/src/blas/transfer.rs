//! Copies of vectors and matrices, to and from the device.

use super::status::MAPPING_ERROR;
use crate::error::{Result, require, valid};
use crate::ffi::Address;
use crate::handle::Handle;
use crate::memory::{Copy3D, DEVICE_TO_HOST, End, HOST_TO_DEVICE};

/// `columns` runs of `rows` elements. Each end is a pointer, and the elements from one run to the next.
/// Without a stream, it waits.
fn copy(
    [rows, columns, size]: [i32; 3],
    ends: [(Address, i32); 2],
    direction: i32,
    stream: Option<Handle>,
) -> Result {
    valid(size > 0 && rows >= 0 && ends.iter().all(|&(_, pitch)| pitch > 0))?;
    require(columns >= 0, MAPPING_ERROR)?;
    let bytes = |elements: i32| elements as usize * size as usize;
    let copy = match ends {
        [(from, from_pitch), (to, to_pitch)] if from_pitch == rows && to_pitch == rows => {
            Copy3D::linear(to, from, bytes(rows).saturating_mul(columns as usize), direction)
        }
        _ => {
            let [from, to] = ends.map(|(pointer, pitch)| End::pitched(pointer, bytes(pitch)));
            Copy3D::rows(to, from, bytes(rows), columns as usize, direction)
        }
    };
    stream.map_or_else(|| copy.run_blocking(), |stream| copy.submit(stream)).map_err(|_| MAPPING_ERROR)
}

export! { [cublasSetVector: HOST_TO_DEVICE, cublasGetVector: DEVICE_TO_HOST] as direction,
    (n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32) {
    copy([1, n, size], [(from, from_step), (to, to_step)], direction, None)
}}

export! { [cublasSetVectorAsync: HOST_TO_DEVICE, cublasGetVectorAsync: DEVICE_TO_HOST] as direction,
    (n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32, stream: Handle) {
    copy([1, n, size], [(from, from_step), (to, to_step)], direction, Some(stream))
}}

export! { [cublasSetMatrix: HOST_TO_DEVICE, cublasGetMatrix: DEVICE_TO_HOST] as direction,
    (rows: i32, columns: i32, size: i32, from: Address, from_pitch: i32, to: Address, to_pitch: i32) {
    valid(columns >= 0)?;
    copy([rows, columns, size], [(from, from_pitch), (to, to_pitch)], direction, None)
}}

export! { [cublasSetMatrixAsync: HOST_TO_DEVICE, cublasGetMatrixAsync: DEVICE_TO_HOST] as direction,
    (rows: i32, columns: i32, size: i32, from: Address, from_pitch: i32, to: Address, to_pitch: i32,
     stream: Handle) {
    valid(columns >= 0)?;
    copy([rows, columns, size], [(from, from_pitch), (to, to_pitch)], direction, Some(stream))
}}
