//! Rotary position embedding.

use anywarp_core::DType::{self, BF16, F16, F32, F64, I32, I64, U32};
use anywarp_core::TensorProblem;
use anywarp_ops::RopeLayout::{self, Halves, Interleaved};
use anywarp_ops::{PathKind, Rope};

use crate::elementwise::{problem_of, rounds};
use crate::harness::Layout::{self, Dense, Offset, Padded, Transposed};
use crate::harness::{Case, FLOATS, on_each_device};

fn base_frequencies(base: f64, rotary_size: usize) -> Vec<f64> {
    (0..rotary_size / 2).map(|pair| base.powf(-2.0 * pair as f64 / rotary_size as f64)).collect()
}

/// `position` takes the number of a head.
fn rotated(
    x: &[f64],
    size: usize,
    layout: RopeLayout,
    frequencies: &[f64],
    position: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let mut y = x.to_vec();
    for (number, head) in y.chunks_mut(size).enumerate() {
        for (pair, frequency) in frequencies.iter().enumerate() {
            let (i, j) =
                if layout == Halves { (pair, pair + frequencies.len()) } else { (2 * pair, 2 * pair + 1) };
            let (sine, cosine) = (position(number) * frequency).sin_cos();
            (head[i], head[j]) = (head[i] * cosine - head[j] * sine, head[j] * cosine + head[i] * sine);
        }
    }
    y
}

#[test]
fn the_opposite_rotation_is_the_gradient() {
    let (x, dy, frequencies) = ([0.3, -0.8, 0.5, 0.1], [0.7, 0.2, -0.4, 0.9], base_frequencies(100.0, 4));
    let loss = |x: [f64; 4]| {
        rotated(&x, 4, Halves, &frequencies, |_| 7.0).iter().zip(dy).map(|(y, dy)| y * dy).sum::<f64>()
    };
    for (at, slope) in rotated(&dy, 4, Halves, &frequencies, |_| -7.0).into_iter().enumerate() {
        let mut moved = x;
        moved[at] += 1e-6;
        assert!(((loss(moved) - loss(x)) / 1e-6 - slope).abs() < 1e-8);
    }
}

/// Forward into another tensor, and backward in place.
fn check(
    case: &mut Case,
    layout: RopeLayout,
    types: [DType; 2],
    memory: Layout,
    shape: [usize; 4],
    rotary: usize,
) {
    let [_, _, sequence, size] = shape;
    let start = case.rng.usize(100_000..4_000_000);
    let rope = Rope::new().layout(layout).base(5e5).start(start).rotary_size(rotary);
    let (x, y) = (case.random(types[0], &shape, memory), case.poisoned(types[1], &shape, memory));
    rope.forward(&case.stream, &x.tensor, &y.tensor).unwrap();
    rope.backward(&case.stream, &x.tensor, &x.tensor).unwrap();
    let reference = |sign: f64| {
        rotated(&x.values, size, layout, &base_frequencies(5e5, rotary), |head| {
            sign * (start + head % sequence) as f64
        })
    };
    y.assert_close(&reference(1.0), &format!("{rope:?}"));
    x.assert_gradient(&reference(-1.0), &format!("{rope:?}"));
}

#[test]
fn angles_stay_precise_at_far_positions() {
    on_each_device(|case| {
        check(case, Halves, [F32, F32], Dense, [2, 3, 67, 128], 128);
        check(case, Interleaved, [F32, F32], Dense, [1, 2, 5, 80], 40);
        check(case, Interleaved, [BF16, BF16], Dense, [1, 5, 3, 64], 64);
        check(case, Halves, [F32, F16], Padded, [2, 2, 3, 23], 14);
        check(case, Interleaved, [F32, F32], Transposed, [1, 2, 9, 22], 18);
        check(case, Halves, [F32, F32], Dense, [1, 2, 3, 8], 0);
        // Enough for a small GPU to give each thread several heads.
        check(case, Halves, [F32, F16], Offset, [1, 37, 80, 48], 48);
        for _ in 0..rounds(case, 44) {
            let size = case.rng.usize(2..100);
            let shape = [case.rng.usize(1..3), case.rng.usize(1..5), case.rng.usize(1..9), size];
            let (types, rotary) =
                ([(); 2].map(|()| case.rng.choice(FLOATS).unwrap()), case.rng.usize(1..=size / 2) * 2);
            let layout = case.rng.choice([Halves, Interleaved]).unwrap();
            let memory = case.rng.choice([Dense, Offset, Padded, Transposed]).unwrap();
            check(case, layout, types, memory, shape, rotary);
        }
    });
}

