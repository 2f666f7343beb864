//! Finds the angles of a few tokens, and turns all their heads while those are in the cache.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use anywarp_core::{DType, Result, Stream};
use smallvec::SmallVec;

use super::{Part, Problem, RopeLayout, angle};
use crate::cpu::cache::with_scratch;
use crate::cpu::simd::{Floats, with_floats};
use crate::cpu::{self, Line, read_index};
use crate::{Path, Tensor};

/// The most tokens whose angles are kept at once.
const MOST_TOKENS: usize = 16;

pub fn run(stream: &Stream, problem: &Problem<'_>) -> Result<Path> {
    let Problem { rope, ref parts, batch, sequence, size, .. } = *problem;
    let mut reads: SmallVec<[&Tensor; 5]> = parts.iter().map(|part| part.x).collect();
    reads.extend(problem.positions.iter().chain(&rope.frequencies));
    let writes: SmallVec<[&Tensor; 3]> = parts.iter().map(|part| part.y).collect();
    // Where a head's tokens follow each other, several make a longer stream of memory.
    let strides = parts[0].x.strides();
    let together = if strides[2] < strides[1] { (batch * sequence / 32).clamp(1, MOST_TOKENS) } else { 1 };
    let groups = sequence.div_ceil(together);
    let nanos = 0.2 * (together * size * (4 + parts.iter().map(Part::heads).sum::<usize>())) as f32;
    cpu::run(stream, &reads, &writes, || {
        // SAFETY: the tensors are held.
        let frequencies = unsafe { frequencies(problem) };
        let work = |tasks: Range<usize>, _| {
            let table = together * 2 * problem.pairs;
            with_scratch([table, table, size], |scratch| {
                for task in tasks {
                    let first = task % groups * together;
                    let tokens = first..sequence.min(first + together);
                    // SAFETY: the processor has the vectors, the tensors are held, and tasks share no token.
                    with_floats!(V => unsafe { turn_tokens::<V>(problem, &frequencies, task / groups, tokens, scratch) });
                }
            })
        };
        if batch * groups == 1 {
            work(0..1, 0)
        } else {
            cpu::parallel_shares(batch * groups, nanos, work)
        }
        Ok(())
    })?;
    Ok(cpu::path())
}

/// The tensor of frequencies, if any, must be held.
unsafe fn frequencies(problem: &Problem<'_>) -> SmallVec<[f64; 128]> {
    let Some(tensor) = &problem.rope.frequencies else {
        return problem.base_frequencies().take(problem.pairs).collect();
    };
    let offsets = (0..problem.pairs).map(|pair| pair * tensor.strides()[0]);
    // SAFETY: it has an element of this type for each pair.
    unsafe {
        match tensor.dtype() {
            DType::F64 => offsets.map(|at| *(tensor.address as *const f64).add(at)).collect(),
            _ => offsets.map(|at| f64::from(*(tensor.address as *const f32).add(at))).collect(),
        }
    }
}

