//! One thing to time, and its tensors.

use anywarp_core::{DType, Device, Numeric, Result, Storage, Stream, bf16, f16};
use anywarp_ops::{Path, Tensor, copy};
use serde::Serialize;

use crate::peer_call::PeerCall;

/// What sizes suit a device.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// A GPU that the CPU imitates.
    Software,
    Cpu,
    Gpu,
}

impl Scale {
    pub fn of(device: Device) -> Result<Scale> {
        Ok(match device {
            Device::Cpu(_) => Scale::Cpu,
            _ if device.capabilities()?.is_software => Scale::Software,
            _ => Scale::Gpu,
        })
    }
}

/// Queues one call.
pub type Run = Box<dyn Fn(&Stream) -> Result<Path>>;
type Prepare = Box<dyn Fn(&mut Inputs) -> Result<Run>>;

pub struct Case {
    pub name: String,
    /// Cases with the same one get a geometric mean.
    pub series: Option<String>,
    pub dtype: DType,
    /// Multiplications and additions, each counted. At 0, the rate is given in bytes.
    pub operations: f64,
    /// The fewest that must be read and written.
    pub bytes: f64,
    pub peers: Vec<PeerCall>,
    pub prepare: Prepare,
}

#[derive(Serialize)]
pub struct Description {
    name: &'static str,
    dtype: &'static str,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

/// Makes tensors of random numbers, as zeros would run at a higher clock rate. The peer makes their like.
pub struct Inputs {
    pub stream: Stream,
    pub described: Vec<Description>,
    rng: fastrand::Rng,
}

impl Inputs {
    pub fn new(stream: &Stream) -> Inputs {
        Inputs { stream: stream.clone(), described: Vec::new(), rng: fastrand::Rng::with_seed(1) }
    }

    pub fn dense(&mut self, name: &'static str, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        self.ordered(name, dtype, shape, &(0..shape.len()).collect::<Vec<_>>())
    }

    /// `order` lists the axes from the slowest in memory to the fastest.
    pub fn ordered(
        &mut self,
        name: &'static str,
        dtype: DType,
        shape: &[usize],
        order: &[usize],
    ) -> Result<Tensor> {
        let (mut strides, mut reach) = (vec![0; shape.len()], 1);
        for &axis in order.iter().rev() {
            (strides[axis], reach) = (reach, reach * shape[axis]);
        }
        let random = match dtype {
            DType::F16 => Inputs::random::<f16>,
            DType::BF16 => Inputs::random::<bf16>,
            DType::F64 => Inputs::random::<f64>,
            DType::I8 => Inputs::random::<i8>,
            DType::I32 => Inputs::random::<i32>,
            _ => Inputs::random::<f32>,
        };
        let tensor = random(self, shape, &strides)?;
        self.describe(name, dtype, shape, strides);
        Ok(tensor)
    }

    /// Has the peers make a tensor.
    pub fn describe(&mut self, name: &'static str, dtype: DType, shape: &[usize], strides: Vec<usize>) {
        self.described.push(Description { name, dtype: dtype.name(), shape: shape.to_vec(), strides });
    }

    fn random<T: Numeric>(&mut self, shape: &[usize], strides: &[usize]) -> Result<Tensor> {
        /// A prime, so that rows differ.
        const PERIOD: usize = 65_521;
        let (count, scale) = (shape.iter().product::<usize>(), if T::DTYPE.is_float() { 1.0 } else { 100.0 });
        let pattern: Vec<T> =
            (0..PERIOD).map(|_| T::from_f64((2.0 * self.rng.f64() - 1.0) * scale)).collect();
        let (device, repeated) = (self.stream.device(), [count.div_ceil(PERIOD), PERIOD]);
        if count <= PERIOD {
            return Tensor::strided(&Storage::from_slice(&pattern[..count], device)?, shape, strides);
        }
        // The device repeats it much sooner than the host could fill and send a gigabyte.
        let pattern = Tensor::strided(&Storage::from_slice(&pattern, device)?, &repeated, &[0, 1])?;
        let storage = Storage::<T>::zeros(repeated[0] * PERIOD, device)?;
        copy(&self.stream, &pattern, &Tensor::new(&storage, &repeated)?)?;
        Tensor::strided(&storage, shape, strides)
    }
}
