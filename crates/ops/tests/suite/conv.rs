//! Convolution in each direction, against plain sums.

use anywarp_core::DType::{self, BF16, F16, F32};
use anywarp_core::{Device, Error, TensorProblem};
use anywarp_ops::{Conv2d, Path};

use crate::harness::Layout::{self, ChannelsLast, Dense, Offset, Padded, Transposed};
use crate::harness::{Case, FLOATS, on_each_device};

pub const LAYOUTS: [Layout; 5] = [Dense, ChannelsLast, Offset, Padded, Transposed];

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub x: [usize; 4],
    pub filters: usize,
    pub groups: usize,
    pub taps: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Layer {
    pub fn new(x: [usize; 4], filters: usize, window: usize, stride: usize) -> Layer {
        Layer {
            x,
            filters,
            groups: 1,
            taps: [window; 2],
            stride: [stride; 2],
            padding: [window / 2; 2],
            dilation: [1; 2],
        }
    }

    fn conv(self) -> Conv2d {
        Conv2d::new().stride(self.stride).padding(self.padding).dilation(self.dilation).groups(self.groups)
    }

    fn weight(self) -> [usize; 4] {
        [self.filters, self.x[1] / self.groups, self.taps[0], self.taps[1]]
    }

    pub fn y(self) -> [usize; 4] {
        let room = |axis: usize| {
            self.x[2 + axis] + 2 * self.padding[axis] - self.dilation[axis] * (self.taps[axis] - 1)
        };
        [self.x[0], self.filters, room(0).div_ceil(self.stride[0]), room(1).div_ceil(self.stride[1])]
    }

    /// The pixel, the tap and the place of each term, within one channel.
    pub fn terms(self) -> Vec<[usize; 3]> {
        let ([_, _, down, across], taps) = (self.y(), self.taps[0] * self.taps[1]);
        let term = |index: usize| {
            let (place, tap) = (index / taps, index % taps);
            let read = |axis: usize, place: usize, tap: usize| {
                let padded = place * self.stride[axis] + tap * self.dilation[axis];
                padded.checked_sub(self.padding[axis]).filter(|&pixel| pixel < self.x[2 + axis])
            };
            let (row, column) =
                (read(0, place / across, tap / self.taps[1])?, read(1, place % across, tap % self.taps[1])?);
            Some([row * self.x[3] + column, tap, place])
        };
        (0..down * across * taps).filter_map(term).collect()
    }

    /// `y`, `dx`, `dweight` and `dbias`.
    fn reference(self, [x, weight, bias, dy]: [&[f64]; 4]) -> [Vec<f64>; 4] {
        let (depth, terms, taps) = (self.weight()[1], self.terms(), self.taps[0] * self.taps[1]);
        let (pixels, places) = (self.x[2] * self.x[3], self.y()[2] * self.y()[3]);
        let [mut y, mut dx, mut dweight, mut dbias] = [dy, x, weight, bias].map(|like| vec![0.0; like.len()]);
        for plane in 0..self.x[0] * self.filters {
            let (image, filter, to) = (plane / self.filters, plane % self.filters, plane * places);
            y[to..to + places].fill(bias[filter]);
            dbias[filter] += dy[to..to + places].iter().sum::<f64>();
            let (y, dx, dweight) = (&mut y[..], &mut dx[..], &mut dweight[..]);
            for channel in 0..depth {
                let from =
                    (image * self.x[1] + filter / (self.filters / self.groups) * depth + channel) * pixels;
                let first = (filter * depth + channel) * taps;
                for &[pixel, tap, place] in &terms {
                    y[to + place] += x[from + pixel] * weight[first + tap];
                    dx[from + pixel] += dy[to + place] * weight[first + tap];
                    dweight[first + tap] += dy[to + place] * x[from + pixel];
                }
            }
        }
        [y, dx, dweight, dbias]
    }

    /// Checks every direction, and returns the forward path. `parameters` is the type of the bias and the gradients.
    fn check(
        self,
        case: &mut Case,
        conv: Conv2d,
        [dtype, parameters]: [DType; 2],
        layouts: [Layout; 3],
    ) -> Path {
        let what = format!("{self:?} in {layouts:?}");
        assert_eq!(conv.output_shape(&self.x, &self.weight()).unwrap(), self.y());
        let (x, dx) = (case.random(dtype, &self.x, layouts[0]), case.poisoned(dtype, &self.x, layouts[0]));
        let weight = case.random(dtype, &self.weight(), layouts[1]);
        let dweight = case.poisoned(parameters, &self.weight(), layouts[1]);
        let (dy, y) =
            (case.random(dtype, &self.y(), layouts[2]), case.poisoned(dtype, &self.y(), layouts[2]));
        let bias = case.random(parameters, &[self.filters], Offset);
        let dbias = case.poisoned(parameters, &[self.filters], Offset);
        let expected = self.reference([&x.values, &weight.values, &bias.values, &dy.values]);

        let path =
            conv.forward(&case.stream, &x.tensor, &weight.tensor, Some(&bias.tensor), &y.tensor).unwrap();
        y.assert_close(&expected[0], &format!("y of {what} on {path}"));
        conv.backward_input(&case.stream, &weight.tensor, &dy.tensor, &dx.tensor).unwrap();
        dx.assert_gradient(&expected[1], &format!("dx of {what}"));
        conv.backward_weight(&case.stream, &x.tensor, &dy.tensor, &dweight.tensor).unwrap();
        dweight.assert_gradient(&expected[2], &format!("dweight of {what}"));
        conv.backward_bias(&case.stream, &dy.tensor, &dbias.tensor).unwrap();
        dbias.assert_gradient(&expected[3], &format!("dbias of {what}"));
        path
    }

    /// With any window that fits.
    pub fn random(case: &mut Case, channels: usize, filters: usize, groups: usize) -> Layer {
        let mut pair = |range: std::ops::Range<usize>| [(); 2].map(|()| case.rng.usize(range.clone()));
        let (taps, stride, padding, dilation, more) =
            (pair(1..5), pair(1..4), pair(0..4), pair(1..4), pair(0..10));
        let size = |axis: usize| {
            (dilation[axis] * (taps[axis] - 1)).saturating_sub(2 * padding[axis]) + 1 + more[axis]
        };
        Layer {
            x: [case.rng.usize(1..4), channels, size(0), size(1)],
            filters,
            groups,
            taps,
            stride,
            padding,
            dilation,
        }
    }
}

