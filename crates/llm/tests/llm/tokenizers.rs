use anywarp_gguf::Writer;
use anywarp_llm::{Result, Tokenizer};
use serde_json::{Value, json};

use crate::folders::{bytes, folder};
use crate::{assert_refused, tokenizer_of};

/// Each token's text, with `|` between them.
fn pieces(tokenizer: &Tokenizer, text: &str) -> String {
    let piece = |id| String::from_utf8_lossy(tokenizer.token_bytes(id)).into_owned();
    tokenizer.encode(text).into_iter().map(piece).collect::<Vec<_>>().join("|")
}

fn bpe(pre: &str, merges: &[&str]) -> Tokenizer {
    let joined: Vec<String> = merges.iter().map(|merge| merge.replace(' ', "")).collect();
    let singles = ["a", "b", "c", "A", "S", "1", "'", "!", "Ġ", "Ċ", "<|im_end|>", "</s>", "cab"];
    let writer = Writer::new()
        .set("tokenizer.ggml.model", "gpt2")
        .set("tokenizer.ggml.pre", pre)
        .set(
            "tokenizer.ggml.tokens",
            singles.into_iter().chain(joined.iter().map(String::as_str)).collect::<Vec<_>>(),
        )
        .set("tokenizer.ggml.merges", merges.to_vec());
    tokenizer_of(writer).unwrap()
}

#[test]
fn the_earliest_merge_wins_and_then_the_leftmost() {
    let tokenizer = bpe("gpt-2", &["b c", "a b", "a a", "aa aa", "a bc", "b c"]);
    assert_eq!(
        ["abc", "aab", "aaa", "aaaaa"].map(|it| pieces(&tokenizer, it)),
        ["abc", "a|ab", "aa|a", "aaaa|a"]
    );
}

#[test]
fn each_pre_tokenizer_cuts_in_its_own_places() {
    let merges = ["1 1", "11 11", "11 1", "Ġ Ġ", "Ġ a", "Ġ 1", "! Ċ", "' S", "a A"];
    for (pre, expected) in [
        ("gpt-2", "1111|  | a|'|S| 1|!|\n|c|a|b|!|aA|  "),
        ("smollm", "1|1|1|1|  | a|'|S| |1|!|\n|c|a|b|!|aA|  "),
        ("qwen2", "1|1|1|1|  | a|'S| |1|!\n|c|a|b|!|aA|  "),
        ("llama-bpe", "111|1|  | a|'S| |1|!\n|cab|!|aA|  "),
        ("tekken", "1|1|1|1|  | a|'S| |1|!\n|cab|!|a|A|  "),
    ] {
        assert_eq!(pieces(&bpe(pre, &merges), "1111   a'S 1!\ncab!aA  "), expected, "{pre}");
    }
}

#[test]
fn any_text_comes_back_with_every_pre_tokenizer() {
    let texts = crate::against_llama_cpp::random_texts(30);
    for pre in [
        "default",
        "gpt-2",
        "smollm",
        "falcon",
        "llama-bpe",
        "qwen2",
        "tekken",
        "deepseek-coder",
        "deepseek-llm",
    ] {
        let tokenizer = tokenizer_of(Writer::new().byte_tokenizer().set("tokenizer.ggml.pre", pre)).unwrap();
        texts.iter().for_each(|text| assert_eq!(&tokenizer.decode(&tokenizer.encode(text)), text, "{pre}"));
    }
}

#[test]
fn plain_text_has_no_control_tokens() {
    let tokenizer = tokenizer_of(Writer::new().byte_tokenizer()).unwrap();
    assert_eq!(tokenizer.encode("a</s>"), [97, 257]);
    assert_eq!(tokenizer.encode_plain("a</s>"), b"a</s>".map(u32::from));
}

#[test]
fn a_very_long_word_is_no_trouble() {
    let tokenizer = bpe("qwen2", &["Ġ Ġ", "a a"]);
    assert_eq!(tokenizer.encode(&(" ".repeat(100_001) + &"a".repeat(100_000))).len(), 100_001);
}

