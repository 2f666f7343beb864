//! Runs the expanded math functions and directed roundings through the interpreter.

mod accuracy;
mod arguments;
mod expansion;
mod reference;
mod rounding;

use anywarp_compiler::passes::{clean_up, expand::expand};
use anywarp_ir::{Builder, Function, FunctionId, Module, Op, Type, verify};

const ENTRY: FunctionId = FunctionId(0);

/// A module whose [`ENTRY`] applies `op` to its parameters, fully expanded.
fn expanded(op: Op, params: &[Type], result: Type) -> Module {
    let b = Builder::new(Function::new("entry"));
    let args: Vec<_> = params.iter().map(|&ty| b.param(ty)).collect();
    let result = b.op(op, &args, result).value();
    fully_expanded(b.finish(&[result]))
}

fn fully_expanded(entry: Function) -> Module {
    let mut module = Module { functions: vec![entry], ..Module::default() };
    expand(&mut module, |_, _| false);
    verify(&module).unwrap();
    // The optimiser must keep every rounding and signed zero.
    module.functions.iter_mut().for_each(clean_up);
    module
}

/// How many random arguments each function gets.
fn samples() -> usize {
    std::env::var("ANYWARP_MATH_SAMPLES").map_or(600, |count| count.parse().expect("a number of samples"))
}
