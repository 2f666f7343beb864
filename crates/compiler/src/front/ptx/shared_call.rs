//! Lowers a long instruction to a call, so that a module holds its code only once.

use anywarp_ir::{Builder, Expr, Function, Op, Type};

use super::symbols::Symbols;

impl Symbols<'_> {
    /// Calls the function `name`, which gives `count` values of type `ty`. The first call builds it
    /// with `body`, from parameters that are like `args`.
    pub fn call_shared<'a>(
        &self,
        name: &str,
        args: &[Expr<'a>],
        (ty, count): (Type, usize),
        body: impl for<'b> FnOnce(&'b Builder, &[Expr<'b>]) -> Vec<Expr<'b>>,
    ) -> Vec<Expr<'a>> {
        let function = self.helper(name, || {
            let b = Builder::new(Function::new(name));
            let params: Vec<_> = args.iter().map(|arg| b.param(arg.ty())).collect();
            let results: Vec<_> = body(&b, &params).into_iter().map(Expr::value).collect();
            b.finish(&results)
        });
        args[0].builder().inst(Op::Call(function), args, &vec![ty; count])
    }
}
