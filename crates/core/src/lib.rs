//! Devices, storage, streams and the kernel cache.

#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod folders;
#[doc(hidden)]
pub mod toolchain;
