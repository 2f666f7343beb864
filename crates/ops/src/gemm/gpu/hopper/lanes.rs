//! A consumer for f32, which the matrix units would round. Each lane multiplies its own sums, with nothing else in
//! its loop but reads of 16 bytes that have no bank conflicts.

use anywarp_ir::{Expr, Type};

use super::kernel::Frame;
use crate::gemm::gpu::warp::Strip;
use crate::gpu::Pointer;
use crate::hopper::{Consumer, Panel, ROW_BYTES};

/// Of a block's warps and of a warp's lanes, down and across.
const WARPS: [usize; 2] = [2, 4];
const LANES: [usize; 2] = [8, 4];
/// The elements in a chunk, and in a panel's row.
const CHUNK: usize = 4;
const ROW: usize = ROW_BYTES / 4;

/// A lane's lines of one factor.
#[derive(Clone, Copy)]
struct Lines<'b> {
    along_k: bool,
    /// The first in the block, which shares no bits with the offsets of the rest.
    first: Expr<'b>,
    count: usize,
    lanes: usize,
}

impl<'b> Lines<'b> {
    /// Of the neighbouring lines that a lane has.
    fn run(self) -> usize {
        if self.along_k { 1 } else { CHUNK }
    }

    fn offset(self, index: usize) -> usize {
        index / self.run() * self.run() * self.lanes + index % self.run()
    }

    /// By the place, from `first` on, and then by the line.
    fn read(self, panel: Pointer<'b>, first: usize) -> Vec<Vec<Expr<'b>>> {
        let zero = self.first.constant(0);
        let chunk = |start, origin, more| Panel::byte(start, origin, more).cast(Type::F32).load_many(CHUNK);
        if self.along_k {
            let of_line = |index| chunk(panel, [self.first, zero], [self.offset(index), first * 4]);
            let lines: Vec<_> = (0..self.count).map(of_line).collect();
            return (0..CHUNK).map(|place| lines.iter().map(|line| line[place]).collect()).collect();
        }
        let within = ROW as i64 - 1;
        let start = panel.at((self.first & !within) * ROW_BYTES as i64);
        let origin = [zero, (self.first & within) * 4];
        let of_place = |place: usize| {
            let offsets = (0..self.count).step_by(CHUNK).map(|index| self.offset(index));
            let of_run = |it: usize| {
                chunk(start.plus(it / ROW * ROW * ROW_BYTES), origin, [first + place, it % ROW * 4])
            };
            offsets.flat_map(of_run).collect()
        };
        (0..CHUNK).map(of_place).collect()
    }
}

/// Each pair shares a factor with the one before, which is then not read from the registers' banks again.
fn zigzag(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    let turned = move |row: usize, column: usize| if column % 2 == 1 { rows - 1 - row } else { row };
    (0..columns).flat_map(move |column| (0..rows).map(move |row| (turned(row, column), column)))
}

pub fn consume<'b>(frame: Frame<'b>, Consumer { warp, lane, .. }: Consumer<'b>) {
    let Frame { kernel, tiling, ring, .. } = frame;
    let [rows, columns] = [(0, warp >> 2, lane >> 2), (1, warp & 3, lane & 3)].map(|(factor, warp, lane)| {
        let (each, lanes) = (tiling.block[factor] / WARPS[factor], LANES[factor]);
        let lines =
            Lines { along_k: frame.along_k[factor], first: warp * each as i64, count: each / lanes, lanes };
        Lines { first: lines.first + lane * lines.run() as i64, ..lines }
    });
    frame.for_each_tile(|tile| {
        let vars = kernel.vars(&vec![kernel.float(Type::F32, 0.0); rows.count * columns.count]);
        kernel.for_(kernel.i32(0), tile.steps, 1, |_| {
            let slot = ring.take();
            let panels = frame.panels(slot);
            let mut sums = kernel.get_all(&vars);
            for first in (0..ROW).step_by(CHUNK) {
                for (a, b) in rows.read(panels[0], first).iter().zip(&columns.read(panels[1], first)) {
                    for (row, column) in zigzag(rows.count, columns.count) {
                        let sum = &mut sums[row * columns.count + column];
                        *sum = a[row].fma(b[column], *sum);
                    }
                }
            }
            kernel.set_all(&vars, &sums);
            ring.release(slot.index);
        });
        let (output, sums) = (frame.output.matrix(tile.matrices[1]), kernel.get_all(&vars));
        for index in (0..columns.count).step_by(columns.run()) {
            let of_row = |(row, sums): (usize, &[Expr<'b>])| {
                (
                    tile.corner[0] + rows.first + rows.offset(row) as i64,
                    sums[index..][..columns.run()].to_vec(),
                )
            };
            let column = tile.corner[1] + columns.first + columns.offset(index) as i64;
            output
                .store(Strip { column, rows: sums.chunks(columns.count).enumerate().map(of_row).collect() });
        }
    });
}
