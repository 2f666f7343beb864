//! How well a model predicts a text.

use crate::{Context, Error, Model, Result};

/// The perplexity of `tokens`, by the method of llama.cpp's `llama-perplexity`.
///
/// They are cut into whole chunks of `chunk` tokens, whose first is replaced by `first` if there is one.
/// Each chunk starts an empty context, and only the predictions made in its second half count.
pub fn perplexity(model: &Model, tokens: &[u32], chunk: usize, first: Option<u32>) -> Result<f64> {
    if chunk < 3 {
        return Err(Error::Invalid(format!("a chunk must have at least 3 tokens, but has {chunk}")));
    } else if chunk > model.config().context {
        return Err(Error::PastContext { tokens: chunk, context: model.config().context });
    } else if tokens.len() < chunk {
        return Err(Error::Invalid(format!(
            "the text has {} tokens, which fill no chunk of {chunk}",
            tokens.len()
        )));
    }
    let (mut context, mut total, mut count) = (Context::new(model)?, 0.0, 0.0);
    for tokens in tokens.chunks_exact(chunk) {
        context.truncate(0);
        context.feed(&[&[first.unwrap_or(tokens[0])], &tokens[1..chunk / 2]].concat())?;
        let mut targets = tokens[chunk / 2 + 1..].iter();
        context.feed_each(&tokens[chunk / 2..], |logits| {
            // An id past the vocabulary has been refused by now.
            if let Some(&target) = targets.next() {
                total += loss(logits, target);
                count += 1.0;
            }
        })?;
        if f64::is_nan(total) {
            return Err(Error::logits_not_finite());
        }
    }
    Ok(f64::exp(total / count))
}

fn loss(logits: &[f32], target: u32) -> f64 {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total: f64 = logits.iter().map(|logit| f64::from((logit - highest).exp())).sum();
    total.ln() - f64::from(logits[target as usize] - highest)
}
