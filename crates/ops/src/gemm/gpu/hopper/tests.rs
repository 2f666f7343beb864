use anywarp_core::DType::{self, BF16, F16, F32, I8, I32};
use anywarp_core::{Device, Stream};
use anywarp_ir::hopper::Plain;

use super::Tiling;
use crate::check::Check;
use crate::gemm::Problem;
use crate::gemm::gpu::tiling;
use crate::gpu::features;
use crate::hopper::testing::{Bench, failure_without, use_whole_gpu};
use crate::{Activation, Gemm, Tensor};

#[derive(Clone, Copy, Debug)]
struct Trial {
    /// Of the factors, and of C.
    types: [DType; 2],
    size: [usize; 3],
    /// Of A, and of B and C.
    batches: [usize; 2],
    is_transposed: [bool; 2],
    /// After each row of C.
    gap: usize,
    is_fused: bool,
}

impl Trial {
    fn new(dtype: DType, size: [usize; 3], is_transposed: [bool; 2]) -> Trial {
        let types = [dtype, if dtype == I8 { I32 } else { dtype }];
        Trial { types, size, batches: [1, 1], is_transposed, gap: 0, is_fused: false }
    }

    /// `index` counts Hopper's tilings.
    fn check(self, index: usize) {
        let (mut bench, [m, n, k], [dtype, sums]) = (Bench::new(), self.size, self.types);
        let magnitude = if dtype == I8 { 100.0 } else { 1.0 };
        let [a, b] = [(0, [m, k]), (1, [k, n])].map(|(factor, [rows, columns])| {
            let order = if self.is_transposed[factor] { [0, 2, 1] } else { [0, 1, 2] };
            bench.tensor(dtype, (&[self.batches[factor], rows, columns], &order, 16), magnitude)
        });
        let held = if self.is_fused { magnitude } else { 0.0 };
        let c = bench.tensor(sums, (&[self.batches[1], m, n], &[0, 1, 2], self.gap), held);
        let bias = bench.tensor(sums, (&[n], &[0], 0), magnitude);
        let gemm = |side: usize| match self.is_fused {
            true => {
                let activation = if dtype == I8 { Activation::Relu } else { Activation::Silu };
                Gemm::new().alpha(-2.0).beta(3.0).bias(&bias.tensors[side]).activation(activation)
            }
            false => Gemm::new(),
        };
        let tiling = tiling::Tiling::all(&features(bench.device()).unwrap(), dtype, true).len() + index;
        let what = format!("{}: {self:?}", Tiling::all(dtype)[index]);
        bench.run(&what, |stream, side| {
            gemm(side).tiling(tiling).run(stream, &a.tensors[side], &b.tensors[side], &c.tensors[side])
        });
        c.assert_agree(&what);
    }
}

const LAYOUTS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// Tiles are ragged on all sides, each block has several, and the ring goes round within one.
#[test]
fn every_tiling_on_matrix_units() {
    for index in 0..Tiling::all(F16).len() {
        Trial::new(F16, [264, 520, 328], LAYOUTS[index % 4]).check(index);
        Trial::new(BF16, [136, 264, 72], LAYOUTS[3 - index % 4]).check(index);
    }
}

#[test]
fn every_tiling_in_lanes() {
    for index in 0..Tiling::all(F32).len() {
        Trial::new(F32, [132, 68, 36], LAYOUTS[index]).check(index);
        Trial::new(F32, [12, 260, 20], LAYOUTS[3 - index]).check(index);
    }
    Trial { is_fused: true, gap: 1, ..Trial::new(F32, [9, 8, 600], LAYOUTS[0]) }.check(1);
}

#[test]
fn integers_are_exact() {
    for index in [0, 3, 5, 6] {
        Trial { is_fused: index == 3, ..Trial::new(I8, [200, 300, 400], LAYOUTS[1]) }.check(index);
    }
}

#[test]
fn epilogues_with_and_without_the_copy_engine() {
    let trial = Trial { is_fused: true, ..Trial::new(F16, [70, 136, 80], LAYOUTS[0]) };
    for (index, sums, gap) in [(0, F16, 8), (4, F32, 4), (1, F16, 1), (7, F32, 3)] {
        Trial { types: [F16, sums], gap, ..trial }.check(index);
    }
}

