//! Adam with decoupled weight decay.

use anywarp_core::{Result, Stream};

use super::{check_not_negative, check_tensors};
use crate::check::Check;
use crate::elementwise::{self, Formula, Role, Settings, Values};
use crate::real::Real;
use crate::{Path, Tensor};

/// One step of PyTorch's `AdamW`, in one pass over f32 master weights.
///
/// ```
/// use anywarp_core::{Device, Storage, Stream};
/// use anywarp_ops::{AdamW, Tensor};
///
/// let storage = Storage::from_slice(&[5f32, 1., 0., 0.], Device::CPU)?;
/// let all = Tensor::new(&storage, &[4])?;
/// let [gradient, weights, m, v] = [0, 1, 2, 3].map(|at| all.narrow(0, at..at + 1).unwrap());
/// let adamw = AdamW::new(0.25).weight_decay(0.0);
/// adamw.run(&Stream::new(Device::CPU)?, 1, &gradient, &weights, [&m, &v], None)?;
/// assert!((storage.to_vec()?[1] - 0.75).abs() < 1e-6);
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdamW {
    learning_rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
    gradient_scale: f64,
}

impl AdamW {
    /// With betas of 0.9 and 0.999, an epsilon of 1e-8 and a weight decay of 0.01.
    pub fn new(learning_rate: f64) -> AdamW {
        AdamW { learning_rate, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.01, gradient_scale: 1.0 }
    }

    /// How much of the first and second moments a step keeps: at least 0, and below 1.
    pub fn betas(self, first: f64, second: f64) -> AdamW {
        AdamW { betas: [first, second], ..self }
    }

    /// Added to the root of the corrected second moment.
    pub fn epsilon(self, epsilon: f64) -> AdamW {
        AdamW { epsilon, ..self }
    }

    /// A step takes `learning_rate * weight_decay` of each weight away.
    pub fn weight_decay(self, weight_decay: f64) -> AdamW {
        AdamW { weight_decay, ..self }
    }

    /// Multiplies the gradient as it is read, to undo a loss scale or to clip.
    pub fn gradient_scale(self, gradient_scale: f64) -> AdamW {
        AdamW { gradient_scale, ..self }
    }

    /// Queues step number `step`, which counts from 1. The weights and the moments `m` and `v` are f32, and the
    /// moments start at zero. `copy` gets the new weights, rounded. It and the gradient are f32, f16 or bf16.
    pub fn run(
        &self,
        stream: &Stream,
        step: u64,
        gradient: &Tensor,
        weights: &Tensor,
        [m, v]: [&Tensor; 2],
        copy: Option<&Tensor>,
    ) -> Result<Path> {
        let AdamW { learning_rate, betas, epsilon, weight_decay, gradient_scale } = *self;
        let check = Check::new(Step::NAME, stream);
        check.setting(step > 0, || "steps count from 1, but this is step 0".to_owned())?;
        check.setting(betas.iter().all(|beta| (0.0..1.0).contains(beta)), || {
            format!("the betas must be at least 0 and below 1, but are {betas:?}")
        })?;
        let rates = [("learning rate", learning_rate), ("weight decay", weight_decay)];
        check_not_negative(check, &rates)?;
        check_not_negative(check, &[("epsilon", epsilon), ("gradient scale", gradient_scale)])?;
        let [w, m, v, g] = [("weights", weights), ("m", m), ("v", v), ("gradient", gradient)].map(Some);
        check_tensors(check, gradient, weights, &[m, v])?;

        let corrections = betas.map(|beta| 1.0 - libm::pow(beta, step as f64));
        let settings = [
            gradient_scale,
            betas[0],
            1.0 - betas[0],
            betas[1],
            1.0 - betas[1],
            corrections[1].sqrt().recip(),
            epsilon,
            learning_rate / corrections[0],
            learning_rate * weight_decay,
        ];
        let tensors = [w, m, v, g, copy.map(|copy| ("copy", copy))];
        elementwise::run(stream, Step, &settings.map(|setting| setting as f32), &tensors)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step;

impl Formula for Step {
    const NAME: &'static str = "adamw";
    const ROLES: &'static [Role] = &[Role::Update, Role::Update, Role::Update, Role::Read, Role::Write];
    const REQUIRED: usize = 4;
    const SETTINGS: usize = 9;

    #[inline(always)]
    fn apply<R: Real>(self, [weight, m, v, gradient, copy]: &mut Values<R>, settings: &Settings<R>) {
        let [scale, m_kept, m_added, v_kept, v_added, root_correction, epsilon, step_size, decay] = *settings;
        let gradient = *gradient * scale;
        *m = m.mul_add(m_kept, gradient * m_added);
        *v = v.mul_add(v_kept, gradient * v_added * gradient);
        let direction = *m / v.sqrt().mul_add(root_correction, epsilon);
        *weight = *weight - direction.mul_add(step_size, *weight * decay);
        *copy = *weight;
    }
}
