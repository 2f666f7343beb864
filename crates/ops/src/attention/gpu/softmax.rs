//! A softmax that meets its scores a step at a time, in base 2.

use anywarp_ir::{Expr, MathFn, Type, Var};

use super::block::Table;
use super::warp::{Sums, Warp};
use crate::gpu::KernelBuilder;

/// Of a row that has seen nothing. As it is finite, taking it from a masked score gives no NaN.
pub const NO_PEAK: f64 = f32::MIN as f64;
/// A peak may be this far below its row's largest score. Few steps then have to scale the sums.
pub const LARGEST_LAG: f64 = 4.0;
/// The parts that [`merge`] loads before it waits for one.
const MERGED_AT_ONCE: i64 = 8;

/// What some of a row's keys add up to.
#[derive(Clone, Copy)]
pub struct Tally<'b> {
    /// The score whose weight is 1: the largest, or [nearly](LARGEST_LAG).
    pub peak: Expr<'b>,
    /// Of the weights.
    pub total: Expr<'b>,
}

pub struct Softmax<'b> {
    kernel: &'b KernelBuilder,
    /// The peak of each row, and the total of the lane's columns.
    tallies: Vec<[Var; 2]>,
    pub sums: Sums<'b>,
}

impl<'b> Softmax<'b> {
    pub fn new(kernel: &'b KernelBuilder, warp: &dyn Warp<'b>) -> Softmax<'b> {
        let tally = |_| [NO_PEAK, 0.0].map(|value| kernel.var(kernel.float(Type::F32, value)));
        Softmax { kernel, tallies: warp.rows().into_iter().map(tally).collect(), sums: warp.zeros(kernel) }
    }

    /// The weights of a step's scores. It brings the sums to the same scale.
    pub fn weigh(&self, warp: &dyn Warp<'b>, scores: &Table<Expr<'b>>) -> Table<Expr<'b>> {
        let kernel = self.kernel;
        let peak = |row: usize| kernel.get(self.tallies[row][0]);
        let highest: Vec<_> =
            (0..scores.len()).map(|row| scores[row].iter().copied().fold(peak(row), Expr::max)).collect();
        let raise_peaks = || {
            for (row, vars) in self.tallies.iter().enumerate() {
                let raised = warp.over_columns(highest[row], Expr::max);
                let fade = (peak(row) - raised).math(MathFn::FastExp2);
                kernel.set_all(vars, &[raised, kernel.get(vars[1]) * fade]);
                self.sums.scale(row, fade);
            }
        };
        let lag = |row: usize| highest[row] - peak(row);
        let is_behind =
            || kernel.in_any_lane((1..scores.len()).map(lag).fold(lag(0), Expr::max).gt(LARGEST_LAG));
        match warp.has_votes() {
            // It runs once at most. After an `if`, NVIDIA's Vulkan driver copies the sums on both paths.
            true => kernel.while_(is_behind, raise_peaks),
            false => raise_peaks(),
        }
        let weigh = |(row, scores): (usize, &Vec<Expr<'b>>)| {
            let [peak, total] = self.tallies[row].map(|var| kernel.get(var));
            let weights: Vec<_> = scores.iter().map(|&score| (score - peak).math(MathFn::FastExp2)).collect();
            kernel
                .set(self.tallies[row][1], total + weights[1..].iter().fold(weights[0], |sum, &it| sum + it));
            weights
        };
        scores.iter().enumerate().map(weigh).collect()
    }

    pub fn tallies(&self, warp: &dyn Warp<'b>) -> Vec<Tally<'b>> {
        let tally = |vars: &[Var; 2]| {
            let [peak, total] = vars.map(|var| self.kernel.get(var));
            Tally { peak, total: warp.over_columns(total, |a, b| a + b) }
        };
        self.tallies.iter().map(tally).collect()
    }
}

/// Adds up, in order, the tallies and one sum of `count` parts of a row's keys.
pub fn merge<'b>(
    kernel: &'b KernelBuilder,
    count: Expr<'b>,
    part: impl Fn(Expr<'b>) -> (Tally<'b>, Expr<'b>),
) -> (Tally<'b>, Expr<'b>) {
    let vars = [NO_PEAK, 0.0, 0.0].map(|value| kernel.var(kernel.float(Type::F32, value)));
    kernel.for_(kernel.i32(0), count, MERGED_AT_ONCE, |first| {
        let parts: Vec<_> = (0..MERGED_AT_ONCE).map(|index| part((first + index).min(count - 1))).collect();
        let [before, total, sum] = vars.map(|var| kernel.get(var));
        let peak = parts.iter().fold(before, |peak, part| peak.max(part.0.peak));
        let fade = |from: Expr<'b>| (from - peak).math(MathFn::FastExp2);
        let (mut total, mut sum) = (total * fade(before), sum * fade(before));
        for (index, (tally, term)) in (0i64..).zip(parts) {
            let weight = (first + index).lt(count).select(fade(tally.peak), 0.0);
            (total, sum) = (tally.total.fma(weight, total), term.fma(weight, sum));
        }
        kernel.set_all(&vars, &[peak, total, sum]);
    });
    let [peak, total, sum] = vars.map(|var| kernel.get(var));
    (Tally { peak, total }, sum)
}
