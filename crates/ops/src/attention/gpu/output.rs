//! Where the forward pass writes. If blocks share out the keys, each leaves its sums and their tally,
//! and a second kernel merges those in a fixed order.

use std::f64::consts::LN_2;

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, MathFn, Type};

use super::block::{Band, Block, Row};
use super::softmax::{Tally, merge};
use super::view::{Arguments, View};
use crate::Tensor;
use crate::attention::Problem;
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, launch};

/// What a kernel of the forward pass depends on, apart from its tiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub query: DType,
    pub key: DType,
    pub has_slopes: bool,
    pub is_split: bool,
}

/// The tensors of the forward pass, in a kernel.
pub struct Operands<'b> {
    pub block: Block<'b>,
    pub q: View<'b>,
    /// Of the block's own head.
    pub k: View<'b>,
    pub v: View<'b>,
    pub slopes: Option<View<'b>>,
    pub output: Output<'b>,
}

impl<'b> Operands<'b> {
    pub fn declare(kernel: &'b KernelBuilder, form: Form) -> Operands<'b> {
        let (block, q) = (Block::declare(kernel), View::declare(kernel, "q", form.query));
        let [k, v] = ["k", "v"].map(|name| block.own_head(View::declare(kernel, name, form.key)));
        let slopes = form.has_slopes.then(|| View::declare(kernel, "slopes", DType::F32));
        let output = match form.is_split {
            true => Output::Part(Parts::declare(kernel)),
            false => Output::whole(kernel, form.query),
        };
        Operands { block, q, k, v, slopes, output }
    }
}

/// Launches a kernel that declares [`Operands`], with blocks of `rows` queries and one of `parts` of the keys.
pub fn run<K: Kernel>(
    stream: &Stream,
    problem: &Problem,
    [rows, parts]: [usize; 2],
    kernel: impl FnOnce(Form) -> K,
) -> Result<()> {
    let Problem { batch, heads, group, queries, size, q, k, v, ref slopes, .. } = *problem;
    let shape = [batch * parts, heads, queries, size + 4];
    let partial =
        (parts > 1).then(|| Tensor::uninitialized(DType::F32, &shape, stream.device())).transpose()?;
    let form = Form { query: q.dtype(), key: k.dtype(), has_slopes: slopes.is_some(), is_split: parts > 1 };
    let (mut arguments, blocks) = Block::arguments(problem, (group * queries).div_ceil(rows));
    [q, k, v].into_iter().chain(slopes).for_each(|input| arguments.view(input, Argument::Read));
    let Some(partial) = &partial else {
        push_whole(&mut arguments, problem);
        return launch(stream, &kernel(form), [blocks, 1, 1], &arguments.0);
    };
    arguments.view(partial, Argument::Write);
    arguments.0.push(Argument::I32(parts));
    launch(stream, &kernel(form), [blocks, parts, 1], &arguments.0)?;

    let (mut arguments, blocks) = Block::arguments(problem, group * queries);
    arguments.view(partial, Argument::Read);
    arguments.0.push(Argument::I32(parts));
    push_whole(&mut arguments, problem);
    let merge = Merge { dtype: form.query, threads: size.next_multiple_of(128) };
    launch(stream, &merge, [blocks, 1, 1], &arguments.0)
}

fn push_whole<'a>(arguments: &mut Arguments<'a>, problem: &Problem<'a>) {
    arguments.view(problem.out, Argument::Write);
    // Where nothing is saved, any tensor will do.
    arguments.view(problem.log_sum_exp.unwrap_or(problem.out), Argument::Write);
    arguments.0.push(Argument::I32(problem.log_sum_exp.is_some().into()));
}

/// `[batch * count, heads, queries]` lines, each of which ends in its tally.
#[derive(Clone, Copy)]
pub struct Parts<'b> {
    view: View<'b>,
    count: Expr<'b>,
}

impl<'b> Parts<'b> {
    fn declare(kernel: &'b KernelBuilder) -> Parts<'b> {
        Parts {
            view: View::declare(kernel, "parts", DType::F32),
            count: kernel.scalar("part_count", Type::I32),
        }
    }

    fn line(self, row: Row<'b>, part: Expr<'b>) -> Pointer<'b> {
        let [batch, head, query] = row.index;
        self.view.at([batch * self.count + part, head, query])
    }
}

#[derive(Clone, Copy)]
pub enum Output<'b> {
    Whole { out: View<'b>, log_sum_exp: View<'b>, saves: Expr<'b> },
    Part(Parts<'b>),
}

impl<'b> Output<'b> {
    fn whole(kernel: &'b KernelBuilder, dtype: DType) -> Output<'b> {
        let out = View::declare(kernel, "out", dtype);
        let log_sum_exp = View::declare(kernel, "log_sum_exp", DType::F32);
        Output::Whole { out, log_sum_exp, saves: kernel.scalar("saves", Type::I32).ne(0) }
    }

    /// The keys that are this block's to walk.
    pub fn share(self, kernel: &'b KernelBuilder, band: Band<'b>, step: usize) -> Band<'b> {
        match self {
            Output::Whole { .. } => band,
            Output::Part(parts) => band.part(kernel.block_index()[1], parts.count, step),
        }
    }

    /// Stores a row's tally in the lane that `leads`. Gives the row's line, and what to store for `sums`.
    pub fn finish(
        self,
        block: Block<'b>,
        (row, leads): (Row<'b>, Expr<'b>),
        Tally { peak, total }: Tally<'b>,
        sums: &[Expr<'b>],
    ) -> (Pointer<'b>, Vec<Expr<'b>>) {
        let (kernel, leads, sees) = (block.kernel, leads & row.exists, total.ne(0.0));
        match self {
            Output::Whole { out, log_sum_exp, saves } => {
                kernel.if_(leads & saves, || {
                    let saved = (peak + total.math(MathFn::Log2)) * LN_2;
                    log_sum_exp.at(row.index).store(sees.select(saved, f64::NEG_INFINITY));
                });
                let factor = 1.0 / total;
                (out.at(row.index), sums.iter().map(|&sum| sees.select(sum * factor, 0.0)).collect())
            }
            Output::Part(parts) => {
                let line = parts.line(row, kernel.block_index()[1]);
                kernel.if_(leads, || line.at(block.size).store_many(&[peak, total]));
                (line, sums.to_vec())
            }
        }
    }

    /// As [`Output::finish`], in a thread that has one place.
    pub fn store(self, block: Block<'b>, row: Row<'b>, place: Expr<'b>, (tally, sum): (Tally<'b>, Expr<'b>)) {
        let (line, values) = self.finish(block, (row, place.eq(0)), tally, &[sum]);
        block.kernel.if_(row.exists, || line.at(place).store(values[0].cast(line.element)));
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Merge {
    dtype: DType,
    threads: usize,
}

impl Kernel for Merge {
    const NAME: &'static str = "attention_merge";

    fn threads(&self) -> u32 {
        self.threads as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (block, parts, output) =
            (Block::declare(kernel), Parts::declare(kernel), Output::whole(kernel, self.dtype));
        let (row, place) = (block.own_queries(1, &[kernel.i32(0)]).0[0], kernel.thread());
        kernel.if_(place.lt(block.size), || {
            let merged = merge(kernel, parts.count, |part| {
                let line = parts.line(row, part);
                let tally = line.at(block.size).load_many(2);
                (Tally { peak: tally[0], total: tally[1] }, line.at(place).load())
            });
            output.store(block, row, place, merged);
        });
    }
}