#[test]
fn positions_and_frequencies_can_be_tensors() {
    on_each_device(|case| {
        for (index_type, frequency_type, position_shape) in
            case.share([(I32, F32, &[2, 3][..]), (I64, F64, &[3]), (U32, F32, &[2, 3])])
        {
            let positions = [131_071.0, 0.0, -5.0, 1_000_003.0, 77.0, 16e6];
            let positions = case.with_values(
                index_type,
                position_shape,
                Padded,
                &positions[..position_shape.iter().product()],
            );
            let frequencies = [1.0, 0.37, -0.011, 0.0, 2.0, 45.6, 3e-7, 1e-30];
            let frequencies = case.with_values(frequency_type, &[8], Offset, &frequencies);
            let x = case.random(F32, &[2, 4, 3, 16], Dense);
            let rope = Rope::new().positions(&positions.tensor).frequencies(&frequencies.tensor).start(2);
            rope.forward(&case.stream, &x.tensor, &x.tensor).unwrap();
            let position =
                |head: usize| positions.values[(head / 12 * 3 + head % 3) % positions.values.len()] + 2.0;
            x.assert_close(
                &rotated(&x.values, 16, Halves, &frequencies.values, position),
                &format!("{rope:?}"),
            );
        }
    });
}

#[test]
fn one_call_fills_a_cache_from_a_fused_projection() {
    on_each_device(|case| {
        for (tokens, size, rotary, layout) in [(1, 64, 64, Interleaved), (5, 32, 16, Halves)] {
            let fused = case.random(F32, &[1, tokens, 10, size], Dense);
            let [q, k, v] = [0..6, 6..8, 8..10]
                .map(|heads| fused.tensor.transpose(1, 2).unwrap().narrow(1, heads).unwrap());
            let cache = case.with_values(F16, &[2, 2, 12, size], Dense, &vec![0.0; 48 * size]);
            let [keys, values] =
                [0..1, 1..2].map(|it| cache.tensor.narrow(0, it).unwrap().narrow(2, 7..7 + tokens).unwrap());
            let rope = Rope::new().layout(layout).rotary_size(rotary).start(7);
            rope.forward_qkv(&case.stream, [&q, &k, &v], [&q, &keys, &values]).unwrap();

            let turned = rotated(&fused.values, size, layout, &base_frequencies(1e4, rotary), |head| {
                (7 + head / 10) as f64
            });
            let (mut in_fused, mut in_cache) = (fused.values.clone(), cache.values.clone());
            for (at, (&turned, &plain)) in turned.iter().zip(&fused.values).enumerate() {
                match (at / size / 10, at / size % 10) {
                    (_, ..6) => in_fused[at] = turned,
                    (token, head) => {
                        in_cache[((head - 6) * 12 + 7 + token) * size + at % size] =
                            if head < 8 { turned } else { plain }
                    }
                }
            }
            fused.assert_close(&in_fused, "the queries");
            cache.assert_close(&in_cache, "the cache");
        }
    });
}

#[test]
fn bad_input_is_refused() {
    on_each_device(|case| {
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Dense).tensor;
        let (x, odd, flat, empty) =
            (new(F32, &[1, 2, 2, 8]), new(F32, &[1, 2, 2, 7]), new(F32, &[8]), new(F32, &[1, 2, 0, 8]));
        let (integers, stream) = (new(I32, &[3]), &case.stream);
        let run = |rope: Rope| problem_of(rope.forward(stream, &x, &x));
        for rope in [
            Rope::new().rotary_size(3),
            Rope::new().rotary_size(10),
            Rope::new().base(0.0),
            Rope::new().start(1 << 31),
        ] {
            assert_eq!(run(rope), None);
        }
        assert_eq!(run(Rope::new().positions(&integers)), Some(TensorProblem::Shape));
        assert_eq!(run(Rope::new().positions(&flat)), Some(TensorProblem::Type));
        assert_eq!(run(Rope::new().frequencies(&flat)), Some(TensorProblem::Shape));
        for (x, y) in [(&odd, &odd), (&flat, &flat), (&x, &odd)] {
            assert_eq!(problem_of(Rope::new().forward(stream, x, y)), Some(TensorProblem::Shape));
        }
        assert_eq!(
            problem_of(Rope::new().forward(stream, &x, &x.transpose(1, 2).unwrap())),
            Some(TensorProblem::Overlap)
        );
        assert_eq!(
            problem_of(Rope::new().forward_qkv(stream, [&x; 3], [&x; 3])),
            Some(TensorProblem::Overlap)
        );
        assert_eq!(Rope::new().forward(stream, &empty, &empty).unwrap().kind(), PathKind::Empty);
    });
}
