//! A translation unit: functions, variables and the names of its source files.

use crate::{Function, Space, index_type};

index_type!(FunctionId);
index_type!(GlobalId);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    /// Indexed by [`Location::file`].
    pub files: Vec<String>,
}

impl Module {
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() as u32 - 1)
    }

    pub fn add_global(&mut self, global: Global) -> GlobalId {
        self.globals.push(global);
        GlobalId(self.globals.len() as u32 - 1)
    }

    /// `file:line`, for messages.
    pub fn describe(&self, location: Location) -> String {
        match self.files.get(location.file as usize) {
            Some(file) if location.line != 0 => format!("{file}:{}", location.line),
            _ => "unknown line".to_owned(),
        }
    }
}

/// A source line. Line 0 means unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: u32,
    pub line: u32,
}

/// A variable in global, constant or shared memory, or a local one of which each thread has its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Global {
    pub name: String,
    pub space: Space,
    /// Zero for dynamic shared memory, which all such variables alias.
    pub size: u64,
    pub align: u32,
    /// The first bytes; the rest start as zero.
    pub init: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// Eight bytes of a variable's initial value that hold `target`'s generic address plus `addend`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relocation {
    pub offset: u64,
    pub target: Symbol,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Global(GlobalId),
    Function(FunctionId),
}

/// What the host must know to launch a function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    pub params: Vec<KernelParam>,
    /// The most threads that a block may have (`__launch_bounds__`).
    pub max_threads: Option<u32>,
}

impl Kernel {
    pub fn param_bytes(&self) -> u32 {
        self.params.last().map_or(0, |param| param.offset + param.size)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelParam {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    /// It is a pointer, and nothing writes what is read through it while the kernel runs.
    pub is_unchanging: bool,
}

impl KernelParam {
    pub fn new(name: impl Into<String>, offset: u32, size: u32) -> KernelParam {
        KernelParam { name: name.into(), offset, size, is_unchanging: false }
    }
}
