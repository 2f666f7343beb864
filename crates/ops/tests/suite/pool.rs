//! Max pooling and its gradient, against a plain search.

use anywarp_core::DType::{F16, F32};
use anywarp_core::{Error, TensorProblem};
use anywarp_ops::{MaxPool2d, PathKind};

use crate::conv::{LAYOUTS, Layer};
use crate::harness::Layout::{ChannelsLast, Dense};
use crate::harness::{FLOATS, on_each_device};

/// `y` and `dx`.
fn reference(layer: Layer, x: &[f64], dy: &[f64]) -> [Vec<f64>; 2] {
    let (pixels, places, terms) = (layer.x[2] * layer.x[3], layer.y()[2] * layer.y()[3], layer.terms());
    let (mut winners, mut dx) = (vec![None::<usize>; dy.len()], vec![0.0; x.len()]);
    for plane in 0..layer.x[0] * layer.x[1] {
        for &[pixel, _, place] in &terms {
            let (at, winner) = (plane * pixels + pixel, &mut winners[plane * places + place]);
            if winner.is_none_or(|best| x[at] > x[best] || x[at].is_nan()) {
                *winner = Some(at);
            }
        }
    }
    winners.iter().zip(dy).for_each(|(winner, dy)| winner.iter().for_each(|&at| dx[at] += dy));
    [winners.iter().map(|winner| winner.map_or(f64::NEG_INFINITY, |at| x[at])).collect(), dx]
}

#[test]
fn the_reference_gradient_matches_finite_differences() {
    let (layer, mut rng) = (Layer::new([1, 2, 5, 6], 2, 3, 2), fastrand::Rng::with_seed(1));
    let [x, dy]: [Vec<f64>; 2] = [60, 18].map(|count| (0..count).map(|_| rng.f64()).collect());
    let loss = |x: &[f64]| reference(layer, x, &dy)[0].iter().zip(&dy).map(|(y, dy)| y * dy).sum::<f64>();
    for (index, gradient) in reference(layer, &x, &dy)[1].iter().enumerate() {
        let mut moved = x.clone();
        moved[index] += 1e-7;
        assert!(((loss(&moved) - loss(&x)) / 1e-7 - gradient).abs() < 1e-6);
    }
}

#[test]
fn random_pools_with_ties_and_nans_match_the_reference() {
    on_each_device(|case| {
        for round in case.share(0..if case.is_software_gpu() { 3 } else { 60 }) {
            let channels = if round % 2 == 0 { 16 * case.rng.usize(1..4) } else { case.rng.usize(1..45) };
            let mut layer = Layer::random(case, channels, channels, 1);
            layer.padding = [0, 1].map(|axis| layer.padding[axis].min(layer.taps[axis] / 2));
            [2, 3].into_iter().for_each(|axis| layer.x[axis] += 6);
            if round % 7 == 6 {
                // On a CPU, so large an image is cut into bands.
                layer.x = [1, channels.min(16), 80, 70];
                layer.filters = layer.x[1];
            }
            let pool = MaxPool2d::new(layer.taps)
                .stride(layer.stride)
                .padding(layer.padding)
                .dilation(layer.dilation);
            let dtype = FLOATS[round % 3];
            let layouts =
                [(); 2].map(|()| if round % 4 == 0 { ChannelsLast } else { LAYOUTS[case.rng.usize(..5)] });
            let mut value = |_| match case.rng.i8(-12..12) {
                -12 => f64::NAN,
                ..-5 => f64::NEG_INFINITY,
                small => f64::from(small / 2),
            };
            let values: Vec<f64> = (0..layer.x.iter().product::<usize>()).map(&mut value).collect();
            let (x, dx) = (
                case.with_values(dtype, &layer.x, layouts[0], &values),
                case.poisoned(dtype, &layer.x, layouts[0]),
            );
            let (dy, y) =
                (case.random(dtype, &layer.y(), layouts[1]), case.random(dtype, &layer.y(), layouts[1]));
            let [maxima, gradients] = reference(layer, &x.values, &dy.values);

            pool.forward(&case.stream, &x.tensor, &y.tensor).unwrap();
            let is_same = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan());
            assert!(y.read().iter().zip(&maxima).all(is_same), "y of {layer:?} in {layouts:?}");
            pool.backward(&case.stream, &x.tensor, &dy.tensor, &dx.tensor).unwrap();
            dx.assert_close(&gradients, &format!("dx of {layer:?}"));
        }
    });
}

#[test]
fn an_empty_batch_works_and_bad_input_is_refused() {
    on_each_device(|case| {
        let [x, y] = [[1, 2, 4, 4], [1, 2, 2, 2]].map(|shape| case.random(F32, &shape, Dense).tensor);
        let (narrow, pool, stream) =
            (case.random(F16, y.shape(), Dense).tensor, MaxPool2d::new([2, 2]), &case.stream);
        let [no_x, no_y] = [&x, &y].map(|it| it.narrow(0, 0..0).unwrap());
        assert_eq!(pool.forward(stream, &no_x, &no_y).unwrap().kind(), PathKind::Empty);
        let refusals = [
            (pool.forward(stream, &x, &narrow), TensorProblem::Type),
            (pool.forward(stream, &y, &x), TensorProblem::Shape),
            (MaxPool2d::new([5, 1]).forward(stream, &x, &y), TensorProblem::Shape),
            (pool.backward(stream, &x, &y, &x), TensorProblem::Overlap),
        ];
        for (result, expected) in refusals {
            assert!(matches!(result, Err(Error::InvalidTensor { problem, .. }) if problem == expected));
        }
        for pool in [MaxPool2d::new([0, 2]), pool.padding([2, 0])] {
            assert!(matches!(pool.forward(stream, &x, &y), Err(Error::InvalidArgument(_))));
        }
    });
}
