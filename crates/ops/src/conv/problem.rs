//! A convolution that has passed its checks, and the choice of who runs it.

use anywarp_core::{Result, Stream};

use super::pass::{Pass, sizes};
use super::window::Window;
use super::{cpu, gpu, per_channel};
pub use crate::vendor::Direction;
use crate::vendor::{self, Convolution};
use crate::{Path, Provider, Tensor};

/// Going backward, `y` and the tensor that is written are gradients. Strides are arbitrary.
pub struct Problem<'a> {
    pub direction: Direction,
    pub x: &'a Tensor,
    pub weight: &'a Tensor,
    pub y: &'a Tensor,
    /// Only going forward.
    pub bias: Option<&'a Tensor>,
    pub window: Window,
    pub groups: usize,
    pub provider: Provider,
    pub tiling: Option<usize>,
}

impl Problem<'_> {
    pub fn run(&self, stream: &Stream) -> Result<Path> {
        let Problem { direction, x, weight, y, .. } = *self;
        let written = match direction {
            Direction::Forward => y,
            Direction::Input => x,
            Direction::Weight => weight,
        };
        if written.is_empty() {
            return Ok(Path::EMPTY);
        } else if x.is_empty() || y.is_empty() {
            return match self.bias {
                Some(bias) => crate::copy(stream, &per_channel(bias).broadcast(y.shape())?, y),
                None => crate::fill(stream, 0.0, written),
            };
        }
        // From here on, no tensor is empty.
        let window = [self.window.padding, self.window.stride, self.window.dilation];
        let whole =
            Convolution { direction, tensors: [x, weight, y], bias: self.bias, window, groups: self.groups };
        if let Some(path) = vendor::convolve(stream, &whole, self.provider)? {
            return Ok(path);
        }
        match (direction, crate::cpu::serves(stream)) {
            (Direction::Weight, true) => cpu::weight_gradient(stream, &self.pass()),
            (Direction::Weight, false) => gpu::weight_gradient(stream, &self.pass(), self.tiling),
            (_, true) => cpu::run(stream, &self.pass()),
            (_, false) => gpu::run(stream, &self.pass(), self.tiling),
        }
    }

    fn pass(&self) -> Pass {
        let ([filters, depth, rows, columns], strides) = (sizes(self.weight), self.weight.strides());
        let filters = filters / self.groups;
        let weight = self.weight.view(
            &[self.groups, filters, depth, rows, columns],
            &[filters * strides[0], strides[0], strides[1], strides[2], strides[3]],
        );
        let (x, y, bias) = (self.x.clone(), self.y.clone(), self.bias.cloned());
        if self.direction != Direction::Input {
            return Pass { input: x, weight, output: y, bias, axes: self.window.forward() };
        }
        let swapped = |axes: &[usize]| [axes[0], axes[2], axes[1], axes[3], axes[4]];
        let weight = weight.view(&swapped(weight.shape()), &swapped(weight.strides()));
        Pass { input: y, weight, output: x, bias, axes: self.window.backward() }
    }
}
