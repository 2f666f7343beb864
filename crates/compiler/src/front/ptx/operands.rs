//! Reads and writes an instruction's operands.

use std::borrow::Cow;

use anywarp_ir::{Expr, Op, Space, Type, Var};

use super::context::Context;
use super::locals::Home;
use super::special_registers;
use super::symbols::Entity;
use super::syntax::{Local, Name, Operand, Storage, Variable};
use super::types::PtxType;
use crate::Result;

const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];
const COLORS: [&str; 4] = ["r", "g", "b", "a"];

/// Joins integers or floats into one integer, the first in the lowest bits.
pub fn pack<'a>(parts: &[Expr<'a>], ty: Type) -> Expr<'a> {
    let placed = parts.iter().zip(0..).map(|(part, index)| {
        let bits = part.to_bits().cast_u(ty);
        if index == 0 { bits } else { bits << i64::from(index * part.ty().bits()) }
    });
    placed.reduce(|low, high| low | high).expect("there is a part")
}

/// Splits a value into parts of type `ty`, the lowest bits first.
pub fn unpack(whole: Expr<'_>, ty: Type) -> Vec<Expr<'_>> {
    let bits = whole.to_bits();
    let part = |index| if index == 0 { bits } else { bits >> i64::from(index * ty.bits()) };
    (0..bits.ty().bits() / ty.bits()).map(|index| part(index).cast_u(ty.as_int()).bitcast(ty)).collect()
}

/// Splits `d|p` into its destinations.
pub fn split_pair<'a>(operand: &'a Operand<'a>) -> (&'a Operand<'a>, Option<&'a Operand<'a>>) {
    if let Operand::Pair(pair) = operand { (&pair[0], Some(&pair[1])) } else { (operand, None) }
}

/// The value of an operand that is an integer constant.
pub fn immediate(operand: &Operand) -> Option<i64> {
    if let Operand::Literal(literal) = operand { literal.integer() } else { None }
}

