//! Images and windows as kernels' parameters. Their tensors span fewer than 2^31 elements, so offsets are `i32`.

use anywarp_core::DType;
use anywarp_ir::{BinaryOp, Expr, Type};

use crate::Tensor;
use crate::conv::window::Axis;
use crate::gpu::words::{per_word, unpack, word_type};
use crate::gpu::{Argument, KernelBuilder, Pointer};

pub const THREADS: usize = 256;
/// The channels that a thread moves at once, where they are contiguous and aligned.
pub const WIDE: usize = 4;

/// Divides numbers below 2^31 with a multiplication.
#[derive(Clone, Copy)]
pub struct Divisor<'b> {
    pub value: Expr<'b>,
    reciprocal: Expr<'b>,
    shift: Expr<'b>,
}

impl<'b> Divisor<'b> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str) -> Divisor<'b> {
        let [value, reciprocal, shift] =
            ["", "_reciprocal", "_shift"].map(|part| kernel.scalar(&format!("{name}{part}"), Type::I32));
        Divisor { value, reciprocal, shift }
    }

    pub fn arguments<'a>(value: usize) -> [Argument<'a>; 3] {
        let shift = value.next_power_of_two().ilog2();
        let reciprocal = (1u64 << (31 + shift)).div_ceil(value as u64);
        [Argument::I32(value), Argument::Bits32(reciprocal as u32), Argument::I32(shift as usize)]
    }

    /// The quotient and the remainder.
    pub fn divide(self, dividend: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
        let quotient = (dividend << 1).binary(BinaryOp::MulHighU, self.reciprocal) >> self.shift;
        (quotient, dividend - quotient * self.value)
    }
}

/// An [`Axis`], and the size of its input.
#[derive(Clone, Copy)]
pub struct Slide<'b> {
    stride: Expr<'b>,
    start: Expr<'b>,
    dilation: Expr<'b>,
    size: Expr<'b>,
    divisor: Option<Divisor<'b>>,
}

impl<'b> Slide<'b> {
    pub fn declare(kernel: &'b KernelBuilder, divides: bool) -> [Slide<'b>; 2] {
        ["down", "across"].map(|axis| {
            let [stride, start, dilation, size] = ["stride", "start", "dilation", "size"]
                .map(|name| kernel.scalar(&format!("{axis}_{name}"), Type::I32));
            let divisor = divides.then(|| Divisor::declare(kernel, &format!("{axis}_divisor")));
            Slide { stride, start, dilation, size, divisor }
        })
    }

    pub fn divides(axes: [Axis; 2]) -> bool {
        axes.iter().any(|axis| axis.divisor > 1)
    }

    pub fn arguments<'a>(axes: [Axis; 2], input: &Tensor) -> Vec<Argument<'a>> {
        let one = |(axis, &size): (Axis, &usize)| {
            let numbers = [axis.stride as u32, axis.start as u32, axis.dilation as u32, size as u32];
            let divisor = Slide::divides(axes).then(|| Divisor::arguments(axis.divisor));
            numbers.map(Argument::Bits32).into_iter().chain(divisor.into_iter().flatten())
        };
        axes.into_iter().zip(&input.shape()[2..]).flat_map(one).collect()
    }

    /// What an output's tap reads, and whether that exists.
    pub fn input(self, output: Expr<'b>, tap: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
        let position = output * self.stride + self.start + tap * self.dilation;
        let Some(divisor) = self.divisor else { return (position, position.ge(0) & position.lt(self.size)) };
        let (input, rest) = divisor.divide(position);
        (input, position.ge(0) & rest.eq(0) & input.lt(self.size))
    }
}

/// A tensor with four axes.
#[derive(Clone, Copy)]
pub struct Image<'b> {
    start: Pointer<'b>,
    strides: [Expr<'b>; 4],
}

