//! The forward pass for many queries.
//!
//! It is fast because scores and weights stay in registers, keys out of sight are never read, only the
//! steps at a mask's edge test it, and each product hides the fetch of the other's next factor.

use anywarp_core::{Result, Stream};

use super::output::{self, Form, Operands};
use super::softmax::Softmax;
use super::tiling::{Pass, Tiling};
use crate::attention::Problem;
use crate::gpu::{Kernel, KernelBuilder, multiprocessors};

/// The keys that are worth a block of their own.
const SHORTEST_PART: usize = 256;

/// Gives the number of parts that the keys were split into.
pub fn run(stream: &Stream, problem: &Problem, tiling: Tiling) -> Result<usize> {
    let (rows, seen) = (tiling.block_rows(), problem.keys_seen_by(0..problem.queries).len());
    let room = 2 * multiprocessors(stream)? / problem.query_blocks(rows);
    let parts = if seen > 2 * SHORTEST_PART { room.clamp(1, seen / SHORTEST_PART) } else { 1 };
    output::run(stream, problem, [rows, parts], |form| Forward { tiling, form })?;
    Ok(parts)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Forward {
    tiling: Tiling,
    form: Form,
}

impl Kernel for Forward {
    const NAME: &'static str = "attention";

    fn threads(&self) -> u32 {
        self.tiling.threads as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Forward { tiling, form } = *self;
        let Operands { block, q, k, v, slopes, output } = Operands::declare(kernel, form);
        let (warp, step) = (&*tiling.warp(kernel, form.key), tiling.step as i64);
        let [keys, values] = tiling.stages(kernel, form.key, Pass::Forward);
        let (rows, band) = block.own_queries(tiling.block_rows(), &warp.rows());
        let band = output.share(kernel, band, tiling.step);
        let softmax = Softmax::new(kernel, warp);

        kernel.if_(band.first.lt(band.end), || {
            let first_keys = keys.fetch(k, [band.first, band.end], block.size);
            let queries = warp.keep(&warp.load(block, q, &rows));
            let slopes: Vec<_> = rows.iter().map(|row| Some(slopes?.at(row.index).load())).collect();
            keys.store(&first_keys);
            let next_values = kernel.vars(&values.fetch(v, [band.first, band.end], block.size));
            kernel.for_(band.first, band.end, step, |start| {
                kernel.barrier();
                let products = warp.products(&queries, keys);
                values.store(&kernel.get_all(&next_values));
                // The last step fetches too: under a condition, these registers would never be free.
                let next_keys = keys.fetch(k, [start + step, band.end], block.size);
                kernel.barrier();
                let scores = band.scores(&products, &rows, (start, &warp.columns()), |row, _| slopes[row]);
                let weights = softmax.weigh(warp, &scores);
                softmax.sums.update(|sums| warp.accumulate(sums, &weights, values));
                keys.store(&next_keys);
                kernel.set_all(&next_values, &values.fetch(v, [start + step, band.end], block.size));
            });
        });

        for ((&row, tally), sums) in rows.iter().zip(softmax.tallies(warp)).zip(softmax.sums.get()) {
            let (line, results) = output.finish(block, (row, warp.leads()), tally, &sums);
            warp.store(block, line, row.exists, &results);
        }
    }
}
