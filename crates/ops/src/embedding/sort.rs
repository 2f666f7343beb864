//! Sorts the tokens by index on a GPU. An entry is an `i64` with the index above the token's number, so no two
//! are equal, and a merge puts each at the sum of its ranks in the sorted stretches that it merges.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::Problem;
use crate::Tensor;
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, launch};
use crate::layout::KernelLayout;

const THREADS: usize = 256;
/// The stretches that a pass merges into one. Their searches overlap in time.
const WAYS: usize = 8;
/// The most tokens, such that no position in a merge overflows.
pub const MOST_TOKENS: usize = 1 << 27;
/// Set in the entry of a token whose index is outside the table. It sorts with index 0.
const INVALID: i64 = 1 << 31;

/// An entry's index, its token's number, and whether the index is real.
pub fn decode(entry: Expr<'_>) -> [Expr<'_>; 3] {
    let low = entry.cast(Type::I32);
    [(entry >> 32).cast(Type::I32), low & (INVALID - 1), low.ge(0)]
}

/// The sorted entries, and where those of each index start. The last start is their end.
pub fn sorted(stream: &Stream, problem: &Problem<'_>) -> Result<[Tensor; 2]> {
    let Problem { indices, ref tokens, vocabulary, .. } = *problem;
    let (count, new) =
        (tokens.len(), |dtype, length| Tensor::uninitialized(dtype, &[length], stream.device()));
    let (mut entries, mut spare) = (new(DType::I64, count)?, new(DType::I64, count)?);
    let starts = new(DType::I32, vocabulary + 1)?;
    let grid = |threads: usize| [threads.div_ceil(THREADS), 1, 1];

    let mut arguments = vec![Argument::Read(indices), Argument::Write(&entries)];
    arguments.extend([count, vocabulary].map(Argument::I32).into_iter().chain(tokens.arguments()));
    launch(stream, &Pass::Encode(indices.dtype(), tokens.rank()), grid(count), &arguments)?;
    let mut stretch = 1;
    while stretch < count {
        let arguments =
            [Argument::Read(&entries), Argument::Write(&spare), Argument::I32(count), Argument::I32(stretch)];
        launch(stream, &Pass::Merge, grid(count), &arguments)?;
        (entries, spare, stretch) = (spare, entries, stretch.saturating_mul(WAYS));
    }
    let arguments =
        [Argument::Read(&entries), Argument::Write(&starts), Argument::I32(count), Argument::I32(vocabulary)];
    launch(stream, &Pass::Starts, grid(vocabulary + 1), &arguments)?;
    Ok([entries, starts])
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Pass {
    /// From indices of this type and rank.
    Encode(DType, usize),
    Merge,
    Starts,
}

impl Kernel for Pass {
    const NAME: &'static str = "embedding_sort";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let from = kernel.tensor("from", if let Pass::Encode(dtype, _) = *self { dtype } else { DType::I64 });
        let to = kernel.tensor("to", if *self == Pass::Starts { DType::I32 } else { DType::I64 });
        let count = kernel.scalar("count", Type::I32);
        let at = kernel.block_index()[0] * THREADS as i64 + kernel.thread();
        match *self {
            Pass::Encode(dtype, rank) => {
                let vocabulary = kernel.scalar("vocabulary", Type::I32).cast(Type::I64);
                let tokens = KernelLayout::<2>::declare(kernel, "tokens", rank);
                kernel.if_(at.lt(count), || {
                    let index = from.at(tokens.offsets(at)[0]).load_index(dtype);
                    to.at(at).store(index.lt_u(vocabulary).select(index << 32, INVALID) | at.cast(Type::I64));
                });
            }
            Pass::Merge => {
                let stretch = kernel.scalar("stretch", Type::I32);
                kernel.if_(at.lt(count), || {
                    let (entry, first) = (from.at(at).load(), at & -(stretch * WAYS as i64));
                    let stretches: Vec<_> = (0..WAYS as i64)
                        .map(|way| [way, way + 1].map(|way| (first + stretch * way).min(count)))
                        .collect();
                    to.at(first + count_below(kernel, from, &stretches, stretch, entry)).store(entry);
                });
            }
            Pass::Starts => {
                let vocabulary = kernel.scalar("vocabulary", Type::I32);
                kernel.if_(at.le(vocabulary), || {
                    let longest = kernel.i32(MOST_TOKENS);
                    to.at(at).store(count_below(
                        kernel,
                        from,
                        &[[kernel.i32(0), count]],
                        longest,
                        at.cast(Type::I64) << 32,
                    ));
                });
            }
        }
    }
}

/// How many entries are below `bound`, in sorted stretches from a start to an end. None is longer than `longest`,
/// a power of two.
fn count_below<'b>(
    kernel: &'b KernelBuilder,
    entries: Pointer<'b>,
    stretches: &[[Expr<'b>; 2]],
    longest: Expr<'b>,
    bound: Expr<'b>,
) -> Expr<'b> {
    let (step, counts) =
        (kernel.var(longest), Vec::from_iter(stretches.iter().map(|_| kernel.var(kernel.i32(0)))));
    let halve = || {
        for (&[start, end], &count) in stretches.iter().zip(&counts) {
            let more = kernel.get(count) + kernel.get(step);
            let is_below = (start + more).le(end) & entries.at((start + more).min(end) - 1).load().lt(bound);
            kernel.set(count, is_below.select(more, kernel.get(count)));
        }
        kernel.set(step, kernel.get(step) >> 1);
    };
    kernel.while_(|| kernel.get(step).gt(0), halve);
    counts.iter().fold(kernel.i32(0), |sum, &count| sum + kernel.get(count))
}
