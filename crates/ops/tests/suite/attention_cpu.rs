//! What only the CPU's attention has: a choice of paths, and ways to share work among threads.

use anywarp_core::{Device, Storage, Stream};
use anywarp_ops::{Attention, Tensor};

fn tensor(values: &[f32], shape: &[usize]) -> (Storage<f32>, Tensor) {
    let storage = Storage::from_slice(values, Device::CPU).unwrap();
    let tensor = Tensor::new(&storage, shape).unwrap();
    (storage, tensor)
}

/// With equal scores, a causal query gets the mean of the values so far.
#[test]
fn both_paths_sum_a_long_sequence_accurately() {
    const KEYS: usize = 50_000;
    let values: Vec<f32> = (0..KEYS).map(|key| 1.0 + (key % 1013) as f32 / 1013.0).collect();
    let [k, v] = [&vec![0.0; KEYS], &values].map(|values| tensor(values, &[1, 1, KEYS, 1]).1);
    for (queries, is_decoding) in [(2, true), (17, false)] {
        let [(_, q), (results, out)] =
            [0.0, f32::NAN].map(|it| tensor(&vec![it; queries], &[1, 1, queries, 1]));
        let stream = Stream::new(Device::CPU).unwrap();
        let path = Attention::new().causal(true).forward(&stream, [&q, &k, &v], &out).unwrap();
        assert_eq!(path.to_string().ends_with("decoding"), is_decoding, "{path}");
        for (seen, result) in (KEYS - queries + 1..).zip(results.to_vec().unwrap()) {
            let mean = values[..seen].iter().map(|&value| f64::from(value)).sum::<f64>() / seen as f64;
            assert!((f64::from(result) / mean - 1.0).abs() < 2e-6, "{result} for {mean} on {path}");
        }
    }
}

#[cfg(all(unix, target_arch = "x86_64"))]
#[test]
fn each_instruction_set_and_other_numbers_of_threads() {
    let isas = anywarp_core::toolchain::host_isas();
    for (&isa, threads) in isas.iter().chain(&isas[..1]).zip([16, 1, 3, 5]) {
        crate::harness::run_again("attention::", isa, threads);
    }
}
