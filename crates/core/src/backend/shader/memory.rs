//! Device memory: allocations are parts of a few large buffers.

use std::collections::BTreeMap;
use std::sync::Arc;

use anywarp_compiler::shader::address::DEVICE_TAG;
use range_alloc::RangeAllocator;

use super::Context;
use super::driver::{Buffer, Placement, Slice};
use crate::{Error, Result};

/// As CUDA's, so that a program which runs a little past an allocation does the same harm.
const GRANULE: u64 = 512;
/// Unused bytes at both ends of a buffer. Pointers just outside an allocation still fall inside it.
const MARGIN: u64 = 64 << 10;
const LEAST_CHUNK: u64 = 32 << 20;
/// Buffers stop growing here, unless shaders can bind only a few.
const USUAL_CHUNK: u64 = 256 << 20;

/// Where a pointer leads.
#[derive(Clone)]
pub struct Located {
    pub slice: Slice,
    pub gpu_address: u64,
    /// The bytes from there to the end of the buffer.
    pub room: u64,
}

impl Located {
    pub fn after(&self, bytes: u64) -> Located {
        let gpu_address = self.gpu_address.wrapping_add(bytes);
        Located { slice: self.slice.after(bytes), gpu_address, room: self.room - bytes }
    }
}

/// Hands out the parts of one buffer.
pub struct Arena {
    ranges: RangeAllocator<u64>,
    /// Nothing from here on has ever been handed out.
    pub high_water: u64,
}

impl Arena {
    /// The size of a buffer that can hold one allocation of `bytes`.
    pub fn least_for(bytes: u64) -> u64 {
        bytes.saturating_add(3 * MARGIN - 1) / MARGIN * MARGIN
    }

    pub fn new(bytes: u64) -> Arena {
        Arena { ranges: RangeAllocator::new(MARGIN..bytes - MARGIN), high_water: 0 }
    }

    /// Hands out nothing, and is never empty.
    fn full() -> Arena {
        let mut arena = Arena::new(2 * MARGIN + GRANULE);
        arena.allocate(GRANULE);
        arena
    }

    pub fn allocate(&mut self, bytes: u64) -> Option<u64> {
        let range = self.ranges.allocate_range(bytes.checked_next_multiple_of(GRANULE)?).ok()?;
        self.high_water = self.high_water.max(range.end);
        Some(range.start)
    }

    /// Says whether the arena is now empty.
    pub fn free(&mut self, offset: u64, bytes: u64) -> bool {
        self.ranges.free_range(offset..offset + bytes.next_multiple_of(GRANULE));
        self.ranges.is_empty()
    }
}

struct Chunk {
    start: Located,
    arena: Arena,
}

pub struct Memory {
    context: &'static Context,
    has_gpu_addresses: bool,
    /// By the pointer to their first byte.
    chunks: BTreeMap<u64, Chunk>,
    allocated_bytes: u64,
}

