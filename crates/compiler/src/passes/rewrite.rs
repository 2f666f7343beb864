//! The frame of a pass that replaces single instructions.

use anywarp_ir::{Builder, Expr, Function, Inst, Stmt, Value};
use rustc_hash::FxHashMap;

/// Offers each instruction and its arguments to `replace`, which either declines, or appends a
/// replacement and gives its results.
pub fn rewrite(
    function: &mut Function,
    mut replace: impl for<'b> FnMut(&'b Builder, &Inst, &[Expr<'b>]) -> Option<Vec<Expr<'b>>>,
) {
    let mut body = std::mem::take(&mut function.body);
    let b = Builder::new(std::mem::take(function));
    let mut aliases: FxHashMap<Value, Value> = FxHashMap::default();
    body.for_each_block_mut(&mut |block| {
        for stmt in std::mem::take(&mut block.stmts) {
            if let Stmt::Inst(inst) = &stmt {
                b.at(inst.location);
                let args: Vec<Expr> = inst.args.iter().map(|&arg| b.expr(arg)).collect();
                if let Some(results) = replace(&b, inst, &args) {
                    aliases.extend(
                        inst.results.iter().copied().zip(results.iter().map(|result| result.value())),
                    );
                    continue;
                }
            }
            b.push(stmt);
        }
        block.stmts = b.take_stmts();
    });
    *function = b.into_function();
    if !aliases.is_empty() {
        let resolve = |arg: &mut Value| {
            while let Some(&alias) = aliases.get(arg) {
                *arg = alias;
            }
        };
        body.for_each_block_mut(&mut |block| {
            block.stmts.iter_mut().flat_map(Stmt::args_mut).chain(block.exit.args_mut()).for_each(resolve);
        });
    }
    function.body = body;
}
