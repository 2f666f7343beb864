//! The limits that every device puts on a launch.

use crate::names::demangle;
use crate::raw::{Function, FunctionInfo};
use crate::{Capabilities, Dim3, Error, LaunchConfig, Result};

/// Refuses a launch that the device or the kernel cannot take, and says why.
pub fn check_launch(
    device: &Capabilities,
    function: &dyn Function,
    config: &LaunchConfig,
    params: &[u8],
) -> Result<()> {
    let info = function.info();
    let refuse = |reason| Err(Error::InvalidLaunch { kernel: demangle(&info.name), reason });
    let shapes =
        [("grid", config.grid, device.max_grid_size), ("block", config.block, device.max_block_size)];
    for (what, size, limit) in shapes {
        if <[u32; 3]>::from(size).into_iter().zip(limit).any(|(size, limit)| size == 0 || size > limit) {
            return refuse(format!("the {what} is {size}, but must be from 1x1x1 to {}", Dim3::from(limit)));
        }
    }
    let threads = config.block.volume();
    if threads > u64::from(info.max_threads) {
        return refuse(format!("a block has {threads} threads, but the limit is {}", info.max_threads));
    }
    let (shared, shared_limit) = (config.shared_bytes, function.max_dynamic_shared_bytes());
    if shared > shared_limit {
        return refuse(format!(
            "it asks for {shared} bytes of dynamic shared memory, but the limit is {shared_limit}"
        ));
    }
    if params.len() < info.param_bytes() {
        return refuse(format!("it takes {} bytes of arguments, not {}", info.param_bytes(), params.len()));
    }
    if config.cooperative {
        let each = function.blocks_per_multiprocessor(threads as u32, shared)?;
        let (blocks, resident) = (config.grid.volume(), u64::from(each) * u64::from(device.multiprocessors));
        if blocks > resident {
            return refuse(format!("{blocks} blocks must run at once, but the device holds {resident}"));
        }
    }
    Ok(())
}

pub fn check_dynamic_shared(device: &Capabilities, info: &FunctionInfo, bytes: usize) -> Result<()> {
    let limit = device.max_shared_memory_per_block.saturating_sub(info.static_shared_bytes);
    if bytes > limit {
        return Err(Error::InvalidArgument(format!(
            "{} can have {limit} bytes of dynamic shared memory on this device, not {bytes}",
            demangle(&info.name)
        )));
    }
    Ok(())
}
