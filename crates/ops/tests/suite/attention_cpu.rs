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

#[test]
fn gradients_stay_accurate_where_the_log_sum_exp_has_lost_its_fraction() {
    const QUERIES: usize = 150;
    let (stream, rows) = (Stream::new(Device::CPU).unwrap(), [1, 1, QUERIES, 1]);
    for magnitude in [1e3, 1e6, 1e12] {
        // Three keys tie, and the last is far behind.
        let q: Vec<f32> = (0..QUERIES).map(|query| magnitude * (1.0 + query as f32 / 7.0)).collect();
        let d_out: Vec<f32> = (0..QUERIES).map(|query| query as f32).collect();
        let [q, d_out, out, dq] = [&q, &d_out, &q, &q].map(|values| tensor(values, &rows).1);
        let [(_, k), (_, v), (_, dk), (results, dv)] =
            [[1.0, 1.0, 1.0, 0.5], [1.0, 2.0, 6.0, 7.0], [f32::NAN; 4], [f32::NAN; 4]]
                .map(|values| tensor(&values, &[1, 1, 4, 1]));
        let attention = Attention::new().log_sum_exp(&tensor(&[0.0; QUERIES], &rows[..3]).1);
        attention.forward(&stream, [&q, &k, &v], &out).unwrap();
        attention.backward(&stream, [&q, &k, &v], &out, &d_out, [&dq, &dk, &dv]).unwrap();
        let third = (0..QUERIES).sum::<usize>() as f32 / 3.0;
        for (result, expected) in results.to_vec().unwrap().into_iter().zip([third, third, third, 0.0]) {
            assert!((result - expected).abs() <= 1e-5 * expected, "{result} for {expected} at {magnitude}");
        }
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zero_beside_an_infinite_value() {
    for queries in [2, 20] {
        let [(_, q), (results, out)] = [(); 2].map(|()| tensor(&vec![1.0; queries], &[1, 1, queries, 1]));
        let [k, v] = [1.0, f32::INFINITY].map(|value| tensor(&[value], &[1; 4]).1);
        let stream = Stream::new(Device::CPU).unwrap();
        Attention::new().causal(true).forward(&stream, [&q, &k, &v], &out).unwrap();
        assert_eq!(results.to_vec().unwrap(), [vec![0.0; queries - 1], vec![f32::INFINITY]].concat());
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
