//! Why a build stopped.

use std::io;
use std::path::Path;

use anywarp_core::toolchain;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line is at fault.
    #[error("{0}")]
    Usage(String),
    /// The sources are at fault, and [`Driver::messages`](crate::Driver::messages) says where.
    #[error("the program does not compile")]
    Rejected,
    #[error(transparent)]
    Toolchain(#[from] toolchain::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// For `map_err`: names the file and what was being done to it.
    pub(crate) fn file(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| {
            io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display())).into()
        }
    }
}
