//! Arithmetic, activations and SwiGLU.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use anywarp_core::DType::{self, BF16, F16, F32, F64, I32};
use anywarp_core::{Device, Error, Result, Storage, TensorProblem};
use anywarp_ops::{Activation, Binary, Path, PathKind, Tensor, Unary, scaled_add, swiglu, swiglu_backward};

use crate::harness::Layout::{self, Dense, Offset, Padded, Transposed};
use crate::harness::{Case, FLOATS, Operand, on_each_device};

const LAYOUTS: [Layout; 4] = [Dense, Offset, Padded, Transposed];
const ACTIVATIONS: [Activation; 6] = {
    use Activation::*;
    [Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid]
};
const INFINITY: f64 = f64::INFINITY;

type OfOne = fn(f64) -> f64;
type OfTwo<T> = fn(T, T) -> T;

/// Ordinary values, and those at which formulas overflow, cancel or make `0 * inf`.
fn telling_values() -> Vec<f64> {
    let large = [1e-20, 1e-4, 20.0, 50.0, 80.0, 88.5, 89.0, 110.0, 1e4, 1e13, 1e20, 3e38, INFINITY];
    let sizes = (0..300).map(|step| f64::from(step) * 0.037).chain(large);
    sizes.flat_map(|size| [size, -size]).chain([f64::NAN]).collect()
}

/// Each element of an f32 tensor is within 1e-5 of the reference, or within `floor`.
#[track_caller]
fn assert_each(output: &Operand, reference: &[f64], floor: f64, what: &str) {
    for (index, (value, &exact)) in output.read().into_iter().zip(reference).enumerate() {
        let is_close = exact.is_finite() && (value - exact).abs() <= 1e-5 * exact.abs() + floor;
        let is_same = value == f64::from(exact as f32) || value.is_nan() && exact.is_nan();
        assert!(is_close || is_same, "{what}: element {index} is {value:e}, not {exact:e}");
    }
}

#[track_caller]
pub fn problem_of(result: Result<Path>) -> Option<TensorProblem> {
    match result {
        Err(Error::InvalidTensor { problem, .. }) => Some(problem),
        Err(Error::InvalidArgument(_)) => None,
        other => panic!("not refused: {other:?}"),
    }
}

