//! The patches of a convolution on Hopper, whose copy engine gathers one tap of many windows at once.

use anywarp_ir::hopper::{Plain, Windows};
use anywarp_ir::{Expr, Type};

use super::image::Divisor;
use crate::Tensor;
use crate::conv::pass::{Pass, sizes};
use crate::gemm::gpu::hopper::{Feed, Loader, Piece, Source};
use crate::gpu::{Argument, KernelBuilder};
use crate::hopper::{Map, Mapped, ROW_BYTES};

pub struct Patches {
    /// `[batch, height, width, channels]`
    image: Tensor,
    windows: Windows,
    arguments: Vec<Argument<'static>>,
    /// Whether a line is a pixel. For the weight's gradient, a place is.
    along_k: bool,
}

impl Patches {
    /// `input` is the pass's, channels last. `None` where the copy engine cannot walk its windows, or a box would
    /// span two taps.
    pub fn new(pass: &Pass, input: &Tensor, along_k: bool) -> Option<Patches> {
        let image = input.transpose(1, 2).ok()?.transpose(2, 3).ok()?;
        let ([batch, _, height, width], [groups]) = (sizes(&pass.output), sizes(&pass.weight));
        let (depth, per_step) = (input.shape()[1] / groups, ROW_BYTES / input.dtype().size());
        let mut windows = Windows { first: [0; 2], last: [0; 2], steps: [1; 2] };
        let divisors = [height, width, pass.taps()[1], depth / per_step];
        let boxes = pass.taps()[0] * pass.taps()[1] * (depth / per_step);
        let mut numbers =
            vec![(batch * height * width - 1) as u32, boxes.saturating_sub(1) as u32, depth as u32];
        // The engine counts x first.
        for (along, axis) in [1, 0].into_iter().enumerate() {
            let (slide, outputs) = (pass.axes[axis], pass.output.shape()[2 + axis]);
            // Going back to the input, taps run backwards, and a window's corner is at the last.
            let reach = (pass.taps()[axis] as isize - 1) * slide.dilation;
            let first = slide.start + reach.min(0);
            let last = first + ((outputs - 1) * slide.stride + 1) as isize - input.shape()[2 + axis] as isize;
            if slide.stride > 8 || reach.abs() > 255 {
                return None;
            }
            windows.first[along] = i8::try_from(first).ok()?.into();
            windows.last[along] = i8::try_from(last).ok()?.into();
            windows.steps[along] = slide.stride as u32;
            numbers.extend([first, slide.stride as isize, -reach.min(0), slide.dilation].map(|it| it as u32));
        }
        (depth.is_multiple_of(per_step) && Mapped::fits(&image)).then(|| {
            let arguments = divisors.into_iter().flat_map(Divisor::arguments);
            Patches {
                image,
                windows,
                along_k,
                arguments: arguments.chain(numbers.into_iter().map(Argument::Bits32)).collect(),
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OfWindows {
    /// In a box.
    channels: usize,
    lines: usize,
    along_k: bool,
}

impl Source for Patches {
    type Feed = OfWindows;

    fn prepare(&self, lines: usize) -> (OfWindows, Mapped, Vec<Argument<'static>>) {
        let (channels, along_k) = (ROW_BYTES / self.image.dtype().size(), self.along_k);
        let mut mapped = Mapped::new(&self.image, if along_k { lines } else { channels });
        mapped.map.windows = Some(self.windows);
        (OfWindows { channels, lines, along_k }, mapped, self.arguments.clone())
    }
}

impl Feed for OfWindows {
    fn along_k(self) -> bool {
        self.along_k
    }

    fn declare<'b>(self, kernel: &'b KernelBuilder, _: &str, map: Map<'b>) -> Loader<'b> {
        let [height, width, columns, boxes] =
            ["height", "width", "columns", "tap_boxes"].map(|name| Divisor::declare(kernel, name));
        let [last_pixel, last_box, depth] =
            ["last_pixel", "last_box", "depth"].map(|name| kernel.scalar(name, Type::I32));
        let slides = ["x", "y"].map(|axis| {
            ["first", "stride", "first_tap", "dilation"]
                .map(|name| kernel.scalar(&format!("{axis}_{name}"), Type::I32))
        });
        // A block's lines can be past the last.
        let load = move |Piece { slot, to, matrix, .. }: Piece<'b>, pixel: Expr<'b>, number: Expr<'b>| {
            let (line, x) = width.divide(pixel.min(last_pixel));
            let ((image, y), (tap, part)) = (height.divide(line), boxes.divide(number.min(last_box)));
            let (tap_y, tap_x) = columns.divide(tap);
            let [(x, dx), (y, dy)] = [(0, x, tap_x), (1, y, tap_y)].map(|(axis, output, tap)| {
                let [first, stride, first_tap, dilation] = slides[axis];
                (first + output * stride, (first_tap + tap * dilation).cast(Type::I16))
            });
            let channel = matrix * depth + part * self.channels as i64;
            map.load(Plain::LoadWindows, (slot, to), &[channel, x, y, image, dx, dy]);
        };
        Box::new(move |piece @ Piece { to, first_line, step, .. }| {
            if self.along_k {
                return load(piece, first_line, step);
            }
            for line in (0..self.lines).step_by(self.channels) {
                let number = (first_line + line as i64) >> i64::from(self.channels.ilog2());
                load(Piece { to: to.plus(line * ROW_BYTES), ..piece }, step * self.channels as i64, number);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use anywarp_core::DType::{self, BF16, F16, F32};

    use crate::Conv2d;
    use crate::gemm::gpu::tiling::Tiling;
    use crate::gpu::features;
    use crate::hopper::testing::Bench;
    use crate::vendor::Direction::{self, Forward, Input, Weight};

    const CHANNELS_LAST: &[usize] = &[0, 2, 3, 1];

    /// `index` counts Hopper's tilings.
    fn check(dtype: DType, index: usize, conv: Conv2d, [x, weight]: [[usize; 4]; 2], direction: Direction) {
        let (mut bench, y) = (Bench::new(), conv.output_shape(&x, &weight).unwrap());
        let what = format!("{conv:?} of {x:?} and {weight:?}, with tiling {index}");
        let conv = conv.tiling(Tiling::all(&features(bench.device()).unwrap(), dtype, true).len() + index);
        let bias = bench.tensor(dtype, (&weight[..1], &[0], 0), 1.0);
        let [x, weight, y] = [(x, Input), (weight, Weight), (y, Forward)].map(|(shape, writer)| {
            bench.tensor(dtype, (&shape, CHANNELS_LAST, 0), f64::from(u8::from(writer != direction)))
        });
        bench.run(&what, |stream, side| {
            let [x, weight, y, bias] = [&x, &weight, &y, &bias].map(|twins| &twins.tensors[side]);
            match direction {
                Forward => conv.forward(stream, x, weight, Some(bias), y),
                Input => conv.backward_input(stream, weight, y, x),
                Weight => conv.backward_weight(stream, x, y, weight),
            }
        });
        [x, weight, y].iter().for_each(|twins| twins.assert_agree(&what));
    }

    #[test]
    fn windows_cross_rows_and_images() {
        let padded = || Conv2d::new().padding([1, 1]);
        check(F16, 2, padded(), [[3, 128, 9, 11], [72, 128, 3, 3]], Forward);
        check(BF16, 3, padded().stride([2, 3]), [[5, 64, 14, 12], [136, 64, 3, 2]], Forward);
        check(
            F16,
            6,
            padded().padding([3, 0]).dilation([2, 3]).groups(2),
            [[2, 128, 7, 13], [32, 64, 2, 3]],
            Forward,
        );
        check(F32, 1, padded(), [[1, 32, 5, 6], [12, 32, 3, 3]], Forward);
    }

    #[test]
    fn the_inputs_gradient_has_its_taps_reversed() {
        check(
            F16,
            4,
            Conv2d::new().padding([1, 0]).dilation([1, 2]),
            [[2, 24, 9, 10], [64, 24, 3, 2]],
            Input,
        );
        check(F16, 6, Conv2d::new().padding([1, 1]).stride([2, 2]), [[2, 16, 9, 8], [64, 16, 3, 3]], Input);
    }

    #[test]
    fn the_weights_gradient_sums_over_pixels() {
        let padded = || Conv2d::new().padding([1, 1]);
        check(F16, 2, padded(), [[3, 128, 9, 11], [72, 128, 3, 3]], Weight);
        check(BF16, 4, padded().stride([2, 3]).groups(2), [[5, 128, 14, 12], [48, 64, 3, 2]], Weight);
        check(F16, 6, Conv2d::new().dilation([2, 3]), [[2, 64, 29, 30], [8, 64, 1, 2]], Weight);
        check(F32, 1, padded(), [[1, 32, 5, 6], [12, 32, 3, 1]], Weight);
    }
}
