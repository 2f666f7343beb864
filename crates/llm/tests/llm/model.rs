//! The model's logits on each device in `ANYWARP_TEST_DEVICES`, and what is built on them.

use anywarp_core::Device;
use anywarp_gguf::Writer;
use anywarp_llm::{Context, Error, Generation, Model, Result, Sampler, Source, Tokenizer, perplexity};
use anywarp_ops::WeightFormat::{F16, F32, Q4_0, Q8_0};

use crate::reference::Reference;
use crate::small_model::{CONTEXT, HEAD_SIZE, HIDDEN, SmallModel, VOCABULARY};

/// The cache is f16, and so may be the activations of a prompt.
const FLOAT_ERROR: f64 = 3e-3;
/// Activations may be rounded to 8 bits.
const QUANTIZED_ERROR: f64 = 3e-2;

fn devices() -> Vec<Device> {
    std::env::var("ANYWARP_TEST_DEVICES")
        .unwrap_or("cpu".into())
        .split(',')
        .map(|it| it.parse().unwrap())
        .collect()
}

fn load(writer: &Writer, device: Device) -> Result<(Model, Tokenizer)> {
    let folder = tempfile::tempdir().unwrap();
    writer.write(folder.path().join("small.gguf")).unwrap();
    let source = Source::open(folder.path().join("small.gguf"))?;
    Ok((Model::load(&source, device)?, source.tokenizer()?))
}

fn tokens(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..count).map(|_| random.u32(..VOCABULARY as u32)).collect()
}

