//! A norm and then a matrix product, for the few rows of decoding.
//!
//! On a GPU it is one launch: every block normalizes the rows for itself, which costs little beside
//! reading its share of the matrix.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};
use smallvec::SmallVec;

use super::Norm;
use super::gpu::Form;
use crate::check::Check;
use crate::gpu::{Argument, Kernel, KernelBuilder, launch, multiprocessors};
use crate::rows::Rows;
use crate::rows::gpu::{BLOCK, KernelRows, Plan, Row, Team, add_up, has_pieces, load_words, widen};
use crate::tensor::Axes;
use crate::{Gemm, Path, PathKind, Tensor};

/// Past this, a tiled product is worth a second launch.
const MOST_ROWS: usize = 8;
const ROWS_AT_ONCE: usize = 4;
/// For each team, where the matrix's columns are contiguous.
const COLUMNS: usize = 4;
/// Loads in flight for each thread, where its rows are.
const DEPTH: usize = 8;

impl Norm {
    /// Queues `y = norm(x)·w`, where `x` is `[.., k]`, `w` is `[k, n]` and `y` is `[.., n]`, all of one type.
    ///
    /// For a matrix that is stored as `[n, k]`, pass its [transpose](Tensor::transpose). On a GPU, up to 8 rows
    /// take one launch. Otherwise the normalized rows are rounded to their type, and go to a [`Gemm`].
    pub fn gemv(&self, stream: &Stream, x: &Tensor, w: &Tensor, y: &Tensor) -> Result<Path> {
        let check = Check::new("norm gemv", stream);
        self.check(check, ("x", x))?;
        let (last, [_, n]) = (x.shape().len() - 1, check.axes(("w", w))?);
        check.exactly(("w", w), &[x.dtype()], &[x.shape()[last], n])?;
        let shape: Axes = x.shape()[..last].iter().copied().chain([n]).collect();
        check.exactly(("y", y), &[x.dtype()], &shape)?;
        crate::rows::check_rows(check, ("y", y))?;
        let inputs: SmallVec<[_; 4]> = self.parameters().chain([("x", x), ("w", w)]).collect();
        check.output(("y", y), &inputs)?;
        if y.is_empty() {
            return Ok(Path::EMPTY);
        } else if !crate::cpu::serves(stream) && !x.is_empty() && y.len() / n <= MOST_ROWS {
            return fused(stream, self, x, w, y);
        }
        let normalized = Tensor::uninitialized(x.dtype(), x.shape(), x.device())?;
        self.forward(stream, x, &normalized)?;
        match y.is_contiguous() || last == 0 {
            true => {
                let (m, step) = (y.len() / n, y.strides()[last]);
                Gemm::new().run(
                    stream,
                    &normalized.reshape(&[m, w.shape()[0]])?,
                    w,
                    &y.view(&[m, n], &[n, step]),
                )
            }
            false => Gemm::new().run(stream, &normalized, w, y),
        }
    }
}

