//! Where a function's registers, parameters and variables live.

use std::cell::{OnceCell, RefCell};

use anywarp_ir::{Builder, Expr, GlobalId, Op, Space, Type, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::MAX_WINDOW_BYTES;
use super::register_types::float_registers;
use super::symbols::Symbols;
use super::syntax::{Body, Instruction, Local, Name, Operand, Storage, Variable};
use crate::{ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Register,
    /// A `.param` variable whose address is not taken, with an IR variable for each word.
    Words,
    /// At this offset in the frame.
    Frame(u32),
    /// At this offset in the kernel's arguments.
    Argument(u32),
    Module(GlobalId, Space),
}

/// The type and number of the scalars in which a parameter is passed.
///
/// They depend on size and alignment alone, so a prototype and the functions that it calls agree.
pub fn words(variable: &Variable) -> (Type, u32) {
    if variable.storage == Storage::Register {
        let is_wide = variable.ty.ir().bits() == 64;
        return (if is_wide { Type::I64 } else { Type::I32 }, variable.components);
    }
    let ty = if variable.align >= 8 && variable.size.is_multiple_of(8) { Type::I64 } else { Type::I32 };
    (ty, variable.size.div_ceil(ty.bytes().into()) as u32)
}

pub fn word_types(variables: &[Variable]) -> Vec<Type> {
    variables.iter().map(words).flat_map(|(ty, count)| (0..count).map(move |_| ty)).collect()
}

pub struct Locals<'a> {
    b: &'a Builder,
    pub body: &'a Body<'a>,
    pub in_kernel: bool,
    homes: Vec<Home>,
    floats: FxHashSet<Local>,
    /// By component or word, made on first use.
    vars: RefCell<FxHashMap<(Local, u32), Var>>,
    carry: OnceCell<Var>,
}

impl<'a> Locals<'a> {
    pub fn new(b: &'a Builder, body: &'a Body<'a>, symbols: &Symbols) -> Result<Self> {
        let kernel = b.with_function(|function| function.kernel.clone());
        let arguments = kernel.iter().flat_map(|kernel| &kernel.params);
        let mut homes: Vec<Home> = arguments.map(|param| Home::Argument(param.offset)).collect();
        let mut escaping = FxHashSet::default();
        body.instructions().for_each(|instruction| find_escaping(body, instruction, &mut escaping));
        for (variable, declaration) in body.locals.iter().zip(0..).skip(homes.len()) {
            homes.push(match variable.storage {
                Storage::Register => Home::Register,
                Storage::Memory(Space::Param) if !escaping.contains(&declaration) => Home::Words,
                Storage::Memory(Space::Param | Space::Local) => reserve_frame(b, variable, symbols)?,
                Storage::Memory(space) => Home::Module(symbols.hoist(variable)?, space),
            });
        }
        let (in_kernel, floats) = (kernel.is_some(), float_registers(body));
        Ok(Locals { b, body, in_kernel, homes, floats, vars: RefCell::default(), carry: OnceCell::new() })
    }

    pub fn home(&self, local: Local) -> Home {
        self.homes[local.declaration as usize]
    }

    pub fn variable(&self, local: Local) -> &'a Variable<'a> {
        &self.body.locals[local.declaration as usize]
    }

    /// The type of the IR variables behind a register or [`Home::Words`].
    pub fn var_type(&self, local: Local) -> Type {
        let variable = self.variable(local);
        match variable.ty.ir() {
            _ if variable.storage != Storage::Register => words(variable).0,
            Type::I32 if self.floats.contains(&local) => Type::F32,
            Type::I64 if self.floats.contains(&local) => Type::F64,
            Type::F16 | Type::BF16 => Type::I16,
            ty => ty,
        }
    }

    pub fn var(&self, local: Local, index: u32) -> Var {
        let new_var = || self.b.with_function(|function| function.new_var(self.var_type(local)));
        *self.vars.borrow_mut().entry((local, index)).or_insert_with(new_var)
    }

    /// The flag that extended-precision arithmetic passes along.
    pub fn carry(&self) -> Var {
        *self.carry.get_or_init(|| self.b.with_function(|function| function.new_var(Type::Bool)))
    }

