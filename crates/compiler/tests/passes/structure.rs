//! Where threads meet again. The random kernels in the core's tests check what each thread computes.

use anywarp_compiler::front::ptx;
use anywarp_ir::Stmt;

/// How many loops are made of a cycle with two back edges, one of which comes after `instruction`.
fn loops_around(instruction: &str) -> usize {
    let module = ptx::parse(&format!(
        ".version 7.8 .target sm_80 .address_size 64
         .func meet() {{ bar.sync 0; ret; }}
         .entry k() {{
           .reg .pred p, q;
           again: @p bra again;
           {instruction};
           @q bra again;
           ret;
         }}"
    ));
    let mut loops = 0;
    module.unwrap().functions[0].body.for_each_block(&mut |block| {
        loops += block.stmts.iter().filter(|stmt| matches!(stmt, Stmt::Loop(_))).count();
    });
    loops
}

#[test]
fn loops_that_share_a_header_are_parted_where_threads_may_have_to_meet() {
    let instructions = ["not.pred q, p", "bar.sync 0", "bar.warp.sync -1", "call meet"];
    assert_eq!(instructions.map(loops_around), [1, 2, 2, 2]);
}
