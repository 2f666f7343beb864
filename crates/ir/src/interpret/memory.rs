//! Bounds-checked memory: separate regions in one generic address space.

use std::collections::BTreeMap;

use super::Fault;
use crate::Space;

/// Unmapped bytes before each region, so that small overruns and null pointers fault.
const GAP: u64 = 256;

#[derive(Default)]
pub(super) struct Memory {
    /// Contents by generic address.
    regions: BTreeMap<u64, Vec<u8>>,
}

/// The generic addresses that hold a space's regions.
fn extent(space: Space) -> std::ops::Range<u64> {
    let gibibytes = match space {
        Space::Shared => 4..8,
        Space::Local => 8..12,
        Space::Param => 12..16,
        Space::Generic | Space::Global | Space::Const => 16..1 << 20,
    };
    gibibytes.start << 30..gibibytes.end << 30
}

pub(super) fn to_generic(space: Space, address: u64) -> u64 {
    if space.is_window() { extent(space).start + u64::from(address as u32) } else { address }
}

pub(super) fn from_generic(space: Space, address: u64) -> u64 {
    if space.is_window() { u64::from(address as u32) } else { address }
}

pub(super) fn in_space(space: Space, address: u64) -> bool {
    extent(space).contains(&address)
}

impl Memory {
    /// Adds a region after the space's last one, and returns its address in that space.
    pub fn allocate(&mut self, space: Space, contents: Vec<u8>, align: u32) -> u64 {
        let last = self.regions.range(extent(space)).next_back();
        let end = last.map_or(extent(space).start, |(start, bytes)| start + bytes.len() as u64);
        let address = (end + GAP).next_multiple_of(GAP.max(align.into()));
        self.regions.insert(address, contents);
        from_generic(space, address)
    }

    /// Makes `contents` the region that starts at `address`.
    pub fn replace(&mut self, space: Space, address: u64, contents: Vec<u8>) {
        self.regions.insert(to_generic(space, address), contents);
    }

    pub fn free(&mut self, space: Space, address: u64) -> Result<(), Fault> {
        self.regions.remove(&to_generic(space, address)).map(drop).ok_or(Fault::BadAddress(space, address))
    }

    pub fn bytes(&mut self, space: Space, address: u64, len: usize) -> Result<&mut [u8], Fault> {
        let generic = to_generic(space, address);
        let reachable = space == Space::Generic || in_space(space, generic);
        let region = self.regions.range_mut(..=generic).next_back().filter(|_| reachable);
        region
            .and_then(|(start, bytes)| bytes.get_mut((generic - start) as usize..)?.get_mut(..len))
            .ok_or(Fault::BadAddress(space, address))
    }

    /// The bytes of one access, which must be aligned to its size.
    pub fn access(&mut self, space: Space, address: u64, len: usize) -> Result<&mut [u8], Fault> {
        if !address.is_multiple_of(len.next_power_of_two() as u64) {
            return Err(Fault::Misaligned(space, address));
        }
        self.bytes(space, address, len)
    }
}

pub(super) fn decode(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(super) fn encode(bytes: &mut [u8], bits: u64) {
    let len = bytes.len();
    bytes.copy_from_slice(&bits.to_le_bytes()[..len]);
}
