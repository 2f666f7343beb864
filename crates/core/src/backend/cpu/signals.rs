//! Turns a processor fault inside a kernel into the end of its launch.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::escape::escape_after_signal;
use super::fault::Stop;
use super::mapping::Mapping;
use super::runner::Runner;

const SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
/// Roomy, as the host program's own handlers run on it too.
const SIGNAL_STACK_BYTES: usize = 256 << 10;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The host program's actions, in the order of [`SIGNALS`].
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// Call this once.
pub fn install_handlers() {
    // SAFETY: an all-zero `sigaction` is valid, and `handle` is fit to be a handler.
    unsafe {
        PREVIOUS.get_or_init(|| {
            SIGNALS.map(|signal| {
                let mut previous = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut previous);
                previous
            })
        });
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in SIGNALS {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid arguments. A kernel's frames hold nothing that needs dropping.
    unsafe {
        let code = (*info).si_code;
        let was_sent = if cfg!(target_os = "linux") { code <= 0 } else { code > 0x10000 };
        match Runner::in_kernel() {
            Some(runner) if !was_sent => {
                let address = (*info).si_addr().addr();
                escape_after_signal(context, runner.stop(Stop::Signal { signal, code, address }));
            }
            _ => pass_on(signal, info, context, was_sent),
        }
    }
}

/// Does what would have happened without our handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, was_sent: bool) {
    let index = SIGNALS.iter().position(|&known| known == signal);
    let Some((index, previous)) = index.zip(PREVIOUS.get()) else { return };
    let libc::sigaction { sa_sigaction: handler, sa_flags: flags, .. } = previous[index];
    // SAFETY: these calls are allowed in a handler, and the flags give the previous handler's type.
    unsafe {
        match handler {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                // A faulting instruction runs again on return, and so raises the signal itself.
                if was_sent || signal == libc::SIGTRAP {
                    libc::raise(signal);
                }
            }
            _ => {
                if flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                if flags & libc::SA_SIGINFO != 0 {
                    mem::transmute::<usize, Handler>(handler)(signal, info, context);
                } else {
                    mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
                }
            }
        }
    }
}

/// Where this thread's handler runs, as the stack that faulted may be full.
pub struct SignalStack(Mapping);

impl SignalStack {
    /// Gives nothing if the thread has one already.
    pub fn install() -> Option<SignalStack> {
        if Self::current().is_some() {
            return None;
        }
        let mapping = Mapping::sparse(SIGNAL_STACK_BYTES, super::host::page_bytes())?;
        let stack = libc::stack_t { ss_sp: mapping.start().cast(), ss_size: mapping.bytes(), ss_flags: 0 };
        // SAFETY: the memory lives until `drop` has withdrawn it.
        unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
        Some(SignalStack(mapping))
    }

    fn current() -> Option<*mut u8> {
        let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_size: 0, ss_flags: 0 };
        // SAFETY: this only reads the setting.
        unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
        (stack.ss_flags & libc::SS_DISABLE == 0).then_some(stack.ss_sp.cast())
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if Self::current() == Some(self.0.start()) {
            // macOS checks the size even here.
            let off =
                libc::stack_t { ss_sp: ptr::null_mut(), ss_size: self.0.bytes(), ss_flags: libc::SS_DISABLE };
            // SAFETY: no handler is running on this thread.
            unsafe { libc::sigaltstack(&off, ptr::null_mut()) };
        }
    }
}
