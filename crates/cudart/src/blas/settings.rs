//! Handles, and what each remembers.

use std::sync::{LazyLock, Mutex};

use crate::context::backend;
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, Out};
use crate::handle::{Handle, Table};
use crate::sync::lock;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub stream: Handle,
    /// The pointer mode.
    pub scalars_on_device: bool,
    /// These allow shortcuts that are never taken, and are only kept to be read back.
    math_mode: u32,
    atomics_mode: u32,
    multiprocessors: i32,
}

impl Settings {
    /// For cuBLASLt, whose calls say these themselves.
    pub fn on(stream: Handle, scalars_on_device: bool) -> Settings {
        Settings { stream, scalars_on_device, ..Settings::default() }
    }
}

/// They hold nothing of the device's, and so outlast its reset.
static HANDLES: LazyLock<Table<Mutex<Settings>>> = LazyLock::new(|| Table::new(Error::InitializationError));

pub fn settings(handle: Handle) -> Result<Settings> {
    Ok(*lock(&*HANDLES.get(handle)?))
}

fn change(handle: Handle, is_valid: bool, change: impl FnOnce(&mut Settings)) -> Result {
    let settings = HANDLES.get(handle)?;
    valid(is_valid).map(|()| change(&mut lock(&settings)))
}

export! { [cublasCreate_v2: (), cublasLtCreate: ()] as (), (handle: Out<Handle>) {
    handle.set_with(|| {
        backend().check().map_err(|_| Error::InitializationError)?;
        Ok(HANDLES.add(Mutex::default()))
    })
}}

export! { [cublasDestroy_v2: (), cublasLtDestroy: ()] as (), (handle: Handle) {
    HANDLES.remove(handle).map(drop)
}}

export! { cublasSetStream_v2(handle: Handle, stream: Handle) {
    change(handle, true, |settings| settings.stream = stream)
}}

export! { cublasGetStream_v2(handle: Handle, stream: Out<Handle>) {
    stream.set(settings(handle)?.stream)
}}

export! { cublasSetPointerMode_v2(handle: Handle, mode: u32) {
    change(handle, mode <= 1, |settings| settings.scalars_on_device = mode == 1)
}}

export! { cublasGetPointerMode_v2(handle: Handle, mode: Out<u32>) {
    mode.set(settings(handle)?.scalars_on_device.into())
}}

export! { cublasSetMathMode(handle: Handle, mode: u32) {
    change(handle, true, |settings| settings.math_mode = mode)
}}

export! { cublasGetMathMode(handle: Handle, mode: Out<u32>) {
    mode.set(settings(handle)?.math_mode)
}}

export! { cublasSetAtomicsMode(handle: Handle, mode: u32) {
    change(handle, mode <= 1, |settings| settings.atomics_mode = mode)
}}

export! { cublasGetAtomicsMode(handle: Handle, mode: Out<u32>) {
    mode.set(settings(handle)?.atomics_mode)
}}

export! { cublasSetSmCountTarget(handle: Handle, count: i32) {
    change(handle, count >= 0, |settings| settings.multiprocessors = count)
}}

export! { cublasGetSmCountTarget(handle: Handle, count: Out<i32>) {
    count.set(settings(handle)?.multiprocessors)
}}

// The library takes what it needs from the device's pool.
export! { cublasSetWorkspace_v2(handle: Handle, _workspace: Address, _bytes: usize) {
    settings(handle).map(drop)
}}
