//! Llama-family language models, on every device that anywarp drives.

#![warn(missing_docs)]

mod error;
mod json;
mod source;
mod text;

pub use anywarp_gguf::{LlamaConfig, RopeLayout};
pub use error::{Error, Result};
pub use source::{Hub, Source};
pub use text::{Message, Tokenizer};
