//! A thread finds the angles of a few pairs of one token, and uses them for several heads.

use anywarp_core::{DType, Result, Storage, Stream};
use anywarp_ir::{Expr, Type};
use smallvec::SmallVec;

use super::{Part, Problem, RopeLayout, angle};
use crate::gpu::runs::{has_runs, run_width};
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, divide, launch, multiprocessors, with_cache};
use crate::{Path, PathKind, Tensor};

const THREADS: usize = 128;
/// With this many heads to a thread, the angles cost little.
const MOST_HEADS: usize = 16;
/// Before a thread gets more heads, each multiprocessor gets this many threads.
const ENOUGH_THREADS: usize = 4096;
/// The most tables of frequencies that a device keeps.
const MOST_TABLES: usize = 64;

pub fn run(stream: &Stream, problem: &Problem<'_>) -> Result<Path> {
    let Problem { rope, ref parts, batch, sequence, size, pairs, .. } = *problem;
    let tensors = || parts.iter().flat_map(|part| [part.x, part.y]);
    let widest = run_width(tensors().map(Tensor::dtype));
    let is_aligned =
        (pairs | size).is_multiple_of(widest) && tensors().all(|tensor| has_runs(tensor, widest));
    let width = if is_aligned { widest } else { 1 };
    let rest = if parts.iter().all(Part::is_in_place) { 0 } else { size - 2 * pairs };
    let units = (pairs + rest) / width;
    let total = batch * sequence * units;
    let heads: usize = parts.iter().map(Part::heads).sum();
    let share = (total * heads / (multiprocessors(stream)? * ENOUGH_THREADS)).clamp(1, MOST_HEADS);
    let share = share.max(heads.div_ceil(1 << 15));

    let frequencies = rope.frequencies.clone().map_or_else(|| base_frequencies(stream, problem), Ok)?;
    let mut arguments: SmallVec<[Argument<'_>; 64]> = SmallVec::new();
    arguments.extend([total, units, sequence, pairs, rope.start].map(Argument::I32));
    arguments.push(Argument::F32(problem.direction));
    arguments.extend([Argument::Read(&frequencies), Argument::I64(frequencies.strides()[0])]);
    if let Some(positions) = &problem.positions {
        arguments.push(Argument::Read(positions));
        arguments.extend(positions.strides().iter().copied().map(Argument::I64));
    }
    let mut groups = 0;
    for part in parts {
        for (tensor, argument) in [(part.x, Argument::Read(part.x)), (part.y, Argument::Write(part.y))] {
            arguments.push(argument);
            arguments
                .extend(tensor.strides()[..4 - usize::from(is_aligned)].iter().copied().map(Argument::I64));
        }
        let own_groups = part.heads().div_ceil(share);
        arguments.extend([groups, part.heads().div_ceil(own_groups), part.heads()].map(Argument::I32));
        groups += own_groups;
    }
    let kernel = Rotate {
        layout: rope.layout,
        width,
        parts: parts.iter().map(|part| ([part.x.dtype(), part.y.dtype()], part.turns)).collect(),
        positions: problem.positions.as_ref().map(Tensor::dtype),
        frequencies: frequencies.dtype(),
    };
    launch(stream, &kernel, [total.div_ceil(THREADS), groups, 1], &arguments)?;
    Ok(Path::new(PathKind::Portable, if is_aligned { "vectors" } else { "strided" }))
}

/// Sent to the device once.
fn base_frequencies(stream: &Stream, problem: &Problem<'_>) -> Result<Tensor> {
    #[derive(PartialEq, Eq, Hash)]
    struct Key(u64, usize);

    let (device, key) = (stream.device(), Key(problem.rope.base.to_bits(), problem.pairs));
    if let Some(table) = with_cache::<Key, Tensor, _>(device, |tables| tables.get(&key).cloned()) {
        return Ok(table);
    }
    let values: Vec<f64> = problem.base_frequencies().take(problem.pairs.max(1)).collect();
    let table = Tensor::new(&Storage::from_slice(&values, device)?, &[values.len()])?;
    with_cache(device, |tables| {
        let evicted = (tables.len() >= MOST_TABLES).then(|| std::mem::take(tables));
        tables.insert(key, table.clone());
        evicted
    });
    Ok(table)
}

/// A unit is two runs that turn, or one run of the rest of a head.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Rotate {
    layout: RopeLayout,
    /// The elements in a run.
    width: usize,
    /// The types of each input and output, and whether it turns.
    parts: SmallVec<[([DType; 2], bool); 3]>,
    positions: Option<DType>,
    frequencies: DType,
}

/// One token of a tensor.
struct Token<'b> {
    start: Pointer<'b>,
    head_stride: Expr<'b>,
    element_stride: Expr<'b>,
}

impl<'b> Token<'b> {
    fn at(&self, head: Expr<'b>, element: Expr<'b>) -> Pointer<'b> {
        self.start
            .at(head.cast_u(Type::I64) * self.head_stride + element.cast_u(Type::I64) * self.element_stride)
    }
}

/// What a thread does of one part.
struct Share<'b> {
    x: Token<'b>,
    y: Token<'b>,
    heads: [Expr<'b>; 2],
    turns: bool,
}