#[track_caller]
fn assert_close(logits: &[f32], expected: &[f64], bound: f64, what: &str) {
    assert_eq!(logits.len(), expected.len());
    let error: f64 = logits.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
    let error = (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt();
    assert!(error < bound, "{what}: relative error {error:e}");
}

/// Feeds tokens in these numbers, and then the first 40 again with logits for each.
fn compare(reference: &Reference, writer: &Writer, counts: &[usize], bound: f64) {
    let tokens = tokens(counts.iter().sum());
    let expected = reference.logits(&tokens);
    for device in devices() {
        let mut context = Context::new(&load(writer, device).unwrap().0).unwrap();
        for count in counts {
            let logits = context.feed(&tokens[context.len()..][..*count]).unwrap();
            let what = format!("after {} tokens on {device}", context.len());
            assert_close(&logits, &expected[context.len() - 1], bound, &what);
        }
        context.truncate(3);
        let mut all = Vec::new();
        context.feed_each(&tokens[3..40], |logits| all.extend_from_slice(logits)).unwrap();
        assert_close(&all, &expected[3..40].concat(), bound, &format!("each token's on {device}"));
    }
}

const COUNTS: &[usize] = &[33, 1, 1, 4, 1];

#[test]
fn llama_agrees_with_the_reference() {
    for (format, bound) in [(F32, FLOAT_ERROR), (Q4_0, QUANTIZED_ERROR)] {
        let model = SmallModel::new("llama", format);
        compare(&Reference::new(&model), &model.writer(), COUNTS, bound);
    }
}

#[test]
fn qwen2_agrees_with_the_reference() {
    for (format, bound) in [(F16, FLOAT_ERROR), (Q8_0, QUANTIZED_ERROR)] {
        let model = SmallModel::new("qwen2", format);
        compare(&Reference::new(&model), &model.writer(), COUNTS, bound);
    }
}

#[test]
fn rope_can_be_scaled_or_partial() {
    let mut model = SmallModel::new("llama", F16);
    let linear =
        model.writer().set("llama.rope.scaling.type", "linear").set("llama.rope.scaling.factor", 4f32);
    let reference = Reference { rope_divisor: 4.0, rotated: 16, ..Reference::new(&model) };
    compare(&reference, &linear.set("llama.rope.dimension_count", 16u32), COUNTS, FLOAT_ERROR);

    model.add("rope_freqs.weight", &[HEAD_SIZE / 2]);
    model.add("blk.1.attn_output.bias", &[HIDDEN]);
    compare(&Reference::new(&model), &model.writer(), COUNTS, FLOAT_ERROR);
}

#[test]
fn a_long_sequence_takes_several_batches_and_outgrows_its_cache() {
    let model = SmallModel::new("llama", F16);
    compare(&Reference::new(&model), &model.writer(), &[20, 530, 1], FLOAT_ERROR);
}

#[test]
fn perplexity_scores_the_second_half_of_each_chunk() {
    let (small, tokens) = (SmallModel::new("llama", F32), tokens(25));
    let mut losses = Vec::new();
    for chunk in tokens.chunks_exact(10) {
        let logits = Reference::new(&small).logits(&[&[7], &chunk[1..]].concat());
        let loss = |at: usize| {
            logits[at].iter().map(|it| it.exp()).sum::<f64>().ln() - logits[at][chunk[at + 1] as usize]
        };
        losses.extend((5..9).map(loss));
    }
    let model = load(&small.writer(), Device::CPU).unwrap().0;
    let expected = (losses.iter().sum::<f64>() / 8.0).exp();
    assert!((perplexity(&model, &tokens, 10, Some(7)).unwrap() / expected - 1.0).abs() < 1e-3);
    for chunk in [0, 2, 26, CONTEXT + 1] {
        assert!(perplexity(&model, &tokens, chunk, None).is_err());
    }
}

#[test]
fn corrupt_weights_have_no_perplexity() {
    let nans = f32::NAN.to_le_bytes().repeat(VOCABULARY);
    let writer = SmallModel::new("llama", F32).writer();
    let writer = writer.tensor("output.bias", anywarp_gguf::TensorType::F32, &[VOCABULARY], &nans);
    let model = load(&writer, Device::CPU).unwrap().0;
    crate::assert_refused(perplexity(&model, &tokens(4), 4, None), "the logits are not finite");
}

#[test]
fn greedy_generation_follows_the_reference_until_the_context_is_full() {
    let small = SmallModel::new("llama", F32);
    let (model, tokenizer) = load(&small.writer().set("llama.context_length", 12u32), Device::CPU).unwrap();
    let mut tokens = tokens(4);
    let mut context = Context::new(&model).unwrap();
    let mut generation = Generation::new(&mut context, &tokenizer, Sampler::new().temperature(0.0), &tokens);
    let pieces: Vec<String> = generation.by_ref().map(Result::unwrap).collect();
    assert_eq!((pieces.len(), generation.has_ended_text()), (9, false));
    for _ in 0..9 {
        let logits = Reference::new(&small).logits(&tokens).pop().unwrap();
        tokens.push((0..VOCABULARY).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as u32);
    }
    let expected = tokenizer.decode(&tokens[4..]);
    assert_eq!(pieces.concat().trim_end_matches('\u{fffd}'), expected.trim_end_matches('\u{fffd}'));

    let ending = small.writer().set("tokenizer.ggml.eos_token_id", tokens[4]);
    let tokenizer = load(&ending, Device::CPU).unwrap().1;
    context.truncate(0);
    let mut generation = Generation::new(&mut context, &tokenizer, Sampler::new().top_k(1), &tokens[..4]);
    assert!(generation.next().is_none() && generation.has_ended_text());
}

#[test]
fn bad_tokens_are_refused_and_change_nothing() {
    let model = load(&SmallModel::new("llama", F32).writer(), Device::CPU).unwrap().0;
    let mut context = Context::new(&model).unwrap();
    context.feed(&[1, 2]).unwrap();
    assert!(matches!(context.feed(&[]), Err(Error::Invalid(_))));
    assert!(matches!(context.feed(&[1, VOCABULARY as u32]), Err(Error::Invalid(_))));
    assert!(matches!(
        context.feed(&[1; CONTEXT - 1]),
        Err(Error::PastContext { tokens: 601, context: CONTEXT })
    ));
    assert_eq!(context.len(), 2);
}

#[test]
fn a_missing_or_unknown_tensor_is_named() {
    let refusal = |model: &SmallModel| load(&model.writer(), Device::CPU).err().unwrap().to_string();
    let mut model = SmallModel::new("llama", F32);
    model.add("blk.1.attn_q_norm.weight", &[HEAD_SIZE]);
    assert!(refusal(&model).contains("blk.1.attn_q_norm.weight"));
    for name in ["blk.1.ffn_up.weight", "blk.0.attn_norm.weight"] {
        model.tensors.remove(name);
        assert!(refusal(&model).contains(name));
    }
}
