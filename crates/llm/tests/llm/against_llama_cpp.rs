//! Token ids of real vocabularies, against those of llama.cpp's `llama-tokenize`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anywarp_gguf::Gguf;
use anywarp_llm::Tokenizer;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ", "  ", "       ", "\t", "\n", "\n\n", "\r\n", "\r", "\u{b}", "\u{c}", "\u{85}", "\u{a0}", "\u{2003}",
    "\u{2028}", "\u{3000}", "\u{200b}", "\u{feff}", "\u{4}", "\u{1f}", "\u{7f}", "\u{ad}", "the", "Hello", "WORLD", "camelCase",
    "'s", "'S", "'ll", "'Re", "'", "’t", "'ſ", "0", "42", "1234567", "3.14", "½", "٣٤", "Ⅷ", "²", "café", "e\u{301}", "Straße",
    "İ", "Ελλάδα", "привет", "中文", "日本語の", "한국어", "مرحبا", "हिन्दी", "ไทย", "ქართული", "𝐀𝐛", "😀", "👩‍👩‍👧", "🇫🇷", "❤️", "\u{e000}",
    "▁", "Ġ", "fn main() {", "x += 1;", "//", "a_b", "</div>", "...", "?!", "\\n", "\"", "`", "$", "~", "^", "|", "€", "。", "，", "“",
];

pub fn random_texts(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count)
        .map(|_| (0..random.usize(1..40)).map(|_| PIECES[random.usize(..PIECES.len())]).collect())
        .collect()
}

/// One long text, with special tokens to put the starts and ends of short ones to the test.
fn varied_text() -> String {
    let separators = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<s>", "<|eot_id|>", "<|im_"];
    let short: String =
        random_texts(3000).into_iter().zip(separators.iter().cycle()).map(|(a, b)| a + b).collect();
    let long = [" ", "\n", "a", "ab", "9", "=", "é", "😀"].map(|piece| piece.repeat(1001)).concat();
    [&short, &long, include_str!("../../../../README.md"), include_str!("../../src/text/merge.rs")].concat()
}

fn expected_ids(model: &Path, text: &str) -> Vec<u32> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let program = Path::new(&std::env::var_os("LLAMA_PREFIX").unwrap()).join("bin/llama-tokenize");
    let mut command = Command::new(program);
    command.args(["--ids", "--no-escape", "--log-disable", "-m"]).arg(model).arg("-f").arg(file.path());
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

/// Each GGUF file in `$MODELS`, and for SmolLM2 its folder too.
#[test]
#[ignore = "needs llama.cpp and a real model: run `scripts/test tokenizer`"]
fn token_ids_are_the_same() {
    let (models, text) = (PathBuf::from(std::env::var_os("MODELS").unwrap()), varied_text());
    let mut files: Vec<PathBuf> = models.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "gguf"));
    assert!(!files.is_empty());
    let mut differences = Vec::new();
    for path in files {
        let expected = expected_ids(&path, &text);
        let folder = path
            .ends_with("smollm2-F16.gguf")
            .then(|| Tokenizer::from_folder(models.join("SmolLM2-135M-Instruct")));
        for tokenizer in
            [Tokenizer::from_gguf(&Gguf::open(&path).unwrap())].into_iter().chain(folder).map(Result::unwrap)
        {
            let found = tokenizer.encode(&text);
            println!("{}: {} ids", path.display(), found.len());
            if let Some(at) =
                (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at))
            {
                let near = |ids: &[u32]| {
                    Vec::from_iter(
                        ids.iter()
                            .skip(at.saturating_sub(2))
                            .take(7)
                            .map(|&id| (id, tokenizer.decode(&[id]))),
                    )
                };
                differences.push(format!(
                    "{} at {at}: {:?}, not {:?}",
                    path.display(),
                    near(&found),
                    near(&expected)
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
