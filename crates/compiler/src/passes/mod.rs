//! Transformations of the IR, shared by the back ends.
pub mod expand;
