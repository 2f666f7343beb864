//! A pass of a reduction on a GPU. Threads lie along the finest axis, whether that is reduced or kept.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::{Line, Pass, Reduction};
use crate::gpu::{Argument, Kernel, KernelBuilder, launch, multiprocessors};
use crate::layout::{Axis, KernelLayout, Layout};
use crate::rows::gpu::{BLOCK, combine, load_words, widen, zip};
use crate::{Path, PathKind, Tensor};

/// Loads in flight for each thread.
const DEPTH: usize = 4;
/// Threads on neighbouring lines, at most.
const ACROSS: usize = 16;

/// Cuts lines until there are blocks to fill the GPU, and no thread's chain of additions is long.
pub fn part_length(stream: &Stream, line: Line, lines: usize, dtype: DType) -> Result<usize> {
    let width = 16 / dtype.size();
    let (blocks, round) = match line.is_across {
        true => (
            lines.div_ceil(ACROSS * width),
            BLOCK / lines.div_ceil(width).min(ACROSS).next_power_of_two() * DEPTH,
        ),
        false => (lines, BLOCK * DEPTH * width),
    };
    let rounds = line.length.div_ceil(round);
    let parts = (8 * multiprocessors(stream)? / blocks).min(rounds / 4).max(rounds / 512).clamp(1, 65535);
    Ok(rounds.div_ceil(parts).max(1) * round)
}

pub fn run(stream: &Stream, pass: &Pass<'_>) -> Result<Path> {
    let (line, values, mut axes) = (pass.line, pass.from.tensors()[0], pass.kept.axes().to_vec());
    let whole = 16 / values.dtype().size();
    let along = Axis { size: line.length, strides: [line.stride, 0] };
    let (finest, other) = if line.is_across { (axes[0], along) } else { (along, axes[0]) };
    let is_aligned = pass.from.tensors().iter().all(|tensor| tensor.address.is_multiple_of(16))
        && finest.strides[0] == 1
        && finest.size.is_multiple_of(whole)
        && axes[1..]
            .iter()
            .chain([&other])
            .all(|axis| axis.size == 1 || axis.strides[0].is_multiple_of(whole));
    let (width, to_step) = (if is_aligned { whole } else { 1 }, axes[0].strides[1]);
    let mut steps = pass.part_length.min(line.length);
    if line.is_across {
        axes[0] = Axis { size: axes[0].size / width, strides: axes[0].strides.map(|stride| stride * width) };
    } else {
        steps /= width;
    }
    let kept = Layout::merged(axes);
    let across = if line.is_across { kept.len().min(ACROSS).next_power_of_two() } else { 1 };
    // Powers of four, for fewer kernels.
    let deep =
        (1 << steps.div_ceil(DEPTH).next_power_of_two().ilog2().next_multiple_of(2)).min(BLOCK / across);

    let [to_values, to_indices] =
        [&pass.to.values, &pass.to.indices].map(|to| to.as_ref().map(Tensor::dtype));
    let kernel = Reduce {
        reduction: pass.reduction,
        from: values.dtype(),
        has_indices: pass.from.indices.is_some(),
        to: [to_values, to_indices],
        is_across: line.is_across,
        width,
        threads: [across, deep],
        rank: kept.rank(),
    };
    let mut arguments: Vec<_> = pass.from.tensors().into_iter().map(Argument::Read).collect();
    arguments.extend(pass.to.tensors().into_iter().map(Argument::Write).chain(kept.arguments()));
    arguments.extend([line.length, line.stride, pass.part_stride, to_step].map(Argument::I64));
    arguments.extend([kept.len(), pass.part_length, line.index_step].map(Argument::I32));
    arguments.push(Argument::F32(pass.divisor));
    launch(stream, &kernel, [kept.len().div_ceil(BLOCK / deep), pass.parts, 1], &arguments)?;
    Ok(Path::new(PathKind::Portable, if line.is_across { "across lines" } else { "along lines" }))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Reduce {
    reduction: Reduction,
    from: DType,
    has_indices: bool,
    /// Values, and indices.
    to: [Option<DType>; 2],
    is_across: bool,
    /// The elements in one load.
    width: usize,
    /// On neighbouring lines, and along each line.
    threads: [usize; 2],
    rank: usize,
}

impl Reduce {
    /// A result is a value, and for `ArgMax` an index too.
    fn identity<'b>(&self, kernel: &'b KernelBuilder) -> Vec<Expr<'b>> {
        let (float, integer) = match self.reduction {
            Reduction::Max | Reduction::ArgMax => (f64::NEG_INFINITY, i32::MIN),
            Reduction::Min => (f64::INFINITY, i32::MAX),
            _ => (0.0, 0),
        };
        let value = if self.from.is_float() {
            kernel.float(Type::F32, float)
        } else {
            kernel.int(Type::I32, integer.into())
        };
        [value].into_iter().chain(self.to[1].map(|_| kernel.i32(i32::MAX as usize))).collect()
    }

    fn merge<'b>(&self, a: &[Expr<'b>], b: &[Expr<'b>]) -> Vec<Expr<'b>> {
        let is_nan =
            |value: Expr<'b>| if self.from.is_float() { value.is_nan() } else { value.builder().bool(false) };
        let takes_b = match self.reduction {
            Reduction::Max => b[0].gt(a[0]) | is_nan(b[0]),
            Reduction::Min => b[0].lt(a[0]) | is_nan(b[0]),
            Reduction::ArgMax => {
                let is_earlier = b[1].lt(a[1]);
                b[0].gt(a[0]) | (b[0].eq(a[0]) & is_earlier) | (is_nan(b[0]) & (!is_nan(a[0]) | is_earlier))
            }
            _ => return vec![a[0] + b[0]],
        };
        zip(a, b, |a, b| takes_b.select(b, a))
    }
}