#[test]
fn the_reference_gradients_match_finite_differences() {
    let layer = Layer { groups: 2, dilation: [2, 1], ..Layer::new([2, 4, 5, 4], 6, 3, 2) };
    let mut rng = fastrand::Rng::with_seed(1);
    let [x, weight, bias, dy]: [Vec<f64>; 4] = [&layer.x[..], &layer.weight(), &[6], &layer.y()]
        .map(|shape| (0..shape.iter().product::<usize>()).map(|_| rng.f64() - 0.5).collect());
    let (inputs, results) =
        ([x, weight, bias], |[x, weight, bias]: &[Vec<f64>; 3]| layer.reference([x, weight, bias, &dy]));
    let loss = |inputs: &[Vec<f64>; 3]| results(inputs)[0].iter().zip(&dy).map(|(y, dy)| y * dy).sum::<f64>();
    for (input, gradients) in results(&inputs)[1..].iter().enumerate() {
        for (index, gradient) in gradients.iter().enumerate().step_by(5) {
            let mut moved = inputs.clone();
            moved[input][index] += 0.125;
            assert!(((loss(&moved) - loss(&inputs)) / 0.125 - gradient).abs() < 1e-10);
        }
    }
}

#[test]
fn random_layers_match_the_reference() {
    on_each_device(|case| {
        for round in case.share(0..if case.is_software_gpu() { 3 } else { 90 }) {
            let (groups, most) = [(1, 24), (case.rng.usize(2..70), 1), (case.rng.usize(2..4), 10)][round % 3];
            let [depth, filters] = [(); 2].map(|()| groups * case.rng.usize(1..=most));
            let layer = Layer::random(case, depth, filters, groups);
            let dtype = if case.is_software_gpu() { F32 } else { FLOATS[round / 3 % 3] };
            let types = [dtype, if case.rng.bool() { dtype } else { F32 }];
            let layouts = [(); 3].map(|()| LAYOUTS[case.rng.usize(..5)]);
            layer.check(case, layer.conv().tiling(0), types, layouts);
        }
    });
}

