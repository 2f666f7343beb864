//! Scopes, control flow, calls and variables.

use anywarp_compiler::front::ptx;
use anywarp_ir::interpret::{Fault, Interpreter};
use anywarp_ir::{FunctionId, MathFn, Op, Space, TrapCause};

use crate::{harness, parse, run};

pub const SAMPLE: &str = include_str!("sample.ptx");

#[test]
fn the_sample_kernel_runs() {
    let module = ptx::parse(SAMPLE).unwrap();
    anywarp_ir::verify(&module).unwrap();
    let mut interpreter = Interpreter::new(&module);
    let out = interpreter.allocate(&[0; 16]);
    let params = [&[3, 0, 0, 0, 0, 0, 0, 0][..], &out.to_le_bytes(), &[0, 0, 5, 0, 0, 0]].concat();
    interpreter.run_kernel(FunctionId(0), &params).unwrap();
    let words =
        interpreter.bytes(out, 16).unwrap().chunks(4).map(|it| u32::from_le_bytes(it.try_into().unwrap()));
    assert_eq!(words.collect::<Vec<_>>(), [120, 30, 0x0201, 13]);
}

#[test]
fn the_interface_lists_kernels_variables_and_externs() {
    let interface = ptx::interface(SAMPLE).unwrap();
    let (name, kernel) = &interface.kernels[0];
    assert_eq!((name.as_str(), kernel.max_threads), ("sample", Some(128)));
    let layout: Vec<_> = kernel.params.iter().map(|param| (param.offset, param.size)).collect();
    assert_eq!(layout, [(0, 1), (8, 8), (16, 6)]);
    assert_eq!(Some(kernel), ptx::parse(SAMPLE).unwrap().functions[0].kernel.as_ref());
    let variables: Vec<_> =
        interface.variables.iter().map(|it| (&*it.name, it.space, it.size, it.is_managed)).collect();
    let expected = [
        ("table", Space::Const, 24, false),
        ("packed", Space::Global, 9, false),
        ("methods", Space::Global, 16, true),
    ];
    assert_eq!(variables, expected);
    assert_eq!(interface.extern_functions, ["free", "nowhere"]);
}

#[test]
fn scopes_hide_registers_and_labels() {
    let inner = "{ .reg .b32 a; mov.u32 a, 3; again: add.u32 d, d, 10; sub.u32 a, a, 1; setp.ne.u32 p, a, 0; @p bra again; }";
    let body = format!("again: {inner} {inner} sub.u32 a, a, 1; setp.eq.u32 p, a, 0; @!p bra again");
    assert_eq!(run("", &body, &[2]), 120);
    let numbered =
        ".reg .b32 t<20>; mov.u32 t1, 1; mov.u32 t12, 2; { .reg .b32 t<2>; mov.u32 t1, 4; mov.u32 t12, 8; }";
    assert_eq!(run("", &format!("{numbered} add.u32 d, t1, t12"), &[]), 9);
}

#[test]
fn branch_tables_reach_every_target() {
    let targets: Vec<_> = (0..1000).map(|index| format!("case{}", index / 2)).collect();
    let cases: String =
        (0..500).map(|case| format!("case{case}: mov.u32 d, {case}; bra.uni done;")).collect();
    let body =
        format!("list: .branchtargets {}; @p brx.idx a, list; {cases} done: mov.u32 d, d", targets.join(","));
    let module = parse(&harness(&body));
    for index in [0, 1, 2, 499, 500, 998, 999] {
        assert_eq!(crate::call(&module, &[index, 0, 0, 0, 1]), index / 2);
    }
    assert_eq!(crate::call(&module, &[700]), 0);
}

#[test]
fn parameters_keep_their_bytes_in_every_layout() {
    for (align, size) in [(1, 11), (2, 12), (4, 12), (8, 16), (16, 16)] {
        for read in [
            "ld.param.u8 t, [in+9]",
            "mov.b64 P, in; ld.param.u8 t, [P+9]",
            "cvta.local.u64 P, in; ld.u8 t, [P+9]",
        ] {
            let blob = |name| format!(".param .align {align} .b8 {name}[{size}]");
            let (input, output) = (blob("in"), blob("out"));
            let callee =
                format!(".func ({output}) f({input}) {{ .reg .b64 P, t; {read}; st.param.u8 [out+3], t; }}");
            let body = format!(
                "{input}; {output}; st.param.v2.u8 [in+8], {{b, a}}; st.param.u8 [in+10], b;
                 mov.u64 A, f; like: .callprototype ({0}) _ ({0}); call (out), A, (in), like; ld.param.u8 d, [out+3]",
                blob("_")
            );
            assert_eq!(run(&callee, &body, &[0x5a, 0xff]), 0x5a, "{align}, {size}, {read}");
        }
    }
}

#[test]
fn registers_and_constants_can_be_arguments() {
    let callee = ".func (.reg .pred less, .reg .f32 sum) f(.reg .f32 u, .param .s16 v) {
        .reg .f32 t; ld.param.s16 t, [v]; cvt.rn.f32.s32 t, t; add.f32 sum, u, t; setp.lt.f32 less, u, t; }";
    assert_eq!(run(callee, "call (q, d), f, (0.5, x)", &[2]), (1 << 48) | u64::from(2.5f32.to_bits()));
}

#[test]
fn traps_and_exits_leave_from_any_depth() {
    let module = parse(
        ".func stop(.reg .pred fail) { @fail trap; exit; } .func outer(.reg .pred p) { call stop, (p); trap; }",
    );
    let mut interpreter = Interpreter::new(&module);
    assert_eq!(interpreter.call(FunctionId(1), &[0]), Ok(vec![]));
    assert_eq!(interpreter.call(FunctionId(1), &[1]), Err(Fault::Trap(TrapCause::Explicit)));
}

#[test]
fn math_calls_become_operations() {
    let declaration = ".extern .func (.param .b64 r) __anywarp_pow_f64(.param .b64 a, .param .b64 b);";
    let module = parse(&format!("{declaration} {}", harness("call (D), __anywarp_pow_f64, (A, B)")));
    let mut found = 0;
    module.functions[0]
        .body
        .for_each_inst(&mut |inst| found += usize::from(inst.op == Op::Math(MathFn::Pow)));
    assert_eq!((module.functions.len(), found), (1, 1));
}

#[test]
fn dynamic_shared_memory_alone_has_no_size() {
    let module =
        parse(".extern .shared .align 16 .b8 a[]; .entry k() { .shared .u32 a[3]; { .shared .b8 a[0]; } }");
    assert_eq!(module.globals.iter().map(|it| it.size).collect::<Vec<_>>(), [0, 12, 1]);
    assert!(
        module.globals[1].name != module.globals[0].name && module.globals[1].name != module.globals[2].name
    );
}

#[test]
fn reserved_shared_memory_is_cleared_for_each_block() {
    let module = parse(
        ".entry k() { .reg .b32 at, old; .reg .pred dirty; mov.u32 at, %reserved_smem_offset_1;
         atom.shared.exch.b32 old, [at+284], 1; setp.ne.u32 dirty, old, 0; @dirty trap; }",
    );
    let mut interpreter = Interpreter::new(&module);
    assert_eq!([0, 1].map(|_| interpreter.run_kernel(FunctionId(0), &[])), [Ok(()), Ok(())]);
}
