use anywarp_core::DType::{self, BF16, F16, F32, I32};
use anywarp_core::{Error, Result, TensorProblem};
use anywarp_ops::{Attention, Path, PathKind, Tensor};

use crate::attention_reference::Reference;
use crate::harness::Layout::{self, Dense, Offset, Padded, Transposed};
use crate::harness::{Case, FLOATS, Operand, on_each_device};

/// How `[batch, heads, sequence, size]` lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Memory {
    Plain(Layout),
    /// As `[batch, sequence, heads, size]`. An input's sequence goes on with NaN, like a cache.
    ByToken,
}

const DENSE: Memory = Memory::Plain(Dense);
const MEMORIES: [Memory; 5] =
    [DENSE, Memory::ByToken, Memory::Plain(Offset), Memory::Plain(Padded), Memory::Plain(Transposed)];

impl Memory {
    /// `values` in the order of memory, with `spare` more tokens.
    fn arrange(self, values: &[f64], shape: [usize; 4], spare: usize) -> Vec<f64> {
        let ([batch, heads, tokens, size], Memory::ByToken) = (shape, self) else { return values.to_vec() };
        let mut arranged = vec![f64::NAN; batch * (tokens + spare) * heads * size];
        for (index, row) in values.chunks(size).enumerate() {
            let token = index / tokens / heads * (tokens + spare) + index % tokens;
            arranged[(token * heads + index / tokens % heads) * size..][..size].copy_from_slice(row);
        }
        arranged
    }

    fn place(self, case: &mut Case, dtype: DType, shape: [usize; 4], values: &[f64], spare: usize) -> Placed {
        let ([batch, heads, tokens, size], values) = (shape, self.arrange(values, shape, spare));
        let operand = match self {
            Memory::Plain(layout) => case.with_values(dtype, &shape, layout, &values),
            Memory::ByToken => case.with_values(dtype, &[batch, tokens + spare, heads, size], Dense, &values),
        };
        let tensor = operand.tensor.transpose(1, 1 + usize::from(self == Memory::ByToken)).unwrap();
        Placed { tensor: tensor.narrow(2, 0..tokens).unwrap(), operand, memory: self, shape }
    }

    fn output(self, case: &mut Case, dtype: DType, shape: [usize; 4]) -> Placed {
        self.place(case, dtype, shape, &vec![f64::NAN; shape.iter().product()], 0)
    }
}

struct Placed {
    tensor: Tensor,
    operand: Operand,
    memory: Memory,
    shape: [usize; 4],
}

impl Placed {
    fn expected(&self, reference: &[f64]) -> Vec<f64> {
        self.memory.arrange(reference, self.shape, 0)
    }
}

#[derive(Clone, Debug)]
struct Trial {
    reference: Reference,
    /// Of `q` and of `k`.
    types: [DType; 2],
    /// Likewise.
    memories: [Memory; 2],
    /// Of the elements of `q` and `k`: a power of two.
    magnitude: f64,
    /// Likewise of `v` and `d_out`.
    value_magnitude: f64,
    has_backward: bool,
    tiling: Option<usize>,
}

impl Trial {
    fn new(dtype: DType, reference: Reference) -> Trial {
        Trial {
            reference,
            types: [dtype; 2],
            memories: [DENSE; 2],
            magnitude: 2.0,
            value_magnitude: 1.0,
            has_backward: true,
            tiling: None,
        }
    }

    fn forward_only(self) -> Trial {
        Trial { has_backward: false, ..self }
    }

    fn descriptor(&self, case: &mut Case) -> Attention {
        let Reference { batch, heads, scale, is_causal, window, ref slopes, .. } = self.reference;
        let attention =
            scale.map(f64::from).into_iter().fold(Attention::new().causal(is_causal), Attention::scale);
        let attention = self.tiling.into_iter().fold(attention, Attention::tiling);
        slopes.iter().fold(window.into_iter().fold(attention, Attention::window), |attention, slopes| {
            let shape = &[batch, heads][usize::from(slopes.len() == heads)..];
            attention.alibi(&case.with_values(F32, shape, Transposed, slopes).tensor)
        })
    }