#[test]
fn each_method_matches_the_reference() {
    let depthwise =
        |x: [usize; 4], window, stride| Layer { groups: x[1], ..Layer::new(x, x[1], window, stride) };
    // Each with its method on a CPU and on a GPU.
    let layers = [
        (Layer::new([2, 32, 9, 10], 40, 3, 2), "direct", "implicit"),
        (depthwise([2, 48, 11, 9], 3, 2), "depthwise", "direct"),
        (Layer::new([1, 40, 15, 16], 36, 3, 1), "winograd", "implicit"),
        (Layer { padding: [0, 2], ..Layer::new([3, 32, 13, 9], 48, 3, 1) }, "winograd", "implicit"),
        (Layer::new([2, 3, 40, 45], 16, 7, 2), "direct", "implicit"),
        (Layer::new([1, 150, 4, 3], 60, 3, 1), "direct", "implicit"),
        (Layer::new([1, 70, 7, 7], 67, 3, 1), "streamed", "implicit"),
        (Layer::new([1, 64, 5, 7], 72, 3, 2), "streamed", "implicit"),
        (Layer::new([2, 20, 19, 21], 3, 5, 1), "scattered", "implicit"),
        (Layer::new([3, 8, 5, 5], 140, 1, 2), "direct", "implicit"),
        (Layer::new([2, 16, 12, 12], 24, 1, 1), "tiles", "x"),
        (Layer::new([1, 2, 2, 1700], 3, 3, 1), "direct", "implicit"),
        (depthwise([1, 3, 3, 1700], 5, 1), "depthwise", "direct"),
        (depthwise([2, 272, 6, 7], 3, 1), "depthwise", "direct"),
    ];
    on_each_device(|case| {
        let (is_cpu, count) =
            (case.device() == Device::CPU, if case.is_software_gpu() { 2 } else { layers.len() });
        for (index, &(layer, on_cpu, on_gpu)) in layers[..count].iter().enumerate() {
            let (narrow, method) = ([F16, BF16][index % 2], if is_cpu { on_cpu } else { on_gpu });
            let ways = [(narrow, ChannelsLast), (F32, ChannelsLast), (F32, Dense)];
            for &(dtype, layout) in &ways[..if case.is_software_gpu() { 1 } else { 3 }] {
                let path = layer.check(case, layer.conv(), [dtype; 2], [layout; 3]).to_string();
                let method = if method == "streamed" && dtype != F32 { "direct" } else { method };
                assert!(path.contains(method), "{layer:?} ran on {path}");
            }
        }
    });
}

#[test]
fn each_method_for_few_pixels_or_filters_takes_any_window() {
    on_each_device(|case| {
        if case.device() != Device::CPU {
            return println!("skipped: only the CPU has these methods");
        }
        let mut paths = String::new();
        for round in 0..60 {
            let [wide, few, some] = [64..72, 1..4, 8..20].map(|range| case.rng.usize(range));
            let [depth, filters] = [[wide, 135 - wide], [few, some], [some, few], [few, some]][round % 4];
            let mut layer = Layer::random(case, depth, filters, 1);
            match round % 4 {
                0 => layer.x[0] = 1 + round / 4 % 2,
                1 => layer.dilation[1] = 1,
                _ => (layer.dilation[1], layer.stride) = (1, [1; 2]),
            }
            let layouts = [(); 3].map(|()| LAYOUTS[case.rng.usize(..5)]);
            paths += &layer.check(case, layer.conv(), [F32; 2], layouts).to_string();
        }
        assert!(paths.contains("streamed") && paths.contains("scattered"), "{paths}");
    });
}

#[test]
fn each_tiling_of_a_real_gpu_matches_the_reference() {
    let layer = Layer::new([2, 24, 19, 17], 40, 3, 1);
    on_each_device(|case| {
        if !case.is_real_gpu() {
            return println!("skipped: only real GPUs choose the large tilings");
        }
        for (index, dtype) in (0..11).flat_map(|index| [(index, F16), (index, F32)]) {
            layer.check(case, layer.conv().tiling(index), [dtype; 2], [ChannelsLast; 3]);
        }
    });
}

#[test]
fn each_tiling_of_hopper_matches_the_reference() {
    let layer = Layer::new([2, 64, 19, 17], 64, 3, 1);
    on_each_device(|case| {
        if !matches!(case.device(), anywarp_core::Device::Cuda(_)) {
            return println!("skipped: only a CUDA device can have Hopper's instructions");
        }
        // They follow the portable ones.
        for (dtype, indices) in [(F16, 11..19), (F32, 5..7)] {
            for index in indices {
                layer.check(case, layer.conv().tiling(index), [dtype; 2], [ChannelsLast; 3]);
            }
        }
    });
}

