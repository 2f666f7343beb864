//! The pre-tokenizers that a GGUF file can name. The file has only the name.

pub const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = concat!(
    r"(?i-u:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i-u:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
/// As in llama.cpp, only ASCII letters have a case.
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}--a-z]*[\p{L}\p{M}--A-Z]+|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}--a-z]+[\p{L}\p{M}--A-Z]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const DEEPSEEK_SCRIPTS: &str = r"[\x{800}-\x{9fa5}\x{ac00}-\x{d7ff}--\s]+";
/// The letters with a case, less those that the model's own list lacks.
const DEEPSEEK_LETTERS: &str = concat!(
    r"\s?[\p{LC}--\x{560}-\x{588}\x{10c6}-\x{10ff}\x{1c80}-\x{1c8f}\x{2d00}-\x{2d2f}\x{a78f}-\x{ab6f}",
    r"\x{10570}-\x{105bf}\x{10d50}-\x{10d8f}\x{16e40}-\x{1dfff}]+",
);
const DEEPSEEK_PUNCTUATION: &str =
    r"\s?[!-/:-~\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff5e}\x{2018}-\x{201f}\x{3001}\x{3002}]+";

pub struct PreTokenizer {
    pub patterns: &'static [&'static str],
    /// Whether a word that is a token is taken whole, and texts start with BOS unless the file says otherwise.
    pub is_like_llama3: bool,
}

pub fn named(name: &str) -> Option<PreTokenizer> {
    let (patterns, is_like_llama3): (&[&str], bool) = match name {
        "default" => (&[r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"], false),
        "gpt-2" | "phi-2" | "mpt" | "olmo" | "mellum" => (&[GPT2], false),
        "smollm" | "starcoder" | "refact" | "command-r" | "minerva-7b" => (&[r"\p{N}", GPT2], false),
        "falcon" => (&[r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"], false),
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => (&[LLAMA3], true),
        "smaug-bpe" | "dbrx" => (&[LLAMA3], false),
        "qwen2" | "deepseek-r1-qwen" | "stablelm2" | "megrez" => (&[QWEN2], false),
        "tekken" | "pixtral" => (&[TEKKEN], true),
        "deepseek-coder" => (&[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_SCRIPTS, r"\p{N}"], false),
        "deepseek-llm" => (
            &[r"[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, r"\s+$", DEEPSEEK_SCRIPTS, r"\p{N}+"],
            false,
        ),
        _ => return None,
    };
    Some(PreTokenizer { patterns, is_like_llama3 })
}
