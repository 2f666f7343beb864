use anywarp_core::{Device, Storage, Stream};
use anywarp_gguf::{TensorType, Writer};
use anywarp_llm::{Result, RopeLayout, Source};
use anywarp_ops::{Tensor, WeightFormat, Weights};
use serde_json::{Value, json};

use crate::assert_refused;
use crate::folders::{bytes, config, folder, safetensors, sharded, values};

fn open_with(name: &'static str, contents: Vec<u8>) -> Result<Source> {
    Source::open(folder(&[sharded(), vec![(name, contents)]].concat()))
}

fn open_with_setting(key: &str, value: Value) -> Result<Source> {
    let mut config = config();
    config[key] = value;
    open_with("config.json", bytes(config))
}

/// The format, and the largest difference from what the file was given.
fn check(source: &Source, name: &str, shape: [usize; 2]) -> (WeightFormat, f32) {
    let weights: Weights = source.matrix(name, shape, Device::CPU).unwrap().unwrap();
    let found = Storage::<f32>::zeros(shape[0] * shape[1], Device::CPU).unwrap();
    weights.dequantize(&Stream::new(Device::CPU).unwrap(), &Tensor::new(&found, &shape).unwrap()).unwrap();
    let errors = found.to_vec().unwrap().into_iter().zip(values(found.len())).map(|(a, b)| (a - b).abs());
    (weights.format(), errors.max_by(f32::total_cmp).unwrap())
}

#[test]
fn a_sharded_folder_gives_its_weights_under_ggufs_names() {
    let folder = folder(&sharded());
    let source = Source::open(&folder).unwrap();
    let it = source.config();
    assert_eq!([it.layers, it.hidden, it.feed_forward, it.vocabulary, it.context], [1, 32, 40, 5, 64]);
    assert_eq!([it.heads, it.kv_heads, it.head_size, it.rotated], [4, 2, 8, 8]);
    assert_eq!((it.rope_base, it.rms_epsilon, it.rope_layout), (500_000.0, 1e-5, RopeLayout::Halves));
    assert_eq!(
        source.names(),
        [
            "blk.0.attn_k.bias",
            "blk.0.ffn_down.weight",
            "blk.0.ffn_up.weight",
            "output_norm.weight",
            "token_embd.weight"
        ]
    );
    assert_eq!(check(&source, "blk.0.ffn_up.weight", [40, 32]), (WeightFormat::BF16, 0.0));
    assert_eq!(source.vector("blk.0.attn_k.bias", 16).unwrap(), Some(values(16)));
    assert!(source.matrix("output.weight", [5, 32], Device::CPU).unwrap().is_none());
    assert_refused(source.matrix("token_embd.weight", [32, 5], Device::CPU), "has the shape [5, 32]");

    let tokenizer = source.tokenizer().unwrap();
    assert_eq!(tokenizer.encode("aba"), [2, 0]);
    assert_eq!([2, 3, 4].map(|id| tokenizer.is_end(id)), [false, true, true]);
}

#[test]
fn quantizing_spares_the_output_and_rows_that_fill_no_blocks() {
    // More rows than are quantized at once.
    let rows = 20_001;
    let tensors = [("model.embed_tokens.weight", &[5, 32][..]), ("tall", &[rows, 32]), ("odd", &[32, 40])];
    let source =
        open_with("model.safetensors", safetensors(&tensors)).unwrap().quantize(WeightFormat::Q4_0).unwrap();
    // Values are within 1 of zero, so these are a step of each format.
    assert!(matches!(check(&source, "tall", [rows, 32]), (WeightFormat::Q4_0, ..=0.125)));
    assert!(matches!(check(&source, "token_embd.weight", [5, 32]), (WeightFormat::Q8_0, ..=0.008)));
    assert_eq!(check(&source, "odd", [32, 40]), (WeightFormat::BF16, 0.0));
    assert_refused(source.quantize(WeightFormat::Q6_K), "not Q6_K");
}

#[test]
fn quantizing_hides_no_nan() {
    let mut file = safetensors(&[("w", &[2, 32])]);
    *file.last_chunk_mut().unwrap() = anywarp_core::bf16::NAN.to_le_bytes();
    let source = open_with("model.safetensors", file).unwrap().quantize(WeightFormat::Q8_0).unwrap();
    assert_refused(source.matrix("w", [2, 32], Device::CPU), "`w` has a value that is not finite");
}

#[test]
fn settings_mean_what_they_do_in_transformers() {
    let mut both = config();
    both["rope_parameters"] = json!({ "rope_theta": 7.0, "partial_rotary_factor": 1 });
    both["rope_scaling"] = json!({ "type": "linear", "factor": 2 });
    both["partial_rotary_factor"] = json!(1);
    let source = open_with("config.json", bytes(both)).unwrap();
    assert_eq!((source.config().rope_base, &source.config().rope_divisors[..]), (7.0, &[2.0; 4][..]));

    let mut mistral = config();
    mistral["model_type"] = json!("mistral");
    let window = |it: &Value| open_with("config.json", bytes(it.clone())).unwrap().config().sliding_window;
    assert_eq!(window(&mistral), Some(4096));
    mistral["sliding_window"] = Value::Null;
    assert_eq!(window(&mistral), None);
}

