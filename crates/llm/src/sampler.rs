//! Chooses the next token from its logits.

use crate::{Error, Result};

/// Chooses tokens. It divides the logits by the temperature, keeps the `top_k` likeliest tokens, keeps the
/// fewest of those that have `top_p` of their probability, and draws one.
///
/// ```
/// let mut sampler = anywarp_llm::Sampler::new().temperature(0.7).top_k(1);
/// assert_eq!(sampler.sample(&[0.5, 2.0, -1.0])?, 1);
/// # Ok::<(), anywarp_llm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    random: fastrand::Rng,
}

impl Default for Sampler {
    fn default() -> Sampler {
        Sampler { temperature: 1.0, top_k: 0, top_p: 1.0, random: fastrand::Rng::with_seed(0) }
    }
}

impl Sampler {
    /// Draws from the model's own distribution, with the seed 0.
    pub fn new() -> Sampler {
        Sampler::default()
    }

    /// At 0 it always takes the likeliest token, and of equals the first.
    pub fn temperature(self, temperature: f32) -> Sampler {
        Sampler { temperature, ..self }
    }

    /// 0 keeps all.
    pub fn top_k(self, top_k: usize) -> Sampler {
        Sampler { top_k, ..self }
    }

    /// From 0 to 1. The likeliest token is always kept.
    pub fn top_p(self, top_p: f32) -> Sampler {
        Sampler { top_p, ..self }
    }

    /// The same seed and logits give the same tokens.
    pub fn seed(self, seed: u64) -> Sampler {
        Sampler { random: fastrand::Rng::with_seed(seed), ..self }
    }

    /// Whether the settings are in range, which [`Sampler::sample`] also checks.
    pub fn check(&self) -> Result<()> {
        let Sampler { temperature, top_p, .. } = *self;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            Err(Error::Invalid(format!("the temperature must be 0 or more, but is {temperature}")))
        } else if !(0.0..=1.0).contains(&top_p) {
            Err(Error::Invalid(format!("top-p must be from 0 to 1, but is {top_p}")))
        } else {
            Ok(())
        }
    }

    /// A token whose logit is minus infinity is never chosen.
    pub fn sample(&mut self, logits: &[f32]) -> Result<u32> {
        self.check()?;
        let count = match self.top_k {
            _ if self.temperature == 0.0 => 1,
            0 => logits.len(),
            count => count.min(logits.len()),
        };
        let mut candidates = likeliest(logits, count);
        let is_sound = logits.iter().fold(true, |is_sound, &logit| is_sound & (logit < f32::INFINITY));
        let Some(&(highest, first)) = candidates.first().filter(|_| is_sound) else {
            return Err(Error::logits_not_finite());
        };
        if candidates.len() == 1 {
            return Ok(first);
        }
        let mut total = 0.0;
        for (logit, _) in &mut candidates {
            *logit = ((*logit - highest) / self.temperature).exp();
            total += f64::from(*logit);
        }
        // The first token at which the running total reaches `mass`, and that total.
        let reach = |mass: f64| {
            let mut reached = (first, 0.0);
            for &(weight, token) in &candidates {
                reached = (token, reached.1 + f64::from(weight));
                if reached.1 >= mass {
                    break;
                }
            }
            reached
        };
        let (_, kept) = reach(total * f64::from(self.top_p));
        Ok(reach(kept * self.random.f64()).0)
    }
}

/// Up to `count` logits with their tokens, the highest first.
fn likeliest(logits: &[f32], count: usize) -> Vec<(f32, u32)> {
    let (mut kept, mut floor) = (Vec::new(), f32::NEG_INFINITY);
    let trim = |kept: &mut Vec<(f32, u32)>| {
        kept.sort_by(|a, b| b.0.total_cmp(&a.0));
        kept.truncate(count);
    };
    // Most runs have nothing above the floor, which vectors find out sooner.
    const RUN: usize = 64;
    for (run, first) in logits.chunks(RUN).zip((0..).step_by(RUN)) {
        if run.iter().fold(false, |any, &logit| any | (logit > floor)) {
            kept.extend(run.iter().copied().zip(first..).filter(|&(logit, _)| logit > floor));
            if kept.len() >= 2 * count {
                trim(&mut kept);
                floor = kept[count - 1].0;
            }
        }
    }
    trim(&mut kept);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANCES: [f32; 5] = [0.1, 0.4, 0.0, 0.2, 0.3];

    #[track_caller]
    fn assert_draws(mut sampler: Sampler, weights: [f32; 5]) {
        let mut counts = [0f32; 5];
        (0..10_000).for_each(|_| counts[sampler.sample(&CHANCES.map(f32::ln)).unwrap() as usize] += 1.0);
        for (count, weight) in counts.into_iter().zip(weights) {
            let expected = 1e4 * weight / weights.iter().sum::<f32>();
            assert!((count - expected).abs() <= 4.0 * expected.sqrt(), "{counts:?} for {weights:?}");
        }
    }

    #[test]
    fn each_setting_shapes_the_distribution() {
        assert_draws(Sampler::new(), CHANCES);
        assert_draws(Sampler::new().temperature(0.5), CHANCES.map(|chance| chance * chance));
        assert_draws(Sampler::new().top_k(2), [0.0, 0.4, 0.0, 0.0, 0.3]);
        assert_draws(Sampler::new().top_k(usize::MAX).top_p(0.75), [0.0, 0.4, 0.0, 0.2, 0.3]);
        assert_draws(Sampler::new().top_k(3).top_p(0.75), [0.0, 0.4, 0.0, 0.0, 0.3]);
        for greedy in
            [Sampler::new().temperature(0.0), Sampler::new().temperature(1e-40), Sampler::new().top_p(0.0)]
        {
            assert_draws(greedy, [0.0, 1.0, 0.0, 0.0, 0.0]);
        }
        assert_eq!(Sampler::new().temperature(0.0).sample(&[1.0, 3.0, 3.0, 3.0]).unwrap(), 1);
    }

    #[test]
    fn the_seed_decides_the_draws() {
        let draws = |seed| {
            let mut sampler = Sampler::new().seed(seed);
            [(); 20].map(|()| sampler.sample(&[0.0; 50]).unwrap())
        };
        assert_eq!(draws(7), draws(7));
        assert_ne!(draws(7), draws(8));
    }

    #[test]
    fn bad_settings_and_logits_are_refused() {
        for bad in [-1.0, f32::NAN, f32::INFINITY] {
            assert!(Sampler::new().temperature(bad).sample(&[0.0]).is_err());
            assert!(Sampler::new().top_p(bad).sample(&[0.0]).is_err());
        }
        for logits in [&[][..], &[f32::NEG_INFINITY], &[1.0, f32::NAN], &[f32::INFINITY, 1.0]] {
            assert!(Sampler::new().sample(logits).is_err());
        }
    }
}
