//! Seeded random kernels must give the results of a direct evaluation, at each stage of compilation.
//!
//! `ANYWARP_RANDOM_KERNELS` sets how many of each kind are tried.

mod control_flow;
mod memory_patterns;

use anywarp_core::{Device, LaunchConfig, Module, Storage};

const HEADER: &str = ".version 7.8\n.target sm_80\n.address_size 64\n";
/// Kernels for each run of clang.
const BATCH: usize = 20;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 16
    }

    fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn block(&mut self) -> [u32; 2] {
        self.pick(&[[64, 1], [37, 1], [16, 4], [32, 2], [5, 7], [96, 1]])
    }
}

/// A 32-bit operation of PTX, and its meaning.
type Operation = (&'static str, fn(u32, u32) -> u32);

const ADD: Operation = ("add.u32", u32::wrapping_add);
const MUL: Operation = ("mul.lo.u32", u32::wrapping_mul);
const AND: Operation = ("and.b32", |a, b| a & b);
const OPERATIONS: [Operation; 10] = [
    ADD,
    MUL,
    AND,
    ("sub.u32", u32::wrapping_sub),
    ("or.b32", |a, b| a | b),
    ("xor.b32", |a, b| a ^ b),
    ("shl.b32", |a, b| a.checked_shl(b).unwrap_or(0)),
    ("shr.u32", |a, b| a.checked_shr(b).unwrap_or(0)),
    ("shr.s32", |a, b| (a as i32 >> b.min(31)) as u32),
    ("min.u32", u32::min),
];

/// A kernel that takes one buffer, and what it must make of it.
struct Case {
    seed: u64,
    /// Defines the kernel `k<seed>`.
    ptx: String,
    blocks: u32,
    block: [u32; 2],
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Case {
    fn check(&self, stage: &str, found: &[u8]) {
        let wrong = found.iter().zip(&self.after).position(|(found, expected)| found != expected);
        assert_eq!(
            wrong, None,
            "seed {}, {stage}, block {:?}: a byte differs\n{}",
            self.seed, self.block, self.ptx
        );
    }
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("ANYWARP_RANDOM_KERNELS").map_or(usual, |count| count.parse().unwrap())
}

fn check_on_device(cases: impl Iterator<Item = Case>) {
    let device = Device::from_env().unwrap();
    for batch in cases.collect::<Vec<_>>().chunks(BATCH) {
        let ptx = batch.iter().fold(HEADER.to_owned(), |text, case| text + &case.ptx);
        let module = Module::from_ptx(&ptx, device).unwrap();
        for case in batch {
            let buffer = Storage::from_slice(&case.before, device).unwrap();
            let config = LaunchConfig::new(case.blocks, [case.block[0], case.block[1], 1]);
            // SAFETY: the generators keep every access inside the buffer.
            unsafe { module.kernel(&format!("k{}", case.seed)).unwrap().launch(config, &[&buffer]) }.unwrap();
            case.check("on the device", &buffer.to_vec().unwrap());
        }
    }
}
