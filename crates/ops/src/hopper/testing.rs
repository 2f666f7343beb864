//! Runs the kernels' tests on the GPU that `ANYWARP_TEST_DEVICES` names, or else on the simulator.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::panic::{UnwindSafe, catch_unwind};
use std::process::Command;

use anywarp_core::{DType, Device, Error, Numeric, Result, Storage, Stream, bf16, f16, raw};
use anywarp_hopper_sim::Launch;
use anywarp_ir::hopper::{HopperOp, Plain, TensorMap};
use anywarp_ir::{Module, Op, Stmt};

use crate::gpu::{Argument, Kernel, bytes, module, pack};
use crate::{Path, PathKind, Tensor};

/// So few that small problems give each block several tiles.
const PROCESSORS: usize = 2;
const POISON: f64 = 113.0;

thread_local! {
    static IS_UNDER_TEST: Cell<bool> = const { Cell::new(false) };
    static USES_WHOLE_GPU: Cell<bool> = const { Cell::new(false) };
    static DROPPED: Cell<Option<Plain>> = const { Cell::new(None) };
}

/// Whether the CPU now stands for a Hopper GPU. It runs the portable kernels' PTX, and simulates the others.
pub fn is_simulated(stream: &Stream) -> bool {
    IS_UNDER_TEST.get() && stream.device() == Device::CPU
}

pub fn processors() -> Option<usize> {
    (!USES_WHOLE_GPU.get()).then_some(PROCESSORS)
}

/// The thread's tests get as many blocks as users do.
pub fn use_whole_gpu() {
    USES_WHOLE_GPU.set(true);
}

