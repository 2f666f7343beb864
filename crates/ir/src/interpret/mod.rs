//! A reference interpreter that runs one thread at a time, for testing passes and front ends.
//!
//! The thread is the only live lane of its warp and the only live thread of its block. Values are
//! zero-extended bits, as in [`crate::eval`]. The module must be well formed.
//!
//! ```
//! use anywarp_ir::{Builder, Function, Module, Type, interpret::Interpreter};
//!
//! let b = Builder::new(Function::new("triple"));
//! let result = (b.param(Type::I32) * 3).value();
//! let mut module = Module::default();
//! let triple = module.add_function(b.finish(&[result]));
//! assert_eq!(Interpreter::new(&module).call(triple, &[14]), Ok(vec![42]));
//! ```

mod inst;
mod memory;

use smallvec::SmallVec;

use crate::{
    Block, Builtin, Exit, Function, FunctionId, GlobalId, Label, Module, Op, Space, Stmt, Symbol, TrapCause,
    Value,
};
use memory::Memory;

const MAX_CALL_DEPTH: u32 = 128;

/// Why a thread did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0} address {1:#x} is out of bounds")]
    BadAddress(Space, u64),
    #[error("{0} address {1:#x} is misaligned")]
    Misaligned(Space, u64),
    #[error("the thread trapped: {0}")]
    Trap(TrapCause),
    #[error("an assertion failed")]
    AssertFailed,
    #[error("the thread reached an unreachable exit")]
    Unreachable,
    #[error("the thread ran past its step limit")]
    StepLimit,
    #[error("calls nest more than {MAX_CALL_DEPTH} deep")]
    CallDepth,
    #[error("a function with {expected} parameters was given {given} arguments")]
    ArgumentCount { expected: usize, given: usize },
    /// `Math` and `Rounded` must be expanded first, and `printf` has no output here.
    #[error("the interpreter cannot run {0:?}")]
    Unsupported(Op),
}

/// Runs a module's functions. Memory lasts from one run to the next.
pub struct Interpreter<'m> {
    module: &'m Module,
    memory: Memory,
    /// Each variable's address in its own space.
    globals: Vec<u64>,
    dynamic_shared: u64,
    builtins: [u64; Builtin::ALL.len()],
    step_limit: u64,
    steps: u64,
    depth: u32,
}

type Bits = SmallVec<[u64; 4]>;

/// What ends a thread from any depth of calls.
enum Stop {
    Ended,
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Stop::Fault(fault)
    }
}

/// Where control goes when a block ends.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    After(Label),
    Again(Label),
    Caller,
}

struct Frame<'m> {
    function: &'m Function,
    values: Vec<u64>,
    vars: Vec<u64>,
    address: u64,
}

impl Frame<'_> {
    fn read(&self, values: &[Value]) -> Bits {
        values.iter().map(|value| self.values[value.index()]).collect()
    }

    fn write(&mut self, values: &[Value], bits: &[u64]) {
        for (&value, &bits) in values.iter().zip(bits) {
            self.values[value.index()] = self.function.type_of(value).truncate(bits);
        }
    }
}

fn function_address(id: FunctionId) -> u64 {
    u64::from(id.0) + 1
}

impl<'m> Interpreter<'m> {
    /// Lays out the module's variables. The thread starts as the only one of its grid, and each run
    /// may take ten million steps.
    pub fn new(module: &'m Module) -> Self {
        let mut memory = Memory::default();
        let mut globals = vec![0; module.globals.len()];
        let is_dynamic = |index: usize| {
            let global = &module.globals[index];
            global.space == Space::Shared && global.size == 0
        };
        for (index, global) in module.globals.iter().enumerate().filter(|&(index, _)| !is_dynamic(index)) {
            globals[index] = memory.allocate(global.space, vec![0; global.size as usize], global.align);
        }
        // Last in its space, so that it can grow.
        let dynamic_shared = memory.allocate(Space::Shared, Vec::new(), 1024);
        (0..globals.len())
            .filter(|&index| is_dynamic(index))
            .for_each(|index| globals[index] = dynamic_shared);

        let mut interpreter = Interpreter {
            module,
            memory,
            globals,
            dynamic_shared,
            builtins: [0; Builtin::ALL.len()],
            step_limit: 10_000_000,
            steps: 0,
            depth: 0,
        };
        interpreter.initialise_globals();
        use Builtin::*;
        for count in [BlockDimX, BlockDimY, BlockDimZ, GridDimX, GridDimY, GridDimZ, ProcessorCount] {
            interpreter.set_builtin(count, 1);
        }
        interpreter
    }

