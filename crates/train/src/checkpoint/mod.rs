//! A run's state as named tensors and values, and the file that keeps it.

mod disk;
mod file;
mod format;
mod ranks;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anywarp_core::{DType, Device, Stream};
use anywarp_ops::Tensor;

pub use self::file::CheckpointFile;
use crate::{Error, Result};

/// Names that start so are the format's own.
const RESERVED: &str = "anywarp.";
const ARITHMETIC: &str = "arithmetic";

/// One rank's state at one moment: tensors and values by name, copied to the host.
///
/// A [`CheckpointFile`] saves it and gives it back.
///
/// ```
/// use anywarp_core::Device;
/// use anywarp_ops::Tensor;
/// use anywarp_train::Checkpoint;
///
/// let mut state = Checkpoint::new();
/// state.set_tensor("weights", &Tensor::from_slice(&[0.5f32, 2.0], &[2], Device::CPU)?)?;
/// state.set_value("step", 700)?;
/// assert_eq!(state.tensor("weights", Device::CPU)?.to_vec::<f32>()?, [0.5, 2.0]);
/// assert_eq!(state.value::<u64>("step")?, 700);
/// # Ok::<(), anywarp_train::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Checkpoint {
    tensors: BTreeMap<String, HostTensor>,
    values: BTreeMap<String, String>,
    /// The file that it came from, for messages.
    origin: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
struct HostTensor {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Checkpoint {
    /// With nothing in it.
    pub fn new() -> Checkpoint {
        Checkpoint::default()
    }

    /// Reads and verifies a file, and gives rank 0's state. To go on training, use [`CheckpointFile::resume`].
    ///
    /// # Errors
    /// [`Error::Checkpoint`] names the file, and says whether it is damaged, foreign or from a later release.
    pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
        let path = path.as_ref();
        let mut state = format::read(path, &disk::open(path)?)?;
        ranks::take_prefixed(&mut state, RESERVED);
        Ok(state)
    }

    /// Waits for work on `tensor`, and keeps a copy of it. Names that start with `anywarp.` are reserved.
    pub fn set_tensor(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        check_name(name)?;
        let dense = tensor.contiguous(&Stream::default_for(tensor.device())?)?;
        // SAFETY: the bytes are only read.
        let bytes = unsafe { dense.bytes() }?.to_vec()?;
        self.tensors
            .insert(name.into(), HostTensor { dtype: dense.dtype(), shape: dense.shape().into(), bytes });
        Ok(())
    }

    /// Keeps `value` as text. Floats come back exactly.
    pub fn set_value(&mut self, name: &str, value: impl Display) -> Result<()> {
        check_name(name)?;
        self.values.insert(name.into(), value.to_string());
        Ok(())
    }

    /// A copy of a tensor on `device`.
    pub fn tensor(&self, name: &str, device: Device) -> Result<Tensor> {
        let saved = self.saved(name)?;
        let tensor = Tensor::zeros(saved.dtype, &saved.shape, device)?;
        // SAFETY: the bytes came from a tensor of this type, or from a file whose booleans were checked.
        unsafe { tensor.bytes() }?.copy_from_slice(&saved.bytes)?;
        Ok(tensor)
    }

    /// Overwrites `tensor` with the saved one.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if there is none of that name, or its type or shape is another.
    pub fn restore_tensor(&self, name: &str, tensor: &Tensor) -> Result<()> {
        let HostTensor { dtype, shape, bytes } = self.saved(name)?;
        if (*dtype, &shape[..]) != (tensor.dtype(), tensor.shape()) {
            let wanted = format!("{}{:?}", tensor.dtype(), tensor.shape());
            return Err(self.mismatch(format!("has {name} as {dtype}{shape:?}, but this run has {wanted}")));
        }
        if tensor.is_contiguous() {
            // SAFETY: as in `tensor`.
            unsafe { tensor.bytes() }?.copy_from_slice(bytes)?;
        } else {
            let device = tensor.device();
            anywarp_ops::copy(&Stream::default_for(device)?, &self.tensor(name, device)?, tensor)?;
        }
        Ok(())
    }

    /// A value, parsed.
    pub fn value<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let text = self.values.get(name).ok_or_else(|| self.mismatch(format!("has no value `{name}`")))?;
        text.parse().map_err(|error| self.mismatch(format!("has `{text}` for {name}: {error}")))
    }

    /// Checks that a setting is what it was when it was saved.
    ///
    /// # Errors
    /// [`Error::Mismatch`] names the setting and both values.
    pub fn require_value(&self, name: &str, value: impl Display) -> Result<()> {
        let saved: String = self.value(name)?;
        if saved == value.to_string() {
            return Ok(());
        }
        Err(self.mismatch(format!("was saved with {name} {saved}, but this run has {value}")))
    }

    /// The tensors' names, in order.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The values' names, in order.
    pub fn value_names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// Records what decides how `device` rounds: its name, anywarp's version, and a CPU's instruction set and threads.
    pub fn set_arithmetic(&mut self, device: Device) -> Result<()> {
        self.set_value(ARITHMETIC, arithmetic(device)?)
    }

    /// A warning, if `device` differs from what [`set_arithmetic`](Self::set_arithmetic) recorded. Training can go on
    /// then, but not bit for bit as it would have.
    pub fn arithmetic_warning(&self, device: Device) -> Result<Option<String>> {
        let (saved, now) = (self.value::<String>(ARITHMETIC)?, arithmetic(device)?);
        Ok((saved != now).then(|| {
            format!(
                "the checkpoint was saved on {saved}, but this is {now}, so results may round differently"
            )
        }))
    }

    fn saved(&self, name: &str) -> Result<&HostTensor> {
        self.tensors.get(name).ok_or_else(|| self.mismatch(format!("has no tensor `{name}`")))
    }

    pub(crate) fn mismatch(&self, reason: String) -> Error {
        Error::Mismatch(match &self.origin {
            Some(path) => format!("checkpoint {} {reason}", path.display()),
            None => format!("the checkpoint {reason}"),
        })
    }
}

/// Equal in every bit, wherever they came from.
impl PartialEq for Checkpoint {
    fn eq(&self, other: &Checkpoint) -> bool {
        self.values == other.values && self.tensors == other.tensors
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tensors = self.tensors.iter().map(|(name, it)| (name, format!("{}{:?}", it.dtype, it.shape)));
        f.debug_map().entries(tensors).entries(&self.values).finish()
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.starts_with(RESERVED) || name == format::METADATA {
        return Err(Error::InvalidArgument(format!("the name `{name}` is reserved in a checkpoint")));
    }
    Ok(())
}

fn arithmetic(device: Device) -> Result<String> {
    let capabilities = device.capabilities()?;
    let mut detail = capabilities.name.clone();
    #[cfg(unix)]
    if let Some(isa) = anywarp_core::raw::cpu_isa().filter(|_| device == Device::CPU) {
        let threads = capabilities.multiprocessors;
        detail += &format!(", ANYWARP_CPU_ISA={}, ANYWARP_CPU_THREADS={threads}", isa.name());
    }
    let hopper = anywarp_core::raw::text_setting("ANYWARP_HOPPER");
    if matches!(device, Device::Cuda(_)) && hopper.as_deref() == Some("0") {
        detail += ", ANYWARP_HOPPER=0";
    }
    Ok(format!("{} ({detail}) with anywarp {}", device.kind(), env!("CARGO_PKG_VERSION")))
}
