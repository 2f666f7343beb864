//! Seeded tensors inside poisoned storage, and the comparison with a reference.

use anywarp_core::{DType, Device, Numeric, Storage, Stream, bf16, f16};
use anywarp_ops::Tensor;

pub const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];
/// What integer storage holds outside a view, and in an output before it is written. Floats hold NaN.
const INTEGER_POISON: f64 = 113.0;

pub struct Case {
    pub stream: Stream,
    pub rng: fastrand::Rng,
}

/// Runs `test` on each device, with the same random numbers. `ANYWARP_TEST_SEED` chooses others.
pub fn on_each_device(test: impl Fn(&mut Case)) {
    let seed = std::env::var("ANYWARP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    for name in std::env::var("ANYWARP_TEST_DEVICES").unwrap_or("cpu".into()).split(',') {
        println!("on {name}");
        test(&mut Case {
            stream: Stream::new(name.parse().unwrap()).unwrap(),
            rng: fastrand::Rng::with_seed(seed),
        });
    }
}

/// How a view lies in its storage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Contiguous and aligned.
    Dense,
    /// Contiguous, at an odd offset.
    Offset,
    /// At an odd offset, with a gap after each row.
    Padded,
    /// As `Padded`, with the last two axes' strides swapped.
    Transposed,
    /// As `Dense`, but the second axis varies fastest.
    ChannelsLast,
}

pub struct Operand {
    pub tensor: Tensor,
    /// What it held at first, in its type's precision, the last axis varying fastest.
    pub values: Vec<f64>,
    places: Vec<usize>,
    download: Box<dyn Fn() -> Vec<f64>>,
}

impl Case {
    pub fn device(&self) -> Device {
        self.stream.device()
    }

    /// A GPU that the CPU imitates, where each new kernel takes long to compile, and large shapes long to run.
    pub fn is_software_gpu(&self) -> bool {
        self.device() != Device::CPU && self.device().capabilities().unwrap().is_software
    }

    pub fn is_real_gpu(&self) -> bool {
        self.device() != Device::CPU && !self.is_software_gpu()
    }

    /// The variants that this device tries: all, but that in a brief run the three software GPUs take a third each.
    /// A run is brief unless `ANYWARP_TEST_THOROUGH` is set.
    pub fn share<T>(&self, variants: impl IntoIterator<Item = T>) -> Vec<T> {
        if !self.is_software_gpu() || std::env::var_os("ANYWARP_TEST_THOROUGH").is_some() {
            return variants.into_iter().collect();
        }
        let turn = match self.device() {
            Device::MetalSim(_) => 0,
            Device::Vulkan(_) => 1,
            _ => 2,
        };
        variants.into_iter().skip(turn).step_by(3).collect()
    }

    /// Floats are uniform in (-1, 1), and integers in -100..100.
    pub fn random(&mut self, dtype: DType, shape: &[usize], layout: Layout) -> Operand {
        let scale = if dtype.is_float() { 1.0 } else { 100.0 };
        let values: Vec<f64> =
            (0..shape.iter().product()).map(|_| (2.0 * self.rng.f64() - 1.0) * scale).collect();
        self.with_values(dtype, shape, layout, &values)
    }

    pub fn poisoned(&mut self, dtype: DType, shape: &[usize], layout: Layout) -> Operand {
        self.with_values(dtype, shape, layout, &vec![poison(dtype); shape.iter().product()])
    }

    pub fn with_values(&mut self, dtype: DType, shape: &[usize], layout: Layout, values: &[f64]) -> Operand {
        match dtype {
            DType::F16 => self.place::<f16>(shape, layout, values),
            DType::BF16 => self.place::<bf16>(shape, layout, values),
            DType::F32 => self.place::<f32>(shape, layout, values),
            DType::F64 => self.place::<f64>(shape, layout, values),
            DType::I8 => self.place::<i8>(shape, layout, values),
            DType::I16 => self.place::<i16>(shape, layout, values),
            DType::I32 => self.place::<i32>(shape, layout, values),
            DType::I64 => self.place::<i64>(shape, layout, values),
            DType::U8 => self.place::<u8>(shape, layout, values),
            DType::U32 => self.place::<u32>(shape, layout, values),
            DType::U64 => self.place::<u64>(shape, layout, values),
            other => panic!("no test tensors of {other}"),
        }
    }

