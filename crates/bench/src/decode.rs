//! A language model's rates, measured as llama.cpp's `llama-bench` measures them.

use std::path::PathBuf;
use std::time::Instant;

use anywarp_core::{DType, Device, Stream};
use anywarp_llm::{Context, Model, Sampler, Source, random_weights};
use anywarp_ops::Linear;
use clap::builder::RangedU64ValueParser;
use serde::Serialize;

use crate::case::{Inputs, Scale};
use crate::{ROUNDS, Result, copy_bandwidth, median, seconds_per_call};

#[derive(clap::Args)]
pub struct Options {
    /// As for `anywarp generate` [default: random Q4_0 weights in the shape of Llama 2 7B]
    #[arg(long)]
    model: Option<PathBuf>,
    /// As `anywarp devices` names it [default: $ANYWARP_DEVICE, else the best]
    #[arg(long, value_name = "D")]
    device: Option<Device>,
    /// The prompt's length [default: 512; 32 for the 7B shape on a CPU]
    #[arg(long, value_name = "N", value_parser = count())]
    prompt_tokens: Option<usize>,
    /// The steps of decoding, from an empty context [default: 128; 8 for the 7B shape on a CPU]
    #[arg(long, value_name = "N", value_parser = count())]
    tokens: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1 << 24)
}

#[derive(Serialize)]
struct Report {
    device: String,
    device_name: String,
    /// On the CPU.
    threads: Option<u32>,
    model: String,
    copy_bytes_per_second: f64,
    prompt: Tokens,
    decode: Tokens,
    step: Reading,
    /// Without a model's file.
    gemv: Option<Reading>,
}

#[derive(Serialize)]
struct Tokens {
    tokens: usize,
    tokens_per_second: f64,
}

/// Of weights.
#[derive(Serialize)]
struct Reading {
    bytes: usize,
    seconds: f64,
    bytes_per_second: f64,
    share_of_copy: f64,
}

pub fn run(options: Options, print: &mut dyn FnMut(&str) -> Result) -> Result {
    let device = options.device.map_or_else(Device::from_env, Ok)?;
    let (stream, scale, facts) = (Stream::new(device)?, Scale::of(device)?, device.capabilities()?);
    let source = options.model.as_ref().map(Source::open).transpose()?;
    let bandwidth = copy_bandwidth(&stream)?;
    let reading = |bytes: usize, seconds: f64| {
        let bytes_per_second = bytes as f64 / seconds;
        Reading { bytes, seconds, bytes_per_second, share_of_copy: bytes_per_second / bandwidth }
    };
    let gemv = source.is_none().then(|| time_gemv(&stream, scale)).transpose()?;
    let (model, name) = match source.zip(options.model) {
        Some((source, path)) => (Model::load(&source, device)?, path.display().to_string()),
        None if scale == Scale::Software => (Model::random(2, 1, device)?, "random Q4_0, tiny".into()),
        None => (Model::random(32, 32, device)?, "random Q4_0, in the shape of Llama 2 7B".into()),
    };
    let is_slow = scale == Scale::Software || (scale == Scale::Cpu && gemv.is_some());
    let [prompt, steps] = if is_slow { [32, 8] } else { [512, 128] }.map(|it| model.config().context.min(it));
    let (prompt, steps) = (options.prompt_tokens.unwrap_or(prompt), options.tokens.unwrap_or(steps));
    let [prompt_seconds, step_seconds] = time_model(&model, prompt, steps)?;
    let report = Report {
        device: device.to_string(),
        device_name: facts.name.clone(),
        threads: (scale == Scale::Cpu).then_some(facts.multiprocessors),
        model: name,
        copy_bytes_per_second: bandwidth,
        prompt: Tokens { tokens: prompt, tokens_per_second: prompt as f64 / prompt_seconds },
        decode: Tokens { tokens: steps, tokens_per_second: step_seconds.recip() },
        step: reading(model.step_bytes(), step_seconds),
        gemv: gemv.map(|(bytes, seconds)| reading(bytes, seconds)),
    };
    print(&if options.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.table() })
}

/// The bytes and the seconds of a product that is too large for any cache.
fn time_gemv(stream: &Stream, scale: Scale) -> Result<(usize, f64)> {
    let shape @ [rows, columns] = if scale == Scale::Software { [256, 256] } else { [65_536, 8192] };
    let (weights, mut inputs) = (random_weights(shape, 1, stream.device())?, Inputs::new(stream));
    let (x, y) = (inputs.dense("x", DType::F32, &[1, columns])?, inputs.dense("y", DType::F32, &[1, rows])?);
    let linear = Linear::new(&weights);
    linear.run(stream, &x, &[&y])?;
    Ok((weights.bytes(), median(seconds_per_call(stream, || linear.run(stream, &x, &[&y]).map(drop))?)))
}

/// The seconds of a whole prompt, and of a step. A step includes choosing the token on the host.
fn time_model(model: &Model, prompt: usize, steps: usize) -> Result<[f64; 2]> {
    let (mut context, mut sampler) = (Context::new(model)?, Sampler::new().temperature(0.0));
    let mut random = fastrand::Rng::with_seed(1);
    let prompt: Vec<u32> = (0..prompt).map(|_| random.usize(..model.config().vocabulary) as u32).collect();
    let mut times = [Vec::new(), Vec::new()];
    // The first round compiles kernels, and reads the file.
    for _ in 0..=ROUNDS {
        context.truncate(0);
        let start = Instant::now();
        let mut token = sampler.sample(&context.feed(&prompt)?)?;
        times[0].push(start.elapsed().as_secs_f64());

        context.truncate(0);
        let start = Instant::now();
        for _ in 0..steps {
            token = sampler.sample(&context.feed(&[token])?)?;
        }
        times[1].push(start.elapsed().as_secs_f64() / steps as f64);
    }
    Ok(times.map(|times| median(times[1..].to_vec())))
}

impl Report {
    fn table(&self) -> String {
        let Report { device, device_name, model, .. } = self;
        let threads = self.threads.map_or(String::new(), |threads| format!(", {threads} threads"));
        let copy = 1e-9 * self.copy_bytes_per_second;
        let mut table =
            format!("{device}: {device_name}{threads}; a copy moves {copy:.1} GB/s\nmodel   {model}\n");
        for (name, Tokens { tokens, tokens_per_second }) in
            [("prompt", &self.prompt), ("decode", &self.decode)]
        {
            table += &format!("{name}  {tokens:7} tokens {tokens_per_second:10.1} tokens/s\n");
        }
        for (name, reading) in
            [("step", &self.step)].into_iter().chain(self.gemv.iter().map(|it| ("gemv", it)))
        {
            table += &format!(
                "{name}    {:7.1} MB in  {:10.1} us: {:.1} GB/s, {:.0}% of the copy\n",
                1e-6 * reading.bytes as f64,
                1e6 * reading.seconds,
                1e-9 * reading.bytes_per_second,
                100.0 * reading.share_of_copy,
            );
        }
        table
    }
}
