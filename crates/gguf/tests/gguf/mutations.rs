//! A damaged file gives an error or a file that can be read whole, with no panic and no large allocation.
//!
//! `ANYWARP_FUZZ_ROUNDS` and `ANYWARP_FUZZ_SEED` make the run longer or different.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use anywarp_core::Device;
use anywarp_gguf::{Gguf, TensorType, Value};

use crate::{open, sample};

thread_local!(static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) });

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn mutate(random: &mut fastrand::Rng, bytes: &mut Vec<u8>) {
    let at = random.usize(..bytes.len());
    let end = (at + [1, 4, 8][random.usize(..3)]).min(bytes.len());
    let edge = (1u64 << random.u32(..64)).wrapping_sub(random.u64(..2));
    match random.u32(..8) {
        0 => bytes.truncate(at + 1),
        1 => drop(bytes.drain(at + 1..end)),
        2 => bytes.insert(at, random.u8(..)),
        3 => bytes[at] ^= 1 << random.u32(..8),
        4 => bytes[at] = random.u8(..45),
        5 => bytes[at..end].fill([0, 0xff][random.usize(..2)]),
        _ => bytes[at..end].copy_from_slice(&edge.to_le_bytes()[..end - at]),
    }
}

fn visit(value: Value<'_>) {
    if let Value::Array(array) = value {
        assert_eq!(array.iter().map(visit).count(), array.len());
    }
}

fn read_whole(file: &Gguf) {
    file.metadata().for_each(|(_, value)| visit(value));
    let _ = file.llama_config();
    for tensor in file.tensors() {
        let it = tensor.tensor_type();
        assert_eq!(tensor.data().len(), tensor.elements() / it.block_elements() * it.block_bytes());
        assert_eq!(tensor.load(Device::CPU).is_ok(), it.weight_format().is_some());
    }
}

#[test]
fn a_mutated_file_is_refused_or_readable() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (rounds, seed): (u64, u64) = (setting("ANYWARP_FUZZ_ROUNDS", 3000), setting("ANYWARP_FUZZ_SEED", 1));
    let writer = sample().alignment(32).set("split.count", 1u16).set("numbers", vec![1.5f64, 2.5]);
    let original = writer.tensor("rope_freqs.weight", TensorType::BF16, &[4], &[0x3f; 8]).to_bytes();
    read_whole(&open(&original).unwrap());
    LARGEST_ALLOCATION.set(0);

    let (mut random, mut accepted) = (fastrand::Rng::with_seed(seed), 0);
    for round in 0..rounds {
        let mut bytes = original.clone();
        (0..random.u32(1..4)).for_each(|_| mutate(&mut random, &mut bytes));
        accepted += u64::from(open(&bytes).inspect(read_whole).is_ok());
        assert!(
            LARGEST_ALLOCATION.get() < 1 << 16,
            "round {round} allocated {} bytes",
            LARGEST_ALLOCATION.get()
        );
    }
    assert!((rounds / 20..rounds).contains(&accepted), "{accepted} of {rounds} were accepted");
}
