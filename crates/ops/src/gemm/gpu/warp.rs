//! One warp's share of a block's product, on matrix units or with plain multiplies.
//!
//! The order of places along k does not matter if A and B agree on it, nor that of lines if the sums
//! agree. So each lane reads whole chunks of four neighbouring lines, and gives each line to another
//! tile. It then holds neighbouring sums too, and can store them together.

use anywarp_ir::{Expr, Op, Role, Tile, TileShape, Type, Var};

use super::stage::{Patch, Stage};
use crate::gpu::words::{gather, multiply_add, per_chunk, per_word, sum_type, word_type, words_per_chunk};
use crate::gpu::{KernelBuilder, Pointer};

/// The lines that a lane has in each group of a factor's lines.
const LINES: usize = 4;
/// The rows in a group, as eight lanes have different ones.
const GROUP_ROWS: usize = 8 * LINES;

/// Where A's and B's stages are.
pub type Memory<'b> = [Pointer<'b>; 2];

pub struct Warp<'b> {
    kernel: &'b KernelBuilder,
    tile: Option<Tile>,
    stages: [Stage; 2],
    /// The warp's first row and column in the block.
    corner: [Expr<'b>; 2],
    /// By the lane's row and column.
    sums: Vec<Vec<Var>>,
    /// Each group of A and of B, as last read. Zeros before the first step.
    words: [Vec<Vec<Var>>; 2],
}

/// A lane's sums in a few neighbouring columns.
pub struct Strip<'b> {
    pub column: Expr<'b>,
    /// Each row, with its sums.
    pub rows: Vec<(Expr<'b>, Vec<Expr<'b>>)>,
}

impl<'b> Warp<'b> {
    pub fn new(
        kernel: &'b KernelBuilder,
        tile: Option<Tile>,
        stages: [Stage; 2],
        corner: [Expr<'b>; 2],
        [rows, columns]: [usize; 2],
    ) -> Warp<'b> {
        let zero = kernel.bits(sum_type(stages[0].form.element()), 0);
        let sums = (0..rows / 8).map(|_| (0..columns / 4).map(|_| kernel.var(zero)).collect()).collect();
        let element = stages[0].form.element();
        let group = |_| {
            (0..LINES * words_per_chunk(element))
                .map(|_| kernel.var(kernel.bits(word_type(element), 0)))
                .collect()
        };
        let words = [rows, columns]
            .map(|lines| (0..if tile.is_some() { lines / GROUP_ROWS } else { 0 }).map(group).collect());
        Warp { kernel, tile, stages, corner, sums, words }
    }

    /// The neighbouring columns that a lane has in each group. Four lanes have different ones.
    fn run(&self) -> usize {
        if self.tile.is_some() { 2 * LINES } else { LINES }
    }

    fn groups(&self) -> [usize; 2] {
        [self.sums.len() / LINES, self.sums[0].len() / self.run()]
    }

    /// The lane's row among eight, and its column among four.
    fn lane(&self) -> [Expr<'b>; 2] {
        let thread = self.kernel.thread();
        match self.tile {
            Some(Tile { shape: TileShape::M8N8K8, .. }) => {
                [((thread >> 2) & 4) | ((thread >> 1) & 3), ((thread >> 2) & 2) | (thread & 1)]
            }
            _ => [(thread >> 2) & 7, thread & 3],
        }
    }

    /// The pairs of a group of A and one of B, in the order in which they are multiplied: those that follow
    /// their reads in the same step, and those that are left for the next step.
    fn products(&self) -> [Vec<[usize; 2]>; 2] {
        let [down, across] = self.groups();
        let mut first: Vec<_> = (0..down * across).map(|index| [index / across, index % across]).collect();
        let rest = first.split_off(first.len() / 2);
        [first, rest]
    }

    /// Waits at a barrier, and reads the step in `memory`. The matrix units meanwhile work on the words of
    /// the step before, and each group is read as soon as its registers are free.
    pub fn step(&self, memory: Memory<'b>) {
        let kernel = self.kernel;
        kernel.barrier();
        let Some(tile) = self.tile else {
            return kernel
                .for_(kernel.i32(0), kernel.i32(4), 1, |chunk| self.multiply_plainly(memory, chunk));
        };
        let [first, late] = self.products();
        let mut unread: Vec<_> =
            (0..2).flat_map(|factor| (0..self.groups()[factor]).map(move |group| (factor, group))).collect();
        for done in 0..=late.len() {
            let is_free = |&mut (factor, group): &mut (usize, usize)| {
                late[done..].iter().all(|product| product[factor] != group)
            };
            let mut free: Vec<_> = unread.extract_if(.., is_free).collect();
            free.sort_by_key(|&(factor, group)| (group, 1 - factor));
            for (factor, group) in free {
                let words = self.read(tile, memory, factor, group).lines.concat();
                self.words[factor][group].iter().zip(words).for_each(|(&var, word)| kernel.set(var, word));
            }
            late.get(done).into_iter().for_each(|&product| self.multiply_tiles(tile, product));
        }
        first.into_iter().for_each(|product| self.multiply_tiles(tile, product));
    }

    /// Multiplies what the last step left.
    pub fn finish(&self) {
        if let Some(tile) = self.tile {
            self.products()[1].iter().for_each(|&product| self.multiply_tiles(tile, product));
        }
    }

    /// The lines and words that a lane has of each of a factor's groups.
    fn patch_size(&self, tile: Tile, factor: usize) -> [usize; 2] {
        let side = words_per_chunk(self.stages[factor].form.element());
        // In Apple's B, a lane has one place of two lines.
        if (tile.shape, factor) == (TileShape::M8N8K8, 1) { [2 * LINES, side / 2] } else { [LINES, side] }
    }

