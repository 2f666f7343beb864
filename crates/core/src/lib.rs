//! Devices, typed storage, streams and kernel launches on CPUs and GPUs.

mod backend;
mod capabilities;
mod device;
mod error;
mod launch;
#[doc(hidden)]
pub mod raw;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod folders;
#[doc(hidden)]
pub mod toolchain;

pub use capabilities::{Capabilities, MemoryInfo};
pub use device::Device;
pub use error::{Error, Fault, FaultKind, Result};
pub use launch::{Dim3, LaunchConfig};
