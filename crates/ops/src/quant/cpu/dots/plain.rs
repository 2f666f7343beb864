//! Arrays, which work on any processor. Their arithmetic is VNNI's.

use std::array::from_fn;

use anywarp_core::f16;

use super::{Dots, Words};
use crate::cpu::simd::{Vector, plain::F32};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain([i32; 4]);

fn floats(lanes: [f32; 4]) -> F32 {
    // SAFETY: there are four lanes, and they need no instructions.
    unsafe { F32::load(lanes.as_ptr()) }
}

impl Dots for Plain {
    type Floats = F32;
    const UNSIGNED_BYTES: bool = true;

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    unsafe fn splat(word: u32) -> Plain {
        Plain([word.cast_signed(); 4])
    }

    fn start(self, factor: i16) -> Plain {
        Plain(self.0.map(|pair| (i32::from(pair as i16) + (pair >> 16)) * i32::from(factor)))
    }

    #[inline]
    fn add_small(mut self, weights: Plain, activations: Plain) -> Plain {
        for byte in 0..4 {
            for lane in 0..4 {
                let (weight, activation) = (weights.0[lane] >> (8 * byte), activations.0[lane] >> (8 * byte));
                self.0[lane] += i32::from(weight as u8 as i16 * activation as i8 as i16);
            }
        }
        self
    }

    fn to_floats(self) -> F32 {
        floats(self.0.map(|lane| lane as f32))
    }
}

impl Words for Plain {
    unsafe fn words(first: *const u8, stride: usize) -> [Plain; 4] {
        // SAFETY: the caller has the rows.
        let rows: [[i32; 4]; 4] =
            from_fn(|row| unsafe { first.add(row * stride).cast::<[i32; 4]>().read_unaligned() });
        from_fn(|word| Plain(rows.map(|row| row[word])))
    }

    unsafe fn halves(first: *const u8, stride: usize) -> F32 {
        // SAFETY: the caller has the rows.
        floats(from_fn(|row| unsafe { first.add(row * stride).cast::<f16>().read_unaligned() }.to_f32()))
    }

    fn and(self, mask: u32) -> Plain {
        Plain(self.0.map(|lane| lane & mask.cast_signed()))
    }

    fn xor(self, other: Plain) -> Plain {
        Plain(from_fn(|lane| self.0[lane] ^ other.0[lane]))
    }

    fn times(self, factor: u32) -> Plain {
        Plain(self.0.map(|lane| lane.wrapping_mul(factor.cast_signed())))
    }

    fn shift_left(self, bits: u32) -> Plain {
        Plain(self.0.map(|lane| lane << bits))
    }

    fn shift_right(self, bits: u32) -> Plain {
        Plain(self.0.map(|lane| lane >> bits))
    }
}
