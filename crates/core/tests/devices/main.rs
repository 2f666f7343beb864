//! One suite, run on every device that this machine has.

mod kernels;
mod naming;
mod raw_layer;
mod storage;

use std::io::Write;
use std::sync::Once;

use anywarp_core::Device;

const PTX: &str = include_str!("kernels.ptx");

fn devices() -> Vec<Device> {
    static TELL: Once = Once::new();
    if let Err(why) = Device::Cuda(0).check() {
        // Straight to stderr, which the test harness does not hide.
        TELL.call_once(|| _ = writeln!(std::io::stderr(), "skipping the GPU half of these tests: {why}"));
    }
    Device::all()
}
