use anywarp_core::DType::{self, BF16, F16, F32, I32, I64, U32};
use anywarp_core::TensorProblem;
use anywarp_ops::PathKind;
use anywarp_ops::Reduction::{self, ArgMax, Max, Mean, Min, Sum, SumOfSquares};

use crate::harness::{Case, Layout, Operand, on_each_device};
use crate::rows::{LAYOUTS, assert_refused, dot};

fn reference(reduction: Reduction, x: &Operand, kept: &[usize]) -> Vec<f64> {
    let (shape, mut groups) = (x.tensor.shape(), vec![Vec::new(); kept.iter().product()]);
    for (mut index, &value) in x.values.iter().enumerate() {
        let (mut group, mut stride) = (0, 1);
        for (size, kept) in shape.iter().rev().zip(kept.iter().rev()) {
            (group, stride, index) = (group + index % size % kept * stride, stride * kept, index / size);
        }
        groups[group].push(value);
    }
    let first_extreme = |values: &[f64], sign: f64| {
        let better = |best: usize, at: usize| if sign * values[at] > sign * values[best] { at } else { best };
        values.iter().position(|value| value.is_nan()).unwrap_or_else(|| (0..values.len()).fold(0, better))
    };
    let reduce = |values: Vec<f64>| match reduction {
        Sum => values.iter().sum(),
        Mean => values.iter().sum::<f64>() / values.len() as f64,
        SumOfSquares => dot(&values, &values),
        Max => values[first_extreme(&values, 1.0)],
        Min => values[first_extreme(&values, -1.0)],
        _ => first_extreme(&values, 1.0) as f64,
    };
    groups.into_iter().map(reduce).collect()
}

/// What is to be done, the input's and the output's types and shapes, and their layout.
type Problem = (Reduction, [DType; 2], Vec<usize>, Vec<usize>, Layout);

fn random_problem(case: &mut Case) -> Problem {
    let rng = &mut case.rng;
    let reduction = [Sum, Mean, SumOfSquares, Max, Min, ArgMax][rng.usize(..6)];
    let from =
        [F32, F16, BF16, I32][rng.usize(..if matches!(reduction, Mean | SumOfSquares) { 3 } else { 4 })];
    let to = match reduction {
        ArgMax => [I32, I64, U32][rng.usize(..3)],
        _ if from == I32 || rng.bool() => from,
        _ => F32,
    };
    let mut shape: Vec<usize> = (0..rng.usize(1..5)).map(|_| rng.usize(1..6)).collect();
    let long = rng.usize(..shape.len());
    shape[long] = rng.usize(1..30) * if rng.bool() { 8 } else { 5 };
    let kept: Vec<usize> = shape.iter().map(|&size| if rng.bool() { size } else { 1 }).collect();
    (reduction, [from, to], shape, kept, LAYOUTS[rng.usize(..6) % 4])
}

#[test]
fn any_axes_match_the_reference() {
    on_each_device(|case| {
        let mut problems: Vec<Problem> = vec![
            (SumOfSquares, [F16, F32], vec![70_000], vec![], Layout::Dense),
            (Mean, [BF16, BF16], vec![600, 136], vec![136], Layout::Dense),
            (ArgMax, [F16, I64], vec![2, 40_001], vec![2, 1], Layout::Padded),
            (ArgMax, [I32, U32], vec![9, 3, 8], vec![3, 1], Layout::Dense),
            (Sum, [I32, I32], vec![3, 50, 5], vec![3, 1, 5], Layout::Transposed),
        ];
        if !case.is_software_gpu() {
            problems.extend((0..150).map(|_| random_problem(case)));
            problems.push((ArgMax, [BF16, I32], vec![150, 1030], vec![1030], Layout::Dense));
            problems.push((Max, [F32, F32], vec![], vec![1], Layout::Dense));
        }
        if case.is_real_gpu() {
            problems.push((Sum, [F32, F32], vec![9_000_001], vec![1], Layout::Dense));
            problems.push((Sum, [F16, F32], vec![5000, 768], vec![768], Layout::Dense));
            problems.push((ArgMax, [BF16, I32], vec![500_000, 8], vec![8], Layout::Dense));
        }
        for (reduction, [from, to], shape, kept, layout) in case.share(problems) {
            let (x, y) = (case.random(from, &shape, layout), case.poisoned(to, &kept, layout));
            reduction.run(&case.stream, &x.tensor, &y.tensor).unwrap();
            y.assert_close(&reference(reduction, &x, &kept), &format!("{reduction:?} of {:?}", x.tensor));
        }
    });
}

#[test]
fn nan_wins_and_ties_go_to_the_first() {
    on_each_device(|case| {
        let mut values = vec![f64::NEG_INFINITY; 3 * 90];
        (values[90 + 70], values[90 + 20], values[90 + 3]) = (f64::NAN, f64::NAN, f64::INFINITY);
        (values[180 + 11], values[180 + 64]) = (-0.0, 0.0);
        for layout in [Layout::Offset, Layout::Transposed] {
            let x = case.with_values(F32, &[3, 90], layout, &values);
            for (reduction, dtype) in [(Max, F32), (Min, F32), (ArgMax, I32)] {
                let y = case.random(dtype, &[3, 1], layout);
                reduction.run(&case.stream, &x.tensor, &y.tensor).unwrap();
                let same = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan());
                assert!(
                    y.read().into_iter().zip(reference(reduction, &x, &[3, 1])).all(same),
                    "{reduction:?}"
                );
            }
        }
    });
}

#[test]
fn empty_tensors_work_and_bad_input_is_refused() {
    on_each_device(|case| {
        let sums = case.poisoned(F32, &[4], Layout::Dense);
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Layout::Dense).tensor;
        let [x, empty, none] = [new(F32, &[3, 4]), new(F32, &[2, 0, 4]), new(F32, &[0, 1])];
        let [short, integers, integer] = [new(F32, &[3]), new(I32, &[4]), new(I32, &[])];
        let (stream, y) = (&case.stream, &sums.tensor);
        Sum.run(stream, &empty, y).unwrap();
        assert_eq!(sums.read(), [0.0; 4]);
        Mean.run(stream, &empty, y).unwrap();
        assert!(sums.read().iter().all(|mean| mean.is_nan()));
        assert_eq!(Max.run(stream, &empty, &none).unwrap().kind(), PathKind::Empty);

        assert_refused(Max.run(stream, &empty, y), TensorProblem::Shape);
        assert_refused(Sum.run(stream, &x, &short), TensorProblem::Shape);
        assert_refused(ArgMax.run(stream, &x, y), TensorProblem::Type);
        assert_refused(Mean.run(stream, &integers, &integer), TensorProblem::Type);
        assert_refused(Sum.run(stream, &x, &x.narrow(0, 0..1).unwrap()), TensorProblem::Overlap);
        assert_refused(
            ArgMax.run(stream, &y.broadcast(&[1 << 30, 4]).unwrap(), &integer),
            TensorProblem::TooLarge,
        );
    });
}
