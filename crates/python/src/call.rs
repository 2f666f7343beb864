//! One call of an operation: its arrays, its device and its stream.

use std::cell::RefCell;

use anywarp_core::{DType, Device, Stream};
use anywarp_ops::{Path, Tensor};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::array::Array;
use crate::error::{Name, OrRaise};
use crate::exchange::{self, Foreign, Use};
use crate::{device, process, stream};

thread_local!(static LAST_PATH: RefCell<Option<Path>> = const { RefCell::new(None) });

/// Gathers an operation's arguments, all on one device, and then runs it without the GIL.
///
/// A tensor from [`Call::input`] or [`Call::output`] may only borrow another library's memory: it has no
/// storage, and must not outlive the call. [`Call::held`] gives one that may.
pub struct Call<'a, 'py> {
    py: Python<'py>,
    function: &'a str,
    stream: Option<Stream>,
    /// The first argument that had a device.
    first: Option<(&'a str, Device)>,
    owners: SmallVec<[Py<PyAny>; 8]>,
}

impl<'a, 'py> Call<'a, 'py> {
    pub fn new(py: Python<'py>, function: &'a str, stream: Option<&Bound<'py, PyAny>>) -> PyResult<Self> {
        let stream = stream::parse(function, stream)?;
        let first = stream.as_ref().map(|stream| ("the stream", stream.device()));
        Ok(Call { py, function, stream, first, owners: SmallVec::new() })
    }

    pub fn name(&self, argument: &'a str) -> Name<'a> {
        Name(self.function, argument)
    }

    /// An array that is read. One that a tensor cannot describe, such as a reversed one, is copied.
    pub fn input(&mut self, argument: &'a str, object: &Bound<'py, PyAny>) -> PyResult<Tensor> {
        self.borrowed(argument, object, Use::Read)
    }

    /// An array that is written.
    pub fn output(&mut self, argument: &'a str, object: &Bound<'py, PyAny>) -> PyResult<Tensor> {
        self.borrowed(argument, object, Use::Write)
    }

    /// As [`Call::input`] or [`Call::output`], but the tensor has storage and keeps its memory alive.
    pub fn held(&mut self, argument: &'a str, object: &Bound<'py, PyAny>, purpose: Use) -> PyResult<Tensor> {
        let tensor = exchange::tensor(self.name(argument), object, purpose)?;
        self.place(argument, tensor.device()).map(|()| tensor)
    }

    fn borrowed(&mut self, argument: &'a str, object: &Bound<'py, PyAny>, purpose: Use) -> PyResult<Tensor> {
        if object.is_exact_instance_of::<Array>() {
            return self.held(argument, object, purpose);
        }
        let foreign = exchange::foreign(self.name(argument), object, purpose)?;
        self.borrow(argument, foreign)
    }

    /// As [`Call::input`], for an array that has been looked at.
    pub fn borrow(&mut self, argument: &'a str, foreign: Foreign) -> PyResult<Tensor> {
        self.place(argument, foreign.device)?;
        // The CPU's work is over on return. On CUDA, an owner that works in our stream frees in order too.
        let is_in_order = foreign.device == Device::CPU
            || (foreign.is_on_default_stream
                && self.stream.is_none()
                && stream::entered(foreign.device).is_none());
        if !is_in_order {
            return foreign.into_tensor(self.py);
        }
        // SAFETY: `owners` keeps the memory until the call ends.
        let tensor = unsafe { foreign.borrow() }.or_raise();
        self.owners.push(foreign.owner);
        tensor
    }

    /// Keeps an object alive until the call ends.
    pub fn keep(&mut self, owner: Py<PyAny>) {
        self.owners.push(owner);
    }

    /// Notes that an argument is on `device`, where all the others must be.
    pub fn place(&mut self, argument: &'a str, device: Device) -> PyResult<()> {
        match *self.first.get_or_insert((argument, device)) {
            (_, expected) if expected == device => Ok(()),
            (other, expected) => {
                let gpu = if expected == Device::CPU { device } else { expected };
                Err(self.name(argument).invalid(format_args!(
                    "is on {device}, but {other} is on {expected}; nothing moves between devices by itself, \
                     so copy arrays with anywarp.asarray(array, device=\"{gpu}\")"
                )))
            }
        }
    }

    /// That of the arguments so far, else the default.
    pub fn device(&self) -> PyResult<Device> {
        self.first.map_or_else(|| device::default(self.py), |first| Ok(first.1))
    }

    /// A dense tensor with any contents on the call's device, for a result.
    pub fn empty(&self, dtype: DType, shape: &[usize]) -> PyResult<Tensor> {
        let device = self.device()?;
        process::run(self.py, device, || Tensor::uninitialized(dtype, shape, device))
    }

    /// Runs `work` without the GIL.
    pub fn run<T: Send>(&self, work: impl FnOnce(&Stream) -> anywarp_core::Result<T> + Send) -> PyResult<T> {
        let (device, given) = (self.device()?, &self.stream);
        process::run(self.py, device, || match given {
            Some(stream) => work(stream),
            None => work(&stream::current(device)?),
        })
    }

    /// As [`Call::run`], and makes the result this thread's `last_path()`.
    pub fn serve(&self, work: impl FnOnce(&Stream) -> anywarp_core::Result<Path> + Send) -> PyResult<()> {
        self.run(work).map(set_last_path)
    }
}

pub fn set_last_path(path: Path) {
    LAST_PATH.set(Some(path));
}

/// Which code served this thread's last operation, such as "portable 128x256 in warps of 64x64 on matrix units".
#[pyfunction]
fn last_path() -> Option<String> {
    LAST_PATH.with_borrow(|path| path.as_ref().map(Path::to_string))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(last_path, module)?)
}
