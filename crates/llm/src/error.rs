//! Everything that can go wrong, by cause.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model's files contradict themselves, or an argument is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The model needs something that anywarp lacks, which the text names.
    #[error("{0}")]
    Unsupported(String),
    /// There are more tokens than the model can attend to.
    #[error("{tokens} tokens are past the model's context of {context}")]
    PastContext {
        /// Those in the prompt, with any before it.
        tokens: usize,
        /// The most that the model takes.
        context: usize,
    },
    /// A model could not be found or downloaded.
    #[error("{0}")]
    Unavailable(String),
    /// The system refused to read or write a file.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A file of weights could not be read.
    #[error(transparent)]
    File(#[from] anywarp_gguf::Error),
    /// The device refused.
    #[error(transparent)]
    Device(#[from] anywarp_core::Error),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn logits_not_finite() -> Error {
        Error::Invalid("the logits are not finite, so the model's weights may be corrupt".into())
    }

    pub(crate) fn invalid(path: &Path, reason: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: {reason}", path.display()))
    }

    pub(crate) fn unsupported(path: &Path, what: impl std::fmt::Display) -> Error {
        Error::Unsupported(format!("{}: {what} is not supported", path.display()))
    }
}
