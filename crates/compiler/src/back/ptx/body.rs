//! A function's registers, control flow and calls.

use std::fmt;

use anywarp_ir::{Block, Exit, Function, Inst, Label, Op, Stmt, Type, Value};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::symbols::{RESULT_STRIDE, passed_bits, result_param, signature};
use crate::Result;
use crate::back::pairs::Pairs;

/// The prefix and type of each class of registers.
const CLASSES: [(&str, &str); 4] = [("p", "pred"), ("h", "b16"), ("r", "b32"), ("d", "b64")];

/// An `i8` is kept zero-extended in 16 bits.
#[derive(Clone, Copy)]
pub struct Register {
    pub ty: Type,
    number: u32,
}

fn class(ty: Type) -> usize {
    match ty.bits() {
        1 => 0,
        8 | 16 => 1,
        32 => 2,
        _ => 3,
    }
}

impl Register {
    /// The type of the whole register, as `mov` wants it.
    pub fn storage(self) -> &'static str {
        CLASSES[class(self.ty)].1
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}{}", CLASSES[class(self.ty)].0, self.number)
    }
}

/// Appends one instruction to a [`Body`].
macro_rules! put {
    ($body:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $body.line(&line)
    }};
}
pub(super) use put;

/// How a body gets its arguments and gives its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Params,
    /// In registers with the parameters' names, for a copy inside a caller. There is one result.
    Registers,
}

pub struct Body<'a> {
    pub module: &'a Emitter<'a>,
    pub function: &'a Function,
    pub vars: Vec<Register>,
    pub constants: FxHashMap<Value, u64>,
    pub pairs: Pairs,
    passing: Passing,
    values: Vec<Option<Register>>,
    register_counts: [u32; CLASSES.len()],
    constructs: FxHashMap<Label, &'a Stmt>,
    text: String,
}

/// The text between a function's braces.
pub fn emit(function: &Function, module: &Emitter, passing: Passing) -> Result<String> {
    let mut body = Body {
        module,
        function,
        passing,
        vars: Vec::new(),
        constants: FxHashMap::default(),
        pairs: Pairs::default(),
        values: vec![None; function.value_types.len()],
        register_counts: [0; CLASSES.len()],
        constructs: FxHashMap::default(),
        text: String::new(),
    };
    for (index, param) in body.registers(&function.params).into_iter().enumerate() {
        match passing {
            Passing::Params => body.receive(param, &format!("$param{index}")),
            Passing::Registers => put!(body, "mov.{} {param}, $param{index}", param.storage()),
        }
    }
    for &ty in &function.var_types {
        let var = body.fresh(ty);
        put!(body, "mov.{} {var}, 0", var.storage());
        body.vars.push(var);
    }
    body.block(&function.body)?;
    if passing == Passing::Registers {
        body.text += "$return:\n";
    }

    let code = std::mem::take(&mut body.text);
    for ((prefix, ty), count) in CLASSES.into_iter().zip(body.register_counts).filter(|&(_, count)| count > 0)
    {
        put!(body, ".reg .{ty} %{prefix}<{count}>");
    }
    if function.frame_size > 0 {
        put!(body, ".local .align {} .b8 $frame[{}]", function.frame_align, function.frame_size);
    }
    Ok(body.text + &code)
}

impl<'a> Body<'a> {
    pub fn line(&mut self, instruction: &str) {
        self.text.extend(["\t", instruction, ";\n"]);
    }

    fn mark(&mut self, kind: &str, label: Label) {
        self.text += &format!("${kind}{}:\n", label.0);
    }

    pub fn fresh(&mut self, ty: Type) -> Register {
        let count = &mut self.register_counts[class(ty)];
        *count += 1;
        Register { ty, number: *count - 1 }
    }

    fn register(&mut self, value: Value) -> Register {
        let register = self.values[value.index()].unwrap_or_else(|| self.fresh(self.function.type_of(value)));
        *self.values[value.index()].insert(register)
    }