    fn run(&self, case: &mut Case) -> Path {
        let Reference { batch, heads, key_heads, queries, keys, size, .. } = self.reference;
        let shapes = [[batch, heads, queries, size], [batch, key_heads, keys, size]];
        let what = |name: &str| format!("{name} of {self:?}");
        let [q, k, v, d_out] =
            [(0, self.magnitude), (1, self.magnitude), (1, self.value_magnitude), (0, self.value_magnitude)]
                .map(|(side, magnitude)| {
                    let (dtype, shape) = (self.types[side], shapes[side]);
                    let values: Vec<_> =
                        case.random(dtype, &shape, Dense).values.iter().map(|it| it * magnitude).collect();
                    (self.memories[side].place(case, dtype, shape, &values, 3).tensor, values)
                });
        let (inputs, values) = ([&q.0, &k.0, &v.0], [&q.1[..], &k.1, &v.1]);
        let [out, again, dq, dk, dv] =
            [0, 0, 0, 1, 1].map(|side| self.memories[side].output(case, self.types[side], shapes[side]));
        let saved = case.poisoned(F32, &[batch, heads, queries], Transposed);

        let unsaved = self.descriptor(case);
        let attention = unsaved.clone().log_sum_exp(&saved.tensor);
        let path = attention.forward(&case.stream, inputs, &out.tensor).unwrap();
        let [expected, log_sum_exp] = self.reference.forward(values);
        out.operand.assert_close(&out.expected(&expected), &what("out"));
        let is_near = |(a, b): (&f64, &f64)| a == b || (a - b).abs() < 1e-5 * b.abs().clamp(1.0, f64::MAX);
        assert!(saved.read().iter().zip(&log_sum_exp).all(is_near), "{}", what("the log-sum-exp"));
        unsaved.forward(&case.stream, inputs, &again.tensor).unwrap();
        assert!(again.operand.read() == out.operand.read(), "{}", what("a second run"));

        if self.has_backward {
            let outputs = [&dq.tensor, &dk.tensor, &dv.tensor];
            attention.backward(&case.stream, inputs, &out.tensor, &d_out.0, outputs).unwrap();
            let references = self.reference.backward(values, &d_out.1);
            for ((name, gradient), reference) in [("dq", dq), ("dk", dk), ("dv", dv)].iter().zip(references) {
                // A query that sees one key has no gradient, but only by cancellation.
                if keys > 0 && queries > 0 && reference.iter().all(|&value| value == 0.0) {
                    assert!(gradient.operand.read().iter().all(|it| it.abs() < 1e-4), "{}", what(name));
                } else {
                    gradient.operand.assert_gradient(&gradient.expected(&reference), &what(name));
                }
            }
        }
        path
    }
}

fn causal(heads: [usize; 3], sizes: [usize; 3]) -> Reference {
    Reference { is_causal: true, ..Reference::new(heads, sizes) }
}

fn slopes(count: usize) -> Option<Vec<f64>> {
    Some((0..count).map(|head| f64::from(0.3 / (1 + head * head) as f32)).collect())
}

/// What a device can afford. On a GPU, each type, head size and tiling is a kernel that takes seconds to compile.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Budget {
    Least,
    Gpu,
    Cpu,
}

fn budget(case: &Case) -> Budget {
    match case.device() {
        anywarp_core::Device::Cpu(_) => Budget::Cpu,
        _ if case.is_software_gpu() => Budget::Least,
        device if device.to_string().starts_with("wgpu") => Budget::Least,
        _ => Budget::Gpu,
    }
}

#[test]
fn every_option_works_in_both_directions() {
    on_each_device(|case| {
        let references = [
            Reference::new([2, 2, 2], [37, 70, 16]),
            causal([1, 4, 2], [70, 70, 16]),
            causal([1, 3, 1], [21, 135, 16]),
            // The first queries see nothing.
            causal([1, 1, 1], [150, 35, 16]),
            Reference { window: Some(20), ..causal([1, 2, 1], [140, 200, 16]) },
            Reference { window: Some(9), scale: Some(-0.4), ..Reference::new([1, 2, 2], [90, 40, 16]) },
            Reference { window: Some(usize::MAX), scale: Some(0.0), ..causal([1, 1, 1], [20, 20, 16]) },
            Reference { window: Some(1), ..causal([1, 1, 1], [33, 40, 16]) },
            Reference { slopes: slopes(4), ..Reference::new([2, 4, 2], [19, 45, 16]) },
            Reference { slopes: slopes(6), window: Some(50), ..causal([2, 3, 1], [40, 75, 16]) },
        ];
        for (index, reference) in case.share(references.into_iter().enumerate()) {
            Trial { memories: [MEMORIES[index % 2]; 2], ..Trial::new(F16, reference) }.run(case);
        }
    });
}

