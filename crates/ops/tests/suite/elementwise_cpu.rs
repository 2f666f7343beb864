//! The elementwise operations and their kin with each instruction set, and with other numbers of threads.
#![cfg(all(unix, target_arch = "x86_64"))]

#[test]
fn each_instruction_set_and_other_numbers_of_threads() {
    for (&isa, threads) in anywarp_core::toolchain::host_isas().iter().zip([7, 1, 3]) {
        for filter in ["elementwise::", "copy::", "rope::", "embedding::", "optimizer::"] {
            crate::harness::run_again(filter, isa, threads);
        }
    }
}
