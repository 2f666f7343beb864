//! Has the driver encode the descriptions of tensors that Hopper's copy engine reads.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::transmute;

use anywarp_ir::hopper::{TensorMap, Windows};

use super::context::Context;
use super::driver::{SUCCESS, Status};
use crate::backend::library::Library;
use crate::{Error, Result};

// Values of the `CUtensorMap` enums.
const NOT_INTERLEAVED: c_uint = 0;
const SWIZZLE_128_BYTES: c_uint = 3;
const FETCH_256_BYTES: c_uint = 3;
const ZEROS_OUTSIDE: c_uint = 0;

/// CUDA 12.0 has the encoders, but its assembler lets none of attention's products overlap.
const LEAST_DRIVER: c_int = 12_020;
/// Drivers up to this version set a bit that is wrong for small tensors. NVIDIA's CUTLASS clears it too.
const LAST_FAULTY_DRIVER: c_int = 13_010;
const SMALL_TENSOR_BYTES: u64 = 128 << 10;
const WRONG_BIT: usize = 64 + 21;

#[repr(C, align(128))]
struct Encoded([u8; TensorMap::BYTES]);

macro_rules! encoder {
    ($($of_box:ty),*) => {
        unsafe extern "C" fn(
            *mut Encoded, c_uint, u32, u64, *const u64, *const u64, $($of_box,)* *const u32, c_uint, c_uint, c_uint, c_uint,
        ) -> Status
    };
}
type EncodeTiled = encoder!(*const u32);
type EncodeWindows = encoder!(*const c_int, *const c_int, u32, u32);
type GetVersion = unsafe extern "C" fn(*mut c_int) -> Status;

pub struct Encoders {
    tiled: EncodeTiled,
    windows: EncodeWindows,
    is_faulty: bool,
}

impl Encoders {
    pub fn find(library: &Library) -> Option<Encoders> {
        let symbol = |name| library.symbol(name).map(|symbol| symbol.as_ptr());
        let mut version = 0;
        // SAFETY: these names keep their signatures, and the version can be asked for before `cuInit`.
        unsafe {
            let has_version =
                transmute::<*mut c_void, GetVersion>(symbol("cuDriverGetVersion")?)(&mut version) == SUCCESS;
            (has_version && version >= LEAST_DRIVER).then_some(Encoders {
                tiled: transmute::<*mut c_void, EncodeTiled>(symbol("cuTensorMapEncodeTiled")?),
                windows: transmute::<*mut c_void, EncodeWindows>(symbol("cuTensorMapEncodeIm2col")?),
                is_faulty: version <= LAST_FAULTY_DRIVER,
            })
        }
    }
}

pub fn encode(context: &Context, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
    let TensorMap { address, element_bytes, rank, sizes, strides, box_sizes, is_swizzled, windows } = *map;
    let encoders = context.enter()?.tensor_maps.as_ref().filter(|_| rank <= sizes.len());
    let encoders =
        encoders.ok_or_else(|| Error::Unsupported(format!("NVIDIA's driver cannot encode {map:?}")))?;
    let mut encoded = Encoded([0; TensorMap::BYTES]);
    // The first types are the unsigned integers of 1, 2 and 4 bytes.
    let (element, swizzle) = (element_bytes.ilog2(), if is_swizzled { SWIZZLE_128_BYTES } else { 0 });
    let steps = windows.map_or([1; 4], |Windows { steps: [x, y], .. }| [1, x, y, 1]);
    macro_rules! encode {
        ($encoder:ident, $($of_box:expr),*) => {
            (encoders.$encoder)(
                &mut encoded, element, rank as u32, address, sizes.as_ptr(), strides[1..].as_ptr(), $($of_box,)*
                steps.as_ptr(), NOT_INTERLEAVED, swizzle, FETCH_256_BYTES, ZEROS_OUTSIDE,
            )
        };
    }
    // SAFETY: each array has as many numbers as the rank calls for, and the driver checks their values.
    let status = unsafe {
        match &windows {
            None => encode!(tiled, box_sizes.as_ptr()),
            Some(it) => encode!(windows, it.first.as_ptr(), it.last.as_ptr(), box_sizes[0], box_sizes[1]),
        }
    };
    context.result("cuTensorMapEncode", status)?;
    let span = (0..rank).map(|axis| (sizes[axis] - 1) * strides[axis]).sum::<u64>() + strides[0];
    if encoders.is_faulty && span < SMALL_TENSOR_BYTES {
        encoded.0[WRONG_BIT / 8] &= !(1 << (WRONG_BIT % 8));
    }
    Ok(encoded.0)
}
