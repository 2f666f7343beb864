//! Why a kernel ended early, and how that is told.

use std::ffi::{CStr, c_int};

use super::output;
use crate::backend::sticky::StickyFault;
use crate::names::demangle;
use crate::{Dim3, Fault, FaultKind};

/// A string in the kernel's memory. It is used only until the launch returns.
pub type Text = Option<&'static CStr>;

/// Plain data, which a signal handler can write.
#[derive(Clone, Copy)]
pub enum Stop {
    Signal {
        signal: c_int,
        code: c_int,
        address: usize,
    },
    Assertion {
        condition: Text,
        file: Text,
        line: u32,
        function: Text,
    },
    Trap(Text),
    BadFunctionPointer(Text),
    BadFree(u64),
    StackOverflow,
    UnknownRequest(u32),
    /// The thread could not get a stack or buffers.
    NoMemory,
    /// Another block has failed.
    Cancelled,
}

#[derive(Clone, Copy)]
pub struct Failure {
    pub stop: Stop,
    pub block: [u32; 3],
    /// The linear index of the thread, for assertions.
    pub thread: u32,
}

/// Linux's `si_code` where the processor does not tell the address.
const SI_KERNEL: c_int = 0x80;

fn show(text: Text) -> String {
    text.map_or_else(|| "?".to_owned(), |text| text.to_string_lossy().into_owned())
}

fn coordinates([x, y, z]: [u32; 3]) -> String {
    format!("[{x},{y},{z}]")
}

impl Failure {
    /// The kind, the address, and what the kernel did.
    fn explain(self, block_size: Dim3) -> Option<(FaultKind, Option<u64>, String)> {
        use FaultKind::*;
        let at = |place: Text| place.map_or_else(String::new, |_| format!(" at {}", show(place)));
        let plain = |kind, what: &str| (kind, None, what.to_owned());
        let access =
            |kind, what, address: usize| (kind, Some(address as u64), format!("{what} {address:#x}"));
        Some(match self.stop {
            Stop::Signal { signal: libc::SIGSEGV | libc::SIGBUS, code: SI_KERNEL, .. } => {
                plain(IllegalAddress, "illegal memory access, at a wild or misaligned address")
            }
            Stop::Signal { signal: libc::SIGBUS, code: libc::BUS_ADRALN, address }
                if cfg!(target_os = "linux") =>
            {
                access(MisalignedAddress, "misaligned memory access at address", address)
            }
            Stop::Signal { signal: libc::SIGSEGV | libc::SIGBUS, address, .. } => {
                access(IllegalAddress, "illegal memory access at address", address)
            }
            Stop::Signal { signal: libc::SIGFPE, .. } => plain(IllegalInstruction, "arithmetic exception"),
            Stop::Signal { .. } => plain(IllegalInstruction, "illegal instruction"),
            Stop::Assertion { condition, file, line, function } => {
                let Dim3 { x, y, .. } = block_size;
                let thread = coordinates([self.thread % x, self.thread / x % y, self.thread / x / y]);
                let (file, function, condition) = (show(file), show(function), show(condition));
                let block = coordinates(self.block);
                let words = format!(
                    "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{condition}` failed."
                );
                (Assertion, None, words)
            }
            Stop::Trap(place) => plain(Trap, &format!("trap{}", at(place))),
            Stop::BadFunctionPointer(place) => {
                plain(BadFunctionPointer, &format!("call through a bad function pointer{}", at(place)))
            }
            Stop::BadFree(address) => access(IllegalAddress, "free of unallocated address", address as usize),
            Stop::StackOverflow => {
                plain(StackOverflow, "stack overflow; recurse less deeply, or raise cudaLimitStackSize")
            }
            Stop::UnknownRequest(request) => plain(IllegalInstruction, &format!("unknown request {request}")),
            Stop::NoMemory => plain(Trap, "the system has no memory for its stack and local arrays"),
            Stop::Cancelled => return None,
        })
    }

    /// Makes this the device's error and reports it on stderr, unless another failure came first.
    pub fn record(self, sticky: &StickyFault, kernel: &str, block_size: Dim3) {
        let Some((kind, address, what)) = self.explain(block_size) else { return };
        let kernel = demangle(kernel);
        let (message, report) = if kind == FaultKind::Assertion {
            (format!("kernel {kernel} failed: {what}"), what)
        } else {
            let message = format!("kernel {kernel} failed in block {}: {what}", coordinates(self.block));
            (message.clone(), format!("anywarp: {message}"))
        };
        if sticky.set(Fault { kind, kernel: Some(kernel), block: Some(self.block), address, message }) {
            output::flush();
            output::report(&report);
        }
    }
}