impl Kernel for Rotate {
    const NAME: &'static str = "rope";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let [total, units, sequence, pairs, start] =
            ["total", "units", "sequence", "pairs", "start"].map(|name| kernel.scalar(name, Type::I32));
        let direction = kernel.scalar("direction", Type::F32);
        let frequencies = kernel.tensor("frequencies", self.frequencies);
        let frequency_stride = kernel.scalar("frequency_stride", Type::I64);
        let index = kernel.block_index()[0] * THREADS as i64 + kernel.thread();
        let (token, unit) = divide(index, units);
        let (number, token) = divide(token, sequence);
        let (number, token) = (number.cast_u(Type::I64), token.cast_u(Type::I64));
        let positions = self.positions.map(|dtype| {
            let positions = kernel.tensor("positions", dtype);
            let strides =
                ["batch", "token"].map(|axis| kernel.scalar(&format!("positions_{axis}_stride"), Type::I64));
            (positions.at(number * strides[0] + token * strides[1]), dtype)
        });
        let shares: Vec<_> =
            (0..self.parts.len()).map(|part| self.share(kernel, part, number, token)).collect();

        let first = unit * self.width as i64;
        let turn = || {
            let position =
                positions.map_or(token, |(place, dtype)| place.load_index(dtype)) + start.cast_u(Type::I64);
            let (places, members) = self.pairs_of_unit(first, pairs);
            let angle = |pair| {
                let frequency = frequencies.at(Expr::cast_u(pair, Type::I64) * frequency_stride);
                let [cosine, sine] =
                    angle::on_gpu(position, frequency.cast(frequency.element.as_int()).load());
                [cosine, sine * direction]
            };
            let angles: Vec<_> = members.iter().map(|&(pair, _)| angle(pair)).collect();
            for Share { x, y, heads, turns } in &shares {
                kernel.for_(heads[0], heads[1], 1, |head| {
                    let mut values = places.map(|place| x.at(head, place).load_run(self.width)).concat();
                    for (&(_, [i, j]), &[cosine, sine]) in members.iter().zip(&angles).filter(|_| *turns) {
                        let (a, b) = (values[i].cast(Type::F32), values[j].cast(Type::F32));
                        (values[i], values[j]) = (a.fma(cosine, -b * sine), b.fma(cosine, a * sine));
                    }
                    for (place, run) in places.into_iter().zip(values.chunks(self.width)) {
                        y.at(head, place).store_run(run);
                    }
                });
            }
        };
        let copy_rest = || {
            for Share { x, y, heads, .. } in &shares {
                kernel.for_(heads[0], heads[1], 1, |head| {
                    y.at(head, first + pairs).store_run(&x.at(head, first + pairs).load_run(self.width))
                });
            }
        };
        kernel.if_(index.lt_u(total), || kernel.if_else(first.lt(pairs), turn, copy_rest));
    }
}

impl Rotate {
    /// Declares a part's parameters. The blocks along y take groups of heads, of one part after another.
    fn share<'b>(
        &self,
        kernel: &'b KernelBuilder,
        part: usize,
        number: Expr<'b>,
        token: Expr<'b>,
    ) -> Share<'b> {
        let (types, turns) = self.parts[part];
        let [x, y] = [("x", types[0]), ("y", types[1])].map(|(name, dtype)| {
            let start = kernel.tensor(&format!("{name}_{part}"), dtype);
            let stride = |axis| kernel.scalar(&format!("{name}_{part}_{axis}_stride"), Type::I64);
            let [batch_stride, head_stride, token_stride] = ["batch", "head", "token"].map(stride);
            let element_stride = if self.width == 1 { stride("element") } else { kernel.int(Type::I64, 1) };
            Token {
                start: start.at(number * batch_stride + token * token_stride),
                head_stride,
                element_stride,
            }
        });
        let [first_group, group_size, heads] = ["first_group", "group_size", "heads"]
            .map(|name| kernel.scalar(&format!("{name}_{part}"), Type::I32));
        let first = (kernel.block_index()[1] - first_group) * group_size;
        Share { x, y, heads: [first.max(0), (first + group_size).min(heads)], turns }
    }

    /// Where a unit's two runs start. Then each of its pairs' number, and its members' indices through both runs.
    fn pairs_of_unit<'b>(
        &self,
        first: Expr<'b>,
        pairs: Expr<'b>,
    ) -> ([Expr<'b>; 2], Vec<(Expr<'b>, [usize; 2])>) {
        let (width, places) = (self.width, [first, first + pairs]);
        match self.layout {
            RopeLayout::Halves => {
                (places, (0..width).map(|at| (first + at as i64, [at, width + at])).collect())
            }
            RopeLayout::Interleaved if width == 1 => ([first * 2, first * 2 + 1], vec![(first, [0, 1])]),
            RopeLayout::Interleaved => {
                let pair = |at: usize| ((places[at / width] + (at % width) as i64) >> 1, [at, at + 1]);
                (places, (0..2 * width).step_by(2).map(pair).collect())
            }
        }
    }
}
