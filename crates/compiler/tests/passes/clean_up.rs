//! Promotion of variables, simplification, and removal of dead code.

use anywarp_compiler::passes::{promote, remove_dead_code, simplify};

use crate::assert_becomes;

#[test]
fn a_variable_set_in_one_arm_becomes_a_result_and_starts_as_zero() {
    assert_becomes(
        promote,
        "func @f(%c: bool, %x: i32) -> i32 {
           var $read: i32
           var $unread: i32
           if ^a %c { set $read, %x; set $unread, %x; break ^a } else { break ^a }
           %r: i32 = get $read
           return %r
         }",
        "func @f(%c: bool, %x: i32) -> i32 {
           %zero: i32 = const 0
           %r: i32 = if ^a %c { break ^a %x } else { break ^a %zero }
           return %r
         }",
    );
}

#[test]
fn variables_that_swap_in_a_loop_become_its_parameters() {
    assert_becomes(
        promote,
        "func @f(%x: i32, %y: i32) -> i32 {
           var $a: i32
           var $b: i32
           set $a, %x
           set $b, %y
           loop ^l () {
             %a: i32 = get $a
             %b: i32 = get $b
             %sorted: bool = le_u %a, %b
             if ^t %sorted { break ^l } else { break ^t }
             set $a, %b
             set $b, %a
             continue ^l
           }
           %r: i32 = get $b
           return %r
         }",
        "func @f(%x: i32, %y: i32) -> i32 {
           %r: i32 = loop ^l (%a: i32 = %x, %b: i32 = %y) {
             %sorted: bool = le_u %a, %b
             if ^t %sorted { break ^l %b } else { break ^t }
             continue ^l %b, %a
           }
           return %r
         }",
    );
}

#[test]
fn an_inner_loop_carries_what_only_the_outer_one_reads() {
    assert_becomes(
        promote,
        "func @f(%x: i32, %c: bool) -> i32 {
           var $v: i32
           %yes: bool = const true
           loop ^outer (%done: bool = %c) {
             %v: i32 = get $v
             if ^t %done { return %v } else { break ^t }
             loop ^inner (%stop: bool = %c) {
               if ^u %stop { continue ^outer %yes } else { break ^u }
               set $v, %x
               continue ^inner %yes
             }
             unreachable
           }
           unreachable
         }",
        "func @f(%x: i32, %c: bool) -> i32 {
           %zero: i32 = const 0
           %yes: bool = const true
           loop ^outer (%done: bool = %c, %v: i32 = %zero) {
             if ^t %done { return %v } else { break ^t }
             loop ^inner (%stop: bool = %c, %w: i32 = %v) {
               if ^u %stop { continue ^outer %yes, %w } else { break ^u }
               continue ^inner %yes, %x
             }
             unreachable
           }
           unreachable
         }",
    );
}

#[test]
fn constants_fold_and_equal_instructions_merge() {
    assert_becomes(
        simplify,
        "func @f(%x: i32) -> i32 {
           %one: i32 = const 1
           %same: i32 = mul %one, %x
           %a: i32 = add %same, %one
           %b: i32 = add %a, %one
           %two: i32 = add %one, %one
           %c: i32 = add %two, %x
           %r: i32 = mul %b, %c
           return %r
         }",
        "func @f(%x: i32) -> i32 {
           %one: i32 = const 1
           %two: i32 = const 2
           %a: i32 = add %x, %one
           %b: i32 = add %x, %two
           %r: i32 = mul %b, %b
           return %r
         }",
    );
}

#[test]
fn what_only_looks_redundant_stays() {
    let text = "func @f(%x: f32, %wide: i64, %c: bool) -> f32, i64, i32, i32, i64 frame 4 align 4 {
        %zero: f32 = const 0.0
        %unsigned: f32 = fadd %x, %zero
        %low: i32 = truncate %wide
        %cleared: i64 = zero_extend %low
        %at: i64 = frame_address
        %before: i32 = load.local %at
        if ^a %c { %hidden: i64 = mul %wide, %wide; store.local %at, %low; break ^a } else { break ^a }
        %after: i32 = load.local %at
        %square: i64 = mul %wide, %wide
        return %unsigned, %cleared, %before, %after, %square
    }";
    assert_becomes(simplify, text, text);
}

#[test]
fn branches_that_decide_nothing_go() {
    assert_becomes(
        simplify,
        "func @f(%c: bool, %x: i32, %y: i32) -> i32 {
           %no: bool = const false
           %not: bool = not %c
           %picked: i32 = if ^a %not { break ^a %x } else { break ^a %y }
           scope ^s {
             if ^b %no { break ^s } else { break ^b }
             return %picked
           }
           return %x
         }",
        "func @f(%c: bool, %x: i32, %y: i32) -> i32 {
           %no: bool = const false
           %not: bool = not %c
           %picked: i32 = select %c, %y, %x
           return %picked
         }",
    );
}

#[test]
fn a_value_from_inside_a_loop_leaves_only_as_its_result() {
    let text = "func @f(%n: i32) -> i32 {
        %one: i32 = const 1
        %r: i32 = loop ^l (%i: i32 = %one) {
          %j: i32 = add %i, %i
          %done: bool = lt_u %n, %j
          if ^t %done { break ^l %j } else { break ^t }
          continue ^l %j
        }
        return %r
    }";
    assert_becomes(simplify, text, text);
}

#[test]
fn a_cycle_of_unread_values_goes_and_effects_stay() {
    assert_becomes(
        remove_dead_code,
        "func @f(%n: i32) -> i32 frame 4 align 4 {
           %one: i32 = const 1
           %at: i64 = frame_address
           %unread: i32, %r: i32 = loop ^l (%sum: i32 = %n, %i: i32 = %one) {
             %plain: i32 = load.local %at
             %polled: i32 = load.local.volatile %at
             %more: i32 = add %sum, %plain
             %done: bool = le_u %n, %i
             if ^t %done { break ^l %more, %i } else { break ^t }
             %j: i32 = add %i, %one
             continue ^l %more, %j
           }
           return %r
         }",
        "func @f(%n: i32) -> i32 frame 4 align 4 {
           %one: i32 = const 1
           %at: i64 = frame_address
           %r: i32 = loop ^l (%i: i32 = %one) {
             %polled: i32 = load.local.volatile %at
             %done: bool = le_u %n, %i
             if ^t %done { break ^l %i } else { break ^t }
             %j: i32 = add %i, %one
             continue ^l %j
           }
           return %r
         }",
    );
}
