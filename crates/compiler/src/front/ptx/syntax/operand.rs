//! Operands, and the scoped names that they refer to.

use rustc_hash::FxHashMap;

use super::constant::WARP_SIZE_NAME;
use super::lexer::Token;
use super::parser::Parser;
use super::{Local, Name, Operand, Variable};
use crate::Result;

/// The digits of the largest `u32`.
const MAX_DIGITS: usize = 10;

struct Binding {
    declaration: u32,
    scope: u32,
    count: u32,
}

/// The local variables that are visible. `%r<1000>` is one entry, however large the count.
#[derive(Default)]
pub struct Names<'s> {
    /// By name and by whether it is numbered, innermost last.
    bindings: FxHashMap<(&'s str, bool), Vec<Binding>>,
    declared: Vec<(&'s str, bool)>,
}

impl<'s> Names<'s> {
    /// Returns false if `scope` has the name already.
    pub fn declare(&mut self, variable: &Variable<'s>, declaration: u32, scope: u32) -> bool {
        let key = (variable.name, variable.count.is_some());
        let bindings = self.bindings.entry(key).or_default();
        if bindings.last().is_some_and(|binding| binding.scope == scope) {
            return variable.name == "_";
        }
        bindings.push(Binding { declaration, scope, count: variable.count.unwrap_or(1) });
        self.declared.push(key);
        true
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for key in self.declared.drain(mark..) {
            self.bindings.entry(key).or_default().pop();
        }
    }

    fn resolve(&self, text: &'s str) -> Option<Local> {
        let find = |key, number| {
            let binding = self.bindings.get(&key)?.iter().rfind(|binding| number < binding.count)?;
            Some(Local { declaration: binding.declaration, number })
        };
        let digits = text.bytes().rev().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        let numbered = (1..=digits).filter_map(|length| {
            let (prefix, number) = text.split_at(text.len() - length);
            let is_padded = length > 1 && number.starts_with('0');
            find((prefix, true), number.parse().ok().filter(|_| !is_padded)?)
        });
        numbered.chain(find((text, false), 0)).max_by_key(|local| local.declaration)
    }
}

fn is_name(token: Token) -> bool {
    matches!(token, Token::Word(word) if word != WARP_SIZE_NAME)
}

impl<'s> Parser<'s> {
    /// Parentheses hold a list in a call, and a constant anywhere else.
    pub fn operand(&mut self, names: &Names<'s>, in_call: bool) -> Result<Operand<'s>> {
        if in_call && self.eat("(") {
            return self.operands(names, ")").map(Operand::List);
        }
        let first = self.single_operand(names)?;
        if self.eat("|") {
            Ok(Operand::Pair(Box::new([first, self.single_operand(names)?])))
        } else {
            Ok(first)
        }
    }

    /// The `p` or `!p` after `@`.
    pub fn guard(&mut self, names: &Names<'s>) -> Result<Operand<'s>> {
        let wrap = if self.eat("!") { Operand::Not } else { Operand::Name };
        self.name(names).map(wrap)
    }

    fn operands(&mut self, names: &Names<'s>, close: &str) -> Result<Vec<Operand<'s>>> {
        self.nested(|parser| parser.list(close, |parser| parser.single_operand(names)))
    }

    fn single_operand(&mut self, names: &Names<'s>) -> Result<Operand<'s>> {
        self.count_node()?;
        if self.eat("[") {
            return self.operands(names, "]").map(Operand::Address);
        }
        if self.eat("{") {
            return self.operands(names, "}").map(Operand::Vector);
        }
        if self.eat_token(Token::Word("_")) {
            return Ok(Operand::Sink);
        }
        if (self.at("!") || self.at("-")) && is_name(self.second()) {
            let wrap = if self.advance() == Token::Symbol("!") { Operand::Not } else { Operand::Negated };
            return self.name(names).map(wrap);
        }
        if !is_name(self.token) {
            return self.constant().map(Operand::Literal);
        }
        let name = self.name(names)?;
        if self.eat("[") {
            let index = self.integer()?;
            return self.expect("]").map(|()| Operand::Element(name, index));
        }
        Ok(Operand::Name(Name { offset: self.offset()?, ..name }))
    }

    fn name(&mut self, names: &Names<'s>) -> Result<Name<'s>> {
        let text = self.word()?;
        Ok(Name { text, suffix: self.eat_dotted().unwrap_or(""), offset: 0, local: names.resolve(text) })
    }
}
