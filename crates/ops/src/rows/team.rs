//! What the threads that share a row do in a kernel: read it, sweep it and combine their results.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::gpu::{BLOCK, Plan};
use crate::gpu::words::{per_word, unpack, word_type};
use crate::gpu::{KernelBuilder, Pointer};

#[derive(Clone)]
pub struct Row<'b> {
    pub start: Pointer<'b>,
    step: Expr<'b>,
    /// The words of this thread's pieces.
    held: Option<Vec<Expr<'b>>>,
}

impl<'b> Row<'b> {
    /// Its arguments are a tensor, and its step as an `I64`.
    pub fn declare(kernel: &'b KernelBuilder, name: &str, dtype: DType) -> Row<'b> {
        let start = kernel.tensor(name, dtype);
        Row { start, step: kernel.scalar(&format!("{name}_step"), Type::I64), held: None }
    }

    /// The parallel row that starts this many elements further on.
    pub fn offset(&self, elements: Expr<'b>) -> Row<'b> {
        Row { start: self.start.at(elements), step: self.step, held: None }
    }

    pub fn at(&self, place: Expr<'b>) -> Pointer<'b> {
        self.start.at(place.cast_u(Type::I64) * self.step)
    }
}

/// Reads `width` elements, which are aligned if there are several.
pub fn load_words(from: Pointer<'_>, width: usize) -> Vec<Expr<'_>> {
    if width == 1 {
        return vec![from.load()];
    }
    let (words, count) = (from.cast(word_type(from.element)), width / per_word(from.element));
    (0..count).step_by(4).flat_map(|word| words.plus(word).load_many(4)).collect()
}

/// What [`load_words`] read, as f32 or i32.
pub fn widen<'b>(element: Type, words: &[Expr<'b>]) -> Vec<Expr<'b>> {
    let elements = |&word: &Expr<'b>| match word.ty().bits() {
        16 => vec![word.cast(Type::F32)],
        _ => (0..per_word(element)).map(|index| unpack(element, word, index)).collect(),
    };
    words.iter().flat_map(elements).collect()
}

#[derive(Clone, Copy)]
pub struct Team<'b> {
    pub kernel: &'b KernelBuilder,
    pub plan: Plan,
    pub length: Expr<'b>,
    /// This thread's number in the team.
    pub lane: Expr<'b>,
}

