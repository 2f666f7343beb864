//! The backward pass, which finds all three gradients from one recomputation of the weights.
//!
//! A task takes blocks of one head's queries, and sums the gradients of all that head's keys and values
//! in memory of its own. Where several tasks share a head, their sums are then added in a fixed order.

use std::cell::RefCell;
use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;
use std::slice;

use anywarp_core::{DType, Result, Stream};

use super::super::{Gradients, Problem};
use super::block::{Block, pieces};
use super::product::{Left, Old, multiply, panel_width};
use super::rows::{Matrix, pitch};
use super::scores::{Lanes, NO_PEAK, differentiate};
use super::tiles::{self, KEYS, Panels};
use super::{nanos, shares, widest_block};
use crate::Tensor;
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, MAX_LANES};
use crate::cpu::{self, parallel};

/// The columns whose weights are kept until they are multiplied into the sums for keys and values.
const BAND: usize = 64;

/// # Safety
/// The processor has `V`.
pub unsafe fn run<V: Floats>(
    stream: &Stream,
    problem: &Problem<'_>,
    gradients: &Gradients<'_>,
    threads: usize,
) -> Result<()> {
    let (heads, columns, keys) = (problem.all_key_heads(), problem.columns(), problem.keys);
    let shares = shares(heads, threads).min(columns / BAND).max(1);
    let blocks =
        columns.div_ceil(widest_block(problem, 5)).next_multiple_of(if shares > 1 { 2 * shares } else { 1 });
    let width = columns.div_ceil(blocks.max(1)).max(1).next_multiple_of(panel_width::<V>());
    let slots = if shares > 1 || heads <= threads { heads * shares } else { threads };
    let pitch = problem.size.next_multiple_of(MAX_LANES);
    let memory = Tensor::uninitialized(DType::F32, &[slots, 2, keys, pitch], stream.device())?;
    let sums = |slot: usize| {
        let all = Matrix { start: memory.address as *mut f32, pitch };
        [0, 1].map(|kind| all.from((2 * slot + kind) * keys, 0))
    };
    // SAFETY: the callers hold the tensors, and no other task has these keys of this head.
    let write = |head: usize, keys: Range<usize>, [dk, dv]: [Matrix; 2]| unsafe {
        let block = Block::new(problem, head, 0, 0);
        // The queries were scaled for base 2.
        block.key_rows(gradients.k).write::<V>(keys.clone(), &|_| LN_2, dk.from(keys.start, 0));
        block.key_rows(gradients.v).write::<V>(keys.clone(), &|_| 1.0, dv.from(keys.start, 0));
    };

    let [slopes, saved] = [problem.slopes.as_ref(), problem.log_sum_exp].map(|own| own.unwrap_or(problem.q));
    let reads = [problem.q, problem.k, problem.v, problem.out, gradients.out, slopes, saved];
    cpu::run(stream, &reads, &[gradients.q, gradients.k, gradients.v], || {
        parallel(heads * shares, nanos::<V>(problem, columns / shares + 4, 5), |tasks, thread| {
            for task in tasks {
                let (head, share) = (task / shares, task % shares);
                let sums = sums(if slots == heads * shares { task } else { thread });
                // Dealing to and fro evens out a causal triangle.
                let is_own =
                    |index: &usize| [share, 2 * shares - 1 - share].contains(&(index % (2 * shares)));
                // SAFETY: the tensors are held, and no other running task has this slot or these columns.
                unsafe {
                    sums[0].clear(2 * keys);
                    for index in (0..columns.div_ceil(width)).filter(is_own) {
                        attend::<V>(&Block::new(problem, head, index, width), gradients, saved, sums);
                    }
                }
                if shares == 1 {
                    write(head, 0..keys, sums);
                }
            }
        });
        let steps = if shares > 1 { keys.div_ceil(KEYS) } else { 0 };
        parallel(heads * steps, (shares * KEYS * pitch) as f32, |tasks, _| {
            for (head, first) in tasks.map(|task| (task / steps, task % steps * KEYS)) {
                let count = KEYS.min(keys - first);
                // SAFETY: every share has been summed, and no other task has these keys of this head.
                let rows =
                    |sums: Matrix| unsafe { slice::from_raw_parts_mut(sums.at(first, 0), count * pitch) };
                for share in 1..shares {
                    for (total, part) in sums(head * shares).into_iter().zip(sums(head * shares + share)) {
                        rows(total).iter_mut().zip(rows(part)).for_each(|(total, part)| *total += *part);
                    }
                }
                write(head, first..first + count, sums(head * shares));
            }
        });
        Ok(())
    })
}

