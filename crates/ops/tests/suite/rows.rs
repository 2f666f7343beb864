//! What the tests of the operations along rows share.

use anywarp_core::DType::{self, BF16, F16, F32};
use anywarp_core::{Error, Result, TensorProblem};
use anywarp_ops::Path;

use crate::harness::{Case, FLOATS, Layout};

pub const LAYOUTS: [Layout; 4] = [Layout::Dense, Layout::Offset, Layout::Padded, Layout::Transposed];

type Problem = (DType, Vec<usize>, Layout);

/// The first four take each of a GPU's paths.
pub fn problems(case: &mut Case) -> Vec<(usize, Problem)> {
    let mut problems = vec![
        (F16, vec![70, 520], Layout::Dense),
        (F32, vec![2, 3, 37], Layout::Transposed),
        (BF16, vec![2, 8200], Layout::Dense),
        (F16, vec![3, 4099], Layout::Padded),
    ];
    if case.is_software_gpu() {
        return case.share(problems.into_iter().enumerate());
    }
    problems.extend([(F32, vec![5, 1], Layout::Dense), (F32, vec![70_001], Layout::Offset)]);
    problems.push((F32, vec![2500, 4], Layout::Dense));
    for index in 0..24 {
        let length = case.rng.usize(3..[20, 140, 700, 90][index / 6]);
        let length = if index % 4 == 0 { length.next_multiple_of(8) } else { length };
        let shape = vec![case.rng.usize(1..4), case.rng.usize(1..9), length];
        problems.push((FLOATS[index % 3], shape, LAYOUTS[index % 4]));
    }
    if case.is_real_gpu() {
        // The longest row's softmax is below f16's normal numbers.
        let large = [(F16, [600, 4096]), (F32, [300, 8192]), (BF16, [3000, 768]), (BF16, [4, 262_144])];
        problems.extend(large.map(|(dtype, shape)| (dtype, shape.to_vec(), Layout::Dense)));
        problems.extend([(F32, vec![70_000, 10], Layout::Dense), (F32, vec![3_000_001], Layout::Dense)]);
    }
    case.share(problems.into_iter().enumerate())
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
pub fn assert_is_gradient(gradient: &[f64], at: &[f64], function: impl Fn(&[f64]) -> f64) {
    const STEP: f64 = 1e-5;
    assert_eq!(gradient.len(), at.len());
    for (index, slope) in gradient.iter().enumerate() {
        let moved = |step: f64| {
            let mut point = at.to_vec();
            point[index] += step;
            function(&point)
        };
        assert!(((moved(STEP) - moved(-STEP)) / (2.0 * STEP) - slope).abs() < 1e-7, "at {index}");
    }
}

#[track_caller]
pub fn assert_refused(result: Result<Path>, expected: TensorProblem) {
    assert!(
        matches!(&result, Err(Error::InvalidTensor { problem, .. }) if *problem == expected),
        "{result:?}"
    );
}

#[cfg(all(unix, target_arch = "x86_64"))]
#[test]
fn each_instruction_set_and_another_number_of_threads() {
    for (&isa, threads) in anywarp_core::toolchain::host_isas().iter().zip([5, 3, 1]) {
        for filter in ["norm::", "softmax::", "reduction::"] {
            crate::harness::run_again(filter, isa, threads);
        }
    }
}
