//! Writes LLVM IR as text.
//!
//! There are no phi nodes: merges go through [`Slot`]s, which LLVM promotes. A kernel that waits at
//! a barrier leaves its code and comes back later, so a value used across that point travels
//! through the group's context; [`Writer::cross_suspension`] arranges that behind the scenes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write as _};

use anywarp_ir::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use super::abi::Isa;

/// A scalar (`lanes == 0`) or a vector. f16 and bf16 are held as i16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub element: Type,
    pub lanes: u32,
}

impl Ty {
    pub fn new(element: Type, lanes: u32) -> Ty {
        Ty { element: if element.bits() == 16 { Type::I16 } else { element }, lanes }
    }

    pub fn scalar(element: Type) -> Ty {
        Ty::new(element, 0)
    }

    /// The same number of lanes of another type.
    pub fn of(self, element: Type) -> Ty {
        Ty::new(element, self.lanes)
    }

    pub fn bytes(self) -> u32 {
        (self.element.bits() * self.lanes.max(1)).div_ceil(8)
    }

    /// The type as intrinsics' names spell it.
    pub fn suffix(self) -> String {
        let element = format!("{}{}", if self.element.is_float() { 'f' } else { 'i' }, self.element.bits());
        if self.lanes == 0 { element } else { format!("v{}{element}", self.lanes) }
    }

    pub fn constant(self, bits: u64) -> Val {
        Val { ty: self, name: Name::Bits(self.element, self.lanes > 0, self.element.truncate(bits)) }
    }

    pub fn int(self, value: i64) -> Val {
        self.constant(value as u64)
    }

    pub fn float(self, value: f64) -> Val {
        self.constant(anywarp_ir::eval::from_f64(self.element, value))
    }
}

pub const BOOL: Ty = Ty { element: Type::Bool, lanes: 0 };
pub const I32: Ty = Ty { element: Type::I32, lanes: 0 };
pub const I64: Ty = Ty { element: Type::I64, lanes: 0 };

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.lanes, self.element) {
            (0, Type::F32) => f.write_str("float"),
            (0, Type::F64) => f.write_str("double"),
            (0, int) => write!(f, "i{}", int.bits()),
            (lanes, element) => write!(f, "<{lanes} x {}>", Ty::scalar(element)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Register(u32),
    /// A constant, and whether it is repeated over a vector.
    Bits(Type, bool, u64),
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Name::Register(id) => write!(f, "%v{id}"),
            Name::Bits(_, true, 0) => f.write_str("zeroinitializer"),
            Name::Bits(ty, true, bits) => write!(f, "splat ({})", Ty::scalar(ty).constant(bits)),
            Name::Bits(Type::F32, _, bits) => write!(f, "bitcast (i32 {} to float)", bits as i32),
            Name::Bits(Type::F64, _, bits) => write!(f, "0x{bits:016X}"),
            Name::Bits(Type::Bool, _, bits) => write!(f, "{}", bits != 0),
            Name::Bits(ty, _, bits) => write!(f, "{}", ty.sign_extend(bits)),
        }
    }
}

/// An operand. It prints with its type; `name` prints without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Val {
    pub ty: Ty,
    pub name: Name,
}

impl Val {
    pub fn bits(self) -> Option<u64> {
        match self.name {
            Name::Bits(.., bits) => Some(bits),
            Name::Register(_) => None,
        }
    }

    pub fn is_vector(self) -> bool {
        self.ty.lanes > 0
    }
}

impl Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

/// A basic block.
#[derive(Clone, Copy)]
pub struct Mark(u32);

impl Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "label %b{}", self.0)
    }
}

/// A mutable location, on the stack or in the group's context. It prints as a pointer.
#[derive(Clone, Copy)]
pub struct Slot {
    pub ty: Ty,
    id: u32,
}

impl Slot {
    fn align(self) -> u32 {
        self.ty.bytes().next_power_of_two().min(64)
    }
}

impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ptr %s{}", self.id)
    }
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        _ = write!(text, "{}{item}", if index > 0 { ", " } else { "" });
    }
    text
}

