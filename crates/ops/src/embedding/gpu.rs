//! Embeddings on a GPU. A thread takes one run of one row.
//!
//! The backward pass sorts the tokens by index. Each aligned group of them that has a single index is summed
//! first, so that a frequent token does not leave one thread with a long sum.

use anywarp_core::{DType, Result, Stream, TensorProblem};
use anywarp_ir::{Expr, Type, Var};

use super::Problem;
use super::sort::{MOST_TOKENS, decode, sorted};
use crate::gpu::runs::{has_runs, run_width};
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, divide, launch};
use crate::layout::KernelLayout;
use crate::{Path, PathKind, Tensor};

const THREADS: usize = 256;
/// The sorted tokens in a group.
const GROUP: usize = 32;

pub fn forward(stream: &Stream, problem: &Problem<'_>) -> Result<Path> {
    let tensors =
        [Argument::Read(problem.table), Argument::Write(problem.rows), Argument::Read(problem.indices)];
    problem.launch(stream, Pass::Forward(problem.indices.dtype()), problem.tokens.len(), &tensors)
}

pub fn backward(stream: &Stream, problem: &Problem<'_>) -> Result<Path> {
    let Problem { check, table, rows, vocabulary, size, .. } = *problem;
    let count = problem.tokens.len();
    check.require(count <= MOST_TOKENS, "indices", TensorProblem::TooLarge, || {
        format!("must have at most 2^27 elements, but has {count}")
    })?;
    problem.threads(vocabulary.max(count / GROUP))?;
    let sums = Tensor::uninitialized(DType::F32, &[(count / GROUP).max(1), size], stream.device())?;
    let [entries, starts] = sorted(stream, problem)?;
    let (read, write) = (Argument::Read, Argument::Write);
    problem.launch(
        stream,
        Pass::Groups,
        count / GROUP,
        &[read(table), read(rows), read(&entries), write(&sums)],
    )?;
    let tensors = [write(table), read(rows), read(&entries), read(&sums), read(&starts)];
    problem.launch(stream, Pass::Rows, vocabulary, &tensors)
}