#[test]
fn llama_3s_rope_scaling_stretches_long_waves() {
    let scaling = json!({
        "rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    });
    let divisors = open_with_setting("rope_scaling", scaling).unwrap().config().rope_divisors.clone();
    // The third wave is 4442.9 long, so it turns 1.8438 times in 8192: 0.28128 of the way from 1 to 4.
    assert_eq!([divisors[0], divisors[1], divisors[3]], [1.0, 1.0, 32.0]);
    assert!((divisors[2] - 1.0 / (0.71872 / 32.0 + 0.28128)).abs() < 1e-3, "{divisors:?}");
    let newer = open_with_setting("rope_parameters", json!({ "rope_type": "default", "rope_theta": 7.0 }));
    assert_eq!(newer.unwrap().config().rope_base, 7.0);
}

#[test]
fn a_folders_faults_are_named() {
    for (key, value, words) in [
        ("model_type", json!("gpt2"), "the architecture \"gpt2\" is not supported"),
        ("hidden_act", json!("gelu"), "hidden_act = \"gelu\""),
        ("quantization_config", json!({ "quant_method": "awq" }), "awq"),
        ("rope_scaling", json!({ "type": "yarn", "factor": 4 }), "the RoPE scaling \"yarn\""),
        ("rope_scaling", json!({ "factor": 4 }), "has a factor but no rope_type"),
        ("partial_rotary_factor", json!(0.5), "partial_rotary_factor = 0.5"),
        ("rope_parameters", json!({ "partial_rotary_factor": 0.5 }), "partial_rotary_factor = 0.5"),
        ("num_attention_heads", json!(0), "the head count 0"),
        ("tie_word_embeddings", json!(false), "lm_head.weight is missing"),
    ] {
        assert_refused(open_with_setting(key, value), words);
    }
    let shard = safetensors(&[("w", &[4, 4])]);
    for (name, contents, words) in [
        ("config.json", &b"{"[..], "config.json: EOF"),
        ("2.safetensors", &shard[..shard.len() - 1], "tensor \"w\": the file has no BF16[4, 4]"),
        ("2.safetensors", &[0xff; 16], "the header's length"),
        ("2.safetensors", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("2.safetensors", &safetensors(&[("model.norm.weight", &[1])]), "is there twice"),
        ("model.safetensors.index.json", br#"{"weight_map": {"a": "../x"}}"#, "is no file in the folder"),
        (
            "model.safetensors.index.json",
            br#"{"weight_map": {"a": "3.safetensors"}}"#,
            "3.safetensors: No such",
        ),
    ] {
        assert_refused(open_with(name, contents.to_vec()), words);
    }
    assert_refused(Source::open(folder(&Vec::new())), "has no config.json");
}

#[test]
fn a_gguf_file_gives_the_same_things() {
    let floats: Vec<u8> = values(258 * 32).into_iter().flat_map(f32::to_le_bytes).collect();
    let sizes = ["block_count", "context_length", "embedding_length", "feed_forward_length"];
    let writer = sizes.iter().fold(Writer::new(), |writer, key| writer.set(&format!("qwen2.{key}"), 32u32));
    let writer = writer
        .set("general.architecture", "qwen2")
        .set("qwen2.attention.head_count", 2u32)
        .set("qwen2.attention.layer_norm_rms_epsilon", 1e-6f32)
        .byte_tokenizer()
        .tensor("token_embd.weight", TensorType::F32, &[32, 258], &floats)
        .tensor("rare", TensorType::IQ4_NL, &[32], &[0; 18]);
    let source = Source::open(folder(&vec![("m", writer.to_bytes())]).path().join("m")).unwrap();
    assert_eq!((source.config().vocabulary, source.config().rope_layout), (258, RopeLayout::Halves));
    assert_eq!(check(&source, "token_embd.weight", [258, 32]), (WeightFormat::F32, 0.0));
    assert_eq!(source.tokenizer().unwrap().encode("hi"), [104, 105]);
    assert_refused(source.matrix("rare", [1, 32], Device::CPU), "the unsupported type IQ4_NL");
    assert_refused(source.quantize(WeightFormat::Q8_0), "already quantized, to IQ4_NL");
}

#[test]
fn a_mistyped_path_is_not_taken_for_a_name() {
    for path in
        ["model.gguf", "models/model.gguf", "./a/b", "/a", "../b", "~/b", "a/b/c", "src/absent", "a b/c", ""]
    {
        assert_refused(Source::open(path), &format!("there is no file or folder {path}"));
    }
}
