//! Stochastic gradient descent.

use anywarp_core::{Result, Stream};

use super::{check_not_negative, check_tensors};
use crate::check::Check;
use crate::elementwise::{self, Formula, Role, Settings, Values};
use crate::real::Real;
use crate::{Path, Tensor};

/// One step of PyTorch's `SGD` without dampening, in one pass over f32 master weights.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    learning_rate: f64,
    momentum: f64,
    is_nesterov: bool,
    weight_decay: f64,
    gradient_scale: f64,
}

impl Sgd {
    /// With no momentum and no weight decay.
    pub fn new(learning_rate: f64) -> Sgd {
        Sgd { learning_rate, momentum: 0.0, is_nesterov: false, weight_decay: 0.0, gradient_scale: 1.0 }
    }

    /// Steps along `velocity = momentum * velocity + gradient`.
    pub fn momentum(self, momentum: f64) -> Sgd {
        Sgd { momentum, ..self }
    }

    /// Steps along `gradient + momentum * velocity`, with the new velocity.
    pub fn nesterov(self, is_nesterov: bool) -> Sgd {
        Sgd { is_nesterov, ..self }
    }

    /// Adds this much of each weight to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Sgd {
        Sgd { weight_decay, ..self }
    }

    /// Multiplies the gradient as it is read, to undo a loss scale or to clip.
    pub fn gradient_scale(self, gradient_scale: f64) -> Sgd {
        Sgd { gradient_scale, ..self }
    }

    /// Queues a step. The weights are f32, as is the velocity, which momentum needs and which starts at zero.
    /// `copy` gets the new weights, rounded. It and the gradient are f32, f16 or bf16.
    pub fn run(
        &self,
        stream: &Stream,
        gradient: &Tensor,
        weights: &Tensor,
        velocity: Option<&Tensor>,
        copy: Option<&Tensor>,
    ) -> Result<Path> {
        let check = Check::new(Step::NAME, stream);
        let settings = [
            ("gradient scale", self.gradient_scale),
            ("weight decay", self.weight_decay),
            ("momentum", self.momentum),
            ("learning rate", self.learning_rate),
        ];
        check_not_negative(check, &settings)?;
        check
            .setting(self.momentum == 0.0 || velocity.is_some(), || "momentum needs a velocity".to_owned())?;
        let (velocity, copy) =
            (velocity.map(|velocity| ("velocity", velocity)), copy.map(|copy| ("copy", copy)));
        check_tensors(check, gradient, weights, &[velocity])?;
        let tensors = [Some(("weights", weights)), Some(("gradient", gradient)), velocity, copy];
        let step = Step { is_nesterov: self.is_nesterov };
        elementwise::run(stream, step, &settings.map(|(_, value)| value as f32), &tensors)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    is_nesterov: bool,
}

impl Formula for Step {
    const NAME: &'static str = "sgd";
    const ROLES: &'static [Role] = &[Role::Update, Role::Read, Role::Update, Role::Write];
    const REQUIRED: usize = 2;
    const SETTINGS: usize = 4;

    #[inline(always)]
    fn apply<R: Real>(self, [weight, gradient, velocity, copy, _]: &mut Values<R>, settings: &Settings<R>) {
        let [scale, decay, momentum, learning_rate, ..] = *settings;
        let gradient = weight.mul_add(decay, *gradient * scale);
        *velocity = velocity.mul_add(momentum, gradient);
        let direction = if self.is_nesterov { velocity.mul_add(momentum, gradient) } else { *velocity };
        *weight = direction.mul_add(-learning_rate, *weight);
        *copy = *weight;
    }
}