    /// All that the lane needs of one group, for a whole step.
    fn read(&self, tile: Tile, memory: Memory<'b>, factor: usize, group: usize) -> Patch<'b> {
        let (stage, [row, column]) = (self.stages[factor], self.lane());
        let size = self.patch_size(tile, factor);
        let [line, word] = if size[0] > LINES { [column, row] } else { [row, column] };
        let origin = [self.corner[factor] + line * size[0] as i64, word * size[1] as i64];
        stage.read(memory[factor], origin, group * GROUP_ROWS, size)
    }

    fn multiply_tiles(&self, tile: Tile, groups @ [down, across]: [usize; 2]) {
        let patches = [0, 1].map(|factor| {
            let lines = self.words[factor][groups[factor]].chunks(self.patch_size(tile, factor)[1]);
            let lines = lines.map(|vars| vars.iter().map(|&var| self.kernel.get(var)).collect()).collect();
            Patch { form: self.stages[factor].form, lines }
        });
        let ([m, n, k], types) = (tile.size(), tile.value_types(Role::Accumulator));
        for turn in 0..4 * per_chunk(patches[0].form.element()) / k {
            let fragments = |role, patch, lines: usize| -> Vec<_> {
                (0..LINES)
                    .step_by(lines / 8)
                    .map(|line| (line, fragment(tile, role, patch, line, turn)))
                    .collect()
            };
            let columns = fragments(Role::B, &patches[1], n);
            for (row, a) in fragments(Role::A, &patches[0], m) {
                for (column, b) in &columns {
                    let var = |index| {
                        let (i, j) = tile.position(Role::Accumulator, 0, index);
                        self.sums[down * LINES + row + i / 8]
                            [across * self.run() + j % 2 * LINES + column + j / 8]
                    };
                    let c: Vec<_> = (0..types.len()).map(|index| self.kernel.get(var(index))).collect();
                    let args = [&a[..], b, &c, &[self.kernel.int(Type::I32, -1)]].concat();
                    let sums = self.kernel.inst(Op::TileMultiply(tile), &args, &types);
                    sums.into_iter().enumerate().for_each(|(index, sum)| self.kernel.set(var(index), sum));
                }
            }
        }
    }

    fn multiply_plainly(&self, memory: Memory<'b>, chunk: Expr<'b>) {
        let element = self.stages[0].form.element();
        let side = words_per_chunk(element);
        let patches = [0, 1].map(|factor| -> Vec<_> {
            let origin = [self.corner[factor] + self.lane()[factor] * LINES as i64, chunk * side as i64];
            let read = |group| {
                self.stages[factor].read(
                    memory[factor],
                    origin,
                    group * [GROUP_ROWS, 4 * LINES][factor],
                    [LINES, side],
                )
            };
            (0..self.groups()[factor]).map(read).collect()
        });
        let mut sums: Vec<_> = self.sums.iter().flatten().map(|&var| self.kernel.get(var)).collect();
        for place in 0..per_chunk(element) {
            let [a, b] = patches.each_ref().map(|patches| -> Vec<_> {
                patches.iter().flat_map(|patch| (0..LINES).map(|line| patch.element(line, place))).collect()
            });
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = multiply_add(a[index / b.len()], b[index % b.len()], *sum);
            }
        }
        self.sums.iter().flatten().zip(sums).for_each(|(&var, sum)| self.kernel.set(var, sum));
    }

    /// The lane's sums, for a block with this first row and column.
    pub fn strips(&self, block: [Expr<'b>; 2]) -> impl Iterator<Item = Strip<'b>> {
        let (run, lane) = (self.run(), self.lane());
        let [row, column] = [(0, LINES), (1, run)]
            .map(|(axis, each)| block[axis] + self.corner[axis] + lane[axis] * each as i64);
        (0..self.groups()[1]).map(move |group| {
            let rows = self.sums.iter().enumerate().map(|(index, sums)| {
                let sums = sums[group * run..][..run].iter().map(|&var| self.kernel.get(var));
                (row + (index / LINES * GROUP_ROWS + index % LINES) as i64, sums.collect())
            });
            Strip { column: column + (group * 4 * run) as i64, rows: rows.collect() }
        })
    }
}

/// A lane's values for the tile that starts at one of a patch's lines. Each turn takes other places.
fn fragment<'b>(tile: Tile, role: Role, patch: &Patch<'b>, line: usize, turn: usize) -> Vec<Expr<'b>> {
    let (element, per_value) = (patch.form.element(), tile.per_value(role));
    let source = |index: usize| match (tile.shape, role) {
        (TileShape::M8N8K8, Role::B) => (line + index * LINES, turn),
        (TileShape::M8N8K8, _) => (line, index * per_chunk(element) / 2 + turn),
        _ => {
            // Four lanes share a line of the tile, so the first lane has every fourth word.
            let ((down, along), run) = (tile.position(role, 0, index), per_word(element));
            (line + down / 8, turn * tile.size()[2] / 4 + along / (4 * run) * run + along % run)
        }
    };
    let value = |number: usize| {
        if per_value == 1 {
            let (line, place) = source(number);
            return patch.element(line, place);
        }
        let sources = (0..per_value).map(|index| source(number * per_value + index));
        gather(element, &sources.map(|(line, place)| patch.find(line, place)).collect::<Vec<_>>())
    };
    (0..tile.value_types(role).len()).map(value).collect()
}
