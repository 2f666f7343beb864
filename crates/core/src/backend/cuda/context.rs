//! One GPU's context, through which every call goes.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::driver::{self, Driver, Handle, Status};
use crate::backend::sticky::StickyFault;
use crate::sync::lock;
use crate::{Capabilities, Device, Error, Fault, FaultKind, Result};

/// Calls a driver function in a [`Context`], and gives a `Result<()>`.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $context.enter() {
            Ok(driver) => $context.result(stringify!($function), (driver.$function)($($argument),*)),
            Err(error) => Err(error),
        }
    };
}

/// As [`call`], for a function whose first parameter receives its result.
macro_rules! get {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        $crate::backend::cuda::context::call!($context, $function(&mut result, $($argument),*)).map(|()| result)
    }};
}

pub(super) use {call, get};

pub struct Context {
    pub driver: &'static Driver,
    pub device: Device,
    /// The driver's `CUdevice`.
    pub gpu: c_int,
    pub capabilities: Capabilities,
    pub fault: StickyFault,
    /// The GPU's primary context, which other libraries in the process share. It is zero until
    /// first needed, as making it takes a good part of a second.
    primary: AtomicUsize,
    changing: Mutex<()>,
}

impl Context {
    pub fn new(driver: &'static Driver, device: Device, gpu: c_int, capabilities: Capabilities) -> Self {
        let (fault, primary, changing) = Default::default();
        Context { driver, device, gpu, capabilities, fault, primary, changing }
    }

    /// Makes the context current on this thread.
    pub fn enter(&self) -> Result<&'static Driver> {
        let primary = match self.primary.load(Acquire) {
            0 => self.retain()?,
            primary => Handle(primary),
        };
        // SAFETY: the context is retained.
        self.result("cuCtxSetCurrent", unsafe { (self.driver.cuCtxSetCurrent)(primary) })?;
        Ok(self.driver)
    }

    fn retain(&self) -> Result<Handle> {
        let _changing = lock(&self.changing);
        let mut primary = Handle(self.primary.load(Acquire));
        if primary.0 == 0 {
            // SAFETY: the result is writable.
            let status = unsafe { (self.driver.cuDevicePrimaryCtxRetain)(&mut primary, self.gpu) };
            self.result("cuDevicePrimaryCtxRetain", status)?;
            self.primary.store(primary.0, Release);
        }
        Ok(primary)
    }

    pub fn synchronize(&self) -> Result<()> {
        if self.primary.load(Acquire) == 0 {
            return Ok(());
        }
        // SAFETY: this takes no arguments.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    /// # Safety
    /// Nothing that was made in the context is used again.
    pub unsafe fn reset(&self) -> Result<()> {
        let _changing = lock(&self.changing);
        self.fault.clear();
        if self.primary.swap(0, Release) == 0 {
            return Ok(());
        }
        // SAFETY: we hold one reference, and the caller has finished with the context.
        unsafe {
            (self.driver.cuDevicePrimaryCtxRelease_v2)(self.gpu);
            self.result("cuDevicePrimaryCtxReset", (self.driver.cuDevicePrimaryCtxReset_v2)(self.gpu))
        }
    }

    #[inline]
    pub fn result(&self, function: &str, status: Status) -> Result<()> {
        match status {
            driver::SUCCESS => Ok(()),
            driver::NOT_READY => Err(Error::NotReady),
            _ => Err(self.error(function, status)),
        }
    }

    #[cold]
    fn error(&self, function: &str, status: Status) -> Error {
        let (device, words) = (self.device, self.driver.describe(status));
        let kind = match status {
            700 | 717 => FaultKind::IllegalAddress,
            710 => FaultKind::Assertion,
            714 => FaultKind::StackOverflow,
            715 => FaultKind::IllegalInstruction,
            716 => FaultKind::MisalignedAddress,
            718 => FaultKind::BadFunctionPointer,
            702 | 719 => FaultKind::Trap,
            _ => {
                return Error::Driver {
                    device,
                    code: status,
                    message: format!("{function} failed: {words}"),
                };
            }
        };
        let message = format!("a kernel failed on {device}: {words}");
        let fault = Fault { kind, kernel: None, block: None, address: None, message };
        self.fault.set(fault.clone());
        Error::Fault(fault)
    }

    /// Names the size in the error of an allocation that found no memory.
    pub fn allocation_error(&self, error: Error, bytes: usize) -> Error {
        match error {
            Error::Driver { code: driver::OUT_OF_MEMORY, .. } => {
                Error::OutOfMemory { device: self.device, bytes }
            }
            error => error,
        }
    }
}