/// The text of a module, and what its functions share.
pub struct Unit {
    pub isa: Isa,
    text: RefCell<String>,
    declarations: RefCell<BTreeSet<String>>,
    helpers: RefCell<FxHashSet<String>>,
    data: RefCell<FxHashMap<Vec<u8>, usize>>,
}

impl Unit {
    pub fn new(isa: Isa) -> Self {
        let (text, declarations, helpers, data) = Default::default();
        Unit { isa, text, declarations, helpers, data }
    }

    pub fn append(&self, text: impl Display) {
        _ = writeln!(self.text.borrow_mut(), "{text}");
    }

    pub fn declare(&self, declaration: String) {
        self.declarations.borrow_mut().insert(declaration);
    }

    /// Whether `name` is asked for the first time.
    pub fn claim(&self, name: &str) -> bool {
        !self.helpers.borrow().contains(name) && self.helpers.borrow_mut().insert(name.to_owned())
    }

    /// A pointer to constant bytes, followed by a zero.
    pub fn data(&self, bytes: &[u8]) -> String {
        let mut data = self.data.borrow_mut();
        let next = data.len();
        let id = *data.entry(bytes.to_vec()).or_insert_with(|| {
            let mut text = format!("@data{next} = private constant [{} x i8] c\"", bytes.len() + 1);
            bytes.iter().for_each(|byte| _ = write!(text, "\\{byte:02X}"));
            self.append(text + "\\00\"");
            next
        });
        format!("ptr @data{id}")
    }

    pub fn finish(self) -> String {
        let mut text = self.text.into_inner();
        self.declarations.into_inner().iter().for_each(|line| _ = writeln!(text, "declare {line}"));
        text + "!0 = !{}\n!1 = !{!\"branch_weights\", i32 2000, i32 1}\n"
    }
}

struct Register {
    ty: Ty,
    /// How many suspension points precede the definition. `None` for what each resumption computes anew.
    epoch: Option<u32>,
    line: usize,
    home: Option<Slot>,
}

/// The body of one function.
pub struct Writer<'u> {
    pub unit: &'u Unit,
    lines: RefCell<Vec<String>>,
    registers: RefCell<Vec<Register>>,
    params: RefCell<Vec<Val>>,
    next_id: Cell<u32>,
    epoch: Cell<Option<u32>>,
    /// The line that defines `%context`, and the bytes of it that are taken.
    context: Cell<(usize, u32)>,
}

impl<'u> Writer<'u> {
    pub fn new(unit: &'u Unit) -> Self {
        let (registers, params, next_id, epoch, context) = Default::default();
        Writer {
            unit,
            lines: RefCell::new(vec!["entry:".to_owned()]),
            registers,
            params,
            next_id,
            epoch,
            context,
        }
    }

    pub fn param(&self, ty: Ty) -> Val {
        let param = self.register(ty);
        self.params.borrow_mut().push(param);
        param
    }

    /// Adds the function to the unit. `leading` holds any pointer parameters, each with its comma.
    pub fn finish(self, result: &str, name: &str, leading: &str, attributes: &str) {
        let (params, body) = (join(self.params.into_inner()), self.lines.into_inner().join("\n"));
        self.unit.append(format_args!(
            "define internal {result} @{name}({leading}{params}) nounwind {attributes} \
             \"probe-stack\"=\"inline-asm\" {{\n{body}\n}}"
        ));
    }

    fn register(&self, ty: Ty) -> Val {
        let mut registers = self.registers.borrow_mut();
        registers.push(Register { ty, epoch: self.epoch.get(), line: self.lines.borrow().len(), home: None });
        Val { ty, name: Name::Register(registers.len() as u32 - 1) }
    }

    fn next_id(&self) -> u32 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub fn line(&self, text: impl Display) {
        let text = self.with_reloads(text.to_string());
        self.lines.borrow_mut().push(text);
    }

    pub fn def(&self, ty: Ty, text: impl Display) -> Val {
        let text = self.with_reloads(text.to_string());
        let value = self.register(ty);
        self.lines.borrow_mut().push(format!("{} = {text}", value.name));
        value
    }

