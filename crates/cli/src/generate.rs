//! `anywarp generate` and `anywarp perplexity`.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use anywarp_core::Device;
use anywarp_llm::{Context, Error, Generation, Message, Model, Sampler, Source};
use anywarp_ops::WeightFormat;

use crate::Result;

#[derive(clap::Args)]
struct ModelArguments {
    /// A GGUF file, a Hugging Face folder, or OWNER/NAME to download
    #[arg(long)]
    model: PathBuf,
    /// Quantize the weights while loading them
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    quantize: Option<Quantization>,
    /// As `anywarp devices` names it [default: $ANYWARP_DEVICE, else the best]
    #[arg(long, value_name = "D")]
    device: Option<Device>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Quantization {
    #[value(name = "q4_0")]
    Q4_0,
    #[value(name = "q8_0")]
    Q8_0,
}

impl ModelArguments {
    /// The device comes first, so that a wrong one costs no download.
    fn open(&self) -> Result<(Source, Device)> {
        let device = self.device.map_or_else(Device::from_env, |device| device.check().map(|()| device))?;
        let source = Source::open(&self.model)?;
        let source = match self.quantize {
            Some(Quantization::Q4_0) => source.quantize(WeightFormat::Q4_0)?,
            Some(Quantization::Q8_0) => source.quantize(WeightFormat::Q8_0)?,
            None => source,
        };
        Ok((source, device))
    }
}

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    /// The text to continue, as it is typed; with --chat, the message to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Put the prompt in the model's chat template
    #[arg(long)]
    chat: bool,
    /// The chat's system message
    #[arg(long, value_name = "TEXT", requires = "chat", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = 512)]
    tokens: usize,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "T", default_value_t = 0.8)]
    temperature: f32,
    /// Draw from the K likeliest tokens; 0 for all
    #[arg(long, value_name = "K", default_value_t = 40)]
    top_k: usize,
    /// Of those, keep the fewest that have this share of the probability
    #[arg(long, value_name = "P", default_value_t = 0.95)]
    top_p: f32,
    /// Makes the draws repeat [default: a random one, which is printed]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
}

pub fn main(arguments: Arguments) -> Result {
    let Arguments { prompt, chat, tokens: limit, temperature, top_k, top_p, .. } = arguments;
    let seed = arguments.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
    let sampler = Sampler::new().temperature(temperature).top_k(top_k).top_p(top_p).seed(seed);
    sampler.check()?;
    let (source, device) = arguments.model.open()?;
    let start = Instant::now();
    let tokenizer = source.tokenizer()?;
    let prompt = if chat {
        let system = arguments.system.map(Message::system);
        tokenizer.encode_chat(&system.into_iter().chain([Message::user(prompt)]).collect::<Vec<_>>())?
    } else {
        tokenizer.encode(&prompt)
    };
    if prompt.len() > source.config().context {
        return Err(Error::PastContext { tokens: prompt.len(), context: source.config().context }.into());
    }
    let mut context = Context::new(&Model::load(&source, device)?)?;
    drop(source);
    let draws = if temperature > 0.0 { format!("; the seed is {seed}") } else { String::new() };
    note(&format!("loaded on {device} in {:.2} s{draws}\n", start.elapsed().as_secs_f64()));

    let mut generation = Generation::new(&mut context, &tokenizer, sampler, &prompt);
    // When each pass through the model ended, after the time when the first began.
    let (mut times, mut count) = (vec![Instant::now()], 0);
    for text in generation.by_ref().take(limit) {
        let text = text?;
        times.push(Instant::now());
        // SentencePiece starts every text with a space.
        let starts_reply = chat && count == 0 && tokenizer.prefixes_space();
        let text = text.strip_prefix(' ').filter(|_| starts_reply).unwrap_or(&text);
        count += 1;
        let mut output = io::stdout().lock();
        match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            result => result?,
        }
    }
    let ending = if generation.has_ended_text() {
        times.push(Instant::now());
        "the model ended the text"
    } else if count == limit {
        "stopped by --tokens"
    } else {
        "stopped because the context is full"
    };
    let rate = |tokens: usize, passes: Option<&[Instant]>| match passes {
        Some([first, .., last]) => {
            format!(" at {:.1} tokens/s", tokens as f64 / (*last - *first).as_secs_f64())
        }
        _ => String::new(),
    };
    note(&format!(
        "{}prompt: {} tokens{}; generated: {count} tokens{}; {ending}\n",
        if io::stdout().is_terminal() || !io::stderr().is_terminal() { "\n" } else { "" },
        prompt.len(),
        rate(prompt.len(), times.get(..2)),
        rate(times.len().saturating_sub(2), times.get(1..)),
    ));
    Ok(())
}

/// With standard error closed there is nobody to tell.
fn note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

#[derive(clap::Args)]
pub struct PerplexityArguments {
    #[command(flatten)]
    model: ModelArguments,
    /// The text, in UTF-8
    #[arg(long)]
    file: PathBuf,
    /// The tokens in each chunk, whose second half is scored [default: 512, or the model's context if less]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
}

pub fn perplexity(arguments: PerplexityArguments) -> Result {
    let file = &arguments.file;
    let text = std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let (source, device) = arguments.model.open()?;
    let tokenizer = source.tokenizer()?;
    // Read as `llama-perplexity` reads it, so that the two figures can be compared.
    let text = text.strip_suffix('\n').unwrap_or(&text).trim_start_matches('\u{feff}');
    let (tokens, first) = (tokenizer.encode_plain(text), tokenizer.encode("").pop());
    let chunk = arguments.context.unwrap_or(source.config().context.min(512));
    let value = anywarp_llm::perplexity(&Model::load(&source, device)?, &tokens, chunk, first)?;
    crate::print(format!("{value:.4}\n"))
}
