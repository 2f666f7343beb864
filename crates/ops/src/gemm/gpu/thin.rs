//! The kernel for an A of a few rows, where the time goes in reading B.
//!
//! It is fast because B goes straight to registers, once, with whole cache lines in each access and
//! many accesses under way.

use anywarp_core::{Result, Stream};

use super::epilogue::Epilogue;
use super::matrix::{Factor, Form, Source};
use super::split::{Grid, Share};
use super::{Problem, multiprocessors};
use crate::gpu::words::{multiply_add, per_chunk, per_word, sum_type, unpack};
use crate::gpu::{Kernel, KernelBuilder};

pub const MOST_ROWS: usize = 4;
/// A block's threads along k, and across columns.
const THREADS: [usize; 2] = [32, 8];

pub fn run(stream: &Stream, problem: &Problem, [a, b]: [Factor; 2]) -> Result<()> {
    let factors = [Factor::along(a.tensor, true), b];
    let forms = factors.each_ref().map(|factor| factor.form);
    let (rows, per_chunk) = (problem.m.next_power_of_two(), per_chunk(forms[1].element()));
    let columns = if forms[1].along_k { 2 } else { per_chunk };
    let block = [rows, THREADS[1] * columns];
    let grid = Grid::new(problem, block, 2 * THREADS[0] * per_chunk, 3 * multiprocessors(stream)?);
    grid.multiply(stream, problem, &factors, |epilogue| Thin {
        block,
        forms,
        epilogue: epilogue.by_element(),
    })
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Thin {
    block: [usize; 2],
    forms: [Form; 2],
    epilogue: Epilogue,
}

impl Kernel for Thin {
    const NAME: &'static str = "gemm_thin";

    fn threads(&self) -> u32 {
        (THREADS[0] * THREADS[1]) as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Thin { block: block @ [rows, block_columns], forms, epilogue } = *self;
        let Share { factors: [a, b], output, corner, places } =
            Share::declare(kernel, forms, epilogue, block);
        let (element, along_k, thread) = (b.form.element(), b.form.along_k, kernel.thread());
        let (columns, per_chunk, per_word) =
            (block_columns / THREADS[1], per_chunk(element), per_word(element));
        let [deep, across] = if along_k { [thread & 31, thread >> 5] } else { [thread >> 3, thread & 7] };
        let zero = kernel.bits(sum_type(element), 0);
        let sums: Vec<_> = (0..rows * columns).map(|_| kernel.var(zero)).collect();

        let elements = |words: Vec<_>| -> Vec<_> {
            (0..per_chunk).map(|index| unpack(element, words[index / per_word], index % per_word)).collect()
        };
        let (first, step) = (places[0] + deep * per_chunk as i64, (THREADS[0] * per_chunk) as i64);
        kernel.for_(first, places[1], step, |place| {
            let column = corner[1] + across * columns as i64;
            let chunks: Vec<_> = match along_k {
                true => (0..columns as i64).map(|index| b.chunk(column + index, place)).collect(),
                false => (0..per_chunk as i64).map(|index| b.chunk(column, place + index)).collect(),
            };
            let chunks: Vec<_> = chunks.into_iter().map(elements).collect();
            for (row, sums) in sums.chunks(columns).enumerate() {
                let a = elements(a.chunk(kernel.i32(row), place));
                for (column, &sum) in sums.iter().enumerate() {
                    let b =
                        |place: usize| if along_k { chunks[column][place] } else { chunks[place][column] };
                    let add = |sum, place| multiply_add(a[place], b(place), sum);
                    kernel.set(sum, (0..per_chunk).fold(kernel.get(sum), add));
                }
            }
        });

        let shared = kernel.shared(zero.ty(), THREADS[0] * block_columns);
        for (row, sums) in sums.chunks(columns).enumerate() {
            if row > 0 {
                kernel.barrier();
            }
            let own = shared.at(deep * block_columns as i64 + across * columns as i64);
            sums.iter().enumerate().for_each(|(column, &sum)| own.plus(column).store(kernel.get(sum)));
            kernel.barrier();
            kernel.if_(thread.lt(block_columns as i64), || {
                let parts = (0..THREADS[0]).map(|part| shared.at(thread).plus(part * block_columns).load());
                output.store_one(
                    kernel.i32(row),
                    corner[1] + thread,
                    parts.fold(zero, |sum, part| sum + part),
                );
            });
        }
    }
}
