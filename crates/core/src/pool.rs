//! Reuse of freed device memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::sync::lock;
use crate::{Allocator, Block, DefaultAllocator, Device, Error, Result};

const SMALLEST_BUCKET: usize = 256;
/// Buckets for each doubling of size. A block is then at most an eighth larger than asked.
const STEPS: usize = 8;

/// An [`Allocator`] that keeps released blocks, in buckets by size, and gives them out again.
/// On a GPU, that spares each release a wait for the device.
///
/// ```
/// use std::sync::Arc;
/// use anywarp_core::{Device, Pool, Storage};
///
/// let pool = Arc::new(Pool::new(Device::CPU, 1 << 20));
/// drop(Storage::<f32>::zeros_in(1000, pool.clone())?);
/// drop(Storage::<u8>::zeros_in(4090, pool.clone())?);
/// assert_eq!((pool.stats().misses, pool.stats().hits), (1, 1));
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Pool {
    device: Device,
    limit_bytes: usize,
    shelves: Mutex<Shelves>,
}

#[derive(Debug, Default)]
struct Shelves {
    buckets: BTreeMap<usize, Vec<Block>>,
    stats: PoolStats,
}

/// What a [`Pool`] holds and has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The size of the blocks that wait for reuse.
    pub cached_bytes: usize,
    /// Requests that got a kept block.
    pub hits: u64,
    /// Requests that went to the device.
    pub misses: u64,
}

fn bucket(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST_BUCKET);
    bytes.checked_next_multiple_of((1 << bytes.ilog2()) / STEPS).unwrap_or(bytes)
}

impl Pool {
    /// An empty pool, which keeps up to `limit_bytes` of released blocks.
    pub fn new(device: Device, limit_bytes: usize) -> Pool {
        Pool { device, limit_bytes, shelves: Mutex::default() }
    }

    /// The pool behind storage that is made without an allocator. It keeps up to an eighth of the
    /// device's memory.
    pub fn shared(device: Device) -> Result<Arc<Pool>> {
        static POOLS: Mutex<BTreeMap<Device, Arc<Pool>>> = Mutex::new(BTreeMap::new());
        let limit_bytes = device.capabilities()?.total_memory / 8;
        Ok(lock(&POOLS).entry(device).or_insert_with(|| Arc::new(Pool::new(device, limit_bytes))).clone())
    }

    /// Frees the blocks that are kept.
    pub fn trim(&self) {
        let mut shelves = lock(&self.shelves);
        shelves.stats.cached_bytes = 0;
        let buckets = std::mem::take(&mut shelves.buckets);
        // Freeing waits for the device, which other threads need not do.
        drop(shelves);
        drop(buckets);
    }

    /// The counts so far.
    pub fn stats(&self) -> PoolStats {
        lock(&self.shelves).stats
    }

    fn take(&self, size: usize) -> Option<Block> {
        let Shelves { buckets, stats } = &mut *lock(&self.shelves);
        let block = buckets.get_mut(&size).and_then(Vec::pop);
        match block {
            Some(_) => (stats.hits, stats.cached_bytes) = (stats.hits + 1, stats.cached_bytes - size),
            None => stats.misses += 1,
        }
        block
    }
}

impl Allocator for Pool {
    fn allocate(&self, bytes: usize) -> Result<Block> {
        let (size, device) = (bucket(bytes), DefaultAllocator::new(self.device));
        match self.take(size).map_or_else(|| device.allocate(size), Ok) {
            Err(Error::OutOfMemory { .. }) => {
                self.trim();
                device.allocate(bytes)
            }
            block => block,
        }
    }

    fn release(&self, block: Block) {
        let size = block.bytes();
        let Shelves { buckets, stats } = &mut *lock(&self.shelves);
        if block.device() == self.device
            && size == bucket(size)
            && size <= self.limit_bytes - stats.cached_bytes
        {
            stats.cached_bytes += size;
            buckets.entry(size).or_default().push(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_waste_an_eighth_at_most() {
        for bytes in (256..5000).chain([(1 << 30) + 1, usize::MAX]) {
            assert!(bucket(bytes) - bytes <= bytes / 8, "{bytes}");
            assert_eq!(bucket(bucket(bytes)), bucket(bytes));
        }
    }

    #[test]
    fn the_pool_keeps_no_more_than_its_limit() {
        let pool = Pool::new(Device::CPU, 2500);
        [1024; 3]
            .map(|bytes| pool.allocate(bytes).unwrap())
            .into_iter()
            .for_each(|block| pool.release(block));
        assert_eq!(pool.stats(), PoolStats { cached_bytes: 2048, hits: 0, misses: 3 });
        pool.trim();
        assert_eq!(pool.stats().cached_bytes, 0);
    }
}
