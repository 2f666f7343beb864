//! Every instruction that goes on to the next one, by family.

mod atomic;
mod barrier;
mod bit_fields;
mod compare;
mod convert;
mod counted_barrier;
mod float;
mod integer;
mod logic;
mod mbarrier;
mod memory;
mod moves;
pub mod narrow_floats;
mod video;
mod warp;

use super::context::Context;
use super::types::PtxType;
use super::{calls, matrix, texture};
use crate::Result;

pub fn lower(cx: &Context) -> Result<()> {
    let is_float =
        || cx.instruction.modifiers.iter().filter_map(|it| PtxType::from_name(it)).any(PtxType::is_float);
    match cx.opcode() {
        "add" | "sub" | "mul" | "div" | "mad" if is_float() => float::arithmetic(cx),
        "min" | "max" if is_float() => float::min_max(cx),
        "abs" | "neg" if is_float() => float::sign(cx),
        "fma" | "rcp" | "sqrt" => float::arithmetic(cx),
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => float::approximation(cx),
        "copysign" => float::copysign(cx),
        "testp" => float::testp(cx),

        "add" | "sub" | "addc" | "subc" => integer::add_sub(cx),
        "mul" | "mad" | "madc" | "mul24" | "mad24" => integer::multiply(cx),
        "div" | "rem" => integer::divide(cx),
        "min" | "max" => integer::min_max(cx),
        "abs" | "neg" => integer::sign(cx),
        "sad" => integer::sad(cx),
        "dp4a" | "dp2a" => integer::dot_product(cx),

        "and" | "or" | "xor" | "not" | "cnot" => logic::bitwise(cx),
        "lop3" => logic::lop3(cx),
        "shl" | "shr" => logic::shift(cx),
        "shf" => logic::funnel_shift(cx),
        "prmt" => logic::permute(cx),
        "popc" | "clz" | "brev" => bit_fields::count_or_reverse(cx),
        "bfind" => bit_fields::bfind(cx),
        "fns" => bit_fields::fns(cx),
        "bfe" => bit_fields::bfe(cx),
        "bfi" => bit_fields::bfi(cx),
        "bmsk" => bit_fields::bmsk(cx),
        "szext" => bit_fields::szext(cx),

        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" => video::scalar(cx),
        "vmad" => video::vmad(cx),
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => video::simd(cx, 2),
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => video::simd(cx, 4),

        "set" => compare::set(cx),
        "setp" => compare::setp(cx),
        "selp" => compare::selp(cx),
        "slct" => compare::slct(cx),
        "cvt" => convert::cvt(cx),
        "mov" => moves::mov(cx),
        "cvta" => moves::cvta(cx),
        "isspacep" => moves::isspacep(cx),

        "ld" | "ldu" => memory::load(cx),
        "st" => memory::store(cx),
        "cp" => memory::copy_async(cx),
        "membar" | "fence" => memory::fence(cx),
        "createpolicy" => memory::create_policy(cx),
        "atom" | "red" => atomic::atomic(cx),
        "bar" | "barrier" => barrier::barrier(cx),
        "mbarrier" => mbarrier::mbarrier(cx),

        "shfl" => warp::shuffle(cx),
        "vote" => warp::vote(cx),
        "match" => warp::match_(cx),
        "redux" => warp::redux(cx),
        "activemask" => warp::activemask(cx),
        "elect" => warp::elect(cx),

        "mma" => matrix::mma(cx),
        "wmma" => matrix::wmma(cx),
        "ldmatrix" => matrix::ldmatrix(cx),
        "stmatrix" => matrix::stmatrix(cx),
        "movmatrix" => matrix::movmatrix(cx),

        "tex" => texture::tex(cx),
        "tld4" => texture::tld4(cx),
        "txq" | "suq" => texture::query(cx),
        "suld" => texture::suld(cx),
        "sust" => texture::sust(cx),
        "sured" => texture::sured(cx),

        "call" => calls::call(cx),
        // These change only timing. Launches never overlap, so `griddepcontrol` has nothing to wait for.
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "nanosleep" | "pmevent" | "setmaxnreg"
        | "griddepcontrol" => {
            cx.ignore(|_| true);
            Ok(())
        }
        _ => Err(cx.unsupported_form()),
    }
}