#[test]
fn every_type_and_layout_works() {
    on_each_device(|case| {
        let is_thorough = budget(case) > Budget::Least;
        let trial = |dtype, size| Trial::new(dtype, causal([2, 2, 1], [35, 41, size]));
        for (size, pair) in case.share([(13, [2, 3]), (16, [4, 4]), (1, [3, 1])]) {
            let dtype = if is_thorough && size != 13 { F32 } else { F16 };
            Trial { memories: pair.map(|index| MEMORIES[index]), ..trial(dtype, size) }.run(case);
        }
        Trial { has_backward: is_thorough, ..trial(BF16, 16) }.run(case);
        Trial { types: [F32, BF16], memories: [Memory::ByToken; 2], ..trial(F32, 24) }
            .forward_only()
            .run(case);
        if budget(case) == Budget::Cpu {
            Trial { types: [F32, F16], ..trial(F32, 24) }.forward_only().run(case);
        }
    });
}

#[test]
fn large_heads_work() {
    on_each_device(|case| {
        let all = [32, 40, 64, 80, 96, 100, 128, 160, 192, 255, 256].map(|size| FLOATS.map(|it| (size, it)));
        let heads: &[_] = match budget(case) {
            Budget::Least => &[(256, F32)],
            Budget::Gpu => &[(128, F16), (216, BF16)],
            Budget::Cpu => all.as_flattened(),
        };
        for &(size, dtype) in heads {
            Trial::new(dtype, causal([1, 1, 1], [19, 37, size])).run(case);
        }
    });
}

#[test]
fn every_tiling_works() {
    on_each_device(|case| {
        if budget(case) != Budget::Gpu {
            return println!("skipped: only a real GPU chooses between tilings");
        }
        for (size, index) in [(64, 1), (64, 2), (256, 1), (128, 1), (128, 2), (128, 3)] {
            let reference = Reference { window: Some(250), ..causal([1, 2, 1], [270, 300, size]) };
            Trial {
                tiling: Some(index),
                has_backward: index == 1 && size < 256,
                ..Trial::new(F16, reference)
            }
            .run(case);
        }
        // Hopper's own start at 8. Other GPUs count round.
        for (size, index) in (8..11).flat_map(|index| [(64, index), (128, index)]) {
            let reference = Reference { window: Some(250), ..causal([1, 2, 1], [270, 300, size]) };
            if (Trial { tiling: Some(index), ..Trial::new(F16, reference) }).run(case).kind()
                != PathKind::Hopper
            {
                break;
            }
        }
        let tuned = Reference { window: Some(4), ..causal([1, 34, 34], [512, 512, 8]) };
        Trial::new(F16, tuned).forward_only().run(case);
    });
}

#[test]
fn gradients_of_scores_past_the_range_of_f16_do_not_overflow() {
    on_each_device(|case| {
        let trial = Trial::new(F16, causal([1, 1, 1], [40, 70, 16]));
        Trial { magnitude: 1.0 / 1024.0, value_magnitude: 1024.0, ..trial }.run(case);
    });
}

#[test]
fn random_problems_work() {
    on_each_device(|case| {
        let is_cpu = budget(case) == Budget::Cpu;
        for _ in case.share(0..if budget(case) == Budget::Least { 6 } else { 24 }) {
            let rng = &mut case.rng.fork();
            let (batch, key_heads, group) = (rng.usize(1..3), rng.usize(1..3), rng.usize(1..4));
            let queries = if is_cpu && rng.u8(..4) == 0 { rng.usize(1..5) } else { rng.usize(17..140) };
            let sizes = [queries, rng.usize(3..140), if rng.bool() { 16 } else { rng.usize(4..16) }];
            let reference = Reference {
                is_causal: rng.bool(),
                window: rng.bool().then(|| rng.usize(3..90)),
                slopes: slopes(key_heads * group).filter(|_| rng.u8(..3) == 0),
                ..Reference::new([batch, key_heads * group, key_heads], sizes)
            };
            let dtype = if is_cpu { FLOATS[rng.usize(..3)] } else { F16 };
            let memories = [(); 2].map(|_| MEMORIES[rng.usize(..8) % 5]);
            Trial { memories, ..Trial::new(dtype, reference) }.run(case);
        }
    });
}

#[test]
fn a_few_queries_attend_to_a_long_cache() {
    on_each_device(|case| {
        let trials = [
            (Budget::Least, [F16; 2], causal([1, 6, 2], [1, 1, 32])),
            (Budget::Least, [F16; 2], causal([1, 2, 2], [1, 300, 7])),
            (Budget::Least, [F16; 2], causal([1, 1, 1], [4, 2, 32])),
            (Budget::Least, [F32, F16], causal([1, 3, 1], [1, 2100, 32])),
            (Budget::Least, [F32, F16], Reference { window: Some(700), ..causal([1, 1, 1], [3, 1500, 32]) }),
            (Budget::Least, [F16; 2], causal([1, 4, 1], [5, 1300, 16])),
            (Budget::Gpu, [BF16; 2], Reference { slopes: slopes(4), ..causal([2, 2, 1], [2, 600, 128]) }),
            (Budget::Gpu, [F32; 2], Reference::new([1, 2, 2], [1, 300, 256])),
            (Budget::Cpu, [F32, F16], causal([1, 6, 2], [1, 100, 32])),
            (Budget::Cpu, [BF16; 2], Reference { slopes: slopes(10), ..causal([2, 5, 1], [2, 600, 40]) }),
        ];
        for (needed, types, reference) in case.share(trials) {
            if budget(case) >= needed {
                let trial = Trial::new(types[0], reference).forward_only();
                Trial { types, memories: [DENSE, Memory::ByToken], ..trial }.run(case);
            }
        }
    });
}

