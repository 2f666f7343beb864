//! The pointers that C passes in.
//!
//! Safe code cannot make an [`In`] or an [`Out`]: each comes from a C caller, who promises that it
//! is null or valid for as many elements as the API says. That keeps `unsafe` here.

use std::ffi::{CStr, c_char};

use crate::error::{Error, Result, valid};

/// A pointer that is stored or passed on, but not followed here.
pub type Address = usize;

/// A pointer to what a call reads.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    /// For a struct that is handed back to C.
    ///
    /// # Safety
    /// The pointer is null or valid for as long as it is used.
    pub unsafe fn new(pointer: *const T) -> Self {
        In(pointer)
    }

    pub fn optional(self) -> Option<T> {
        // SAFETY: the caller's pointer is null or valid.
        (!self.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    pub fn get(self) -> Result<T> {
        self.optional().ok_or(Error::InvalidValue)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The elements of an array, whose length the caller passed beside it.
    pub fn slice(&self, count: usize) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        valid(!self.0.is_null() && count <= isize::MAX as usize / size_of::<T>())?;
        // SAFETY: the caller's pointer is valid for `count` elements.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    pub fn address(self) -> Address {
        self.0 as Address
    }
}

impl In<c_char> {
    pub fn text(&self) -> Result<&CStr> {
        valid(!self.0.is_null())?;
        // SAFETY: the caller passed a C string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

/// A pointer to where a call leaves a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// Runs `make` only if its result has somewhere to go, so that nothing leaks.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        valid(!self.is_null())?;
        self.set_optional(make()?);
        Ok(())
    }

    pub fn set_optional(self, value: T) {
        self.fill_optional([value]);
    }

    /// Writes the start of an array, which the caller said is long enough.
    pub fn fill_optional(self, values: impl IntoIterator<Item = T>) {
        if !self.is_null() {
            for (index, value) in values.into_iter().enumerate() {
                // SAFETY: the caller's pointer is valid for these elements.
                unsafe { self.0.add(index).write_unaligned(value) };
            }
        }
    }

    /// The member of a union that starts `offset` bytes in. Any bits must make a valid `Part`.
    pub fn part<Part>(self, offset: usize) -> Out<Part> {
        assert!(offset + size_of::<Part>() <= size_of::<T>());
        Out(if self.is_null() { std::ptr::null_mut() } else { self.0.wrapping_byte_add(offset).cast() })
    }

    pub fn address(self) -> Address {
        self.0 as Address
    }

    /// What is there now, for arguments that go both ways.
    pub fn get(self) -> Result<T> {
        In(self.0).get()
    }
}

/// A struct as the headers declare it, for the test that compares the two.
#[cfg(test)]
pub struct Layout {
    pub c_name: &'static str,
    pub size: usize,
    /// The name, offset and size of each field.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// Defines the twin of a C struct. Its fields have C's names, in snake case.
macro_rules! c_struct {
    ($(#[$meta:meta])* $name:ident = $c_name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type),*
        }

        #[cfg(test)]
        impl $name {
            pub const LAYOUT: $crate::ffi::Layout = $crate::ffi::Layout {
                c_name: stringify!($c_name),
                size: size_of::<$name>(),
                fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
            };
        }
    };
}
pub(crate) use c_struct;
