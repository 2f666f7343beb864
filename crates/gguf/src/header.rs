//! Parses and checks all that comes before one file's tensor data.
//!
//! No count from the file sizes an allocation: lists grow as their entries turn out to be there.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::cursor::{Cursor, Parsed};
use crate::error::quoted;
use crate::{Error, MappedFile, Result, TensorInfo, TensorType, Value};

pub const DEFAULT_ALIGNMENT: usize = 32;
pub const ALIGNMENT_KEY: &str = "general.alignment";
const MOST_DIMENSIONS: u32 = 4;
/// A name's length, one byte of it, a type and a byte.
const LEAST_ENTRY_BYTES: usize = 14;
/// A name's length, one byte of it, a count of dimensions, a type and an offset.
const LEAST_TENSOR_BYTES: usize = 25;

pub struct Header {
    pub file: Arc<MappedFile>,
    pub version: u32,
    pub alignment: usize,
    /// Where each key's type and value are.
    pub metadata: HashMap<String, Range<usize>>,
    pub tensors: Vec<TensorInfo>,
}

impl Header {
    pub fn read(file: Arc<MappedFile>) -> Result<Header> {
        let cursor = &mut Cursor::new(file.bytes());
        let wrong = |field: &str, reason| Error::malformed(file.path(), field, reason);
        check_magic(cursor).map_err(|reason| wrong("the magic number", reason))?;
        let version = read_version(cursor).map_err(|reason| wrong("the version", reason))?;
        let tensors =
            cursor.count("tensors", LEAST_TENSOR_BYTES).map_err(|it| wrong("the tensor count", it))?;
        let entries =
            cursor.count("entries", LEAST_ENTRY_BYTES).map_err(|it| wrong("the metadata count", it))?;

        let (alignment, metadata) = (DEFAULT_ALIGNMENT, HashMap::new());
        let mut header = Header { file: file.clone(), version, alignment, metadata, tensors: Vec::new() };
        (0..entries).try_for_each(|index| header.read_entry(cursor, index))?;
        header.read_alignment()?;
        (0..tensors).try_for_each(|index| header.read_tensor(cursor, index))?;
        header.place_tensors(cursor.position().next_multiple_of(header.alignment))?;
        Ok(header)
    }

    pub fn value(&self, key: &str) -> Option<Value<'_>> {
        Value::decode(&self.file.bytes()[self.metadata.get(key)?.clone()])
    }

    pub fn wrong(&self, field: impl Into<String>, reason: impl Into<String>) -> Error {
        Error::malformed(self.file.path(), field, reason)
    }

    pub fn wrong_key(&self, key: &str, reason: impl Into<String>) -> Error {
        self.wrong(format!("metadata {}", quoted(key)), reason)
    }

    fn read_entry(&mut self, cursor: &mut Cursor<'_>, index: usize) -> Result<()> {
        let key = cursor.name().map_err(|it| self.wrong(format!("the key of metadata entry {index}"), it))?;
        let start = cursor.position();
        Value::check(cursor).map_err(|reason| self.wrong_key(key, reason))?;
        match self.metadata.insert(key.to_owned(), start..cursor.position()) {
            Some(_) => Err(self.wrong_key(key, "is a duplicate")),
            None => Ok(()),
        }
    }

    fn read_alignment(&mut self) -> Result<()> {
        self.alignment = match self.value(ALIGNMENT_KEY) {
            None => DEFAULT_ALIGNMENT,
            Some(Value::U32(bytes)) if bytes.is_power_of_two() => bytes as usize,
            Some(Value::U32(bytes)) => {
                return Err(self.wrong_key(ALIGNMENT_KEY, format!("is {bytes}, which is not a power of two")));
            }
            Some(other) => {
                return Err(
                    self.wrong_key(ALIGNMENT_KEY, format!("has the type {}, not u32", other.value_type()))
                );
            }
        };
        Ok(())
    }

    /// Leaves the tensor's offset counted from the start of the data.
    fn read_tensor(&mut self, cursor: &mut Cursor<'_>, index: usize) -> Result<()> {
        let name = cursor.name().map_err(|it| self.wrong(format!("the name of tensor {index}"), it))?;
        let wrong = |part: &str, reason| self.wrong(format!("the {part} of tensor {}", quoted(name)), reason);
        let dimensions = read_dimensions(cursor).map_err(|reason| wrong("shape", reason))?;
        let known =
            |number| TensorType::from_number(number).ok_or(format!("is {number}, which is no ggml type"));
        let tensor_type = cursor.u32().and_then(known).map_err(|reason| wrong("type", reason))?;
        let bytes = size_in_bytes(&dimensions, tensor_type).map_err(|reason| wrong("shape", reason))?;
        let offset = cursor.u64().map_err(|reason| wrong("offset", reason))?;
        if !offset.is_multiple_of(self.alignment as u64) {
            let reason = format!("is {offset}, which is not a multiple of the alignment, {}", self.alignment);
            return Err(wrong("offset", reason));
        }
        let (name, offset) = (name.to_owned(), usize::try_from(offset).unwrap_or(usize::MAX));
        self.tensors.push(TensorInfo {
            file: self.file.clone(),
            name,
            tensor_type,
            dimensions,
            offset,
            bytes,
        });
        Ok(())
    }

    fn place_tensors(&mut self, data_start: usize) -> Result<()> {
        let mut by_offset: Vec<&TensorInfo> = self.tensors.iter().collect();
        by_offset.sort_by_key(|tensor| tensor.offset);
        let wrong = |tensor: &TensorInfo, reason| {
            self.wrong(format!("the data of tensor {}", quoted(&tensor.name)), reason)
        };
        let file_bytes = self.file.bytes().len();
        for &tensor @ TensorInfo { offset, bytes, .. } in &by_offset {
            if data_start.saturating_add(*offset).saturating_add(*bytes) > file_bytes {
                let reason = format!(
                    "has {bytes} bytes at offset {offset}, past the end of a file of {file_bytes} bytes: \
                     the file is truncated or corrupt"
                );
                return Err(wrong(tensor, reason));
            }
        }
        if let Some(pair) = by_offset.windows(2).find(|pair| pair[0].offset + pair[0].bytes > pair[1].offset)
        {
            let reason = format!("has the offset {}, and overlaps {}", pair[1].offset, quoted(&pair[0].name));
            return Err(wrong(pair[1], reason));
        }
        self.tensors.iter_mut().for_each(|tensor| tensor.offset += data_start);
        Ok(())
    }
}