    fn initialise_globals(&mut self) {
        for (global, &address) in self.module.globals.iter().zip(&self.globals) {
            let mut contents = global.init.clone();
            contents.resize(global.size as usize, 0);
            for relocation in &global.relocations {
                let target = match relocation.target {
                    Symbol::Function(id) => function_address(id),
                    Symbol::Global(id) => self.global_address(id),
                };
                let slot = &mut contents[relocation.offset as usize..][..8];
                memory::encode(slot, target.wrapping_add_signed(relocation.addend));
            }
            self.memory.replace(global.space, address, contents);
        }
    }

    /// Setting `DynamicSharedBytes` also gives that much zeroed dynamic shared memory.
    pub fn set_builtin(&mut self, builtin: Builtin, value: u64) {
        self.builtins[builtin as usize] = value;
        if builtin == Builtin::DynamicSharedBytes {
            self.memory.replace(Space::Shared, self.dynamic_shared, vec![0; value as usize]);
        }
    }

    /// Limits how many statements and block exits each run may execute.
    pub fn set_step_limit(&mut self, steps: u64) {
        self.step_limit = steps;
    }

    /// Copies `contents` into new global memory and returns its address.
    pub fn allocate(&mut self, contents: &[u8]) -> u64 {
        self.memory.allocate(Space::Global, contents.to_vec(), 1)
    }

    /// The memory at a generic address.
    pub fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], Fault> {
        self.memory.bytes(Space::Generic, address, len)
    }

    /// A variable's generic address.
    pub fn global_address(&self, id: GlobalId) -> u64 {
        memory::to_generic(self.module.globals[id.index()].space, self.globals[id.index()])
    }

    /// Runs a function and returns its results, or none if it ended the thread.
    pub fn call(&mut self, function: FunctionId, args: &[u64]) -> Result<Vec<u64>, Fault> {
        self.steps = 0;
        match self.run_function(function, args) {
            Ok(results) => Ok(results.into_vec()),
            Err(Stop::Ended) => Ok(Vec::new()),
            Err(Stop::Fault(fault)) => Err(fault),
        }
    }

    /// Runs one thread of a kernel, with `params` as the contents of the parameter space.
    pub fn run_kernel(&mut self, kernel: FunctionId, params: &[u8]) -> Result<(), Fault> {
        self.memory.replace(Space::Param, 0, params.to_vec());
        self.call(kernel, &[]).map(drop)
    }

    fn run_function(&mut self, id: FunctionId, args: &[u64]) -> Result<Bits, Stop> {
        let function = &self.module.functions[id.index()];
        if args.len() != function.params.len() {
            return Err(Fault::ArgumentCount { expected: function.params.len(), given: args.len() }.into());
        }
        if self.depth == MAX_CALL_DEPTH {
            return Err(Fault::CallDepth.into());
        }
        let stack = vec![0; function.frame_size as usize];
        let mut frame = Frame {
            function,
            values: vec![0; function.value_types.len()],
            vars: vec![0; function.var_types.len()],
            address: self.memory.allocate(Space::Local, stack, function.frame_align),
        };
        frame.write(&function.params, args);
        self.depth += 1;
        let outcome = self.run_block(&mut frame, &function.body);
        self.depth -= 1;
        self.memory.free(Space::Local, frame.address)?;
        Ok(outcome?.1)
    }

    fn step(&mut self) -> Result<(), Fault> {
        self.steps += 1;
        if self.steps > self.step_limit { Err(Fault::StepLimit) } else { Ok(()) }
    }

    fn run_block(&mut self, frame: &mut Frame, block: &Block) -> Result<(Target, Bits), Stop> {
        for stmt in &block.stmts {
            self.step()?;
            let (target, bits) = match stmt {
                Stmt::Inst(inst) => {
                    self.run_inst(frame, inst)?;
                    continue;
                }
                Stmt::If(it) if frame.values[it.condition.index()] != 0 => self.run_block(frame, &it.then)?,
                Stmt::If(it) => self.run_block(frame, &it.otherwise)?,
                Stmt::Scope(it) => self.run_block(frame, &it.body)?,
                Stmt::Loop(it) => {
                    let mut next = (Target::Again(it.label), frame.read(&it.inits));
                    while next.0 == Target::Again(it.label) {
                        frame.write(&it.params, &next.1);
                        next = self.run_block(frame, &it.body)?;
                    }
                    next
                }
            };
            if Some(target) != stmt.label().map(Target::After) {
                return Ok((target, bits));
            }
            frame.write(stmt.results(), &bits);
        }
        self.step()?;
        let target = match block.exit {
            Exit::Break(label, _) => Target::After(label),
            Exit::Continue(label, _) => Target::Again(label),
            Exit::Return(_) => Target::Caller,
            Exit::Unreachable => return Err(Fault::Unreachable.into()),
        };
        Ok((target, frame.read(block.exit.args())))
    }
}
