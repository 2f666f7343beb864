//! Devices, typed storage, streams and kernel launches on CPUs and GPUs.

mod backend;
#[doc(hidden)]
pub mod cache;
mod capabilities;
mod device;
mod error;
#[doc(hidden)]
pub mod folders;
mod launch;
#[doc(hidden)]
pub mod raw;
#[doc(hidden)]
pub mod toolchain;

pub use capabilities::{Capabilities, MemoryInfo};
pub use device::Device;
pub use error::{Error, Fault, FaultKind, Result};
pub use launch::{Dim3, LaunchConfig};
