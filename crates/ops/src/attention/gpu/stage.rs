//! The lines of one step of a walk, in shared memory.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::view::{View, Words};
use crate::gpu::words::{per_chunk, word_type};
use crate::gpu::{KernelBuilder, Pointer, ir_type};

/// The chunks from an even line to the next line, and to the next even one. With these gaps, eight
/// neighbouring lanes use different banks, whether they read four chunks of two lines or two chunks of
/// four even lines. Unlike a swizzle, they leave all offsets constant.
fn pitches(chunks: usize) -> [usize; 2] {
    if chunks.is_multiple_of(8) { [chunks + 4, 2 * chunks + 6] } else { [chunks, 2 * chunks + 2] }
}

#[derive(Clone, Copy)]
pub struct Stage<'b> {
    kernel: &'b KernelBuilder,
    start: Pointer<'b>,
    lines: usize,
    /// In a line.
    chunks: usize,
    /// The threads that copy neighbouring chunks of a line, and the lines that a block copies at once.
    across: usize,
    down: usize,
}

impl<'b> Stage<'b> {
    pub fn bytes(dtype: DType, [lines, size]: [usize; 2]) -> usize {
        lines / 2 * pitches(size * dtype.size() / 16)[1] * 16
    }

    pub fn new(kernel: &'b KernelBuilder, dtype: DType, shape: [usize; 2], threads: usize) -> Stage<'b> {
        let start = kernel.shared(Type::I32, Stage::bytes(dtype, shape) / 4).cast(ir_type(dtype));
        let chunks = shape[1] / per_chunk(start.element);
        let across = 1 << chunks.trailing_zeros().min(5);
        Stage { kernel, start, lines: shape[0], chunks, across, down: threads / across }
    }

    pub fn element(self) -> Type {
        self.start.element
    }

    /// The stage from a line and a place on. If the line is odd, only even lines can be read from it.
    pub fn from(self, line: Expr<'b>, place: Expr<'b>) -> Stage<'b> {
        let [odd, pair] = pitches(self.chunks).map(|chunks| (chunks * per_chunk(self.element())) as i64);
        Stage { start: self.start.at((line >> 1) * pair + (line & 1) * odd + place), ..self }
    }

    fn at(self, line: usize, place: usize) -> Pointer<'b> {
        let [odd, pair] = pitches(self.chunks);
        self.start.plus((line / 2 * pair + line % 2 * odd) * per_chunk(self.element()) + place)
    }

    pub fn read(self, line: usize, place: usize, count: usize) -> Words<'b> {
        Words::load(self.at(line, place), count)
    }

    /// The line and the place of a thread's first chunk, and how far from those each of its chunks is.
    fn share(self) -> ([Expr<'b>; 2], impl Iterator<Item = [usize; 2]>) {
        let Stage { lines, chunks, across, down, .. } = self;
        let (thread, each) = (self.kernel.thread(), per_chunk(self.element()));
        let of_line = move |line| (0..chunks).step_by(across).map(move |chunk| [line, chunk * each]);
        let origin = [thread >> i64::from(across.ilog2()), (thread & (across as i64 - 1)) * each as i64];
        (origin, (0..lines).step_by(down).flat_map(of_line))
    }

    /// Loads a thread's share of the lines from `first` on. Lines from `end` on and places from `size` on
    /// are copies of others, and will meet zeros.
    pub fn fetch(self, view: View<'b>, [first, end]: [Expr<'b>; 2], size: Expr<'b>) -> Vec<Expr<'b>> {
        let (([line, place], offsets), each) = (self.share(), per_chunk(self.element()));
        let (line, last) = (first + line, end - 1);
        let load = |[down, along]: [usize; 2]| {
            let view = view.past((place + along as i64).min(size - each as i64));
            Words::load(view.line((line + down as i64).min(last)), each).words
        };
        offsets.flat_map(load).collect()
    }

    /// Stores what [`Stage::fetch`] gave.
    pub fn store(self, words: &[Expr<'b>]) {
        let ([line, place], offsets) = self.share();
        let own = self.from(line, place);
        let store = || {
            for ([down, along], chunk) in offsets.zip(words.chunks(4)) {
                own.at(down, along).cast(word_type(self.element())).store_many(chunk);
            }
        };
        if self.down > self.lines { self.kernel.if_(line.lt(self.lines as i64), store) } else { store() }
    }
}
