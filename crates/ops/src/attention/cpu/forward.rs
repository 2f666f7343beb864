//! Shares the forward pass out among the threads, and turns sums into results.

use std::f32::consts::LN_2;
use std::ops::Range;
use std::slice;

use anywarp_core::{Result, Stream};

use super::super::Problem;
use super::block::Block;
use super::product::panel_width;
use super::rows::{Matrix, pitch};
use super::{decode, nanos, shares, tiles, widest_block};
use crate::cpu;
use crate::cpu::simd::Floats;

/// A share of fewer keys costs more to set up and to merge than it saves.
const FEWEST_SHARED_KEYS: usize = 96;

/// A softmax that is not yet normalized, with an entry for each column of a block.
#[derive(Clone, Copy)]
pub struct Sums {
    /// Of the weighted values.
    pub values: Matrix,
    /// The score whose weight is 1.
    pub peaks: *mut f32,
    pub totals: *mut f32,
}

/// Returns whether it took the way of decoding.
///
/// # Safety
/// The processor has `V`.
pub unsafe fn run<V: Floats>(stream: &Stream, problem: &Problem<'_>, threads: usize) -> Result<bool> {
    let (heads, columns) = (problem.all_key_heads(), problem.columns());
    let is_decoding = decode::suits::<V>(columns);
    let attend = if is_decoding { decode::attend::<V> } else { tiles::attend::<V> };
    let wanted = if threads == 1 { 1 } else { (4 * threads).div_ceil(heads) };
    let blocks = columns.div_ceil(widest_block(problem, 2)).max(wanted);
    let width =
        if is_decoding { columns } else { columns.div_ceil(blocks).next_multiple_of(panel_width::<V>()) };
    let blocks = columns.div_ceil(width);
    let block_nanos = nanos::<V>(problem, width + 4, 2);
    // Later queries see more keys, so they go first.
    let block = |index: usize| Block::new(problem, index / blocks, blocks - 1 - index % blocks, width);
    let all_keys = 0..problem.keys;
    let keys = problem.keys_seen_by(0..problem.queries).len();
    let shares = match heads * blocks {
        tasks if blocks > 1 && tasks >= threads => 1,
        tasks => shares(tasks, threads).min(keys / FEWEST_SHARED_KEYS).max(1),
    };

    // Decoding's tasks are equal and short, and a thread may still have its keys from the last step.
    let parallel = |count: usize, nanos: f32, body: &(dyn Fn(Range<usize>, usize) + Sync)| match is_decoding {
        true => cpu::parallel_shares(count, nanos, body),
        false => cpu::parallel(count, nanos, body),
    };

    let reads = [problem.q, problem.k, problem.v, problem.slopes.as_ref().unwrap_or(problem.q)];
    cpu::run(stream, &reads, &[problem.out, problem.log_sum_exp.unwrap_or(problem.out)], || {
        if shares == 1 {
            parallel(heads * blocks, block_nanos, &|indices, _| {
                for block in indices.map(block) {
                    // SAFETY: the tensors are held, and no other task has these columns.
                    unsafe { attend(&block, block.seen(&all_keys), &|part, sums| write::<V>(part, sums)) };
                }
            });
            return Ok(());
        }
        let (tasks, pitch) = (heads * blocks * shares, pitch(problem.size));
        let mut memory = Vec::<f32>::with_capacity(tasks * width * (pitch + 2));
        let address = memory.as_mut_ptr() as usize;
        let saved = |task: usize| {
            let values =
                Matrix { start: (address as *mut f32).wrapping_add(task * width * (pitch + 2)), pitch };
            Sums { values, peaks: values.at(width, 0), totals: values.at(width, width) }
        };
        parallel(tasks, block_nanos / shares as f32, &|tasks, _| {
            for task in tasks {
                let (block, share) = (block(task / shares), task % shares);
                let seen = block.seen(&all_keys);
                let edge = |share: usize| seen.start + seen.len() * share / shares;
                // SAFETY: the tensors are held, and no other task has this part of the memory.
                unsafe {
                    attend(&block, edge(share)..edge(share + 1), &|part, sums| {
                        let first = part.columns.start - block.columns.start;
                        sums.copy_to(saved(task), first, part.columns.len(), problem.size);
                    });
                }
            }
        });
        parallel(heads * blocks, (shares * width * (20 + problem.size / 8)) as f32, &|indices, _| {
            for index in indices {
                let (block, sums) = (block(index), saved(index * shares));
                // SAFETY: as above, and every share has been saved.
                unsafe {
                    for share in 1..shares {
                        sums.merge(saved(index * shares + share), block.columns.len(), problem.size);
                    }
                    write::<V>(&block, sums);
                }
            }
        });
        Ok(())
    })?;
    Ok(is_decoding)
}

impl Sums {
    /// What normalizes a column, which must exist.
    pub unsafe fn factor(self, column: usize) -> f32 {
        // SAFETY: the caller has the column.
        let total = unsafe { self.totals.add(column).read() };
        if total == 0.0 { 0.0 } else { total.recip() }
    }

    /// Fills `columns` of `to`, from its `first` on.
    unsafe fn copy_to(self, to: Sums, first: usize, columns: usize, size: usize) {
        // SAFETY: the caller has those columns, and both have the same pitch.
        unsafe {
            to.values.from(first, 0).clear(columns);
            for column in 0..columns {
                self.values.at(column, 0).copy_to_nonoverlapping(to.values.at(first + column, 0), size);
            }
            self.peaks.copy_to_nonoverlapping(to.peaks.add(first), columns);
            self.totals.copy_to_nonoverlapping(to.totals.add(first), columns);
        }
    }

    /// Adds the sums of the same columns over other keys.
    unsafe fn merge(self, other: Sums, columns: usize, size: usize) {
        for column in 0..columns {
            // SAFETY: the caller has those columns, and the two share no memory.
            unsafe {
                let peaks = [self, other].map(|sums| sums.peaks.add(column).read());
                let peak = peaks[0].max(peaks[1]);
                let [own, others] = peaks.map(|lower| (lower - peak).exp2());
                let added = slice::from_raw_parts(other.values.at(column, 0), size);
                for (sum, added) in
                    slice::from_raw_parts_mut(self.values.at(column, 0), size).iter_mut().zip(added)
                {
                    *sum = *sum * own + added * others;
                }
                *self.peaks.add(column) = peak;
                *self.totals.add(column) =
                    *self.totals.add(column) * own + *other.totals.add(column) * others;
            }
        }
    }
}

unsafe fn write<V: Floats>(block: &Block<'_>, sums: Sums) {
    // SAFETY: the caller has `V`, holds the tensors, and has sums for each of the block's columns.
    unsafe {
        let totals = slice::from_raw_parts(sums.totals, block.columns.len());
        let factor = |index: usize| sums.factor(index);
        // Its weights of zero may have met infinite values that other queries see.
        for index in (0..totals.len()).filter(|&index| totals[index] == 0.0) {
            sums.values.from(index, 0).clear(1);
        }
        block.query_rows(block.problem.out).write::<V>(block.columns.clone(), &factor, sums.values);
        if let Some(saved) = block.problem.log_sum_exp.map(|saved| block.query_rows(saved)) {
            for (index, column) in block.columns.clone().enumerate() {
                saved.start::<f32>(column).write(*sums.peaks.add(index) * LN_2 + totals[index].ln());
            }
        }
    }
}
