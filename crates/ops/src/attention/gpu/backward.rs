//! The backward pass. Blocks of queries find `dq`, and then blocks of keys find `dk` and `dv`. Both
//! compute the weights again, so nothing is added up across blocks, and results repeat.

use std::f64::consts::LOG2_E;

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, MathFn, Type};

use super::block::{Band, Block, Table};
use super::gradient::Gradient;
use super::plain::dot;
use super::stage::{Layout, Stage};
use super::tiling::{Pass, Tiling};
use super::view::View;
use crate::Tensor;
use crate::attention::{Gradients, Problem};
use crate::gpu::{Argument, Kernel, KernelBuilder, launch};

/// What the first kernel notes of each query for the second: its log-sum-exp in base 2, the mean gradient
/// of its weights, its slope, and the factor that makes its weights add up to 1. That is not 1 where
/// scores are so large that the log-sum-exp has lost their fractions.
pub const NOTES: usize = 4;

pub fn run(
    stream: &Stream,
    problem: &Problem,
    (gradients, notes): (&Gradients, &Tensor),
    pass: Pass,
    tiling: Tiling,
) -> Result<()> {
    let Problem { q, k, v, out, log_sum_exp, ref slopes, .. } = *problem;
    let rows = if pass == Pass::Queries { problem.group * problem.queries } else { problem.keys };
    let (mut arguments, blocks) = Block::arguments(problem, rows.div_ceil(tiling.block_rows()));
    [q, k, v, gradients.out].into_iter().for_each(|input| arguments.view(input, Argument::Read));
    let (inputs, outputs) = match pass {
        Pass::Queries => ([Some(out), log_sum_exp, slopes.as_ref()], [Some(notes), Some(gradients.q)]),
        _ => {
            let outputs = [pass.finds_dk().then_some(gradients.k), pass.finds_dv().then_some(gradients.v)];
            ([Some(notes), None, None], outputs)
        }
    };
    inputs.into_iter().flatten().for_each(|input| arguments.view(input, Argument::Read));
    outputs.into_iter().flatten().for_each(|output| arguments.view(output, Argument::Write));
    let kernel = Backward { tiling, pass, dtype: q.dtype(), has_slopes: slopes.is_some() };
    launch(stream, &kernel, [blocks, 1, 1], &arguments.0)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Backward {
    tiling: Tiling,
    pass: Pass,
    dtype: DType,
    has_slopes: bool,
}

impl Kernel for Backward {
    const NAME: &'static str = "attention_backward";

    fn threads(&self) -> u32 {
        self.tiling.threads as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let block = Block::declare(kernel);
        let inputs = ["q", "k", "v", "d_out"].map(|name| View::declare(kernel, name, self.dtype));
        if self.pass == Pass::Queries { self.of_queries(block, inputs) } else { self.of_keys(block, inputs) }
    }
}

impl Backward {
    fn of_queries<'b>(&self, block: Block<'b>, [q, k, v, d_out]: [View<'b>; 4]) {
        let (Backward { tiling, dtype, .. }, kernel) = (*self, block.kernel);
        let (out, saved) = (View::declare(kernel, "out", dtype), View::declare(kernel, "saved", DType::F32));
        let slopes = self.has_slopes.then(|| View::declare(kernel, "slopes", DType::F32));
        let (notes, dq) = (View::declare(kernel, "notes", DType::F32), View::declare(kernel, "dq", dtype));
        let (warp, zero) = (&*tiling.warp(kernel, dtype), kernel.float(Type::F32, 0.0));
        let [keys, values] = tiling.stages(kernel, dtype, Pass::Queries);
        let (rows, band) = block.own_queries(tiling.block_rows(), &warp.rows());

        let [q, d_out, out] = [q, d_out, out].map(|view| warp.load(block, view, &rows));
        let means =
            warp.over_places(d_out.iter().zip(&out).map(|(a, b)| dot(&a.floats(), &b.floats())).collect());
        let [q, d_out] = [q, d_out].map(|rows| warp.keep(&rows));
        let slopes: Vec<_> = rows.iter().map(|row| Some(slopes?.at(row.index).load())).collect();
        let finite = |saved: Expr<'b>| saved.lt(f64::from(f32::MIN)).select(zero, saved * LOG2_E);
        let saved: Vec<_> = rows.iter().map(|row| finite(saved.at(row.index).load())).collect();
        let (gradient, totals) =
            (Gradient::unbounded(kernel, warp, tiling), kernel.vars(&vec![zero; rows.len()]));

        let sources = [(keys, k), (values, v)].map(|(stage, view)| (stage, block.own_head(view), block.size));
        walk(kernel, &sources, band, (tiling.step, kernel.i32(1)), |start| {
            let (products, d_weights) = (warp.products(&q, keys), warp.products(&d_out, values));
            let scores = band.scores(&products, &rows, (start, &warp.columns()), |row, _| slopes[row]);
            let weights = each(&scores, |row, _, score| (score - saved[row]).math(MathFn::FastExp2));
            for (&total, weights) in totals.iter().zip(&weights) {
                kernel.set(total, weights.iter().fold(kernel.get(total), |total, &weight| total + weight));
            }
            gradient.add(
                warp,
                each(&weights, |row, column, it| it * (d_weights[row][column] - means[row])),
                keys,
            );
        });

        let totals = kernel.get_all(&totals).into_iter().map(|total| warp.over_columns(total, |a, b| a + b));
        let factors: Vec<_> = totals.map(|total| total.eq(0.0).select(zero, 1.0 / total)).collect();
        gradient.store(warp, block, (dq, &rows), |row| factors[row] * block.scale);
        for (number, row) in rows.iter().enumerate() {
            let noted: [_; NOTES] =
                [saved[number], means[number], slopes[number].unwrap_or(zero), factors[number]];
            kernel.if_(row.exists & warp.leads(), || notes.at(row.index).store_many(&noted));
        }
    }

    fn of_keys<'b>(&self, block: Block<'b>, [q, k, v, d_out]: [View<'b>; 4]) {
        let (Backward { tiling, dtype, pass, has_slopes }, kernel) = (*self, block.kernel);
        let (notes, warp) = (View::declare(kernel, "notes", DType::F32), &*tiling.warp(kernel, dtype));
        let [queries, d_outs] = tiling.stages(kernel, dtype, Pass::KeysAndValues);
        let noted = Stage::new(kernel, DType::F32, ([tiling.step, NOTES], Layout::Padded), tiling.threads);
        let (rows, band) = block.own_keys(tiling.block_rows(), &warp.rows());
        let keep = |view| warp.keep(&warp.load(block, view, &rows));
        let (keys, declare) = (keep(k), |name| View::declare(kernel, name, dtype));
        let dk = pass.finds_dk().then(|| (declare("dk"), Gradient::unbounded(kernel, warp, tiling), keep(v)));
        let dv = pass.finds_dv().then(|| (declare("dv"), Gradient::bounded(kernel, warp)));

        let sources =
            [(queries, q, block.size), (d_outs, d_out, block.size), (noted, notes, kernel.i32(NOTES))].map(
                |(stage, view, size)| {
                    (stage, view.from(0, block.batch).from(1, block.key_head * block.group), size)
                },
            );
        walk(kernel, &sources, band, (tiling.step, block.group), |start| {
            let (products, columns) = (warp.products(&keys, queries), warp.columns());
            let own = noted.from(columns.origin, kernel.i32(0));
            let note = |column: usize, index: usize| own.read(columns.offsets[column], index, 1).words[0];
            let notes =
                |index| (0..columns.offsets.len()).map(|column| note(column, index)).collect::<Vec<_>>();
            let slopes = has_slopes.then(|| notes(2));
            let scores = band.scores(&products, &rows, (start, &columns), |_, it| Some(slopes.as_ref()?[it]));
            let (saved, factors) = (notes(0), notes(3));
            let weights =
                each(&scores, |_, it, score| (score - saved[it]).math(MathFn::FastExp2) * factors[it]);
            if let Some((_, gradient)) = &dv {
                gradient.add(warp, weights.clone(), d_outs);
            }
            if let Some((_, gradient, values)) = &dk {
                let (d_weights, means) = (warp.products(values, d_outs), notes(1));
                let d_scores =
                    each(&weights, |row, column, it| it * (d_weights[row][column] - means[column]));
                gradient.add(warp, d_scores, queries);
            }
        });

        if let Some((view, gradient, _)) = dk {
            gradient.store(warp, block, (view, &rows), |_| block.scale);
        }
        if let Some((view, gradient)) = dv {
            gradient.store(warp, block, (view, &rows), |_| kernel.float(Type::F32, 1.0));
        }
    }
}

/// `change` takes an entry's row, column and value.
pub fn each<'b>(
    table: &Table<Expr<'b>>,
    change: impl Fn(usize, usize, Expr<'b>) -> Expr<'b>,
) -> Table<Expr<'b>> {
    let of_row =
        |row: usize| table[row].iter().enumerate().map(|(column, &it)| change(row, column, it)).collect();
    (0..table.len()).map(of_row).collect()
}

