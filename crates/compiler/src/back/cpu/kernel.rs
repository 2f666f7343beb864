//! The loops around a kernel's code: over blocks, over rounds between barriers, and over groups.
//!
//! A round runs each group from where it stopped to its next barrier or its end. When a round is
//! over, every thread has reached the barrier or has ended.

use std::cell::RefCell;
use std::mem::offset_of;

use anywarp_ir::Type;

use super::abi::{Launch, Request, Worker};
use super::emitter::{Emitter, Group, RUNTIME_PARAMS, launch_field, local_stride, serve, worker_field};
use super::llvm::{BOOL, I32, I64, Mark, Slot, Ty, Val, Writer};
use super::plan::{Layout, Plan};
use super::program::Program;
use super::spin::spin_loops;
use crate::Result;

/// A group's state is the index of the point at which it goes on, or this.
const ENDED: i64 = -1;
/// Vector accesses to interleaved memory may pass its end by less than this.
const LOCAL_MARGIN: u32 = 64;

pub struct Scheduler {
    state: Slot,
    next_group: Mark,
    resume_points: RefCell<Vec<Mark>>,
    /// Whether some group of this round stopped at a barrier.
    at_barrier: Slot,
    /// Whether some group of this round, and of the last, stopped in a spin loop. That keeps
    /// barriers closed.
    spinning: Slot,
    was_spinning: Slot,
    /// The votes that have reached the barrier, and those of the barrier that opened last.
    votes: Slot,
    tally: Slot,
}

impl Scheduler {
    /// Stops the group until the barrier opens. Given votes, returns how many the block cast.
    pub fn barrier(&self, w: &Writer, votes: Option<Val>) -> Option<Val> {
        if let Some(votes) = votes {
            w.set(self.votes, w.add(w.get(self.votes), w.elementwise("ctpop", &[w.mask_bits(votes)])));
        }
        let wait = self.suspend(w, self.at_barrier);
        w.proceed_if(w.not(w.get(self.was_spinning)), wait);
        votes.map(|_| w.get(self.tally))
    }

    pub fn let_others_run(&self, w: &Writer) {
        self.suspend(w, self.spinning);
    }

    /// Returns the place that stops the group again.
    fn suspend(&self, w: &Writer, reason: Slot) -> Mark {
        let (stop, resume) = (w.mark(), w.mark());
        w.set(self.state, I32.int(self.resume_points.borrow().len() as i64));
        self.resume_points.borrow_mut().push(resume);
        w.jump(stop);
        w.enter(stop);
        w.set(reason, BOOL.int(1));
        w.jump(self.next_group);
        w.enter(resume);
        w.cross_suspension();
        stop
    }
}

/// Three nested counters, the first of which runs fastest.
struct Odometer {
    digits: [Slot; 3],
    limits: [Val; 3],
}

impl Odometer {
    fn new(w: &Writer, limits: [Val; 3]) -> Self {
        Odometer { digits: [(); 3].map(|()| w.slot(I32)), limits }
    }

    fn set(&self, w: &Writer, digits: [Val; 3]) {
        self.digits.iter().zip(digits).for_each(|(&slot, digit)| w.set(slot, digit));
    }

    /// Advances the first digit by `step` and goes to `next`. Goes on here after the last reading.
    fn advance(&self, w: &Writer, step: u32, next: Mark) {
        for ((&slot, &limit), step) in self.digits.iter().zip(&self.limits).zip([step, 1, 1]) {
            let digit = w.with_int("add", w.get(slot), step.into());
            w.set(slot, digit);
            w.proceed_if(w.compare("uge", digit, limit), next);
            w.set(slot, I32.int(0));
        }
    }
}

fn launch_size(w: &Writer, offset: usize) -> [Val; 3] {
    [0, 1, 2].map(|axis| launch_field(w, I32, offset + 4 * axis))
}

