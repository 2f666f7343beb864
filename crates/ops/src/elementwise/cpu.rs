//! Walks the tensors line by line. Those that are not contiguous f32 pass through buffers in the cache.

use std::ptr::null_mut;

use anywarp_core::{DType, Result, Stream};
use smallvec::SmallVec;

use super::{Formula, Operands, Role, SLOTS, Settings, Values};
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, with_floats};
use crate::cpu::{self, Lanes, Line};
use crate::{Path, Tensor};

/// The elements that go through the buffers at once.
const BLOCK: usize = 512;
/// Threads share the elements in multiples of this.
const SHARE: usize = 1024;
/// A guess at the time of one element of one tensor.
const NANOS: f32 = 0.1;

/// Elements that are evenly spaced in every tensor.
pub struct Piece {
    /// Zero where there is no tensor.
    pub addresses: Values<usize>,
    pub strides: Values<usize>,
    pub count: usize,
}

impl Operands<'_> {
    /// Runs `work` while nothing else can use the tensors.
    pub fn hold(&self, stream: &Stream, work: &dyn Fn()) -> Result<()> {
        let with = |writes: bool| -> SmallVec<Values<&Tensor>> {
            self.present().filter(|(_, role, _)| role.writes() == writes).map(|(.., tensor)| tensor).collect()
        };
        cpu::run(stream, &with(false), &with(true), || {
            work();
            Ok(())
        })
    }

    /// Gives every element to `work`, on all cores.
    pub fn each_piece(&self, stream: &Stream, work: &(dyn Fn(Piece) + Sync)) -> Result<Path> {
        let (mut starts, mut sizes) = ([0; SLOTS], [0; SLOTS]);
        for (slot, _, tensor) in self.present() {
            (starts[slot], sizes[slot]) = (tensor.address as usize, tensor.dtype().size());
        }
        let ((line, lines), total) = (self.layout.lines(), self.layout.len());
        let walk = |mut at: usize, end: usize| {
            let (mut number, mut place) = (at / line.size, at % line.size);
            while at < end {
                let (offsets, count) = (lines.offsets(number), (line.size - place).min(end - at));
                let address =
                    |slot: usize| starts[slot] + (offsets[slot] + place * line.strides[slot]) * sizes[slot];
                work(Piece { addresses: std::array::from_fn(address), strides: line.strides, count });
                (at, number, place) = (at + count, number + 1, 0);
            }
        };
        let nanos = NANOS * (SHARE * self.present().count()) as f32;
        self.hold(stream, &|| match total.div_ceil(SHARE) {
            // Too few to be worth a look at the clock.
            ..=8 => walk(0, total),
            shares => cpu::parallel_shares(shares, nanos, |part, _| {
                walk(part.start * SHARE, total.min(part.end * SHARE))
            }),
        })?;
        Ok(cpu::path())
    }
}

pub fn run<F: Formula>(
    stream: &Stream,
    formula: F,
    settings: &[f32],
    operands: &Operands<'_>,
) -> Result<Path> {
    let mut padded = Settings::default();
    padded[..settings.len()].copy_from_slice(settings);
    let kernel: unsafe fn(F, &Settings<f32>, &Values<*mut f32>, usize) = with_floats!(V => apply::<V, F>);
    // SAFETY: the processor has the vectors, and `as_f32` gives `count` elements of each tensor.
    as_f32(stream, operands, &|pointers, count| unsafe { kernel(formula, &padded, pointers, count) })
}

type Kernel<'a> = dyn Fn(&Values<*mut f32>, usize) + Sync + 'a;

/// Gives `kernel` runs of contiguous f32, with null for a tensor that is absent.
fn as_f32(stream: &Stream, operands: &Operands<'_>, kernel: &Kernel<'_>) -> Result<Path> {
    let strides = operands.layout.axes()[0].strides;
    let buffered: SmallVec<Values<(usize, Role, DType)>> = (operands.present())
        .map(|(slot, role, tensor)| (slot, role, tensor.dtype()))
        .filter(|&(slot, _, dtype)| dtype != DType::F32 || strides[slot] != 1)
        .collect();
    operands.each_piece(stream, &|piece| {
        let own = piece.addresses.map(|address| address as *mut f32);
        if buffered.is_empty() {
            return kernel(&own, piece.count);
        }
        // SAFETY: the piece's elements are held, and each buffer is this thread's and has room for a block.
        with_scratch([BLOCK; SLOTS], |buffers| unsafe {
            for at in (0..piece.count).step_by(BLOCK) {
                let count = BLOCK.min(piece.count - at);
                let line =
                    |slot: usize, dtype| Line::at(piece.addresses[slot], dtype, strides[slot]).from(at);
                let mut pointers =
                    own.map(|start| if start.is_null() { null_mut() } else { start.wrapping_add(at) });
                for &(slot, role, dtype) in &buffered {
                    pointers[slot] = buffers[slot];
                    // Memory would otherwise be idle while the kernel runs.
                    line(slot, dtype).from(count).prefetch(BLOCK.min(piece.count - at - count));
                    let buffer = std::slice::from_raw_parts_mut(buffers[slot], count);
                    if role.reads() && strides[slot] != 0 {
                        line(slot, dtype).read(buffer);
                    } else if role.reads() && at == 0 {
                        line(slot, dtype).read(&mut buffer[..1]);
                        buffer.fill(buffer[0]);
                    }
                }
                kernel(&pointers, count);
                for &(slot, _, dtype) in buffered.iter().filter(|(_, role, _)| role.writes()) {
                    line(slot, dtype).write(std::slice::from_raw_parts(buffers[slot], count));
                }
            }
        })
    })
}

/// # Safety
/// The processor has the vectors, and each pointer has `count` elements, or is null and not required.
unsafe fn apply<V: Floats, F: Formula>(
    formula: F,
    settings: &Settings<f32>,
    pointers: &Values<*mut f32>,
    count: usize,
) {
    // SAFETY: the steps stay within `count`.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (pointers, mut wide) = (*pointers, Settings::from([Lanes(V::zero()); _]));
                for index in 0..F::SETTINGS {
                    wide[index] = Lanes(V::splat(settings[index]));
                }
                let mut at = 0;
                while at + V::LANES <= count {
                    step::<V, F, true>(formula, &wide, &pointers, at, V::LANES);
                    at += V::LANES;
                }
                if at < count {
                    step::<V, F, false>(formula, &wide, &pointers, at, count - at);
                }
            },
        )
    }
}

/// One vector, of which `count` lanes exist. All loads come first, so an output may be an input.
#[inline(always)]
unsafe fn step<V: Floats, F: Formula, const WHOLE: bool>(
    formula: F,
    settings: &Settings<Lanes<V>>,
    pointers: &Values<*mut f32>,
    at: usize,
    count: usize,
) {
    // SAFETY: as in `apply`.
    unsafe {
        let mut values = [Lanes(V::zero()); SLOTS];
        for slot in 0..F::ROLES.len() {
            if F::ROLES[slot].reads() && (slot < F::REQUIRED || !pointers[slot].is_null()) {
                let from = pointers[slot].add(at);
                values[slot] = Lanes(if WHOLE { V::load(from) } else { V::load_first(from, count) });
            }
        }
        formula.apply(&mut values, settings);
        for slot in 0..F::ROLES.len() {
            if F::ROLES[slot].writes() && (slot < F::REQUIRED || !pointers[slot].is_null()) {
                let (value, to) = (values[slot].0, pointers[slot].add(at));
                if WHOLE { value.store(to) } else { value.store_first(to, count) }
            }
        }
    }
}
