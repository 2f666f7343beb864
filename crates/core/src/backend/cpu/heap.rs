//! The heap behind `malloc` and `free` in kernels.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::sync::lock;

/// The unit of allocation, with the alignment that CUDA promises.
type Unit = u128;

#[derive(Default)]
pub struct Heap(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// Each block is an empty vector's spare capacity.
    by_address: HashMap<u64, Vec<Unit>>,
    bytes: usize,
}

impl Heap {
    /// Gives nothing if the heap would grow past `limit`.
    pub fn allocate(&self, bytes: usize, limit: usize) -> Option<u64> {
        let units = bytes.div_ceil(size_of::<Unit>()).max(1);
        let mut blocks = lock(&self.0);
        if units > limit.saturating_sub(blocks.bytes) / size_of::<Unit>() {
            return None;
        }
        let mut block = Vec::<Unit>::new();
        block.try_reserve_exact(units).ok()?;
        let address = block.as_mut_ptr() as u64;
        blocks.bytes += block.capacity() * size_of::<Unit>();
        blocks.by_address.insert(address, block);
        Some(address)
    }

    /// Whether `address` was allocated.
    pub fn free(&self, address: u64) -> bool {
        let mut blocks = lock(&self.0);
        let Some(block) = blocks.by_address.remove(&address) else { return false };
        blocks.bytes -= block.capacity() * size_of::<Unit>();
        true
    }

    pub fn clear(&self) {
        *lock(&self.0) = Blocks::default();
    }
}