impl<'b> Team<'b> {
    /// Its number in the grid.
    pub fn index(self) -> Expr<'b> {
        let in_block = self.kernel.thread() >> i64::from(self.plan.threads.ilog2());
        self.kernel.block_index()[0] * self.plan.teams() as i64 + in_block
    }

    /// This thread's pieces from `first` on.
    pub fn stretch(self, first: Expr<'b>) -> Stretch<'b> {
        let Plan { width, threads, pieces, .. } = self.plan;
        // No other warp writes here, unless a barrier comes between.
        let spare = (self.lane * width as i64).min(self.length - width as i64);
        let piece = |piece: usize| {
            let place = first + (self.lane + (piece * threads) as i64) * width as i64;
            let is_real = place.lt(self.length);
            (is_real.select(place, spare), is_real)
        };
        Stretch { width, pieces: (0..pieces).map(piece).collect() }
    }

    /// Reads the row now, if it fits.
    pub fn hold(self, row: &Row<'b>) -> Row<'b> {
        Row { held: self.plan.is_held.then(|| self.stretch(self.kernel.i32(0)).words(row)), ..row.clone() }
    }

    pub fn sweep(self, body: impl FnOnce(&Stretch<'b>)) {
        let (Plan { width, threads, pieces, is_held, .. }, zero) = (self.plan, self.kernel.i32(0));
        if is_held {
            return body(&self.stretch(zero));
        }
        let step = (width * threads * pieces) as i64;
        self.kernel.for_(zero, self.length, step, |first| body(&self.stretch(first)));
    }

    /// The sums over the whole team of what `parts` gives for each stretch, which is `count` values.
    pub fn sums(self, count: usize, parts: impl FnOnce(&Stretch<'b>) -> Vec<Expr<'b>>) -> Vec<Expr<'b>> {
        let kernel = self.kernel;
        let sums: Vec<_> = (0..count).map(|_| kernel.var(kernel.float(Type::F32, 0.0))).collect();
        self.sweep(|stretch| {
            sums.iter().zip(parts(stretch)).for_each(|(&sum, part)| kernel.set(sum, kernel.get(sum) + part));
        });
        add_up(kernel, sums.iter().map(|&sum| kernel.get(sum)).collect(), [1, self.plan.threads])
    }
}

/// The pieces that one thread has in hand. Those past the row's end read as copies of a real piece.
pub struct Stretch<'b> {
    width: usize,
    /// Where each starts, and whether it is a real one.
    pieces: Vec<(Expr<'b>, Expr<'b>)>,
}

impl<'b> Stretch<'b> {
    fn address(&self, row: &Row<'b>, place: Expr<'b>) -> Pointer<'b> {
        if self.width > 1 { row.start.at(place) } else { row.at(place) }
    }

    fn words(&self, row: &Row<'b>) -> Vec<Expr<'b>> {
        let read = |&(place, _): &_| load_words(self.address(row, place), self.width);
        row.held.clone().unwrap_or_else(|| self.pieces.iter().flat_map(read).collect())
    }

    pub fn load(&self, row: &Row<'b>) -> Vec<Expr<'b>> {
        widen(row.start.element, &self.words(row))
    }

    pub fn store(&self, row: &Row<'b>, values: &[Expr<'b>]) {
        for (&(place, is_real), values) in self.pieces.iter().zip(values.chunks(self.width)) {
            let to = self.address(row, place);
            place.builder().if_(is_real, || to.store_run(values));
        }
    }

    /// Where each element is in the row.
    pub fn places(&self) -> impl Iterator<Item = Expr<'b>> {
        self.pieces.iter().flat_map(|&(place, _)| (0..self.width as i64).map(move |index| place + index))
    }

    /// Over the real elements.
    pub fn sum(&self, values: &[Expr<'b>]) -> Expr<'b> {
        self.total(|first| (1..self.width).fold(values[first], |sum, index| sum + values[first + index]))
    }

    /// Over the real elements.
    pub fn dot(&self, a: &[Expr<'b>], b: &[Expr<'b>]) -> Expr<'b> {
        let rest = |first: usize| first + 1..first + self.width;
        self.total(|first| rest(first).fold(a[first] * b[first], |sum, index| a[index].fma(b[index], sum)))
    }

    /// As [`Stretch::dot`] for pieces of one element, in a single chain.
    pub fn add_products(&self, sum: Expr<'b>, a: &[Expr<'b>], b: impl Fn(usize) -> Expr<'b>) -> Expr<'b> {
        (0..a.len()).fold(sum, |sum, piece| self.pieces[piece].1.select(a[piece].fma(b(piece), sum), sum))
    }

    fn total(&self, of_piece: impl Fn(usize) -> Expr<'b>) -> Expr<'b> {
        let part = |piece: usize| self.pieces[piece].1.select(of_piece(piece * self.width), 0.0);
        (1..self.pieces.len()).fold(part(0), |sum, piece| sum + part(piece))
    }
}

/// As [`KernelBuilder::reduce`], for many values behind one pair of barriers, and over `threads` threads
/// that lie `apart` apart. Both are powers of two, and `apart` is at most 32.
pub fn combine<'b>(
    kernel: &'b KernelBuilder,
    mut values: Vec<Expr<'b>>,
    [apart, threads]: [usize; 2],
    merge: impl Fn(&[Expr<'b>], &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Vec<Expr<'b>> {
    for bit in apart.ilog2()..(apart * threads).min(32).ilog2() {
        let others: Vec<_> = values.iter().map(|&value| kernel.shuffle_xor(value, 1 << bit)).collect();
        values = merge(&values, &others);
    }
    let (warps, warp, lane) = (apart * threads / 32, kernel.thread() >> 5, kernel.thread() & 31);
    if warps <= 1 {
        return values;
    }
    let arrays: Vec<_> = values.iter().map(|value| kernel.shared(value.ty(), BLOCK / 32 * apart)).collect();
    kernel.if_(lane.lt(apart as i64), || {
        arrays
            .iter()
            .zip(&values)
            .for_each(|(array, &value)| array.at(warp * apart as i64 + lane).store(value));
    });
    kernel.barrier();
    let first = (warp & -(warps as i64)) * apart as i64 + (lane & (apart as i64 - 1));
    let of_warp =
        |warp: usize| arrays.iter().map(|array| array.at(first).plus(warp * apart).load()).collect();
    let totals = (1..warps).fold(of_warp(0), |totals: Vec<_>, warp| merge(&totals, &of_warp(warp)));
    kernel.barrier();
    totals
}

pub fn add_up<'b>(kernel: &'b KernelBuilder, values: Vec<Expr<'b>>, threads: [usize; 2]) -> Vec<Expr<'b>> {
    combine(kernel, values, threads, |a, b| zip(a, b, |a, b| a + b))
}

pub fn zip<'b>(
    a: &[Expr<'b>],
    b: &[Expr<'b>],
    each: impl Fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Vec<Expr<'b>> {
    a.iter().zip(b).map(|(&a, &b)| each(a, b)).collect()
}

pub fn map<'b>(values: &[Expr<'b>], each: impl Fn(Expr<'b>) -> Expr<'b>) -> Vec<Expr<'b>> {
    values.iter().copied().map(each).collect()
}
