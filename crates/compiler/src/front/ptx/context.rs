//! One instruction as it is lowered: its modifiers and its errors. See `operands` for the rest.

use std::cell::RefCell;
use std::fmt::Display;

use anywarp_ir::{Builder, Expr};

use super::locals::Locals;
use super::symbols::Symbols;
use super::syntax::{Instruction, Labeled, Operand};
use super::types::PtxType;
use crate::{Error, ErrorKind, Result};

/// A lowering takes the modifiers that it understands. Any that it leaves refuse the instruction.
pub struct Context<'a> {
    pub b: &'a Builder,
    pub instruction: &'a Instruction<'a>,
    pub locals: &'a Locals<'a>,
    pub symbols: &'a Symbols<'a>,
    modifiers: RefCell<Vec<&'a str>>,
}

impl<'a> Context<'a> {
    pub fn new(
        b: &'a Builder,
        locals: &'a Locals<'a>,
        symbols: &'a Symbols<'a>,
        instruction: &'a Instruction<'a>,
    ) -> Self {
        let modifiers = RefCell::new(instruction.modifiers.clone());
        Context { b, instruction, locals, symbols, modifiers }
    }

    pub fn opcode(&self) -> &'a str {
        self.instruction.opcode
    }

    /// Takes the first modifier to which `parse` gives a meaning. Modifiers have no dots.
    pub fn take_map<T>(&self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.borrow_mut();
        let (index, meaning) =
            modifiers.iter().enumerate().find_map(|(index, it)| Some((index, parse(it)?)))?;
        modifiers.remove(index);
        Some(meaning)
    }

    pub fn take(&self, name: &str) -> bool {
        self.take_any(&[name]).is_some()
    }

    /// Takes the first modifier that is one of `names`.
    pub fn take_any(&self, names: &[&str]) -> Option<&'a str> {
        self.take_map(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes one of `names`, without which the instruction has no meaning.
    pub fn require(&self, names: &[&str]) -> Result<&'a str> {
        self.take_any(names).ok_or_else(|| self.unsupported_form())
    }

    /// Takes the first type, which must be one of `allowed`.
    pub fn take_type(&self, allowed: &[PtxType]) -> Result<PtxType> {
        self.take_type_if(|ty| allowed.contains(&ty))
    }

    pub fn take_type_if(&self, is_allowed: impl Fn(PtxType) -> bool) -> Result<PtxType> {
        self.take_map(PtxType::from_name).filter(|&ty| is_allowed(ty)).ok_or_else(|| self.unsupported_form())
    }

    /// Drops the modifiers that `is_hint` says cannot change the result.
    pub fn ignore(&self, is_hint: impl Fn(&str) -> bool) {
        self.modifiers.borrow_mut().retain(|modifier| !is_hint(modifier));
    }

    /// Refuses the instruction if a modifier was not taken.
    pub fn finish(&self) -> Result<()> {
        match self.modifiers.borrow().first() {
            Some(modifier) => Err(self.unsupported(format_args!("`.{modifier}` in `{}`", self.mnemonic()))),
            None => Ok(()),
        }
    }

    /// The operands, of which there must be `N`.
    pub fn operands<const N: usize>(&self) -> Result<&'a [Operand<'a>; N]> {
        self.operands_and_rest(0).map(|(operands, _)| operands)
    }

    /// The first `N` operands, and up to `optional` more.
    pub fn operands_and_rest<const N: usize>(
        &self,
        optional: usize,
    ) -> Result<(&'a [Operand<'a>; N], &'a [Operand<'a>])> {
        let operands = &self.instruction.operands;
        let split = operands.split_first_chunk().filter(|(_, rest)| rest.len() <= optional);
        split.ok_or_else(|| self.malformed(format_args!("expected {N} operands, found {}", operands.len())))
    }

    /// Finds what the label in `operand` stands for.
    pub fn labeled(&self, operand: &Operand<'a>) -> Result<&'a Labeled<'a>> {
        let Operand::Name(name) = operand else { return Err(self.malformed("expected a label")) };
        let labeled = self.locals.body.labeled(self.instruction.scope, name.text);
        labeled.ok_or_else(|| self.malformed(format_args!("the label `{}` is not defined", name.text)))
    }

    /// Runs what `then` emits where `condition` holds.
    pub fn if_(&self, condition: Expr, then: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut result = Ok(());
        self.b.if_(condition, || result = then());
        result
    }

    /// The opcode with all its modifiers.
    pub fn mnemonic(&self) -> String {
        self.instruction
            .modifiers
            .iter()
            .fold(self.opcode().to_owned(), |text, modifier| text + "." + modifier)
    }

    pub fn malformed(&self, problem: impl Display) -> Error {
        let message = format!("{problem}, in `{}`", self.mnemonic());
        self.symbols.error(ErrorKind::Malformed, self.instruction.position, message)
    }

    pub fn unsupported(&self, feature: impl Display) -> Error {
        self.symbols.error(
            ErrorKind::Unsupported,
            self.instruction.position,
            format!("{feature} is not supported"),
        )
    }

    /// Refuses this combination of opcode and modifiers.
    pub fn unsupported_form(&self) -> Error {
        self.unsupported(format_args!("the instruction `{}`", self.mnemonic()))
    }
}