impl<'b> Image<'b> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str, dtype: DType) -> Image<'b> {
        let start = kernel.tensor(name, dtype);
        Image {
            start,
            strides: [0, 1, 2, 3].map(|axis| kernel.scalar(&format!("{name}_stride{axis}"), Type::I32)),
        }
    }

    pub fn arguments<'a>(tensor: &'a Tensor, access: fn(&'a Tensor) -> Argument<'a>) -> [Argument<'a>; 5] {
        let stride =
            |axis: usize| Argument::I32(if tensor.shape()[axis] > 1 { tensor.strides()[axis] } else { 0 });
        [access(tensor), stride(0), stride(1), stride(2), stride(3)]
    }

    fn at(self, index: [Expr<'b>; 4]) -> Pointer<'b> {
        let term = |axis: usize| index[axis] * self.strides[axis];
        self.start.at(term(0) + term(1) + term(2) + term(3))
    }

    /// 1 or [`WIDE`] channels, widened. Where they do not exist, those of the first pixel.
    pub fn load_if(
        self,
        exists: Expr<'b>,
        [image, channel, row, column]: [Expr<'b>; 4],
        width: usize,
    ) -> Vec<Expr<'b>> {
        self.load([exists.select(image, 0), channel, exists.select(row, 0), exists.select(column, 0)], width)
    }

    pub fn load(self, index: [Expr<'b>; 4], width: usize) -> Vec<Expr<'b>> {
        let (address, element) = (self.at(index), self.start.element);
        let each = per_word(element);
        if each == 1 {
            return address.load_many(width);
        } else if width == 1 {
            return vec![address.load().cast(Type::F32)];
        }
        let words = address.cast(word_type(element)).load_many(width / each);
        (0..width).map(|lane| unpack(element, words[lane / each], lane % each)).collect()
    }

    pub fn store(self, index: [Expr<'b>; 4], values: &[Expr<'b>]) {
        self.at(index).store_run(values);
    }
}

/// Gives each thread some channels of one place in four axes, so that neighbours are close in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Walk {
    pub is_channels_last: bool,
    /// The channels of each thread: 1, or if they are last it can be [`WIDE`].
    pub width: usize,
}

impl Walk {
    /// In the order of the first image.
    pub fn over(images: &[&Tensor]) -> Walk {
        let is_wide = |image: &&Tensor| {
            image.strides()[1] == 1
                && image.shape()[1].is_multiple_of(WIDE)
                && image.row_alignment(1) >= WIDE * image.dtype().size()
        };
        let (shape, strides) = (images[0].shape(), images[0].strides());
        // An image that repeats along its rows has a stride of 0 there, and can still be wide.
        let is_channels_last = shape[1] > 1 && (shape[3] == 1 || strides[1] == 1 || strides[1] < strides[3]);
        Walk { is_channels_last, width: if images.iter().all(is_wide) { WIDE } else { 1 } }
    }

    /// The axes after the batch, from the fastest.
    fn order(self) -> [usize; 3] {
        if self.is_channels_last { [1, 3, 2] } else { [3, 2, 1] }
    }

    /// The grid, and the arguments.
    pub fn cover<'a>(self, mut shape: [usize; 4]) -> ([usize; 3], Vec<Argument<'a>>) {
        shape[1] /= self.width;
        let count: usize = shape.iter().product();
        let divisors = self.order().into_iter().flat_map(|axis| Divisor::arguments(shape[axis]));
        ([count.div_ceil(THREADS), 1, 1], divisors.chain([Argument::I32(count)]).collect())
    }

    /// Declares its parameters, which come last, and runs `body` in the threads that have a place.
    pub fn each<'b>(self, kernel: &'b KernelBuilder, body: impl FnOnce([Expr<'b>; 4])) {
        let sizes = self.order().map(|axis| Divisor::declare(kernel, &format!("size{axis}")));
        let (count, thread) =
            (kernel.scalar("count", Type::I32), kernel.block_index()[0] * THREADS as i64 + kernel.thread());
        kernel.if_(thread.lt(count), || {
            let mut index = [thread; 4];
            for (axis, size) in self.order().into_iter().zip(sizes) {
                (index[0], index[axis]) = size.divide(index[0]);
            }
            index[1] = index[1] * self.width as i64;
            body(index);
        });
    }
}

/// A dense image with the channels varying fastest, and any contents.
pub fn channels_last(
    dtype: DType,
    [batch, channels, height, width]: [usize; 4],
    like: &Tensor,
) -> anywarp_core::Result<Tensor> {
    Tensor::uninitialized(dtype, &[batch, height, width, channels], like.device())?
        .transpose(1, 3)?
        .transpose(2, 3)
}
