//! Memory, and the operands of copies and fills.

use super::Array;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// The device's own memory.
    Device,
    /// Page-locked host memory that is mapped into the device.
    Pinned,
    /// Memory that the host and kernels both use in place.
    Managed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub kind: MemoryKind,
    /// What kernels use.
    pub address: u64,
    /// What the host uses. Null if the host cannot reach the memory, which only happens to
    /// [`MemoryKind::Device`].
    pub host: *mut u8,
    pub bytes: usize,
}

// SAFETY: this only describes memory; each access through it is unsafe on its own.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Host(*mut u8),
    Device(u64),
    /// `origin` is (bytes, rows, slices or layers).
    Array {
        array: &'a dyn Array,
        origin: [usize; 3],
    },
}

/// One end of a copy in two or three dimensions. Arrays ignore the pitches.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The first byte.
    pub place: Place<'a>,
    /// Bytes from one row to the next.
    pub row_pitch: usize,
    /// Rows from one slice to the next.
    pub slice_rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub row_bytes: usize,
    pub rows: usize,
    pub slices: usize,
}

impl Extent {
    /// One row.
    pub fn linear(bytes: usize) -> Self {
        Extent { row_bytes: bytes, rows: 1, slices: 1 }
    }

    pub fn is_empty(self) -> bool {
        self.row_bytes == 0 || self.rows == 0 || self.slices == 0
    }
}

/// The value that a fill repeats. The address, pitch and row length are multiples of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    U8(u8),
    U16(u16),
    U32(u32),
}
