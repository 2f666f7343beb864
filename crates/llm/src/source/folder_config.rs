//! A Hugging Face folder's `config.json`.

use std::f64::consts::TAU;
use std::path::Path;

use anywarp_gguf::{LlamaConfig, RopeLayout};
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, json};

#[derive(Deserialize)]
struct Config {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    max_position_embeddings: Option<usize>,
    sliding_window: Option<usize>,
    rms_norm_eps: Option<f32>,
    partial_rotary_factor: Option<f64>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    /// What `transformers` 5 writes for the three above.
    rope_parameters: Option<Rope>,
    tie_word_embeddings: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

/// Also says whether the embedding serves as the output matrix.
pub fn read(folder: &Path) -> Result<(LlamaConfig, bool)> {
    let path = &folder.join("config.json");
    let settings: Value = json::read(path)?;
    let architecture = match settings["model_type"].as_str() {
        Some("llama" | "mistral") => "llama",
        Some("qwen2") => "qwen2",
        Some(other) => return Err(Error::unsupported(path, format!("the architecture {other:?}"))),
        None => return Err(Error::invalid(path, "model_type is missing")),
    };
    let usual: [(&str, Value); 3] = [
        ("hidden_act", "silu".into()),
        ("use_sliding_window", false.into()),
        ("quantization_config", Value::Null),
    ];
    let differs = |(key, usual): &&(&str, Value)| !settings[key].is_null() && settings[key] != *usual;
    if let Some((key, _)) = usual.iter().find(differs) {
        return Err(Error::unsupported(path, format!("{key} = {}", settings[key])));
    }

    // Read again, so that an error has a line number.
    let it: Config = json::read(path)?;
    let ropes = || it.rope_scaling.iter().chain(&it.rope_parameters);
    let mut shares = ropes().filter_map(|rope| rope.partial_rotary_factor).chain(it.partial_rotary_factor);
    if let Some(share) = shares.find(|&share| share != 1.0) {
        return Err(Error::unsupported(path, format!("partial_rotary_factor = {share}")));
    }
    let rope_base = ropes().find_map(|rope| rope.rope_theta).or(it.rope_theta);
    // Only a null turns Mistral's window off.
    let window = if settings.get("sliding_window").is_some() { it.sliding_window } else { Some(4096) };
    let rope = it.rope_scaling.or(it.rope_parameters).unwrap_or_default();
    let mut config = LlamaConfig::default();
    config.architecture = architecture.into();
    config.layers = it.num_hidden_layers;
    config.hidden = it.hidden_size;
    config.feed_forward = it.intermediate_size;
    config.heads = it.num_attention_heads;
    config.kv_heads = it.num_key_value_heads.unwrap_or(config.heads);
    config.head_size = it.head_dim.unwrap_or(config.hidden / config.heads.max(1));
    config.rotated = config.head_size;
    config.vocabulary = it.vocab_size;
    config.context = it.max_position_embeddings.unwrap_or(2048);
    config.sliding_window = window.filter(|_| settings["model_type"] == "mistral");
    config.rms_epsilon = it.rms_norm_eps.unwrap_or(1e-6);
    config.rope_base = rope_base.unwrap_or(10_000.0);
    config.rope_layout = RopeLayout::Halves;

    let wrong = |reason| Error::invalid(path, format!("the configuration {reason}"));
    // The first check bounds the number of divisors.
    config.check().map_err(wrong)?;
    config.rope_divisors = rope.divisors(&config, path)?;
    config.check().map_err(wrong)?;
    Ok((config, it.tie_word_embeddings.unwrap_or(false)))
}

impl Rope {
    fn divisors(&self, config: &LlamaConfig, path: &Path) -> Result<Vec<f32>> {
        let pairs = config.rotated / 2;
        let factor = || self.factor.ok_or_else(|| Error::invalid(path, "the RoPE scaling has no factor"));
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None if self.factor.is_some() => {
                Err(Error::invalid(path, "the RoPE scaling has a factor but no rope_type"))
            }
            None | Some("default") => Ok(vec![1.0; pairs]),
            Some("linear") => Ok(vec![factor()? as f32; pairs]),
            Some("llama3") => {
                let (factor, base) = (factor()?, f64::from(config.rope_base));
                let wavelength = |pair: usize| TAU * base.powf(pair as f64 / pairs as f64);
                Ok((0..pairs).map(|pair| self.llama3_divisor(wavelength(pair), factor) as f32).collect())
            }
            Some(other) => Err(Error::unsupported(path, format!("the RoPE scaling {other:?}"))),
        }
    }

    /// Long waves are stretched by `factor` and short ones not at all, with a blend between.
    fn llama3_divisor(&self, wavelength: f64, factor: f64) -> f64 {
        let (low, high) = (self.low_freq_factor.unwrap_or(1.0), self.high_freq_factor.unwrap_or(4.0));
        let turns = self.original_max_position_embeddings.unwrap_or(8192.0) / wavelength;
        let unstretched = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        1.0 / ((1.0 - unstretched) / factor + unstretched)
    }
}
