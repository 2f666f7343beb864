//! Runs the PTX that NVIDIA's GPUs get on the CPU, beside the CPU's own path.

use anywarp_core::raw::KernelFeatures;
use anywarp_core::{Device, Storage, Stream, f16};
use anywarp_ir::{Factor, Tile, TileShape};

use super::Gpu;
use crate::check::Check;
use crate::{Attention, Tensor};

fn check(size: usize, shared_bytes: usize, expected_path: &str) {
    let (stream, mut rng) = (Stream::new(Device::CPU).unwrap(), fastrand::Rng::with_seed(1));
    let random = |shape: [usize; 4]| {
        let count = shape.iter().product();
        let values: Vec<_> = (0..count).map(|_| f16::from_f32(3.0 * rng.f32() - 1.5)).collect();
        let storage = Storage::from_slice(&values, Device::CPU).unwrap();
        (Tensor::new(&storage, &shape).unwrap(), storage)
    };
    let (queries, keys) = ([1, 2, 75, size], [1, 1, 90, size]);
    let [q, k, v, found, expected] = [queries, keys, keys, queries, queries].map(random);
    let (attention, inputs) = (Attention::new().causal(true).scale(0.5), [&q.0, &k.0, &v.0]);
    attention.forward(&stream, inputs, &expected.0).unwrap();

    let tiles = vec![Tile { shape: TileShape::M16N8K16, factor: Factor::F16 }];
    let features = KernelFeatures { tiles, warps: true, shared_bytes };
    let problem = attention.checked(Check::new("attention", &stream), inputs, &found.0).unwrap();
    let path = Gpu { stream: &stream, features, forced: Some(0) }.forward(&problem).unwrap();
    assert_eq!(path.to_string(), expected_path);
    for (found, expected) in found.1.to_vec().unwrap().into_iter().zip(expected.1.to_vec().unwrap()) {
        assert!((found.to_f32() - expected.to_f32()).abs() < 2e-3, "{found} is not {expected}");
    }
}

#[test]
fn tiles_of_16_rows_attend_rightly() {
    // With so little shared memory a step is one tile deep, and the kernel compiles quickly.
    check(24, 4 << 10, "portable 64x16 in 4 warps on matrix units");
}

#[test]
fn wide_stages_have_no_gaps() {
    check(120, 16 << 10, "portable 64x32 in 4 warps on matrix units");
}