/// The weights of a Winograd layer are shared between its bands, or come in several slices, only at these sizes.
#[test]
fn large_layers_match_the_reference() {
    on_each_device(|case| {
        if case.is_software_gpu() {
            return println!("skipped: too slow on a simulated GPU");
        }
        for layer in [Layer::new([1, 32, 12, 270], 32, 3, 1), Layer::new([1, 72, 12, 12], 32, 3, 1)] {
            layer.check(case, layer.conv(), [F32; 2], [Dense; 3]);
        }
    });
}

#[test]
fn an_infinity_reaches_only_the_windows_that_hold_it() {
    let layer = Layer::new([1, 32, 12, 16], 32, 3, 1);
    on_each_device(|case| {
        let mut values = case.random(F32, &layer.x, Dense).values;
        values[5 * 16 + 6] = f64::INFINITY;
        let (x, weight) =
            (case.with_values(F32, &layer.x, Dense, &values), case.random(F32, &layer.weight(), Dense));
        let y = case.poisoned(F32, &layer.y(), Dense);
        layer.conv().tiling(0).forward(&case.stream, &x.tensor, &weight.tensor, None, &y.tensor).unwrap();
        let (dy, dweight) = (case.random(F32, &layer.y(), Dense), case.poisoned(F32, &layer.weight(), Dense));
        layer.conv().tiling(0).backward_weight(&case.stream, &x.tensor, &dy.tensor, &dweight.tensor).unwrap();
        let expected = layer.reference([&x.values, &weight.values, &[0.0; 32], &dy.values]);
        y.assert_close(&expected[0], "y");
        dweight.assert_close(&expected[2], "dweight");
    });
}

#[test]
fn empty_dimensions_give_the_bias_and_zeros() {
    on_each_device(|case| {
        for (x, filters) in [([0, 2, 3, 3], 2), ([2, 0, 3, 3], 2), ([2, 2, 3, 3], 0), ([1, 2, 0, 3], 2)] {
            let layer = Layer { padding: [2, 1], ..Layer::new(x, filters, 3, 1) };
            layer.check(case, layer.conv(), [F32; 2], [Dense; 3]);
        }
    });
}

#[test]
fn bad_input_is_refused() {
    on_each_device(|case| {
        let [x, weight, y, small] = [[1, 4, 5, 5], [4, 4, 3, 3], [1, 4, 3, 3], [1, 4, 2, 5]]
            .map(|shape| case.random(F32, &shape, Dense).tensor);
        let (narrow, conv, stream) =
            (case.random(F16, &[4, 4, 3, 3], Dense).tensor, Conv2d::new(), &case.stream);
        let problem = |result| match result {
            Err(Error::InvalidTensor { problem, .. }) => problem,
            other => panic!("{other:?}"),
        };
        assert_eq!(problem(conv.forward(stream, &x, &narrow, None, &y)), TensorProblem::Type);
        assert_eq!(problem(conv.forward(stream, &x, &weight, None, &small)), TensorProblem::Shape);
        assert_eq!(problem(conv.forward(stream, &small, &weight, None, &y)), TensorProblem::Shape);
        assert_eq!(problem(conv.forward(stream, &x, &weight, Some(&small), &y)), TensorProblem::Shape);
        assert_eq!(
            problem(conv.clone().groups(2).forward(stream, &x, &weight, None, &y)),
            TensorProblem::Shape
        );
        assert_eq!(
            problem(conv.backward_input(stream, &weight, &y, &x.reshape(&[100]).unwrap())),
            TensorProblem::Shape
        );
        assert_eq!(problem(conv.backward_bias(stream, &y, &small)), TensorProblem::Shape);
        assert_eq!(
            problem(conv.clone().padding([1, 1]).forward(stream, &x, &weight, None, &x)),
            TensorProblem::Overlap
        );
        let new = Conv2d::new;
        for conv in
            [new().stride([1, 0]), new().dilation([0, 1]), new().groups(0), new().padding([usize::MAX, 0])]
        {
            assert!(matches!(conv.forward(stream, &x, &weight, None, &y), Err(Error::InvalidArgument(_))));
        }
    });
}

#[test]
#[cfg(all(unix, target_arch = "x86_64"))]
fn each_instruction_set_and_other_numbers_of_threads() {
    for (&isa, threads) in anywarp_core::toolchain::host_isas().iter().zip([16, 1, 5]) {
        crate::harness::run_again("conv::each_method", isa, threads);
    }
}
