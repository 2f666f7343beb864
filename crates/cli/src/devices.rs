//! `anywarp devices`.

use anywarp_core::Device;

use crate::{Result, print};

const GIB: f64 = (1u64 << 30) as f64;

pub fn main() -> Result {
    let default = Device::from_env();
    for device in Device::all() {
        let mark = if default.as_ref().is_ok_and(|&default| default == device) { " (default)" } else { "" };
        let (facts, memory) = (device.capabilities()?, device.memory()?);
        let (major, minor) = facts.compute_capability;
        let units = if matches!(device, Device::Cpu(_)) { "worker threads" } else { "multiprocessors" };
        print(format!(
            "{device:<9}{}{mark}\n\
             {:9}{} {units}, {:.1} of {:.1} GiB free, compute capability {major}.{minor}\n\
             {:9}a block has up to {} threads and {} KiB of shared memory\n",
            facts.name,
            "",
            facts.multiprocessors,
            memory.free as f64 / GIB,
            memory.total as f64 / GIB,
            "",
            facts.max_threads_per_block,
            facts.max_shared_memory_per_block / 1024,
        ))?;
    }
    default.map(drop).map_err(|error| format!("{}: {error}", crate::run::DEVICE_VARIABLE).into())
}
