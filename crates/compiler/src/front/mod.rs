//! Front ends: source text to IR.

pub mod ptx;
