//! A tokenizer from a Hugging Face folder's `tokenizer.json`, and the settings beside it.

use std::borrow::Cow;
use std::path::Path;

use anywarp_gguf::MappedFile;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use super::merge::Merges;
use super::split::Splitter;
use super::vocabulary::{Kind, Spelling, Vocabulary};
use super::{SpacePrefix, Tokenizer, pre_tokenizers};
use crate::{Error, Result, json};

/// Ids may skip this many numbers in all, so that a corrupt one cannot ask for much memory.
const MOST_GAPS: usize = 1 << 16;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    #[serde(borrow)]
    model: Model<'a>,
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    #[serde(default)]
    special: bool,
    #[serde(default)]
    lstrip: bool,
    #[serde(default)]
    rstrip: bool,
}

#[derive(Deserialize)]
struct Model<'a> {
    #[serde(borrow)]
    vocab: FxHashMap<Text<'a>, u32>,
    #[serde(borrow)]
    merges: Vec<Merge<'a>>,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(default)]
    ignore_merges: bool,
}

/// Stays in the map unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge<'a> {
    Spaced(#[serde(borrow)] Text<'a>),
    Pair(#[serde(borrow)] Text<'a>, #[serde(borrow)] Text<'a>),
}

/// What the normalizer and the pre-tokenizer come to.
struct Pipeline {
    spelling: Option<Spelling>,
    composes_accents: bool,
    space_prefix: SpacePrefix,
    patterns: Vec<String>,
}

impl Pipeline {
    /// The error names a step that anywarp lacks.
    fn add(&mut self, step: &Value) -> std::result::Result<(), String> {
        let regex = step["pattern"]["Regex"].as_str().filter(|_| step["behavior"] == "Isolated");
        match (step["type"].as_str().unwrap_or_default(), regex) {
            ("NFC", _) => self.composes_accents = true,
            ("Prepend", _) if step["prepend"] == "▁" => self.space_prefix = SpacePrefix::Always,
            ("Replace", _) if step["pattern"]["String"] == " " && step["content"] == "▁" => {
                self.spelling = Some(Spelling::Characters);
            }
            ("Metaspace", _) if step["replacement"] == "▁" => {
                self.spelling = Some(Spelling::Characters);
                self.space_prefix = match step["prepend_scheme"].as_str() {
                    _ if step["add_prefix_space"] == false => SpacePrefix::Never,
                    Some("never") => SpacePrefix::Never,
                    Some("first") => SpacePrefix::FirstIfMissing,
                    _ => SpacePrefix::IfMissing,
                };
                self.patterns.extend((step["split"] != false).then(|| "▁[^▁]*".into()));
            }
            // After a split, each piece would get the space.
            ("ByteLevel", _) if step["add_prefix_space"] != true || self.patterns.is_empty() => {
                self.spelling = Some(Spelling::Bytes);
                if step["add_prefix_space"] == true {
                    self.space_prefix = SpacePrefix::IfMissing;
                }
                self.patterns.extend((step["use_regex"] != false).then(|| pre_tokenizers::GPT2.into()));
            }
            // After ByteLevel, a pattern would see spellings and not text.
            ("Digits" | "Split", _) if self.spelling == Some(Spelling::Bytes) => {
                return Err(format!("the late step {step}"));
            }
            ("Digits", _) if step["individual_digits"] == true => self.patterns.push(r"\p{N}".into()),
            ("Digits", _) => self.patterns.push(r"\p{N}+".into()),
            ("Split", Some(regex)) => self.patterns.push(regex.into()),
            _ => return Err(format!("the step {step}")),
        }
        Ok(())
    }
}

/// A step, or those of a sequence.
fn steps(value: &Value) -> Vec<&Value> {
    match ["normalizers", "pretokenizers", "processors"].iter().find_map(|key| value[key].as_array()) {
        Some(sequence) => sequence.iter().flat_map(steps).collect(),
        None => Vec::from_iter((!value.is_null()).then_some(value)),
    }
}

impl Tokenizer {
    /// The tokenizer, chat template and end tokens in a Hugging Face folder.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Tokenizer> {
        let (folder, path) = (folder.as_ref(), &folder.as_ref().join("tokenizer.json"));
        let map = MappedFile::open(path)?;
        let file: File<'_> = json::parse(&map)?;
        let unsupported = |what| Error::unsupported(path, what);

        let mut pipeline = Pipeline {
            spelling: None,
            composes_accents: false,
            space_prefix: SpacePrefix::Never,
            patterns: Vec::new(),
        };
        let mut all_steps = steps(&file.normalizer).into_iter().chain(steps(&file.pre_tokenizer));
        all_steps.try_for_each(|step| pipeline.add(step)).map_err(unsupported)?;
        let spelling = pipeline.spelling.filter(|&it| it == Spelling::Bytes || file.model.byte_fallback);
        let spelling =
            spelling.ok_or_else(|| unsupported("BPE with neither ByteLevel nor byte_fallback".into()))?;
        let vocabulary = read_vocabulary(&file, spelling).map_err(|reason| Error::invalid(path, reason))?;
        let list = file.model.merges.iter().map(|merge| match merge {
            Merge::Spaced(pair) => (&pair.0, None),
            Merge::Pair(left, right) => (&left.0, Some(&right.0)),
        });

        let settings: Value = json::read_if_there(&folder.join("tokenizer_config.json"))?;
        let named = |name: &Value| vocabulary.id(name.as_str().or(name["content"].as_str())?);
        let leading_token = |step: &Value| named(&step["single"][0]["SpecialToken"]["id"]);
        let leading_token = steps(&file.post_processor).into_iter().find_map(leading_token);
        Ok(Tokenizer {
            merges: Merges::listed(&vocabulary, list, file.model.ignore_merges),
            splitter: Splitter::new(&pipeline.patterns).map_err(unsupported)?,
            composes_accents: pipeline.composes_accents,
            space_prefix: pipeline.space_prefix,
            bos: leading_token.or(named(&settings["bos_token"])),
            adds_bos: settings["add_bos_token"].as_bool().unwrap_or(leading_token.is_some()),
            eos: named(&settings["eos_token"]),
            other_ends: read_ends(folder)?,
            chat_template: read_chat_template(folder, &settings["chat_template"])?,
            vocabulary,
        })
    }
}

