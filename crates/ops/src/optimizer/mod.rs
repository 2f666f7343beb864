//! Steps that update f32 weights from their gradients.

mod adamw;
mod sgd;

use anywarp_core::{DType, Result};

pub use self::adamw::AdamW;
pub use self::sgd::Sgd;
use crate::Tensor;
use crate::check::{Check, FLOATS, Named};

/// Unlike other inputs, a gradient does not broadcast.
fn check_tensors(
    check: Check,
    gradient: &Tensor,
    weights: &Tensor,
    state: &[Option<Named<'_>>],
) -> Result<()> {
    check.typed(("weights", weights), &[DType::F32])?;
    check.exactly(("gradient", gradient), FLOATS, weights.shape())?;
    state.iter().flatten().try_for_each(|&named| check.typed(named, &[DType::F32]))
}

fn check_not_negative(check: Check, settings: &[(&str, f64)]) -> Result<()> {
    settings.iter().try_for_each(|&(name, value)| {
        check.setting(value >= 0.0 && (value as f32).is_finite(), || {
            format!("the {name} must be finite and not negative, but is {value}")
        })
    })
}
