//! Functions and their structured bodies.

use smallvec::SmallVec;

use crate::{Kernel, Location, Op, Type, index_type};

index_type!(
    /// The result of an instruction or construct, or a parameter. Assigned once.
    Value
);
index_type!(
    /// A mutable scalar that starts as zero. Front ends use these; a pass turns them into values.
    Var
);
index_type!(
    /// Names a construct, so that blocks inside it can leave or repeat it.
    Label
);

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// Set for entry points. They have no `params` or `results`, and load from `Space::Param`.
    pub kernel: Option<Kernel>,
    pub params: Vec<Value>,
    pub results: Vec<Type>,
    /// Bytes of local memory at [`Op::FrameAddress`], private to each call.
    pub frame_size: u32,
    pub frame_align: u32,
    pub value_types: Vec<Type>,
    pub var_types: Vec<Type>,
    pub label_count: u32,
    pub body: Block,
}

impl Function {
    pub fn new(name: impl Into<String>) -> Self {
        Function { name: name.into(), frame_align: 1, ..Function::default() }
    }

    pub fn new_value(&mut self, ty: Type) -> Value {
        self.value_types.push(ty);
        Value(self.value_types.len() as u32 - 1)
    }

    pub fn new_var(&mut self, ty: Type) -> Var {
        self.var_types.push(ty);
        Var(self.var_types.len() as u32 - 1)
    }

    pub fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.value_types[value.index()]
    }

    /// Adds `size` bytes to the frame and returns their offset. The size saturates, at one that no
    /// back end accepts.
    pub fn reserve_frame(&mut self, size: u32, align: u32) -> u32 {
        let offset = self.frame_size.checked_next_multiple_of(align.max(1)).unwrap_or(u32::MAX);
        self.frame_size = offset.saturating_add(size);
        self.frame_align = self.frame_align.max(align);
        offset
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    pub exit: Exit,
}

/// How a block ends. There is no falling off the end.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Exit {
    /// Goes on after the enclosing construct with this label, giving it its results.
    Break(Label, Values),
    /// Repeats the enclosing loop with this label, giving it its parameters.
    Continue(Label, Values),
    /// Leaves the function. In a kernel, ends the thread.
    Return(Values),
    #[default]
    Unreachable,
}

impl Exit {
    pub fn args(&self) -> &[Value] {
        match self {
            Exit::Break(_, args) | Exit::Continue(_, args) | Exit::Return(args) => args,
            Exit::Unreachable => &[],
        }
    }

    pub fn args_mut(&mut self) -> &mut [Value] {
        match self {
            Exit::Break(_, args) | Exit::Continue(_, args) | Exit::Return(args) => args,
            Exit::Unreachable => &mut [],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Inst(Inst),
    If(Box<If>),
    Loop(Box<Loop>),
    Scope(Box<Scope>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq)]
pub struct If {
    pub label: Label,
    pub condition: Value,
    pub then: Block,
    pub otherwise: Block,
    pub results: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub label: Label,
    /// The values of `params` in the first round.
    pub inits: Values,
    pub params: Values,
    pub body: Block,
    pub results: Values,
}

/// A block that runs once, for the sake of its label.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub label: Label,
    pub body: Block,
    pub results: Values,
}

impl Stmt {
    pub fn label(&self) -> Option<Label> {
        match self {
            Stmt::Inst(_) => None,
            Stmt::If(it) => Some(it.label),
            Stmt::Loop(it) => Some(it.label),
            Stmt::Scope(it) => Some(it.label),
        }
    }

    pub fn label_mut(&mut self) -> Option<&mut Label> {
        match self {
            Stmt::Inst(_) => None,
            Stmt::If(it) => Some(&mut it.label),
            Stmt::Loop(it) => Some(&mut it.label),
            Stmt::Scope(it) => Some(&mut it.label),
        }
    }

    /// The values that the statement itself reads, apart from those read in its blocks.
    pub fn args(&self) -> &[Value] {
        match self {
            Stmt::Inst(it) => &it.args,
            Stmt::If(it) => std::slice::from_ref(&it.condition),
            Stmt::Loop(it) => &it.inits,
            Stmt::Scope(_) => &[],
        }
    }

    pub fn args_mut(&mut self) -> &mut [Value] {
        match self {
            Stmt::Inst(it) => &mut it.args,
            Stmt::If(it) => std::slice::from_mut(&mut it.condition),
            Stmt::Loop(it) => &mut it.inits,
            Stmt::Scope(_) => &mut [],
        }
    }

    pub fn results(&self) -> &[Value] {
        match self {
            Stmt::Inst(it) => &it.results,
            Stmt::If(it) => &it.results,
            Stmt::Loop(it) => &it.results,
            Stmt::Scope(it) => &it.results,
        }
    }

    pub fn results_mut(&mut self) -> &mut Values {
        match self {
            Stmt::Inst(it) => &mut it.results,
            Stmt::If(it) => &mut it.results,
            Stmt::Loop(it) => &mut it.results,
            Stmt::Scope(it) => &mut it.results,
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Stmt::Inst(_) => [None, None],
            Stmt::If(it) => [Some(&it.then), Some(&it.otherwise)],
            Stmt::Loop(it) => [Some(&it.body), None],
            Stmt::Scope(it) => [Some(&it.body), None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Stmt::Inst(_) => [None, None],
            Stmt::If(it) => [Some(&mut it.then), Some(&mut it.otherwise)],
            Stmt::Loop(it) => [Some(&mut it.body), None],
            Stmt::Scope(it) => [Some(&mut it.body), None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits the statement's instructions, nested ones included, in program order.
    pub fn for_each_inst<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        match self {
            Stmt::Inst(inst) => visit(inst),
            nested => nested.blocks().for_each(|block| block.for_each_inst(visit)),
        }
    }
}

impl Block {
    pub fn exiting(exit: Exit) -> Self {
        Block { stmts: Vec::new(), exit }
    }

    /// Visits every instruction, nested ones included, in program order.
    pub fn for_each_inst<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        self.stmts.iter().for_each(|stmt| stmt.for_each_inst(visit));
    }

    /// Visits every nested block and then this one.
    pub fn for_each_block<'a>(&'a self, visit: &mut impl FnMut(&'a Block)) {
        self.stmts.iter().flat_map(Stmt::blocks).for_each(|block| block.for_each_block(visit));
        visit(self);
    }

    /// Visits every nested block and then this one.
    pub fn for_each_block_mut(&mut self, visit: &mut impl FnMut(&mut Block)) {
        self.stmts.iter_mut().flat_map(Stmt::blocks_mut).for_each(|block| block.for_each_block_mut(visit));
        visit(self);
    }
}
