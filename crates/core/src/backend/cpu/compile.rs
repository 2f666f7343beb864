//! Finds machine code for a module: a table that came with it, else its PTX, compiled and cached.

use std::path::Path;

use anywarp_compiler::back::cpu::{self, abi};

use super::State;
use crate::backend::compile_error;
use crate::backend::library::Library;
use crate::cache::{Cache, Key};
use crate::raw::ModuleSource;
use crate::toolchain::{self, Clang};
use crate::{Error, Result};

const SYMBOL: &str = "anywarp_module";

pub struct Code {
    pub table: *const abi::ModuleTable,
    /// What holds the table, unless the program itself does.
    _library: Option<Library>,
}

/// # Safety
/// The source's tables are valid.
pub unsafe fn code_for(state: &State, source: &ModuleSource<'_>) -> Result<Code> {
    let table = state.isas.iter().find_map(|&isa| {
        // SAFETY: every version of the table starts with its version.
        let suits = |&table: &*const abi::ModuleTable| unsafe {
            (*table).version == abi::VERSION && (*table).isa == isa as u32
        };
        source.tables.iter().copied().find(suits)
    });
    match table {
        Some(table) => Ok(Code { table, _library: None }),
        None => compile(source.ptx, state.isas[0]),
    }
}

fn compile(ptx: &str, isa: abi::Isa) -> Result<Code> {
    // The key leaves out clang: code from any version is right, and a hit then needs none.
    let key = Key::new("cpu-module").with(ptx).with(isa.name());
    let cache = Cache::open().ok();
    if let Some(code) = cache.as_ref().and_then(|cache| load(&cache.get(&key)?.path).ok()) {
        return Ok(code);
    }
    let llvm_ir = cpu::compile(ptx, isa, SYMBOL).map_err(compile_error)?;
    let library =
        Clang::find().and_then(|clang| clang.shared_object(&llvm_ir, isa)).map_err(toolchain_error)?;
    if let Some(code) = cache.and_then(|cache| load(&cache.put(&key, &library).ok()?.path).ok()) {
        return Ok(code);
    }
    // A cache that is full, read-only or not executable costs only time.
    let folder = toolchain::scratch_folder().map_err(toolchain_error)?;
    let path = folder.path().join("module.so");
    std::fs::write(&path, library).map_err(toolchain_error)?;
    load(&path)
}

fn load(path: &Path) -> Result<Code> {
    let failed = |why| Error::Toolchain(format!("cannot load the compiled kernels: {why}"));
    // SAFETY: the library is our compiler's output, which has no initialisers.
    let library = unsafe { Library::open(path.as_os_str()) }.map_err(failed)?;
    let table = library.symbol(SYMBOL).ok_or_else(|| failed(format!("{SYMBOL} is missing")))?;
    Ok(Code { table: table.as_ptr().cast(), _library: Some(library) })
}

fn toolchain_error(error: impl Into<toolchain::Error>) -> Error {
    match error.into() {
        error @ toolchain::Error::Failed(_) => Error::Compile(error.to_string()),
        error => Error::Toolchain(error.to_string()),
    }
}
