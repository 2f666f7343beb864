//! Runs each pass on small programs in the IR's text form.

mod calls;
mod clean_up;
mod inductions;
mod narrow_floats;
mod structure;

use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{Function, FunctionId, Module, verify};

/// The function that the tests call.
const ENTRY: FunctionId = FunctionId(0);

#[track_caller]
fn parse(text: &str) -> Module {
    let module = text.parse().unwrap();
    verify(&module).unwrap();
    module
}

/// Checks that `pass` makes `after` of `before`, and that the two agree on some arguments.
#[track_caller]
fn assert_becomes(pass: fn(&mut Function), before: &str, after: &str) {
    let original = parse(before);
    let mut module = original.clone();
    module.functions.iter_mut().for_each(pass);
    verify(&module).unwrap();
    assert_eq!(module.to_string(), parse(after).to_string());
    assert_same_results(&original, &module);
}

/// Calls both modules' [`ENTRY`] with every combination of a few small arguments.
#[track_caller]
fn assert_same_results(before: &Module, after: &Module) {
    let entry = &before.functions[ENTRY.index()];
    for case in 0..1u64 << (2 * entry.params.len()) {
        let argument = |(index, &param)| entry.type_of(param).truncate(case >> (2 * index) & 3);
        let args: Vec<u64> = entry.params.iter().enumerate().map(argument).collect();
        let [expected, found] = [before, after].map(|module| Interpreter::new(module).call(ENTRY, &args));
        assert_eq!(found, Ok(expected.unwrap()), "for {args:?}");
    }
}
