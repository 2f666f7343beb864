//! Operations across a warp.

use anywarp_ir::{BinaryOp, Inst, Op, Type};

use super::abi::{Isa, Mailbox};
use super::arithmetic::{binary, extremum_name};
use super::emitter::Emitter;
use super::llvm::{I32, Ty, Val, Writer};
use super::scheduler::Scheduler;

const LANES: u32 = 32;
const WORDS: Ty = Ty { element: Type::I32, lanes: LANES };

/// The operation for a group that is a warp.
pub fn emit(emitter: &Emitter, inst: &Inst) -> Option<Val> {
    let (w, mask) = (emitter.w, emitter.mask);
    let value = || emitter.vector(inst.args[0]);
    let members = || emitter.operand(inst.args[1]);
    Some(match inst.op {
        Op::ActiveMask => w.mask_bits(mask),
        Op::Ballot => {
            let members = members();
            w.binary("and", w.splat(w.mask_bits(w.binary("and", value(), mask)), members.ty.lanes), members)
        }
        Op::Shuffle => shuffle(emitter, inst),
        Op::MatchAny => w.binary("and", match_any(w, value(), mask), w.splat(members(), LANES)),
        Op::WarpReduce(op) => reduce(w, op, value(), members(), mask),
        // The lanes are in step already.
        _ => return None,
    })
}

/// The operation for a thread that runs on its own.
pub fn by_mail(emitter: &Emitter, scheduler: &Scheduler, inst: &Inst) -> Val {
    let (w, zero) = (emitter.w, I32.int(0));
    let scalar = |&arg| w.extract(emitter.vector(arg), zero);
    let args: Vec<Val> = inst.args.iter().map(scalar).collect();
    let value = w.cast(
        "bitcast",
        *args.first().unwrap_or(&zero),
        args.first().map_or(Type::I32, |arg| arg.ty.element.as_int()),
    );
    let (op, source) = match inst.op {
        Op::ActiveMask => (Mailbox::ACTIVE_MASK, zero),
        Op::Shuffle => (Mailbox::SHUFFLE, args[1]),
        Op::MatchAny => (Mailbox::MATCH, zero),
        Op::WarpReduce(op) => (Mailbox::REDUCE, I32.int(op as i64)),
        Op::Ballot => (Mailbox::BALLOT, zero),
        _ => (Mailbox::SYNC, zero),
    };
    let request =
        [I32.int(op.into()), *args.last().unwrap_or(&zero), source, w.resize(value, Type::I64, false)];
    let answer = scheduler.meet(w, request, emitter.group.first);
    inst.results
        .first()
        .map_or(answer, |&result| w.cast("bitcast", answer, emitter.held_type(result).element))
}

fn shuffle(emitter: &Emitter, inst: &Inst) -> Val {
    let (w, source) = (emitter.w, inst.args[1]);
    let values = emitter.vector(inst.args[0]);
    // CUDA leaves an absent lane's value undefined; sums over a partial warp count on zero.
    let values = w.select(emitter.mask, values, values.ty.int(0));
    match emitter.shape(source).pattern() {
        Some(lane) if lane.is_uniform() => w.extract(values, w.with_int("and", emitter.held(source), 31)),
        Some(lanes) if lanes.is_known() => {
            w.shuffle(values, values, (0..32).map(|lane| lanes.at(lane) as usize % 32))
        }
        _ => w.cast(
            "bitcast",
            permute(w, w.cast("bitcast", values, Type::I32), emitter.vector(source)),
            values.ty.element,
        ),
    }
}

fn permute(w: &Writer, values: Val, sources: Val) -> Val {
    if w.unit.isa == Isa::Avx512 {
        let halves = w.split(values, 16);
        let pick = |sources: Val| {
            w.intrinsic("x86.avx512.vpermi2var.d.512", sources.ty, &[halves[0], sources, halves[1]])
        };
        return w.concat(&w.split(sources, 16).into_iter().map(pick).collect::<Vec<_>>());
    }
    w.helper("permute", "noinline", &[values, sources], &[WORDS], |w, args| {
        let table = w.slot(WORDS);
        w.set(table, args[0]);
        let start = w.address_of(table);
        let offsets = w.with_int("mul", w.with_int("and", args[1], 31), 4);
        let insert = |result: Val, lane: i64| {
            let value =
                w.load(I32, w.add(start, w.resize(w.extract(offsets, I32.int(lane)), Type::I64, false)));
            w.def(WORDS, format_args!("insertelement {result}, {value}, i32 {lane}"))
        };
        vec![(0..LANES.into()).fold(WORDS.int(0), insert)]
    })[0]
}

fn match_any(w: &Writer, values: Val, mask: Val) -> Val {
    w.helper("match", "noinline", &[values, mask], &[WORDS], |w, args| {
        let peers = |_, own: &[Val]| {
            Some(w.mask_bits(w.binary("and", w.compare("eq", args[0], w.splat(own[0], LANES)), args[1])))
        };
        w.each_lane(args[1], &args[..1], peers).into_iter().collect()
    })[0]
}

fn reduce(w: &Writer, op: BinaryOp, values: Val, members: Val, mask: Val) -> Val {
    if members.is_vector() {
        return w.helper(
            &format!("reduce.{op}"),
            "noinline",
            &[values, members, mask],
            &[WORDS],
            |w, args| {
                w.each_lane(args[2], &args[1..2], |_, own| Some(reduce(w, op, args[0], own[0], args[2])))
                    .into_iter()
                    .collect()
            },
        )[0];
    }
    let identity = WORDS.int(match op {
        BinaryOp::And | BinaryOp::MinU => -1,
        BinaryOp::MinS => i32::MAX.into(),
        BinaryOp::MaxS => i32::MIN.into(),
        _ => 0,
    });
    let counted =
        binary(w, BinaryOp::And, mask, w.def(mask.ty, format_args!("bitcast {members} to {}", mask.ty)));
    w.reduce(extremum_name(op), w.select(counted, values, identity))
}
