//! Any text gives an error or well-formed IR. From the repository's root:
//!
//! ```sh
//! mkdir -p fuzz/corpus/ptx && cp crates/compiler/tests/ptx/sample.ptx fuzz/corpus/ptx
//! cargo +nightly fuzz run --sanitizer none ptx
//! ```

#![no_main]

use anywarp_compiler::front::ptx;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let interface = ptx::interface(text);
    if let Ok(module) = ptx::parse(text) {
        anywarp_ir::verify(&module).unwrap();
        interface.unwrap();
    }
});
