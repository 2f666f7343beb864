//! Inlining, and calls through pointers.

use anywarp_compiler::ErrorKind;
use anywarp_compiler::back::cpu::{self, abi::Isa};
use anywarp_compiler::passes::{inline, resolve_function_pointers};
use anywarp_ir::interpret::{Fault, Interpreter};
use anywarp_ir::{Function, Module, Op, TrapCause, verify};

use crate::{ENTRY, assert_same_results, parse};

/// Inlining starts from the kernels.
const KERNEL: &str = "kernel @k() { %x: i32 = thread.x; %y: i32 = call @f, %x; return }";

fn count(function: &Function, matches: fn(Op) -> bool) -> usize {
    let mut count = 0;
    function.body.for_each_inst(&mut |inst| count += usize::from(matches(inst.op)));
    count
}

/// Inlines into the first function, `@f`, and gives what becomes of it.
#[track_caller]
fn inlined(functions: &str, must_inline: fn(&Function) -> bool) -> Function {
    let original = parse(&format!("{functions}\n{KERNEL}"));
    let mut module = original.clone();
    inline(&mut module, must_inline).unwrap();
    verify(&module).unwrap();
    assert_same_results(&original, &module);
    module.functions.swap_remove(ENTRY.index())
}

fn calls(function: &Function) -> usize {
    count(function, |op| matches!(op, Op::Call(_)))
}

#[test]
fn copies_keep_their_early_returns_and_share_a_frame_beyond_the_callers() {
    let f = inlined(
        "func @f(%x: i32) -> i32 frame 4 align 4 {
           %at: i64 = frame_address
           store.local %at, %x
           %a: i32 = call @g, %x
           %b: i32 = call @g, %a
           %kept: i32 = load.local %at
           %r: i32 = sub %b, %kept
           return %r
         }
         func @g(%x: i32) -> i32 frame 16 align 16 {
           %two: i32 = const 2
           %small: bool = lt_u %x, %two
           if ^t %small { return %two } else { break ^t }
           %at: i64 = frame_address
           %square: i32 = mul %x, %x
           store.local %at, %square
           %r: i32 = load.local %at
           return %r
         }",
        |_| false,
    );
    assert_eq!((calls(&f), f.frame_size, f.frame_align), (0, 32, 16));
}

#[test]
fn a_recursive_function_is_never_inlined() {
    let f = inlined(
        "func @f(%x: i32) -> i32 { %r: i32 = call @sum, %x; return %r }
         func @sum(%n: i32) -> i32 {
           %one: i32 = const 1
           %last: bool = le_u %n, %one
           if ^t %last { return %n } else { break ^t }
           %m: i32 = sub %n, %one
           %rest: i32 = call @sum, %m
           %r: i32 = add %rest, %n
           return %r
         }",
        |_| true,
    );
    assert_eq!(calls(&f), 1);
}

#[test]
fn a_long_function_is_copied_only_if_it_must_be() {
    let chain = |name: &str, length: usize, step: &str| {
        let steps: String = (0..length).map(|i| format!("%v{}: i32 = {step}, %v{i}\n", i + 1)).collect();
        format!("func @{name}(%v0: i32) -> i32 {{ {steps} return %v{length} }}\n")
    };
    let functions = chain("f", 5, "call @g") + &chain("g", 500, "add %v0");
    assert_eq!(calls(&inlined(&functions, |_| false)), 5);
    assert_eq!(calls(&inlined(&functions, |function| function.name == "g")), 0);
}

#[test]
fn frames_that_add_up_past_4_gib_are_refused() {
    let link = |name: &str, next: &str| {
        format!("func @{name}(%x: i32) -> i32 frame 2147483648 align 4 {{ {next}; return %x }}\n")
    };
    let functions = link("f", "%y: i32 = call @g, %x") + &link("g", "barrier");
    let error = cpu::emit(parse(&(functions + KERNEL)), Isa::Sse2, "table").unwrap_err();
    assert_eq!(error.kind, ErrorKind::TooLarge, "{error}");
}

const CALLEES: &str = "
    func @same(%x: i32) -> i32 { return %x }
    func @twice(%x: i32) -> i32 { %r: i32 = add %x, %x; return %r }
    func @square(%x: i32) -> i32 { %r: i32 = mul %x, %x; return %r }
    func @wide(%x: i64) -> i64 { return %x }";

/// A module whose `@f` calls an entry of `@table` with 5.
fn dispatcher(entries: &[&str]) -> Module {
    let entry = |(index, name)| format!("reloc {} @{name} 0 ", 8 * index);
    let relocations: String = entries.iter().enumerate().map(entry).collect();
    let mut module = parse(&format!(
        "global global @table size 40 align 8 {relocations}
         func @f(%offset: i64) -> i32, i64 {{
           %table: i64 = global_address @table
           %at: i64 = add %table, %offset
           %pointer: i64 = load.global %at
           %five: i32 = const 5
           %r: i32 = call_indirect %pointer, %five
           return %r, %pointer
         }}
         {CALLEES}"
    ));
    resolve_function_pointers(&mut module);
    verify(&module).unwrap();
    module
}

#[test]
fn a_pointer_reaches_its_function_or_traps() {
    let module = dispatcher(&["same", "twice", "square", "wide"]);
    assert_eq!(count(&module.functions[ENTRY.index()], |op| op == Op::CallIndirect), 0);
    let call = |offset| Interpreter::new(&module).call(ENTRY, &[offset]).map(|results| results[0]);
    // The fourth entry has another signature, and the fifth is null.
    let trap = || Err(Fault::Trap(TrapCause::BadFunctionPointer));
    assert_eq!([0, 8, 16, 24, 32].map(call), [Ok(5), Ok(10), Ok(25), trap(), trap()]);
}

#[test]
fn modules_agree_on_a_functions_pointer_which_is_even() {
    let pointer = |entries, offset| Interpreter::new(&dispatcher(entries)).call(ENTRY, &[offset]).unwrap()[1];
    let square = pointer(&["square"], 0);
    assert_eq!((pointer(&["same", "twice", "square"], 16), square % 2), (square, 0));
}
