//! Max pooling of images.

mod cpu;
mod gpu;

use anywarp_core::{Error, Result, Stream, TensorProblem};

use crate::check::{Check, FLOATS, Named};
use crate::conv::four_axes;
use crate::conv::window::Window;
use crate::{Path, Tensor};

const NAME: &str = "max_pool2d";

/// PyTorch's `max_pool2d`, and its gradient.
///
/// Tensors are `[batch, channels, height, width]` with any strides, and are all f32, all f16 or all bf16.
/// Settings are `[vertical, horizontal]`. A window that holds a NaN gives NaN. Its gradient goes to its last
/// NaN, or else to the first of its largest values. An output must share no memory with an input.
///
/// ```
/// use anywarp_core::{Device, Storage, Stream};
/// use anywarp_ops::{MaxPool2d, Tensor};
///
/// let x = Storage::from_slice(&[1f32, 5., 2., 0., 3., 4., 7., 6.], Device::CPU)?;
/// let y = Storage::<f32>::zeros(2, Device::CPU)?;
/// let (stream, x) = (Stream::new(Device::CPU)?, Tensor::new(&x, &[1, 1, 2, 4])?);
/// MaxPool2d::new([2, 2]).forward(&stream, &x, &Tensor::new(&y, &[1, 1, 1, 2])?)?;
/// assert_eq!(y.to_vec()?, [5., 7.]);
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MaxPool2d {
    taps: [usize; 2],
    window: Window,
}

impl MaxPool2d {
    /// With a window of this size, a stride of the same, no padding and a dilation of 1.
    pub fn new(window: [usize; 2]) -> MaxPool2d {
        MaxPool2d { taps: window, window: Window { stride: window, padding: [0; 2], dilation: [1; 2] } }
    }

    /// The pixels from one place of the window to the next.
    pub fn stride(self, stride: [usize; 2]) -> MaxPool2d {
        MaxPool2d { window: Window { stride, ..self.window }, ..self }
    }

    /// The negative infinities on each side of `x`: half of the window at most.
    pub fn padding(self, padding: [usize; 2]) -> MaxPool2d {
        MaxPool2d { window: Window { padding, ..self.window }, ..self }
    }

    /// The pixels from one of the window's taps to the next.
    pub fn dilation(self, dilation: [usize; 2]) -> MaxPool2d {
        MaxPool2d { window: Window { dilation, ..self.window }, ..self }
    }

    /// The shape of `y`, from that of `x`.
    pub fn output_shape(&self, x: &[usize]) -> Result<[usize; 4]> {
        let ([batch, channels, height, width], MaxPool2d { taps, window }) = (four_axes(NAME, "x", x)?, self);
        let [down, across] = window.places(NAME, [height, width], *taps)?;
        if (0..2).any(|axis| window.padding[axis] > taps[axis] / 2)
            || taps[0].saturating_mul(taps[1]) >= 1 << 24
        {
            return Err(Error::InvalidArgument(format!(
                "{NAME}: the window must have fewer than 2^24 taps and be at least twice the padding {:?}, but is {taps:?}",
                window.padding
            )));
        } else if height == 0 || width == 0 {
            let reason = format!("must have rows and columns, but has the shape {x:?}");
            return Err(Error::invalid_tensor(NAME, "x", TensorProblem::Shape, reason));
        }
        Ok([batch, channels, down, across])
    }

    /// Queues the pooling.
    pub fn forward(&self, stream: &Stream, x: &Tensor, y: &Tensor) -> Result<Path> {
        self.check(stream, x, ("y", y))?.output(("y", y), &[("x", x)])?;
        match (y.is_empty(), crate::cpu::serves(stream)) {
            (true, _) => Ok(Path::EMPTY),
            (_, true) => cpu::forward(stream, self, x, y),
            (_, false) => gpu::forward(stream, self, x, y),
        }
    }

    /// Queues the gradient of `x`, from that of `y`. It finds the maxima again, so needs no saved indices.
    pub fn backward(&self, stream: &Stream, x: &Tensor, dy: &Tensor, dx: &Tensor) -> Result<Path> {
        let check = self.check(stream, x, ("dy", dy))?;
        check.exactly(("dx", dx), &[x.dtype()], x.shape())?;
        check.output(("dx", dx), &[("x", x), ("dy", dy)])?;
        match (dx.is_empty(), crate::cpu::serves(stream)) {
            (true, _) => Ok(Path::EMPTY),
            (_, true) => cpu::backward(stream, self, [x, dy, dx]),
            (_, false) => check.small(("dx", dx)).and_then(|()| gpu::backward(stream, self, [x, dy, dx])),
        }
    }

    fn check(&self, stream: &Stream, x: &Tensor, y: Named<'_>) -> Result<Check> {
        let check = Check::new(NAME, stream);
        check.typed(("x", x), FLOATS)?;
        check.exactly(y, &[x.dtype()], &self.output_shape(x.shape())?)?;
        if !crate::cpu::serves(stream) {
            check.small(("x", x))?;
            check.small(y)?;
        }
        Ok(check)
    }
}
