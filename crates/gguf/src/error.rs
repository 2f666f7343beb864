//! Why a file could not be read or loaded.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not open or map a file.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A file is truncated, corrupt, or of another format.
    #[error("{}: {field} {reason}", path.display())]
    #[non_exhaustive]
    Malformed {
        /// The file.
        path: PathBuf,
        /// The part of it that is at fault.
        field: String,
        /// What is wrong with that.
        reason: String,
    },
    /// The file is valid, but has a tensor type, architecture or feature that anywarp lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The device refused.
    #[error(transparent)]
    Device(#[from] anywarp_core::Error),
}

impl Error {
    pub(crate) fn malformed(path: &Path, field: impl Into<String>, reason: impl Into<String>) -> Error {
        Error::Malformed { path: path.to_owned(), field: field.into(), reason: reason.into() }
    }
}

/// A name from a file, cut short and safe for a terminal.
pub fn quoted(name: &str) -> String {
    const SHOWN: usize = 80;
    let more = if name.chars().nth(SHOWN).is_some() { "..." } else { "" };
    format!("`{}{more}`", name.chars().take(SHOWN).flat_map(char::escape_debug).collect::<String>())
}
