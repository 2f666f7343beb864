//! Apple's GPUs. All decisions are made here, in portable code, over the thin [`api::Api`].

pub mod api;
#[cfg(target_os = "macos")]
mod apple;
mod code;
mod driver;
mod encode;
#[cfg(target_os = "macos")]
mod mps;
mod probe;
pub mod sim;
mod submission;
mod translation;

use self::api::{Api, Failure};
use self::driver::Metal;
use super::Found;
use super::shader::Gpu;
use crate::{Device, Error, Fault, FaultKind};

#[cfg(target_os = "macos")]
pub fn find() -> Found<Gpu> {
    let devices = apple::devices();
    if devices.is_empty() {
        return Err("Metal lists no GPU here; choose the cpu device".into());
    }
    devices.into_iter().enumerate().map(|(index, api)| open(Device::Metal(index), api)).collect()
}

#[cfg(not(target_os = "macos"))]
pub fn find() -> Found<Gpu> {
    Err("Metal needs macOS; choose another device, or metal-sim to run the same shaders here, slowly".into())
}

fn open(device: Device, api: impl Api) -> Result<Gpu, String> {
    Metal::new(device, api).map(|driver| Gpu::new(device, driver))
}

fn compile_error(failure: Failure) -> Error {
    match failure.code {
        Failure::TOOLCHAIN => Error::Toolchain(failure.message),
        _ => Error::Compile(failure.message),
    }
}

/// What a command buffer's error means to the program.
fn command_error(device: Device, failure: Failure) -> Error {
    let Failure { code, message } = failure;
    let kind = match code {
        Failure::PAGE_FAULT => FaultKind::IllegalAddress,
        Failure::STACK_OVERFLOW => FaultKind::StackOverflow,
        Failure::INTERNAL | Failure::TIMEOUT => FaultKind::Trap,
        _ => return Error::Driver { device, code, message: format!("a command buffer failed: {message}") },
    };
    // The watchdog's other verdict comes as an internal error.
    let advice = match code == Failure::TIMEOUT || message.contains("ImpactingInteractivity") {
        true => "; macOS ends kernels that hold the GPU for long, so launch less work at a time",
        false => "",
    };
    let message = format!("a kernel failed on {device}: {message}{advice}");
    Error::Fault(Fault { kind, kernel: None, block: None, address: None, message })
}