/// Defines the function `name`, which is an [`super::abi::KernelFn`]. Returns its context's size.
pub fn emit_entry(program: &Program, plan: &Plan, name: &str) -> Result<u32> {
    let w = Writer::new(program.unit);
    let (first, count) = (w.param(I64), w.param(I64));
    let contexts = w.temporary(format_args!("load ptr, {}", worker_field(&w, offset_of!(Worker, context))));
    let run = |layout: Layout| {
        let name = format!("{name}.{layout:?}");
        let args = [w.address_of(format_args!("ptr {contexts}")), first, count];
        w.call(&name, &format!("{RUNTIME_PARAMS}ptr {contexts}, "), &args, &[]);
        w.line("ret void");
        emit_blocks(program, &plan.with_layout(layout), &name)
    };
    let mut context_bytes = 0;
    if plan.style.layout == Layout::WholeWarps {
        let (packed, width) = (w.mark(), launch_field(&w, I32, offset_of!(Launch, block)));
        w.proceed_if(w.compare("eq", w.with_int("and", width, 31), I32.int(0)), packed);
        context_bytes = run(Layout::WholeWarps)?;
        w.enter(packed);
        context_bytes = context_bytes.max(run(Layout::PackedWarps)?);
    } else {
        context_bytes += run(Layout::Rows)?;
    }
    w.finish("void", name, RUNTIME_PARAMS, "");
    Ok(context_bytes)
}

fn emit_blocks(program: &Program, plan: &Plan, name: &str) -> Result<u32> {
    let w = Writer::new(program.unit);
    let (contexts, first, count) = (w.param(I64), w.param(I64), w.param(I64));
    let blocks = Odometer::new(&w, launch_size(&w, offset_of!(Launch, grid)));
    let [width, height] = [0, 1].map(|axis| w.resize(blocks.limits[axis], Type::I64, false));
    let row = w.binary("udiv", first, width);
    let start =
        [w.binary("urem", first, width), w.binary("urem", row, height), w.binary("udiv", row, height)];
    blocks.set(&w, start.map(|digit| w.resize(digit, Type::I32, false)));
    let remaining = w.slot(I64);
    w.set(remaining, count);

    let (next_block, end) = (w.mark(), w.mark());
    w.jump(next_block);
    w.enter(next_block);
    w.proceed_if(w.compare("ne", w.get(remaining), I64.int(0)), end);
    w.set(remaining, w.with_int("add", w.get(remaining), -1));
    for (axis, &digit) in blocks.digits.iter().enumerate() {
        w.line(format_args!(
            "store {}, {}",
            w.get(digit),
            worker_field(&w, offset_of!(Worker, block) + 4 * axis)
        ));
    }
    emit_block(&w, program, plan, contexts)?;
    blocks.advance(&w, 1, next_block);
    w.jump(end);
    w.enter(end);

    let context_bytes = w.context_bytes();
    let attributes = if plan.style.layout == Layout::PackedWarps { "noinline optsize" } else { "noinline" };
    w.finish_returning(&[], name, &format!("{RUNTIME_PARAMS}ptr noalias %contexts, "), attributes);
    Ok(context_bytes)
}

