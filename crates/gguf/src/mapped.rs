//! A read-only map of a file, which devices share where they can.

#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anywarp_core::{Device, Storage};
use memmap2::{Mmap, UncheckedAdvice};

use crate::{Error, Result};

/// What kernels may ask of a tensor's first byte. Only a file with an unusual alignment gives less.
const LEAST_ALIGNMENT: usize = 4;

pub struct MappedFile {
    path: PathBuf,
    map: Arc<Mmap>,
    /// The whole file, on each device that was asked and can read it in place.
    shared: Mutex<BTreeMap<Device, Option<Storage<u8>>>>,
}

impl MappedFile {
    pub fn open(path: &Path) -> Result<Arc<MappedFile>> {
        let map = map(path).map_err(|cause| Error::Io { path: path.to_owned(), cause })?;
        if map.starts_with(b"version https://git-lfs") {
            return Err(Error::malformed(
                path,
                "the file",
                "is a Git LFS pointer: run `git lfs pull` for its contents",
            ));
        }
        Ok(Arc::new(MappedFile { path: path.to_owned(), map: Arc::new(map), shared: Mutex::default() }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// These bytes as `device` sees them, if it can read them in place.
    pub fn share(&self, range: Range<usize>, device: Device) -> Result<Option<Storage<u8>>> {
        if !range.start.is_multiple_of(LEAST_ALIGNMENT) {
            return Ok(None);
        }
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let whole = match shared.get(&device) {
            Some(whole) => whole.clone(),
            // SAFETY: a map is whole pages that nothing here writes. `shared` keeps it from being shared twice.
            None => unsafe { anywarp_core::raw::share_pages(&self.map, self.map.clone(), device) }?,
        };
        shared.insert(device, whole.clone());
        Ok(whole.map(|whole| whole.slice(range)).transpose()?)
    }

    /// Lends bytes that are needed once, and then takes their pages out of the process's memory.
    pub fn read_once<T>(&self, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> T {
        let result = read(&self.map[range.clone()]);
        // SAFETY: the map is shared and read-only, so a later read gets the same bytes from the file.
        // It is only advice, and failure costs only memory.
        let _ =
            unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
        result
    }
}

fn map(path: &Path) -> io::Result<Mmap> {
    // Asked first, because opening a pipe would wait for a writer.
    match fs::metadata(path)? {
        facts if facts.is_dir() => Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder")),
        facts if !facts.is_file() => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"))
        }
        // SAFETY: that the file stays as it is, is a documented condition of using it.
        _ => unsafe { Mmap::map(&File::open(path)?) },
    }
}
