//! Convolution of images.

pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod pass;
mod problem;
pub(crate) mod window;

use anywarp_core::{DType, Error, Result, Stream, TensorProblem};

use self::problem::{Direction, Problem};
use self::window::Window;
use crate::check::{Check, FLOATS, Named};
use crate::{Path, Provider, Reduction, Tensor};

const NAME: &str = "conv2d";

/// PyTorch's `conv2d`, and its gradients.
///
/// `x` is `[batch, channels, height, width]`, `weight` is `[filters, channels / groups, rows, columns]`, and
/// `y` is `[batch, filters, ..]`, as [`Conv2d::output_shape`] gives it. Any strides work, and both contiguous
/// and channels-last memory are fast. Settings are `[vertical, horizontal]`.
///
/// The tensors are all f32, all f16 or all bf16, but that the bias and the parameters' gradients can always
/// be f32. Sums are f32. An output must share no memory with an input.
///
/// ```
/// use anywarp_core::{Device, Storage, Stream};
/// use anywarp_ops::{Conv2d, Tensor};
///
/// let stream = Stream::new(Device::CPU)?;
/// let x = Tensor::new(&Storage::from_slice(&[1f32, 2., 3., 4.], Device::CPU)?, &[1, 1, 2, 2])?;
/// let weight = Tensor::new(&Storage::from_slice(&[1f32, 10.], Device::CPU)?, &[1, 1, 1, 2])?;
/// let conv = Conv2d::new().padding([0, 1]);
/// let shape = conv.output_shape(x.shape(), weight.shape())?;
/// let y = Storage::<f32>::zeros(shape.iter().product(), Device::CPU)?;
/// conv.forward(&stream, &x, &weight, None, &Tensor::new(&y, &shape)?)?;
/// assert_eq!(y.to_vec()?, [10., 21., 2., 30., 43., 4.]);
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv2d {
    window: Window,
    groups: usize,
    provider: Provider,
    tiling: Option<usize>,
}

impl Default for Conv2d {
    fn default() -> Conv2d {
        Conv2d::new()
    }
}

impl Conv2d {
    /// With a stride and a dilation of 1, no padding, and one group.
    pub fn new() -> Conv2d {
        Conv2d {
            window: Window { stride: [1; 2], padding: [0; 2], dilation: [1; 2] },
            groups: 1,
            provider: Provider::Automatic,
            tiling: None,
        }
    }

    /// The pixels from one place of the window to the next.
    pub fn stride(self, stride: [usize; 2]) -> Conv2d {
        Conv2d { window: Window { stride, ..self.window }, ..self }
    }

    /// The zeros on each side of `x`.
    pub fn padding(self, padding: [usize; 2]) -> Conv2d {
        Conv2d { window: Window { padding, ..self.window }, ..self }
    }

    /// The pixels from one of the window's taps to the next.
    pub fn dilation(self, dilation: [usize; 2]) -> Conv2d {
        Conv2d { window: Window { dilation, ..self.window }, ..self }
    }

    /// Cuts the channels and the filters into groups, each of which is a convolution of its own. With a
    /// group for each channel, it is depthwise.
    pub fn groups(self, groups: usize) -> Conv2d {
        Conv2d { groups, ..self }
    }

    /// Chooses whose code convolves. The bias's gradient is always ours.
    pub fn provider(self, provider: Provider) -> Conv2d {
        Conv2d { provider, ..self }
    }

    /// For tests and benchmarks: a GPU uses this one of its tilings, counted round, and tunes nothing.
    #[doc(hidden)]
    pub fn tiling(self, index: usize) -> Conv2d {
        Conv2d { tiling: Some(index), ..self }
    }

    /// The shape of `y`, from those of `x` and `weight`.
    pub fn output_shape(&self, x: &[usize], weight: &[usize]) -> Result<[usize; 4]> {
        let ([batch, channels, height, width], groups) = (four_axes(NAME, "x", x)?, self.groups);
        let [filters, depth, rows, columns] = four_axes(NAME, "weight", weight)?;
        if groups == 0 {
            return Err(Error::InvalidArgument(format!("{NAME}: there must be a group or more")));
        } else if depth.checked_mul(groups) != Some(channels)
            || filters % groups != 0
            || rows.min(columns) == 0
        {
            let reason = format!(
                "must be [filters, {channels} / {groups}, rows, columns], with as many filters in each of \
                 {groups} groups and a window that is not empty, but is {weight:?}"
            );
            return Err(Error::invalid_tensor(NAME, "weight", TensorProblem::Shape, reason));
        }
        let [down, across] = self.window.places(NAME, [height, width], [rows, columns])?;
        Ok([batch, filters, down, across])
    }