#[test]
fn batches_may_share_a_factor() {
    for (index, batches) in [(3, [3, 3]), (6, [1, 5])] {
        Trial { batches, ..Trial::new(F16, [40, 72, 136], LAYOUTS[index % 4]) }.check(index);
    }
}

#[test]
fn blocks_share_a_long_k() {
    for index in [6, 7] {
        let size = [40, 56, 4136];
        assert_eq!(Tiling::all(F16)[index].plan(&problem(size), 2, size[2]).splits, 2);
        Trial { is_fused: true, ..Trial::new(F16, size, LAYOUTS[0]) }.check(index);
    }
}

#[test]
fn factors_that_are_copied_into_chunks() {
    Trial::new(F16, [259, 257, 67], LAYOUTS[0]).check(0);
}

#[test]
fn a_product_too_small_to_tune_gets_the_best_guess() {
    let mut bench = Bench::new();
    let [a, b, c] = [([64, 512], 1.0), ([512, 2048], 1.0), ([64, 2048], 0.0)]
        .map(|(shape, magnitude)| bench.tensor(F16, (&shape, &[0, 1], 0), magnitude));
    bench.run("2^26", |stream, side| {
        Gemm::new().run(stream, &a.tensors[side], &b.tensors[side], &c.tensors[side])
    });
    c.assert_agree("2^26");
}

#[test]
fn the_simulator_misses_no_missing_synchronisation() {
    let (paired, in_turns) = (0, 4);
    for (op, index, cause) in [
        (Plain::Await, paired, "races|before it is written|more arrivals"),
        (Plain::Expect, paired, "wait for each other"),
        (Plain::ArriveIn, paired, "wait for each other"),
        (Plain::FenceShared, paired, "has no fence"),
        (Plain::AwaitStores, paired, "races"),
        (Plain::FenceProducts, paired, "after the last fence"),
        (Plain::AwaitProducts, paired, "races|while a product has it"),
        (Plain::ReleaseRegisters, paired, "wait for each other"),
        (Plain::Meet, in_turns, "races|before it is written|twice"),
        (Plain::Pass, in_turns, "wait for each other"),
    ] {
        let failure = failure_without(op, || Trial::new(F16, [136, 264, 456], LAYOUTS[0]).check(index));
        assert!(cause.split('|').any(|words| failure.contains(words)), "without {op}: {failure}");
    }
}

#[test]
#[ignore = "too slow without an H100 or H200"]
fn every_multiprocessor_takes_several_tiles() {
    use_whole_gpu();
    (0..Tiling::all(F16).len()).for_each(|index| Trial::new(F16, [2312, 4104, 136], LAYOUTS[0]).check(index));
}

/// In f16, with only its sizes right.
fn problem([m, n, k]: [usize; 3]) -> Problem {
    let [one, c] = [(); 2].map(|_| Tensor::uninitialized(F16, &[1, 1], Device::CPU).unwrap());
    let stream = Stream::new(Device::CPU).unwrap();
    Problem { m, n, k, ..Gemm::new().checked(Check::new("gemm", &stream), &one, &one, &c).unwrap() }
}

#[test]
fn the_first_guess_keeps_an_h100_busy() {
    const PROCESSORS: usize = 132;
    let large = [[4096, 11_008, 4096], [200_704, 128, 1152], [256, 256, 65_536]];
    for size @ [m, n, k] in [1024, 2048, 3072, 4096].map(|side| [side; 3]).into_iter().chain(large) {
        let plans =
            Tiling::all(F16).iter().map(|tiling| (tiling, tiling.plan(&problem(size), PROCESSORS, k)));
        let (best, plan) = plans.min_by_key(|it| it.1.cycles as u64).unwrap();
        let rounds = (plan.tiles * best.blocks_together()).div_ceil(plan.blocks);
        let room = rounds * PROCESSORS * best.block[0] * best.block[1] * plan.steps[1] * 64;
        assert!(10 * m * n * k >= 9 * room, "{m}x{n}x{k} gets {best}");
    }
}
