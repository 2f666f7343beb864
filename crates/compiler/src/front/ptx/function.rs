//! Lowers a function's statements to basic blocks, and those to structured control flow.

use std::ops::Range;

use anywarp_ir::{Builder, Expr, Function, Op, TrapCause, Type, Var};

use super::context::Context;
use super::limits::MAX_VALUES;
use super::locals::{Locals, word_types};
use super::symbols::Symbols;
use super::syntax::{self, Body, Labeled, Local, Operand, Position, Signature, Statement};
use super::{calls, instructions, interface, reserved_shared};
use crate::cfg::{self, BasicBlock, Cfg, Jump};
use crate::{ErrorKind, Result};

/// What the functions of a module share while they are lowered.
pub struct Lowering<'a> {
    symbols: &'a Symbols<'a>,
    values: usize,
    callees_use_reserved: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(module: &syntax::Module, symbols: &'a Symbols<'a>) -> Self {
        let mut callees = module.functions.iter().filter(|it| !it.is_kernel).flat_map(|it| &it.body);
        Lowering { symbols, values: 0, callees_use_reserved: callees.any(reserved_shared::is_used_in) }
    }

    /// `user` is the first place that needs the function.
    pub fn lower(&mut self, source: &'a syntax::Function<'a>, user: Position) -> Result<Function> {
        let Some(body) = &source.body else { return calls::wrap_builtin(self.symbols, source, user) };
        let (kernel, results) = (interface::kernel(source), word_types(&source.signature.results));
        let b = Builder::new(Function { kernel, results, ..Function::new(source.name) });
        let start = body.instructions().next().map_or(source.line.into(), |first| first.position);
        b.at(self.symbols.location(start));
        let cfg = self.blocks(&b, source, body)?;
        self.check_size(&b, start)?;
        let mut function = b.into_function();
        cfg::structurize(&mut function, cfg).map_err(|cfg::TooDeep| {
            let message = format!(
                "control flow in `{}` nests deeper than the limit of {}",
                source.name,
                cfg::MAX_NESTING
            );
            self.symbols.error(ErrorKind::TooLarge, start, message)
        })?;
        self.values += function.value_types.len();
        Ok(function)
    }

    fn blocks(&self, b: &Builder, source: &syntax::Function, body: &Body) -> Result<Cfg> {
        let symbols = self.symbols;
        let locals = Locals::new(b, body, symbols)?;
        if !source.is_kernel {
            for (param, declaration) in source.signature.params.chunks(1).zip(0..) {
                let words = word_types(param).into_iter().map(|ty| b.param(ty));
                locals.write_words(Local { declaration, number: 0 }, words);
            }
        } else if self.callees_use_reserved || reserved_shared::is_used_in(body) {
            reserved_shared::initialize(b, symbols);
        }
        let mut flow = Flow::new(b, body);
        let is_target = branch_targets(body);
        for statement in &body.statements {
            match statement {
                Statement::Label(label) if is_target[*label] => flow.end_and_place(Jump::To(*label), *label),
                Statement::Label(_) => {}
                Statement::Instruction(instruction) => {
                    b.at(symbols.location(instruction.position));
                    let cx = Context::new(b, &locals, symbols, instruction);
                    flow.instruction(&cx, &source.signature)?;
                    cx.finish()?;
                    self.check_size(b, instruction.position)?;
                }
            }
        }
        Ok(flow.finish(returning(&locals, &source.signature)))
    }

    fn check_size(&self, b: &Builder, position: Position) -> Result<()> {
        if self.values + b.with_function(|function| function.value_types.len()) > MAX_VALUES {
            let message = format!("the module's code exceeds the limit of {MAX_VALUES} values");
            return Err(self.symbols.error(ErrorKind::TooLarge, position, message));
        }
        Ok(())
    }
}

/// Tells the labels that can be jumped to from those that only debug information names.
fn branch_targets(body: &Body) -> Vec<bool> {
    let has_tables = body.instructions().any(|instruction| instruction.opcode == "brx");
    let mut is_target = vec![has_tables; body.label_count];
    for instruction in body.instructions().filter(|instruction| instruction.opcode == "bra") {
        if let [Operand::Name(name)] = instruction.operands[..]
            && let Some(&Labeled::Code(label)) = body.labeled(instruction.scope, name.text)
        {
            is_target[label] = true;
        }
    }
    is_target
}

fn returning(locals: &Locals, signature: &Signature) -> Jump {
    let results = signature.results.iter().zip(signature.params.len() as u32..);
    let words =
        results.flat_map(|(result, declaration)| locals.read_words(Local { declaration, number: 0 }, result));
    Jump::Return(words.map(Expr::value).collect())
}

/// Basic blocks whose jumps name labels, until [`Flow::finish`] turns those into block numbers.
struct Flow<'a> {
    b: &'a Builder,
    blocks: Vec<BasicBlock>,
    /// The block of each label: first the text's labels, then those made here.
    places: Vec<usize>,
}

