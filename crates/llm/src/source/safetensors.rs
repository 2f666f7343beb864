//! A folder's safetensors files, with their tensors under GGUF's names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anywarp_gguf::{MappedFile, TensorInfo, TensorType};
use serde::Deserialize;

use crate::{Error, Result, json};

pub const WHOLE: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
/// The format's own limit.
const LARGEST_HEADER: u64 = 100_000_000;

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [usize; 2],
}

/// The files that should hold the weights.
pub fn file_names(folder: &Path) -> Result<BTreeSet<String>> {
    if folder.join(WHOLE).exists() {
        return Ok([WHOLE.to_owned()].into());
    } else if !folder.join(INDEX).exists() {
        return Err(Error::invalid(folder, format!("the folder has neither {WHOLE} nor {INDEX}")));
    }
    let names: BTreeSet<String> =
        json::read::<Index>(&folder.join(INDEX))?.weight_map.into_values().collect();
    match names.iter().find(|name| !super::name::is_plain_path(name)) {
        Some(name) => Err(Error::invalid(&folder.join(INDEX), format!("{name:?} is no file in the folder"))),
        None => Ok(names),
    }
}

pub fn read(folder: &Path) -> Result<BTreeMap<String, TensorInfo>> {
    let mut tensors = BTreeMap::new();
    for file in file_names(folder)? {
        for tensor in read_file(&folder.join(file))? {
            if let Some(other) = tensors.insert(gguf_name(tensor.name()), tensor) {
                return Err(Error::invalid(folder, format!("tensor {:?} is there twice", other.name())));
            }
        }
    }
    Ok(tensors)
}

fn read_file(path: &Path) -> Result<Vec<TensorInfo>> {
    let file = MappedFile::open(path)?;
    let header = file.bytes().split_first_chunk().and_then(|(&length, rest)| {
        rest.get(..Some(u64::from_le_bytes(length)).filter(|&it| it <= LARGEST_HEADER)? as usize)
    });
    let header = header.ok_or_else(|| {
        Error::invalid(path, "the header's length is wrong: the file is truncated or corrupt")
    })?;
    let mut entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(header)
        .map_err(|error| Error::invalid(path, format!("in the header: {error}")))?;
    // Older checkpoints store RoPE's frequencies, which follow from the configuration.
    entries.retain(|name, _| name != "__metadata__" && !name.ends_with(".inv_freq"));

    let tensor = |(name, entry): (String, serde_json::Value)| {
        let wrong = |reason: String| Error::invalid(path, format!("tensor {name:?}: {reason}"));
        let Entry { dtype, shape, data_offsets } =
            serde_json::from_value(entry).map_err(|it| wrong(it.to_string()))?;
        let tensor_type = TensorType::from_name(&dtype).filter(|it| it.weight_format().is_some());
        let unsupported = || Error::unsupported(path, format!("the type {dtype:?} of tensor {name:?}"));
        let [start, end] = data_offsets.map(|offset| offset.saturating_add(8 + header.len()));
        let dimensions = shape.iter().rev().copied().collect();
        TensorInfo::within(
            file.clone(),
            name.clone(),
            tensor_type.ok_or_else(unsupported)?,
            dimensions,
            start..end,
        )
        .ok_or_else(|| {
            wrong(format!("the file has no {dtype}{shape:?} at {data_offsets:?}: it is truncated or corrupt"))
        })
    };
    entries.into_iter().map(tensor).collect()
}

fn gguf_name(name: &str) -> String {
    let translated = name.rsplit_once('.').and_then(|(module, ending)| {
        let module = match module.strip_prefix("model.").unwrap_or(module) {
            "embed_tokens" => "token_embd".to_owned(),
            "norm" => "output_norm".to_owned(),
            "lm_head" => "output".to_owned(),
            other => {
                let (layer, part) = other.strip_prefix("layers.")?.split_once('.')?;
                format!("blk.{layer}.{}", layer_part(part)?)
            }
        };
        Some(format!("{module}.{ending}"))
    });
    translated.unwrap_or_else(|| name.to_owned())
}

fn layer_part(name: &str) -> Option<&'static str> {
    Some(match name {
        "input_layernorm" => "attn_norm",
        "self_attn.q_proj" => "attn_q",
        "self_attn.k_proj" => "attn_k",
        "self_attn.v_proj" => "attn_v",
        "self_attn.o_proj" => "attn_output",
        "post_attention_layernorm" => "ffn_norm",
        "mlp.gate_proj" => "ffn_gate",
        "mlp.up_proj" => "ffn_up",
        "mlp.down_proj" => "ffn_down",
        _ => return None,
    })
}