impl<'a> Context<'a> {
    /// Reads the operand's bits as `ty`. A wider register gives its low bits.
    pub fn read(&self, operand: &Operand, ty: Type) -> Result<Expr<'a>> {
        match operand {
            Operand::Literal(literal) => match literal.bits(ty) {
                Some(bits) => Ok(self.b.bits(ty, bits)),
                None => Err(self.malformed("expected an integer, found a float")),
            },
            Operand::Name(name) => self.read_name(name, ty),
            Operand::Not(name) if ty == Type::Bool => Ok(!self.read_name(name, ty)?),
            Operand::Element(name, index) => self.narrow(name, self.element_address(name, *index)?.1, ty),
            // Inline assembly often writes one register as a vector of one.
            Operand::Vector(elements) if elements.len() == 1 => self.read(&elements[0], ty),
            _ => Err(self.malformed("expected a register or a constant")),
        }
    }

    pub fn read_each<const N: usize>(&self, operands: [&Operand; N], ty: Type) -> Result<[Expr<'a>; N]> {
        let mut values = [None; N];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = Some(self.read(operand, ty)?);
        }
        Ok(values.map(|value| value.expect("every operand was read")))
    }

    /// Writes a value's bits. A wider register is filled with zeros.
    pub fn write(&self, operand: &Operand, value: Expr<'a>) -> Result<()> {
        self.write_extended(operand, value, false)
    }

    pub fn write_extended(&self, operand: &Operand, value: Expr<'a>, is_signed: bool) -> Result<()> {
        let name = match operand {
            Operand::Sink => return Ok(()),
            Operand::Vector(elements) if elements.len() == 1 => {
                return self.write_extended(&elements[0], value, is_signed);
            }
            Operand::Name(name) if name.offset == 0 => name,
            _ => return Err(self.malformed("expected a register to write")),
        };
        let Some((var, ty)) = self.register(name)? else {
            return Err(self.malformed(format_args!("`{}` is not a declared register", name.text)));
        };
        self.check_fit(name, ty, value.ty())?;
        let value = match is_signed {
            _ if ty.bits() == value.ty().bits() => value,
            true => value.to_bits().cast(ty.as_int()),
            false => value.to_bits().cast_u(ty.as_int()),
        };
        self.b.set(var, value.bitcast(ty));
        Ok(())
    }

    /// The elements of `{a, b}` or of a vector register. Any other operand is its own only element.
    pub fn elements(&self, operand: &'a Operand<'a>) -> Cow<'a, [Operand<'a>]> {
        let components = |name: &Name| match name.local {
            _ if !name.suffix.is_empty() => 1,
            Some(local) if self.locals.home(local) == Home::Register => {
                self.locals.variable(local).components
            }
            None if special_registers::is_vector(name.text) => 4,
            _ => 1,
        };
        match operand {
            Operand::Vector(elements) => Cow::Borrowed(elements),
            Operand::Name(name) if matches!(components(name), 2 | 4) => {
                let suffixes = COMPONENTS.iter().take(components(name) as usize);
                suffixes.map(|suffix| Operand::Name(Name { suffix, ..*name })).collect()
            }
            _ => Cow::Borrowed(std::slice::from_ref(operand)),
        }
    }

    /// The elements, of which there must be `count`.
    pub fn vector(&self, operand: &'a Operand<'a>, count: usize) -> Result<Cow<'a, [Operand<'a>]>> {
        let elements = self.elements(operand);
        if elements.len() != count {
            return Err(self.malformed(format_args!("expected {count} elements, found {}", elements.len())));
        }
        Ok(elements)
    }

    pub fn read_vector(&self, operand: &'a Operand<'a>, ty: Type, count: usize) -> Result<Vec<Expr<'a>>> {
        self.vector(operand, count)?.iter().map(|element| self.read(element, ty)).collect()
    }

    pub fn write_vector(&self, operand: &'a Operand<'a>, values: &[Expr<'a>]) -> Result<()> {
        let elements = self.vector(operand, values.len())?;
        elements.iter().zip(values).try_for_each(|(element, &value)| self.write(element, value))
    }

    /// Lowers `op d, a, ...` with `N` sources of type `ty`, once for each half of a packed type.
    pub fn elementwise<const N: usize>(
        &self,
        ty: PtxType,
        op: impl Fn([Expr<'a>; N]) -> Expr<'a>,
    ) -> Result<()> {
        let Some((result, sources)) = self.instruction.operands.split_first().filter(|it| it.1.len() == N)
        else {
            return Err(self.malformed(format_args!("expected {} operands", N + 1)));
        };
        let sources = self.read_each(std::array::from_fn(|index| &sources[index]), ty.ir())?;
        if !ty.is_packed() {
            return self.write(result, op(sources));
        }
        let halves = sources.map(|source| unpack(source, ty.element()));
        let results = [0, 1].map(|half| op(halves.each_ref().map(|halves| halves[half])));
        self.write(result, pack(&results, ty.ir()))
    }

    /// The type in which to move bits of type `ty` to or from `operand` without a cast.
    pub fn carrier(&self, operand: &Operand, ty: PtxType) -> Type {
        match operand {
            Operand::Name(Name { local: Some(local), .. })
                if ty.is_untyped() && self.locals.var_type(*local).as_int() == ty.ir() =>
            {
                self.locals.var_type(*local)
            }
            _ => ty.ir(),
        }
    }

    pub fn is_predicate(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Name(name) | Operand::Not(name) => {
                name.local.is_some_and(|it| self.locals.var_type(it) == Type::Bool)
            }
            _ => false,
        }
    }

    /// Takes the state space. Without one, addresses are generic.
    pub fn take_space(&self) -> Space {
        let space = self.take_map(|modifier| match modifier {
            // A cluster is one block.
            "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "param::entry" | "param::func" => Some(Space::Param),
            _ => Space::from_name(modifier),
        });
        space.unwrap_or(Space::Generic)
    }

    /// Evaluates `[address]` in `space`. A variable's name makes a generic access specific.
    pub fn address(&self, operand: &Operand, space: Space) -> Result<(Space, Expr<'a>)> {
        let inner = match operand {
            Operand::Address(inner) if inner.len() == 1 => &inner[0],
            Operand::Element(..) => operand,
            _ => return Err(self.malformed("expected an address in brackets")),
        };
        self.pointer(inner, space)
    }

    /// Like [`Self::address`], for an operand without brackets.
    pub fn pointer(&self, operand: &Operand, space: Space) -> Result<(Space, Expr<'a>)> {
        let (home, address) = match operand {
            Operand::Element(name, index) => self.element_address(name, *index)?,
            Operand::Name(name) => match self.register(name)? {
                Some((var, ty)) if ty.bits() >= 16 => {
                    let address = offset_by(self.b.get(var).to_bits().cast_u(Type::I64), name.offset);
                    // A device function's parameters are in its frame once their address is taken.
                    let in_frame = space == Space::Param && !self.locals.in_kernel;
                    return Ok((if in_frame { Space::Local } else { space }, address));
                }
                _ => self.variable_address(name).map(|(_, home, address)| (home, address))?,
            },
            _ => return Ok((space, self.read(operand, Type::I64)?)),
        };
        if space != home && space != Space::Generic && (space, home) != (Space::Param, Space::Local) {
            return Err(self.malformed(format_args!("the variable is in `.{home}`, not in `.{space}`")));
        }
        Ok((home, address))
    }

    fn read_name(&self, name: &Name, ty: Type) -> Result<Expr<'a>> {
        let value = if let Some((var, _)) = self.register(name)? {
            offset_by(self.b.get(var), name.offset)
        } else if name.local.is_some() {
            self.variable_address(name)?.2
        } else {
            match self.symbols.find(name.text) {
                Some(Entity::Function(function)) => {
                    let id = self.symbols.function_pointer(function, self.instruction.position)?;
                    offset_by(self.b.op(Op::FunctionAddress(id), &[], Type::I64), name.offset)
                }
                None if name.text.starts_with('%') => {
                    offset_by(special_registers::read(self, name)?, name.offset)
                }
                _ => self.variable_address(name)?.2,
            }
        };
        self.narrow(name, value, ty)
    }

    fn narrow(&self, name: &Name, value: Expr<'a>, ty: Type) -> Result<Expr<'a>> {
        self.check_fit(name, value.ty(), ty)?;
        let is_wider = value.ty().bits() > ty.bits();
        Ok(if is_wider { value.to_bits().cast_u(ty.as_int()) } else { value }.bitcast(ty))
    }

    fn check_fit(&self, name: &Name, register: Type, value: Type) -> Result<()> {
        if register.bits() < value.bits() || (register == Type::Bool) != (value == Type::Bool) {
            return Err(self.malformed(format_args!("`{}` cannot hold a value of type {value}", name.text)));
        }
        Ok(())
    }

    /// The IR variable that `name` stands for, if it is a register.
    fn register(&self, name: &Name) -> Result<Option<(Var, Type)>> {
        let Some(local) = name.local.filter(|&local| self.locals.home(local) == Home::Register) else {
            return Ok(None);
        };
        let ty = self.locals.var_type(local);
        let component = match (self.locals.variable(local).components as usize, name.suffix) {
            _ if name.offset != 0 && ty == Type::Bool => None,
            (1, suffix) => suffix.is_empty().then_some(0),
            (count, suffix) => {
                (0..count.min(4)).find(|&index| [COMPONENTS[index], COLORS[index]].contains(&suffix))
            }
        };
        match component {
            Some(component) => Ok(Some((self.locals.var(local, component as u32), ty))),
            None => Err(self.malformed(format_args!("`{}` does not name one scalar", name.text))),
        }
    }

    fn element_address(&self, name: &Name, index: i64) -> Result<(Space, Expr<'a>)> {
        let (variable, space, address) = self.variable_address(name)?;
        let stride = variable.components * variable.ty.ir().bytes();
        Ok((space, offset_by(address, index.wrapping_mul(stride.into()))))
    }

    /// A variable, and the address in its own space that `name` and its offset stand for.
    fn variable_address(&self, name: &Name) -> Result<(&'a Variable<'a>, Space, Expr<'a>)> {
        let (variable, home) = match (name.local, self.symbols.find(name.text)) {
            (Some(local), _) => (self.locals.variable(local), self.locals.home(local)),
            (
                None,
                Some(Entity::Variable(variable @ Variable { storage: Storage::Memory(space), .. }, id)),
            ) => (variable, Home::Module(id, *space)),
            (None, Some(Entity::Function(_))) => return Err(self.malformed("a function is not a variable")),
            _ => return Err(self.symbols.undefined(name.text, self.instruction.position)),
        };
        let (space, base) = match home {
            Home::Frame(offset) if name.suffix.is_empty() => {
                (Space::Local, self.locals.frame_address(offset))
            }
            Home::Argument(offset) if name.suffix.is_empty() => {
                let address = self.b.int(Type::I64, name.offset.wrapping_add(offset.into()));
                return Ok((variable, Space::Param, address));
            }
            Home::Module(id, space) if name.suffix.is_empty() => {
                (space, self.b.op(Op::GlobalAddress(id), &[], Type::I64))
            }
            _ => return Err(self.malformed(format_args!("`{}` has no address", name.text))),
        };
        Ok((variable, space, offset_by(base, name.offset)))
    }

    /// If `[name+offset]` is in a [`Home::Words`], gives it and the offset of an access of `length` bytes.
    pub fn in_words(&self, operand: &Operand, length: u32) -> Result<Option<(Local, u32)>> {
        let Operand::Address(inner) = operand else { return Ok(None) };
        let [Operand::Name(name @ Name { local: Some(local), .. })] = inner[..] else { return Ok(None) };
        if self.locals.home(local) != Home::Words {
            return Ok(None);
        }
        // Compilers widen an access to a struct's last field as far as its alignment allows.
        let variable = self.locals.variable(local);
        let size = variable.size.next_multiple_of(variable.align.max(4).into());
        match u32::try_from(name.offset) {
            Ok(offset) if u64::from(offset) + u64::from(length) <= size => Ok(Some((local, offset))),
            _ => Err(self.malformed(format_args!("the access is outside `{}`", name.text))),
        }
    }
}

fn offset_by(value: Expr<'_>, offset: i64) -> Expr<'_> {
    if offset == 0 { value } else { value.to_bits() + offset }
}
