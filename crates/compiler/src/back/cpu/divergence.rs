//! Finds each value's [`Shape`], and the constructs whose lanes may part ways.

use anywarp_ir::{BinaryOp, Block, Builtin, Exit, Function, Inst, Label, Op, Space, Stmt, Type, Value};

use super::plan::{Layout, Plan};
use super::shape::{Pattern, Shape};

/// After this many rounds, whatever still changes is given up on. Ordinary code needs few.
const PATIENCE: usize = 16;

/// The jumps that leave or repeat one construct.
#[derive(Clone, Copy, Default)]
pub struct Jumps {
    /// Lanes may arrive at different times, so those that come first wait.
    pub diverge: bool,
    count: u32,
    /// Some jump lies in a loop, and can be taken several times before the lanes go on.
    repeat: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Construct {
    pub breaks: Jumps,
    pub continues: Jumps,
    /// Some lanes may jump past it while others come out at its end.
    pub loses_lanes: bool,
}

pub struct Divergence {
    shapes: Vec<Option<Shape>>,
    /// By label; the last one is the function itself.
    constructs: Vec<Construct>,
}

impl Divergence {
    pub fn new(function: &Function, plan: &Plan) -> Self {
        let found = Divergence {
            shapes: vec![None; function.value_types.len()],
            constructs: vec![Construct::default(); function.label_count as usize + 1],
        };
        let mut analysis = Analysis { function, plan, found, open: Vec::new(), round: 0, changed: true };
        function.params.iter().for_each(|param| analysis.found.shapes[param.index()] = Some(Shape::Varying));
        while std::mem::take(&mut analysis.changed) {
            analysis.construct(Label(function.label_count), &[], None, [&function.body]);
            analysis.round += 1;
        }
        analysis.found
    }

    pub fn shape(&self, value: Value) -> &Shape {
        self.shapes[value.index()].as_ref().unwrap_or(&Shape::Varying)
    }

    pub fn construct(&self, label: Label) -> Construct {
        self.constructs[label.index()]
    }
}

struct Open<'f> {
    label: Label,
    results: &'f [Value],
    /// Set for loops.
    params: Option<&'f [Value]>,
}

struct Analysis<'f> {
    function: &'f Function,
    plan: &'f Plan,
    found: Divergence,
    open: Vec<Open<'f>>,
    round: usize,
    changed: bool,
}

impl<'f> Analysis<'f> {
    fn construct(
        &mut self,
        label: Label,
        results: &'f [Value],
        params: Option<&'f [Value]>,
        blocks: impl IntoIterator<Item = &'f Block>,
    ) {
        self.open.push(Open { label, results, params });
        blocks.into_iter().for_each(|block| self.block(block));
        self.open.pop();
    }

