//! A tokenizer from a GGUF file's metadata.

use std::borrow::Cow;

use anywarp_gguf::{Array, Gguf, Value};

use super::merge::Merges;
use super::split::Splitter;
use super::vocabulary::{Kind, Spelling, Vocabulary};
use super::{SpacePrefix, Tokenizer, pre_tokenizers};
use crate::{Error, Result};

const TOKENS: &str = "tokenizer.ggml.tokens";

impl Tokenizer {
    /// The tokenizer and chat template in a GGUF file.
    pub fn from_gguf(file: &Gguf) -> Result<Tokenizer> {
        let spelling = match file.require::<String>("tokenizer.ggml.model")?.as_str() {
            "gpt2" => Spelling::Bytes,
            "llama" => Spelling::Characters,
            other => return Err(Error::unsupported(file.path(), format!("the tokenizer {other:?}"))),
        };
        let vocabulary = read_vocabulary(file, spelling)?;
        let is_sentencepiece = spelling == Spelling::Characters;
        let (merges, splitter, usually_adds_bos) = if is_sentencepiece {
            let scores = for_each_token(file, "tokenizer.ggml.scores", vocabulary.len(), 0.0)?;
            (Merges::scored(&scores), Splitter::default(), true)
        } else {
            read_bpe(file, &vocabulary)?
        };
        let id = |name: &str, sentencepiece_default: Option<u32>| -> Result<Option<u32>> {
            let id = file.get::<i64>(&format!("tokenizer.ggml.{name}_token_id"))?;
            // Some converters write -1 for none.
            let id = id.map_or(sentencepiece_default.filter(|_| is_sentencepiece), |id| id.try_into().ok());
            Ok(id.filter(|&id| (id as usize) < vocabulary.len()))
        };
        let prefixes_space = is_sentencepiece && file.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true);
        Ok(Tokenizer {
            bos: id("bos", Some(1))?,
            adds_bos: file.get("tokenizer.ggml.add_bos_token")?.unwrap_or(usually_adds_bos),
            eos: id("eos", Some(2))?,
            other_ends: [id("eot", None)?, id("eom", None)?].into_iter().flatten().collect(),
            chat_template: file.get("tokenizer.chat_template")?,
            space_prefix: if prefixes_space { SpacePrefix::Always } else { SpacePrefix::Never },
            composes_accents: false,
            vocabulary,
            merges,
            splitter,
        })
    }
}

/// An array of strings, which stay in the map.
fn strings<'a>(file: &'a Gguf, key: &str) -> Result<(usize, impl Iterator<Item = Cow<'a, str>> + use<'a>)> {
    let array: Array<'a> = file.require(key)?;
    if !array.is_empty() && array.element_type() != anywarp_gguf::ValueType::String {
        return Err(file.wrong_key(key, "is not an array of strings").into());
    }
    Ok((array.len(), array.iter().filter_map(Value::to)))
}

fn for_each_token<'a, T>(file: &'a Gguf, key: &str, tokens: usize, default: T) -> Result<Vec<T>>
where
    T: anywarp_gguf::FromValue<'a> + Clone,
{
    let values: Vec<T> = file.get(key)?.unwrap_or_else(|| vec![default; tokens]);
    if values.len() < tokens {
        return Err(file.wrong_key(key, format!("has {} elements for {tokens} tokens", values.len())).into());
    }
    Ok(values)
}

fn read_vocabulary(file: &Gguf, spelling: Spelling) -> Result<Vocabulary> {
    let (count, tokens) = strings(file, TOKENS)?;
    if count == 0 {
        return Err(file.wrong_key(TOKENS, "is empty").into());
    }
    let mut vocabulary = Vocabulary::new(spelling, count);
    for (text, token_type) in tokens.zip(for_each_token(file, "tokenizer.ggml.token_type", count, 1i32)?) {
        let kind = match token_type {
            1 | 6 => Kind::Ordinary,
            2 | 3 => Kind::Control,
            4 => Kind::Added,
            _ => Kind::Unused,
        };
        vocabulary.push(&text, kind, [false; 2]);
    }
    Ok(vocabulary)
}

/// Also says whether texts usually start with BOS.
fn read_bpe(file: &Gguf, vocabulary: &Vocabulary) -> Result<(Merges, Splitter, bool)> {
    let name: String = file.get("tokenizer.ggml.pre")?.unwrap_or_else(|| "default".into());
    let unknown = || Error::unsupported(file.path(), format!("the pre-tokenizer {name:?}"));
    let pre = pre_tokenizers::named(&name).ok_or_else(unknown)?;
    let splitter = Splitter::new(pre.patterns).map_err(|what| Error::unsupported(file.path(), what))?;
    let list = strings(file, "tokenizer.ggml.merges")?.1.map(|pair| (pair, None));
    Ok((Merges::listed(vocabulary, list, pre.is_like_llama3), splitter, pre.is_like_llama3))
}
