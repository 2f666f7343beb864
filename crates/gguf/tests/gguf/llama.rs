use anywarp_gguf::{LlamaConfig, Result, RopeLayout, TensorType, Writer};

use crate::{assert_refused, floats, open, sample};

fn config(writer: Writer) -> Result<LlamaConfig> {
    open(&writer.to_bytes())?.llama_config()
}

#[test]
fn what_a_file_leaves_out_has_llama_cpps_defaults() {
    let it = config(sample()).unwrap();
    assert_eq!([it.layers, it.context, it.hidden, it.feed_forward, it.vocabulary], [2, 128, 32, 64, 3]);
    assert_eq!([it.heads, it.kv_heads, it.head_size, it.rotated], [4, 4, 8, 8]);
    assert_eq!((it.rms_epsilon, it.rope_base, it.rope_layout), (1e-5, 10_000.0, RopeLayout::Interleaved));
    assert_eq!(it.rope_divisors, [1.0; 4]);
}

#[test]
fn rope_scaling_becomes_divisors() {
    let linear = sample().set("llama.rope.scaling.factor", 2f32);
    let both =
        linear.clone().tensor("rope_freqs.weight", TensorType::F32, &[4], &floats(&[1.0, 1.0, 3.0, 8.0]));
    assert_eq!(config(both).unwrap().rope_divisors, [2.0, 2.0, 6.0, 16.0]);
    assert_eq!(config(linear.set("llama.rope.scaling.type", "none")).unwrap().rope_divisors, [1.0; 4]);
}

#[test]
fn what_cannot_run_is_named() {
    for (writer, words) in [
        (sample().set("general.architecture", "mamba"), "the architecture `mamba` is not supported"),
        (sample().set("llama.expert_count", 8u32), "a mixture of 8 experts"),
        (sample().set("llama.rope.scaling.type", "yarn"), "the RoPE scaling `yarn`"),
        (sample().set("llama.rope.scaling.attn_factor", 1.5f32), "attention factor of 1.5"),
        (sample().set("llama.attention.causal", false), "attention that sees later tokens"),
        (sample().remove("llama.block_count"), "`llama.block_count` is missing"),
        (sample().set("llama.block_count", -1i32), "`llama.block_count` (of type i32)"),
        (sample().set("llama.attention.head_count", 0u32), "the head count 0"),
        (sample().set("llama.attention.head_count_kv", 3u32), "its 3 key/value heads"),
        (sample().set("llama.rope.dimension_count", u64::MAX), "the RoPE dimension count"),
        (sample().set("llama.rope.freq_base", f32::NAN), "the RoPE base NaN"),
        (sample().set("llama.rope.scaling.factor", -1f32), "the RoPE scaling factor -1"),
        (sample().tensor("rope_freqs.weight", TensorType::F32, &[1], &[0; 4]), "is [1], not [4]"),
    ] {
        assert_refused(config(writer), words);
    }
}
