//! The CPU device's allocations.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use super::host;
use super::mapping::Mapping;
use crate::MemoryInfo;
use crate::sync::lock;

const ALIGN: usize = 256;
/// Allocations from this size up get pages of their own.
const LARGE_BYTES: usize = 128 << 10;
/// Slack after each small allocation. A GPU's allocations are padded, and programs with overruns work there.
const SLACK_BYTES: usize = 512;
/// Slack at the ends of each mapping, since a GPU's pages are much larger than the host's.
const MARGIN_BYTES: usize = 128 << 10;
/// Small allocations share mappings of this size, where no overrun can damage the host's heap.
const SHARED_MAPPING_BYTES: usize = 8 << 20;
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
    /// The mappings of small allocations, and how much of the last is taken.
    shared: Vec<Mapping>,
    shared_bytes_taken: usize,
    /// The addresses of freed small allocations, by their size with slack.
    holes: HashMap<usize, Vec<usize>>,
}

fn small_size(bytes: usize) -> Option<usize> {
    (bytes < LARGE_BYTES).then(|| bytes.next_multiple_of(ALIGN) + SLACK_BYTES)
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
        let start = match small_size(bytes) {
            Some(size) => ledger.allocate_small(size)?,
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
        if let Some(size) = small_size(bytes) {
            ledger.holes.entry(size).or_default().push(start.expose_provenance());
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
    fn allocate_small(&mut self, size: usize) -> Option<*mut u8> {
        if let Some(hole) = self.holes.get_mut(&size).and_then(Vec::pop) {
            let start = std::ptr::with_exposed_provenance_mut::<u8>(hole);
            // SAFETY: the hole has `size` bytes, in a mapping that the ledger keeps.
            unsafe { start.write_bytes(0, size) };
            return Some(start);
        }
        if self.shared.is_empty() || self.shared_bytes_taken + size + MARGIN_BYTES > SHARED_MAPPING_BYTES {
            self.shared.push(Mapping::sparse(SHARED_MAPPING_BYTES, host::page_bytes())?);
            self.shared_bytes_taken = MARGIN_BYTES;
        }
        let start = self.shared.last()?.start().wrapping_add(self.shared_bytes_taken);
        self.shared_bytes_taken += size;
        Some(start)
    }

    fn allocate_large(&mut self, bytes: usize) -> Option<*mut u8> {
        let needed = bytes + STAGGERS * STAGGER_BYTES + MARGIN_BYTES;
        let fits = |spare: &Mapping| (needed..needed + needed / 4).contains(&spare.bytes());
        let spare = self.spares.iter().rposition(fits).and_then(|index| self.spares.remove(index));
        let mapping = spare.or_else(|| Mapping::dense(needed))?;
        self.next_stagger = self.next_stagger % STAGGERS + 1;
        let start = mapping.start().wrapping_add(self.next_stagger * STAGGER_BYTES);
        self.mappings.insert(start.addr(), mapping);
        Some(start)
    }
}
