//! Weights on a CPU. They are read where they lie, in ggml's layout, so a mapped file is never copied.

mod activations;
mod convert;
mod dots;
mod finish;
mod float;
mod integer;
mod job;
mod kernels;
mod panels;
mod streaming;
mod unpack;

use std::ops::Range;

use anywarp_core::{Result, Stream};
use smallvec::SmallVec;

use self::activations::{Block, Token};
pub use self::convert::{dequantize, quantize};
use self::finish::Output;
use self::job::{Job, Matrix, Part};
use self::kernels::Kernels;
use super::Linear;
use crate::cpu::{self, Line, cache};
use crate::{Path, PathKind, Tensor};

/// Activations are rounded in blocks of this many, and weights unpacked in groups of as many.
const GROUP: usize = 32;
/// The rows of a panel.
const TILE_ROWS: usize = 32;
/// Streaming takes rows in multiples of this, and reads up to this many runs of them side by side.
const RUNS: usize = 8;
/// For more tokens than this, unpacking panels pays.
const MOST_STREAMED_TOKENS: usize = 2;
/// More tokens than this take several rounds, which bounds the working memory.
const ROUND_TOKENS: usize = 512;

/// A number for each row of a tile.
type Sums = [f32; TILE_ROWS];

/// Consecutive rows of a matrix.
#[derive(Clone, Copy)]
struct Rows {
    first: *const u8,
    /// The bytes of a row.
    stride: usize,
    count: usize,
}

impl Rows {
    fn bytes(self) -> usize {
        self.count * self.stride
    }

    fn part(self, rows: Range<usize>) -> Rows {
        Rows { first: self.first.wrapping_add(rows.start * self.stride), count: rows.len(), ..self }
    }

    /// Lends a multiple of `unit` rows. Where a matrix's end leaves fewer, they are a copy that ends in zeros.
    unsafe fn padded(self, unit: usize, work: impl FnOnce(Rows)) {
        let mut whole = Rows { count: self.count.next_multiple_of(unit), ..self };
        let mut copy = Vec::<u32>::new();
        if whole.count > self.count {
            copy.resize(whole.bytes().div_ceil(size_of::<u32>()), 0);
            // SAFETY: the caller has the rows, and the copy is longer.
            unsafe { copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(self.first, self.bytes()) };
            whole.first = copy.as_ptr().cast();
        }
        work(whole);
    }
}

pub fn linear(stream: &Stream, linear: &Linear, x: &Tensor, outputs: &[&Tensor]) -> Result<Path> {
    let (tokens, threads) = (x.shape()[0], stream.device().capabilities()?.multiprocessors as usize);
    let streams = tokens <= MOST_STREAMED_TOKENS;
    let reads: SmallVec<[&Tensor; 12]> = linear.inputs(x).iter().map(|(_, tensor)| *tensor).collect();
    cpu::run(stream, &reads, outputs, || {
        for first in (0..tokens).step_by(ROUND_TOKENS) {
            // SAFETY: the tensors are checked and held.
            unsafe { round(linear, x, outputs, first..tokens.min(first + ROUND_TOKENS), streams, threads) };
        }
        Ok(())
    })?;
    Ok(Path::new(PathKind::Cpu, Kernels::get().names[usize::from(!streams)]))
}

unsafe fn round(
    linear: &Linear,
    x: &Tensor,
    outputs: &[&Tensor],
    tokens: Range<usize>,
    streams: bool,
    threads: usize,
) {
    let (kernels, columns) = (Kernels::get(), x.shape()[1]);
    let [has_blocks, has_floats] = [false, true]
        .map(|is_float| linear.matrices().any(|weights| weights.format().dtype().is_some() == is_float));
    let groups = if has_blocks { columns / GROUP } else { 0 };
    // An odd number of lines, so that tokens fall in different sets of the cache.
    let float_stride = if has_floats { (columns.div_ceil(16) | 1) * 16 } else { 0 };
    let at_once = if streams { 1 } else { kernels.tokens_at_once };
    let sets = tokens.len().div_ceil(at_once);
    let token_bytes = [groups * size_of::<Block>(), float_stride * size_of::<f32>()];
    cache::with_scratch::<u8, 2>(token_bytes.map(|bytes| bytes * sets * at_once), |[blocks, floats]| {
        let parts = linear.products.iter().zip(outputs).map(|(product, y)| Part {
            matrices: product.matrices().map(Matrix::new).collect(),
            output: Output::new(product, y, tokens.start, linear.accumulates),
        });
        let (blocks, floats) = (blocks.cast(), floats.cast());
        let job = &Job {
            kernels,
            parts: parts.collect(),
            tokens: tokens.len(),
            columns,
            blocks,
            floats,
            float_stride,
        };
        let rms_norm = linear.rms_norm.as_ref().map(|(weight, epsilon)| (Line::along(weight, 0), *epsilon));
        // SAFETY: the caller has the tensors, the scratch has room for whole sets, and a set has one thread.
        let prepare = move |sets: Range<usize>, _| unsafe {
            for token in sets.start * at_once..sets.end * at_once {
                let blocks = job.blocks.wrapping_add(token / at_once * at_once * groups + token % at_once);
                if token >= job.tokens {
                    (0..groups).for_each(|group| blocks.add(group * at_once).write(Block::default()));
                    continue;
                }
                (kernels.prepare)(&Token {
                    x: Line::along(x, 1).offset((tokens.start + token) * x.strides()[0]),
                    columns,
                    rms_norm,
                    blocks: has_blocks.then_some((blocks, at_once)),
                    floats: has_floats.then(|| job.floats.add(token * float_stride)),
                });
            }
        };
        if streams {
            prepare(0..sets, 0);
            // SAFETY: the caller has the tensors, and the activations are ready.
            unsafe { job.stream() };
        } else {
            cpu::parallel_shares(sets, 0.4 * (at_once * columns) as f32, prepare);
            // SAFETY: as above.
            unsafe { job.multiply_panels(threads, token_bytes[0] + token_bytes[1]) };
        }
    });
}