    pub fn registers(&mut self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|&value| self.register(value)).collect()
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        put!(self, "mov.{} {to}, {from}", to.storage());
    }

    /// Reads every source before it writes any target, as a loop may permute its parameters.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let mut held = self.registers(sources);
        for source in &mut held {
            let copy = self.fresh(source.ty);
            self.copy(copy, std::mem::replace(source, copy));
        }
        for (target, source) in self.registers(targets).into_iter().zip(held) {
            self.copy(target, source);
        }
    }

    fn block(&mut self, block: &'a Block) -> Result<()> {
        for stmt in &block.stmts {
            self.constructs.extend(stmt.label().map(|label| (label, stmt)));
            match stmt {
                Stmt::Inst(inst) => self.inst(inst)?,
                Stmt::Scope(it) => self.block(&it.body)?,
                Stmt::If(it) => {
                    let condition = self.register(it.condition);
                    put!(self, "@!{condition} bra $else{}", it.label.0);
                    self.block(&it.then)?;
                    self.mark("else", it.label);
                    self.block(&it.otherwise)?;
                }
                Stmt::Loop(it) => {
                    self.assign(&it.params, &it.inits);
                    self.mark("loop", it.label);
                    self.block(&it.body)?;
                }
            }
            if let Some(label) = stmt.label() {
                self.mark("end", label);
            }
        }
        self.exit(&block.exit);
        Ok(())
    }

    fn exit(&mut self, exit: &Exit) {
        match exit {
            Exit::Break(label, args) => {
                self.assign(self.constructs[label].results(), args);
                put!(self, "bra $end{}", label.0);
            }
            Exit::Continue(label, args) => {
                if let Stmt::Loop(it) = self.constructs[label] {
                    self.assign(&it.params, args);
                }
                put!(self, "bra $loop{}", label.0);
            }
            Exit::Return(args) if self.passing == Passing::Registers => {
                let result = self.register(args[0]);
                put!(self, "mov.{} $result, {result}", result.storage());
                self.line("bra $return");
            }
            Exit::Return(args) => {
                for (index, result) in self.registers(args).into_iter().enumerate() {
                    self.pass(&format!("$result+{}", index * RESULT_STRIDE), result);
                }
                self.line("ret");
            }
            Exit::Unreachable => self.line("trap"),
        }
    }

    fn pass(&mut self, param: &str, value: Register) {
        let mut wide = value;
        if value.ty.bits() < 32 {
            wide = self.fresh(Type::I32);
            match value.ty {
                Type::Bool => put!(self, "selp.b32 {wide}, 1, 0, {value}"),
                _ => put!(self, "cvt.u32.u16 {wide}, {value}"),
            }
        }
        put!(self, "st.param.b{} [{param}], {wide}", wide.ty.bits());
    }

    fn receive(&mut self, value: Register, param: &str) {
        let wide = if value.ty.bits() < 32 { self.fresh(Type::I32) } else { value };
        put!(self, "ld.param.b{} {wide}, [{param}]", wide.ty.bits());
        match value.ty.bits() {
            1 => put!(self, "setp.ne.b32 {value}, {wide}, 0"),
            8 | 16 => put!(self, "cvt.u16.u32 {value}, {wide}"),
            _ => {}
        }
    }

    /// Calls a function by name, or through the register named `callee`.
    pub fn call(&mut self, inst: &Inst, callee: &str, args: &[Register], results: &[Register]) {
        let types = |registers: &[Register]| registers.iter().map(|it| it.ty).collect::<Vec<_>>();
        self.text += "\t{\n";
        let mut params = Vec::new();
        for (index, &arg) in args.iter().enumerate() {
            put!(self, ".param .b{} $arg{index}", passed_bits(arg.ty));
            params.push(format!("$arg{index}"));
            self.pass(&params[index], arg);
        }
        let mut call = format!("{callee}, ({})", params.join(", "));
        if let Some(param) = result_param(&types(results), "$returned") {
            self.line(&param);
            call.insert_str(0, "($returned), ");
        }
        if inst.op == Op::CallIndirect {
            put!(self, "$prototype: .callprototype {}", signature("_", &types(args), &types(results)));
            call += ", $prototype";
        }
        put!(self, "call {call}");
        for (index, &result) in results.iter().enumerate() {
            self.receive(result, &format!("$returned+{}", index * RESULT_STRIDE));
        }
        self.text += "\t}\n";
    }
}