fn emit_block(w: &Writer, program: &Program, plan: &Plan, contexts: Val) -> Result<()> {
    let function = &program.module.functions[plan.kernel.index()];
    let mut suspends = !spin_loops(function).is_empty();
    function.body.for_each_inst(&mut |inst| suspends |= inst.op.is_barrier());

    let (lanes, one) = (plan.style.lanes, I32.int(1));
    let mut size = launch_size(w, offset_of!(Launch, block));
    if plan.style.layout == Layout::PackedWarps {
        size = [w.binary("mul", w.binary("mul", size[0], size[1]), size[2]), one, one];
    }
    let groups = Odometer::new(w, size);
    groups.set(w, [I32.int(0); 3]);
    let zeroed = |ty: Ty| {
        let slot = w.slot(ty);
        w.set(slot, ty.int(0));
        slot
    };
    let (context_offset, has_started) = (zeroed(I64), zeroed(BOOL));
    let [at_barrier, spinning, was_spinning] = [BOOL; 3].map(zeroed);
    let [votes, tally] = [I32; 2].map(zeroed);
    let (group_head, dispatch, start, next_group) = (w.mark(), w.mark(), w.mark(), w.mark());
    w.jump(group_head);

    w.enter(group_head);
    let thread = groups.digits.map(|digit| w.get(digit));
    let row = w.add(w.binary("mul", thread[2], size[1]), thread[1]);
    let first = w.add(w.binary("mul", row, size[0]), thread[0]);
    let lane = w.ramp(Ty::new(Type::I32, lanes), 1);
    let mask = match plan.style.layout {
        Layout::WholeWarps => lane.ty.of(Type::Bool).int(1),
        _ if lanes == 1 => lane.ty.of(Type::Bool).int(1),
        _ => w.compare("slt", lane, w.splat(w.binary("sub", size[0], thread[0]), lanes)),
    };
    let offset = w.get(context_offset);
    let (local, reserved) = if plan.style.interleaves_local {
        (
            w.add(contexts, offset),
            if plan.local_bytes > 0 { plan.local_bytes * lanes + LOCAL_MARGIN } else { 0 },
        )
    } else {
        // Groups that run to their end one after the other can all use the same memory.
        let skipped = if suspends { w.binary("mul", first, local_stride(w, plan)) } else { I32.int(0) };
        let all = w.def(I64, format_args!("load i64, {}", worker_field(w, offset_of!(Worker, local))));
        (w.add(all, w.resize(skipped, Type::I64, false)), 0)
    };
    w.open_context(format_args!("getelementptr inbounds i8, ptr %contexts, {offset}"), reserved);
    let scheduler = suspends.then(|| {
        let (state, resume_points) = (w.context_slot(I32), RefCell::default());
        Scheduler { state, next_group, resume_points, at_barrier, spinning, was_spinning, votes, tally }
    });
    w.branch(w.get(has_started), dispatch, start);

    w.enter(start);
    w.cross_suspension();
    let mut emitter =
        Emitter::new(w, program, plan, function, Group { local, frame: I32.int(0), first, thread }, mask);
    emitter.scheduler = scheduler.as_ref();
    emitter.body()?;
    let mut cases = String::new();
    if let Some(scheduler) = &scheduler {
        w.set(scheduler.state, I32.int(ENDED));
        cases.extend(
            scheduler
                .resume_points
                .borrow()
                .iter()
                .enumerate()
                .map(|(index, mark)| format!("i32 {index}, {mark} ")),
        );
    }
    w.jump(next_group);
    w.enter(dispatch);
    let state = scheduler.as_ref().map_or(I32.int(ENDED), |scheduler| w.get(scheduler.state));
    w.line(format_args!("switch {state}, {next_group} [{cases}]"));

    w.enter(next_group);
    if suspends {
        w.set(context_offset, w.with_int("add", offset, w.context_bytes().into()));
    }
    groups.advance(w, lanes, group_head);
    if let Some(scheduler) = &scheduler {
        w.set(context_offset, I64.int(0));
        w.set(has_started, BOOL.int(1));
        end_round(w, scheduler, group_head);
    }
    Ok(())
}

/// Starts another round at `again`, unless every group has ended.
fn end_round(w: &Writer, scheduler: &Scheduler, again: Mark) {
    let Scheduler { at_barrier, spinning, was_spinning, votes, tally, .. } = *scheduler;
    let (waits, spins) = (w.get(at_barrier), w.get(spinning));
    w.set(at_barrier, BOOL.int(0));
    w.set(spinning, BOOL.int(0));
    w.set(was_spinning, spins);
    let hold = || {
        serve(w, Request::Yield, &[]);
        Vec::new()
    };
    let open_barrier = || {
        w.set(tally, w.get(votes));
        w.set(votes, I32.int(0));
        Vec::new()
    };
    w.choose(spins, hold, open_barrier);
    w.proceed_if(w.not(w.binary("or", waits, spins)), again);
}
