//! Directed rounding matches a software floating-point library bit for bit.

use anywarp_ir::eval::{from_f64, to_f64};
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{Op, RoundedOp, Rounding, Type};
use fastrand::Rng;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::{ENTRY, arguments, expanded, samples};

const FLOATS: [Type; 4] = [Type::F16, Type::BF16, Type::F32, Type::F64];

/// Runs every case in every direction against `reference`.
fn check(op: RoundedOp, from: Type, to: Type, cases: &[Vec<u64>], reference: impl Fn(&[u64], Round) -> u64) {
    let directions = [
        (Rounding::TowardZero, Round::TowardZero),
        (Rounding::Down, Round::TowardNegative),
        (Rounding::Up, Round::TowardPositive),
    ];
    for (direction, round) in directions {
        let module = expanded(Op::Rounded(op, direction), &vec![from; cases[0].len()], to);
        let mut interpreter = Interpreter::new(&module);
        for args in cases {
            let (got, wanted) = (interpreter.call(ENTRY, args).unwrap()[0], reference(args, round));
            let both_nan = to_f64(to, got).is_nan() && to_f64(to, wanted).is_nan();
            assert!(
                got == wanted || both_nan,
                "{op} {direction} {from} {args:x?} to {to}: {got:x}, not {wanted:x}"
            );
        }
    }
}

fn quad(value: f64) -> Quad {
    Double::from_bits(value.to_bits().into()).convert(&mut false).value
}

fn narrow(value: Quad, ty: Type, round: Round) -> u64 {
    fn to<F: Float>(value: Quad, round: Round) -> u64
    where
        Quad: FloatConvert<F>,
    {
        value.convert_r(round, &mut false).value.to_bits() as u64
    }
    match ty {
        Type::F16 => to::<Half>(value, round),
        Type::BF16 => to::<BFloat>(value, round),
        Type::F32 => to::<Single>(value, round),
        _ => to::<Double>(value, round),
    }
}

/// Rounding twice in one direction equals rounding once, so the work is done in quadruple precision.
fn arithmetic(op: RoundedOp, ty: Type, args: &[u64], round: Round) -> u64 {
    let arg = |index: usize| quad(to_f64(ty, args[index]));
    let result = match op {
        RoundedOp::Add => arg(0).add_r(arg(1), round).value,
        RoundedOp::Mul => arg(0).mul_r(arg(1), round).value,
        RoundedOp::Div => arg(0).div_r(arg(1), round).value,
        RoundedOp::Fma => (arg(0) * arg(1)).value.add_r(arg(2), round).value,
        RoundedOp::Sqrt => {
            // A step of Newton's method lands on the same side of the nearest f64 as the root does.
            let nearest = to_f64(ty, args[0]).sqrt();
            let refined = (quad(nearest) + (arg(0) / quad(nearest)).value).value.scalbn(-1);
            if nearest.is_normal() { refined } else { quad(nearest) }
        }
        _ => arg(0),
    };
    narrow(result, ty, round)
}

/// Operands that cancel, underflow and overflow more often than chance would have it.
fn related(ty: Type, rng: &mut Rng) -> [u64; 3] {
    let first = arguments::any(ty, rng);
    let (a, least, most) = (to_f64(ty, first), to_f64(ty, 1), to_f64(ty, from_f64(ty, f64::INFINITY) - 1));
    let tiny = least * f64::from(rng.i32(0..2 * ty.bits() as i32)).exp2();
    let second = match rng.u32(..6) {
        0 => arguments::near(ty, -a, rng),
        1 => arguments::near(ty, tiny / a, rng),
        2 => arguments::near(ty, most / a * (1.0 + rng.f64()), rng),
        3 => arguments::near(ty, a / tiny, rng),
        _ => arguments::any(ty, rng),
    };
    let product = a * to_f64(ty, second);
    let third = match rng.u32(..5) {
        0 => arguments::near(ty, -product.clamp(-most, most), rng),
        1 => arguments::near(ty, product * f64::from(rng.i32(-110..110)).exp2(), rng),
        2 => from_f64(ty, -a.mul_add(to_f64(ty, second), -to_f64(ty, from_f64(ty, product)))),
        3 => arguments::near(ty, tiny, rng),
        _ => arguments::any(ty, rng),
    };
    [first, second, third]
}

fn float_cases(ty: Type, arity: usize) -> Vec<Vec<u64>> {
    let mut rng = Rng::with_seed(arity as u64);
    let special = arguments::special(ty);
    let mut cases = Vec::new();
    for (&a, &b) in special.iter().flat_map(|a| special.iter().map(move |b| (a, b))) {
        cases.push([a, b, special[rng.usize(..special.len())]][..arity].to_vec());
    }
    cases.dedup();
    cases.extend((0..samples()).map(|_| related(ty, &mut rng)[..arity].to_vec()));
    cases
}

#[test]
fn arithmetic_is_exact() {
    use RoundedOp::*;
    for ty in [Type::F32, Type::F64] {
        for (op, arity) in [(Sqrt, 1), (Add, 2), (Mul, 2), (Div, 2), (Fma, 3)] {
            check(op, ty, ty, &float_cases(ty, arity), |args, round| arithmetic(op, ty, args, round));
        }
    }
}

#[test]
fn floats_convert_exactly() {
    for (from, to) in FLOATS.iter().flat_map(|&from| FLOATS.map(|to| (from, to))).filter(|(a, b)| a != b) {
        let mut rng = Rng::with_seed(0);
        let mut cases = float_cases(from, 1);
        let edges = arguments::special(to).into_iter().cycle().take(samples() / 4);
        cases.extend(edges.map(|edge| vec![arguments::near(from, to_f64(to, edge), &mut rng)]));
        check(RoundedOp::FloatToFloat, from, to, &cases, |args, round| {
            narrow(quad(to_f64(from, args[0])), to, round)
        });
    }
}

#[test]
fn integers_convert_exactly() {
    for from in [Type::I8, Type::I16, Type::I32, Type::I64] {
        let mut rng = Rng::with_seed(0);
        let least = arguments::sign_bit(from);
        let random = (0..samples() / 4).map(|_| (rng.i64(..) >> rng.u32(..64)) as u64);
        let ends = [0, u64::MAX, least - 1, least, least + 1];
        let cases: Vec<_> = ends.into_iter().chain(random).map(|bits| vec![from.truncate(bits)]).collect();
        for to in FLOATS {
            let convert = |value: i128, round| narrow(Quad::from_i128(value).value, to, round);
            check(RoundedOp::UnsignedToFloat, from, to, &cases, |args, round| convert(args[0].into(), round));
            check(RoundedOp::SignedToFloat, from, to, &cases, |args, round| {
                convert(from.sign_extend(args[0]).into(), round)
            });
        }
    }
}
