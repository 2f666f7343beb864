//! Convolution as a matrix product for each group. The kernel reads 16 bytes of channels at a time, so tensors
//! that are laid out otherwise go through a channels-last copy.

use anywarp_core::{Result, Stream, TensorProblem};

use super::hopper::Patches;
use super::image::channels_last;
use super::patches::Implicit;
use crate::check::Check;
use crate::conv::pass::{Pass, merged_stride, sizes};
use crate::gemm::gpu::hopper;
use crate::gemm::gpu::matrix::{Factor, Form};
use crate::gemm::gpu::method::Method;
use crate::gemm::gpu::split::Grid;
use crate::gemm::gpu::tiling::Tiling;
use crate::gemm::{Problem, gpu::MOST_LINES};
use crate::gpu::{features, multiprocessors, tune};
use crate::{Path, Tensor, copy, fill};

/// The pixels that one block sums for a weight at most, which bounds the rounding error.
const MOST_PIXELS: usize = 1 << 15;

/// An image as `[batch, groups, channels, height, width]`.
fn grouped(image: &Tensor, groups: usize) -> Tensor {
    let ([batch, channels, height, width], strides) = (sizes(image), image.strides());
    let depth = channels / groups;
    image.view(
        &[batch, groups, depth, height, width],
        &[strides[0], depth * strides[1], strides[1], strides[2], strides[3]],
    )
}

/// The image or a copy, in which each group's channels are whole chunks, with zeros after the last.
pub fn in_chunks(stream: &Stream, image: &Tensor, groups: usize) -> Result<Tensor> {
    let is_ready = image.strides()[1] == 1 && image.row_alignment(1) == 16;
    match is_ready && (image.shape()[1] / groups * image.dtype().size()).is_multiple_of(16) {
        true => Ok(image.clone()),
        false => copy_in_chunks(stream, &grouped(image, groups)),
    }
}

/// From a [`grouped`] view to a dense image.
fn copy_in_chunks(stream: &Stream, image: &Tensor) -> Result<Tensor> {
    let [batch, groups, depth, height, width] = sizes(image);
    let padded = depth.next_multiple_of(16 / image.dtype().size());
    let chunks = channels_last(image.dtype(), [batch, groups * padded, height, width], image)?;
    Check::new("conv2d", stream).small(("an operand's channels-last copy", &chunks))?;
    if padded > depth {
        fill(stream, 0.0, &chunks)?;
    }
    copy(stream, image, &grouped(&chunks, groups).narrow(2, 0..depth)?)?;
    Ok(chunks)
}

/// `input` is the pass's, [`in_chunks`].
pub fn run(stream: &Stream, pass: &Pass, input: &Tensor, tiling: Option<usize>) -> Result<Path> {
    let ([groups, filters, depth, rows, columns], output) = (sizes(&pass.weight), &pass.output);
    let (m, k) = (output.len() / output.shape()[1], rows * columns * input.shape()[1] / groups);
    let weight = pass.weight.transpose(2, 3)?.transpose(3, 4)?;
    let is_ready = k == rows * columns * depth && merged_stride(&weight, &[2, 3, 4]) == Some(1);
    let mut b = weight.view(&[groups, filters, k], &[weight.strides()[0], weight.strides()[1], 1]);
    if !is_ready || b.row_alignment(2) < 16 {
        let padded = k / (rows * columns);
        let chunks = Tensor::uninitialized(b.dtype(), &[groups, filters, rows, columns, padded], b.device())?;
        if padded > depth {
            fill(stream, 0.0, &chunks)?;
        }
        copy(stream, &weight, &chunks.narrow(4, 0..depth)?)?;
        b = chunks.reshape(&[groups, filters, k])?;
    }

    let is_direct =
        (output.strides()[1] == 1 || output.shape()[1] == 1) && merged_stride(output, &[0, 2, 3]).is_some();
    let sums = if is_direct { output.clone() } else { channels_last(output.dtype(), sizes(output), output)? };
    let c = sums.view(&[groups, m, filters], &[filters, merged_stride(&sums, &[0, 2, 3]).unwrap_or(0), 1]);
    let bias = pass
        .bias
        .as_ref()
        .map(|bias| bias.view(c.shape(), &[filters * bias.strides()[0], 0, bias.strides()[0]]));
    let a = input.view(&[groups, m, k], &[input.shape()[1] / groups, 0, 0]);
    let path = Product { pass, input, factors: [a, b], along_k: true }.run(stream, c, bias, tiling)?;
    if !is_direct {
        copy(stream, &sums, output)?;
    }
    Ok(path)
}

