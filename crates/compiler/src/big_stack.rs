//! Running a closure on a stack of a given size.
//!
//! A thread from `std` takes the dynamic loader's lock as it starts, so waiting for one deadlocks
//! inside `dlopen`, where a library's constructors may need their kernels. A plain thread does not.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, ptr, thread};

extern "C" fn start(job: *mut c_void) -> *mut c_void {
    // SAFETY: `run` passes its job, and leaves it alone until this thread has ended.
    let job = unsafe { &mut *job.cast::<&mut (dyn FnMut() + Send)>() };
    job();
    ptr::null_mut()
}

/// Waits for `work`, and gives its result or its panic.
pub fn run<T: Send>(stack_bytes: usize, work: impl FnOnce() -> T + Send) -> io::Result<thread::Result<T>> {
    let (mut work, mut outcome) = (Some(work), None);
    let mut job: &mut (dyn FnMut() + Send) =
        &mut || outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each object is initialised before it is used, and the thread is joined while `job` lives.
    let code = unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_bytes);
        let code =
            libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, (&raw mut job).cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if code == 0 {
            libc::pthread_join(thread.assume_init(), ptr::null_mut());
        }
        code
    };
    outcome.ok_or_else(|| io::Error::from_raw_os_error(code))
}
