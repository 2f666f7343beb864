//! Widened f16 and bf16 operations give what `eval` says.

use anywarp_compiler::passes::{clean_up, widen_narrow_floats};
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{
    BinaryOp, Builder, CompareOp, ConvertOp, Function, Module, Op, Type, UnaryOp, eval, verify,
};
use fastrand::Rng;

use crate::ENTRY;

const NARROW: [Type; 2] = [Type::F16, Type::BF16];
const INTEGERS: [Type; 3] = [Type::I16, Type::I32, Type::I64];
const SAMPLES: usize = 3000;

fn check<const N: usize>(op: Op, from: Type, to: Type, cases: impl Iterator<Item = [u64; N]>) {
    let b = Builder::new(Function::new("entry"));
    let result = b.op(op, &[(); N].map(|()| b.param(from)), to).value();
    let mut function = b.finish(&[result]);
    widen_narrow_floats(&mut function);
    clean_up(&mut function);
    function.body.for_each_inst(&mut |inst| {
        let types = || inst.args.iter().chain(&inst.results).map(|&value| function.type_of(value));
        let is_left = match inst.op {
            Op::Convert(ConvertOp::FloatToFloat) => types().all(|ty| matches!(ty, Type::F16 | Type::F32)),
            op => op == Op::Convert(ConvertOp::Bitcast),
        };
        assert!(is_left || !types().any(|ty| NARROW.contains(&ty)), "{op:?} leaves {inst:?}");
    });
    let module = Module { functions: vec![function], ..Module::default() };
    verify(&module).unwrap();

    let mut interpreter = Interpreter::new(&module);
    let unless_nan = |bits| Some(bits).filter(|_| !(to.is_float() && eval::to_f64(to, bits).is_nan()));
    for args in cases {
        let found = interpreter.call(ENTRY, &args).unwrap()[0];
        let expected = eval::evaluate(op, from, to, &args).unwrap();
        assert_eq!(unless_nan(found), unless_nan(expected), "{op:?} of {from} {args:x?} to {to}");
    }
}

/// Seeded operands. Half are zeros, infinities, subnormals or short numbers, which make ties.
fn operands<const N: usize>(ty: Type) -> impl Iterator<Item = [u64; N]> {
    let (mut random, infinity) = (Rng::with_seed(1), eval::from_f64(ty, f64::INFINITY));
    let mut operand = move || {
        let bits = random.u64(..0x10000);
        match random.u8(..8) {
            0 => bits & 0x8000 | [0, 1, infinity - 1, infinity][random.usize(..4)],
            1 => bits & !infinity,
            2 | 3 => eval::from_f64(ty, f64::from(random.i8(..)) / 16.0),
            _ => bits,
        }
    };
    (0..SAMPLES).map(move |_| [(); N].map(|()| operand()))
}

/// Values of `wide` at and just beside the midpoints of `narrow`, where rounding twice goes wrong.
fn near_ties(wide: Type, narrow: Type) -> impl Iterator<Item = [u64; 1]> {
    operands(narrow).flat_map(move |[bits]| {
        let tie = (eval::to_f64(narrow, bits) + eval::to_f64(narrow, (bits + 1) & 0xffff)) / 2.0;
        let tie = if wide.is_float() { eval::from_f64(wide, tie) } else { tie as i128 as u64 };
        [-1, 0, 1].map(|step| [wide.truncate(tie.wrapping_add_signed(step))])
    })
}

#[test]
fn every_value_widens_and_has_the_right_root() {
    let all = || (0..0x10000).map(|bits| [bits]);
    for ty in NARROW {
        check(Op::Convert(ConvertOp::FloatToFloat), ty, Type::F32, all());
        check(Op::Unary(UnaryOp::Sqrt), ty, ty, all());
    }
}

#[test]
fn arithmetic_rounds_once() {
    use {BinaryOp::*, CompareOp::*, UnaryOp::*};
    for ty in NARROW {
        for op in [FNeg, FAbs, Floor, Ceil, Trunc, RoundEven] {
            check(Op::Unary(op), ty, ty, operands::<1>(ty));
        }
        for op in [FAdd, FSub, FMul, FDiv, FMin, FMax, CopySign] {
            check(Op::Binary(op), ty, ty, operands::<2>(ty));
        }
        for op in [FEq, FNe, FLt, FLe, Unordered] {
            check(Op::Compare(op), ty, Type::Bool, operands::<2>(ty));
        }
        check(Op::Fma, ty, ty, operands::<3>(ty));
    }
}

#[test]
fn conversions_round_once() {
    use ConvertOp::*;
    for ty in NARROW {
        for wide in [Type::F32, Type::F64] {
            check(Op::Convert(FloatToFloat), wide, ty, near_ties(wide, ty));
        }
        for to in NARROW.into_iter().chain([Type::F64]).filter(|&to| to != ty) {
            check(Op::Convert(FloatToFloat), ty, to, operands::<1>(ty));
        }
        for int in INTEGERS {
            for (from_int, to_int) in [(SignedToFloat, FloatToSigned), (UnsignedToFloat, FloatToUnsigned)] {
                check(Op::Convert(from_int), int, ty, near_ties(int, ty));
                check(Op::Convert(to_int), ty, int, operands::<1>(ty));
            }
        }
    }
}
