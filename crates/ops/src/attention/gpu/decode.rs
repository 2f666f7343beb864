//! The forward pass for a few queries, where the time goes in reading keys and values.
//!
//! It is fast because those go straight to registers, many at once and with no barrier between steps.
//! Each team of lanes has keys of its own, and all of the block's queries.

use anywarp_core::raw::KernelFeatures;
use anywarp_core::{DType, Result, Stream};
use anywarp_ir::Type;

use super::block::Columns;
use super::output::{self, Form, Operands};
use super::plain::{PLACES, Plain};
use super::softmax::{Softmax, Tally, merge};
use super::tiling::{Tiling, tile_for};
use super::view::{View, Words};
use super::warp::Warp;
use crate::attention::Problem;
use crate::gpu::{Kernel, KernelBuilder, multiprocessors};

/// That share one read of a key.
const MOST_ROWS: usize = 4;
/// Up to here, a second launch would cost more than splitting the keys saves.
const SHORT_CACHE: usize = 512;
const SHORTEST_PART: usize = 128;

/// Gives the number of parts that the keys were split into, or nothing if the problem is not for this kernel.
pub fn run(stream: &Stream, problem: &Problem, features: &KernelFeatures) -> Result<Option<usize>> {
    let (all_rows, seen) = (problem.group * problem.queries, problem.keys_seen_by(0..problem.queries).len());
    let processors = multiprocessors(stream)?;
    // With a block for each query, more of the GPU works, and its cache serves the repeated reads.
    let is_small = seen <= SHORT_CACHE && problem.query_blocks(1) <= processors;
    let can_be_more = is_small || tile_for(features, problem).is_none();
    if all_rows > if can_be_more { 4 * MOST_ROWS } else { MOST_ROWS } {
        return Ok(None);
    }
    // Rows are unrolled, and software devices take long to compile many.
    let most_rows = if stream.device().capabilities()?.is_software { 2 } else { MOST_ROWS };
    let rows = if is_small { 1 } else { all_rows.next_power_of_two().min(most_rows) };
    let tiling = tiling(features, problem.k.dtype(), [rows, problem.size]);
    let parts = match seen > SHORT_CACHE {
        true => part_count(problem.query_blocks(rows), processors, seen / SHORTEST_PART),
        false => 1,
    };
    output::run(stream, problem, [rows, parts], |form| Decode { tiling, form })?;
    Ok(Some(parts))
}

fn tiling(features: &KernelFeatures, dtype: DType, [rows, size]: [usize; 2]) -> Tiling {
    Tiling {
        tile: None,
        size: size.next_power_of_two().max(4 * PLACES),
        rows,
        threads: if features.shared_bytes < 32 << 10 { 128 } else { 256 },
        step: if features.warps { 8 / dtype.size() } else { 2 },
        keeps_in_shared: false,
        has_shuffles: features.warps,
    }
}

/// The fewest parts with which blocks keep nearly all multiprocessors busy to the end.
fn part_count(blocks: usize, processors: usize, most: usize) -> usize {
    let fills = |parts: &usize| 10 * blocks * parts >= 9 * (blocks * parts).next_multiple_of(processors);
    (1..most).find(fills).unwrap_or(most)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Decode {
    tiling: Tiling,
    form: Form,
}

impl Kernel for Decode {
    const NAME: &'static str = "attention_decode";

    fn threads(&self) -> u32 {
        self.tiling.threads as u32
    }

    fn build<'b>(&self, kernel: &'b KernelBuilder) {
        let Decode { tiling: tiling @ Tiling { size, threads, .. }, form } = *self;
        let Operands { block, q, k, v, slopes, output } = Operands::declare(kernel, form);
        let (warp, teams) = (Plain::new(kernel, tiling, form.key), threads * PLACES / size);
        let offsets = (0..tiling.step).map(|column| column * teams).collect();
        let columns = Columns { step: tiling.step * teams, origin: warp.team(), offsets };
        let own: Vec<_> = (0..tiling.rows).map(|row| kernel.i32(row)).collect();
        let (rows, band) = block.own_queries(tiling.rows, &own);
        let band = output.share(kernel, band, teams);
        let queries = warp.keep(&warp.load(block, q, &rows));
        let slopes: Vec<_> = rows.iter().map(|row| Some(slopes?.at(row.index).load())).collect();
        let (softmax, (places, run)) = (Softmax::new(kernel, &warp), warp.factor_runs());

        kernel.for_(band.first, band.end, columns.step as i64, |start| {
            // What is past an end is a copy of something else, and meets zeros.
            let line = |view: View<'b>, offset: usize| {
                let key = (start + columns.origin + offset as i64).min(band.end - 1);
                let load = |place| Words::load(view.past(place).line(key), run);
                Words::join(places.iter().map(|place| load(place.min(block.size - run as i64))))
            };
            let [keys, values]: [Vec<_>; 2] =
                [k, v].map(|view| columns.offsets.iter().map(|&offset| line(view, offset)).collect());
            let products = warp.dots(&queries, keys.into_iter());
            let scores = band.scores(&products, &rows, (start, &columns), |row, _| slopes[row]);
            let weights = softmax.weigh(&warp, &scores);
            softmax.sums.update(|sums| Plain::add(sums, &weights, values.into_iter()));
        });

        let [lines, tallies] = [size, 2].map(|count| kernel.shared(Type::F32, teams * count));
        let results = rows.iter().zip(softmax.tallies(&warp)).zip(softmax.sums.get());
        for (number, ((&row, tally), sums)) in results.enumerate() {
            if number > 0 {
                kernel.barrier();
            }
            warp.store(block, lines.at(warp.team() * size as i64), kernel.bool(true), &sums);
            kernel.if_(warp.leads(), || tallies.at(warp.team() * 2).store_many(&[tally.peak, tally.total]));
            kernel.barrier();
            kernel.for_(kernel.thread(), block.size, threads as i64, |place| {
                let merged = merge(kernel, kernel.i32(teams), |team| {
                    let tally = tallies.at(team * 2).load_many(2);
                    (Tally { peak: tally[0], total: tally[1] }, lines.at(team * size as i64 + place).load())
                });
                output.store(block, row, place, merged);
            });
        }
    }
}
