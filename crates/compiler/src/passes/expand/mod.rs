//! Replaces the math functions and directed roundings that a back end lacks by exact operations.
//!
//! The expansions rely on IEEE arithmetic: a back end must not fuse, reorder or flush them.

mod float;
mod math;
mod rounding;
mod wide;

use anywarp_ir::{Block, Builder, Expr, Function, FunctionId, Inst, MathFn, Module, Op, Stmt, Type, Value};

use math::Hardware;

/// Expands each `Op::Math` and `Op::Rounded` for which `is_native` is false.
///
/// Small functions are expanded in place. Large ones, and rare paths, are added to the module once
/// and called; only those use `Var`s.
pub fn expand(module: &mut Module, is_native: impl Fn(&Function, &Inst) -> bool) {
    let probe = function_of(MathFn::FastExp2, Type::F32, |args| args[0].math(MathFn::FastExp2));
    let mut hardware = Hardware { fast_exp2: false };
    probe.body.for_each_inst(&mut |inst| hardware.fast_exp2 = is_native(&probe, inst));

    let mut expander =
        Expander { is_native, hardware, first_shared: module.functions.len(), shared: Vec::new() };
    for function in &mut module.functions {
        let mut body = std::mem::take(&mut function.body);
        let b = Builder::new(std::mem::take(function));
        body.for_each_block_mut(&mut |block| expander.expand_block(&b, block));
        *function = Function { body, ..b.into_function() };
    }
    for (function, ty) in expander.shared {
        module.add_function(function_of(function, ty, |args| math::whole(function, args, hardware)));
    }
}

/// `function` in f32 or f64, named `__anywarp_<function>_<type>`, for a GPU with PTX's approximate
/// instructions. It makes no calls.
///
/// The `Fast` functions and f32 `Rsqrt` are the only `Op::Math` left in it. Where `FastExp2` is a
/// step of another function, it may flush subnormals.
pub fn math_function(function: MathFn, ty: Type) -> Function {
    use MathFn::*;
    function_of(function, ty, |args| match function {
        Rsqrt | FastExp2 | FastLog2 | FastSin | FastCos | FastTanh if ty == Type::F32 => {
            args[0].math(function)
        }
        _ => math::whole(function, args, Hardware { fast_exp2: true }),
    })
}

fn function_of(function: MathFn, ty: Type, body: impl for<'b> FnOnce(&[Expr<'b>]) -> Expr<'b>) -> Function {
    let b = Builder::new(Function::new(format!("__anywarp_{function}_{ty}")));
    let params: Vec<_> = (0..function.arity()).map(|_| b.param(ty)).collect();
    let result = body(&params).value();
    b.finish(&[result])
}

struct Expander<F> {
    is_native: F,
    hardware: Hardware,
    /// The index in the module that the first of `shared` will get.
    first_shared: usize,
    shared: Vec<(MathFn, Type)>,
}

impl<F: Fn(&Function, &Inst) -> bool> Expander<F> {
    fn expand_block(&mut self, b: &Builder, block: &mut Block) {
        for stmt in std::mem::take(&mut block.stmts) {
            if let Stmt::Inst(inst) = &stmt
                && let Some(result) = self.expand_inst(b, inst)
            {
                let mut expansion = b.take_stmts();
                expansion.iter_mut().for_each(|stmt| rename(stmt, result, inst.results[0]));
                block.stmts.append(&mut expansion);
            } else {
                block.stmts.push(stmt);
            }
        }
    }

    /// Appends the instruction's expansion, if it needs one, and returns the new result.
    fn expand_inst(&mut self, b: &Builder, inst: &Inst) -> Option<Value> {
        let expandable = matches!(inst.op, Op::Math(_) | Op::Rounded(..));
        if !expandable || b.with_function(|function| (self.is_native)(function, inst)) {
            return None;
        }
        b.at(inst.location);
        let args: Vec<_> = inst.args.iter().map(|&arg| b.expr(arg)).collect();
        let ty = b.expr(inst.results[0]).ty();
        let result = match inst.op {
            Op::Math(function) => math::in_place(function, &args, self.hardware, || {
                b.op(Op::Call(self.shared_function(function, ty)), &args, ty)
            }),
            Op::Rounded(op, direction) => rounding::rounded(op, direction, &args, ty),
            _ => return None,
        };
        Some(result.value())
    }

    fn shared_function(&mut self, function: MathFn, ty: Type) -> FunctionId {
        let index = self.shared.iter().position(|&known| known == (function, ty)).unwrap_or_else(|| {
            self.shared.push((function, ty));
            self.shared.len() - 1
        });
        FunctionId((self.first_shared + index) as u32)
    }
}

fn rename(stmt: &mut Stmt, from: Value, to: Value) {
    let replace = |values: &mut [Value]| values.iter_mut().filter(|it| **it == from).for_each(|it| *it = to);
    replace(stmt.args_mut());
    replace(stmt.results_mut());
    for block in stmt.blocks_mut() {
        block.stmts.iter_mut().for_each(|nested| rename(nested, from, to));
        replace(block.exit.args_mut());
    }
}
