//! A storage's elements, lent to the host as a slice.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::Storage;
use super::buffer::Access;
use crate::{Result, Scalar};

/// The elements as a `&[T]`, from [`Storage::read`].
pub struct ReadGuard<'a, T: Scalar> {
    storage: &'a Storage<T>,
    elements: Elements<T>,
}

/// The elements as a `&mut [T]`, from [`Storage::write`].
pub struct WriteGuard<'a, T: Scalar> {
    storage: &'a Storage<T>,
    elements: Elements<T>,
}

/// A raw pointer, as a reference would claim to be valid for longer than the guard's count holds.
enum Elements<T> {
    InPlace(*mut [T]),
    Copied(Vec<T>),
}

// SAFETY: the pointer stands for a slice of scalars that its guard has borrowed.
unsafe impl<T: Scalar> Send for Elements<T> {}
// SAFETY: as above.
unsafe impl<T: Scalar> Sync for Elements<T> {}

impl<T: Scalar> Elements<T> {
    /// Waits for the elements, and counts a guard.
    fn borrow(storage: &Storage<T>, access: Access) -> Result<Self> {
        let mut state = storage.buffer.lock(access)?;
        let elements = match storage.host_pointer() {
            Some(start) => {
                state.wait().map(|()| Self::InPlace(std::ptr::slice_from_raw_parts_mut(start, storage.len)))
            }
            None => storage.download(&mut state).map(Self::Copied),
        }?;
        match access {
            Access::Read => state.read_guards += 1,
            Access::Write => state.write_guard = true,
        }
        Ok(elements)
    }

    fn as_slice(&self) -> &[T] {
        match self {
            // SAFETY: queued work is done, and the guard's count keeps out all other writers.
            Elements::InPlace(elements) => unsafe { &**elements },
            Elements::Copied(elements) => elements,
        }
    }
}

impl<'a, T: Scalar> ReadGuard<'a, T> {
    pub(super) fn new(storage: &'a Storage<T>) -> Result<Self> {
        Ok(ReadGuard { storage, elements: Elements::borrow(storage, Access::Read)? })
    }
}

impl<T: Scalar> Drop for ReadGuard<'_, T> {
    fn drop(&mut self) {
        self.storage.buffer.state().read_guards -= 1;
    }
}

impl<'a, T: Scalar> WriteGuard<'a, T> {
    pub(super) fn new(storage: &'a Storage<T>) -> Result<Self> {
        Ok(WriteGuard { storage, elements: Elements::borrow(storage, Access::Write)? })
    }
}

impl<T: Scalar> Drop for WriteGuard<'_, T> {
    fn drop(&mut self) {
        let mut state = self.storage.buffer.state();
        if let Elements::Copied(elements) = &self.elements {
            state.lost_write = self.storage.upload(&mut state, elements).err();
        }
        state.write_guard = false;
    }
}

impl<T: Scalar> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.elements {
            // SAFETY: queued work is done, and the guard's flag keeps out all other uses.
            Elements::InPlace(elements) => unsafe { &mut **elements },
            Elements::Copied(elements) => elements,
        }
    }
}

macro_rules! acts_as_slice {
    ($($guard:ident),*) => {$(
        impl<T: Scalar> Deref for $guard<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                self.elements.as_slice()
            }
        }

        impl<T: Scalar> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.elements.as_slice().fmt(f)
            }
        }
    )*};
}

acts_as_slice!(ReadGuard, WriteGuard);
