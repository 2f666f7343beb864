//! How a window slides over an image, for convolution and pooling alike.

use std::ops::Range;

use anywarp_core::{Error, Result, TensorProblem};

/// No setting, and no padded height or width, is larger, so that positions fit `i32`.
const LARGEST: usize = 1 << 29;

/// Each setting is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Window {
    /// The places that a window with these taps takes in an image of this size.
    pub fn places(&self, operation: &'static str, image: [usize; 2], taps: [usize; 2]) -> Result<[usize; 2]> {
        let Window { stride, padding, dilation } = *self;
        for (name, values, least) in
            [("window", taps, 1), ("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1)]
        {
            if !values.iter().all(|value| (least..=LARGEST).contains(value)) {
                let reason =
                    format!("{operation}: the {name} must be from {least} to 2^29, but is {values:?}");
                return Err(Error::InvalidArgument(reason));
            }
        }
        let padded = [0, 1].map(|axis| image[axis].saturating_add(2 * padding[axis]));
        let extent = [0, 1].map(|axis| (taps[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1));
        let refuse = |problem, limit: String| {
            let reason = format!("is {padded:?} with its padding, but must be {limit}");
            Err(Error::invalid_tensor(operation, "x", problem, reason))
        };
        if padded[0].max(padded[1]) > LARGEST {
            return refuse(TensorProblem::TooLarge, "2^29 high and wide at most".to_owned());
        } else if padded[0] < extent[0] || padded[1] < extent[1] {
            return refuse(TensorProblem::Shape, format!("as large as the window, which covers {extent:?}"));
        }
        Ok([0, 1].map(|axis| (padded[axis] - extent[axis]) / stride[axis] + 1))
    }

    /// From a place of the window to the pixels that it covers.
    pub fn forward(&self) -> [Axis; 2] {
        [0, 1].map(|axis| Axis {
            stride: self.stride[axis],
            start: -(self.padding[axis] as isize),
            dilation: self.dilation[axis] as isize,
            divisor: 1,
        })
    }

    /// From a pixel to the places that cover it.
    pub fn backward(&self) -> [Axis; 2] {
        (self.forward()).map(|axis| Axis {
            stride: 1,
            start: -axis.start,
            dilation: -axis.dilation,
            divisor: axis.stride,
        })
    }
}

/// An output's tap reads the input at `(output * stride + start + tap * dilation) / divisor`, if that is a
/// whole number within the input. The stride or the divisor is 1.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub stride: usize,
    pub start: isize,
    pub dilation: isize,
    pub divisor: usize,
}

impl Axis {
    /// Before the division.
    #[inline(always)]
    pub fn position(self, output: usize, tap: usize) -> isize {
        (output * self.stride) as isize + self.start + tap as isize * self.dilation
    }

    #[inline(always)]
    pub fn input(self, output: usize, tap: usize, size: usize) -> Option<usize> {
        let position = usize::try_from(self.position(output, tap)).ok()?;
        match self.divisor {
            1 => Some(position),
            divisor => position.is_multiple_of(divisor).then_some(position / divisor),
        }
        .filter(|&input| input < size)
    }

    /// The inputs from the first to the last that these outputs, of which there are some, may read.
    pub fn reach(self, outputs: Range<usize>, taps: usize, size: usize) -> Range<usize> {
        let [near, far] = if self.dilation < 0 { [taps - 1, 0] } else { [0, taps - 1] };
        let inside = |position: isize| (position.max(0) as usize).div_ceil(self.divisor).min(size);
        inside(self.position(outputs.start, near))..inside(self.position(outputs.end - 1, far) + 1)
    }
}