impl Problem<'_> {
    fn width(&self) -> usize {
        let width = run_width([self.table.dtype(), self.rows.dtype()]);
        let fits =
            self.size.is_multiple_of(width) && has_runs(self.table, width) && has_runs(self.rows, width);
        if fits { width } else { 1 }
    }

    fn threads(&self, lines: usize) -> Result<usize> {
        let threads = lines.saturating_mul(self.size / self.width());
        let fits = threads.max(self.vocabulary) <= i32::MAX as usize - THREADS;
        self.check.require(fits, "the table", TensorProblem::TooLarge, || {
            format!(
                "is {:?}, which with {} indices is too much for one launch",
                self.table,
                self.tokens.len()
            )
        })?;
        Ok(threads)
    }

    /// `tensors` are the table, the rows, and those of the pass.
    fn launch(&self, stream: &Stream, pass: Pass, lines: usize, tensors: &[Argument<'_>]) -> Result<Path> {
        let (width, total) = (self.width(), self.threads(lines)?);
        let mut arguments = Vec::from([total, self.size / width, self.vocabulary].map(Argument::I32));
        let column_stride = self.rows.strides()[self.indices.shape().len()];
        arguments
            .extend([self.table.strides()[0], self.table.strides()[1], column_stride].map(Argument::I64));
        arguments.extend(self.tokens.arguments().chain(tensors.iter().copied()));
        let kernel = Embed {
            pass,
            table: self.table.dtype(),
            rows: self.rows.dtype(),
            width,
            rank: self.tokens.rank(),
        };
        launch(stream, &kernel, [total.div_ceil(THREADS), 1, 1], &arguments)?;
        Ok(Path::new(PathKind::Portable, if width > 1 { "vectors" } else { "strided" }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pass {
    /// With indices of this type. A line is a token.
    Forward(DType),
    /// A line is a group.
    Groups,
    /// A line is a row of the table.
    Rows,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Embed {
    pass: Pass,
    table: DType,
    rows: DType,
    width: usize,
    rank: usize,
}

impl Kernel for Embed {
    const NAME: &'static str = "embedding";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let [total, runs, vocabulary] =
            ["total", "runs", "vocabulary"].map(|name| kernel.scalar(name, Type::I32));
        let [row_stride, table_step, rows_step] =
            ["row_stride", "table_step", "rows_step"].map(|name| kernel.scalar(name, Type::I64));
        let tokens = KernelLayout::<2>::declare(kernel, "tokens", self.rank);
        let thread = kernel.block_index()[0] * THREADS as i64 + kernel.thread();
        let (line, run) = divide(thread, runs);
        let column = run.cast_u(Type::I64) * self.width as i64;
        let table = kernel.tensor("table", self.table).at(column * table_step);
        let rows = kernel.tensor("rows", self.rows).at(column * rows_step);

        if let Pass::Forward(dtype) = self.pass {
            let indices = kernel.tensor("indices", dtype);
            return kernel.if_(thread.lt(total), || {
                let offsets = tokens.offsets(line);
                let index = indices.at(offsets[0]).load_index(dtype);
                let is_real = index.lt_u(vocabulary.cast(Type::I64));
                let values = table.at(is_real.select(index, 0) * row_stride).load_run(self.width);
                let checked = values.into_iter().map(|value| is_real.select(value, f64::NAN));
                rows.at(offsets[1]).store_run(&checked.collect::<Vec<_>>());
            });
        }
        let (entries, groups) =
            (kernel.tensor("entries", DType::I64), kernel.tensor("groups", DType::F32).at(column));
        let starts = (self.pass == Pass::Rows).then(|| kernel.tensor("starts", DType::I32));
        let group =
            |number| groups.at(Expr::cast(number, Type::I64) * runs.cast(Type::I64) * self.width as i64);
        kernel.if_(thread.lt(total), || {
            let sums = Sums {
                kernel,
                vars: (0..self.width).map(|_| kernel.var(kernel.float(Type::F32, 0.0))).collect(),
            };
            let add_tokens = |start, end| {
                kernel.for_(start, end, 1, |at| {
                    let [_, token, is_real] = decode(entries.at(at).load());
                    sums.add(rows.at(tokens.offsets(token)[1]), is_real);
                })
            };
            let Some(starts) = starts else {
                let first = line * GROUP as i64;
                let [low, high] = [0, GROUP - 1].map(|at| decode(entries.at(first).plus(at).load())[0]);
                return kernel.if_(low.eq(high), || {
                    add_tokens(first, first + GROUP as i64);
                    sums.store(group(line));
                });
            };
            let [start, end] = [0, 1].map(|next| starts.at(line).plus(next).load());
            let (first_group, end_group) =
                ((start + (GROUP - 1) as i64) >> GROUP.ilog2() as i64, end >> GROUP.ilog2() as i64);
            let head_end = (first_group * GROUP as i64).min(end);
            add_tokens(start, head_end);
            kernel.for_(first_group, end_group, 1, |number| sums.add(group(number), kernel.bool(true)));
            add_tokens((end_group * GROUP as i64).max(head_end), end);
            sums.store(table.at(line.cast(Type::I64) * row_stride));
        });
    }
}

/// One for each element of a run.
struct Sums<'b> {
    kernel: &'b KernelBuilder,
    vars: Vec<Var>,
}

impl<'b> Sums<'b> {
    /// What is not real makes them NaN.
    fn add(&self, run: Pointer<'b>, is_real: Expr<'b>) {
        for (&var, term) in self.vars.iter().zip(run.load_run(self.vars.len())) {
            self.kernel.set(var, self.kernel.get(var) + is_real.select(term.cast(Type::F32), f64::NAN));
        }
    }

    fn store(&self, run: Pointer<'b>) {
        run.store_run(&self.vars.iter().map(|&var| self.kernel.get(var)).collect::<Vec<_>>());
    }
}
