//! Appends statements to a function.

use std::cell::{Cell, RefCell};

use crate::{
    Access, Block, Builtin, Exit, Expr, Function, If, Inst, Label, Location, Loop, Op, Stmt, Type, Value,
    Values, Var, eval,
};

/// Builds a function's body. Methods take `&self`, so that [`Expr`] can overload operators.
///
/// ```
/// use anywarp_ir::{Builder, Function, Type};
///
/// let b = Builder::new(Function::new("clamped_square"));
/// let x = b.param(Type::F32);
/// let result = (x * x).min(4.0).value();
/// assert_eq!(b.finish(&[result]).results, [Type::F32]);
/// ```
pub struct Builder {
    function: RefCell<Function>,
    stmts: RefCell<Vec<Stmt>>,
    location: Cell<Location>,
}

impl Builder {
    pub fn new(function: Function) -> Self {
        Builder { function: RefCell::new(function), stmts: RefCell::default(), location: Cell::default() }
    }

    /// Makes the pending statements the body, which returns `results`.
    pub fn finish(self, results: &[Value]) -> Function {
        let mut function = self.function.into_inner();
        function.results = results.iter().map(|&value| function.type_of(value)).collect();
        function.body = Block { stmts: self.stmts.into_inner(), exit: Exit::Return(results.into()) };
        function
    }

    /// Gives the function back with its body as it was, for callers that use [`Self::take_stmts`].
    pub fn into_function(self) -> Function {
        self.function.into_inner()
    }

    /// Removes and returns the pending statements.
    pub fn take_stmts(&self) -> Vec<Stmt> {
        self.stmts.take()
    }

    pub fn with_function<T>(&self, edit: impl FnOnce(&mut Function) -> T) -> T {
        edit(&mut self.function.borrow_mut())
    }

    /// Sets the source line of the instructions that follow.
    pub fn at(&self, location: Location) {
        self.location.set(location);
    }

    pub fn push(&self, stmt: Stmt) {
        self.stmts.borrow_mut().push(stmt);
    }

    pub fn expr(&self, value: Value) -> Expr<'_> {
        Expr::new(self, value, self.function.borrow().type_of(value))
    }

    pub fn param(&self, ty: Type) -> Expr<'_> {
        let value = self.with_function(|function| function.new_value(ty));
        self.with_function(|function| function.params.push(value));
        self.expr(value)
    }

    /// Appends an instruction with any number of results.
    pub fn inst(&self, op: Op, args: &[Expr], result_types: &[Type]) -> Vec<Expr<'_>> {
        let results: Values =
            result_types.iter().map(|&ty| self.with_function(|f| f.new_value(ty))).collect();
        let exprs = results.iter().map(|&value| self.expr(value)).collect();
        let args = args.iter().map(|arg| arg.value()).collect();
        self.push(Stmt::Inst(Inst { op, args, results, location: self.location.get() }));
        exprs
    }

    /// Appends an instruction with one result.
    pub fn op(&self, op: Op, args: &[Expr], ty: Type) -> Expr<'_> {
        self.inst(op, args, &[ty])[0]
    }

    /// Appends an instruction without results.
    pub fn effect(&self, op: Op, args: &[Expr]) {
        self.inst(op, args, &[]);
    }

    pub fn bits(&self, ty: Type, bits: u64) -> Expr<'_> {
        self.op(Op::Const(ty.truncate(bits)), &[], ty)
    }

    pub fn int(&self, ty: Type, value: i64) -> Expr<'_> {
        self.bits(ty, value as u64)
    }

    pub fn float(&self, ty: Type, value: f64) -> Expr<'_> {
        self.bits(ty, eval::from_f64(ty, value))
    }

    pub fn bool(&self, value: bool) -> Expr<'_> {
        self.bits(Type::Bool, value.into())
    }

    pub fn builtin(&self, builtin: Builtin) -> Expr<'_> {
        let wide = matches!(builtin, Builtin::Clock | Builtin::Nanoseconds);
        self.op(Op::Builtin(builtin), &[], if wide { Type::I64 } else { Type::I32 })
    }

    pub fn load(&self, access: impl Into<Access>, address: Expr, ty: Type) -> Expr<'_> {
        self.op(Op::Load(access.into()), &[address], ty)
    }

    pub fn store(&self, access: impl Into<Access>, address: Expr, value: Expr) {
        self.effect(Op::Store(access.into()), &[address, value]);
    }

    /// Declares a variable and sets it.
    pub fn var(&self, initial: Expr) -> Var {
        let var = self.with_function(|function| function.new_var(initial.ty()));
        self.set(var, initial);
        var
    }

    pub fn get(&self, var: Var) -> Expr<'_> {
        let ty = self.function.borrow().var_types[var.index()];
        self.op(Op::Get(var), &[], ty)
    }

    pub fn set(&self, var: Var, value: Expr) {
        self.effect(Op::Set(var), &[value]);
    }

    /// Collects the statements that `build` appends into a block of their own.
    pub fn block(&self, build: impl FnOnce() -> Exit) -> Block {
        let outer = self.stmts.take();
        let exit = build();
        Block { stmts: self.stmts.replace(outer), exit }
    }

    pub fn if_else(&self, condition: Expr, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let label = self.with_function(Function::new_label);
        let then = self.block_leaving(label, then);
        let otherwise = self.block_leaving(label, otherwise);
        self.push_if(label, condition, then, otherwise);
    }

    pub fn if_(&self, condition: Expr, then: impl FnOnce()) {
        self.if_else(condition, then, || {});
    }

    /// Takes `exit` where `condition` holds.
    pub fn exit_if(&self, condition: Expr, exit: Exit) {
        let label = self.with_function(Function::new_label);
        let (then, otherwise) = (Block::exiting(exit), self.block_leaving(label, || {}));
        self.push_if(label, condition, then, otherwise);
    }

    /// Repeats `body` until it leaves through the label that it is given.
    pub fn loop_(&self, body: impl FnOnce(Label)) {
        let label = self.with_function(Function::new_label);
        let body = self.block(|| {
            body(label);
            Exit::Continue(label, Values::new())
        });
        let none = Values::new;
        self.push(Stmt::Loop(Box::new(Loop { label, inits: none(), params: none(), body, results: none() })));
    }

    pub fn while_<'b>(&'b self, condition: impl FnOnce() -> Expr<'b>, body: impl FnOnce()) {
        self.loop_(|label| {
            self.exit_if(!condition(), Exit::Break(label, Values::new()));
            body();
        });
    }

    fn push_if(&self, label: Label, condition: Expr, then: Block, otherwise: Block) {
        let (condition, results) = (condition.value(), Values::new());
        self.push(Stmt::If(Box::new(If { label, condition, then, otherwise, results })));
    }

    fn block_leaving(&self, label: Label, build: impl FnOnce()) -> Block {
        self.block(|| {
            build();
            Exit::Break(label, Values::new())
        })
    }
}