/// The first two buffers have room for each token's turning elements, and the third for a head.
unsafe fn turn_tokens<V: Floats>(
    problem: &Problem<'_>,
    frequencies: &[f64],
    number: usize,
    tokens: Range<usize>,
    [cosines, sines, head_buffer]: [*mut f32; 3],
) {
    let Problem { rope, size, pairs, direction, .. } = *problem;
    // SAFETY: every index is within the shapes that were checked, and within the buffers.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let table = |token: usize| {
                    [cosines, sines].map(|table| table.add((token - tokens.start) * 2 * pairs))
                };
                for token in tokens.clone() {
                    let position = problem.positions.as_ref().map_or(token as i64, |positions| {
                        read_index(
                            positions,
                            number * positions.strides()[0] + token * positions.strides()[1],
                        )
                    });
                    let position = (position as f64 + rope.start as f64) * f64::from(direction);
                    let [cosines, sines] = table(token).map(|table| from_raw_parts_mut(table, 2 * pairs));
                    fill_tables(rope.layout, position, frequencies, cosines, sines);
                }
                for part in &problem.parts {
                    let turning = if part.turns { 2 * pairs } else { 0 };
                    let count = if part.is_in_place() { turning } else { size };
                    let [(x, x_strides), (y, y_strides)] = [part.x, part.y].map(|tensor| {
                        let strides = tensor.strides();
                        (Line::along(tensor, 3).offset(number * strides[0]), [strides[1], strides[2]])
                    });
                    for head in 0..part.heads() {
                        for token in tokens.clone() {
                            let x = x.offset(head * x_strides[0] + token * x_strides[1]);
                            let y = y.offset(head * y_strides[0] + token * y_strides[1]);
                            // The processor does not foresee the jump to the next head.
                            if tokens.len() > 1 && head + 1 < part.heads() {
                                x.offset(x_strides[0]).prefetch(count);
                                y.offset(y_strides[0]).prefetch(count);
                            }
                            let (from, to) =
                                (x.as_f32().unwrap_or(head_buffer), y.as_f32().unwrap_or(head_buffer));
                            if from == head_buffer {
                                x.read(from_raw_parts_mut(from, count));
                            }
                            turn_head::<V>(rope.layout, from, to, table(token), turning);
                            if count > turning && from != to {
                                to.add(turning).copy_from_nonoverlapping(from.add(turning), count - turning);
                            }
                            if to == head_buffer {
                                y.write(from_raw_parts(to, count));
                            }
                        }
                    }
                }
            },
        )
    }
}

/// For halves there is an entry for each pair. Otherwise there is one for each element, with its sign.
#[inline(always)]
fn fill_tables(
    layout: RopeLayout,
    position: f64,
    frequencies: &[f64],
    cosines: &mut [f32],
    sines: &mut [f32],
) {
    if layout == RopeLayout::Halves {
        for ((&frequency, cosine), sine) in frequencies.iter().zip(cosines).zip(sines) {
            [*cosine, *sine] = angle::on_cpu(position, frequency);
        }
        return;
    }
    for ((&frequency, cosines), sines) in
        frequencies.iter().zip(cosines.as_chunks_mut().0).zip(sines.as_chunks_mut().0)
    {
        let [cosine, sine] = angle::on_cpu(position, frequency);
        (*cosines, *sines) = ([cosine, cosine], [-sine, sine]);
    }
}

/// `from` may be `to`. Both have `turning` elements, and the tables are from [`fill_tables`].
#[inline(always)]
unsafe fn turn_head<V: Floats>(
    layout: RopeLayout,
    from: *const f32,
    to: *mut f32,
    tables: [*mut f32; 2],
    turning: usize,
) {
    let (end, mut at) = (if layout == RopeLayout::Halves { turning / 2 } else { turning }, 0);
    // SAFETY: the steps stay below `end`.
    unsafe {
        while at + V::LANES <= end {
            turn_lanes::<V>(layout, from, to, tables, [at, V::LANES, end]);
            at += V::LANES;
        }
        if at < end {
            turn_lanes::<V>(layout, from, to, tables, [at, end - at, end]);
        }
    }
}

#[inline(always)]
unsafe fn turn_lanes<V: Floats>(
    layout: RopeLayout,
    from: *const f32,
    to: *mut f32,
    [cosines, sines]: [*mut f32; 2],
    [at, count, half]: [usize; 3],
) {
    // SAFETY: the caller has `count` elements at `at`, and for halves as many again `half` further on.
    unsafe {
        let cosine = V::gather(cosines.add(at).cast_const(), 1, count);
        let sine = V::gather(sines.add(at).cast_const(), 1, count);
        let first = V::gather(from.add(at), 1, count);
        if layout == RopeLayout::Interleaved {
            return first.mul_add(cosine, first.swap_neighbours().mul(sine)).scatter(to.add(at), 1, count);
        }
        let second = V::gather(from.add(half + at), 1, count);
        first.mul(cosine).sub(second.mul(sine)).scatter(to.add(at), 1, count);
        second.mul_add(cosine, first.mul(sine)).scatter(to.add(half + at), 1, count);
    }
}
