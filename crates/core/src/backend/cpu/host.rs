//! Facts about this machine, and the settings that override them.

use anywarp_compiler::back::cpu::abi::Isa;

use crate::environment::text_setting;
use crate::toolchain::host_isas;

const MAX_THREADS: u32 = 1024;

pub fn thread_count() -> Result<u32, String> {
    let Some(text) = text_setting("ANYWARP_CPU_THREADS") else {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        return Ok(cores.min(MAX_THREADS as usize) as u32);
    };
    text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
        format!("ANYWARP_CPU_THREADS is `{text}`; set it to a number from 1 to {MAX_THREADS}, or unset it")
    })
}

/// The instruction sets that kernels may use, the best first. There is at least one.
pub fn usable_isas() -> Result<&'static [Isa], String> {
    let Some(text) = text_setting("ANYWARP_CPU_ISA") else { return Ok(host_isas()) };
    host_isas()
        .iter()
        .find(|isa| isa.name().eq_ignore_ascii_case(text.trim()))
        .map(std::slice::from_ref)
        .ok_or_else(|| {
            let names: Vec<_> = host_isas().iter().map(|isa| isa.name()).collect();
            format!(
                "ANYWARP_CPU_ISA is `{text}`; set it to one that this processor runs ({}), or unset it",
                names.join(", ")
            )
        })
}

pub fn processor_name() -> String {
    system::processor_name().unwrap_or_else(|| format!("{} processor", std::env::consts::ARCH))
}

pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Physical memory, or a container's share of it.
pub fn total_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let physical = (pages as usize).saturating_mul(page_bytes());
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .into_iter()
        .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
        .fold(physical, usize::min)
}

/// How much of `total` could be used now without swapping.
pub fn available_memory(total: usize) -> usize {
    system::available_memory(total).map_or(total, |available| available.min(total))
}

#[cfg(not(target_os = "macos"))]
mod system {
    use std::io::{BufRead, BufReader};

    /// Stops at the first match, as the whole of `cpuinfo` is slow to make on a large machine.
    fn field(path: &str, name: &str) -> Option<String> {
        BufReader::new(std::fs::File::open(path).ok()?).lines().map_while(Result::ok).find_map(|line| {
            let (key, value) = line.split_once(':')?;
            (key.trim() == name).then(|| value.trim().to_owned())
        })
    }

    pub fn processor_name() -> Option<String> {
        field("/proc/cpuinfo", "model name")
    }

    pub fn available_memory(_total: usize) -> Option<usize> {
        field("/proc/meminfo", "MemAvailable")?.strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::CStr;

    fn sysctl<const BYTES: usize>(name: &CStr) -> Option<[u8; BYTES]> {
        let (mut value, mut length) = ([0; BYTES], BYTES);
        // SAFETY: `length` is the size of `value`, and nothing is set.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0)
        };
        (status == 0).then_some(value)
    }

    pub fn processor_name() -> Option<String> {
        let name = sysctl::<256>(c"machdep.cpu.brand_string")?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    pub fn available_memory(total: usize) -> Option<usize> {
        let percent = u32::from_ne_bytes(sysctl(c"kern.memorystatus_level")?);
        Some(total / 100 * percent as usize)
    }
}
