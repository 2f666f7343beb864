//! Turns sums into outputs: SwiGLU or the bias, the residual, and rounding.

use std::ops::Range;

use super::{Sums, TILE_ROWS};
use crate::Tensor;
use crate::cpu::Line;
use crate::cpu::cache::{LINE_BYTES, prefetch};
use crate::cpu::simd::Floats;
use crate::quant::linear::Product;

/// Where one product's results go. It holds no reference, so a thread finds it all in one cache miss.
#[derive(Clone, Copy)]
pub struct Output {
    /// Of the first token.
    y: Line,
    token_stride: usize,
    bias: Option<Line>,
    is_gated: bool,
    accumulates: bool,
}

impl Output {
    pub fn new(product: &Product, y: &Tensor, first_token: usize, accumulates: bool) -> Output {
        Output {
            y: Line::along(y, 1).offset(first_token * y.strides()[0]),
            token_stride: y.strides()[0],
            bias: product.bias.as_ref().map(|bias| Line::along(bias, 0)),
            is_gated: product.up.is_some(),
            accumulates,
        }
    }

    #[inline(always)]
    fn line(&self, token: usize, row: usize) -> Line {
        self.y.offset(token * self.token_stride).from(row)
    }

    /// Asks for a tile's outputs, which lie too far apart for the processor to guess.
    pub fn prefetch(&self, tokens: Range<usize>, row: usize) {
        for y in tokens.filter_map(|token| self.line(token, row).as_f32()) {
            prefetch::<1>(y.cast());
            prefetch::<1>(y.cast::<u8>().wrapping_add(LINE_BYTES));
        }
    }
}

/// Writes some tokens' outputs for up to a tile of rows.
///
/// # Safety
/// The processor has `V`, and only this thread has those outputs. The sums with the first matrix, and any with
/// the second, are there for each token and for a whole tile of rows.
pub unsafe fn finish<V: Floats>(
    output: &Output,
    tokens: Range<usize>,
    rows: Range<usize>,
    sums: [*const Sums; 2],
) {
    // SAFETY: as the caller says.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (mut bias, mut buffer, count) = ([0.0; TILE_ROWS], [0.0; TILE_ROWS], rows.len());
                if let Some(line) = output.bias {
                    line.from(rows.start).read(&mut bias[..count]);
                }
                for (index, token) in tokens.enumerate() {
                    let line = output.line(token, rows.start);
                    let direct = line.as_f32().filter(|_| count.is_multiple_of(V::LANES));
                    if direct.is_none() && output.accumulates {
                        line.read(&mut buffer[..count]);
                    }
                    let y = direct.unwrap_or(buffer.as_mut_ptr());
                    for at in (0..count).step_by(V::LANES) {
                        let mut value = V::load(sums[0].add(index).cast::<f32>().add(at));
                        value = if output.is_gated {
                            let up = V::load(sums[1].add(index).cast::<f32>().add(at));
                            value.div(V::zero().sub(value).exp().add(V::splat(1.0))).mul(up)
                        } else {
                            value.add(V::load(bias.as_ptr().add(at)))
                        };
                        if output.accumulates { value.add(V::load(y.add(at))) } else { value }
                            .store(y.add(at));
                    }
                    if direct.is_none() {
                        line.write(&buffer[..count]);
                    }
                }
            },
        );
    }
}
