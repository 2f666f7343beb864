//! The activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use anywarp_core::{Result, Stream};

use crate::elementwise::{self, Formula, Role, Settings, Values};
use crate::real::Real;
use crate::{Path, Tensor};

/// Past this, every activation is flat or straight. Infinities are held here, where they make no `0 * inf`.
const FAR: f64 = 1e4;
/// `sqrt(2 / π)`
const ROOT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
/// The odd coefficients of what `GeluTanh` takes the sigmoid of, as `(1 + tanh(x)) / 2` is `sigmoid(2 * x)`.
const CUBIC: [f64; 2] = [2.0 * ROOT_2_OVER_PI * 0.044715, 2.0 * ROOT_2_OVER_PI];

/// A function of one element. At the infinities, it and its derivative take their limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`, which keeps NaN.
    Relu,
    /// `x * Φ(x)`, where `Φ` is the normal distribution function.
    Gelu,
    /// [`Activation::Gelu`] with the usual approximation through `tanh`.
    GeluTanh,
    /// `x * sigmoid(x)`
    Silu,
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + exp(-x))`
    Sigmoid,
}

impl Activation {
    /// Queues `y = self(x)`, for f32, f16 and bf16. `y` may be `x`.
    pub fn forward(&self, stream: &Stream, x: &Tensor, y: &Tensor) -> Result<Path> {
        elementwise::run(stream, Forward(*self), &[], &[Some(("y", y)), Some(("x", x))])
    }

    /// Queues `dx = dy * self'(x)`, where `x` is the input of the forward pass. `dx` may be `x` or `dy`.
    pub fn backward(&self, stream: &Stream, x: &Tensor, dy: &Tensor, dx: &Tensor) -> Result<Path> {
        elementwise::run(stream, Backward(*self), &[], &[("dx", dx), ("x", x), ("dy", dy)].map(Some))
    }

    /// `Relu` also takes a kernel's integers.
    #[inline(always)]
    pub(crate) fn apply<R: Real>(self, x: R) -> R {
        match self {
            Activation::Relu => x.if_nan(x, x.at_least(0.0)),
            Activation::Gelu => x.at_least(-FAR) * normal_distribution(x),
            Activation::GeluTanh => x.at_least(-FAR) * sigmoid(x * (x * x).polynomial(CUBIC)),
            Activation::Silu => x.at_least(-FAR) * sigmoid(x),
            Activation::Tanh => x.tanh(),
            Activation::Sigmoid => sigmoid(x),
        }
    }

    #[inline(always)]
    fn gradient<R: Real>(self, x: R, dy: R) -> R {
        let near = nearer(x);
        match self {
            Activation::Relu => x.if_at_most(x.number(0.0), x.number(0.0), dy),
            Activation::Gelu => {
                let density = (x * x * x.number(-0.5)).quick_exp() * x.number(0.5 * ROOT_2_OVER_PI);
                dy * near.mul_add(density, normal_distribution(x))
            }
            Activation::GeluTanh => {
                let (value, slope) = sigmoid_and_slope(x * (x * x).polynomial(CUBIC));
                dy * (near * (near * near).polynomial([3.0 * CUBIC[0], CUBIC[1]])).mul_add(slope, value)
            }
            Activation::Silu => dy * silu_and_slope(x).1,
            Activation::Tanh => dy * (sigmoid_and_slope(x + x).1 * x.number(4.0)),
            Activation::Sigmoid => dy * sigmoid_and_slope(x).1,
        }
    }
}

#[inline(always)]
fn nearer<R: Real>(x: R) -> R {
    x.number(FAR).if_at_most(x, x.number(FAR), x.at_least(-FAR))
}

#[inline(always)]
pub(crate) fn silu_and_slope<R: Real>(x: R) -> (R, R) {
    let (value, slope) = sigmoid_and_slope(x);
    (x.at_least(-FAR) * value, nearer(x).mul_add(slope, value))
}

#[inline(always)]
fn normal_distribution<R: Real>(x: R) -> R {
    (x * x.number(-FRAC_1_SQRT_2)).erfc() * x.number(0.5)
}

#[inline(always)]
fn sigmoid<R: Real>(x: R) -> R {
    ((-x).quick_exp() + x.number(1.0)).quick_reciprocal()
}

/// Unlike `s * (1 - s)`, this slope keeps its digits in both tails.
#[inline(always)]
fn sigmoid_and_slope<R: Real>(x: R) -> (R, R) {
    let power = (-x.abs()).quick_exp();
    let upper = (power + x.number(1.0)).quick_reciprocal();
    let lower = power * upper;
    (x.if_at_most(x.number(0.0), lower, upper), lower * upper)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Forward(Activation);

impl Formula for Forward {
    const NAME: &'static str = "activation";
    const ROLES: &'static [Role] = &[Role::Write, Role::Read];

    #[inline(always)]
    fn apply<R: Real>(self, [y, x, ..]: &mut Values<R>, _: &Settings<R>) {
        *y = self.0.apply(*x);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Backward(Activation);

impl Formula for Backward {
    const NAME: &'static str = "activation_backward";
    const ROLES: &'static [Role] = &[Role::Write, Role::Read, Role::Read];

    #[inline(always)]
    fn apply<R: Real>(self, [dx, x, dy, ..]: &mut Values<R>, _: &Settings<R>) {
        *dx = self.0.gradient(*x, *dy);
    }
}
