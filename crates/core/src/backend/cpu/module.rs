//! A module's code and variables in host memory.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

use anywarp_compiler::back::cpu::abi::GlobalEntry;

use super::State;
use super::compile::{Code, code_for};
use super::kernel::Kernel;
use crate::backend::no_such;
use crate::raw::{self, ModuleSource, Variable};
use crate::{Device, Error, Result};

/// What a module's kernels need alive.
pub struct Image {
    state: &'static State,
    code: Code,
    /// In the order of the table.
    pub addresses: Vec<*mut u8>,
    /// The start and size of what was allocated for variables that are not bound.
    allocations: Vec<(*mut u8, usize)>,
}

// SAFETY: the table is constant, and only kernels and copies touch the variables.
unsafe impl Send for Image {}
// SAFETY: as above.
unsafe impl Sync for Image {}

impl Image {
    fn allocate(&mut self, global: &GlobalEntry) -> Result<*mut u8> {
        let align = global.align.max(1) as usize;
        let bytes = (global.size as usize).saturating_add(align);
        let start =
            self.state.memory.allocate(bytes).ok_or(Error::OutOfMemory { device: Device::CPU, bytes })?;
        self.allocations.push((start, bytes));
        Ok(start.map_addr(|address| address.next_multiple_of(align)))
    }

    /// # Safety
    /// `global` is from this image's table, and `start` is its memory.
    unsafe fn initialize(&self, global: &GlobalEntry, start: *mut u8) {
        // SAFETY: the table's initial bytes and relocations lie within the variable.
        unsafe {
            let init = entries(global.init, global.init_bytes as usize);
            start.copy_from(init.as_ptr(), init.len());
            start.add(init.len()).write_bytes(0, global.size as usize - init.len());
            for relocation in entries(global.relocations, global.relocation_count as usize) {
                let target = self.addresses[relocation.target as usize] as u64;
                let slot = start.add(relocation.offset as usize).cast::<u64>();
                slot.write_unaligned(target.wrapping_add_signed(relocation.addend));
            }
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        for &(start, bytes) in &self.allocations {
            // SAFETY: no kernel of this image is left to use its variables.
            unsafe { self.state.memory.free(start, bytes) };
        }
    }
}

/// One of a table's arrays, whose pointer may be null if it is empty.
pub unsafe fn entries<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller passes a pointer and count from a live table.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

pub unsafe fn name(name: *const c_char) -> String {
    // SAFETY: the caller passes a name from a live table.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
}

pub struct Module {
    kernels: BTreeMap<String, Arc<Kernel>>,
    variables: BTreeMap<String, Variable>,
    _image: Arc<Image>,
}

impl Module {
    /// # Safety
    /// As [`raw::Backend::load_module`].
    pub unsafe fn load(state: &'static State, source: &ModuleSource<'_>) -> Result<Module> {
        // SAFETY: the tables are valid, by the caller's promise or as our compiler's output.
        unsafe {
            let code = code_for(state, source)?;
            let mut image = Image { state, code, addresses: Vec::new(), allocations: Vec::new() };
            let table = &*image.code.table;
            let mut variables = BTreeMap::new();
            let mut uninitialized = Vec::new();
            for global in entries(table.globals, table.global_count as usize) {
                let (name, bytes) = (name(global.name), global.size as usize);
                let binding = source.bindings.iter().find(|binding| binding.name == name);
                let start = match binding {
                    Some(binding) => binding.check_size(bytes).map(|()| binding.host)?,
                    None => image.allocate(global)?,
                };
                if binding.is_none_or(|binding| binding.initialize) {
                    uninitialized.push((global, start));
                }
                image.addresses.push(start);
                variables.insert(name, Variable { address: start as u64, bytes });
            }
            for (global, start) in uninitialized {
                image.initialize(global, start);
            }

            let image = Arc::new(image);
            let kernels = entries(table.kernels, table.kernel_count as usize)
                .iter()
                .map(|entry| (name(entry.name), Arc::new(Kernel::new(state, image.clone(), entry))))
                .collect();
            Ok(Module { kernels, variables, _image: image })
        }
    }
}

impl raw::Module for Module {
    fn kernel_names(&self) -> Vec<&str> {
        self.kernels.keys().map(String::as_str).collect()
    }

    fn function(&self, name: &str) -> Result<Arc<dyn raw::Function>> {
        Ok(self.kernels.get(name).ok_or_else(|| no_such("kernel", name))?.clone())
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        self.variables.get(name).copied().ok_or_else(|| no_such("variable", name))
    }
}
