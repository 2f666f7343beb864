//! The gated unit of Llama's feed-forward layers.

use anywarp_core::{Result, Stream};

use super::{Formula, Role, Settings, Values, run};
use crate::Activation::Silu;
use crate::activation::silu_and_slope;
use crate::real::Real;
use crate::{Path, Tensor};

/// Queues `y = silu(gate) * up`, for any mix of f32, f16 and bf16.
///
/// `gate` and `up` may be the halves of one tensor, from [`Tensor::narrow`], and `y` may be either.
pub fn swiglu(stream: &Stream, gate: &Tensor, up: &Tensor, y: &Tensor) -> Result<Path> {
    run(stream, Forward, &[], &[("y", y), ("gate", gate), ("up", up)].map(Some))
}

/// Queues the gradients of [`swiglu`]. Each may take the place of an input.
pub fn swiglu_backward(
    stream: &Stream,
    gate: &Tensor,
    up: &Tensor,
    dy: &Tensor,
    [dgate, dup]: [&Tensor; 2],
) -> Result<Path> {
    run(
        stream,
        Backward,
        &[],
        &[("dgate", dgate), ("dup", dup), ("gate", gate), ("up", up), ("dy", dy)].map(Some),
    )
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Forward;

impl Formula for Forward {
    const NAME: &'static str = "swiglu";
    const ROLES: &'static [Role] = &[Role::Write, Role::Read, Role::Read];

    #[inline(always)]
    fn apply<R: Real>(self, [y, gate, up, ..]: &mut Values<R>, _: &Settings<R>) {
        *y = Silu.apply(*gate) * *up;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Backward;

impl Formula for Backward {
    const NAME: &'static str = "swiglu_backward";
    const ROLES: &'static [Role] = &[Role::Write, Role::Write, Role::Read, Role::Read, Role::Read];

    #[inline(always)]
    fn apply<R: Real>(self, [dgate, dup, gate, up, dy]: &mut Values<R>, _: &Settings<R>) {
        let (value, slope) = silu_and_slope(*gate);
        (*dgate, *dup) = (*dy * *up * slope, *dy * value);
    }
}
