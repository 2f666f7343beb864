//! Runs the PTX that NVIDIA's GPUs get on the CPU, beside the CPU's own path.

use anywarp_core::raw::KernelFeatures;
use anywarp_core::{Device, Storage, Stream, f16};
use anywarp_ir::{Factor, Tile, TileShape};

use super::{Gpu, Gradients};
use crate::check::Check;
use crate::{Attention, Tensor};

fn check(shape: TileShape, size: usize, tiling: usize, has_backward: bool) {
    let (stream, mut rng) = (Stream::new(Device::CPU).unwrap(), fastrand::Rng::with_seed(1));
    let mut random = |shape: [usize; 4]| {
        let values: Vec<_> =
            (0..shape.iter().product()).map(|_| f16::from_f32(3.0 * rng.f32() - 1.5)).collect();
        let storage = Storage::from_slice(&values, Device::CPU).unwrap();
        (Tensor::new(&storage, &shape).unwrap(), storage)
    };
    let shapes = [[1, 2, 75, size], [1, 1, 90, size]];
    let [q, k, v, d_out] = [0, 1, 1, 0].map(|side| random(shapes[side]).0);
    let [found, expected] = [(); 2].map(|_| [0, 0, 1, 1].map(|side| random(shapes[side])));
    let saved = Tensor::new(&Storage::<f32>::zeros(150, Device::CPU).unwrap(), &shapes[0][..3]).unwrap();
    let attention = Attention::new().causal(true).log_sum_exp(&saved);

    let [out, dq, dk, dv] = expected.each_ref().map(|it| &it.0);
    attention.forward(&stream, [&q, &k, &v], out).unwrap();
    attention.backward(&stream, [&q, &k, &v], out, &d_out, [dq, dk, dv]).unwrap();

    let tiles = vec![Tile { shape, factor: Factor::F16 }];
    let features = KernelFeatures { tiles, warps: true, shared_bytes: 99 << 10 };
    let gpu = Gpu { stream: &stream, features, forced: Some(tiling) };
    let [out, dq, dk, dv] = found.each_ref().map(|it| &it.0);
    let problem = attention.checked(Check::new("attention", &stream), [&q, &k, &v], out).unwrap();
    assert!(gpu.forward(&problem).unwrap().to_string().contains("matrix units"));
    if has_backward {
        gpu.backward(&problem, &Gradients { out: &d_out, q: dq, k: dk, v: dv }).unwrap();
    }
    for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
        let pairs = found.1.to_vec().unwrap().into_iter().zip(expected.1.to_vec().unwrap());
        let [error, size] = pairs.fold([0.0; 2], |[error, size], (a, b)| {
            [error + (a.to_f32() - b.to_f32()).powi(2), size + b.to_f32().powi(2)]
        });
        assert!(
            (index > 0 && !has_backward) || error < 1e-6 * size,
            "output {index}: {}",
            (error / size).sqrt()
        );
    }
}

#[test]
fn tiles_of_16_by_8_work_in_both_directions() {
    check(TileShape::M16N8K16, 24, 0, true);
}

#[test]
fn tiles_of_16_by_16_work_with_whole_chunks() {
    check(TileShape::M16N16K16, 64, 0, false);
}