    pub fn frame_address(&self, offset: u32) -> Expr<'a> {
        self.b.op(Op::FrameAddress, &[], Type::I64) + i64::from(offset)
    }

    /// Reads an integer from a [`Home::Words`], or a `.param` variable in the frame.
    pub fn read_bytes(&self, local: Local, offset: u32, ty: Type) -> Expr<'a> {
        if let Home::Frame(base) = self.home(local) {
            return self.b.load(Space::Local, self.frame_address(base + offset), ty);
        }
        let parts = self.overlaps(local, offset, ty).map(|overlap| {
            let word = self.b.get(overlap.var);
            shift_up(shift_down(word, overlap.in_word).cast_u(ty), overlap.in_value)
        });
        parts.reduce(|low, high| low | high).expect("a value has at least one byte")
    }

    pub fn write_bytes(&self, local: Local, offset: u32, value: Expr<'a>) {
        if let Home::Frame(base) = self.home(local) {
            return self.b.store(Space::Local, self.frame_address(base + offset), value);
        }
        let word_type = self.var_type(local);
        for overlap in self.overlaps(local, offset, value.ty()) {
            let mut word = shift_up(shift_down(value, overlap.in_value).cast_u(word_type), overlap.in_word);
            if overlap.length < word_type.bytes() {
                let replaced = ((1u64 << (8 * overlap.length)) - 1) << (8 * overlap.in_word);
                word = word | (self.b.get(overlap.var) & !replaced as i64);
            }
            self.b.set(overlap.var, word);
        }
    }

    /// The words that a value of type `ty` at `offset` touches.
    fn overlaps(&self, local: Local, offset: u32, ty: Type) -> impl Iterator<Item = Overlap> {
        let (width, end) = (self.var_type(local).bytes(), offset + ty.bytes());
        (offset / width..end.div_ceil(width)).map(move |word| {
            let start = offset.max(word * width);
            let length = end.min((word + 1) * width) - start;
            Overlap { var: self.var(local, word), in_word: start % width, in_value: start - offset, length }
        })
    }

    /// Reads a register or `.param` variable as the words in which `formal` is passed.
    pub fn read_words(&self, local: Local, formal: &Variable) -> Vec<Expr<'a>> {
        let (ty, count) = words(formal);
        let read = |index| match self.home(local) {
            Home::Register => self.b.get(self.var(local, index)).to_bits().cast_u(ty),
            _ => self.read_bytes(local, index * ty.bytes(), ty),
        };
        (0..count).map(read).collect()
    }

    pub fn write_words(&self, local: Local, words: impl Iterator<Item = Expr<'a>>) {
        for (word, index) in words.zip(0..) {
            if self.home(local) != Home::Register {
                self.write_bytes(local, index * word.ty().bytes(), word);
                continue;
            }
            let ty = self.var_type(local);
            let value = if ty == Type::Bool { word.ne(0) } else { word.cast_u(ty.as_int()).bitcast(ty) };
            self.b.set(self.var(local, index), value);
        }
    }
}

/// The bytes that a word and a value have in common.
struct Overlap {
    var: Var,
    in_word: u32,
    in_value: u32,
    length: u32,
}

fn shift_down(value: Expr<'_>, bytes: u32) -> Expr<'_> {
    if bytes == 0 { value } else { value >> i64::from(8 * bytes) }
}

fn shift_up(value: Expr<'_>, bytes: u32) -> Expr<'_> {
    if bytes == 0 { value } else { value << i64::from(8 * bytes) }
}

fn reserve_frame(b: &Builder, variable: &Variable, symbols: &Symbols) -> Result<Home> {
    // A parameter is copied in whole words of either width.
    let unit = if variable.storage == Storage::Memory(Space::Param) { 8 } else { 1 };
    let (size, align) = ((variable.size as u32).next_multiple_of(unit), variable.align.max(unit));
    let offset = b.with_function(|function| function.reserve_frame(size, align));
    if u64::from(offset + size) > MAX_WINDOW_BYTES {
        let message = format!("local variables exceed the limit of {MAX_WINDOW_BYTES} bytes");
        return Err(symbols.error(ErrorKind::TooLarge, variable.line.into(), message));
    }
    Ok(Home::Frame(offset))
}

/// Collects the `.param` declarations that `instruction` uses other than by loading, storing or passing.
fn find_escaping(body: &Body, instruction: &Instruction, escaping: &mut FxHashSet<u32>) {
    for operand in &instruction.operands {
        let operands = match operand {
            Operand::Address(_) if matches!(instruction.opcode, "ld" | "st") => continue,
            Operand::Address(inner) | Operand::Vector(inner) => inner,
            _ => std::slice::from_ref(operand),
        };
        for operand in operands {
            if let Operand::Name(Name { local: Some(local), .. })
            | Operand::Element(Name { local: Some(local), .. }, _) = operand
                && body.locals[local.declaration as usize].storage == Storage::Memory(Space::Param)
            {
                escaping.insert(local.declaration);
            }
        }
    }
}