#[test]
fn end_tokens_are_known_by_id_or_by_name() {
    let tokenizer = bpe("qwen2", &[]);
    assert_eq!(tokenizer.encode("a<|im_end|><|im_end|>b"), [0, 10, 10, 1]);
    assert_eq!([0, 10, 11].map(|id| tokenizer.is_end(id)), [false, true, false]);
    assert!(tokenizer.token_bytes(10).is_empty() && tokenizer.token_bytes(u32::MAX).is_empty());
    let tokenizer =
        tokenizer_of(Writer::new().byte_tokenizer().set("tokenizer.ggml.eot_token_id", 7u32)).unwrap();
    assert_eq!([7, 256, 257].map(|id| tokenizer.is_end(id)), [true, false, true]);
}

const PIECES: [&str; 11] = ["<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "▁a", "ab", "<tool>"];

#[test]
fn sentencepiece_joins_by_score_and_falls_back_on_bytes() {
    let writer = Writer::new()
        .set("tokenizer.ggml.model", "llama")
        .set("tokenizer.ggml.tokens", PIECES.to_vec())
        .set("tokenizer.ggml.token_type", vec![2, 3, 3, 6, 6, 1, 1, 1, 1, 1, 4])
        .set("tokenizer.ggml.scores", [vec![0f32; 8], vec![-2.0, -1.0, 0.0]].concat());
    let tokenizer = tokenizer_of(writer).unwrap();
    assert_eq!(tokenizer.encode("ab aé"), [1, 5, 9, 8, 3, 4]);
    assert_eq!(tokenizer.encode("</s>a<tool>"), [1, 2, 8, 10]);
    assert_eq!(tokenizer.encode_plain("a<tool>"), [1, 8, 10]);
    assert_eq!((tokenizer.encode(""), tokenizer.token_bytes(3)), (vec![1], &[0xc3][..]));
    assert_eq!(tokenizer.decode(&[1, 5, 9, 8, 3, 4, 10, 2]), "ab aé<tool>");
}

fn from_json(normalizer: Value, pre_tokenizer: Value) -> Result<Tokenizer> {
    let vocabulary: serde_json::Map<_, _> =
        PIECES.iter().zip(0..).map(|(it, id)| (it.to_string(), id.into())).collect();
    let tokenizer = json!({
        "added_tokens": [{ "id": 1, "content": "<s>", "special": true }, { "id": 13, "content": "<x>", "rstrip": true }],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": { "type": "TemplateProcessing", "single": [{ "SpecialToken": { "id": "<s>" } }] },
        "model": { "vocab": vocabulary, "merges": [["a", "b"], ["▁", "a"]], "byte_fallback": true },
    });
    let settings = json!({
        "eos_token": { "content": "</s>" },
        "chat_template": [{ "name": "tools", "template": "" }, { "name": "default", "template": "{{ eos_token }}" }],
    });
    Tokenizer::from_folder(folder(&vec![
        ("tokenizer.json", bytes(tokenizer)),
        ("tokenizer_config.json", bytes(settings)),
    ]))
}

#[test]
fn tokenizer_json_has_two_ways_to_mark_spaces() {
    let older = json!({ "type": "Sequence", "normalizers": [
        { "type": "NFC" },
        { "type": "Prepend", "prepend": "▁" },
        { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
    ] });
    let older = from_json(older, Value::Null).unwrap();
    assert_eq!(older.encode("ab ae\u{301}<x>  a"), [1, 5, 9, 8, 3, 4, 13, 8]);
    assert_eq!((older.chat(&[]).unwrap().as_str(), older.is_end(2), older.len()), ("</s>", true, 14));
    let newer = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false });
    assert_eq!(from_json(Value::Null, newer).unwrap().encode("a<s>a"), [1, 8, 1, 6]);
}

#[test]
fn what_is_unknown_or_inconsistent_is_named() {
    let bytes = || Writer::new().byte_tokenizer();
    assert_refused(tokenizer_of(bytes().set("tokenizer.ggml.pre", "novel")), "the pre-tokenizer \"novel\"");
    assert_refused(tokenizer_of(bytes().set("tokenizer.ggml.model", "bert")), "the tokenizer \"bert\"");
    assert_refused(
        tokenizer_of(bytes().set("tokenizer.ggml.token_type", vec![1])),
        "1 elements for 258 tokens",
    );
    assert_refused(tokenizer_of(bytes().set("tokenizer.ggml.tokens", vec![1])), "not an array of strings");
    assert_refused(
        tokenizer_of(bytes().remove("tokenizer.ggml.merges")),
        "`tokenizer.ggml.merges` is missing",
    );
    assert_refused(from_json(json!({ "type": "Lowercase" }), Value::Null), "Lowercase");
}