fn check_magic(cursor: &mut Cursor<'_>) -> Parsed<()> {
    let is_safetensors = cursor.rest().get(8..10) == Some(b"{\"");
    let magic = cursor.array::<4>()?;
    let what = match &magic {
        b"GGUF" => return Ok(()),
        b"lmgg" | b"fmgg" | b"tjgg" => "a file in the older GGML format",
        [b'<', ..] => "a web page, and not the file that it describes",
        _ if is_safetensors => "a safetensors file, which is opened by its folder",
        _ => "not a GGUF file",
    };
    Err(format!("is \"{}\", not \"GGUF\": this is {what}", magic.escape_ascii()))
}

fn read_version(cursor: &mut Cursor<'_>) -> Parsed<u32> {
    match cursor.u32()? {
        version @ (2 | 3) => Ok(version),
        version if matches!(version.swap_bytes(), 1..=3) => {
            Err("shows a big-endian file: convert it with gguf-convert-endian".into())
        }
        version => Err(format!("is {version}, but only versions 2 and 3 are read")),
    }
}

fn read_dimensions(cursor: &mut Cursor<'_>) -> Parsed<Vec<usize>> {
    let count = cursor.u32()?;
    if count > MOST_DIMENSIONS {
        return Err(format!("has {count} dimensions, over the limit of {MOST_DIMENSIONS}"));
    }
    (0..count).map(|_| Ok(usize::try_from(cursor.u64()?).unwrap_or(usize::MAX))).collect()
}

pub fn size_in_bytes(dimensions: &[usize], tensor_type: TensorType) -> Parsed<usize> {
    let block = tensor_type.block_elements();
    if dimensions.contains(&0) {
        return Err(format!("is {dimensions:?}, which has a zero dimension"));
    }
    let elements = dimensions.iter().try_fold(1usize, |product, &size| product.checked_mul(size));
    let bytes = elements.and_then(|elements| (elements / block).checked_mul(tensor_type.block_bytes()));
    let bytes = bytes.ok_or_else(|| format!("is {dimensions:?}, whose size overflows"))?;
    if !dimensions.first().unwrap_or(&1).is_multiple_of(block) {
        return Err(format!(
            "is {dimensions:?}, but a row of {tensor_type} is a multiple of {block} elements"
        ));
    }
    Ok(bytes)
}
