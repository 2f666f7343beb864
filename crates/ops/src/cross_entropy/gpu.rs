//! Cross-entropy on a GPU.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{MathFn, Type};

use super::{CrossEntropy, Tensors};
use crate::Path;
use crate::gpu::{Argument, Kernel, KernelBuilder, launch};
use crate::rows::gpu::{BLOCK, KernelRows, Plan};
use crate::softmax::gpu::{exp_below, max_and_sum};

pub fn run(stream: &Stream, settings: &CrossEntropy, tensors: Tensors<'_>) -> Result<Path> {
    let rows = tensors.rows();
    let plan = rows.plan(stream, None, 4)?;
    let (has_gradient, has_losses) = (tensors.dlogits.is_some(), tensors.losses.is_some());
    let ignored = settings.ignore_index.unwrap_or(0) as u64;
    let mut arguments = rows.arguments([false, false, has_gradient, has_losses]);
    arguments.extend([
        // In halves, as a `usize` may have only 32 bits.
        Argument::I64((ignored >> 32) as usize),
        Argument::I64(ignored as u32 as usize),
        Argument::I32(settings.ignore_index.is_some().into()),
        Argument::I32(has_losses.into()),
        Argument::F32(settings.gradient_scale),
    ]);
    let kernel =
        Losses { plan, dtype: tensors.logits.dtype(), targets: tensors.targets.dtype(), has_gradient };
    launch(stream, &kernel, rows.grid(plan), &arguments)?;
    Ok(plan.path())
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Losses {
    plan: Plan,
    dtype: DType,
    targets: DType,
    has_gradient: bool,
}

impl Kernel for Losses {
    const NAME: &'static str = "cross_entropy";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Losses { plan, dtype, targets, has_gradient } = *self;
        let tensors = [("logits", dtype), ("targets", targets), ("dlogits", dtype), ("losses", DType::F32)];
        let rows = KernelRows::declare(kernel, plan, tensors);
        let [high, low] = ["ignored_high", "ignored_low"].map(|name| kernel.scalar(name, Type::I64));
        let [ignores, has_losses] =
            ["ignores", "has_losses"].map(|name| kernel.scalar(name, Type::I32).ne(0));
        let scale = kernel.scalar("gradient_scale", Type::F32);

        let (team, [logits, target, dlogits, loss]) = (rows.team, rows.own());
        let (logits, target) = (team.hold(&logits), target.start.load_index(targets));
        let (is_ignored, is_class) =
            (ignores & target.eq(high << 32 | low), target.lt_u(team.length.cast(Type::I64)));
        let target = is_class.select(target.cast(Type::I32), 0);
        let [max, sum] = max_and_sum(team, &logits);

        // The thread that may overwrite the target's logit is the one that reads it.
        let owner = (target >> i64::from(plan.width.ilog2())) & (plan.threads as i64 - 1);
        kernel.if_(team.index().lt(rows.count) & has_losses & team.lane.eq(owner), || {
            let logit = kernel.var(kernel.float(Type::F32, f64::NAN));
            kernel.if_(is_class, || kernel.set(logit, logits.at(target).load().cast(Type::F32)));
            loss.start.store((!is_ignored).select(sum.math(MathFn::Log) + (max - kernel.get(logit)), 0.0));
        });
        if has_gradient {
            let factor = (is_class & sum.ne(0.0)).select(scale / sum, f64::NAN);
            rows.if_real(|| {
                team.sweep(|stretch| {
                    let gradient = |(x, place)| {
                        let term = target.eq(place).select(-scale, 0.0);
                        (!is_ignored).select(exp_below(x, max).fma(factor, term), 0.0)
                    };
                    let values: Vec<_> =
                        stretch.load(&logits).into_iter().zip(stretch.places()).map(gradient).collect();
                    stretch.store(&dlogits, &values);
                });
            });
        }
    }
}
