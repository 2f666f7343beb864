//! Scores, in base 2, with a row for each key and a lane for each query. A softmax over the keys then
//! never has to combine lanes.
//!
//! The unsafe functions need a processor that has `V`, and arrays that hold whole vectors.

use std::ops::Range;

use super::block::Block;
use super::rows::Matrix;
use crate::cpu::simd::Floats;

/// The highest score of a query that has seen no key. It is finite, so that it can be subtracted.
pub const NO_PEAK: f32 = f32::MIN;

/// `2ˣ` within 2e-7, for `x` up to 100. It is zero from -99.5 down, so that its products are not the
/// subnormal numbers on which processors stall.
#[inline(always)]
pub fn exp2<V: Floats>(x: V) -> V {
    const FLOOR: f32 = 100.0;
    /// Adding this leaves a rounded integer, plus `FLOOR`, in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32 + FLOOR;
    /// Makes up the difference between `FLOOR` and an exponent's bias.
    const UNIT: f32 = (1 << 27) as f32;
    /// The minimax polynomial from -0.5 to 0.5, the highest power first.
    #[allow(clippy::approx_constant)]
    const FIT: [f32; 6] = [0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147, 1.0];
    let x = x.constant(-FLOOR).max(x);
    let shifted = x.add(x.constant(ROUNDER));
    let rest = x.sub(shifted.sub(x.constant(ROUNDER)));
    let mut series = x.constant(FIT[0] * UNIT);
    for &coefficient in &FIT[1..] {
        series = series.mul_add(rest, x.constant(coefficient * UNIT));
    }
    series.mul(shifted.low_bits_as_exponent())
}

/// What masks and ALiBi need to know of a block's columns.
#[derive(Clone, Copy)]
pub struct Lanes {
    first_column: usize,
    first_position: isize,
    /// From `first_position`, which keeps them exact.
    positions: *mut f32,
    slopes: *mut f32,
}

impl Lanes {
    /// Fills the two arrays. The problem's tensors must be held.
    pub unsafe fn new<V: Floats>(block: &Block<'_>, [positions, slopes]: [*mut f32; 2]) -> Lanes {
        let (first_column, [first_position, _]) = (block.columns.start, block.positions());
        for index in 0..block.columns.len().next_multiple_of(V::LANES) {
            let column = (first_column + index).min(block.columns.end - 1);
            // SAFETY: the arrays hold whole vectors, and the column is the block's.
            unsafe {
                positions.add(index).write((block.position(column) - first_position) as f32);
                slopes.add(index).write(block.slope(column).unwrap_or(0.0));
            }
        }
        Lanes { first_column, first_position, positions, slopes }
    }

    /// Adds ALiBi to the scores of a part of the block, and puts minus infinity where it sees no key.
    pub unsafe fn mask<V: Floats>(&self, panel: &Block<'_>, keys: Range<usize>, scores: Matrix) {
        let (problem, [first, last]) = (panel.problem, panel.positions());
        let (ahead, behind) = (problem.ahead as isize, problem.behind as isize);
        let (start, end) = (keys.start as isize, keys.end as isize);
        // SAFETY: the caller has `V`, and `scores` has a row for each key.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for lane in (0..panel.columns.len()).step_by(V::LANES) {
                        let index = panel.columns.start - self.first_column + lane;
                        let positions = V::load(self.positions.add(index));
                        // `$past` is how far each query is past the key that is `$shift` further on.
                        macro_rules! update {
                            ($keys:expr, $shift:expr, |$score:ident, $past:ident| $result:expr) => {
                                for key in $keys {
                                    let place = scores.at((key - start) as usize, lane);
                                    let offset = V::splat((self.first_position - key - $shift) as f32);
                                    let ($score, $past) = (V::load(place), positions.add(offset));
                                    $result.store(place);
                                }
                            };
                        }
                        if problem.slopes.is_some() {
                            let slopes = V::load(self.slopes.add(index));
                            update!(start..end, 0, |score, past| {
                                past.min(V::zero().sub(past)).mul_add(slopes, score)
                            });
                        }
                        // The sign of a margin becomes an infinite limit on the score.
                        let (half, infinity) = (V::splat(0.5), V::splat(f32::INFINITY));
                        update!(start.max(first + ahead + 1)..end, -ahead, |score, past| {
                            score.min(half.add(past).mul(infinity))
                        });
                        update!(start..end.min(last - behind), behind, |score, past| {
                            score.min(half.sub(past).mul(infinity))
                        });
                    }
                },
            )
        }
    }
}

/// One step of the online softmax. Scores become weights, each column's highest score and total weight
/// are updated, and `factors` gets what its earlier sums must be multiplied by.
pub unsafe fn weigh<V: Floats>(
    [keys, columns]: [usize; 2],
    scores: Matrix,
    [peaks, totals, factors]: [*mut f32; 3],
) {
    // SAFETY: the caller has `V`, and the arrays.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for lane in (0..columns).step_by(V::LANES) {
                    let old_peak = V::load(peaks.add(lane));
                    // Several maxima hide each other's latency.
                    let mut highest = [old_peak; 4];
                    for key in (0..keys - keys % 4).step_by(4) {
                        for (next, highest) in highest.iter_mut().enumerate() {
                            *highest = highest.max(V::load(scores.at(key + next, lane)));
                        }
                    }
                    let mut peak = highest[0].max(highest[1]).max(highest[2].max(highest[3]));
                    for key in keys - keys % 4..keys {
                        peak = peak.max(V::load(scores.at(key, lane)));
                    }
                    let mut total = V::zero();
                    for key in 0..keys {
                        let weight = exp2(V::load(scores.at(key, lane)).sub(peak));
                        weight.store(scores.at(key, lane));
                        total = total.add(weight);
                    }
                    let factor = exp2(old_peak.sub(peak));
                    V::load(totals.add(lane)).mul_add(factor, total).store(totals.add(lane));
                    factor.store(factors.add(lane));
                    peak.store(peaks.add(lane));
                }
            },
        )
    }
}

/// Scores become weights, and the weights' gradients become those of the scores. `means` has each column's
/// weighted mean of the former.
pub unsafe fn differentiate<V: Floats>(
    [keys, columns]: [usize; 2],
    [scores, gradients]: [Matrix; 2],
    [log_totals, means]: [*mut f32; 2],
) {
    // SAFETY: the caller has `V`, and the arrays.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for lane in (0..columns).step_by(V::LANES) {
                    let (log_total, mean) = (V::load(log_totals.add(lane)), V::load(means.add(lane)));
                    for key in 0..keys {
                        let (score, gradient) = (scores.at(key, lane), gradients.at(key, lane));
                        let weight = exp2(V::load(score).sub(log_total));
                        weight.store(score);
                        V::load(gradient).sub(mean).mul(weight).store(gradient);
                    }
                }
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::with_floats;

    fn power<V: Floats>(x: f32) -> f32 {
        // SAFETY: the processor has these vectors.
        unsafe { V::enable(|| exp2(V::splat(x)).lanes()[0]) }
    }

    #[test]
    fn exp2_is_close_and_never_subnormal() {
        let power: fn(f32) -> f32 = with_floats!(V => power::<V>);
        for x in (-9900..100).map(|step| step as f32 * 0.01) {
            assert!((f64::from(power(x)) / f64::from(x).exp2() - 1.0).abs() < 2e-7, "at {x}");
        }
        assert_eq!([f32::NEG_INFINITY, -127.0, -99.6, 0.0].map(power), [0.0, 0.0, 0.0, 1.0]);
        assert!(power(f32::NAN).is_nan());
    }
}
