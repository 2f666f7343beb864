//! The error that a failed kernel leaves on its device.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::lock;
use crate::{Error, Fault, Result};

#[derive(Default)]
pub struct StickyFault {
    /// Spares the lock to every call on a healthy device.
    is_set: AtomicBool,
    fault: Mutex<Option<Fault>>,
}

impl StickyFault {
    pub fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }

    pub fn check(&self) -> Result<()> {
        if !self.is_set() {
            return Ok(());
        }
        lock(&self.fault).clone().map_or(Ok(()), |fault| Err(Error::Fault(fault)))
    }

    /// Keeps the fault if it is the first, and says whether it was.
    pub fn set(&self, fault: Fault) -> bool {
        let mut first = lock(&self.fault);
        first.get_or_insert(fault);
        !self.is_set.swap(true, Release)
    }

    pub fn clear(&self) {
        let mut first = lock(&self.fault);
        *first = None;
        self.is_set.store(false, Release);
    }
}
