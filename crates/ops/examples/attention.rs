//! Attends to a prompt, and then decodes one token against the same cache, on the device that `ANYWARP_DEVICE` names.

use anywarp_core::{Device, Result, Storage, Stream, f16};
use anywarp_ops::{Attention, Tensor};

const HEADS: usize = 8;
const KEY_HEADS: usize = 2;
const SIZE: usize = 64;
const PROMPT: usize = 100;
const CAPACITY: usize = 256;

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let stream = Stream::new(device)?;
    // Memory is by token, as a model's projections leave it. Attention sees it by head.
    let by_token = |tokens: usize, heads: usize| -> Result<(Tensor, Storage<f16>)> {
        let values: Vec<_> = (0..tokens * heads * SIZE).map(|_| f16::from_f32(fastrand::f32())).collect();
        let storage = Storage::from_slice(&values, device)?;
        Ok((Tensor::new(&storage, &[1, tokens, heads, SIZE])?.transpose(1, 2)?, storage))
    };
    let ((q, _), (out, results)) = (by_token(PROMPT + 1, HEADS)?, by_token(PROMPT + 1, HEADS)?);
    let ((k, _), (v, _)) = (by_token(CAPACITY, KEY_HEADS)?, by_token(CAPACITY, KEY_HEADS)?);

    let attention = Attention::new().causal(true);
    for tokens in [0..PROMPT, PROMPT..PROMPT + 1] {
        let (keys, values) = (k.narrow(2, 0..tokens.end)?, v.narrow(2, 0..tokens.end)?);
        let (queries, out) = (q.narrow(2, tokens.clone())?, out.narrow(2, tokens.clone())?);
        let path = attention.forward(&stream, [&queries, &keys, &values], &out)?;
        println!("tokens {tokens:?} on {device}: {path}");
    }
    println!("the last token's output starts {:?}", &results.to_vec()?[PROMPT * HEADS * SIZE..][..4]);
    Ok(())
}
