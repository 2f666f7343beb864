//! Small Hugging Face folders.

use anywarp_core::bf16;
use serde_json::{Value, json};
use tempfile::TempDir;

pub type Files = Vec<(&'static str, Vec<u8>)>;

pub fn bytes(value: Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

/// A later file replaces an earlier one of the same name.
pub fn folder(files: &Files) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, contents)| std::fs::write(folder.path().join(name), contents).unwrap());
    folder
}

pub fn config() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 40,
        "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 5, "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5, "rope_theta": 500000, "rope_scaling": null, "tie_word_embeddings": true,
    })
}

/// What every tensor holds. bf16 has each exactly.
pub fn values(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index * 7 % 251) as f32 / 128.0 - 1.0).collect()
}

pub fn safetensors(tensors: &[(&str, &[usize])]) -> Vec<u8> {
    let (mut header, mut data) = (json!({ "__metadata__": { "format": "pt" } }), Vec::new());
    for (name, shape) in tensors {
        let start = data.len();
        data.extend(
            values(shape.iter().product()).into_iter().flat_map(|it| bf16::from_f32(it).to_le_bytes()),
        );
        header[name] = json!({ "dtype": "BF16", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = bytes(header);
    [(header.len() as u64).to_le_bytes().to_vec(), header, data].concat()
}

/// Some of a model's weights, in two shards.
pub fn sharded() -> Files {
    let tokenizer = json!({
        "pre_tokenizer": { "type": "ByteLevel" },
        "model": { "vocab": { "a": 0, "b": 1, "ab": 2 }, "merges": ["a b"] },
    });
    let first = [("model.embed_tokens.weight", &[5, 32][..]), ("model.norm.weight", &[32])];
    let second = [
        ("model.layers.0.mlp.up_proj.weight", &[40, 32][..]),
        ("model.layers.0.mlp.down_proj.weight", &[32, 40]),
        ("model.layers.0.self_attn.k_proj.bias", &[16]),
        ("model.layers.0.self_attn.rotary_emb.inv_freq", &[4]),
    ];
    let index = json!({ "weight_map": { first[0].0: "1.safetensors", second[0].0: "2.safetensors" } });
    vec![
        ("config.json", bytes(config())),
        ("tokenizer.json", bytes(tokenizer)),
        ("generation_config.json", bytes(json!({ "eos_token_id": [3, 4] }))),
        ("model.safetensors.index.json", bytes(index)),
        ("1.safetensors", safetensors(&first)),
        ("2.safetensors", safetensors(&second)),
    ]
}