/// Runs `body` at each step of the band in each of `heads`, with each stage filled from its view, whose
/// lines have that size. The next step is fetched meanwhile.
fn walk<'b>(
    kernel: &'b KernelBuilder,
    sources: &[(Stage<'b>, View<'b>, Expr<'b>)],
    band: Band<'b>,
    (step, heads): (usize, Expr<'b>),
    body: impl FnOnce(Expr<'b>),
) {
    let fetch = |head: Expr<'b>, start| {
        sources
            .iter()
            .map(move |&(stage, view, size)| stage.fetch(view.from(1, head), [start, band.end], size))
    };
    kernel.if_(band.first.lt(band.end), || {
        let fetched: Table<_> = fetch(kernel.i32(0), band.first).map(|words| kernel.vars(&words)).collect();
        let cursor = kernel.vars(&[kernel.i32(0), band.first]);
        let round = || {
            let (head, start) = (kernel.get(cursor[0]), kernel.get(cursor[1]));
            let goes_on = (start + step as i64).lt(band.end);
            let next = [goes_on.select(head, head + 1), goes_on.select(start + step as i64, band.first)];
            kernel.set_all(&cursor, &next);
            sources.iter().zip(&fetched).for_each(|(source, vars)| source.0.store(&kernel.get_all(vars)));
            let next = fetch(next[0].min(heads - 1), next[1]);
            fetched.iter().zip(next).for_each(|(vars, words)| kernel.set_all(vars, &words));
            kernel.barrier();
            body(start);
            kernel.barrier();
        };
        kernel.while_(|| kernel.get(cursor[0]).lt(heads), round);
    });
}