    /// Defines a pointer or an aggregate, which must be used before the next suspension point.
    pub fn temporary(&self, text: impl Display) -> String {
        let name = format!("%t{}", self.next_id());
        self.line(format_args!("{name} = {text}"));
        name
    }

    pub fn mark(&self) -> Mark {
        Mark(self.next_id())
    }

    pub fn enter(&self, mark: Mark) {
        self.line(format_args!("b{}:", mark.0));
    }

    pub fn jump(&self, mark: Mark) {
        self.line(format_args!("br {mark}"));
    }

    pub fn branch(&self, condition: Val, then: Mark, otherwise: Mark) {
        self.line(format_args!("br {condition}, {then}, {otherwise}"));
    }

    /// Goes on where `condition` holds, and else to `otherwise`.
    pub fn proceed_if(&self, condition: Val, otherwise: Mark) {
        let next = self.mark();
        self.branch(condition, next, otherwise);
        self.enter(next);
    }

    fn append_to_line(&self, line: usize, text: impl Display) {
        _ = write!(self.lines.borrow_mut()[line], "\n{text}");
    }

    pub fn slot(&self, ty: Ty) -> Slot {
        let slot = Slot { ty, id: self.next_id() };
        self.append_to_line(0, format_args!("%s{} = alloca {ty}, align 64", slot.id));
        slot
    }

    /// A slot that keeps its value while the group is suspended.
    pub fn context_slot(&self, ty: Ty) -> Slot {
        let slot = Slot { ty, id: self.next_id() };
        let (line, taken) = self.context.get();
        let offset = taken.next_multiple_of(slot.align());
        self.context.set((line, offset + ty.bytes()));
        self.append_to_line(
            line,
            format_args!("%s{} = getelementptr inbounds i8, ptr %context, i64 {offset}", slot.id),
        );
        slot
    }

    pub fn get(&self, slot: Slot) -> Val {
        self.def(slot.ty, format_args!("load {}, {slot}, align {}", slot.ty, slot.align()))
    }

    pub fn set(&self, slot: Slot, value: Val) {
        self.line(format_args!("store {value}, {slot}, align {}", slot.align()));
    }

    /// Reads a slot that stays as it is for as long as the value is used.
    pub fn get_unchanging(&self, slot: Slot) -> Val {
        let value = self.get(slot);
        self.registers.borrow_mut().last_mut().into_iter().for_each(|register| register.home = Some(slot));
        value
    }

    pub fn open_context(&self, pointer: impl Display) {
        self.line(format_args!("%context = {pointer}"));
        self.context.set((self.lines.borrow().len() - 1, 0));
    }

    /// Sets whole cache lines of the context aside, and gives their offset.
    pub fn reserve_context(&self, bytes: u32) -> u32 {
        let (line, taken) = self.context.get();
        let offset = if bytes > 0 { self.context_bytes() } else { taken };
        self.context.set((line, offset + bytes));
        offset
    }

    pub fn context_bytes(&self) -> u32 {
        self.context.get().1.next_multiple_of(64)
    }

    /// Notes that control may have left the function since the values so far were defined. Those
    /// defined before the first call are exempt.
    pub fn cross_suspension(&self) {
        self.epoch.set(Some(self.epoch.get().map_or(0, |epoch| epoch + 1)));
    }

    fn with_reloads(&self, text: String) -> String {
        let Some(now @ 1..) = self.epoch.get() else { return text };
        let mut pieces = text.split("%v");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (digits, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            let id: u32 = digits.parse().expect("only registers are named %v");
            let is_stale = self.registers.borrow()[id as usize].epoch.is_some_and(|epoch| epoch != now);
            let name = if is_stale { self.get(self.home(id)).name } else { Name::Register(id) };
            _ = write!(result, "{name}{rest}");
        }
        result
    }

    fn home(&self, id: u32) -> Slot {
        let register = &mut self.registers.borrow_mut()[id as usize];
        *register.home.get_or_insert_with(|| {
            let slot = self.context_slot(register.ty);
            self.append_to_line(
                register.line,
                format_args!("store {} %v{id}, {slot}, align {}", slot.ty, slot.align()),
            );
            slot
        })
    }
}
