//! Running a function on another stack, and leaving it early.
//!
//! Kernels get a stack of their own because the caller's may be small. They also get the default
//! floating-point mode, whatever the host program has set.

use std::arch::naked_asm;
use std::ffi::c_void;

pub type Entry = unsafe extern "C" fn(argument: *mut c_void);

/// Calls `entry(argument)` on the stack that ends at `top`. Until it returns, `*exit` holds what
/// [`escape`] needs.
///
/// # Safety
/// `top` is the 16-byte-aligned end of an unused stack, and `entry` does not unwind.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, entry: Entry, top: *mut u8, exit: *mut usize) {
    naked_asm!(
        "push rbp", "mov rbp, rsp", "push rbx", "push r12", "push r13", "push r14", "push r15",
        "sub rsp, 8",
        "stmxcsr [rsp]",
        "mov dword ptr [rsp + 4], 0x1f80",
        "ldmxcsr [rsp + 4]",
        "mov [rcx], rsp",
        "mov rbx, rsp",
        "mov rsp, rdx",
        "call rsi",
        "mov rdi, rbx",
        "jmp {escape}",
        escape = sym escape,
    )
}

/// Returns from the [`call_on_stack`] that gave `exit`.
///
/// # Safety
/// That call is running on this thread, and no frame under it holds a lock or needs dropping.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub unsafe extern "C" fn escape(exit: usize) -> ! {
    naked_asm!(
        "mov rsp, rdi",
        "ldmxcsr [rsp]",
        "add rsp, 8",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    )
}

/// # Safety
/// As on x86-64.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, entry: Entry, top: *mut u8, exit: *mut usize) {
    naked_asm!(
        "stp x29, x30, [sp, #-176]!",
        "mov x29, sp",
        "stp x19, x20, [sp, #16]", "stp x21, x22, [sp, #32]", "stp x23, x24, [sp, #48]",
        "stp x25, x26, [sp, #64]", "stp x27, x28, [sp, #80]",
        "stp d8, d9, [sp, #96]", "stp d10, d11, [sp, #112]",
        "stp d12, d13, [sp, #128]", "stp d14, d15, [sp, #144]",
        "mrs x9, fpcr",
        "str x9, [sp, #160]",
        "msr fpcr, xzr",
        "str x29, [x3]",
        "mov sp, x2",
        "blr x1",
        "mov x0, x29",
        "b {escape}",
        escape = sym escape,
    )
}

/// # Safety
/// As on x86-64.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub unsafe extern "C" fn escape(exit: usize) -> ! {
    naked_asm!(
        "mov sp, x0",
        "ldr x9, [sp, #160]",
        "msr fpcr, x9",
        "ldp x19, x20, [sp, #16]",
        "ldp x21, x22, [sp, #32]",
        "ldp x23, x24, [sp, #48]",
        "ldp x25, x26, [sp, #64]",
        "ldp x27, x28, [sp, #80]",
        "ldp d8, d9, [sp, #96]",
        "ldp d10, d11, [sp, #112]",
        "ldp d12, d13, [sp, #128]",
        "ldp d14, d15, [sp, #144]",
        "ldp x29, x30, [sp], #176",
        "ret",
    )
}

/// Makes a signal handler return into `escape(exit)`. Returning, unlike jumping out, lets the
/// system restore the signal mask and leave the signal stack.
///
/// # Safety
/// `context` is the running handler's third argument, and [`escape`]'s conditions hold for the
/// code that it interrupted.
pub unsafe fn escape_after_signal(context: *mut c_void, exit: usize) {
    let target = escape as *const () as usize;
    // SAFETY: the system passes a valid context.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_os = "macos")]
    // SAFETY: here the context points to the registers.
    let registers = unsafe { &mut (**registers).__ss };

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        registers.gregs[libc::REG_RIP as usize] = target as i64;
        registers.gregs[libc::REG_RDI as usize] = exit as i64;
    }
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    {
        (registers.pc, registers.regs[0]) = (target as u64, exit as u64);
    }
    #[cfg(all(target_os = "macos", target_arch = "x86_64"))]
    {
        (registers.__rip, registers.__rdi) = (target as u64, exit as u64);
    }
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    {
        (registers.__pc, registers.__x[0]) = (target as u64, exit as u64);
    }
}