impl Memory {
    pub fn new(context: &'static Context, has_gpu_addresses: bool) -> Memory {
        Memory { context, has_gpu_addresses, chunks: BTreeMap::new(), allocated_bytes: 0 }
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.allocated_bytes
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Arc<dyn Buffer>> {
        self.chunks.values().map(|chunk| &chunk.start.slice.buffer)
    }

    /// One more than the highest heap's number. Zero where there are GPU addresses.
    pub fn heap_count(&self) -> u32 {
        let last = self.chunks.values().next_back().filter(|_| !self.has_gpu_addresses);
        last.map_or(0, |chunk| (chunk.start.gpu_address >> 32) as u32 + 1)
    }

    pub fn heap(&self, number: u32) -> Option<&Slice> {
        self.chunks.get(&(DEVICE_TAG + (u64::from(number) << 32))).map(|chunk| &chunk.start.slice)
    }

    pub fn locate(&self, pointer: u64) -> Option<Located> {
        let (start, chunk) = self.chunks.range(..=pointer).next_back()?;
        (pointer - start < chunk.start.room).then(|| chunk.start.after(pointer - start))
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        let out_of_memory = Error::OutOfMemory { device: self.context.device, bytes: bytes as usize };
        // Drivers that work in host memory would promise more than there is.
        if self.allocated_bytes.saturating_add(bytes) > self.context.capabilities.total_memory as u64 {
            return Err(out_of_memory);
        }
        loop {
            let found =
                self.chunks.iter_mut().find_map(|(start, chunk)| Some(start + chunk.arena.allocate(bytes)?));
            if let Some(pointer) = found {
                self.allocated_bytes += bytes;
                return Ok(pointer);
            }
            match self.grow(bytes) {
                Err(Error::OutOfMemory { .. }) => return Err(out_of_memory),
                other => other?,
            }
        }
    }

    fn grow(&mut self, bytes: u64) -> Result<()> {
        let (least, most) = (Arena::least_for(bytes), largest_buffer(self.context, bytes)?);
        let total: u64 = self.chunks.values().map(|chunk| chunk.start.room).sum();
        let wanted = if self.has_gpu_addresses { total.min(USUAL_CHUNK) } else { 3 * total };
        let wanted = wanted.max(LEAST_CHUNK).clamp(least, most);
        let allocate = |room| Ok((self.context.driver.allocate(Placement::Device, room)?, room));
        let (buffer, room) = match allocate(wanted) {
            Err(Error::OutOfMemory { .. }) if least < wanted => allocate(least),
            result => result,
        }?;
        let gpu_address = match self.has_gpu_addresses {
            true => buffer.gpu_address(),
            false => u64::from((0..).find(|&number| self.heap(number).is_none()).unwrap_or(0)) << 32,
        };
        let start = Located { slice: Slice { buffer, offset: 0 }, gpu_address, room };
        self.chunks.insert(gpu_address.wrapping_add(DEVICE_TAG), Chunk { start, arena: Arena::new(room) });
        Ok(())
    }

    /// Gives host pages a device pointer, which shaders need not look up as they do the host's.
    ///
    /// # Safety
    /// They are whole pages, valid until [`Memory::disown`].
    pub unsafe fn adopt(&mut self, host: *mut u8, bytes: usize) -> Result<Option<u64>> {
        if !self.has_gpu_addresses {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { self.context.driver.wrap_host(host, bytes) }?.map(|buffer| {
            let gpu_address = buffer.gpu_address();
            let start = Located { slice: Slice { buffer, offset: 0 }, gpu_address, room: bytes as u64 };
            let pointer = gpu_address.wrapping_add(DEVICE_TAG);
            self.chunks.insert(pointer, Chunk { start, arena: Arena::full() });
            pointer
        }))
    }

    pub fn disown(&mut self, pointer: u64) {
        self.chunks.remove(&pointer);
    }

    /// The memory can be handed out again at once, as the queue keeps its order.
    pub fn free(&mut self, pointer: u64, bytes: u64) {
        let Some((&start, chunk)) = self.chunks.range_mut(..=pointer).next_back() else { return };
        self.allocated_bytes -= bytes;
        if !chunk.arena.free(pointer - start, bytes) {
            return;
        }
        // One empty buffer is kept, for programs that allocate and free in a loop.
        let is_large = chunk.start.room > USUAL_CHUNK;
        self.chunks
            .retain(|&other, chunk| if other == start { !is_large } else { !chunk.arena.ranges.is_empty() });
    }
}

/// The most that a buffer can hold, if that is enough for an allocation of `bytes`.
pub fn largest_buffer(context: &Context, bytes: u64) -> Result<u64> {
    let most = context.limits.buffer_bytes / MARGIN * MARGIN;
    if Arena::least_for(bytes) > most {
        let (device, limit) = (context.device, most.saturating_sub(2 * MARGIN));
        crate::backend::output::report(&format!(
            "anywarp: one allocation on {device} can have {limit} bytes, not {bytes}"
        ));
        return Err(Error::OutOfMemory { device, bytes: bytes as usize });
    }
    Ok(most)
}
