//! Loaded device code.

use std::any::Any;
use std::sync::Arc;

use super::ModuleTable;
use crate::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct ModuleSource<'a> {
    pub ptx: &'a str,
    /// The same module compiled for CPUs. The CPU takes the best that it can run, else compiles the PTX.
    pub tables: &'a [*const ModuleTable],
    pub bindings: &'a [Binding<'a>],
}

/// Makes a variable live in the given host memory, where the host and kernels both use it.
/// A name that the module lacks is skipped, as unused variables are optimised away.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub name: &'a str,
    pub host: *mut u8,
    pub bytes: usize,
    /// Whether loading writes the variable's initial value there.
    pub initialize: bool,
}

impl Binding<'_> {
    pub(crate) fn check_size(&self, variable_bytes: usize) -> Result<()> {
        if variable_bytes > self.bytes {
            let Binding { name, bytes, .. } = self;
            return Err(Error::InvalidArgument(format!(
                "variable `{name}` has {variable_bytes} bytes on the device, but {bytes} on the host"
            )));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub bytes: usize,
}

/// Names are as in the PTX. A missing one gives [`Error::NotFound`](crate::Error::NotFound).
pub trait Module: Send + Sync {
    fn kernel_names(&self) -> Vec<&str>;

    /// Each call for one name gives the same object, which keeps the module's code and variables alive.
    fn function(&self, name: &str) -> Result<Arc<dyn Function>>;

    /// A variable in global or constant memory.
    fn variable(&self, name: &str) -> Result<Variable>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionInfo {
    /// As in the PTX.
    pub name: String,
    pub params: Vec<Param>,
    /// The least of the device's limit, the launch bound, and what the kernel's registers allow.
    pub max_threads: u32,
    pub static_shared_bytes: usize,
    pub local_bytes: usize,
    pub constant_bytes: usize,
    /// Zero where the device has no such notion.
    pub registers: u32,
}

impl FunctionInfo {
    /// The length of the packed arguments.
    pub fn param_bytes(&self) -> usize {
        self.params.last().map_or(0, |param| param.offset + param.size)
    }
}

pub trait Function: Any + Send + Sync {
    fn info(&self) -> &FunctionInfo;

    /// The most dynamic shared memory that a launch may ask for. It starts as what static shared
    /// memory leaves of [`Capabilities::shared_memory_per_block`](crate::Capabilities).
    fn max_dynamic_shared_bytes(&self) -> usize;

    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) if the device has too little.
    fn set_max_dynamic_shared_bytes(&self, bytes: usize) -> Result<()>;

    /// How many blocks of this size run at once on one multiprocessor.
    fn blocks_per_multiprocessor(&self, threads: u32, dynamic_shared_bytes: usize) -> Result<u32>;
}