fn fused(stream: &Stream, norm: &Norm, x: &Tensor, w: &Tensor, y: &Tensor) -> Result<Path> {
    let (last, n) = (x.shape().len() - 1, w.shape()[1]);
    // One element for each row, which stands for where the row of `y` starts.
    let y_starts = y.view(&y.shape()[..last], &y.strides()[..last]);
    let (rows, columns) = (Rows::new([x, &y_starts]), w.transpose(0, 1)?);
    let is_along_k = n == 1 || w.strides()[0] <= w.strides()[1];
    let swept = norm.weight.iter().chain(&norm.bias).chain(is_along_k.then_some(&columns));
    let mut plan = rows.plan(stream, swept, 1)?;
    let at_once = rows.count.next_power_of_two().min(ROWS_AT_ONCE);
    if plan.pieces * plan.width * at_once > 32 {
        // The rows and the columns would not all fit in registers.
        (plan.is_held, plan.pieces) = (false, if plan.width > 1 { 1 } else { 4 });
    }
    let (walk, per_block) = if is_along_k {
        (Walk::Columns, COLUMNS * plan.teams())
    } else {
        let width = Some(16 / w.dtype().size()).filter(|&width| has_pieces(w, 1, width)).unwrap_or(1);
        // Down to 32 bytes of each row, if that is what gives every multiprocessor a block.
        let is_narrow = n / width / 4 < multiprocessors(stream)?;
        let across = if width == 1 { 16 } else { 4 >> usize::from(is_narrow) };
        (Walk::Rows { width, across }, width * across)
    };
    let mut arguments = rows.arguments([false, true]);
    let form = Form::of(norm, &mut arguments);
    arguments.extend([Argument::Read(w), Argument::I64(w.strides()[0]), Argument::I64(w.strides()[1])]);
    arguments.extend([Argument::I64(y.strides()[last]), Argument::I32(n)]);
    let grid = [n.div_ceil(per_block), rows.count.div_ceil(at_once), 1];
    launch(stream, &Fused { plan, dtype: x.dtype(), form, at_once, walk }, grid, &arguments)?;
    Ok(Path::new(PathKind::Portable, "norm and product in one"))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Walk {
    /// A team sweeps a few columns of the matrix, as it sweeps the rows of `x`.
    Columns,
    /// A block goes down a strip, which is `across` threads wide with `width` columns each.
    Rows { width: usize, across: usize },
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Fused {
    plan: Plan,
    dtype: DType,
    form: Form,
    at_once: usize,
    walk: Walk,
}

impl Kernel for Fused {
    const NAME: &'static str = "norm_gemv";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Fused { plan, dtype, form, at_once, walk } = *self;
        let rows = KernelRows::declare(kernel, plan, [("x", dtype), ("y", dtype)]);
        let (norm, team, w) = (form.declare(kernel), rows.team, Row::declare(kernel, "w", dtype));
        let [column_stride, y_step] =
            ["w_column_stride", "y_step"].map(|name| kernel.scalar(name, Type::I64));
        let n = kernel.scalar("n", Type::I32);
        let column = |index| w.offset(Expr::cast(index, Type::I64) * column_stride);

        let first_row = kernel.block_index()[1] * at_once as i64;
        let (x, y): (Vec<_>, Vec<_>) =
            (0..at_once as i64).map(|row| rows.row(first_row + row).into()).unzip();
        let held: Vec<_> = x.iter().map(|x| team.hold(x)).collect();
        let (first_column, is_writer, sums) = match walk {
            Walk::Columns => {
                let first = team.index() * COLUMNS as i64;
                // Held before the norm's sums, so that they arrive meanwhile.
                let columns: Vec<_> =
                    (0..COLUMNS as i64).map(|index| team.hold(&column((first + index).min(n - 1)))).collect();
                let moments = norm.moments(team, &held);
                let sums = team.sums(at_once * COLUMNS, |stretch| {
                    let columns: Vec<_> = columns.iter().map(|column| stretch.load(column)).collect();
                    let apply = norm.applier(stretch);
                    let rows =
                        held.iter().zip(&moments).map(|(x, &moments)| apply(moments, &stretch.load(x)));
                    rows.flat_map(|x| columns.iter().map(move |column| stretch.dot(&x, column))).collect()
                });
                (first, team.lane.eq(0), sums)
            }
            Walk::Rows { width, across } => {
                let (moments, thread, deep) = (norm.moments(team, &held), kernel.thread(), BLOCK / across);
                let first =
                    (kernel.block_index()[0] * across as i64 + (thread & (across as i64 - 1))) * width as i64;
                let strip = column(first.min(n - width as i64));
                let lane = thread >> i64::from(across.ilog2());
                let plan = plan.by_element(deep, DEPTH);
                let zero = kernel.float(Type::F32, 0.0);
                let sums: Vec<_> = (0..at_once * width).map(|_| kernel.var(zero)).collect();
                Team { plan, lane, ..team }.sweep(|stretch| {
                    let lines: Vec<_> =
                        stretch.places().map(|place| load_words(strip.at(place), width)).collect();
                    let lines: Vec<_> = lines.iter().map(|words| widen(strip.start.element, words)).collect();
                    let apply = norm.applier(stretch);
                    for ((x, &moments), sums) in x.iter().zip(&moments).zip(sums.chunks(width)) {
                        let x = apply(moments, &stretch.load(x));
                        for (index, &sum) in sums.iter().enumerate() {
                            kernel.set(
                                sum,
                                stretch.add_products(kernel.get(sum), &x, |piece| lines[piece][index]),
                            );
                        }
                    }
                });
                (
                    first,
                    lane.eq(0),
                    add_up(kernel, sums.iter().map(|&sum| kernel.get(sum)).collect(), [across, deep]),
                )
            }
        };
        for (row, (y, sums)) in y.iter().zip(sums.chunks(sums.len() / at_once)).enumerate() {
            for (index, sum) in sums.iter().enumerate() {
                let column = first_column + index as i64;
                kernel.if_(is_writer & column.lt(n) & (first_row + row as i64).lt(rows.count), || {
                    y.start.at(column.cast(Type::I64) * y_step).store(sum.cast(y.start.element));
                });
            }
        }
    }
}
