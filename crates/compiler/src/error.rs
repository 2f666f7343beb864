//! Why a module cannot be compiled.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: error: {message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// `file:line` in the user's source where that is known, else in the PTX.
    pub place: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input breaks the rules of its language.
    Malformed,
    /// The input is valid, but uses a feature that the message names.
    Unsupported,
    /// The input is past a size or nesting limit.
    TooLarge,
}

impl Error {
    pub fn new(kind: ErrorKind, place: impl Into<String>, message: impl Into<String>) -> Self {
        Error { kind, place: place.into(), message: message.into() }
    }
}
