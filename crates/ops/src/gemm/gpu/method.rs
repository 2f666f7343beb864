//! The choice between the kernels for a product that is not thin.

use anywarp_core::{DType, Result, Stream};

use super::matrix::{Factor, Form};
use super::tiling::{Tiling, is_worth_tuning};
use super::{Problem, hopper};
use crate::gpu::{features, tune};
use crate::{Path, PathKind, Tensor};

/// A trial has no more places than this, and no more sums than its square.
const TRIAL_SIZE: usize = 4096;
/// The multiplications for each matrix from which Hopper's matrix units serve a problem that is not tuned.
const LEAST_ON_HOPPER: usize = 1 << 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Portable(Tiling),
    Hopper(hopper::Tiling),
}

/// Problems that get the same method.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Class {
    forms: [Form; 2],
    /// Of the batch, m, n and k, each rounded up to a power of two.
    sizes: [usize; 4],
    /// They tell apart problems whose tiles fill the GPU differently.
    candidates: Vec<Method>,
}

impl Method {
    pub fn choose(
        stream: &Stream,
        problem: &Problem,
        factors: &[Factor; 2],
        forced: Option<usize>,
    ) -> Result<Method> {
        let (device, forms) = (stream.device(), factors.each_ref().map(|factor| factor.form));
        let has_hopper = crate::hopper::serves(stream)? && factors.iter().all(hopper::takes);
        let exactly = (forms, [problem.batch, problem.m, problem.n, problem.k], has_hopper, forced);
        tune::remembered(stream, exactly, || {
            let has_room = forms.iter().all(|form| form.is_aligned)
                && (forms[0].dtype != DType::F64 || device.capabilities()?.supports_f64);
            let portable = Tiling::all(&features(device)?, forms[0].dtype, has_room);
            match Method::shortlist(stream, problem, (portable, has_hopper.then_some(problem)), 2.0, forced)?
                [..]
            {
                [only] => Ok(only),
                ref several => Method::tuned(stream, problem, factors, several),
            }
        })
    }

    /// Those worth timing, the best guess first, as [`Tiling::shortlist`]. A forced one is counted round, from
    /// the portable ones. `on_hopper` is the problem as Hopper's kernel would get it, if that can serve.
    pub fn shortlist(
        stream: &Stream,
        problem: &Problem,
        (portable, on_hopper): (Vec<Tiling>, Option<&Problem>),
        slack: f64,
        forced: Option<usize>,
    ) -> Result<Vec<Method>> {
        let hopper = if on_hopper.is_some() { hopper::Tiling::all(problem.a.dtype()) } else { &[] };
        if let Some(index) = forced {
            let all =
                portable.into_iter().map(Method::Portable).chain(hopper.iter().copied().map(Method::Hopper));
            let all: Vec<_> = all.collect();
            return Ok(vec![all[index % all.len()]]);
        }
        let mut portable = Tiling::shortlist(stream, problem, portable, slack)?;
        let (mut methods, is_f32) = (Vec::new(), problem.a.dtype() == DType::F32);
        let is_large =
            |it: &&Problem| is_worth_tuning(it) || (!is_f32 && it.m * it.n * it.k >= LEAST_ON_HOPPER);
        if let Some(problem) = on_hopper.filter(is_large) {
            methods
                .extend(hopper::Tiling::shortlist(stream, problem, hopper)?.into_iter().map(Method::Hopper));
            if !is_worth_tuning(problem) {
                return Ok(vec![methods[0]]);
            }
            // On matrix units, it can win only where the problem is too small to show much.
            portable.truncate(if is_f32 { 3 } else { 2 });
        }
        methods.extend(portable.into_iter().map(Method::Portable));
        Ok(methods)
    }

    /// Times the candidates on the real factors, with a C of their own.
    fn tuned(
        stream: &Stream,
        problem: &Problem,
        factors: &[Factor; 2],
        candidates: &[Method],
    ) -> Result<Method> {
        // A side that is cut stays whole tiles.
        let beside = |other: usize| TRIAL_SIZE * TRIAL_SIZE / other.min(TRIAL_SIZE) / 256 * 256;
        let (m, n, k) =
            (problem.m.min(beside(problem.n)), problem.n.min(beside(problem.m)), problem.k.min(TRIAL_SIZE));
        let batch = problem.batch.min(TRIAL_SIZE * TRIAL_SIZE / (m * n));
        let class = Class {
            forms: factors.each_ref().map(|factor| factor.form),
            sizes: [batch, m, n, k].map(usize::next_power_of_two),
            candidates: candidates.to_vec(),
        };
        tune::fastest(stream, &class, candidates, || {
            let c = Tensor::uninitialized(problem.c.dtype(), &[batch, m, n], stream.device())?;
            let trial = Problem { batch, m, n, k, ..problem.plainly_into(c) };
            Ok(move |method: Method| method.run(stream, &trial, factors))
        })
    }

    pub fn run(self, stream: &Stream, problem: &Problem, factors: &[Factor; 2]) -> Result<()> {
        match self {
            Method::Portable(tiling) => tiling.run(stream, problem, factors),
            Method::Hopper(tiling) => tiling.run(stream, problem, (&factors[0], &factors[1]), problem.k),
        }
    }

    pub fn path(self, prefix: &str) -> Path {
        match self {
            Method::Portable(tiling) => Path::new(PathKind::Portable, format!("{prefix}{tiling}")),
            Method::Hopper(tiling) => Path::new(PathKind::Hopper, format!("{prefix}{tiling}")),
        }
    }
}