impl Kernel for Reduce {
    const NAME: &'static str = "reduction";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Reduce { is_across, width, threads: [across, deep], .. } = *self;
        let values = kernel.tensor("values", self.from);
        let indices = self.has_indices.then(|| kernel.tensor("indices", DType::I32));
        let outputs = [("to_values", self.to[0]), ("to_indices", self.to[1])]
            .map(|(name, dtype)| dtype.map(|dtype| kernel.tensor(name, dtype)));
        let kept = KernelLayout::declare(kernel, "kept", self.rank);
        let [length, stride, part_stride, to_step] =
            ["length", "stride", "part_stride", "to_step"].map(|name| kernel.scalar(name, Type::I64));
        let [count, part_length, index_step] =
            ["count", "part_length", "index_step"].map(|name| kernel.scalar(name, Type::I32));
        let divisor = kernel.scalar("divisor", Type::F32);

        let (thread, [block, part, _]) = (kernel.thread(), kernel.block_index());
        let lane = (thread >> i64::from(across.ilog2())) & (deep as i64 - 1);
        let group = (thread >> i64::from((across * deep).ilog2())) * across as i64;
        let item = block * (BLOCK / deep) as i64 + group + (thread & (across as i64 - 1));
        let is_real = item.lt_u(count);
        let [from, to] = kept.offsets(is_real.select(item, 0));
        let start = part.cast(Type::I64) * part_length.cast(Type::I64);
        let end = (length - start).min(part_length.cast(Type::I64)).cast(Type::I32);
        let from = from + start * stride;

        // There is a result for each element of a load, whichever way that lies.
        let (identity, unit) = (self.identity(kernel), if is_across { 1 } else { width as i64 });
        let size = identity.len();
        let results: Vec<_> = (0..width * size).map(|at| kernel.var(identity[at % size])).collect();
        let get = || results.iter().map(|&result| kernel.get(result)).collect::<Vec<_>>();
        let merge_all = |a: &[_], b: &[_]| -> Vec<_> {
            a.chunks(size).zip(b.chunks(size)).flat_map(|(a, b)| self.merge(a, b)).collect()
        };
        kernel.for_(kernel.i32(0), end, (deep * DEPTH) as i64 * unit, |first| {
            let piece = |piece: usize| {
                let place = first + (lane + (piece * deep) as i64) * unit;
                let offset = from + place.min(end - unit).cast(Type::I64) * stride;
                let earlier = indices.map(|indices| load_words(indices.at(offset), width));
                let terms = |(at, value): (usize, _)| {
                    let value = if self.reduction == Reduction::SumOfSquares { value * value } else { value };
                    let index =
                        (start.cast(Type::I32) + place + if is_across { 0 } else { at as i64 }) * index_step;
                    let index = earlier.as_ref().map_or(index, |earlier| index + earlier[at]);
                    zip(&[value, index], &identity, |own, identity| place.lt(end).select(own, identity))
                };
                let elements = widen(values.element, &load_words(values.at(offset), width));
                elements.into_iter().enumerate().flat_map(terms).collect::<Vec<_>>()
            };
            let round = (1..DEPTH).fold(piece(0), |round, next| merge_all(&round, &piece(next)));
            results
                .iter()
                .zip(merge_all(&get(), &round))
                .for_each(|(&result, value)| kernel.set(result, value));
        });

        let mut own = get();
        if !is_across {
            own = own.chunks(size).skip(1).fold(own[..size].to_vec(), |all, one| self.merge(&all, one));
        }
        let totals = combine(kernel, own, [across, deep], merge_all);
        kernel.if_(is_real & lane.eq(0), || {
            for (at, result) in totals.chunks(size).enumerate() {
                let offset = to + part.cast(Type::I64) * part_stride + to_step * at as i64;
                for (output, &value) in outputs.iter().zip(result) {
                    let is_sum = self.reduction == Reduction::Sum && self.from.is_float();
                    let value = if is_sum { value / divisor } else { value };
                    output.iter().for_each(|output| output.at(offset).store(value.cast(output.element)));
                }
            }
        });
    }
}
