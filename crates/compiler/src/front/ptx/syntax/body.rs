//! Function bodies: scopes, labels, source lines and instructions.

use rustc_hash::FxHashMap;

use super::declaration::storage_named;
use super::lexer::Token;
use super::operand::Names;
use super::parser::Parser;
use super::{Body, Instruction, Labeled, Position, Signature, SourceLine, Statement, Variable};
use crate::Result;
use crate::front::ptx::limits::MAX_MODIFIERS;

/// A source line and a column.
type SourcePoint = (SourceLine, u32);

#[derive(Default)]
struct PartialBody<'s> {
    body: Body<'s>,
    names: Names<'s>,
    /// For each point of an inlined function, the line of the outermost call that led to it.
    inlined_at: FxHashMap<SourcePoint, SourceLine>,
}

impl<'s> Parser<'s> {
    pub fn body(&mut self, signature: &Signature<'s>) -> Result<Body<'s>> {
        let mut partial = PartialBody::default();
        partial.body.scope_parents.push(0);
        for variable in signature.params.iter().chain(&signature.results) {
            self.declare(&mut partial, variable.clone(), 0)?;
        }
        self.scope(&mut partial, 0)?;
        self.source = None;
        Ok(partial.body)
    }

    fn scope(&mut self, partial: &mut PartialBody<'s>, parent: u32) -> Result<()> {
        self.expect("{")?;
        let scope = partial.body.scope_parents.len() as u32;
        partial.body.scope_parents.push(parent);
        let mark = partial.names.mark();
        while !self.eat("}") {
            self.statement(partial, scope)?;
        }
        partial.names.forget_since(mark);
        Ok(())
    }

    fn statement(&mut self, partial: &mut PartialBody<'s>, scope: u32) -> Result<()> {
        self.count_node()?;
        let position = Position { ptx_line: self.line(), source: self.source };
        match self.token {
            Token::Symbol("{") => return self.nested(|parser| parser.scope(partial, scope)),
            Token::Symbol(";") => return self.expect(";"),
            Token::Dotted(directive) => return self.body_directive(partial, directive, scope),
            Token::Word(_) | Token::Symbol("@") => {}
            _ => return Err(self.expected("an instruction or `}`")),
        }
        let guard = if self.eat("@") { Some(Box::new(self.guard(&partial.names)?)) } else { None };
        let opcode = self.word()?;
        if guard.is_none() && self.eat(":") {
            return self.label(&mut partial.body, opcode, scope);
        }
        let mut modifiers = Vec::new();
        while let Some(modifier) = self.eat_dotted() {
            if modifiers.len() == MAX_MODIFIERS {
                return Err(self.too_large(format!("`{opcode}` has more than {MAX_MODIFIERS} modifiers")));
            }
            modifiers.push(modifier);
        }
        let operands = self.list(";", |parser| parser.operand(&partial.names, opcode == "call"))?;
        let instruction = Instruction { guard, opcode, modifiers, operands, scope, position };
        partial.body.statements.push(Statement::Instruction(instruction));
        Ok(())
    }

    fn body_directive(&mut self, partial: &mut PartialBody<'s>, directive: &str, scope: u32) -> Result<()> {
        if storage_named(directive).is_none() {
            self.advance();
            match directive {
                "loc" => return self.source_line(&mut partial.inlined_at),
                "pragma" => return self.skip_pragma(),
                "extern" => {}
                _ => return Err(self.unsupported(format_args!("the directive `.{directive}` in a function"))),
            }
        }
        let variables = self.variables(directive == "extern")?;
        variables.into_iter().try_for_each(|variable| self.declare(partial, variable, scope))
    }

    fn declare(&self, partial: &mut PartialBody<'s>, variable: Variable<'s>, scope: u32) -> Result<()> {
        if !partial.names.declare(&variable, partial.body.locals.len() as u32, scope) {
            return Err(self.malformed(format!("`{}` is declared twice", variable.name)));
        }
        partial.body.locals.push(variable);
        Ok(())
    }

    fn label(&mut self, body: &mut Body<'s>, name: &'s str, scope: u32) -> Result<()> {
        if body.labels.contains_key(&(scope, name)) {
            return Err(self.malformed(format!("the label `{name}` is defined twice")));
        }
        let labeled = if self.eat_token(Token::Dotted("branchtargets")) {
            Labeled::BranchTargets(self.list(";", Self::word)?)
        } else if self.eat_token(Token::Dotted("calltargets")) {
            Labeled::CallTargets(self.list(";", Self::word)?)
        } else if self.eat_token(Token::Dotted("callprototype")) {
            let (_, signature) = self.signature()?;
            self.function_directives()?;
            self.expect(";")?;
            Labeled::Prototype(signature)
        } else {
            body.statements.push(Statement::Label(body.label_count));
            body.label_count += 1;
            Labeled::Code(body.label_count - 1)
        };
        body.labels.insert((scope, name), labeled);
        Ok(())
    }

    /// The rest of `.loc 1 20 5, function_name label, inlined_at 1 30 9`.
    fn source_line(&mut self, inlined_at: &mut FxHashMap<SourcePoint, SourceLine>) -> Result<()> {
        let point = self.source_point()?;
        inlined_at.remove(&point);
        let mut source = point.0;
        while self.eat(",") {
            if self.eat_token(Token::Word("inlined_at")) {
                let call = self.source_point()?;
                source = inlined_at.get(&call).copied().unwrap_or(call.0);
                inlined_at.insert(point, source);
            } else if self.eat_token(Token::Word("function_name")) {
                self.advance();
                self.offset()?;
            } else {
                return Err(self.expected("`function_name` or `inlined_at`"));
            }
        }
        // Compilers give line 0 to code that they made up; the line before is the best guess.
        if source.line != 0 {
            self.source = Some(source);
        }
        Ok(())
    }

    fn source_point(&mut self) -> Result<SourcePoint> {
        Ok((SourceLine { file: self.count()?, line: self.count()? }, self.count()?))
    }
}
