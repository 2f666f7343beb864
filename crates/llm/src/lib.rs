//! Llama-family language models, on every device that anywarp drives.

#![warn(missing_docs)]

mod characters;
mod context;
mod error;
mod generation;
mod json;
mod model;
mod perplexity;
mod random;
mod sampler;
mod source;
mod text;

pub use anywarp_gguf::{LlamaConfig, RopeLayout};
pub use context::Context;
pub use error::{Error, Result};
pub use generation::Generation;
pub use model::Model;
pub use perplexity::perplexity;
#[doc(hidden)]
pub use random::random_weights;
pub use sampler::Sampler;
pub use source::{Hub, Source};
pub use text::{Message, Tokenizer};
