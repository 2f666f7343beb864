//! The JSON files of a Hugging Face folder.

use std::path::Path;

use anywarp_gguf::MappedFile;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn parse<'a, T: Deserialize<'a>>(file: &'a MappedFile) -> Result<T> {
    let text = file.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(file.bytes());
    serde_json::from_slice(text).map_err(|error| Error::invalid(file.path(), error))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&*MappedFile::open(path)?)
}

pub fn read_if_there<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { read(path) } else { Ok(T::default()) }
}
