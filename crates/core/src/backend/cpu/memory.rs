//! The CPU device's allocations.

use std::alloc::Layout;
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use super::host;
use super::mapping::Mapping;
use crate::MemoryInfo;
use crate::sync::lock;

const ALIGN: usize = 256;
/// Allocations from this size up get pages of their own.
const LARGE_BYTES: usize = 128 << 10;
/// Slack after each allocation. A GPU's allocations are padded, and programs with small overruns
/// work there; here they would otherwise damage the host's heap.
const SLACK_BYTES: usize = 512;
/// Large allocations start at one of `STAGGERS` multiples of this. It is an odd multiple of
/// [`ALIGN`], so equal indices of different arrays fall in different sets of the L1 and L2 caches.
const STAGGER_BYTES: usize = 37 * ALIGN;
const STAGGERS: usize = 16;
/// How many freed mappings are kept, to spare a loop that allocates and frees its page faults.
const MAX_SPARES: usize = 16;

pub struct Memory {
    total: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    allocated: usize,
    /// What the system had available when nothing was allocated.
    available: Option<usize>,
    /// By the address that was given out.
    mappings: HashMap<usize, Mapping>,
    /// The oldest first.
    spares: VecDeque<Mapping>,
    next_stagger: usize,
}

fn small_layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes + SLACK_BYTES, ALIGN).ok().filter(|_| bytes < LARGE_BYTES)
}

impl Memory {
    pub fn new(total: usize) -> Self {
        Memory { total, ledger: Mutex::default() }
    }

    /// Free memory falls by what is allocated, touched or not, as it does on a GPU.
    pub fn info(&self) -> MemoryInfo {
        let mut ledger = lock(&self.ledger);
        let available = match ledger.available {
            Some(available) if ledger.allocated > 0 => available,
            _ => *ledger.available.insert(host::available_memory(self.total)),
        };
        MemoryInfo { free: available.saturating_sub(ledger.allocated), total: self.total }
    }

    /// The system would promise more than it has and kill the process later, so this keeps count.
    pub fn allocate(&self, bytes: usize) -> Option<*mut u8> {
        let mut ledger = lock(&self.ledger);
        let allocated = ledger.allocated.checked_add(bytes).filter(|&sum| sum <= self.total)?;
        let start = match small_layout(bytes) {
            Some(layout) => {
                // SAFETY: the layout's size is not zero.
                Some(unsafe { std::alloc::alloc_zeroed(layout) }).filter(|start| !start.is_null())?
            }
            None => ledger.allocate_large(bytes)?,
        };
        ledger.allocated = allocated;
        Some(start)
    }

    /// # Safety
    /// `start` came from `allocate(bytes)`, and is not used again.
    pub unsafe fn free(&self, start: *mut u8, bytes: usize) {
        let mut ledger = lock(&self.ledger);
        ledger.allocated -= bytes;
        if let Some(layout) = small_layout(bytes) {
            // SAFETY: `allocate` used the same layout.
            unsafe { std::alloc::dealloc(start, layout) };
        } else if let Some(mapping) = ledger.mappings.remove(&start.addr()) {
            ledger.spares.push_back(mapping);
            while ledger.spares.len() > MAX_SPARES
                || ledger.spares.iter().map(Mapping::bytes).sum::<usize>() > self.total / 16
            {
                ledger.spares.pop_front();
            }
        }
    }
}

impl Ledger {
    fn allocate_large(&mut self, bytes: usize) -> Option<*mut u8> {
        let needed = bytes + STAGGERS * STAGGER_BYTES + SLACK_BYTES;
        let fits = |spare: &Mapping| (needed..needed + needed / 4).contains(&spare.bytes());
        let spare = self.spares.iter().rposition(fits).and_then(|index| self.spares.remove(index));
        let mapping = spare.or_else(|| Mapping::dense(needed))?;
        self.next_stagger = self.next_stagger % STAGGERS + 1;
        let start = mapping.start().wrapping_add(self.next_stagger * STAGGER_BYTES);
        self.mappings.insert(start.addr(), mapping);
        Some(start)
    }
}
