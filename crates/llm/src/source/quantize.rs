//! Quantizes a matrix as it loads, some rows at a time, so that its floats are never all in memory.

use std::sync::Arc;

use anywarp_core::{DefaultAllocator, Device, Storage, Stream};
use anywarp_gguf::TensorInfo;
use anywarp_ops::{Tensor, WeightFormat, Weights};

use crate::{Error, Result};

const ELEMENTS_AT_ONCE: usize = 1 << 19;

/// `None` if the matrix is quantized already, or its rows fill no whole blocks. The CPU does the work, so
/// that every device gets the same bytes and no GPU has to hold the floats.
pub fn load(tensor: &TensorInfo, format: WeightFormat, device: Device) -> Result<Option<Weights>> {
    let (stored, columns) = (tensor.weight_format()?, tensor.dimensions().first().copied().unwrap_or(1));
    let Some(row_bytes) = format.bytes(1, columns).filter(|_| stored.block_elements() == 1) else {
        return Ok(None);
    };
    let (rows, step) = (tensor.elements() / columns, ELEMENTS_AT_ONCE.div_ceil(columns));
    let stream = Stream::default_for(Device::CPU)?;
    // The pool would round the size up.
    let quantized = Storage::<u8>::zeros_in(rows * row_bytes, Arc::new(DefaultAllocator::new(Device::CPU)))?;
    let floats = Storage::<f32>::zeros(step.min(rows) * columns, Device::CPU)?;
    for first in (0..rows).step_by(step) {
        let (count, stored_row) = (step.min(rows - first), columns * stored.block_bytes());
        let part = tensor.read_once(first * stored_row..(first + count) * stored_row, |bytes| {
            Weights::from_bytes(bytes, stored, count, columns, Device::CPU)
        })?;
        let matrix = Tensor::new(&floats, &[count, columns])?;
        part.dequantize(&stream, &matrix)?;
        // Quantizing would turn a NaN into a number that looks sound.
        if !floats.read()?[..count * columns].iter().fold(true, |all, it| all & it.is_finite()) {
            let reason = format!("tensor `{}` has a value that is not finite", tensor.name());
            return Err(Error::invalid(tensor.path(), reason));
        }
        anywarp_ops::quantize(&stream, &matrix, format, &quantized.slice(first * row_bytes..)?)?;
    }
    Ok(Some(match device {
        Device::Cpu(_) => Weights::new(&quantized, format, rows, columns)?,
        _ => Weights::from_bytes(&quantized.read()?, format, rows, columns, device)?,
    }))
}
