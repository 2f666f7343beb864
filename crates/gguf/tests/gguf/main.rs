//! The reader, on generated files.

mod bad_files;
mod llama;
mod loading;
mod mutations;
mod reading;

use anywarp_gguf::{Gguf, Result, TensorType, Writer};

/// The map outlives the file's name.
fn open(bytes: &[u8]) -> Result<Gguf> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Gguf::open(&file)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A Llama configuration, a nested array and two tensors. The last ends where the file does.
fn sample() -> Writer {
    Writer::new()
        .set("general.architecture", "llama")
        .set("llama.block_count", 2u32)
        .set("llama.context_length", 128u32)
        .set("llama.embedding_length", 32u32)
        .set("llama.feed_forward_length", 64u32)
        .set("llama.attention.head_count", 4u32)
        .set("llama.attention.layer_norm_rms_epsilon", 1e-5f32)
        .set("nested", vec![vec!["a", "bc"], vec![]])
        .set("flag", true)
        .tensor("token_embd.weight", TensorType::Q8_0, &[32, 3], &[7; 102])
        .tensor("norm", TensorType::F32, &[8], &floats(&[0.5; 8]))
}
