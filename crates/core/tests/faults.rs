//! A fault spoils its device for the whole process, so this test has one to itself.

use anywarp_core::raw::{self, Limit};
use anywarp_core::{Device, Error, FaultKind, LaunchConfig, Module, Result, Storage};

const PTX: &str = include_str!("devices/kernels.ptx");

#[test]
fn a_fault_is_sticky_until_the_device_is_reset() -> Result<()> {
    for device in Device::all() {
        let backend = raw::open(device)?;
        let stack_bytes = backend.limit(Limit::Stack)?;
        backend.set_limit(Limit::Stack, 2 * stack_bytes)?;
        let kernel = Module::from_ptx(PTX, device)?.kernel("axpy")?;
        // SAFETY: the first page is never mapped, so the kernel faults before it changes anything.
        unsafe { kernel.launch(LaunchConfig::new(4, 32), &[&1f32, &64u64, &64u64, &128u32]) }?;
        for error in
            [device.synchronize().err(), backend.check().err(), Storage::<u8>::zeros(1, device).err()]
        {
            assert!(
                matches!(&error, Some(Error::Fault(it)) if it.kind == FaultKind::IllegalAddress),
                "{error:?}"
            );
        }
        drop(kernel);
        // SAFETY: nothing of the device's is left.
        unsafe { backend.reset() }?;
        assert_eq!(backend.check(), Ok(()));
        // NVIDIA's driver may refuse the process a new context after a fault.
        if device == Device::CPU {
            assert_eq!(backend.limit(Limit::Stack)?, stack_bytes);
            assert_eq!(Storage::from_slice(&[7u8], device)?.to_vec()?, [7]);
        }
    }
    Ok(())
}
