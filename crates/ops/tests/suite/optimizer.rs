//! AdamW and SGD.

use anywarp_core::DType::{BF16, F16, F32};
use anywarp_core::TensorProblem;
use anywarp_ops::{AdamW, Sgd};

use crate::elementwise::problem_of;
use crate::harness::Layout::{Dense, Offset, Padded};
use crate::harness::on_each_device;

const SHAPE: [usize; 2] = [9, 1111];
const COUNT: usize = SHAPE[0] * SHAPE[1];

#[test]
fn adamw_follows_the_reference_for_several_steps() {
    on_each_device(|case| {
        for (dtype, copy_type, layout, first) in
            case.share([(F32, None, Dense, 1), (BF16, Some(BF16), Dense, 1), (F16, Some(F16), Padded, 5000)])
        {
            let weights = case.random(F32, &SHAPE, layout);
            let [m, v] = [(); 2].map(|()| case.with_values(F32, &SHAPE, layout, &vec![0.0; COUNT]));
            let copy = copy_type.map(|dtype| case.poisoned(dtype, &SHAPE, layout));
            let adamw =
                AdamW::new(0.1).betas(0.8, 0.999).epsilon(1e-3).weight_decay(0.3).gradient_scale(0.125);
            let mut state = [&weights, &m, &v].map(|operand| operand.values.clone());
            for step in first..first + 3 {
                let gradient = case.random(dtype, &SHAPE, layout);
                let copy = copy.as_ref().map(|copy| &copy.tensor);
                adamw
                    .run(&case.stream, step, &gradient.tensor, &weights.tensor, [&m.tensor, &v.tensor], copy)
                    .unwrap();
                let [weights, m, v] = &mut state;
                for (at, gradient) in gradient.values.iter().map(|value| value * 0.125).enumerate() {
                    (m[at], v[at]) =
                        (0.8 * m[at] + 0.2 * gradient, 0.999 * v[at] + 0.001 * gradient * gradient);
                    let (mean, square) = (
                        m[at] / (1.0 - 0.8f64.powi(step as i32)),
                        v[at] / (1.0 - 0.999f64.powi(step as i32)),
                    );
                    weights[at] = weights[at] * (1.0 - 0.1 * 0.3) - 0.1 * mean / (square.sqrt() + 1e-3);
                }
            }
            [&weights, &m, &v]
                .iter()
                .zip(&state)
                .for_each(|(operand, values)| operand.assert_close(values, "adamw"));
            copy.inspect(|copy| copy.assert_close(&state[0], "the copy"));
        }
    });
}

#[test]
fn sgd_follows_the_reference_for_several_steps() {
    on_each_device(|case| {
        for (momentum, is_nesterov, dtype, layout) in
            case.share([(0.0, false, F32, Dense), (0.9, false, BF16, Dense), (0.9, true, F16, Offset)])
        {
            let weights = case.random(F32, &SHAPE, layout);
            let velocity = (momentum > 0.0).then(|| case.with_values(F32, &SHAPE, layout, &vec![0.0; COUNT]));
            let copy = (dtype != F32).then(|| case.poisoned(dtype, &SHAPE, layout));
            let sgd =
                Sgd::new(0.1).momentum(momentum).nesterov(is_nesterov).weight_decay(0.2).gradient_scale(0.5);
            let (mut exact, mut speeds) = (weights.values.clone(), vec![0.0; COUNT]);
            for _ in 0..3 {
                let gradient = case.random(dtype, &SHAPE, layout);
                let [velocity, copy] =
                    [&velocity, &copy].map(|operand| operand.as_ref().map(|it| &it.tensor));
                sgd.run(&case.stream, &gradient.tensor, &weights.tensor, velocity, copy).unwrap();
                for ((weight, speed), gradient) in exact.iter_mut().zip(&mut speeds).zip(&gradient.values) {
                    let gradient = 0.5 * gradient + 0.2 * *weight;
                    *speed = momentum * *speed + gradient;
                    *weight -= 0.1 * if is_nesterov { gradient + momentum * *speed } else { *speed };
                }
            }
            weights.assert_close(&exact, "sgd");
            velocity.inspect(|velocity| velocity.assert_close(&speeds, "the velocity"));
            copy.inspect(|copy| copy.assert_close(&exact, "the copy"));
        }
    });
}

#[test]
fn bad_input_is_refused() {
    on_each_device(|case| {
        let [gradient, weights, m, v] = [(); 4].map(|()| case.random(F32, &[4], Dense).tensor);
        let (half, single) = (case.random(F16, &[4], Dense).tensor, case.random(F32, &[1], Dense).tensor);
        let (adamw, stream) = (AdamW::new(0.1), &case.stream);
        let settings =
            [(adamw, 0), (adamw.betas(0.9, 1.0), 1), (adamw.epsilon(f64::NAN), 1), (AdamW::new(-1.0), 1)];
        for (adamw, step) in settings {
            assert_eq!(problem_of(adamw.run(stream, step, &gradient, &weights, [&m, &v], None)), None);
        }
        let run =
            |gradient, weights, v, copy| problem_of(adamw.run(stream, 1, gradient, weights, [&m, v], copy));
        assert_eq!(run(&gradient, &half, &v, None), Some(TensorProblem::Type));
        assert_eq!(run(&gradient, &weights, &half, None), Some(TensorProblem::Type));
        assert_eq!(run(&single, &weights, &v, None), Some(TensorProblem::Shape));
        assert_eq!(run(&gradient, &weights, &single, None), Some(TensorProblem::Shape));
        assert_eq!(run(&gradient, &weights, &m, None), Some(TensorProblem::Overlap));
        assert_eq!(run(&weights, &weights, &v, None), Some(TensorProblem::Overlap));
        assert_eq!(run(&gradient, &weights, &v, Some(&weights)), Some(TensorProblem::Overlap));
        assert_eq!(
            problem_of(Sgd::new(0.1).momentum(0.9).run(stream, &gradient, &weights, None, None)),
            None
        );
    });
}
