//! Which code served a call.

use std::borrow::Cow;
use std::fmt;

/// Which code served a call. It displays as, for example, `portable 128x256 in warps of 64x64 on matrix units`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    kind: PathKind,
    detail: Cow<'static, str>,
}

/// Whose code it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PathKind {
    /// There was nothing to do.
    Empty,
    /// Our SIMD code, on the CPU.
    Cpu,
    /// Our kernel that all GPUs share.
    Portable,
    /// A library of the device's maker.
    Vendor,
    /// Our kernel for NVIDIA's Hopper GPUs.
    Hopper,
}

impl Path {
    pub(crate) const EMPTY: Path = Path { kind: PathKind::Empty, detail: Cow::Borrowed("") };

    pub(crate) fn new(kind: PathKind, detail: impl Into<Cow<'static, str>>) -> Path {
        Path { kind, detail: detail.into() }
    }

    /// Whose code it was.
    pub fn kind(&self) -> PathKind {
        self.kind
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            PathKind::Empty => "empty",
            PathKind::Cpu => "cpu",
            PathKind::Portable => "portable",
            PathKind::Vendor => "vendor",
            PathKind::Hopper => "hopper",
        };
        f.pad(format!("{kind} {}", self.detail).trim_end())
    }
}
