//! The text form, through `Display` and `FromStr` for [`Module`](crate::Module).
//!
//! ```
//! let text = r#"
//! file "sum.cu"
//! global const @table size 16 align 8 init "01ff" reloc 8 @sum 0
//!
//! func @sum(%n: i32) -> i32 {            // names are free; printing numbers them in order
//!   %zero: i32 = const 0
//!   %one: i32 = const 1
//!   %sum: i32 = loop ^l (%i: i32 = %n, %s: i32 = %zero) {
//!     %done: bool = eq %i, %zero at 0:7  // file and line
//!     if ^t %done { break ^l %s } else { break ^t }
//!     %j: i32 = sub %i, %one
//!     %t: i32 = add %s, %i
//!     continue ^l %j, %t
//!   }
//!   return %sum
//! }
//!
//! kernel @main(out: 0 8) max_threads 256 frame 16 align 4 {   // each parameter's offset and size
//!   var $v: i32
//!   %at: i64 = const 0
//!   %out: i64 = load.param %at
//!   %x: i32 = thread.x
//!   %y: i32 = call @sum, %x
//!   scope ^s { set $v, %y; break ^s }
//!   store.global.volatile %out, %y
//!   return
//! }"#;
//! let module: anywarp_ir::Module = text.parse().unwrap();
//! anywarp_ir::verify(&module).unwrap();
//! assert_eq!(module.to_string().parse(), Ok(module));
//! ```
//!
//! `{}` numbers values and labels as they appear, so that equal programs print alike. `{:#}`
//! prints their indices. Symbols that share a name are told apart as `@name#index`.

mod lexer;
mod parse;
mod print;
mod spelling;

pub use lexer::ParseError;
pub(crate) use print::inst_line;

/// Joins items with commas.
pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
