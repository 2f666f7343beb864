//! Memory that a graph allocates.
//!
//! Its address is fixed when the node is made, and it is really allocated then. Running the
//! allocation and free nodes only says whether the program holds it.

use std::sync::{Arc, Mutex};

use anywarp_core::raw::{Allocation, MemoryKind};
use rustc_hash::FxHashMap;

use super::blocks::{self, Block, Owner};
use crate::context::context;
use crate::error::{Error, Result, valid};
use crate::ffi::Address;
use crate::sync::lock;

pub struct Scratch(Allocation);

impl Scratch {
    pub fn new(bytes: usize) -> Result<Arc<Scratch>> {
        valid(bytes != 0)?;
        let scratch = Arc::new(Scratch(blocks::allocate(MemoryKind::Device, bytes)?));
        context().blocks.insert(Block::of(scratch.0, bytes, Owner::Graph(Arc::downgrade(&scratch))));
        Ok(scratch)
    }

    pub fn at(pointer: Address) -> Result<Arc<Scratch>> {
        match context().blocks.range(pointer, 0)?.block {
            Block { owner: Owner::Graph(scratch), start, .. } if start == pointer => scratch.upgrade(),
            _ => None,
        }
        .ok_or(Error::InvalidValue)
    }

    pub fn pointer(&self) -> Address {
        self.0.address as Address
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        context().blocks.forget(self.pointer());
        // An error here is a failed kernel's, which the next call reports.
        let _ = blocks::free(self.0);
    }
}

/// What graphs have allocated and nobody has freed, which outlives those graphs.
#[derive(Default)]
pub struct Scratches(Mutex<FxHashMap<Address, Arc<Scratch>>>);

impl Scratches {
    pub fn is_held(&self, scratch: &Scratch) -> bool {
        lock(&self.0).contains_key(&scratch.pointer())
    }

    pub fn hand_out(&self, scratch: &Arc<Scratch>) -> Result {
        lock(&self.0).insert(scratch.pointer(), scratch.clone());
        Ok(())
    }

    pub fn take_back(&self, pointer: Address) -> Result {
        let scratch = lock(&self.0).remove(&pointer);
        valid(scratch.is_some())
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
