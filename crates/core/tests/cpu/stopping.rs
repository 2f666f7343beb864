use anywarp_core::{Error, Fault, FaultKind, Storage};

use crate::*;

/// Runs `body` in one block while, given enough threads, a later block waits forever.
fn fault_of(body: Body<'_>) -> Fault {
    let (backend, _turn) = device();
    let launched = launch(LaunchConfig::new(8, (4, 4)), &|block| match block.index {
        5 => body(block),
        6 => loop {
            block.ask(Request::Yield, [0; 4]);
        },
        _ => {}
    });
    assert_eq!(launched, Ok(()));
    let Err(Error::Fault(fault)) = backend.synchronize() else { panic!("the kernel did not fail") };
    assert_eq!((fault.kernel.as_deref(), fault.block), (Some(NAME), Some([5, 0, 0])));
    assert_eq!(Storage::<u8>::zeros(1, Device::CPU).err(), Some(Error::Fault(fault.clone())));
    fault
}

#[test]
fn a_bad_address_is_a_sticky_error_each_time() {
    for _ in 0..20 {
        let fault = fault_of(&|_| touch_nothing());
        assert_eq!((fault.kind, fault.address), (FaultKind::IllegalAddress, Some(0x40)));
    }
}

#[test]
fn a_bad_address_given_to_a_service_is_a_fault() {
    let string = [0x40u64];
    let print = [c"%s".as_ptr() as u64, string.as_ptr() as u64, 0, 0];
    assert_eq!(fault_of(&|block| _ = block.ask(Request::Printf, print)).kind, FaultKind::IllegalAddress);
    assert_eq!(fault_of(&|block| _ = block.ask(Request::Free, [0x40, 0, 0, 0])).address, Some(0x40));
}

#[test]
fn endless_recursion_is_a_stack_overflow() {
    assert_eq!(fault_of(&|_| _ = recurse(u64::MAX)).kind, FaultKind::StackOverflow);
}

#[test]
fn an_undefined_instruction_is_a_fault() {
    const INSTRUCTION: u32 = if cfg!(target_arch = "x86_64") { 0x0b0f_0b0f } else { 0 };
    // SAFETY: the fault is what is tested.
    let fault = fault_of(&|_| unsafe { std::arch::asm!(".long {}", const INSTRUCTION) });
    assert_eq!(fault.kind, FaultKind::IllegalInstruction);
}

#[test]
fn traps_name_their_line() {
    let fault = fault_of(&|block| _ = block.ask(Request::Trap, [c"a.cu:7".as_ptr() as u64, 0, 0, 0]));
    assert_eq!(fault.to_string(), format!("kernel {NAME} failed in block [5,0,0]: trap at a.cu:7"));
}

#[test]
fn assertions_are_worded_as_in_cuda() {
    let [condition, file, function] = [c"i < n", c"a.cu", c"void f()"].map(|text| text.as_ptr() as u64);
    let fault = fault_of(&|block| {
        // SAFETY: the worker is the runtime's.
        unsafe { (*block.worker).thread = 6 };
        block.ask(Request::AssertFail, [condition, file, 12, function]);
    });
    assert_eq!(fault.kind, FaultKind::Assertion);
    assert!(
        fault
            .to_string()
            .ends_with("a.cu:12: void f(): block: [5,0,0], thread: [2,1,0] Assertion `i < n` failed.")
    );
}