/// Writes the gradients of the block's queries, and adds its part to those of the keys and values.
unsafe fn attend<V: Floats>(
    block: &Block<'_>,
    gradients: &Gradients<'_>,
    saved: &Tensor,
    [dk, dv]: [Matrix; 2],
) {
    let (problem, width) = (block.problem, panel_width::<V>());
    let (size, band_pitch, pitch) = (problem.size, pitch(BAND), pitch(problem.size));
    let (height, columns) = (size.next_multiple_of(V::LANES), block.columns.len().next_multiple_of(width));
    let panels = |range: Range<usize>| range.step_by(width).map(|first| (first, block.part(first, width)));
    let [wide, long, tall, band] = [columns * height, columns * pitch, KEYS * pitch, KEYS * band_pitch];
    let lengths = [wide, wide, wide, long, long, tall, tall, band, band, columns, columns, columns, columns];
    with_scratch(lengths, |arrays| {
        let [q, d_out, dq, q_rows, d_out_rows, k, v, weights, d_scores, log_totals, means, lanes @ ..] =
            arrays;
        let [q, d_out, dq] = [q, d_out, dq].map(|start| Panels { start, height });
        let [q_rows, d_out_rows, k_rows, v_rows] =
            [q_rows, d_out_rows, k, v].map(|start| Matrix { start, pitch });
        let [weights, d_scores] = [weights, d_scores].map(|start| Matrix { start, pitch: band_pitch });
        let [k, v] = [problem.k, problem.v].map(|tensor| block.key_rows(tensor));
        // SAFETY: the caller has `V` and holds the tensors, and the arrays have those lengths.
        unsafe {
            for array in [log_totals, means] {
                array.write_bytes(0, columns);
            }
            let factors = read_log_totals::<V>(block, saved, log_totals);
            for (first, panel) in panels(0..columns) {
                let (own, count) = (|| panel.columns.clone(), panel.columns.len());
                let (q_rows, d_out_rows) = (q_rows.from(first, 0), d_out_rows.from(first, 0));
                block.query_rows(problem.q).read::<V>(own(), problem.query_factor(), q_rows);
                block.query_rows(gradients.out).read::<V>(own(), 1.0, d_out_rows);
                // All three gradients are linear in this one, so it can take the weights' factors.
                for (row, factor) in factors.iter().skip(first).take(count).enumerate() {
                    slice::from_raw_parts_mut(d_out_rows.at(row, 0), size)
                        .iter_mut()
                        .for_each(|it| *it *= factor);
                }
                block.query_rows(problem.out).read::<V>(own(), 1.0, k_rows);
                q.pack::<V>(first, count, q_rows);
                d_out.pack::<V>(first, count, d_out_rows);
                dot_rows::<V>([count, size], k_rows, d_out_rows, means.add(first));
            }
            dq.start.write_bytes(0, wide);
            let lanes = Lanes::new::<V>(block, lanes);

            for step in pieces(block.seen(&(0..problem.keys)), KEYS) {
                let (k, v) = (k.view::<V>(step.clone(), k_rows), v.view::<V>(step.clone(), v_rows));
                for band in pieces(0..block.columns.len(), BAND) {
                    let keys = block.part(band.start, BAND).seen(&step);
                    if keys.is_empty() {
                        continue;
                    }
                    for (first, panel) in panels(band.clone()) {
                        let seen = panel.seen(&keys);
                        let both = [weights, d_scores].map(|all| all.from(0, first - band.start));
                        for key in (keys.start..seen.start).chain(seen.end..keys.end) {
                            both.iter().for_each(|own| own.at(key - keys.start, 0).write_bytes(0, width));
                        }
                        let both @ [weights, d_scores] = both.map(|own| own.from(seen.start - keys.start, 0));
                        let [k, v] = [k, v].map(|rows| rows.from(seen.start - step.start, 0));
                        let [q, d_out, dq] = [q, d_out, dq].map(|panels| panels.panel::<V>(first));
                        let (count, width) = (seen.len(), panel.columns.len());
                        multiply::<V>([count, width, size], Left::Plain(k), q, weights, Old::Dropped);
                        multiply::<V>([count, width, size], Left::Plain(v), d_out, d_scores, Old::Dropped);
                        lanes.mask::<V>(&panel, seen, weights);
                        differentiate::<V>([count, width], both, [log_totals.add(first), means.add(first)]);
                        multiply::<V>([size, width, count], Left::Transposed(k), d_scores, dq, Old::Added);
                    }
                    for (left, right, sums) in [(d_scores, q_rows, dk), (weights, d_out_rows, dv)] {
                        let (right, sums) = (right.from(band.start, 0), sums.from(keys.start, 0));
                        multiply::<V>(
                            [keys.len(), size, band.len()],
                            Left::Plain(left),
                            right,
                            sums,
                            Old::Added,
                        );
                    }
                }
            }

            for (first, panel) in panels(0..columns) {
                dq.panel::<V>(first).transpose::<V>([height, panel.columns.len()], k_rows);
                block.query_rows(gradients.q).write::<V>(panel.columns, &|_| problem.scale, k_rows);
            }
        }
    });
}

