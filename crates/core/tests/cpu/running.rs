use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use anywarp_core::raw::{Limit, MemoryKind};

use crate::*;

#[test]
fn blocks_get_aligned_buffers_of_their_own() -> Result<()> {
    let _device = device();
    let intact = AtomicU64::new(0);
    launch(LaunchConfig::new((5, 4, 3), (9, 7)).with_shared_bytes(1000), &|block| {
        // SAFETY: these are the sizes that the ABI promises for the kernel's table.
        let buffers = unsafe {
            let Worker { shared, local, context, .. } = *block.worker;
            [(shared, 1064), (local, 4096 * (63 + 32)), (context, 1024 * 14)]
                .map(|(start, bytes)| std::slice::from_raw_parts_mut(start, bytes))
        };
        let mut mark = 3 * block.index as u8;
        let marked = buffers.map(|buffer| {
            mark += 1;
            buffer.fill(mark);
            (buffer, mark)
        });
        let is_intact = |(buffer, mark): &(&mut [u8], u8)| {
            buffer.as_ptr().addr() % 128 == 0 && buffer.iter().step_by(7).all(|byte| byte == mark)
        };
        if marked.iter().all(is_intact) && block.launch.params.addr() % 64 == 0 {
            intact.fetch_add(1 << block.index, SeqCst);
        }
    })?;
    assert_eq!(intact.into_inner(), (1 << 60) - 1);
    Ok(())
}

#[test]
fn a_block_may_wait_for_an_earlier_one() -> Result<()> {
    let _device = device();
    let done = AtomicU64::new(0);
    launch(LaunchConfig::new(500, 1), &|block| {
        while done.compare_exchange(block.index, block.index + 1, SeqCst, SeqCst).is_err() {
            block.ask(Request::Yield, [0; 4]);
        }
    })?;
    assert_eq!(done.into_inner(), 500);
    Ok(())
}

#[test]
fn a_thread_with_a_small_stack_runs_a_kernel_with_a_deep_one() {
    let _device = device();
    let depth = AtomicU64::new(0);
    std::thread::scope(|scope| {
        let work =
            || launch(LaunchConfig::new(4, 1), &|_| _ = depth.fetch_add(recurse(3000), SeqCst)).unwrap();
        std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, work).unwrap();
    });
    assert_eq!(depth.into_inner(), 12_000);
}

#[test]
fn the_heap_honours_its_limit_and_reuses_what_is_freed() -> Result<()> {
    let (backend, _turn) = device();
    backend.set_limit(Limit::Heap, 1000)?;
    let addresses = Mutex::new(Vec::new());
    launch(LaunchConfig::new(1, 1), &|block| {
        let malloc = |bytes| block.ask(Request::Malloc, [bytes, 0, 0, 0]);
        let [first, second, huge] = [600, 600, u64::MAX].map(malloc);
        for address in [first, 0] {
            block.ask(Request::Free, [address, 0, 0, 0]);
        }
        addresses.lock().unwrap().extend([first, second, huge, malloc(900)]);
    })?;
    let usable: Vec<_> = addresses.into_inner().unwrap().iter().map(|&it| it != 0 && it % 16 == 0).collect();
    assert_eq!(usable, [true, false, false, true]);
    backend.synchronize()
}

#[test]
fn the_best_current_table_is_chosen() -> Result<()> {
    unsafe extern "C" fn mark<const VALUE: u64>(launch: *const abi::Launch, _: *mut Worker, _: u64, _: u64) {
        // SAFETY: the argument is the address of `chosen`.
        unsafe { (**(*launch).params.cast::<*const AtomicU64>()).store(VALUE, SeqCst) };
    }
    let _device = device();
    let (chosen, best) = (AtomicU64::new(0), host_isas()[0]);
    let others = abi::Isa::ALL.into_iter().filter(|&isa| isa != best);
    let mut tables: Vec<_> = others.map(|isa| table(isa, abi::VERSION, mark::<1>)).collect();
    tables.extend([table(best, abi::VERSION + 1, mark::<2>), table(best, abi::VERSION, mark::<3>)]);
    run_tables(&tables, LaunchConfig::new(1, 1), chosen.as_ptr() as u64)?;
    assert_eq!(chosen.into_inner(), 3);
    Ok(())
}

#[test]
fn large_arrays_start_in_different_cache_sets_and_count_as_used() -> Result<()> {
    let (backend, _turn) = device();
    let first = backend.allocate(MemoryKind::Device, 4 << 20)?;
    let free = backend.memory()?.free;
    let second = backend.allocate(MemoryKind::Device, 4 << 20)?;
    assert_ne!(first.address % 4096, second.address % 4096);
    assert_eq!(backend.memory()?.free, free - (4 << 20));
    // SAFETY: both were just allocated.
    unsafe { backend.free(first).and(backend.free(second)) }
}

#[test]
fn kernels_round_to_nearest_whatever_the_host_has_set() -> Result<()> {
    unsafe extern "C" {
        safe fn fegetround() -> i32;
        fn fesetround(mode: i32) -> i32;
    }
    const TO_NEAREST: i32 = 0;
    const UPWARD: i32 = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
    let _device = device();
    let sum = AtomicU64::new(0);
    // SAFETY: the mode is put back at once, and nothing in between depends on it.
    let afterwards = unsafe {
        fesetround(UPWARD);
        launch(LaunchConfig::new(1, 1), &|_| {
            sum.store((std::hint::black_box(1.0f64) + 1e-30).to_bits(), SeqCst)
        })?;
        (fegetround(), fesetround(TO_NEAREST)).0
    };
    assert_eq!((f64::from_bits(sum.into_inner()), afterwards), (1.0, UPWARD));
    Ok(())
}