    fn block(&mut self, block: &'f Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Inst(inst) => {
                    let shape = inst
                        .results
                        .first()
                        .map(|&first| self.result_shape(inst, self.function.type_of(first)));
                    inst.results.iter().for_each(|result| self.found.shapes[result.index()] = shape.clone());
                }
                Stmt::If(it) => {
                    if !self.found.shape(it.condition).is_uniform() {
                        self.changed |= !std::mem::replace(
                            &mut self.found.constructs[it.label.index()].breaks.diverge,
                            true,
                        );
                    }
                    self.construct(it.label, &it.results, None, stmt.blocks());
                }
                Stmt::Loop(it) => {
                    self.merge(&it.params, &it.inits, false);
                    self.construct(it.label, &it.results, Some(&it.params), stmt.blocks());
                }
                Stmt::Scope(it) => self.construct(it.label, &it.results, None, stmt.blocks()),
            }
        }
        self.exit(&block.exit);
    }

    fn exit(&mut self, exit: &Exit) {
        let (label, is_continue) = match *exit {
            Exit::Break(label, _) => (label, false),
            Exit::Continue(label, _) => (label, true),
            Exit::Return(_) | Exit::Unreachable => (self.open[0].label, false),
        };
        let at =
            self.open.iter().rposition(|open| open.label == label).expect("exits name enclosing constructs");
        let (target, left) = (&self.open[at], &self.open[at + 1..]);
        let constructs = &mut self.found.constructs;
        let lanes_wait_in = |it: &Construct| it.breaks.diverge || it.continues.diverge;
        let leaves_lanes_behind = left.iter().any(|open| lanes_wait_in(&constructs[open.label.index()]))
            || !is_continue && constructs[label.index()].continues.diverge;

        let construct = &mut constructs[label.index()];
        let jumps = if is_continue { &mut construct.continues } else { &mut construct.breaks };
        if self.round == 0 {
            jumps.count += 1;
            jumps.repeat |=
                self.open[at + usize::from(is_continue)..].iter().any(|open| open.params.is_some());
            self.changed = true;
        }
        self.changed |= leaves_lanes_behind && !std::mem::replace(&mut jumps.diverge, true);
        let jumps = *jumps;
        if jumps.diverge {
            left.iter().for_each(|open| constructs[open.label.index()].loses_lanes = true);
        }
        let targets = if is_continue { target.params.unwrap_or_default() } else { target.results };
        self.merge(targets, exit.args(), jumps.diverge && (jumps.count > 1 || jumps.repeat));
    }

    fn merge(&mut self, targets: &[Value], args: &[Value], mixes_lanes: bool) {
        for (target, &arg) in targets.iter().zip(args) {
            let (old, new) = (&self.found.shapes[target.index()], self.found.shape(arg));
            let mut joined = old.as_ref().map_or_else(|| new.clone(), |old| old.join(new));
            if mixes_lanes
                || self.round >= 2 * PATIENCE
                || self.round >= PATIENCE && old.as_ref() != Some(&joined)
            {
                joined = Shape::Varying;
            }
            self.changed |= old.as_ref() != Some(&joined);
            self.found.shapes[target.index()] = Some(joined);
        }
    }

    fn result_shape(&self, inst: &Inst, ty: Type) -> Shape {
        let args: Vec<&Shape> = inst.args.iter().map(|&arg| self.found.shape(arg)).collect();
        let uniform_if = |condition: bool| if condition { Shape::uniform(ty) } else { Shape::Varying };
        match inst.op {
            op if op.is_arithmetic() => Shape::of_arithmetic(op, ty, &args),
            Op::Builtin(builtin) => self.builtin_shape(builtin, ty),
            Op::GlobalAddress(id) => match self.plan.shared_offsets.get(&id) {
                Some(&offset) => Shape::known(ty, [offset.into()]),
                None => Shape::uniform(ty),
            },
            Op::FrameAddress if self.function.kernel.is_some() => Shape::known(ty, [0]),
            Op::FrameAddress | Op::BarrierCount | Op::ActiveMask => Shape::uniform(ty),
            Op::ToGeneric(Space::Local) | Op::FromGeneric(Space::Local) | Op::InSpace(Space::Local) => {
                Shape::Varying
            }
            Op::ToGeneric(_) | Op::FromGeneric(_) => {
                Shape::of_arithmetic(Op::Binary(BinaryOp::Add), ty, &[args[0], &Shape::uniform(ty)])
            }
            Op::InSpace(_) => uniform_if(args[0].is_uniform()),
            Op::Load(access) => uniform_if(access.space != Space::Local && args[0].is_uniform()),
            Op::Ballot | Op::WarpReduce(_) | Op::Shuffle => uniform_if(args[1].is_uniform()),
            _ => Shape::Varying,
        }
    }

    fn builtin_shape(&self, builtin: Builtin, ty: Type) -> Shape {
        let (lanes, layout) = (self.plan.style.lanes, self.plan.style.layout);
        let aligned =
            |offsets: u32| Shape::Regular(Pattern::new(ty, 0..offsets.into(), lanes.trailing_zeros()));
        match (builtin, layout) {
            (Builtin::ThreadX | Builtin::ThreadY | Builtin::ThreadZ, Layout::PackedWarps) => Shape::Varying,
            (Builtin::ThreadX, _) => aligned(lanes),
            (Builtin::BlockDimX, Layout::WholeWarps) => aligned(1),
            (Builtin::Lane, _) if lanes > 1 => Shape::known(ty, 0..lanes.into()),
            _ => Shape::uniform(ty),
        }
    }
}
