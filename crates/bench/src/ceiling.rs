//! The most that a device can do, as measured.

use std::collections::HashMap;

use anywarp_core::{DType, Result, Storage, Stream};
use anywarp_ops::{Tensor, copy, fill, peak};

use crate::case::{Case, Scale};
use crate::timing::{median, seconds_per_call};

/// The bytes read and written in a second, by a copy that is too large for the caches.
pub fn copy_bandwidth(stream: &Stream) -> Result<f64> {
    let device = stream.device();
    let most = if Scale::of(device)? == Scale::Software { 1 << 20 } else { 1 << 27 };
    let count = (device.memory()?.free / 32).min(most);
    let from = Storage::<f32>::zeros(count, device)?;
    let to = Storage::<f32>::zeros(count, device)?;
    let tensors = [Tensor::new(&from, &[count])?, Tensor::new(&to, &[count])?];
    fill(stream, 1.0, &tensors[0])?;
    let ours = median(seconds_per_call(stream, || copy(stream, &tensors[0], &tensors[1]).map(drop))?);
    let drivers = median(seconds_per_call(stream, || to.copy_from(&from))?);
    Ok(8.0 * count as f64 / ours.min(drivers))
}

pub struct Ceilings {
    stream: Stream,
    pub bandwidth: f64,
    operations_per_second: HashMap<DType, f64>,
}

impl Ceilings {
    pub fn new(stream: &Stream) -> Result<Ceilings> {
        Ok(Ceilings {
            stream: stream.clone(),
            bandwidth: copy_bandwidth(stream)?,
            operations_per_second: HashMap::new(),
        })
    }

    /// The time of the case's arithmetic or of its bytes, whichever is longer.
    pub fn least_seconds(&mut self, case: &Case) -> Result<f64> {
        let arithmetic =
            if case.operations == 0.0 { 0.0 } else { case.operations / self.peak(case.dtype)? };
        Ok(arithmetic.max(case.bytes / self.bandwidth))
    }

    fn peak(&mut self, dtype: DType) -> Result<f64> {
        if let Some(&rate) = self.operations_per_second.get(&dtype) {
            return Ok(rate);
        }
        let operations = peak::multiply(&self.stream, dtype)?;
        let times = seconds_per_call(&self.stream, || peak::multiply(&self.stream, dtype).map(drop))?;
        let rate = operations / times.into_iter().fold(f64::MAX, f64::min);
        self.operations_per_second.insert(dtype, rate);
        Ok(rate)
    }
}