pub fn weight_gradient(stream: &Stream, pass: &Pass, tiling: Option<usize>) -> Result<Path> {
    let [groups, filters, depth, rows, columns] = sizes(&pass.weight);
    let (input, mut dy) =
        (&in_chunks(stream, &pass.input, groups)?, in_chunks(stream, &pass.output, groups)?);
    if merged_stride(&dy, &[0, 2, 3]).is_none() {
        dy = copy_in_chunks(stream, &grouped(&dy, groups))?;
    }
    let (pixels, padded) = (dy.len() / dy.shape()[1], input.shape()[1] / groups);
    let (n, weight) = (rows * columns * padded, pass.weight.transpose(2, 3)?.transpose(3, 4)?);
    let is_direct = padded == depth && merged_stride(&weight, &[2, 3, 4]) == Some(1);
    let sums = match is_direct {
        true => weight.clone(),
        false => {
            Tensor::uninitialized(weight.dtype(), &[groups, filters, rows, columns, padded], weight.device())?
        }
    };
    let c = sums.view(&[groups, filters, n], &[sums.strides()[0], sums.strides()[1], 1]);
    let a = dy.view(
        &[groups, filters, pixels],
        &[dy.shape()[1] / groups, 1, merged_stride(&dy, &[0, 2, 3]).unwrap_or(0)],
    );
    let b = input.view(&[groups, n, pixels], &[padded, 0, 0]);
    let path = Product { pass, input, factors: [a, b], along_k: false }.run(stream, c, None, tiling)?;
    if !is_direct {
        copy(stream, &sums.narrow(4, 0..depth)?, &weight)?;
    }
    Ok(path)
}

struct Product<'a> {
    pass: &'a Pass,
    input: &'a Tensor,
    /// Each is `[groups, lines, k]`. That of the patches gives only where each group starts.
    factors: [Tensor; 2],
    along_k: bool,
}

/// Products that get the same method.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ConvClass {
    form: Form,
    /// Rounded up to powers of two.
    sizes: [usize; 4],
    candidates: Vec<Method>,
}

impl Product<'_> {
    fn run(self, stream: &Stream, c: Tensor, bias: Option<Tensor>, forced: Option<usize>) -> Result<Path> {
        let ([batch, m, n], [a, b]) = (sizes(&c), self.factors.clone());
        let (k, form) = (a.shape()[2], Form { dtype: a.dtype(), along_k: self.along_k, is_aligned: true });
        Check::new("conv2d", stream).require(
            m.max(n).max(k) <= MOST_LINES,
            "y",
            TensorProblem::TooLarge,
            || format!("can have {MOST_LINES} pixels on a GPU, each with as many terms"),
        )?;
        let b = b.transpose(1, 2)?;
        let problem = Problem { batch, m, n, k, a, b, c, bias, alpha: 1.0, beta: 0.0, activation: None };
        let (factors, processors) =
            (self.factors.map(|tensor| Factor { tensor, form }), multiprocessors(stream)?);
        let arguments = Implicit::arguments(self.pass, self.input);
        // On Hopper, the patches are always the first factor.
        let stored = &factors[usize::from(form.along_k)];
        let patches_first = &if form.along_k { problem.clone() } else { problem.transposed() };
        let has_windows = crate::hopper::serves(stream)? && hopper::takes(stored);
        let patches = has_windows.then(|| Patches::new(self.pass, self.input, form.along_k)).flatten();
        let most_places = MOST_PIXELS.max((k / 1024).next_power_of_two());
        let run = |method: Method| {
            let tiling = match (method, &patches) {
                (Method::Portable(tiling), _) => tiling,
                (Method::Hopper(tiling), Some(patches)) => {
                    return tiling.run(stream, patches_first, (patches, stored), most_places);
                }
                (Method::Hopper(_), None) => unreachable!("such a product is of another class"),
            };
            let grid = tiling.grid(&problem, processors);
            let depth = grid.depth.min(most_places);
            let kernel = |epilogue| Implicit { tiling, form, epilogue };
            Grid { depth, ..grid }.multiply_with(stream, &problem, &factors, &arguments, kernel)
        };

        let method = tune::remembered(stream, (form, [batch, m, n, k], patches.is_some(), forced), || {
            let portable = Tiling::all(&features(stream.device())?, form.dtype, true);
            let candidates = (portable, patches.as_ref().map(|_| patches_first));
            match Method::shortlist(stream, &problem, candidates, 1.6, forced)?[..] {
                [only] => Ok(only),
                ref several => {
                    let sizes = [batch, m, n, k].map(usize::next_power_of_two);
                    // Each trial overwrites the real output.
                    tune::fastest(
                        stream,
                        &ConvClass { form, sizes, candidates: several.to_vec() },
                        several,
                        || Ok(&run),
                    )
                }
            }
        })?;
        run(method)?;
        Ok(method.path("implicit "))
    }
}
