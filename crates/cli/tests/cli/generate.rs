//! `anywarp generate` and `perplexity`, on a small model of random weights.

use anywarp_ops::WeightFormat;

use crate::sandbox::{Sandbox, fails, succeeds};
use crate::small_model::SmallModel;

fn with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    SmallModel::new("llama", WeightFormat::F16).writer().write(sandbox.path("m.gguf")).unwrap();
    sandbox
}

#[test]
fn only_the_continuation_goes_to_standard_output() {
    let sandbox = with_model();
    let generate = |flags: &str| {
        let line = format!("generate --model m.gguf --device cpu --prompt --héllo --tokens 20 {flags}");
        let output = sandbox.anywarp(&line).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && notes.contains("tokens/s"), "{notes}");
        String::from_utf8(output.stdout).unwrap()
    };
    let greedy = generate("--temperature 0");
    assert!((1..=20).contains(&greedy.chars().count()), "{greedy:?}");
    assert_eq!(generate("--top-k 1"), greedy);
    assert_eq!(generate("--top-p 0"), greedy);
    assert_eq!(generate("--seed 5"), generate("--seed 5"));
    assert_ne!(generate("--seed 5"), generate("--seed 6"));
    assert_ne!(
        generate("--temperature 0 --chat --quantize q8_0"),
        generate("--temperature 0 --quantize Q8_0")
    );
}

#[test]
fn bad_input_is_explained() {
    let sandbox = with_model();
    let long = format!("--model m.gguf --prompt {}", "a".repeat(700));
    for (flags, words) in [
        (&*long, &["context", "600"][..]),
        ("--model m.gguf --prompt a --temperature -1", &["temperature", "-1"]),
        ("--model m.gguf --prompt a --top-p 1.5", &["top-p", "1.5"]),
        ("--model missing.gguf --prompt a", &["missing.gguf"]),
    ] {
        fails(&mut sandbox.anywarp(&format!("generate --device cpu {flags}")), words);
    }
}

#[test]
fn perplexity_is_one_number() {
    let sandbox = with_model();
    sandbox.write("text", "The quick brown fox jumps over the lazy dog.");
    let line = "perplexity --model m.gguf --device cpu --file text";
    let value: f64 = succeeds(&mut sandbox.anywarp(&format!("{line} --context 16"))).trim().parse().unwrap();
    // Random weights predict bytes about as well as chance does.
    assert!((100.0..2000.0).contains(&value), "{value}");
    fails(&mut sandbox.anywarp(line), &["no chunk of 512"]);

    let short = SmallModel::new("llama", WeightFormat::F16).writer().set("llama.context_length", 16u32);
    short.write(sandbox.path("m.gguf")).unwrap();
    assert_eq!(succeeds(&mut sandbox.anywarp(line)), format!("{value:.4}\n"));
    sandbox.write("text", "\u{feff}a</s>\n");
    fails(&mut sandbox.anywarp(line), &["the text has 5 tokens"]);
}
