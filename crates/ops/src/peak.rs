//! Multiplications that touch no memory, whose rate is the ceiling in `anywarp bench`.

use std::hint::black_box;

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Op, Role, Tile, Type};

use crate::cpu::simd::{Floats, with_floats};
use crate::gemm::gpu::tiling::tile_for;
use crate::gpu::words::{multiply_add, sum_type};
use crate::gpu::{Argument, Kernel, KernelBuilder, features, ir_type, launch, multiprocessors};
use crate::{Tensor, cpu, hopper};

/// Independent sums, enough to hide each multiplication's latency.
const CHAINS: usize = 12;
const THREADS: usize = 256;

/// Queues work on the units that multiply `dtype`, which on a CPU are those for f32. It returns the
/// number of multiplications and additions.
pub fn multiply(stream: &Stream, dtype: DType) -> Result<f64> {
    let (device, processors) = (stream.device(), multiprocessors(stream)?);
    if cpu::serves(stream) {
        return Ok(with_floats!(V => on_cpu::<V>(8 * processors)));
    }
    let (blocks, rounds) = (4 * processors, if device.capabilities()?.is_software { 4 } else { 1024 });
    let sums = Tensor::uninitialized(DType::F64, &[blocks * THREADS], device)?;
    let arguments = [Argument::Write(&sums), Argument::I32(rounds)];
    if matches!(dtype, DType::F16 | DType::BF16 | DType::I8) && hopper::serves(stream)? {
        let kernel = hopper::Peak(dtype);
        hopper::launch(stream, &kernel, blocks, &arguments)?;
        return Ok(2.0 * (blocks * THREADS * rounds) as f64 * kernel.multiplications() as f64);
    }
    let kernel = Peak { dtype, tile: tile_for(&features(device)?, dtype) };
    launch(stream, &kernel, [blocks, 1, 1], &arguments)?;
    let per_thread = kernel.tile.map_or(4, |tile| tile.size().iter().product::<usize>() / 32);
    Ok(2.0 * (blocks * THREADS) as f64 * (rounds * CHAINS * per_thread) as f64)
}

fn on_cpu<V: Floats>(tasks: usize) -> f64 {
    const ROUNDS: usize = 20_000;
    // SAFETY: the processor has these vectors.
    let task = |_| unsafe {
        V::enable(
            #[inline(always)]
            || {
                let (factor, mut sums) = (V::splat(black_box(0.7)), black_box([V::splat(1.0); CHAINS]));
                for _ in 0..ROUNDS {
                    for sum in &mut sums {
                        *sum = factor.mul_add(factor, *sum);
                    }
                }
                black_box(sums.map(|sum| sum));
            },
        )
    };
    cpu::parallel(tasks, 2.0 * ROUNDS as f32, |tasks, _| tasks.for_each(task));
    2.0 * (tasks * ROUNDS * CHAINS * V::LANES) as f64
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Peak {
    dtype: DType,
    tile: Option<Tile>,
}

impl Kernel for Peak {
    const NAME: &'static str = "peak";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let ty = sum_type(ir_type(self.dtype));
        let (output, rounds) =
            (kernel.tensor("sums", self.dtype).cast(ty), kernel.scalar("rounds", Type::I32));
        // Small numbers in every float type, which differ between lanes.
        let factor = |ty: Type| match ty {
            Type::I32 => ((kernel.thread() * 0x0123_4567) & 0x03ff_03ff) | 0x2000_2000,
            _ => kernel.thread().cast(ty) * 1e-3,
        };
        let types = self.tile.map_or(vec![ty; 4], |tile| tile.value_types(Role::Accumulator));
        let start = |index| kernel.var((rounds + index as i64).cast(ty));
        let sums: Vec<_> = (0..CHAINS * types.len()).map(start).collect();
        let roles = self.tile.iter().flat_map(|tile| [Role::A, Role::B].map(|role| tile.value_types(role)));
        let (factors, scalar) = (roles.flatten().map(factor).collect::<Vec<_>>(), factor(ty));
        kernel.for_(kernel.i32(0), rounds, 1, |_| {
            for chain in sums.chunks(types.len()) {
                let before: Vec<_> = chain.iter().map(|&var| kernel.get(var)).collect();
                let after = match self.tile {
                    Some(tile) => {
                        let args = [&factors[..], &before, &[kernel.int(Type::I32, -1)]].concat();
                        kernel.inst(Op::TileMultiply(tile), &args, &types)
                    }
                    None => before.iter().map(|&sum| multiply_add(sum, scalar, scalar)).collect(),
                };
                chain.iter().zip(after).for_each(|(&var, sum)| kernel.set(var, sum));
            }
        });
        let total = sums[1..].iter().fold(kernel.get(sums[0]), |total, &var| total + kernel.get(var));
        output.at(kernel.block_index()[0] * THREADS as i64 + kernel.thread()).store(total);
    }
}
