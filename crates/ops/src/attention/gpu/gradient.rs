//! A gradient that a lane adds up over a walk.

use anywarp_ir::{Expr, Factor, Type, Var};

use super::block::{Block, Row, Table};
use super::stage::Stage;
use super::tiling::Tiling;
use super::view::View;
use super::warp::{Sums, Warp};
use crate::gpu::KernelBuilder;

/// As the bits of an f32.
const EXPONENT: i64 = 0xff << 23;
const ONE: i64 = 127 << 23;
/// Units are within this factor of 1, so their reciprocals are normal.
const UNIT_RANGE: i64 = 120 << 23;

pub struct Gradient<'b> {
    kernel: &'b KernelBuilder,
    sums: Sums<'b>,
    /// The gradients of scores can be too large or too small for f16. So each row counts in a power of
    /// two that follows its largest weight. These are their bits.
    units: Option<Vec<Var>>,
}

impl<'b> Gradient<'b> {
    /// For weights up to 1.
    pub fn bounded(kernel: &'b KernelBuilder, warp: &dyn Warp<'b>) -> Gradient<'b> {
        Gradient { kernel, sums: warp.zeros(kernel), units: None }
    }

    pub fn unbounded(kernel: &'b KernelBuilder, warp: &dyn Warp<'b>, tiling: Tiling) -> Gradient<'b> {
        let is_narrow = tiling.tile.is_some_and(|tile| tile.factor == Factor::F16);
        let units =
            is_narrow.then(|| kernel.vars(&vec![kernel.int(Type::I32, ONE - UNIT_RANGE); tiling.rows]));
        Gradient { units, ..Gradient::bounded(kernel, warp) }
    }

    pub fn add(&self, warp: &dyn Warp<'b>, mut weights: Table<Expr<'b>>, stage: Stage<'b>) {
        let kernel = self.kernel;
        for (row, (&var, weights)) in self.units.iter().flatten().zip(&mut weights).enumerate() {
            let before = kernel.get(var).bitcast(Type::F32);
            let largest =
                warp.over_columns(weights.iter().fold(before, |most, it| most.max(it.abs())), Expr::max);
            let unit = (largest.to_bits() & EXPONENT).min(ONE + UNIT_RANGE);
            let reciprocal = (2 * ONE - unit).bitcast(Type::F32);
            kernel.if_(unit.ne(kernel.get(var)), || self.sums.scale(row, before * reciprocal));
            kernel.set(var, unit);
            weights.iter_mut().for_each(|weight| *weight = *weight * reciprocal);
        }
        self.sums.update(|sums| warp.accumulate(sums, &weights, stage));
    }

    /// Stores each row times its factor.
    pub fn store(
        &self,
        warp: &dyn Warp<'b>,
        block: Block<'b>,
        (view, rows): (View<'b>, &[Row<'b>]),
        factor: impl Fn(usize) -> Expr<'b>,
    ) {
        for (number, (row, sums)) in rows.iter().zip(self.sums.get()).enumerate() {
            let unit = self.units.as_ref().map(|units| self.kernel.get(units[number]).bitcast(Type::F32));
            let factor = unit.into_iter().fold(factor(number), |factor, unit| factor * unit);
            let results: Vec<_> = sums.into_iter().map(|sum| sum * factor).collect();
            warp.store(block, view.at(row.index), row.exists, &results);
        }
    }
}
