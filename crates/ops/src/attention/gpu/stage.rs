//! The lines of one step of a walk, in shared memory.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::view::{View, Words};
use crate::gpu::words::{gather, per_chunk, word_type};
use crate::gpu::{KernelBuilder, Pointer, ir_type};

/// The chunks from an even line to the next line, and to the next even one. With these gaps, eight
/// neighbouring lanes use different banks, whether they read four chunks of two lines or two chunks of
/// four even lines. Unlike a swizzle, they leave all offsets constant.
fn pitches(chunks: usize) -> [usize; 2] {
    if chunks.is_multiple_of(8) { [chunks + 4, 2 * chunks + 6] } else { [chunks, 2 * chunks + 2] }
}

/// All but the first are for 16-bit elements, in lines of a power of two from [`WIDE`] on. They have no gaps.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// For both products.
    Padded,
    /// Only for [products](super::warp::Warp::products). An odd line swaps the halves of each [`WIDE`] places.
    Swapped,
    /// Only to [accumulate](super::warp::Warp::accumulate). Chunks are as tiles take them, so that words are
    /// transposed once and not by each warp. A warp copies 16 lines of [`WIDE`] places at a time.
    Transposed,
}

/// The places in all banks together.
pub const WIDE: usize = 64;
/// That a lane has of a tile's second factor, from an even one on.
pub const TILE_LINES: [usize; 4] = [0, 1, 8, 9];

#[derive(Clone, Copy)]
pub struct Stage<'b> {
    kernel: &'b KernelBuilder,
    pub layout: Layout,
    start: Pointer<'b>,
    /// With the [halves](Layout::Swapped) the other way round.
    swapped: Pointer<'b>,
    lines: usize,
    /// In a line.
    chunks: usize,
    /// The threads that copy neighbouring chunks of a line, and the lines that a block copies at once.
    across: usize,
    down: usize,
}

impl<'b> Stage<'b> {
    pub fn bytes(dtype: DType, [lines, size]: [usize; 2], layout: Layout) -> usize {
        let chunks = size * dtype.size() / 16;
        lines / 2 * 16 * if layout == Layout::Padded { pitches(chunks)[1] } else { 2 * chunks }
    }

    pub fn new(
        kernel: &'b KernelBuilder,
        dtype: DType,
        (shape, layout): ([usize; 2], Layout),
        threads: usize,
    ) -> Stage<'b> {
        let start = kernel.shared(Type::I32, Stage::bytes(dtype, shape, layout) / 4).cast(ir_type(dtype));
        let chunks = shape[1] / per_chunk(start.element);
        let across = 1 << chunks.trailing_zeros().min(5);
        Stage {
            kernel,
            layout,
            start,
            swapped: start,
            lines: shape[0],
            chunks,
            across,
            down: threads / across,
        }
    }

    pub fn element(self) -> Type {
        self.start.element
    }

    fn size(self) -> usize {
        self.chunks * per_chunk(self.element())
    }

    /// The stage from a line and a place on. If the line is odd, only even lines can be read from it.
    pub fn from(self, line: Expr<'b>, place: Expr<'b>) -> Stage<'b> {
        let [odd, pair] = pitches(self.chunks).map(|chunks| (chunks * per_chunk(self.element())) as i64);
        let (size, half) = (self.size() as i64, WIDE as i64 / 2);
        let [offset, swapped] = match self.layout {
            Layout::Padded => [(line >> 1) * pair + (line & 1) * odd + place; 2],
            Layout::Swapped => [0, half].map(|swap| line * size + (place ^ ((line & 1) * half) ^ swap)),
            Layout::Transposed => {
                let (within, wide) = (line & 6, place & -(WIDE as i64));
                [(line & -16) * size + wide * 16 + within * half + ((place - wide) ^ (within * 8)); 2]
            }
        };
        Stage { start: self.start.at(offset), swapped: self.start.at(swapped), ..self }
    }

    fn at(self, line: usize, place: usize) -> Pointer<'b> {
        let [odd, pair] = pitches(self.chunks);
        match self.layout {
            Layout::Padded => {
                self.start.plus((line / 2 * pair + line % 2 * odd) * per_chunk(self.element()) + place)
            }
            Layout::Swapped => {
                let half = place & (WIDE / 2);
                if half == 0 { self.start } else { self.swapped }.plus(line * self.size() + place - half)
            }
            Layout::Transposed => {
                let quarter = line % 2 + line % 16 / 8 * 2;
                self.start.plus(line / 16 * 16 * self.size() + 16 * place + quarter * 4 * WIDE)
            }
        }
    }

    /// Where the stage is transposed, the chunks of the [`TILE_LINES`] hold what [`transposed`] makes of them.
    pub fn read(self, line: usize, place: usize, count: usize) -> Words<'b> {
        Words::load(self.at(line, place), count)
    }

    /// The line and the place of a thread's first chunk, and how far from those each of its chunks is.
    fn share(self) -> ([Expr<'b>; 2], Vec<[usize; 2]>) {
        let Stage { lines, chunks, across, down, .. } = self;
        let (thread, each) = (self.kernel.thread(), per_chunk(self.element()));
        if self.layout == Layout::Transposed {
            let (warp, wides) = (thread >> 5, (self.size() / WIDE) as i64);
            let line = (warp >> i64::from(wides.ilog2())) * 16 + ((thread >> 2) & 6);
            let place = (warp & (wides - 1)) * WIDE as i64 + (thread & 7) * each as i64;
            let of_tile = |first| TILE_LINES.map(|line| [first + line, 0]);
            return ([line, place], (0..lines).step_by(TILE_LINES.len() * down).flat_map(of_tile).collect());
        }
        let of_line = move |line| (0..chunks).step_by(across).map(move |chunk| [line, chunk * each]);
        let origin = [thread >> i64::from(across.ilog2()), (thread & (across as i64 - 1)) * each as i64];
        (origin, (0..lines).step_by(down).flat_map(of_line).collect())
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
        offsets.into_iter().flat_map(load).collect()
    }

    /// Stores what [`Stage::fetch`] gave.
    pub fn store(self, words: &[Expr<'b>]) {
        let ([line, place], offsets) = self.share();
        let own = self.from(line, place);
        let line_of = |words: &[Expr<'b>]| Words { element: self.element(), words: words.to_vec() };
        let of_tile = |words: &[Expr<'b>]| transposed(&words.chunks(4).map(line_of).collect::<Vec<_>>());
        let words: Vec<_> = match self.layout {
            Layout::Transposed => words.chunks(4 * TILE_LINES.len()).flat_map(of_tile).collect(),
            _ => words.to_vec(),
        };
        let store = || {
            for ([down, along], chunk) in offsets.into_iter().zip(words.chunks(4)) {
                own.at(down, along).cast(word_type(self.element())).store_many(chunk);
            }
        };
        if self.down > self.lines { self.kernel.if_(line.lt(self.lines as i64), store) } else { store() }
    }
}

/// Of some lines with the same places: for each place, a word of each two lines.
pub fn transposed<'b>(lines: &[Words<'b>]) -> Vec<Expr<'b>> {
    let word =
        |pair: &[Words<'b>], place| gather(pair[0].element, &[pair[0].find(place), pair[1].find(place)]);
    (0..2 * lines[0].words.len())
        .flat_map(|place| lines.chunks(2).map(move |pair| word(pair, place)))
        .collect()
}