fn read_vocabulary(file: &File<'_>, spelling: Spelling) -> std::result::Result<Vocabulary, String> {
    let ordinary = file.model.vocab.iter().map(|(text, &id)| (id, (&*text.0, Kind::Ordinary, [false; 2])));
    let added = file.added_tokens.iter().map(|it| {
        (it.id, (&*it.content, if it.special { Kind::Control } else { Kind::Added }, [it.lstrip, it.rstrip]))
    });
    let (tokens, count) = (ordinary.chain(added), file.model.vocab.len() + file.added_tokens.len());
    let last = tokens.clone().map(|(id, _)| id as usize).max().ok_or("the vocabulary is empty")?;
    if last > count + MOST_GAPS {
        return Err(format!("a token has the id {last}, but there are only {count}"));
    }
    let mut by_id = vec![("", Kind::Unused, [false; 2]); last + 1];
    tokens.for_each(|(id, token)| by_id[id as usize] = token);
    let mut vocabulary = Vocabulary::new(spelling, by_id.len());
    by_id.into_iter().for_each(|(text, kind, strips)| vocabulary.push(text, kind, strips));
    Ok(vocabulary)
}

fn read_ends(folder: &Path) -> Result<Vec<u32>> {
    let mut ends = Vec::new();
    for name in ["generation_config.json", "config.json"] {
        let ids = &json::read_if_there::<Value>(&folder.join(name))?["eos_token_id"];
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        ends.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
    }
    Ok(ends)
}

fn read_chat_template(folder: &Path, setting: &Value) -> Result<Option<String>> {
    let path = &folder.join("chat_template.jinja");
    if path.exists() {
        return std::fs::read_to_string(path).map(Some).map_err(Error::io(path));
    }
    let default =
        setting.as_array().and_then(|templates| templates.iter().find(|it| it["name"] == "default"));
    Ok(default.map_or(setting, |it| &it["template"]).as_str().map(String::from))
}
