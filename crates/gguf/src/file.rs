//! A model: one file, or the parts of a split one.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use crate::error::quoted;
use crate::header::Header;
use crate::{Error, FromValue, MappedFile, Result, TensorInfo, Value};

/// An open GGUF file. Its whole header has been checked, and every tensor lies within it.
///
/// The file must not be changed or shortened while this, or anything loaded from it, is in use.
pub struct Gguf {
    /// That of the first part, which has the metadata. It holds the tensors of all parts.
    header: Header,
    tensor_indices: HashMap<String, usize>,
    parts: usize,
}

impl Gguf {
    /// Maps a file. Given any part of a split file, `NAME-00001-of-00003.gguf`, it maps them all.
    pub fn open(path: impl AsRef<Path>) -> Result<Gguf> {
        let named = Gguf::open_part(path.as_ref())?;
        let mut whole = match named.get("split.count")? {
            Some(parts @ 2..) => Gguf::open_split(path.as_ref(), parts)?,
            _ => named,
        };
        for (index, tensor) in whole.header.tensors.iter().enumerate() {
            if whole.tensor_indices.insert(tensor.name.clone(), index).is_some() {
                let field = format!("the name of tensor {}", quoted(&tensor.name));
                return Err(Error::malformed(tensor.path(), field, "is a duplicate"));
            }
        }
        Ok(whole)
    }

    fn open_part(path: &Path) -> Result<Gguf> {
        Ok(Gguf { header: Header::read(MappedFile::open(path)?)?, tensor_indices: HashMap::new(), parts: 1 })
    }

    fn open_split(path: &Path, parts: u16) -> Result<Gguf> {
        let ending = format!("-of-{parts:05}.gguf");
        let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&ending)?.rsplit_once('-'));
        let Some((stem, _)) = stem else {
            let reason = format!("is {parts}, so the parts must have names like NAME-00001{ending}");
            return Err(Error::malformed(path, "metadata `split.count`", reason));
        };
        let open = |index: u16| {
            let part = Gguf::open_part(&path.with_file_name(format!("{stem}-{:05}{ending}", index + 1)))?;
            part.expect("split.count", parts.into())?;
            part.expect("split.no", index.into())?;
            Ok::<_, Error>(part)
        };
        let mut whole = Gguf { parts: parts.into(), ..open(0)? };
        for index in 1..parts {
            whole.header.tensors.append(&mut open(index)?.header.tensors);
        }
        whole.expect("split.tensors.count", whole.tensors().len())?;
        Ok(whole)
    }

    fn expect(&self, key: &str, expected: usize) -> Result<()> {
        match self.require::<usize>(key)? {
            found if found == expected => Ok(()),
            found => Err(self.wrong_key(key, format!("is {found}, but the parts call for {expected}"))),
        }
    }

    /// The file, or its first part.
    pub fn path(&self) -> &Path {
        self.header.file.path()
    }

    /// The number of files that hold the model.
    pub fn parts(&self) -> usize {
        self.parts
    }

    /// 2 or 3.
    pub fn version(&self) -> u32 {
        self.header.version
    }

    /// Each tensor starts at a multiple of this many bytes.
    pub fn alignment(&self) -> usize {
        self.header.alignment
    }

    /// The keys and values, in the file's order.
    pub fn metadata(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let mut entries: Vec<_> = self.header.metadata.iter().collect();
        entries.sort_unstable_by_key(|(_, place)| place.start);
        entries.into_iter().filter_map(|(key, _)| Some((key.as_str(), self.value(key)?)))
    }

    /// The value of a key, of whatever type.
    pub fn value(&self, key: &str) -> Option<Value<'_>> {
        self.header.value(key)
    }

    /// The value of a key if the file has it, or an error if that is no `T`.
    pub fn get<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let convert = |value: Value<'a>| {
            let found = value.value_type();
            value
                .to()
                .ok_or_else(|| self.wrong_key(key, format!("(of type {found}) is not {}", T::expected())))
        };
        self.value(key).map(convert).transpose()
    }

    /// As [`get`](Gguf::get), with an error for a missing key.
    pub fn require<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.wrong_key(key, "is missing"))
    }

    /// An error that blames a key's value. `reason` continues a sentence that starts with the key.
    #[doc(hidden)]
    pub fn wrong_key(&self, key: &str, reason: impl Into<String>) -> Error {
        self.header.wrong_key(key, reason)
    }

    /// The tensors, in the file's order.
    pub fn tensors(&self) -> &[TensorInfo] {
        &self.header.tensors
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.tensor_indices.get(name).map(|&index| &self.tensors()[index])
    }
}

impl fmt::Debug for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gguf({:?} with {} tensors)", self.path(), self.tensors().len())
    }
}
