//! Runs a few steps of decoding, on the model that is named or else on a small random one.
//!
//! ```sh
//! cargo run --release -p anywarp-llm --example decode_step -- [MODEL]
//! ```

use std::time::Instant;

use anywarp_core::Device;
use anywarp_llm::{Context, Model, Result, Sampler, Source};

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let model = match std::env::args_os().nth(1) {
        Some(name) => Model::load(&Source::open(name)?, device)?,
        None => Model::random(4, 4, device)?,
    };
    println!("Each step reads {:.1} MB of weights on {device}.", 1e-6 * model.step_bytes() as f64);

    let (mut context, mut sampler) = (Context::new(&model)?, Sampler::new().top_k(40));
    let mut token = 1;
    for position in 0..8 {
        // The first step on a GPU also compiles the kernels.
        let start = Instant::now();
        token = sampler.sample(&context.feed(&[token])?)?;
        println!("step {position}: token {token} in {:.2?}", start.elapsed());
    }
    Ok(())
}
