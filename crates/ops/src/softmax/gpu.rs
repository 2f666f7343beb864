//! Softmax on a GPU.

use std::f64::consts::LOG2_E;

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, MathFn, Type};

use crate::gpu::{Kernel, KernelBuilder, launch};
use crate::rows::Rows;
use crate::rows::gpu::{BLOCK, KernelRows, Plan, Row, Team, add_up, map, zip};
use crate::{Path, Tensor};

/// `exp(x - max)`
pub fn exp_below<'b>(x: Expr<'b>, max: Expr<'b>) -> Expr<'b> {
    ((x - max) * LOG2_E).math(MathFn::FastExp2)
}

/// Of a row: its maximum, or the lowest finite number, and the sum of `exp(x - max)`.
pub fn max_and_sum<'b>(team: Team<'b>, x: &Row<'b>) -> [Expr<'b>; 2] {
    let (kernel, threads) = (team.kernel, team.plan.threads);
    let [max, sum] = [f32::MIN.into(), 0.0].map(|first| kernel.var(kernel.float(Type::F32, first)));
    // A long row is read once for both, and the sum so far is scaled as the maximum grows.
    team.sweep(|stretch| {
        let (x, before) = (stretch.load(x), kernel.get(max));
        let now = x.iter().fold(before, |max, &x| max.max(x));
        kernel.set(max, now);
        if !team.plan.is_held {
            let part = stretch.sum(&map(&x, |x| exp_below(x, now)));
            kernel.set(sum, kernel.get(sum).fma(exp_below(before, now), part));
        }
    });
    let (own, sum) = (kernel.get(max), kernel.get(sum));
    let max = kernel.reduce(own, [threads, BLOCK], Expr::max);
    let sums = match team.plan.is_held {
        true => team.sums(1, |stretch| vec![stretch.sum(&map(&stretch.load(x), |x| exp_below(x, max)))]),
        false => add_up(kernel, vec![sum * exp_below(own, max)], [1, threads]),
    };
    [max, sums[0]]
}

/// Forward for two tensors, and backward for three. The last is the output.
pub fn run<const N: usize>(stream: &Stream, tensors: [&Tensor; N]) -> Result<Path> {
    let rows = Rows::new(tensors);
    let plan = rows.plan(stream, None, 4)?;
    let kernel = Softmax { plan, dtype: tensors[0].dtype(), is_backward: N == 3 };
    launch(stream, &kernel, rows.grid(plan), &rows.arguments(std::array::from_fn(|index| index == N - 1)))?;
    Ok(plan.path())
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Softmax {
    plan: Plan,
    dtype: DType,
    is_backward: bool,
}

impl Kernel for Softmax {
    const NAME: &'static str = "softmax";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        if self.is_backward {
            backward(KernelRows::declare(
                kernel,
                self.plan,
                ["y", "dy", "dx"].map(|name| (name, self.dtype)),
            ));
        } else {
            forward(KernelRows::declare(kernel, self.plan, ["x", "y"].map(|name| (name, self.dtype))));
        }
    }
}

fn forward(rows: KernelRows<'_, 2>) {
    let (team, [x, y]) = (rows.team, rows.own());
    let x = team.hold(&x);
    let [max, sum] = max_and_sum(team, &x);
    let scale = sum.ne(0.0).select(1.0 / sum, 0.0);
    rows.if_real(|| {
        team.sweep(|stretch| stretch.store(&y, &map(&stretch.load(&x), |x| exp_below(x, max) * scale)));
    });
}

fn backward(rows: KernelRows<'_, 3>) {
    let (team, [y, dy, dx]) = (rows.team, rows.own());
    let (y, dy) = (team.hold(&y), team.hold(&dy));
    let dot = team.sums(1, |stretch| vec![stretch.dot(&stretch.load(&y), &stretch.load(&dy))])[0];
    rows.if_real(|| {
        team.sweep(|stretch| {
            stretch.store(&dx, &zip(&stretch.load(&y), &stretch.load(&dy), |y, dy| y * (dy - dot)));
        });
    });
}
