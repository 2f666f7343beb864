//! A factor's part of one step along k, in shared memory: four chunks of each of a block's lines.
//!
//! Each word holds consecutive places of one line. Whichever way chunks lie, a lane reads a square of
//! words in 16-byte accesses.

use std::ops::{BitAnd, BitXor, Shl, Shr};

use anywarp_ir::{Expr, Role, Tile, TileShape, Var};

use super::matrix::{Cursor, Form, Source};
use crate::gpu::words::{gather, per_chunk, per_word, unpack, words_per_chunk};
use crate::gpu::{KernelBuilder, Pointer};

/// Of each line.
pub const STEP_BYTES: usize = 64;

/// A number that is known when the kernel is built, or when it runs.
trait Index:
    Copy + BitXor<Output = Self> + BitAnd<i64, Output = Self> + Shl<i64, Output = Self> + Shr<i64, Output = Self>
{
}

impl Index for i64 {}
impl Index for Expr<'_> {}

fn log2(size: usize) -> i64 {
    size.ilog2().into()
}

/// Which words make a chunk in shared memory.
#[derive(Clone, Copy)]
enum Packing {
    AlongK,
    AcrossLines,
    /// Two words of two lines, in the order of a tile's registers, which saves moving them each time
    /// that they are read.
    Square(Role),
}

#[derive(Clone, Copy)]
pub struct Stage {
    pub form: Form,
    /// A power of two, from 32.
    lines: usize,
    packing: Packing,
}

impl Stage {
    pub fn new(form: Form, lines: usize, tile: Option<Tile>, role: Role) -> Stage {
        let has_16_rows = tile.is_some_and(|tile| tile.shape != TileShape::M8N8K8);
        let packing = match (form.along_k, role) {
            (true, Role::B) => Packing::AlongK,
            _ if has_16_rows => Packing::Square(role),
            (true, _) => Packing::AlongK,
            (false, _) => Packing::AcrossLines,
        };
        Stage { form, lines, packing }
    }

    fn side(self) -> usize {
        words_per_chunk(self.form.element())
    }

    pub fn words(self) -> usize {
        self.lines * 4 * self.side()
    }

    /// Where a line's word is. Chunks change places within each 128 bytes, so that eight neighbouring
    /// lanes use different banks, whether they write or read.
    fn index<T: Index>(self, line: T, word: T) -> T {
        let side = log2(self.side());
        match self.packing {
            Packing::AlongK => {
                let swap = (line & 4) ^ ((line >> 3) & 3);
                (line << (side + 2)) ^ word ^ (swap << side)
            }
            Packing::AcrossLines => {
                let swap = ((word >> side) << 1) ^ ((line >> 5) & (per_word(self.form.element()) as i64 - 1));
                (word << log2(self.lines)) ^ line ^ (swap << side)
            }
            Packing::Square(role) => {
                let (low, high) = if role == Role::A { (line, word) } else { (word, line) };
                let writer = (line >> log2(self.unit_size()[0])) & if self.form.along_k { 1 } else { 7 };
                let chunk = ((line >> 1) << 3) ^ (word >> 1) ^ ((line >> 2) & 1) ^ writer;
                (chunk << 2) ^ ((high & 1) << 1) ^ (low & 1)
            }
        }
    }

    /// `[lines, words]`
    fn chunk_size(self) -> [usize; 2] {
        match self.packing {
            Packing::AlongK => [1, self.side()],
            Packing::AcrossLines => [self.side(), 1],
            Packing::Square(_) => [2, 2],
        }
    }

    /// The lines and words that one access moves, for each access to a rectangle of them.
    fn accesses(self, size: [usize; 2]) -> impl Iterator<Item = Vec<[usize; 2]>> {
        let [lines, words] = [0, 1].map(|axis| self.chunk_size()[axis].min(size[axis]));
        let mut within: Vec<_> = (0..lines * words).map(|index| [index / words, index % words]).collect();
        within.sort_by_key(|&[line, word]| self.index(line as i64, word as i64));
        let corners = (0..size[0])
            .step_by(lines)
            .flat_map(move |line| (0..size[1]).step_by(words).map(move |word| [line, word]));
        corners.map(move |corner| within.iter().map(|it| [corner[0] + it[0], corner[1] + it[1]]).collect())
    }

    /// `offset` shares no bits with `origin`. As [`Stage::index`] is linear in the bits, all but a few
    /// of the offset's become a constant in the instruction, and take no register.
    fn address<'b>(self, memory: Pointer<'b>, origin: Expr<'b>, offset: [usize; 2]) -> Pointer<'b> {
        let (offset, swapped) = (self.index(offset[0] as i64, offset[1] as i64), 8 * self.side() as i64 - 1);
        memory.at(origin ^ (offset & swapped)).plus((offset & !swapped) as usize)
    }

