//! The driver's streams and events.

use std::ffi::c_void;

use super::context::{Context, call, get};
use super::driver::{Copy3d, CopyEnd, Handle, INVALID_HANDLE};
use super::function::Function;
use super::texture::Array;
use crate::backend::untimed_event;
use crate::raw::{self, Callback, Extent, Fill, Place, Region, StreamOptions, downcast};
use crate::{Error, LaunchConfig, Result};

const LEGACY_STREAM: Handle = Handle(0);
const EVENT_WITHOUT_TIMING: u32 = 0x2;
const MEMORY_TYPE_HOST: u32 = 1;
const MEMORY_TYPE_ARRAY: u32 = 3;
const MEMORY_TYPE_UNIFIED: u32 = 4;

pub struct Stream {
    context: &'static Context,
    handle: Handle,
}

impl Stream {
    pub fn legacy(context: &'static Context) -> Self {
        Stream { context, handle: LEGACY_STREAM }
    }

    pub fn new(context: &'static Context, options: StreamOptions) -> Result<Self> {
        let flags = options.non_blocking.into();
        // SAFETY: the result is writable.
        let handle = unsafe { get!(context, cuStreamCreateWithPriority(flags, options.priority)) }?;
        Ok(Stream { context, handle })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.handle != LEGACY_STREAM {
            // SAFETY: the handle is ours. The driver lets queued work finish.
            let _ = unsafe { call!(self.context, cuStreamDestroy_v2(self.handle)) };
        }
    }
}

fn unified_address(place: Place<'_>) -> Result<u64> {
    match place {
        Place::Host(address) => Ok(address as u64),
        Place::Device(address) => Ok(address),
        Place::Array { .. } => Err(Error::InvalidArgument("a copy with an array needs an extent".into())),
    }
}

fn copy_end(region: Region<'_>, extent: Extent) -> Result<CopyEnd> {
    // The driver checks the pitches even where the extent makes no use of them.
    let pitch = region.row_pitch.max(extent.row_bytes);
    let linear = CopyEnd { pitch, height: region.slice_rows.max(extent.rows), ..CopyEnd::default() };
    Ok(match region.place {
        Place::Host(host) => CopyEnd { memory_type: MEMORY_TYPE_HOST, host: host as usize, ..linear },
        Place::Device(device) => CopyEnd { memory_type: MEMORY_TYPE_UNIFIED, device, ..linear },
        Place::Array { array, origin } => {
            let array = downcast::<Array>(array)?.handle();
            CopyEnd { memory_type: MEMORY_TYPE_ARRAY, array, origin, ..CopyEnd::default() }
        }
    })
}

fn is_done(query: Result<()>) -> Result<bool> {
    match query {
        Err(Error::NotReady) => Ok(false),
        query => query.map(|()| true),
    }
}

impl raw::Stream for Stream {
    unsafe fn copy(&self, to: Place<'_>, from: Place<'_>, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.context.fault.check();
        }
        let (to, from) = (unified_address(to)?, unified_address(from)?);
        // SAFETY: the ranges are the caller's.
        unsafe { call!(self.context, cuMemcpyAsync(to, from, bytes, self.handle)) }
    }

    unsafe fn copy_3d(&self, to: Region<'_>, from: Region<'_>, extent: Extent) -> Result<()> {
        if extent.is_empty() {
            return self.context.fault.check();
        }
        let size = [extent.row_bytes, extent.rows, extent.slices];
        let copy = Copy3d { from: copy_end(from, extent)?, to: copy_end(to, extent)?, size };
        // SAFETY: the rows are the caller's.
        unsafe { call!(self.context, cuMemcpy3DAsync_v2(&copy, self.handle)) }
    }

    unsafe fn fill(
        &self,
        address: u64,
        value: Fill,
        row_bytes: usize,
        rows: usize,
        pitch: usize,
    ) -> Result<()> {
        let Stream { context, handle } = *self;
        if row_bytes == 0 || rows == 0 {
            return context.fault.check();
        }
        macro_rules! fill {
            ($value:ident, $row:ident, $rows:ident) => {{
                let count = row_bytes / size_of_val(&$value);
                match rows {
                    1 => call!(context, $row(address, $value, count, handle)),
                    _ => call!(context, $rows(address, pitch, $value, count, rows, handle)),
                }
            }};
        }
        // SAFETY: the rows are the caller's.
        unsafe {
            match value {
                Fill::U8(value) => fill!(value, cuMemsetD8Async, cuMemsetD2D8Async),
                Fill::U16(value) => fill!(value, cuMemsetD16Async, cuMemsetD2D16Async),
                Fill::U32(value) => fill!(value, cuMemsetD32Async, cuMemsetD2D32Async),
            }
        }
    }

    unsafe fn launch(
        &self,
        function: &dyn raw::Function,
        config: &LaunchConfig,
        params: &[u8],
    ) -> Result<()> {
        // SAFETY: the caller answers for what the kernel does.
        unsafe { downcast::<Function>(function)?.launch(self.context, self.handle, config, params) }
    }

    fn enter_cuda(&self) -> Result<usize> {
        self.context.fault.check()?;
        self.context.enter().map(|_| self.handle.0)
    }

    fn call(&self, callback: Callback) -> Result<()> {
        unsafe extern "C" fn run(callback: *mut c_void) {
            // SAFETY: the driver passes the box below, once.
            let callback = unsafe { Box::from_raw(callback.cast::<Callback>()) };
            callback();
        }
        let callback = Box::into_raw(Box::new(callback));
        // SAFETY: the box goes to `run`, or stays ours if the driver refuses it.
        unsafe {
            call!(self.context, cuLaunchHostFunc(self.handle, run, callback.cast()))
                .inspect_err(|_| drop(Box::from_raw(callback)))
        }
    }

    fn record(&self, event: &dyn raw::Event) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(self.context, cuEventRecord(downcast::<Event>(event)?.handle, self.handle)) }
    }

    fn wait(&self, event: &dyn raw::Event) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(self.context, cuStreamWaitEvent(self.handle, downcast::<Event>(event)?.handle, 0)) }
    }

    fn is_done(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_done(unsafe { call!(self.context, cuStreamQuery(self.handle)) })
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { call!(self.context, cuStreamSynchronize(self.handle)) }
    }
}

pub struct Event {
    context: &'static Context,
    handle: Handle,
}

impl Event {
    pub fn new(context: &'static Context, timing: bool) -> Result<Self> {
        let flags = if timing { 0 } else { EVENT_WITHOUT_TIMING };
        // SAFETY: the result is writable.
        Ok(Event { context, handle: unsafe { get!(context, cuEventCreate(flags)) }? })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver keeps a pending event until it is done.
        let _ = unsafe { call!(self.context, cuEventDestroy_v2(self.handle)) };
    }
}

impl raw::Event for Event {
    fn is_done(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_done(unsafe { call!(self.context, cuEventQuery(self.handle)) })
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { call!(self.context, cuEventSynchronize(self.handle)) }
    }

    fn milliseconds_since(&self, start: &dyn raw::Event) -> Result<f32> {
        let start = downcast::<Event>(start)?.handle;
        // SAFETY: both handles are alive.
        match unsafe { get!(self.context, cuEventElapsedTime(start, self.handle)) } {
            Err(Error::Driver { code: INVALID_HANDLE, .. }) => Err(untimed_event()),
            time => time,
        }
    }
}
