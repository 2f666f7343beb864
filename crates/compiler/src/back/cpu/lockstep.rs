//! Tells whether lanes that have parted ways must still meet.
//!
//! A GPU lets the two arms of a branch wait for each other, at a barrier in each or at a shuffle in
//! each. Lanes in lockstep cannot do that, as one arm runs to its end before the other starts.

use anywarp_ir::{Block, Exit, Function, Inst, Label, Op, Stmt};

use super::divergence::Divergence;
use super::plan::{Layout, Plan};

pub fn parted_lanes_meet(function: &Function, plan: &Plan) -> bool {
    let divergence = &Divergence::new(function, plan);
    // In packed warps every branch on the thread index looks divergent, even one on the warp's number.
    let trusts_syncs = plan.style.layout == Layout::PackedWarps;
    let takes_all_lanes = |inst: &Inst| {
        let members =
            inst.args.last().filter(|_| inst.op.is_warp_wide() && !(trusts_syncs && inst.op == Op::WarpSync));
        members.is_some_and(|&members| divergence.shape(members).constant() == Some(u32::MAX.into()))
    };
    let kinds: [&dyn Fn(&Inst) -> bool; 2] =
        [&|inst| matches!(inst.op, Op::Barrier | Op::BarrierCount), &takes_all_lanes];
    kinds.into_iter().any(|is_meeting| {
        let whole = Open::new(Label(function.label_count), false);
        Walk { divergence, is_meeting, open: vec![whole] }.block(&function.body)
    })
}

struct Open {
    label: Label,
    /// Other lanes may be waiting here while the code inside runs.
    holds_lanes: bool,
    has_met: bool,
    /// The outermost construct that lanes have jumped to from inside, after a meeting.
    escaped_to: Option<usize>,
    /// Lanes that have been to a meeting wait here, while lanes that missed it run.
    holds_early_lanes: bool,
}

impl Open {
    fn new(label: Label, holds_lanes: bool) -> Open {
        Open { label, holds_lanes, has_met: false, escaped_to: None, holds_early_lanes: false }
    }
}

struct Walk<'a> {
    divergence: &'a Divergence,
    is_meeting: &'a dyn Fn(&Inst) -> bool,
    open: Vec<Open>,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block) -> bool {
        if block.stmts.iter().any(|stmt| self.stmt(stmt)) {
            return true;
        }
        let target = match block.exit {
            Exit::Break(label, _) | Exit::Continue(label, _) => {
                self.open.iter().rposition(|open| open.label == label)
            }
            Exit::Return(_) | Exit::Unreachable => None,
        };
        let target = target.unwrap_or(0);
        for open in self.open[target..].iter_mut().filter(|open| open.holds_lanes && open.has_met) {
            open.escaped_to = Some(open.escaped_to.map_or(target, |other| other.min(target)));
        }
        false
    }

    fn stmt(&mut self, stmt: &Stmt) -> bool {
        let Some(label) = stmt.label() else {
            if !matches!(stmt, Stmt::Inst(inst) if (self.is_meeting)(inst)) {
                return false;
            }
            self.open.iter_mut().for_each(|open| open.has_met = true);
            return self.open.iter().any(|open| open.holds_early_lanes);
        };
        let construct = self.divergence.construct(label);
        let arms_part = matches!(stmt, Stmt::If(it) if !self.divergence.shape(it.condition).is_uniform());
        self.open.push(Open::new(label, construct.breaks.diverge || construct.continues.diverge));
        for block in stmt.blocks() {
            if self.block(block) {
                return true;
            }
            if arms_part {
                self.release_waiting_lanes();
            }
        }
        self.release_waiting_lanes();
        self.open.pop();
        false
    }

    fn release_waiting_lanes(&mut self) {
        if let Some(target) = self.open.last().and_then(|open| open.escaped_to) {
            self.open[target].holds_early_lanes = true;
        }
    }
}
