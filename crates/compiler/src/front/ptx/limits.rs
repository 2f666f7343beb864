//! What the front end accepts. Input past a limit is refused with [`crate::ErrorKind::TooLarge`].

use crate::{Error, ErrorKind, Result};

/// The length of the text.
pub const MAX_SOURCE_BYTES: u64 = 256 << 20;
/// The declarations, statements and operands in the text, together.
pub const MAX_NODES: usize = 1 << 24;
/// The depth of braces, brackets, array dimensions and constant expressions.
pub const MAX_NESTING: usize = 64;
/// The modifiers on one instruction.
pub const MAX_MODIFIERS: usize = 32;
/// The size of one variable in global or constant memory.
pub const MAX_VARIABLE_BYTES: u64 = 1 << 40;
/// The size of one variable in shared memory, and of all local variables of a function.
pub const MAX_WINDOW_BYTES: u64 = 16 << 20;
/// The parameters of one function, or its results.
pub const MAX_PARAM_BYTES: u64 = 32 << 10;
/// The explicit initial values of all variables.
pub const MAX_INITIALIZER_BYTES: u64 = 256 << 20;
/// The alignment of a variable.
pub const MAX_ALIGN: u64 = 1 << 16;
/// The IR values that a module lowers to. An instruction takes about four.
pub const MAX_VALUES: usize = 1 << 24;

/// Checks the length of the text, which a caller can do before it reads a file.
pub fn check_source_bytes(bytes: u64) -> Result<()> {
    if bytes > MAX_SOURCE_BYTES {
        let message = format!("the PTX exceeds the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(Error::new(ErrorKind::TooLarge, super::syntax::PTX_FILE, message));
    }
    Ok(())
}
