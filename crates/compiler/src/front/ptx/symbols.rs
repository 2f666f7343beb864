//! The module's names and variables, and the queue of functions to lower.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;

use anywarp_ir::{FunctionId, Global, GlobalId, Location, Relocation, Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::syntax::{self, PTX_FILE, Position, Storage, Variable};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub enum Entity<'a> {
    Variable(&'a Variable<'a>, GlobalId),
    /// Declared `.extern` and never defined.
    MissingVariable,
    Function(&'a syntax::Function<'a>),
}

pub struct Symbols<'a> {
    entities: FxHashMap<&'a str, Entity<'a>>,
    /// The [`Location::file`] of each `.file` number.
    file_indices: FxHashMap<u32, u32>,
    files: Vec<String>,
    growing: RefCell<Growing>,
    /// The variable of [`super::reserved_shared`], once a kernel needs it.
    pub reserved_shared: OnceCell<GlobalId>,
}

/// What lowering a function can add to.
#[derive(Default)]
struct Growing {
    globals: Vec<Global>,
    global_names: FxHashSet<String>,
    constants: Vec<(GlobalId, u64)>,
    /// The functions that have an id but have not been handed out, in the order of their ids.
    queue: VecDeque<Queued>,
    function_ids: FxHashMap<String, FunctionId>,
}

pub enum Queued {
    /// An index into the module's functions, and the first place that needs that one.
    Source(usize, Position),
    Built(Box<anywarp_ir::Function>),
}

impl<'a> Symbols<'a> {
    pub fn new(module: &'a syntax::Module<'a>) -> Result<Self> {
        let mut symbols = Symbols {
            entities: FxHashMap::default(),
            file_indices: module.files.keys().copied().zip(1..).collect(),
            files: std::iter::once(PTX_FILE.to_owned()).chain(module.files.values().cloned()).collect(),
            growing: RefCell::default(),
            reserved_shared: OnceCell::new(),
        };
        let is_defined = |it: &&Variable| !it.is_extern || it.storage == Storage::Memory(Space::Shared);
        let variables: Vec<_> = module.variables.iter().filter(is_defined).collect();
        for &variable in &variables {
            let id = symbols.add_variable(variable);
            symbols.define(variable.name, Entity::Variable(variable, id), variable.line)?;
        }
        symbols.define_functions(module)?;
        for variable in &module.variables {
            symbols.entities.entry(variable.name).or_insert(Entity::MissingVariable);
        }
        for (variable, id) in variables.into_iter().zip(0..) {
            symbols.relocate(variable, GlobalId(id))?;
        }
        Ok(symbols)
    }

    fn define_functions(&mut self, module: &'a syntax::Module<'a>) -> Result<()> {
        let has_kernel = module.functions.iter().any(|it| it.is_kernel && it.body.is_some());
        for function in module.functions.iter().filter(|it| it.body.is_some()) {
            self.define(function.name, Entity::Function(function), function.line)?;
            if function.is_kernel || !has_kernel {
                self.function_id(function, function.line.into());
            }
        }
        for alias in &module.aliases {
            let Some(target @ Entity::Function(_)) = self.find(alias.target) else {
                let message = format!("the alias's target `{}` is not a defined function", alias.target);
                return Err(self.error(ErrorKind::Malformed, alias.line.into(), message));
            };
            self.define(alias.name, target, alias.line)?;
        }
        for function in &module.functions {
            self.entities.entry(function.name).or_insert(Entity::Function(function));
        }
        Ok(())
    }

    fn define(&mut self, name: &'a str, entity: Entity<'a>, line: u32) -> Result<()> {
        match self.entities.insert(name, entity) {
            None | Some(Entity::Variable(Variable { is_extern: true, .. }, _)) => Ok(()),
            Some(_) => {
                Err(self.error(ErrorKind::Malformed, line.into(), format!("`{name}` is defined twice")))
            }
        }
    }

