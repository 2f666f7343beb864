//! Pointers that loops advance.

use anywarp_compiler::passes::{rebase_inductions, remove_dead_code};

use crate::assert_becomes;

#[test]
fn only_a_pointer_that_every_round_adds_to_becomes_an_offset() {
    assert_becomes(
        |function| {
            rebase_inductions(function);
            remove_dead_code(function);
        },
        "func @f(%start: i64, %step: i64, %c: bool) -> i64, i64 {
           %four: i64 = const 4
           %end: i64 = const 20
           %x: i64, %y: i64 = loop ^l (%p: i64 = %start, %q: i64 = %start) {
             %done: bool = le_u %end, %p
             if ^t %done { break ^l %p, %q } else { break ^t }
             %near: i64 = add %p, %four
             %q4: i64 = add %q, %four
             if ^u %c { continue ^l %near, %q4 } else { break ^u }
             %far: i64 = add %step, %near
             continue ^l %far, %step
           }
           return %x, %y
         }",
        "func @f(%start: i64, %step: i64, %c: bool) -> i64, i64 {
           %zero: i64 = const 0
           %four: i64 = const 4
           %end: i64 = const 20
           %x: i64, %y: i64 = loop ^l (%offset: i64 = %zero, %q: i64 = %start) {
             %p: i64 = add %start, %offset
             %done: bool = le_u %end, %p
             if ^t %done { break ^l %p, %q } else { break ^t }
             %q4: i64 = add %q, %four
             if ^u %c { %a: i64 = add %offset, %four; continue ^l %a, %q4 } else { break ^u }
             %near: i64 = add %offset, %four
             %far: i64 = add %near, %step
             continue ^l %far, %step
           }
           return %x, %y
         }",
    );
}