    /// Some `[lines, words]`, from `origin + offset` on.
    pub fn read<'b>(
        self,
        memory: Pointer<'b>,
        origin: [Expr<'b>; 2],
        offset: usize,
        size: [usize; 2],
    ) -> Patch<'b> {
        let origin = self.index(origin[0], origin[1]);
        let mut lines = vec![vec![origin; size[1]]; size[0]];
        for access in self.accesses(size) {
            let address = self.address(memory, origin, [offset + access[0][0], access[0][1]]);
            for (&[line, word], value) in access.iter().zip(address.load_many(access.len())) {
                lines[line][word] = value;
            }
        }
        Patch { form: self.form, lines }
    }

    /// The lines and words in a unit of copying: the fewest that are whole chunks in both memories.
    fn unit_size(self) -> [usize; 2] {
        let [lines, words] = self.chunk_size();
        if self.form.along_k { [lines, self.side()] } else { [per_chunk(self.form.element()), words] }
    }

    /// The line and the word at which a unit starts. Neighbours follow each other in device memory.
    fn unit<T: Index>(self, number: T) -> [T; 2] {
        let [lines, words] = self.unit_size();
        let across = self.lines / lines;
        let (line, word) = match self.form.along_k {
            true => (number >> 2, number & 3),
            false => (number & (across as i64 - 1), number >> log2(across)),
        };
        [line << log2(lines), word << log2(words)]
    }

    fn chunks_per_unit(self) -> usize {
        self.unit_size().iter().product::<usize>() / self.side()
    }
}

/// The words of a few lines, in one lane's registers.
pub struct Patch<'b> {
    pub form: Form,
    pub lines: Vec<Vec<Expr<'b>>>,
}

impl<'b> Patch<'b> {
    /// The word that holds an element, and the element's index in it.
    pub fn find(&self, line: usize, place: usize) -> (Expr<'b>, usize) {
        let per_word = per_word(self.form.element());
        (self.lines[line][place / per_word], place % per_word)
    }

    pub fn element(&self, line: usize, place: usize) -> Expr<'b> {
        let (word, index) = self.find(line, place);
        unpack(self.form.element(), word, index)
    }
}

/// Copies a thread's share of each step from device memory to registers, and later from those to a stage.
pub struct Loader<'b> {
    kernel: &'b KernelBuilder,
    stage: Stage,
    threads: usize,
    /// A small stage leaves some threads idle.
    is_busy: Option<Expr<'b>>,
    /// One for each chunk, with its words.
    cursors: Vec<(Cursor<'b>, Vec<Var>)>,
}

impl<'b> Loader<'b> {
    /// Fetches the step at `first_place`, which alone may reach past the end of k.
    pub fn new(
        kernel: &'b KernelBuilder,
        stage: Stage,
        threads: usize,
        matrix: &dyn Source<'b>,
        [first_line, first_place]: [Expr<'b>; 2],
    ) -> Loader<'b> {
        let units = 4 * stage.lines / stage.chunks_per_unit();
        let is_busy = (units < threads).then(|| kernel.thread().lt(units as i64));
        let mut cursors = Vec::new();
        for first in (0..units as i64).step_by(threads) {
            let [line, word] = stage.unit(kernel.thread() + first);
            let (line, place) = (first_line + line, word * per_word(stage.form.element()) as i64);
            for index in 0..stage.chunks_per_unit() as i64 {
                let (line, place) =
                    if stage.form.along_k { (line + index, place) } else { (line, place + index) };
                let (words, cursor) = (matrix.chunk(line, first_place + place), matrix.cursor(line, place));
                cursors.push((cursor, words.into_iter().map(|word| kernel.var(word)).collect()));
            }
        }
        Loader { kernel, stage, threads, is_busy, cursors }
    }

    fn if_busy(&self, work: impl FnOnce()) {
        match self.is_busy {
            Some(is_busy) => self.kernel.if_(is_busy, work),
            None => work(),
        }
    }

    /// Of a whole step.
    pub fn fetch(&self, place: Expr<'b>) {
        self.if_busy(|| {
            for (cursor, vars) in &self.cursors {
                vars.iter().zip(cursor(place)).for_each(|(&var, word)| self.kernel.set(var, word));
            }
        });
    }

    pub fn store(&self, memory: Pointer<'b>) {
        let Loader { kernel, stage, .. } = *self;
        let (element, each) = (stage.form.element(), per_word(stage.form.element()));
        self.if_busy(|| {
            let [line, word] = stage.unit(kernel.thread());
            let origin = stage.index(line, word);
            for (number, chunks) in self.cursors.chunks(stage.chunks_per_unit()).enumerate() {
                let chunks: Vec<Vec<_>> = chunks
                    .iter()
                    .map(|(_, vars)| vars.iter().map(|&var| kernel.get(var)).collect())
                    .collect();
                let word = |&[line, word]: &[usize; 2]| {
                    if stage.form.along_k {
                        return chunks[line][word];
                    }
                    let places = chunks[word * each..][..each].iter();
                    gather(
                        element,
                        &places.map(|chunk| (chunk[line / each], line % each)).collect::<Vec<_>>(),
                    )
                };
                let unit = stage.unit((number * self.threads) as i64);
                for access in stage.accesses(stage.unit_size()) {
                    let offset = [0, 1].map(|axis| unit[axis] as usize + access[0][axis]);
                    stage
                        .address(memory, origin, offset)
                        .store_many(&access.iter().map(word).collect::<Vec<_>>());
                }
            }
        });
    }
}
