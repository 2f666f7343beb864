//! One tensor of a file, and the ways to get it to a device.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anywarp_core::{Device, Storage, bf16, f16};
use anywarp_ops::{WeightFormat, Weights};

use crate::error::quoted;
use crate::{Error, MappedFile, Result, TensorType};

/// A tensor in a mapped file, which it keeps open.
#[derive(Clone)]
pub struct TensorInfo {
    pub(crate) file: Arc<MappedFile>,
    pub(crate) name: String,
    pub(crate) tensor_type: TensorType,
    pub(crate) dimensions: Vec<usize>,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

impl TensorInfo {
    /// A tensor in a file of another format. `None` unless it has just these bytes, and the file has them.
    #[doc(hidden)]
    pub fn within(
        file: Arc<MappedFile>,
        name: String,
        tensor_type: TensorType,
        dimensions: Vec<usize>,
        place: Range<usize>,
    ) -> Option<TensorInfo> {
        let bytes = crate::header::size_in_bytes(&dimensions, tensor_type).ok()?;
        let fits = file.bytes().get(place.clone())?.len() == bytes;
        fits.then_some(TensorInfo { file, name, tensor_type, dimensions, offset: place.start, bytes })
    }

    /// For example `blk.0.attn_q.weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How its elements are stored.
    pub fn tensor_type(&self) -> TensorType {
        self.tensor_type
    }

    /// As in the file: the first varies fastest, so a matrix is `[columns, rows]`. None is zero.
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// The file that holds it, which for a split file is one of the parts.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Of its first byte, from the start of that file.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Its bytes, in the map.
    pub fn data(&self) -> &[u8] {
        &self.file.bytes()[self.place()]
    }

    fn place(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }

    /// Lends some of [`data`](TensorInfo::data), which does not stay in memory.
    #[doc(hidden)]
    pub fn read_once<T>(&self, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> T {
        self.file.read_once(self.offset + range.start..self.offset + range.end.min(self.bytes), read)
    }

    /// Whether `device` reads it where it is mapped. The CPU does, and so does Metal with unified memory.
    pub fn is_in_place_on(&self, device: Device) -> Result<bool> {
        Ok(self.file.share(self.place(), device)?.is_some())
    }

    /// Its bytes on `device`, whatever its type. Where they are in place, writing them is an error.
    pub fn load_bytes(&self, device: Device) -> Result<Storage<u8>> {
        Ok(match self.file.share(self.place(), device)? {
            Some(storage) => storage,
            None => self.file.read_once(self.place(), |bytes| Storage::from_slice(bytes, device))?,
        })
    }

    /// As a matrix on `device`. The first dimension gives its columns, and the others its rows.
    pub fn load(&self, device: Device) -> Result<Weights> {
        let format = self.weight_format()?;
        let columns = self.dimensions.first().copied().unwrap_or(1);
        let rows = self.elements() / columns;
        let copy = |bytes: &[u8]| Weights::from_bytes(bytes, format, rows, columns, device);
        Ok(match self.file.share(self.place(), device)? {
            Some(storage) => Weights::new(&storage, format, rows, columns)?,
            None => self.file.read_once(self.place(), copy)?,
        })
    }

    /// The kernel library's name for its type, or an error that names a type which that lacks.
    pub fn weight_format(&self) -> Result<WeightFormat> {
        self.tensor_type.weight_format().ok_or_else(|| {
            let names: Vec<_> = WeightFormat::ALL.iter().map(|format| format.name()).collect();
            self.unsupported(&names.join(", "))
        })
    }

    /// The elements of an F32, F16 or BF16 tensor, on the host.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        let halves = self.data().as_chunks().0.iter();
        Ok(match self.tensor_type {
            TensorType::F32 => self.data().as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect(),
            TensorType::F16 => halves.map(|&it| f16::from_le_bytes(it).to_f32()).collect(),
            TensorType::BF16 => halves.map(|&it| bf16::from_le_bytes(it).to_f32()).collect(),
            _ => return Err(self.unsupported("F32, F16, BF16")),
        })
    }

    fn unsupported(&self, supported: &str) -> Error {
        let (path, name, found) = (self.path().display(), quoted(&self.name), self.tensor_type);
        Error::Unsupported(format!(
            "{path}: tensor {name} has the unsupported type {found} (supported: {supported})"
        ))
    }
}

impl fmt::Debug for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}{:?}", self.name, self.tensor_type, self.dimensions)
    }
}