    /// Queues the convolution. The bias is `[filters]`.
    pub fn forward(
        &self,
        stream: &Stream,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        y: &Tensor,
    ) -> Result<Path> {
        self.checked(stream, Direction::Forward, [("x", x), ("weight", weight), ("y", y)], bias)?.run(stream)
    }

    /// Queues the gradient of `x`, from that of `y`. This is also a transposed convolution of `dy`.
    pub fn backward_input(&self, stream: &Stream, weight: &Tensor, dy: &Tensor, dx: &Tensor) -> Result<Path> {
        self.checked(stream, Direction::Input, [("dx", dx), ("weight", weight), ("dy", dy)], None)?
            .run(stream)
    }

    /// Queues the gradient of the weight, from that of `y`.
    pub fn backward_weight(
        &self,
        stream: &Stream,
        x: &Tensor,
        dy: &Tensor,
        dweight: &Tensor,
    ) -> Result<Path> {
        self.checked(stream, Direction::Weight, [("x", x), ("dweight", dweight), ("dy", dy)], None)?
            .run(stream)
    }

    /// Queues the gradient of the bias, from that of `y`.
    pub fn backward_bias(&self, stream: &Stream, dy: &Tensor, dbias: &Tensor) -> Result<Path> {
        let check = Check::new(NAME, stream);
        check.typed(("dy", dy), FLOATS)?;
        let [_, filters, _, _] = check.axes(("dy", dy))?;
        check.exactly(("dbias", dbias), &[dy.dtype(), DType::F32], &[filters])?;
        check.output(("dbias", dbias), &[("dy", dy)])?;
        Reduction::Sum.run(stream, dy, &per_channel(dbias))
    }

    fn checked<'a>(
        &self,
        stream: &Stream,
        direction: Direction,
        [x, weight, y]: [Named<'a>; 3],
        bias: Option<&'a Tensor>,
    ) -> Result<Problem<'a>> {
        let check = Check::new(NAME, stream);
        check.typed(x, FLOATS)?;
        let either = [x.1.dtype(), DType::F32];
        let (own, own_or_wide) = (&either[..1], &either[usize::from(either[0] == DType::F32)..]);
        check.typed(weight, if direction == Direction::Weight { own_or_wide } else { own })?;
        let shape = self.output_shape(&check.axes::<4>(x)?, &check.axes::<4>(weight)?)?;
        check.exactly(y, own, &shape)?;
        if let Some(bias) = bias {
            check.exactly(("bias", bias), own_or_wide, &shape[1..2])?;
            check.output(y, &[("bias", bias)])?;
        }
        match direction {
            Direction::Forward => check.output(y, &[x, weight]),
            Direction::Input => check.output(x, &[weight, y]),
            Direction::Weight => check.output(weight, &[x, y]),
        }?;
        if !crate::cpu::serves(stream) {
            [x, weight, y]
                .into_iter()
                .chain(bias.map(|bias| ("bias", bias)))
                .try_for_each(|it| check.small(it))?;
        }
        let Conv2d { window, groups, provider, tiling } = *self;
        Ok(Problem { direction, x: x.1, weight: weight.1, y: y.1, bias, window, groups, provider, tiling })
    }
}

pub(crate) fn four_axes(operation: &'static str, name: &'static str, shape: &[usize]) -> Result<[usize; 4]> {
    shape.try_into().map_err(|_| {
        let reason = format!("must have 4 axes, but has the shape {shape:?}");
        Error::invalid_tensor(operation, name, TensorProblem::Shape, reason)
    })
}

/// A vector as `[1, channels, 1, 1]`.
fn per_channel(vector: &Tensor) -> Tensor {
    vector.view(&[1, vector.len(), 1, 1], &[0, vector.strides()[0], 0, 0])
}
