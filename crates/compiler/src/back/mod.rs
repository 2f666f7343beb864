//! Back ends: IR to device code.

pub mod cpu;
pub mod msl;
mod pairs;
pub mod ptx;
pub mod source;
pub mod spirv;
pub mod wgsl;