#[test]
fn scores_past_the_range_of_f16_do_not_overflow() {
    on_each_device(|case| {
        for queries in [1, 40] {
            let trial =
                Trial { magnitude: 512.0, ..Trial::new(F16, Reference::new([1, 1, 1], [queries, 50, 16])) };
            trial.clone().forward_only().run(case);
            Trial { reference: Reference { scale: Some(4e-6), ..trial.reference }, ..trial }.run(case);
        }
    });
}

#[test]
fn empty_dimensions_work() {
    on_each_device(|case| {
        for (heads, [queries, keys]) in [([0, 2, 1], [3, 3]), ([2, 0, 0], [3, 3]), ([1, 2, 1], [0, 3])] {
            let path = Trial::new(F16, causal(heads, [queries, keys, 16])).run(case);
            assert_eq!(path.kind(), PathKind::Empty);
        }
        for queries in [1, 30] {
            Trial::new(F16, Reference::new([1, 2, 1], [queries, 0, 16])).run(case);
        }
    });
}

#[test]
fn bad_input_is_refused() {
    on_each_device(|case| {
        let stream = case.stream.clone();
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Dense).tensor;
        let [q, out, dq] = [(); 3].map(|_| new(F16, &[2, 4, 3, 8]));
        let [k, dk, dv] = [(); 3].map(|_| new(F16, &[2, 2, 5, 8]));
        let refuses = |result: Result<Path>, name: &str, kind: TensorProblem| match result {
            Err(Error::InvalidTensor { argument, problem, .. }) => {
                assert_eq!((argument, problem), (name, kind))
            }
            other => panic!("{name}: {other:?}"),
        };
        let (plain, saved) = (Attention::new(), new(F32, &[2, 4, 3]));
        let forward = |inputs: [&Tensor; 3], out: &Tensor| plain.forward(&stream, inputs, out);
        refuses(forward([&new(I32, q.shape()), &k, &k], &out), "q", TensorProblem::Type);
        refuses(forward([&new(F16, &[4, 3, 8]), &k, &k], &out), "q", TensorProblem::Shape);
        refuses(forward([&new(F16, &[2, 4, 3, 257]), &k, &k], &out), "q", TensorProblem::Shape);
        refuses(forward([&q, &new(F32, k.shape()), &k], &out), "k", TensorProblem::Type);
        for shape in [[2, 3, 5, 8], [2, 0, 5, 8], [1, 2, 5, 8], [2, 2, 5, 7]] {
            refuses(forward([&q, &new(F16, &shape), &k], &out), "k", TensorProblem::Shape);
        }
        refuses(forward([&q, &k, &new(F16, &[2, 2, 4, 8])], &out), "v", TensorProblem::Shape);
        refuses(forward([&q, &k, &k], &new(F32, q.shape())), "out", TensorProblem::Type);
        refuses(forward([&q, &k, &k], &q), "out", TensorProblem::Overlap);

        let with = |attention: Attention| attention.forward(&stream, [&q, &k, &k], &out);
        refuses(with(Attention::new().alibi(&new(F32, &[2]))), "slopes", TensorProblem::Shape);
        refuses(
            with(Attention::new().log_sum_exp(&new(F16, &[2, 4, 3]))),
            "log_sum_exp",
            TensorProblem::Type,
        );
        for attention in [Attention::new().window(0), Attention::new().scale(f64::NAN)] {
            assert!(matches!(with(attention), Err(Error::InvalidArgument(_))));
        }

        let unsaved = plain.backward(&stream, [&q, &k, &k], &out, &q, [&dq, &dk, &dv]);
        assert!(matches!(unsaved, Err(Error::InvalidArgument(_))));
        let saving = Attention::new().log_sum_exp(&saved);
        let backward = |outputs: [&Tensor; 3]| saving.backward(&stream, [&q, &k, &k], &out, &q, outputs);
        refuses(backward([&dq, &dk, &dk]), "dv", TensorProblem::Overlap);
        refuses(backward([&dk, &dq, &dv]), "dq", TensorProblem::Shape);
    });
}
