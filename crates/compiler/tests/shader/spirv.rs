//! SPIR-V that lavapipe cannot run, as it has no warps, is checked by `spirv-val`.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

use anywarp_compiler::back::spirv::{self, Code, Features, Input};
use anywarp_compiler::shader::{Program, Specialization, Target};

const PTX: &str = "
.version 7.8
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 tile[];
.visible .entry warps(.param .u64 out, .param .u32 unused, .param .f32 scale) {
    .reg .pred %p; .reg .b32 %r<8>; .reg .f32 %f<5>; .reg .b64 %d<3>;
    ld.param.u64 %d0, [out];
    ld.param.f32 %f0, [scale];
    mov.u32 %r0, %tid.y;
    mov.u32 %r1, %laneid;
    shfl.sync.bfly.b32 %r2, %r0, 1, 31, -1;
    setp.lt.u32 %p, %r2, %r1;
    vote.sync.ballot.b32 %r3, %p, -1;
    redux.sync.max.s32 %r4, %r3, -1;
    cvt.u64.u32 %d1, %r4;
    atom.shared.add.u64 %d2, [tile + 16], %d1;
    red.shared.add.f32 [tile], %f0;
    bar.sync 0;
    ld.shared.v4.f32 {%f1, %f2, %f3, %f4}, [tile];
    fma.rn.f32 %f1, %f1, %f2, %f0;
    st.volatile.global.f32 [%d0], %f1;
    membar.gl;
    red.global.max.u64 [%d0 + 8], %d2;
    ret;
}";

fn richest() -> Target {
    let widths = vec![16, 32, 64];
    let spirv = Features {
        explicit_shared_layout: true,
        keeps_subnormals: widths.clone(),
        keeps_special_values: widths.clone(),
        rounds_to_even: widths,
        ..Features::default()
    };
    let apple = Target::metal();
    let language = Target::vulkan().language;
    Target { language, f64: true, atomic_i64: true, shared_atomic_f32_add: true, spirv, ..apple }
}

fn emit(target: &Target, block: Option<[u32; 3]>) -> Code {
    emit_from(PTX, target, block)
}

fn emit_from(ptx: &str, target: &Target, block: Option<[u32; 3]>) -> Code {
    emit_program(&Program::parse(ptx).unwrap(), target, block)
}

fn emit_program(program: &Program, target: &Target, block: Option<[u32; 3]>) -> Code {
    let kernel = program.kernels()[0];
    let specialization =
        Specialization { block, pointers: program.likely_pointers(kernel), ..Default::default() };
    spirv::emit(&program.lower(kernel, &specialization, target).unwrap(), target).unwrap()
}

fn validate(code: &Code) -> Result<(), String> {
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let Ok(mut child) = command.spawn() else {
        eprintln!("skipped: spirv-val is not installed");
        return Ok(());
    };
    child.stdin.take().unwrap().write_all(&code.to_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[test]
fn modules_are_valid_for_any_block() {
    for target in [richest(), Target::vulkan()] {
        for block in [None, Some([32, 4, 1]), Some([5, 3, 2])] {
            assert_eq!(validate(&emit(&target, block)), Ok(()), "{block:?}");
        }
    }
}

#[test]
fn only_whole_warps_are_required_to_be_full() {
    let needs = |target, block| emit(&target, Some(block)).pipeline;
    assert!(needs(richest(), [16, 2, 1]).full_warps);
    let partial = needs(richest(), [5, 3, 2]);
    assert!(partial.warps && !partial.full_warps);
    assert!(!needs(Target::vulkan(), [16, 2, 1]).warps);
}

#[test]
fn only_what_is_read_is_pushed() {
    let inputs = emit(&richest(), Some([32, 1, 1])).pipeline.inputs;
    let pushed: Vec<Input> = inputs.push_constants.iter().map(|&(_, input)| input).collect();
    assert!(matches!(pushed[..], [Input::Word(12), Input::Array(_)]), "{pushed:?}");
}

/// For each barrier, whether it covers device memory.
fn barriers(steps: &str) -> Vec<bool> {
    let step = |name| match name {
        "load" => "ld.global.u32 %v, [%p];",
        "store" => "st.global.u32 [%p + 4], %v;",
        "put" => "st.shared.u32 [tile], %v;",
        "get" => "ld.shared.u32 %v, [tile + 4];",
        "fence" => "membar.gl;",
        "|" => "bar.sync 0;",
        "{" => "again:",
        _ => "sub.u32 %n, %n, 1; setp.ne.u32 %more, %n, 0; @%more bra again;",
    };
    let ptx = format!(
        ".version 7.8 .target sm_80 .address_size 64
         .visible .entry steps(.param .u64 p, .param .u32 n) {{
             .shared .align 4 .b8 tile[8];
             .reg .b64 %p; .reg .b32 %v, %n; .reg .pred %more;
             ld.param.u64 %p, [p]; ld.param.u32 %n, [n]; mov.u32 %v, %tid.x;
             {} ret;
         }}",
        steps.split(' ').map(step).collect::<String>()
    );
    barriers_in(&emit_from(&ptx, &richest(), Some([64, 1, 1])))
}

fn barriers_in(code: &Code) -> Vec<bool> {
    const CONSTANT: u32 = 43;
    const CONTROL_BARRIER: u32 = 224;
    const UNIFORM_MEMORY: u32 = 0x40;
    let (mut rest, mut constants, mut found) = (&code.words[5..], HashMap::new(), Vec::new());
    while let Some(&head) = rest.first() {
        let inst = rest.split_off(..head as usize >> 16).unwrap();
        match head & 0xffff {
            CONSTANT => _ = constants.insert(inst[2], inst[3]),
            CONTROL_BARRIER => found.push(constants[&inst[3]] & UNIFORM_MEMORY != 0),
            _ => {}
        }
    }
    found
}

#[test]
fn a_barrier_covers_device_memory_where_threads_could_race() {
    assert_eq!(barriers("{ load put | get put | } get store"), [false, false]);
    assert_eq!(barriers("load | store"), [true]);
    assert_eq!(barriers("store | load put | get store"), [true, false]);
    assert_eq!(barriers("store put | get put"), [false]);
    assert_eq!(barriers("{ load put | get store }"), [true]);
    assert_eq!(barriers("fence | load put"), [true]);
}

#[test]
fn a_barrier_need_not_wait_for_reads_of_unchanging_memory() {
    for (promise, waits) in [("", true), ("unchanging", false)] {
        let text = format!(
            "kernel @copy(from: 0 8 {promise}, to: 8 8) {{
               %first: i64 = const 0
               %second: i64 = const 8
               %from: i64 = load.param %first
               %to: i64 = load.param %second
               %value: i32 = load.global %from
               barrier
               store.global %to, %value
               return
             }}"
        );
        let module: anywarp_ir::Module = text.parse().unwrap();
        assert_eq!(module.to_string().parse().as_ref(), Ok(&module));
        assert_eq!(barriers_in(&emit_program(&Program::new(module), &richest(), Some([64, 1, 1]))), [waits]);
    }
}
