//! Products of what is already in shared memory, whose rate is the [ceiling](crate::peak) on Hopper.

use anywarp_core::DType;
use anywarp_ir::Type;
use anywarp_ir::hopper::Plain;

use super::panel::ALIGN;
use super::{Operand, Panel, ROW_BYTES, Sums};
use crate::gpu::{Kernel, KernelBuilder};

/// Of a warpgroup's product.
const SIZE: [usize; 2] = [64, 256];
/// In f16.
const ONES: usize = 0x3c00_3c00;

/// Its arguments are a word for each thread, and the rounds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Peak(pub DType);

impl Peak {
    /// In a round, for each thread.
    pub fn multiplications(&self) -> usize {
        SIZE[0] * SIZE[1] * ROW_BYTES / self.0.size() / 128
    }
}

impl Kernel for Peak {
    const NAME: &'static str = "peak_hopper";

    fn threads(&self) -> u32 {
        256
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (output, rounds) = (kernel.pointer("sums", Type::I32), kernel.scalar("rounds", Type::I32));
        let (start, threads) = (kernel.aligned_shared(SIZE[1] * ROW_BYTES, ALIGN), i64::from(self.threads()));
        kernel.for_(kernel.thread(), kernel.i32(SIZE[1] * ROW_BYTES / 4), threads, |index| {
            start.cast(Type::I32).at(index).store(kernel.i32(ONES));
        });
        kernel.hopper(Plain::FenceShared, &[]);
        kernel.barrier();
        let (sums, factor) =
            (Sums::zeros(kernel, self.0, SIZE[1]), Operand::Rows(Panel { start, rows: SIZE[1] }));
        kernel.for_(kernel.i32(0), rounds, 1, |_| {
            kernel.start_products(|| sums.multiply([&factor; 2], ROW_BYTES, kernel.bool(true)));
            kernel.await_products(1);
        });
        kernel.await_products(0);
        output
            .at(kernel.block_index()[0] * threads + kernel.thread())
            .store(sums.get()[0][0].cast(Type::I32));
    }
}

#[cfg(test)]
mod tests {
    use anywarp_core::DType::{F16, I32};

    use super::Peak;
    use crate::gpu::Argument;
    use crate::hopper::testing::Bench;
    use crate::{Path, PathKind, fill};

    #[test]
    fn it_makes_the_multiplications_that_it_counts() {
        const ROUNDS: usize = 3;
        let mut bench = Bench::new();
        let (sums, sums_of_a_thread) = (bench.tensor(I32, (&[256], &[0], 0), 0.0), 128);
        bench.run("the peak", |stream, side| {
            let sums = &sums.tensors[side];
            if side == 0 {
                return fill(stream, (ROUNDS * Peak(F16).multiplications() / sums_of_a_thread) as f64, sums);
            }
            crate::hopper::launch(stream, &Peak(F16), 1, &[Argument::Write(sums), Argument::I32(ROUNDS)])?;
            Ok(Path::new(PathKind::Hopper, "peak"))
        });
        sums.assert_agree("the peak");
    }
}
