//! One folder for each kind of device, each an implementation of [`Backend`].

use crate::raw::Backend;
use crate::{Device, Error, Result};

/// The device's back end, which lives as long as the process. Opening is cheap: a GPU's context
/// is made when it is first needed.
pub fn open(device: Device) -> Result<&'static dyn Backend> {
    let reason = format!("{} is not supported by this build of anywarp", device.kind());
    Err(Error::DeviceUnavailable { device, reason })
}
