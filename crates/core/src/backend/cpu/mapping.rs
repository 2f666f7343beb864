//! Pages from the operating system.

use super::host::page_bytes;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeroed pages, which cost nothing until touched, with inaccessible ones on both sides.
pub struct Mapping {
    reserved: *mut u8,
    reserved_bytes: usize,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: a mapping owns its pages and gives out only raw pointers.
unsafe impl Send for Mapping {}

impl Mapping {
    /// For data that is used whole. Huge pages spare it most page faults and TLB misses.
    pub fn dense(bytes: usize) -> Option<Mapping> {
        let page = page_bytes();
        let mapping = Self::new(bytes, page, if bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { page })?;
        mapping.advise_huge_pages(true);
        Some(mapping)
    }

    /// For space of which little may be touched. `guard_bytes` is a multiple of the page size.
    pub fn sparse(bytes: usize, guard_bytes: usize) -> Option<Mapping> {
        let mapping = Self::new(bytes, guard_bytes, page_bytes())?;
        mapping.advise_huge_pages(false);
        Some(mapping)
    }

    fn new(bytes: usize, guard_bytes: usize, align: usize) -> Option<Mapping> {
        let bytes = bytes.checked_next_multiple_of(page_bytes())?;
        let reserved_bytes = bytes.checked_add(2 * guard_bytes + align)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let reserved =
            unsafe { libc::mmap(std::ptr::null_mut(), reserved_bytes, libc::PROT_NONE, flags, -1, 0) };
        if reserved == libc::MAP_FAILED {
            return None;
        }
        let reserved = reserved.cast::<u8>();
        let start = reserved.map_addr(|address| (address + guard_bytes).next_multiple_of(align));
        let mapping = Mapping { reserved, reserved_bytes, start, bytes };
        // SAFETY: the range lies in the mapping just made.
        let status = unsafe { libc::mprotect(start.cast(), bytes, libc::PROT_READ | libc::PROT_WRITE) };
        (status == 0).then_some(mapping)
    }

    #[cfg(target_os = "linux")]
    fn advise_huge_pages(&self, wanted: bool) {
        let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: the range is ours, and this advice changes no contents. A refusal costs only speed.
        unsafe { libc::madvise(self.start.cast(), self.bytes, advice) };
    }

    /// Only Linux takes such advice.
    #[cfg(not(target_os = "linux"))]
    fn advise_huge_pages(&self, _wanted: bool) {}

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn end(&self) -> *mut u8 {
        self.start.wrapping_add(self.bytes)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether `address` is among the inaccessible pages before the start.
    pub fn is_lower_guard(&self, address: usize) -> bool {
        (self.reserved.addr()..self.start.addr()).contains(&address)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe { libc::munmap(self.reserved.cast(), self.reserved_bytes) };
    }
}
