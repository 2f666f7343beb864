//! The CPU back end.

pub mod abi;