impl<'a> Flow<'a> {
    fn new(b: &'a Builder, body: &Body) -> Self {
        Flow { b, blocks: Vec::new(), places: vec![0; body.label_count] }
    }

    fn new_label(&mut self) -> usize {
        self.places.push(0);
        self.places.len() - 1
    }

    fn end(&mut self, jump: Jump) {
        self.blocks.push(BasicBlock { stmts: self.b.take_stmts(), jump });
    }

    /// Puts `label` on the block that has just been started.
    fn place(&mut self, label: usize) {
        self.places[label] = self.blocks.len();
    }

    fn end_and_place(&mut self, jump: Jump, label: usize) {
        self.end(jump);
        self.place(label);
    }

    /// Jumps to `then` where `condition` holds, and otherwise goes on.
    fn jump_if(&mut self, condition: Expr, then: usize) {
        let otherwise = self.new_label();
        self.end_and_place(Jump::Branch { condition: condition.value(), then, otherwise }, otherwise);
    }

    fn finish(mut self, last: Jump) -> Cfg {
        self.end(last);
        for block in &mut self.blocks {
            match &mut block.jump {
                Jump::To(target) => *target = self.places[*target],
                Jump::Branch { then, otherwise, .. } => {
                    (*then, *otherwise) = (self.places[*then], self.places[*otherwise])
                }
                Jump::Return(_) | Jump::Unreachable => {}
            }
        }
        Cfg { blocks: self.blocks }
    }

    fn instruction(&mut self, cx: &Context, signature: &Signature) -> Result<()> {
        let guard = cx.instruction.guard.as_ref().map(|guard| cx.read(guard, Type::Bool)).transpose()?;
        if !matches!(cx.opcode(), "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt") {
            let lower = || instructions::lower(cx);
            return guard.map_or_else(lower, |guard| cx.if_(guard, lower));
        }
        cx.take("uni");
        match guard {
            None => self.transfer(cx, signature)?,
            Some(guard) if cx.opcode() == "bra" => self.jump_if(guard, branch_target(cx)?),
            Some(guard) => {
                let skipped = self.new_label();
                self.jump_if(!guard, skipped);
                self.transfer(cx, signature)?;
                self.place(skipped);
            }
        }
        Ok(())
    }

    /// Ends the block with an instruction that never goes on to the next.
    fn transfer(&mut self, cx: &Context, signature: &Signature) -> Result<()> {
        let jump = match cx.opcode() {
            "bra" => Jump::To(branch_target(cx)?),
            "brx" => return self.indexed_branch(cx),
            opcode => {
                cx.operands::<0>()?;
                if opcode == "ret" || (opcode == "exit" && cx.locals.in_kernel) {
                    returning(cx.locals, signature)
                } else {
                    self.b.effect(
                        if opcode == "exit" { Op::EndThread } else { Op::Trap(TrapCause::Explicit) },
                        &[],
                    );
                    Jump::Unreachable
                }
            }
        };
        self.end(jump);
        Ok(())
    }

    fn indexed_branch(&mut self, cx: &Context) -> Result<()> {
        cx.require(&["idx"])?;
        let [index, table] = cx.operands()?;
        let names = match cx.labeled(table)? {
            Labeled::BranchTargets(names) if !names.is_empty() => names,
            _ => return Err(cx.malformed("expected the label of a `.branchtargets` list")),
        };
        let targets = names.iter().map(|name| code_label(cx, name)).collect::<Result<Vec<_>>>()?;
        let index = self.b.var(cx.read(index, Type::I32)?);
        self.search(index, &targets, 0..targets.len());
        Ok(())
    }

    /// Jumps to `targets[index]` by halving `range`, which keeps large tables shallow.
    fn search(&mut self, index: Var, targets: &[usize], range: Range<usize>) {
        if range.len() == 1 {
            return self.end(Jump::To(targets[range.start]));
        }
        let (middle, upper) = (range.start.midpoint(range.end), self.new_label());
        self.jump_if(self.b.get(index).ge_u(middle as i64), upper);
        self.search(index, targets, range.start..middle);
        self.place(upper);
        self.search(index, targets, middle..range.end);
    }
}

fn branch_target(cx: &Context) -> Result<usize> {
    match cx.operands()? {
        [Operand::Name(name)] if name.offset == 0 => code_label(cx, name.text),
        _ => Err(cx.malformed("expected a label")),
    }
}

fn code_label(cx: &Context, name: &str) -> Result<usize> {
    match cx.locals.body.labeled(cx.instruction.scope, name) {
        Some(&Labeled::Code(label)) => Ok(label),
        _ => Err(cx.malformed(format_args!("the label `{name}` is not defined"))),
    }
}