fn zip(a: &[f64], b: &[f64], function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The value and the derivative.
fn activate(activation: Activation, x: f64) -> [f64; 2] {
    let x_held = x.clamp(-1e50, 1e50);
    let gated = |gate: f64, slope: f64| [x.clamp(-1e50, INFINITY) * gate, gate + x_held * slope];
    let bell = |x: f64| sigmoid(x) * sigmoid(-x);
    match activation {
        Activation::Relu => {
            if x <= 0.0 {
                [0.0, 0.0]
            } else {
                [x, 1.0]
            }
        }
        Activation::Gelu => {
            gated(0.5 * libm::erfc(-x * FRAC_1_SQRT_2), (-0.5 * x * x).exp() / (2.0 * PI).sqrt())
        }
        Activation::GeluTanh => {
            let scale = (8.0 / PI).sqrt();
            let inner = scale * (x + 0.044715 * x.powi(3));
            gated(sigmoid(inner), bell(inner) * scale * (1.0 + 3.0 * 0.044715 * x_held * x_held))
        }
        Activation::Silu => gated(sigmoid(x), bell(x)),
        Activation::Tanh => [x.tanh(), x.cosh().powi(-2)],
        _ => [sigmoid(x), bell(x)],
    }
}

#[test]
fn reference_derivatives_match_finite_differences() {
    for (activation, x) in ACTIVATIONS.into_iter().flat_map(|it| [-3.1, -0.4, 0.7, 2.5].map(|x| (it, x))) {
        let difference = (activate(activation, x + 1e-6)[0] - activate(activation, x - 1e-6)[0]) / 2e-6;
        assert!((difference - activate(activation, x)[1]).abs() < 1e-8, "{activation:?} at {x}");
    }
}

#[test]
fn activations_are_right_at_every_magnitude() {
    on_each_device(|case| {
        let values = telling_values();
        let x = case.with_values(F32, &[values.len()], Dense, &values);
        let dy = case.random(F32, &[values.len()], Dense);
        for activation in case.share(ACTIVATIONS) {
            let [y, dx] = [(); 2].map(|()| case.poisoned(F32, &[values.len()], Dense));
            activation.forward(&case.stream, &x.tensor, &y.tensor).unwrap();
            activation.backward(&case.stream, &x.tensor, &dy.tensor, &dx.tensor).unwrap();
            let what = format!("{activation:?}");
            assert_each(&y, &zip(&x.values, &dy.values, |x, _| activate(activation, x)[0]), 1e-12, &what);
            // The derivatives of the gated ones cross zero.
            assert_each(
                &dx,
                &zip(&x.values, &dy.values, |x, dy| dy * activate(activation, x)[1]),
                3e-7,
                &what,
            );
        }
    });
}

#[test]
fn unary_functions_are_right_at_every_magnitude() {
    on_each_device(|case| {
        let values = telling_values();
        let functions: [(_, OfOne); 5] = [
            (Unary::Negate, |x| -x),
            (Unary::Abs, f64::abs),
            (Unary::Exp, f64::exp),
            (Unary::Log, f64::ln),
            (Unary::Sqrt, f64::sqrt),
        ];
        for (unary, function) in case.share(functions) {
            let x = case.with_values(F32, &[values.len()], Dense, &values);
            unary.run(&case.stream, &x.tensor, &x.tensor).unwrap();
            assert_each(&x, &zip(&x.values, &x.values, |x, _| function(x)), 2e-38, &format!("{unary:?}"));
        }
    });
}

#[test]
fn binary_functions_keep_nan_and_wrap_integers() {
    on_each_device(|case| {
        let functions: [(_, OfTwo<f64>, Option<OfTwo<i32>>); 6] = [
            (Binary::Add, |a, b| a + b, Some(i32::wrapping_add)),
            (Binary::Subtract, |a, b| a - b, Some(i32::wrapping_sub)),
            (Binary::Multiply, |a, b| a * b, Some(i32::wrapping_mul)),
            (Binary::Divide, |a, b| a / b, None),
            (Binary::Max, |a, b| if a.is_nan() || a > b { a } else { b }, Some(i32::max)),
            (Binary::Min, |a, b| if a.is_nan() || a < b { a } else { b }, Some(i32::min)),
        ];
        let floats = [0.0, 1.5, -7.25, 3e38, 1e-3, INFINITY, -INFINITY, f64::NAN];
        let integers = [0, 1, -1, 46_341, -77, 16_777_217, i32::MAX, i32::MIN].map(f64::from);
        for (binary, on_floats, on_integers) in case.share(functions) {
            for (dtype, values) in
                [(F32, floats), (I32, integers)].into_iter().take(1 + on_integers.iter().len())
            {
                let (a, b) = (
                    case.with_values(dtype, &[8, 1], Dense, &values),
                    case.with_values(dtype, &[8], Dense, &values),
                );
                let out = case.poisoned(dtype, &[8, 8], Dense);
                binary.run(&case.stream, &a.tensor, &b.tensor, &out.tensor).unwrap();
                let pairs = a.values.iter().flat_map(|&a| b.values.iter().map(move |&b| (a, b)));
                if let (I32, Some(function)) = (dtype, on_integers) {
                    out.assert_close(
                        &Vec::from_iter(pairs.map(|(a, b)| function(a as i32, b as i32).into())),
                        "i32",
                    );
                } else {
                    assert_each(
                        &out,
                        &Vec::from_iter(pairs.map(|(a, b)| on_floats(a, b))),
                        2e-38,
                        &format!("{binary:?}"),
                    );
                }
            }
        }
        for (unary, function) in
            [(Unary::Negate, i32::wrapping_neg as fn(i32) -> i32), (Unary::Abs, i32::wrapping_abs)]
        {
            let x = case.with_values(I32, &[8], Dense, &integers);
            unary.run(&case.stream, &x.tensor, &x.tensor).unwrap();
            x.assert_close(&integers.map(|x| function(x as i32).into()), "i32");
        }
    });
}

/// The element of `operand` that broadcasts to element `index` of `shape`.
fn repeated(operand: &Operand, shape: &[usize], mut index: usize) -> f64 {
    let (mut place, mut stride) = (0, 1);
    for (&own, &size) in operand.tensor.shape().iter().rev().zip(shape.iter().rev()) {
        (place, stride, index) = (place + index % size % own * stride, stride * own, index / size);
    }
    operand.values[place]
}

/// On a GPU, each round is likely to compile a new kernel.
pub fn rounds(case: &Case, on_cpu: usize) -> usize {
    if case.device() == Device::CPU { on_cpu } else { on_cpu / if case.is_software_gpu() { 30 } else { 5 } }
}

#[test]
fn any_shapes_layouts_and_types_broadcast() {
    on_each_device(|case| {
        for round in case.share(0..rounds(case, 120)) {
            let mut shape: Vec<usize> = (0..round % 5).map(|_| case.rng.usize(1..6)).collect();
            if let Some(last) = shape.last_mut() {
                *last = [case.rng.usize(1..700), 8 * case.rng.usize(1..40)][round % 2];
            }
            let mut tensor = |shape: &[usize]| {
                let layout = if round % 2 == 1 { Dense } else { case.rng.choice(LAYOUTS).unwrap() };
                let dtype = case.rng.choice(FLOATS).unwrap();
                case.random(dtype, shape, layout)
            };
            let part: Vec<_> = shape
                .iter()
                .enumerate()
                .map(|(axis, &size)| if (round / 5 + axis) % 3 == 0 { 1 } else { size })
                .collect();
            let (x, y, out) =
                (tensor(&shape), tensor(&part[shape.len().min(round / 3 % 2)..]), tensor(&shape));
            scaled_add(&case.stream, 0.5, &x.tensor, -3.0, &y.tensor, &out.tensor).unwrap();
            let reference = (0..x.values.len()).map(|at| 0.5 * x.values[at] - 3.0 * repeated(&y, &shape, at));
            out.assert_close(&reference.collect::<Vec<_>>(), &format!("{:?} and {:?}", x.tensor, y.tensor));
        }
    });
}

#[test]
fn a_zero_factor_leaves_its_term_out() {
    on_each_device(|case| {
        let (x, y) = (case.random(F32, &[37], Dense), case.poisoned(F32, &[37], Dense));
        scaled_add(&case.stream, 2.0, &x.tensor, 0.0, &y.tensor, &y.tensor).unwrap();
        y.assert_close(&zip(&x.values, &x.values, |x, _| 2.0 * x), "2 * x");
    });
}

fn check_swiglu(case: &mut Case, dtype: DType, layout: Layout, [rows, size]: [usize; 2]) -> Path {
    let values: Vec<f64> = (0..rows * 2 * size).map(|_| 12.0 * case.rng.f64() - 6.0).collect();
    let both = case.with_values(dtype, &[rows, 2 * size], layout, &values);
    let [gate, up] = [0, size].map(|start| both.tensor.narrow(1, start..start + size).unwrap());
    let (y, dy) = (case.poisoned(dtype, &[rows, size], layout), case.random(dtype, &[rows, size], layout));
    let path = swiglu(&case.stream, &gate, &up, &y.tensor).unwrap();
    swiglu_backward(&case.stream, &gate, &up, &dy.tensor, [&gate, &up]).unwrap();

    let (mut outputs, mut gradients) = (Vec::new(), Vec::new());
    for (row, dy) in both.values.chunks(2 * size).zip(dy.values.chunks(size)) {
        let (gate, up) = row.split_at(size);
        outputs.extend(zip(gate, up, |gate, up| activate(Activation::Silu, gate)[0] * up));
        gradients.extend(zip(
            &zip(gate, up, |gate, up| activate(Activation::Silu, gate)[1] * up),
            dy,
            |a, b| a * b,
        ));
        gradients.extend(zip(gate, dy, |gate, dy| activate(Activation::Silu, gate)[0] * dy));
    }
    y.assert_close(&outputs, "swiglu");
    both.assert_gradient(&gradients, "its gradients, in place");
    path
}

#[test]
fn swiglu_takes_the_halves_of_one_tensor() {
    on_each_device(|case| {
        let paths = [
            check_swiglu(case, F32, Dense, [37, 1032]),
            check_swiglu(case, BF16, Dense, [5, 1400]),
            check_swiglu(case, F16, Padded, [7, 1301]),
        ];
        if paths[0].kind() == PathKind::Portable {
            assert_eq!(
                paths.map(|path| path.to_string()),
                ["portable vectors", "portable vectors", "portable strided"]
            );
        }
    });
}

#[test]
fn bad_tensors_are_refused_and_empty_ones_are_not() {
    on_each_device(|case| {
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Dense).tensor;
        let (x, row, integers, doubles) =
            (new(F32, &[4, 4]), new(F32, &[4]), new(I32, &[4, 4]), new(F64, &[4, 4]));
        let (short, empty, out) = (new(F32, &[3]), new(F32, &[0, 4]), new(F32, &[4, 4]));
        let add = |a: &Tensor, b: &Tensor, out: &Tensor| Binary::Add.run(&case.stream, a, b, out);
        let refusals = [
            (add(&x, &short, &out), TensorProblem::Shape),
            (add(&x, &row, &row), TensorProblem::Shape),
            (add(&x, &integers, &out), TensorProblem::Type),
            (add(&x, &integers, &integers), TensorProblem::Type),
            (add(&doubles, &doubles, &doubles), TensorProblem::Type),
            (Binary::Divide.run(&case.stream, &integers, &integers, &integers), TensorProblem::Type),
            (add(&x, &x.transpose(0, 1).unwrap(), &x), TensorProblem::Overlap),
            (add(&x, &x.narrow(0, 0..1).unwrap(), &x), TensorProblem::Overlap),
            (add(&x, &x, &row.broadcast(&[4, 4]).unwrap()), TensorProblem::Overlap),
            (swiglu_backward(&case.stream, &x, &x, &x, [&out, &out]), TensorProblem::Overlap),
            (swiglu_backward(&case.stream, &x, &x, &x, [&out, &row]), TensorProblem::Shape),
        ];
        for (number, (result, problem)) in refusals.into_iter().enumerate() {
            assert_eq!(problem_of(result), Some(problem), "case {number}");
        }
        if case.device() != Device::CPU {
            let on_host = Tensor::new(&Storage::<f32>::zeros(4, Device::CPU).unwrap(), &[4]).unwrap();
            assert_eq!(problem_of(add(&x, &on_host, &out)), Some(TensorProblem::Device));
        }
        assert_eq!(add(&empty, &row, &empty).unwrap().kind(), PathKind::Empty);
    });
}
