//! Any text gives an error or well-formed IR. `docs/ptx.md` says how to run this.

#![no_main]

use anywarp_compiler::front::ptx;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let interface = ptx::interface(text);
    if let Ok(module) = ptx::parse(text) {
        anywarp_ir::verify(&module).unwrap();
        interface.unwrap();
    }
});
