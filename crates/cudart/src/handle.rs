//! What programs hold in place of streams, events, graphs and arrays.
//!
//! A handle is a number that is never given twice, so a stale or made-up one is an error and no
//! dangling pointer.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::sync::{read, write};

/// Later handles compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub fn fresh() -> Handle {
        // Spaced like pointers, and clear of the default streams' numbers.
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        Handle(NEXT.fetch_add(16, Relaxed))
    }
}

/// The live objects of one kind. They are dropped outside its lock, since dropping one may wait.
pub struct Table<T> {
    objects: RwLock<FxHashMap<Handle, Arc<T>>>,
    unknown: Error,
}

impl<T> Table<T> {
    /// `unknown` is the error for a handle that is not in the table.
    pub fn new(unknown: Error) -> Self {
        Table { objects: RwLock::default(), unknown }
    }

    pub fn add(&self, object: T) -> Handle {
        self.insert(Handle::fresh(), object)
    }

    pub fn insert(&self, handle: Handle, object: T) -> Handle {
        let _replaced = write(&self.objects).insert(handle, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>> {
        read(&self.objects).get(&handle).cloned().ok_or(self.unknown)
    }

    pub fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        write(&self.objects).remove(&handle).ok_or(self.unknown)
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        read(&self.objects).values().cloned().collect()
    }

    pub fn clear(&self) {
        let _objects = std::mem::take(&mut *write(&self.objects));
    }
}
