//! Prepares a user's PTX for NVIDIA's driver.

use anywarp_ir::{Builder, Function, MathFn, Module, Op, Type};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::arithmetic::approximation;
use super::body::{self, Passing};
use super::inline_calls::{Inlined, inline_calls};
use super::legalize::legalize;
use crate::Result;
use crate::passes::expand::math_function;

const EXTERN: &str = ".extern";
/// A longer function takes long enough for a call to cost little.
const MAX_INLINED_LINES: usize = 500;

/// Defines the math functions that `ptx` declares as `__anywarp_<name>_f32` or `_f64`, and
/// inlines the calls to the short ones.
///
/// Other code stays as it is, on the same lines. Line tables are dropped, unless the PTX is
/// for debugging, because the driver is slower with them.
pub fn link(ptx: &str) -> Result<String> {
    let mut library = Module::default();
    let mut text = without_line_tables(ptx).unwrap_or_else(|| format!("{ptx}\n"));
    // Without `.extern`, a declaration announces the definition that follows the user's code.
    let starts: Vec<usize> = text.match_indices(EXTERN).map(|(start, _)| start).collect();
    for start in starts {
        let declaration = text[start + EXTERN.len()..].trim_start().strip_prefix(".func").unwrap_or_default();
        let Some(function) = definition(function_name(declaration)) else { continue };
        text.replace_range(start..start + EXTERN.len(), &" ".repeat(EXTERN.len()));
        if library.functions.iter().all(|known| known.name != function.name) {
            library.add_function(function);
        }
    }
    library.functions.iter_mut().for_each(legalize);
    let emitter = Emitter::new(&library, true)?;
    let mut callees = FxHashMap::default();
    for function in &library.functions {
        let code = body::emit(function, &emitter, Passing::Registers)?;
        if code.lines().count() <= MAX_INLINED_LINES {
            let (bits, arity) = (function.results[0].bits(), function.params.len());
            callees.insert(function.name.as_str(), Inlined { code, bits, arity });
        }
    }
    Ok(inline_calls(&text, &callees) + &emitter.items()?)
}

/// The name in `(result) name(params)`.
fn function_name(declaration: &str) -> &str {
    let declaration = declaration.trim_start();
    let after_result = declaration.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let name = after_result.map_or(declaration, |(_, rest)| rest.trim_start());
    name.split(|c: char| c.is_whitespace() || c == '(' || c == ';').next().unwrap_or_default()
}

fn definition(name: &str) -> Option<Function> {
    let (function, ty) = name.strip_prefix("__anywarp_")?.rsplit_once('_')?;
    let function = MathFn::from_name(function).filter(|_| !function.starts_with("fast_"))?;
    let ty = Type::from_name(ty).filter(|ty| matches!(ty, Type::F32 | Type::F64))?;
    if approximation(function, ty).is_none() {
        return Some(math_function(function, ty));
    }
    let b = Builder::new(Function::new(name));
    let result = b.op(Op::Math(function), &[b.param(ty)], ty).value();
    Some(b.finish(&[result]))
}

/// Empties the lines of `.loc`, `.file` and `.section`. Gives `None` if the PTX is for debugging, or
/// if code shares a line with a `.loc`.
fn without_line_tables(ptx: &str) -> Option<String> {
    let mut text = String::with_capacity(ptx.len());
    let mut in_section = false;
    for line in ptx.lines() {
        let code = line.split("//").next().unwrap_or_default();
        let directive = code.split_whitespace().next().unwrap_or_default();
        let has_loc = code.split_whitespace().any(|word| word == ".loc");
        if (directive == ".target" && code.contains("debug"))
            || (has_loc && (directive != ".loc" || code.contains([';', ':', '{', '}'])))
        {
            return None;
        }
        in_section |= directive == ".section";
        text.extend([if in_section || has_loc || directive == ".file" { "" } else { line }, "\n"]);
        in_section &= !code.contains('}');
    }
    Some(text)
}
