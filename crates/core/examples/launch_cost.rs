//! Times empty launches and large copies: `cargo run --release -p anywarp-core --example launch_cost`.

use std::time::{Duration, Instant};

use anywarp_core::{Device, LaunchConfig, Module, Result, Storage};

const PTX: &str = ".version 7.8\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }";

/// The mean time of `work`, in the best of five rounds.
fn time(device: Device, repeats: u32, work: impl Fn() -> Result<()>) -> Result<Duration> {
    (0..5).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| work())?;
        device.synchronize()?;
        Ok(best.min(start.elapsed() / repeats))
    })
}

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let capabilities = device.capabilities()?;
    println!("{device}: {}, {} multiprocessors", capabilities.name, capabilities.multiprocessors);

    let kernel = Module::from_ptx(PTX, device)?.kernel("empty")?;
    for blocks in [1, 64, 4096] {
        // SAFETY: the kernel does nothing.
        let launch = || unsafe { kernel.launch(LaunchConfig::new(blocks, 256), &[]) };
        println!("empty launch of {blocks} blocks: {:.2?}", time(device, 5000, launch)?);
    }
    for megabytes in [1, 256] {
        let from = Storage::<u8>::zeros(megabytes << 20, device)?;
        let to = from.deep_copy()?;
        let seconds = time(device, 512 / megabytes as u32, || to.copy_from(&from))?.as_secs_f64();
        println!("copy of {megabytes} MB: {:.1} GB/s", from.bytes() as f64 / seconds / 1e9);
    }
    Ok(())
}
