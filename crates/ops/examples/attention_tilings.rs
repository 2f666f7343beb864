//! Prints a GPU's rate for some tilings, with 32 heads of 4,096 tokens in f16.
//!
//! Usage: `attention_tilings forward|backward SIZE causal|full INDEX...`. `ANYWARP_DEVICE` names the device.

use std::error::Error;

use anywarp_core::{Device, Storage, Stream, f16};
use anywarp_ops::{Attention, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HEADS: usize = 32;
const TOKENS: usize = 4096;
/// To warm up, and then again to be timed.
const RUNS: u32 = 30;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [pass, size, mask, indices @ ..] = &arguments[..] else {
        return Err("usage: attention_tilings forward|backward SIZE causal|full INDEX...".into());
    };
    let (is_forward, size, is_causal) = (pass == "forward", size.parse::<usize>()?, mask == "causal");
    let device = Device::from_env()?;
    let stream = Stream::new(device)?;
    // Zeros would take less power, and so run at a higher clock rate.
    let random: Vec<_> = (0..65_521).map(|_| f16::from_f32(3.5 * fastrand::f32() - 1.75)).collect();
    let values = random.repeat((HEADS * TOKENS * size).div_ceil(random.len()));
    let tensor = || Tensor::new(&Storage::from_slice(&values, device)?, &[1, HEADS, TOKENS, size]);
    let [q, k, v, out, d_out] = [tensor()?, tensor()?, tensor()?, tensor()?, tensor()?];
    let gradients = [&tensor()?, &tensor()?, &tensor()?];
    let saved = Tensor::new(&Storage::<f32>::zeros(HEADS * TOKENS, device)?, &[1, HEADS, TOKENS])?;

    for index in indices {
        let attention = Attention::new().causal(is_causal).log_sum_exp(&saved).tiling(index.parse()?);
        attention.forward(&stream, [&q, &k, &v], &out)?;
        let run = || match is_forward {
            true => attention.forward(&stream, [&q, &k, &v], &out),
            false => attention.backward(&stream, [&q, &k, &v], &out, &d_out, gradients),
        };
        let (path, runs) = (run()?, || (0..RUNS).try_for_each(|_| run().map(drop)).and(stream.record()));
        let (start, end) = (runs()?, runs()?);
        end.synchronize()?;
        let micros = 1e6 * end.elapsed_since(&start)?.as_secs_f64() / f64::from(RUNS);
        let products = if is_forward { 2 } else { 5 } * HEADS * TOKENS * TOKENS * size;
        let rate = if is_causal { 1e-6 } else { 2e-6 } * products as f64 / micros;
        println!("{device} {pass} {size} {mask} {index} {rate:7.1} TFLOP/s {micros:9.1} us  {path}");
    }
    Ok(())
}
