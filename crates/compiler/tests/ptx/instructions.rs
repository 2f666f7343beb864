//! Single instructions, run in the interpreter.

use anywarp_compiler::passes::expand;
use anywarp_ir::{Module, Op, Type};

use crate::{call, harness, parse, run};

/// Each form of `recorded.txt`, with its cases.
pub fn recorded() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("recorded.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").unwrap())
}

fn expanded(form: &str) -> Module {
    let mut module = parse(&harness(form));
    expand::expand(&mut module, |_, _| false);
    module
}

#[test]
fn forms_give_what_a_gpu_gives() {
    for (form, cases) in recorded() {
        let module = expanded(form);
        for case in cases.split(", ") {
            let numbers: Vec<u64> = case.split(' ').map(|it| u64::from_str_radix(it, 16).unwrap()).collect();
            assert_eq!(call(&module, &numbers[..5]), numbers[5], "{form} on {case}");
        }
    }
}

#[test]
fn approximations_are_close() {
    let x = 0.75f32;
    let forms = [
        ("rsqrt.approx.ftz.f32 d, a", x.sqrt().recip()),
        ("sqrt.approx.f32 d, a", x.sqrt()),
        ("rcp.approx.f32 d, a", x.recip()),
        ("div.approx.f32 d, a, 3.0", x / 3.0),
        ("div.full.f32 d, a, 3.0", x / 3.0),
        ("sin.approx.f32 d, a", x.sin()),
        ("cos.approx.f32 d, a", x.cos()),
        ("lg2.approx.f32 d, a", x.log2()),
        ("ex2.approx.ftz.f32 d, a", x.exp2()),
        ("tanh.approx.f32 d, a", x.tanh()),
        ("cvt.rn.f16x2.f32 a, a, 0.0; ex2.approx.f16x2 a, a; mov.b32 {x, y}, a; cvt.f32.f16 d, y", x.exp2()),
        ("cvt.f64.f32 A, a; rsqrt.approx.f64 A, A; cvt.rn.f32.f64 d, A", x.sqrt().recip()),
    ];
    for (form, expected) in forms {
        let found = f32::from_bits(call(&expanded(form), &[x.to_bits().into()]) as u32);
        let tolerance = if form.contains("f16") { 1e-3 } else { 2e-6 };
        assert!((found - expected).abs() < tolerance, "{form} gave {found}");
    }
}

#[test]
fn fast_division_by_a_huge_number_gives_zero() {
    assert_eq!(run("", "div.approx.f32 d, 0f7E000000, 0fFF000000", &[]), 0x8000_0000);
}

#[test]
fn constants_follow_c() {
    let constants = [
        ("1 + 2 * 3 - (4 >> 1)", 5),
        ("-7 / 2", -3),
        ("-8 >> 1", -4),
        ("-8U >> 61", 7),
        ("(.u64)-1 > 0 ? 017 : 0b11", 15),
        ("!5 || 7 % 4 == 3 && 1.5 < 2", 1),
        ("~0xF0 & 0xFF ^ WARP_SZ", 0x2f),
        ("0d3FF8000000000000", 0x3ff8 << 48),
        ("-.15e+1", 0xbff8 << 48),
    ];
    for (text, expected) in constants {
        assert_eq!(run("", &format!("mov.b64 D, {text}"), &[]) as i64, expected, "{text}");
    }
}

#[test]
fn narrow_loads_extend_by_their_type() {
    let store = ".local .align 8 .b8 cell[8]; st.local.v4.u8 [cell+4], {a, b, 3, 4};";
    assert_eq!(run("", &format!("{store} ld.local.s8 D, [cell+4]"), &[0x180, 2]) as i64, -128);
    assert_eq!(run("", &format!("{store} ld.u8 d, cell[4]"), &[0x180, 2]), 0x80);
    let generic = "cvta.local.u64 A, cell; add.s64 A, A, 8; ld.volatile.u32 d, [A+-4]";
    assert_eq!(run("", &format!("{store} {generic}"), &[0x180, 2]), 0x0403_0280);
}

#[test]
fn constant_memory_is_told_from_global_memory() {
    let variables = ".const .u32 fixed[2]; .global .u32 free;";
    let test =
        |name| run(variables, &format!("mov.u64 A, {name}; isspacep.const q, A; isspacep.global r, A"), &[]);
    assert_eq!([test("fixed+4") >> 48, test("free") >> 48], [1, 2]);
}

#[test]
fn packed_atomics_update_each_half() {
    let cell = ".global .align 8 .b32 cell[2] = {0x3c004000, 0};";
    let body =
        "atom.add.noftz.f16x2 a, [cell], 0x3c003c00; atom.global.max.noftz.v2.f16 {x, y}, [cell], {4.0, 1.0};
                ld.global.b32 b, [cell]; mov.b64 D, {a, b}";
    assert_eq!(run(cell, body, &[]), 0x4000_4400_3c00_4000);
}

#[test]
fn a_phase_ends_when_arrivals_and_transactions_are_in() {
    let start =
        "mbarrier.init.shared.b64 [barrier], 2; mbarrier.arrive.expect_tx.shared.b64 A, [barrier], 16;
                 cp.async.mbarrier.arrive.noinc.shared.b64 [barrier];";
    let body = format!(
        "{start} mbarrier.test_wait.shared.b64 q, [barrier], A; mbarrier.complete_tx.shared.b64 [barrier], 16;
         mbarrier.try_wait.parity.shared::cta.b64 r, [barrier], 0; mbarrier.pending_count.b64 d, A"
    );
    assert_eq!(run(".shared .b64 barrier;", &body, &[]), (2 << 48) | 2);
}

#[test]
fn untyped_registers_that_hold_floats_become_float_variables() {
    let body = ".reg .b32 %r<4000000000>; ld.b32 %r3999999999, [A]; mov.b32 %r1, %r3999999999; add.f32 %r2, %r1, %r1";
    let function = &parse(&harness(body)).functions[0];
    assert_eq!(function.var_types.iter().filter(|&&ty| ty == Type::F32).count(), 3);
    let mut loaded = Vec::new();
    function.body.for_each_inst(&mut |inst| {
        if matches!(inst.op, Op::Load(_)) {
            loaded.push(function.type_of(inst.results[0]));
        }
    });
    assert_eq!(loaded, [Type::F32]);
}