    pub fn find(&self, name: &str) -> Option<Entity<'a>> {
        self.entities.get(name).copied()
    }

    /// Adds a variable that a function declares in global, constant or shared memory.
    pub fn hoist(&self, variable: &Variable) -> Result<GlobalId> {
        if variable.is_extern && variable.storage != Storage::Memory(Space::Shared) {
            return Err(self.undefined(variable.name, variable.line.into()));
        }
        let id = self.add_variable(variable);
        self.relocate(variable, id).map(|()| id)
    }

    fn add_variable(&self, variable: &Variable) -> GlobalId {
        let Storage::Memory(space) = variable.storage else { unreachable!("registers have no address") };
        // Only dynamic shared memory may have size zero.
        let size = if variable.is_extern { 0 } else { variable.size.max(1) };
        let (name, init) = (variable.name.to_owned(), variable.initializer.bytes.clone());
        self.add_global(Global { name, space, size, align: variable.align, init, relocations: Vec::new() })
    }

    /// Adds `global`, under another name if its own is taken.
    pub fn add_global(&self, mut global: Global) -> GlobalId {
        let growing = &mut *self.growing.borrow_mut();
        let id = GlobalId(growing.globals.len() as u32);
        while !growing.global_names.insert(global.name.clone()) {
            global.name = format!("{}${}", global.name, id.0);
        }
        if global.space == Space::Const {
            growing.constants.push((id, global.size));
        }
        growing.globals.push(global);
        id
    }

    /// The variables in constant memory, with their sizes.
    pub fn constants(&self) -> Vec<(GlobalId, u64)> {
        self.growing.borrow().constants.clone()
    }

    fn relocate(&self, variable: &Variable, id: GlobalId) -> Result<()> {
        let position = variable.line.into();
        for address in &variable.initializer.addresses {
            let target = match self.find(address.symbol) {
                Some(Entity::Variable(target, _)) if target.storage == Storage::Memory(Space::Shared) => {
                    let message =
                        format!("the address of the shared `{}` cannot be an initial value", target.name);
                    return Err(self.error(ErrorKind::Malformed, position, message));
                }
                Some(Entity::Variable(_, target)) => Symbol::Global(target),
                Some(Entity::Function(function)) => {
                    Symbol::Function(self.function_pointer(function, position)?)
                }
                Some(Entity::MissingVariable) | None => return Err(self.undefined(address.symbol, position)),
            };
            let relocation = Relocation { offset: address.offset, target, addend: address.addend };
            self.growing.borrow_mut().globals[id.index()].relocations.push(relocation);
        }
        Ok(())
    }

    /// Numbers a device function, and queues it for lowering if it is new.
    pub fn function_pointer(&self, function: &syntax::Function, user: Position) -> Result<FunctionId> {
        if function.is_kernel {
            let message = format!("using the kernel `{}` from device code is not supported", function.name);
            return Err(self.error(ErrorKind::Unsupported, user, message));
        }
        Ok(self.function_id(function, user))
    }

    /// Adds the function that `build` gives, once for each `name`. A dot keeps a name apart from PTX's.
    pub fn helper(&self, name: &str, build: impl FnOnce() -> anywarp_ir::Function) -> FunctionId {
        self.enqueue(name, || Queued::Built(Box::new(build())))
    }

    fn function_id(&self, function: &syntax::Function, user: Position) -> FunctionId {
        self.enqueue(function.name, || Queued::Source(function.index, user))
    }

    fn enqueue(&self, name: &str, make: impl FnOnce() -> Queued) -> FunctionId {
        if let Some(&id) = self.growing.borrow().function_ids.get(name) {
            return id;
        }
        let queued = make();
        let growing = &mut *self.growing.borrow_mut();
        let id = FunctionId(growing.function_ids.len() as u32);
        growing.function_ids.insert(name.to_owned(), id);
        growing.queue.push_back(queued);
        id
    }

    /// The function with the next id.
    pub fn dequeue(&self) -> Option<Queued> {
        self.growing.borrow_mut().queue.pop_front()
    }

    pub fn into_module(self, functions: Vec<anywarp_ir::Function>) -> anywarp_ir::Module {
        anywarp_ir::Module { functions, globals: self.growing.into_inner().globals, files: self.files }
    }

    pub fn location(&self, position: Position) -> Location {
        let in_source = position.source.and_then(|source| {
            Some(Location { file: *self.file_indices.get(&source.file)?, line: source.line })
        });
        in_source.unwrap_or(Location { file: 0, line: position.ptx_line })
    }

    pub fn error(&self, kind: ErrorKind, position: Position, message: impl Into<String>) -> Error {
        let location = self.location(position);
        Error::new(kind, format!("{}:{}", self.files[location.file as usize], location.line), message)
    }

    pub fn undefined(&self, name: &str, position: Position) -> Error {
        if self.entities.contains_key(name) {
            let message = format!(
                "`{name}` is not defined; if another CUDA file defines it, compile both with -rdc=true"
            );
            return self.error(ErrorKind::Unsupported, position, message);
        }
        self.error(ErrorKind::Malformed, position, format!("`{name}` is not declared"))
    }
}
