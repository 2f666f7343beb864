use anywarp_core::DType::{self, BF16, F16, F32, F64, I8, I32};
use anywarp_core::{Error, Result, Storage, TensorProblem};
use anywarp_ops::Activation::{self, Gelu, GeluTanh, Relu, Sigmoid, Silu, Tanh};
use anywarp_ops::{Gemm, Path, PathKind, Tensor};

use crate::harness::Layout::{self, Dense, Offset, Padded, Transposed};
use crate::harness::{Case, Operand, on_each_device};

fn activate(activation: Activation, x: f64) -> f64 {
    let sigmoid = 1.0 / (1.0 + (-x).exp());
    match activation {
        Relu => x.max(0.0),
        Gelu => x * normal_distribution(x),
        GeluTanh => {
            0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Silu => x * sigmoid,
        Tanh => x.tanh(),
        Sigmoid => sigmoid,
        other => panic!("no reference for {other:?}"),
    }
}

/// By its series, whose terms all have one sign.
fn normal_distribution(x: f64) -> f64 {
    let x = x.clamp(-9.0, 9.0);
    let series = (1..200).rev().fold(1.0, |sum, term| 1.0 + sum * x * x / f64::from(2 * term + 1));
    0.5 + x * series * (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

/// A tensor as it is stored, and whether its transpose is what is multiplied.
#[derive(Clone, Copy, Debug)]
struct Stored(Layout, bool);

const ROWS: Stored = Stored(Dense, false);
const COLUMNS: Stored = Stored(Dense, true);
const ODD_ROWS: Stored = Stored(Padded, false);
const ODD_COLUMNS: Stored = Stored(Transposed, false);

#[derive(Clone, Debug)]
struct Trial {
    /// Of the factors, and of C.
    types: [DType; 2],
    size: [usize; 3],
    /// The batch axes of A, B and C.
    batches: [&'static [usize]; 3],
    stored: [Stored; 3],
    alpha: f64,
    beta: f64,
    bias: Option<(DType, Vec<usize>)>,
    activation: Option<Activation>,
    tiling: Option<usize>,
}

/// Where a broadcast tensor has the element at `index`.
fn place(shape: &[usize], index: &[usize]) -> usize {
    let index = &index[index.len() - shape.len()..];
    shape.iter().zip(index).fold(0, |place, (&size, &at)| place * size + at % size)
}

impl Trial {
    fn new(dtype: DType, size: [usize; 3], stored: [Stored; 3]) -> Trial {
        let types = [dtype, if dtype == I8 { I32 } else { dtype }];
        let (bias, activation, tiling) = (None, None, None);
        Trial { types, size, batches: [&[]; 3], stored, alpha: 1.0, beta: 0.0, bias, activation, tiling }
    }

    #[track_caller]
    fn check(&self, case: &mut Case) -> Path {
        let [m, n, k] = self.size;
        let operands = [(0, [m, k]), (1, [k, n]), (2, [m, n])].map(|(which, mut matrix): (usize, _)| {
            let (Stored(layout, transposes), dtype) = (self.stored[which], self.types[which / 2]);
            matrix.rotate_left(transposes.into());
            let shape = [self.batches[which], &matrix].concat();
            let is_read = if which == 2 { self.beta != 0.0 } else { self.alpha != 0.0 };
            if is_read { case.random(dtype, &shape, layout) } else { case.poisoned(dtype, &shape, layout) }
        });
        let bias = self.bias.as_ref().map(|(dtype, shape)| case.random(*dtype, shape, Padded));
        let [a, b, c] = [0, 1, 2].map(|which| {
            let rows = self.batches[which].len();
            operands[which].tensor.transpose(rows, rows + usize::from(self.stored[which].1)).unwrap()
        });
        let mut gemm = Gemm::new().alpha(self.alpha).beta(self.beta);
        gemm = bias.iter().fold(gemm, |gemm, bias| gemm.bias(&bias.tensor));
        gemm = self.activation.into_iter().fold(gemm, Gemm::activation);
        gemm = self.tiling.into_iter().fold(gemm, Gemm::tiling);
        let path = gemm.run(&case.stream, &a, &b, &c).unwrap();
        operands[2].assert_close(&self.reference(&operands, bias.as_ref()), &format!("{path}: {self:?}"));
        path
    }

    /// In the order in which C is stored.
    fn reference(&self, [a, b, c]: &[Operand; 3], bias: Option<&Operand>) -> Vec<f64> {
        let ([m, n, k], batches) = (self.size, self.batches);
        let [a_strides, b_strides, c_strides] = [(0, m, k), (1, k, n), (2, m, n)]
            .map(|(which, rows, columns)| if self.stored[which].1 { [1, rows] } else { [columns, 1] });
        let mut result = c.values.clone();
        for number in 0..batches[2].iter().product() {
            let after = |axis: usize| batches[2][axis + 1..].iter().product::<usize>();
            let batch: Vec<usize> =
                (0..batches[2].len()).map(|axis| number / after(axis) % batches[2][axis]).collect();
            let a = &a.values[place(batches[0], &batch) * m * k..];
            let b = &b.values[place(batches[1], &batch) * k * n..];
            for (row, column) in (0..m * n).map(|index| (index / n, index % n)) {
                let term = |at| {
                    a[row * a_strides[0] + at * a_strides[1]] * b[at * b_strides[0] + column * b_strides[1]]
                };
                let value = &mut result[number * m * n + row * c_strides[0] + column * c_strides[1]];
                *value = if self.beta == 0.0 { 0.0 } else { self.beta * *value };
                if self.alpha != 0.0 {
                    *value += self.alpha * (0..k).map(term).sum::<f64>();
                }
                if let Some(bias) = bias {
                    *value += bias.values[place(bias.tensor.shape(), &[&batch[..], &[row, column]].concat())];
                }
                *value = self.activation.map_or(*value, |activation| activate(activation, *value));
            }
        }
        result
    }
}

const TYPES: [DType; 5] = [F16, BF16, F32, I8, F64];

#[test]
fn every_type_with_factors_both_ways() {
    on_each_device(|case| {
        let aligned = TYPES.map(|dtype| Trial::new(dtype, [80, 48, 80], [ROWS; 3]));
        let odd = TYPES.map(|dtype| Trial::new(dtype, [67, 35, 77], [ODD_COLUMNS, ODD_COLUMNS, ODD_ROWS]));
        let others = [
            Trial::new(F16, [48, 72, 40], [COLUMNS, COLUMNS, ROWS]),
            Trial::new(I8, [35, 67, 77], [ODD_ROWS, ODD_ROWS, ODD_COLUMNS]),
        ];
        for trial in case.share(aligned.into_iter().chain(odd).chain(others)) {
            trial.check(case);
        }
    });
}

#[test]
fn every_tiling() {
    on_each_device(|case| {
        let all = [(F16, ROWS), (F16, COLUMNS), (BF16, ROWS), (F32, COLUMNS), (I8, ROWS), (F64, ROWS)];
        let (kinds, size) =
            if case.is_software_gpu() { (&all[..1], [136, 72, 296]) } else { (&all[..], [272, 272, 592]) };
        for &(dtype, stored) in kinds {
            let mut paths = Vec::new();
            while paths.len() < 2 || paths.first() != paths.last() {
                let trial = Trial::new(dtype, size, [stored, stored, ROWS]);
                paths.push(Trial { tiling: Some(paths.len()), ..trial }.check(case));
            }
        }
    });
}

#[test]
fn random_shapes() {
    on_each_device(|case| {
        for _ in case.share(0..if case.is_software_gpu() { 3 } else { 30 }) {
            let size = [(); 3].map(|()| {
                let most = case.rng.choice([5, 40, 150]).unwrap();
                case.rng.usize(1..most) * case.rng.choice([1, 1, 2]).unwrap()
            });
            let all = [ROWS, COLUMNS, ODD_ROWS, ODD_COLUMNS, Stored(Offset, false)];
            let stored = [(); 3].map(|()| case.rng.choice(all).unwrap());
            Trial::new(case.rng.choice(TYPES).unwrap(), size, stored).check(case);
        }
    });
}

#[test]
fn thin_deep_and_wide_shapes() {
    on_each_device(|case| {
        for trial in case.share([
            Trial::new(F16, [1, 72, 1104], [ROWS; 3]),
            Trial::new(F32, [37, 1, 601], [ODD_ROWS; 3]),
            Trial { alpha: -2.0, beta: 3.0, ..Trial::new(I8, [3, 21, 208], [ROWS, COLUMNS, ROWS]) },
            Trial { batches: [&[2]; 3], beta: 0.5, ..Trial::new(F16, [40, 48, 808], [ROWS; 3]) },
            // Both factors are copied into aligned chunks.
            Trial {
                batches: [&[], &[2], &[2]],
                ..Trial::new(F16, [259, 257, 13], [ODD_ROWS, ODD_ROWS, ROWS])
            },
            // More rows of blocks than one band has.
            Trial { tiling: Some(0), ..Trial::new(F16, [648, 72, 8], [ROWS; 3]) },
            Trial { tiling: Some(1), ..Trial::new(F16, [648, 136, 8], [ROWS; 3]) },
        ]) {
            trial.check(case);
        }
    });
}

#[test]
fn batches_broadcast() {
    on_each_device(|case| {
        let all: [[&[usize]; 3]; 5] = [
            [&[3], &[3], &[3]],
            [&[3], &[], &[3]],
            [&[], &[2, 2], &[2, 2]],
            [&[2, 1], &[3], &[2, 3]],
            [&[2, 1, 2], &[3, 1], &[2, 3, 2]],
        ];
        for batches in case.share(all) {
            Trial { batches, tiling: Some(0), ..Trial::new(F32, [12, 8, 20], [ROWS; 3]) }.check(case);
        }
    });
}

#[test]
fn epilogues() {
    on_each_device(|case| {
        let (m, n) = (24, 40);
        let scaled =
            |dtype, stored| Trial { alpha: 0.5, beta: -1.5, ..Trial::new(dtype, [m, n, 24], stored) };
        for trial in case.share([
            Trial { bias: Some((F16, vec![n])), activation: Some(Silu), ..scaled(F16, [ROWS; 3]) },
            Trial {
                types: [BF16, F32],
                bias: Some((BF16, vec![m, 1])),
                ..scaled(BF16, [ROWS, ROWS, ODD_ROWS])
            },
            Trial {
                alpha: 3.0,
                beta: -2.0,
                bias: Some((I32, vec![n])),
                activation: Some(Relu),
                ..scaled(I8, [ROWS, ROWS, COLUMNS])
            },
            // The factors hold NaN.
            Trial { alpha: 0.0, ..scaled(F64, [ROWS; 3]) },
        ]) {
            trial.check(case);
        }
        for activation in case.share([Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid].map(Some)) {
            let (bias, k) = (Some((F32, vec![m, n])), if case.is_software_gpu() { 0 } else { 24 });
            Trial { size: [m, n, k], bias, activation, ..scaled(F32, [ROWS; 3]) }.check(case);
        }
    });
}

#[test]
fn empty_dimensions() {
    on_each_device(|case| {
        for size in [[0, 3, 4], [3, 0, 4]] {
            assert_eq!(Trial::new(F32, size, [ROWS; 3]).check(case).kind(), PathKind::Empty);
        }
        Trial::new(F16, [3, 5, 0], [ODD_ROWS; 3]).check(case);
    });
}

#[test]
fn large_problems_are_tuned_without_touching_c() {
    on_each_device(|case| match case.is_software_gpu() {
        false => drop(Trial { beta: 1.0, ..Trial::new(F16, [648, 656, 640], [ROWS; 3]) }.check(case)),
        true => println!("skipped: software devices do not tune"),
    });
}

#[test]
fn rows_lie_past_2_to_the_32_bytes() {
    const APART: usize = 640 << 20;
    on_each_device(|case| {
        if !case.is_real_gpu() || !matches!(case.device().kind(), "cuda" | "vulkan") {
            return println!("skipped: it needs a GPU with 5 GB to spare");
        }
        let Ok(storage) = Storage::<i8>::zeros(7 * APART + 64, case.device()) else {
            return println!("skipped: the GPU cannot allocate 5 GB");
        };
        (0..8).for_each(|row| storage.slice(row * APART..row * APART + 64).unwrap().fill(row as i8).unwrap());
        let a = Tensor::strided(&storage, &[8, 64], &[APART, 1]).unwrap();
        for n in [8, 2] {
            let (b, c) =
                (a.narrow(0, 0..n).unwrap().transpose(0, 1).unwrap(), case.poisoned(I32, &[8, n], Dense));
            Gemm::new().run(&case.stream, &a, &b, &c.tensor).unwrap();
            assert_eq!(c.read(), (0..8 * n).map(|at| (64 * (at / n) * (at % n)) as f64).collect::<Vec<_>>());
        }
    });
}

#[test]
fn f16_sums_pass_the_largest_f16() {
    on_each_device(|case| {
        let a = case.with_values(F16, &[48, 48], Dense, &[256.0; 48 * 48]);
        let c = case.poisoned(F16, &[48, 48], Dense);
        Gemm::new().alpha(1.0 / 1024.0).run(&case.stream, &a.tensor, &a.tensor, &c.tensor).unwrap();
        assert_eq!(c.read(), [48.0 * 64.0; 48 * 48]);
    });
}

#[test]
fn bad_input_is_refused() {
    on_each_device(|case| {
        let stream = case.stream.clone();
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Dense).tensor;
        let (a, b, c, square) = (new(F32, &[2, 3]), new(F32, &[3, 4]), new(F32, &[2, 4]), new(F32, &[3, 3]));
        let run = |a: &Tensor, b: &Tensor, c: &Tensor| Gemm::new().run(&stream, a, b, c);
        let problem = |result: Result<Path>| match result {
            Err(Error::InvalidTensor { problem, .. }) => problem,
            other => panic!("{other:?}"),
        };
        assert_eq!(problem(run(&a, &a, &c)), TensorProblem::Shape);
        assert_eq!(problem(run(&a, &b, &new(F32, &[4, 2]))), TensorProblem::Shape);
        assert_eq!(problem(run(&new(F32, &[3]), &b, &c)), TensorProblem::Shape);
        assert_eq!(problem(run(&new(F32, &[2, 2, 3]), &b, &c)), TensorProblem::Shape);
        assert_eq!(problem(Gemm::new().bias(&new(F32, &[2])).run(&stream, &a, &b, &c)), TensorProblem::Shape);
        assert_eq!(problem(run(&a, &new(F16, &[3, 4]), &c)), TensorProblem::Type);
        assert_eq!(problem(run(&a, &b, &new(F16, &[2, 4]))), TensorProblem::Type);
        assert_eq!(problem(run(&square, &square, &square)), TensorProblem::Overlap);
        assert_eq!(problem(run(&a, &b, &new(F32, &[4]).broadcast(&[2, 4]).unwrap())), TensorProblem::Overlap);
        let (bytes, sums) = (new(I8, &[3, 3]), new(I32, &[3, 3]));
        for gemm in [Gemm::new().alpha(0.5), Gemm::new().beta(f64::NAN), Gemm::new().activation(Tanh)] {
            assert!(matches!(gemm.run(&stream, &bytes, &bytes, &sums), Err(Error::InvalidArgument(_))));
        }
    });
}

/// A tile whose layout fails its trial is left out without a word, and only speed would show it.
#[test]
fn nvidia_multiplies_every_narrow_type_on_matrix_units() {
    on_each_device(|case| {
        let facts = case.device().capabilities().unwrap();
        if !facts.name.contains("NVIDIA") {
            return println!("skipped: not an NVIDIA GPU");
        }
        for (dtype, sums) in [(F16, F16), (BF16, BF16), (I8, I32)] {
            let (a, c) = (case.random(dtype, &[64, 64], Dense), case.poisoned(sums, &[64, 64], Dense));
            let path = Gemm::new().run(&case.stream, &a.tensor, &a.tensor, &c.tensor).unwrap().to_string();
            assert_eq!(path.contains("matrix units"), facts.matrix_types.contains(&dtype), "{dtype}: {path}");
        }
    });
}
