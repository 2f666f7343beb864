//! Choosing, waiting for and resetting the device. There is one, so it has no peers.

mod properties;
mod settings;

use std::ffi::c_char;

pub use properties::{DeviceProp, properties};
pub use settings::{Settings, valid_bank_size, valid_cache_config};

use crate::context::{backend, context};
use crate::error::{Error, Result, api, require, valid};
use crate::ffi::{In, Out};

/// CUDA 13.0.
const VERSION: i32 = 13000;

pub fn check_ordinal(device: i32) -> Result {
    require(device == 0, Error::InvalidDevice)
}

/// Answers with a fact about the device, once that is known to be there.
fn answer(out: Out<i32>, value: i32) -> Result {
    context();
    out.set(value)
}

#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(version: Out<i32>) -> Result {
    api(|| version.set(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(version: Out<i32>) -> Result {
    api(|| version.set(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(count: Out<i32>) -> Result {
    api(|| answer(count, 1))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(device: Out<i32>) -> Result {
    api(|| answer(device, 0))
}

#[unsafe(no_mangle)]
extern "C" fn cudaChooseDevice(device: Out<i32>, wanted: In<DeviceProp>) -> Result {
    api(|| valid(!wanted.is_null()).and_then(|()| answer(device, 0)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: i32) -> Result {
    api(|| {
        context();
        check_ordinal(device)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetValidDevices(devices: In<i32>, count: i32) -> Result {
    api(|| {
        let count = usize::try_from(count).map_err(|_| Error::InvalidValue)?;
        devices.slice(count)?.iter().try_for_each(|&device| check_ordinal(device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSynchronize() -> Result {
    api(|| {
        context().captures.before_device_wait()?;
        Ok(backend().synchronize()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadSynchronize() -> Result {
    cudaDeviceSynchronize()
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceReset() -> Result {
    api(|| context().reset())
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadExit() -> Result {
    cudaDeviceReset()
}

fn bus_id() -> [i32; 3] {
    let device = properties();
    [device.pci_domain_id, device.pci_bus_id, device.pci_device_id]
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetPCIBusId(text: Out<u8>, length: i32, device: i32) -> Result {
    api(|| {
        check_ordinal(device)?;
        valid(!text.is_null() && length > 0)?;
        let [domain, bus, slot] = bus_id();
        let id = format!("{domain:04X}:{bus:02X}:{slot:02X}.0");
        text.fill_optional(id.bytes().take(length as usize - 1).chain([0]));
        valid(id.len() < length as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetByPCIBusId(device: Out<i32>, text: In<c_char>) -> Result {
    api(|| {
        // The text is [domain:]bus:device[.function].
        let text = text.text()?.to_string_lossy();
        let parts = text.split('.').next().unwrap_or_default().split(':');
        let numbers: Option<Vec<i32>> = parts.map(|part| i32::from_str_radix(part, 16).ok()).collect();
        let wanted = match numbers.as_deref() {
            Some(&[bus, slot]) => [0, bus, slot],
            Some(&[domain, bus, slot]) => [domain, bus, slot],
            _ => return Err(Error::InvalidValue),
        };
        require(wanted == bus_id(), Error::InvalidDevice)?;
        device.set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) -> Result {
    api(|| check_ordinal(device).and(check_ordinal(peer)).and_then(|()| can.set(0)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceEnablePeerAccess(peer: i32, _flags: u32) -> Result {
    api(|| check_ordinal(peer).and(Err(Error::PeerAccessUnsupported)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceDisablePeerAccess(peer: i32) -> Result {
    api(|| check_ordinal(peer).and(Err(Error::PeerAccessNotEnabled)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetP2PAttribute(_value: Out<i32>, _attribute: i32, _from: i32, _to: i32) -> Result {
    api(|| Err(Error::InvalidDevice))
}

#[unsafe(no_mangle)]
extern "C" fn cudaProfilerStart() -> Result {
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudaProfilerStop() -> Result {
    Ok(())
}
