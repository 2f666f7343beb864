//! Kernels for machine learning, on every device that anywarp drives.
//!
//! An operation takes a [`Stream`](anywarp_core::Stream) and [`Tensor`]s, checks them, queues its
//! work and returns the [`Path`] that serves it. It needs no compiler and no toolkit.

#![warn(missing_docs)]

mod activation;
mod attention;
mod check;
mod cpu;
mod gemm;
mod gpu;
mod path;
#[doc(hidden)]
pub mod peak;
mod tensor;

pub use activation::Activation;
pub use attention::Attention;
pub use gemm::Gemm;
pub use path::{Path, PathKind};
pub use tensor::Tensor;