pub fn simulate<K: Kernel>(kernel: &K, blocks: usize, arguments: &[Argument<'_>]) -> Result<()> {
    let (mut module, shared_bytes) = module(kernel, 0);
    let mut maps = Vec::new();
    let params = &pack::<K>(arguments, |offset, map| {
        maps.push((offset, *map));
        Ok([0; TensorMap::BYTES])
    })?;
    match DROPPED.get().map(|op| Op::Hopper(HopperOp::Plain(op))) {
        None => check_ptx(kernel, &module, params.len()),
        Some(op) => module.functions[0].body.for_each_block_mut(&mut |block| {
            block.stmts.retain(|stmt| !matches!(stmt, Stmt::Inst(inst) if inst.op == op));
        }),
    }
    let tensors = arguments.iter().filter_map(|argument| argument.tensor());
    let memory: Vec<_> = tensors.map(|(tensor, is_written)| (bytes(tensor), is_written)).collect();
    let (kernel, threads) = (&module.functions[0], kernel.threads() as usize);
    let launch =
        Launch { kernel, blocks, threads, shared_bytes, params, maps: &maps, memory: &memory, seed: seed() };
    // SAFETY: the tensors are on the CPU, where all earlier work has ended.
    unsafe { anywarp_hopper_sim::run(&launch) }
        .map_err(|fault| Error::InvalidArgument(format!("{}: {fault}", K::NAME)))
}

/// Why a test fails on the simulator if its kernels lack one kind of instruction.
pub fn failure_without(op: Plain, test: impl FnOnce() + UnwindSafe) -> String {
    DROPPED.set(Some(op));
    let outcome = catch_unwind(test);
    DROPPED.set(None);
    *outcome.expect_err("the test passed").downcast().unwrap()
}

fn seed() -> u64 {
    raw::text_setting("ANYWARP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// Does what the runtime does before the driver sees the PTX. If `ANYWARP_TEST_PTXAS` names NVIDIA's assembler, the
/// kernel must also assemble with no warning, as of products that cannot overlap, and with all its registers.
fn check_ptx<K: Kernel>(kernel: &K, module: &Module, param_bytes: usize) {
    let ptx = anywarp_compiler::back::ptx::emit(module).unwrap();
    let interface = anywarp_compiler::front::ptx::interface(&ptx).unwrap();
    assert_eq!(interface.kernels[0].1.param_bytes() as usize, param_bytes);
    let Some(ptxas) = raw::setting("ANYWARP_TEST_PTXAS") else { return };
    let kept = raw::setting("ANYWARP_DUMP");
    let folder = kept.clone().map_or_else(std::env::temp_dir, Into::into);
    let file = folder.join(format!("{}-{:x}.ptx", K::NAME, RandomState::new().hash_one(0)));
    std::fs::write(&file, anywarp_compiler::back::ptx::link(&ptx).unwrap()).unwrap();
    let output =
        Command::new(ptxas).args(["-arch=sm_90a", "-v", "-o", "/dev/null"]).arg(&file).output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    let least = kernel.least_registers();
    let has_registers = least == 0 || report.contains(&format!("Used {least} registers"));
    let is_clean = !["warning", "Performance Loss", "injected"].iter().any(|word| report.contains(word));
    assert!(output.status.success() && has_registers && is_clean, "{}: {report}", file.display());
    println!(
        "{}: {}",
        file.display(),
        report.lines().find(|line| line.contains("spill")).unwrap_or_default()
    );
    if kept.is_none() {
        std::fs::remove_file(file).unwrap();
    }
}

/// The same numbers on the CPU, whose own path gives the expected results, and on the device under test.
pub struct Bench {
    streams: [Stream; 2],
    rng: fastrand::Rng,
}

pub struct Twins {
    pub tensors: [Tensor; 2],
    /// Of all the storage, with a margin.
    download: Box<dyn Fn(usize) -> Vec<f64>>,
}

impl Bench {
    pub fn new() -> Bench {
        let names =
            raw::text_setting("ANYWARP_TEST_DEVICES").filter(|_| DROPPED.get().is_none()).unwrap_or_default();
        let device = names
            .split(',')
            .find(|name| name.starts_with("cuda"))
            .map_or(Device::CPU, |it| it.parse().unwrap());
        let streams = [Device::CPU, device].map(|device| Stream::new(device).unwrap());
        Bench { streams, rng: fastrand::Rng::with_seed(seed()) }
    }

    pub fn device(&self) -> Device {
        self.streams[1].device()
    }

    /// Runs an operation on each side of the twins. Hopper's kernels must serve the second.
    #[track_caller]
    pub fn run(&self, what: &str, operation: impl Fn(&Stream, usize) -> Result<Path>) -> Path {
        operation(&self.streams[0], 0).expect(what);
        IS_UNDER_TEST.set(true);
        let path = operation(&self.streams[1], 1);
        IS_UNDER_TEST.set(false);
        let path = path.expect(what);
        assert_eq!(path.kind(), PathKind::Hopper, "{what} took `{path}`");
        path
    }

    /// `order` lists the axes from the slowest in memory. Each run of the last is followed by `gap` elements.
    /// Elements are up to `magnitude`, or at 0 are poison, as is all around them.
    pub fn tensor(
        &mut self,
        dtype: DType,
        (shape, order, gap): (&[usize], &[usize], usize),
        magnitude: f64,
    ) -> Twins {
        let (mut strides, mut reach) = (vec![0; shape.len()], 1);
        for (rank, &axis) in order.iter().rev().enumerate() {
            (strides[axis], reach) = (reach, reach * shape[axis] + if rank == 0 { gap } else { 0 });
        }
        let (run, poison) = (shape[order[order.len() - 1]], if dtype.is_float() { f64::NAN } else { POISON });
        let value = |index: usize| match magnitude > 0.0 && index < reach && index % (run + gap) < run {
            true => (2.0 * self.rng.f64() - 1.0) * magnitude,
            false => poison,
        };
        let values: Vec<_> = (0..reach + 256).map(value).collect();
        let place = match dtype {
            DType::F16 => Bench::place::<f16>,
            DType::BF16 => Bench::place::<bf16>,
            DType::I8 => Bench::place::<i8>,
            DType::I32 => Bench::place::<i32>,
            _ => Bench::place::<f32>,
        };
        place(self, &values, shape, &strides)
    }

    fn place<T: Numeric>(&self, values: &[f64], shape: &[usize], strides: &[usize]) -> Twins {
        let values: Vec<_> = values.iter().copied().map(T::from_f64).collect();
        let storages =
            self.streams.each_ref().map(|stream| Storage::from_slice(&values, stream.device()).unwrap());
        Twins {
            tensors: storages.each_ref().map(|storage| Tensor::strided(storage, shape, strides).unwrap()),
            download: Box::new(move |side| {
                storages[side].to_vec().unwrap().into_iter().map(T::to_f64).collect()
            }),
        }
    }
}

impl Twins {
    /// Fills a part with NaN.
    pub fn poison(&self, axis: usize, range: std::ops::Range<usize>) {
        for tensor in &self.tensors {
            let stream = Stream::new(tensor.device()).unwrap();
            crate::fill(&stream, f64::NAN, &tensor.narrow(axis, range.clone()).unwrap()).unwrap();
        }
    }

    /// The relative RMS error is within the suite's bound for the type, and all else is equal.
    #[track_caller]
    pub fn assert_agree(&self, what: &str) {
        let bound = match self.tensors[0].dtype() {
            DType::F16 => 1e-3,
            DType::BF16 => 5e-3,
            DType::F32 => 1e-5,
            _ => 0.0,
        };
        self.assert_within(bound, what);
    }

    /// As [`Twins::assert_agree`], with the suite's wider bound for f16 in a backward pass.
    #[track_caller]
    pub fn assert_gradient(&self, what: &str) {
        if self.tensors[0].dtype() == DType::F16 {
            self.assert_within(3e-3, what)
        } else {
            self.assert_agree(what)
        }
    }

    #[track_caller]
    fn assert_within(&self, bound: f64, what: &str) {
        let (mut error, mut size) = (0.0, 0.0);
        for (index, (expected, found)) in (self.download)(0).into_iter().zip((self.download)(1)).enumerate() {
            if expected.is_finite() && found.is_finite() {
                (error, size) = (error + (found - expected).powi(2), size + expected.powi(2));
            } else {
                let is_same = found == expected || (found.is_nan() && expected.is_nan());
                assert!(is_same, "{what}: {found} is not {expected}, at {index}");
            }
        }
        assert!(error <= bound * bound * size, "{what}: relative error {:e}", (error / size).sqrt());
    }
}