    fn place<T: Numeric>(&mut self, shape: &[usize], layout: Layout, values: &[f64]) -> Operand {
        let offset = if matches!(layout, Layout::Dense | Layout::ChannelsLast) {
            64
        } else {
            1 + 2 * self.rng.usize(..4)
        };
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if layout == Layout::Transposed && shape.len() > 1 {
            order.swap(0, 1);
        } else if layout == Layout::ChannelsLast && shape.len() > 2 {
            order[..shape.len() - 1].rotate_right(1);
        }
        let (mut strides, mut reach) = (vec![0; shape.len()], 1);
        for (rank, &axis) in order.iter().enumerate() {
            let has_gap = rank == 0 && matches!(layout, Layout::Padded | Layout::Transposed);
            strides[axis] = reach;
            reach = reach * shape[axis] + if has_gap { self.rng.usize(1..6) } else { 0 };
        }
        let place = |mut index: usize| {
            (0..shape.len()).rev().fold(offset, |place, axis| {
                let coordinate = index % shape[axis];
                index /= shape[axis];
                place + coordinate * strides[axis]
            })
        };
        let places: Vec<usize> = (0..values.len()).map(place).collect();
        let mut host = vec![T::from_f64(poison(T::DTYPE)); offset + reach + 64];
        places.iter().zip(values).for_each(|(&place, &value)| host[place] = T::from_f64(value));
        let storage = Storage::from_slice(&host, self.device()).unwrap();
        Operand {
            tensor: Tensor::strided(&storage.slice(offset..).unwrap(), shape, &strides).unwrap(),
            values: places.iter().map(|&place| host[place].to_f64()).collect(),
            places,
            download: Box::new(move || storage.to_vec().unwrap().into_iter().map(T::to_f64).collect()),
        }
    }
}

fn poison(dtype: DType) -> f64 {
    if dtype.is_float() { f64::NAN } else { INTEGER_POISON }
}

impl Operand {
    /// What it holds now. Nothing around it may have been written.
    #[track_caller]
    pub fn read(&self) -> Vec<f64> {
        let (mut all, poison) = ((self.download)(), poison(self.tensor.dtype()));
        let values = self.places.iter().map(|&place| std::mem::replace(&mut all[place], poison)).collect();
        let stray = all.iter().position(|&value| value != poison && !(value.is_nan() && poison.is_nan()));
        assert_eq!(stray, None, "a write outside {:?}", self.tensor);
        values
    }

    /// Checks the relative RMS error against the bound for the tensor's type.
    #[track_caller]
    pub fn assert_close(&self, reference: &[f64], what: &str) {
        self.assert_within(reference, bound(self.tensor.dtype()), what);
    }

    /// As [`Operand::assert_close`], with the wider bound of f16 in a backward pass.
    #[track_caller]
    pub fn assert_gradient(&self, reference: &[f64], what: &str) {
        let dtype = self.tensor.dtype();
        self.assert_within(reference, if dtype == DType::F16 { 3e-3 } else { bound(dtype) }, what);
    }

    #[track_caller]
    pub fn assert_within(&self, reference: &[f64], bound: f64, what: &str) {
        let values = self.read();
        assert_eq!(values.len(), reference.len(), "{what}");
        let squares =
            |terms: &mut dyn Iterator<Item = f64>| terms.map(|term| term * term).sum::<f64>().sqrt();
        let error = squares(&mut values.iter().zip(reference).filter(|(a, b)| a != b).map(|(a, b)| a - b));
        let size = squares(&mut reference.iter().copied().filter(|value| value.is_finite()));
        assert!(error <= bound * size, "{what}: relative error {:e} in {:?}", error / size, self.tensor);
    }
}

fn bound(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-13,
        DType::F32 => 1e-5,
        DType::F16 => 1e-3,
        DType::BF16 => 5e-3,
        _ => 0.0,
    }
}

/// Runs the tests that match `filter` on the CPU, in a new process, as these settings are read once in each.
#[cfg(all(unix, target_arch = "x86_64"))]
pub fn run_again(filter: &str, isa: anywarp_core::toolchain::Isa, threads: usize) {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .arg(filter)
        .envs([("ANYWARP_TEST_DEVICES", "cpu"), ("ANYWARP_CPU_ISA", isa.name())])
        .env("ANYWARP_CPU_THREADS", threads.to_string())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let has_passed = output.status.success() && !report.contains(" 0 passed");
    assert!(has_passed, "{isa:?} on {threads} threads: {}\n{report}", output.status);
}