/// Writes what is taken from each column's scores to make its weights, in base 2.
///
/// A large log-sum-exp has lost its fraction. Then these are the highest scores, found again, and the
/// result has the factor that makes each column's weights add up to 1. Otherwise it is empty.
unsafe fn read_log_totals<V: Floats>(block: &Block<'_>, saved: &Tensor, to: *mut f32) -> Vec<f32> {
    /// Up to here, its rounding changes the weights by less than 1e-5.
    const LARGEST_PRECISE: f32 = 128.0;
    // SAFETY: the caller has `V`, holds the tensors, and has room for each column.
    unsafe {
        let (saved, mut is_precise) = (block.query_rows(saved), true);
        for (index, column) in block.columns.clone().enumerate() {
            let log_total = saved.start::<f32>(column).read() * LOG2_E;
            is_precise &= !log_total.is_finite() || log_total.abs() <= LARGEST_PRECISE;
            // It must be finite to be subtracted, even where the query saw no key.
            to.add(index).write(log_total.clamp(NO_PEAK, f32::INFINITY));
        }
        if is_precise {
            return Vec::new();
        }
        let factors = RefCell::new(Vec::new());
        tiles::attend::<V>(block, block.seen(&(0..block.problem.keys)), &|panel, sums| {
            let (mut factors, count) = (factors.borrow_mut(), panel.columns.len());
            sums.peaks.copy_to_nonoverlapping(to.add(factors.len()), count);
            factors.extend((0..count).map(|index| sums.factor(index)));
        });
        factors.into_inner()
    }
}

/// The dot product of each row of `a` with the same row of `b`.
unsafe fn dot_rows<V: Floats>([rows, size]: [usize; 2], a: Matrix, b: Matrix, to: *mut f32) {
    // SAFETY: the caller has `V`, and rows that are padded with zeros to whole vectors.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for row in 0..rows {
                    let mut sum = V::zero();
                    for at in (0..size).step_by(V::LANES) {
                        sum = V::load(a.at(row, at)).mul_add(V::load(b.at(row, at)), sum);
                    }
                    to.add(row).write(sum.sum_of_lanes());
                }
            },
        )
    }
}
