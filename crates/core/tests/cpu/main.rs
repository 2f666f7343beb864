//! The CPU device's side of the kernel ABI, tried with kernels written in Rust.

mod process;
mod running;
mod stopping;

use std::sync::{Mutex, MutexGuard};

use anywarp_compiler::back::cpu::abi::{
    self, KernelEntry, KernelFn, ModuleTable, ParamEntry, Request, Worker,
};
use anywarp_core::raw::{self, ModuleSource};
use anywarp_core::toolchain::host_isas;
use anywarp_core::{Device, LaunchConfig, Module, Result};

const NAME: &str = "probe(unsigned long)";

/// Faults are sticky and limits are global, so each test has the device to itself, freshly reset.
fn device() -> (&'static dyn raw::Backend, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let backend = raw::open(Device::CPU).unwrap();
    // SAFETY: no other test is using the device.
    unsafe { backend.reset() }.unwrap();
    (backend, turn)
}

/// A table with one kernel, which takes one word.
fn table(isa: abi::Isa, version: u32, run: KernelFn) -> *const ModuleTable {
    let kernel = KernelEntry {
        name: c"_Z5probem".as_ptr(),
        run,
        params: &ParamEntry { offset: 0, size: 8 },
        param_count: 1,
        param_bytes: 8,
        max_threads: 0,
        static_shared_bytes: 64,
        local_bytes: 4096,
        is_recursive: 0,
        may_wait: 0,
        lanes: 8,
        context_bytes: 1024,
    };
    let (kernels, globals) = (Box::into_raw(Box::new(kernel)), std::ptr::null());
    Box::into_raw(Box::new(ModuleTable {
        version,
        isa: isa as u32,
        kernel_count: 1,
        global_count: 0,
        kernels,
        globals,
    }))
}

fn run_tables(tables: &[*const ModuleTable], config: LaunchConfig, argument: u64) -> Result<()> {
    // SAFETY: the tables are never freed, and each test knows what its kernel does.
    unsafe {
        let module = Module::from_source(&ModuleSource { tables, ..Default::default() }, Device::CPU)?;
        module.kernel("probe")?.launch(config, &[&argument])
    }
}

/// What a test's kernel sees of one block.
struct Block<'a> {
    index: u64,
    launch: &'a abi::Launch,
    worker: *mut Worker,
}

impl Block<'_> {
    fn ask(&self, request: Request, [a, b, c, d]: [u64; 4]) -> u64 {
        // SAFETY: the worker is the runtime's.
        unsafe { ((*self.worker).serve)(self.worker, request as u32, a, b, c, d) }
    }
}

type Body<'a> = &'a (dyn Fn(&Block<'_>) + Sync);

/// Launches a kernel that calls `body` for each block, without waiting for it.
fn launch(config: LaunchConfig, body: Body<'_>) -> Result<()> {
    unsafe extern "C" fn run(launch: *const abi::Launch, worker: *mut Worker, first: u64, count: u64) {
        // SAFETY: the pointers are the runtime's, and the argument is the address of `body`.
        unsafe {
            let argument = (*launch).params.cast::<u64>().read();
            for index in first..first + count {
                (*worker).block = [index as u32, 0, 0];
                (*(argument as *const Body<'_>))(&Block { index, launch: &*launch, worker });
            }
        }
    }
    run_tables(&[table(host_isas()[0], abi::VERSION, run)], config, &raw const body as u64)
}

/// Uses about `kilobytes` of stack.
fn recurse(kilobytes: u64) -> u64 {
    let frame = std::hint::black_box([1u8; 1024]);
    if kilobytes == 0 { 0 } else { recurse(kilobytes - 1) + u64::from(std::hint::black_box(&frame)[9]) }
}

/// Reads from the first page, which is never mapped.
fn touch_nothing() {
    // SAFETY: the fault is what the caller tests.
    unsafe { std::hint::black_box(0x40 as *const u8).read_volatile() };
}
