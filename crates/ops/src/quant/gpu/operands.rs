//! The float tensors around a product, as kernels' parameters.

use anywarp_core::DType;
use anywarp_ir::{Expr, MathFn, Type};

use crate::gpu::{Argument, KernelBuilder, Pointer};
use crate::{Activation, Tensor};

/// A tensor with `N` axes, whose elements are read and written as f32.
#[derive(Clone, Copy)]
pub struct Strided<'b, const N: usize> {
    start: Pointer<'b>,
    strides: [Expr<'b>; N],
}

impl<'b, const N: usize> Strided<'b, N> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str, dtype: DType) -> Self {
        let start = kernel.tensor(name, dtype);
        Strided {
            start,
            strides: std::array::from_fn(|axis| kernel.scalar(&format!("{name}_stride{axis}"), Type::I64)),
        }
    }

    pub fn at(self, index: [Expr<'b>; N]) -> Pointer<'b> {
        (0..N).fold(self.start, |place, axis| place.at(index[axis].cast_u(Type::I64) * self.strides[axis]))
    }

    pub fn read(self, index: [Expr<'b>; N]) -> Expr<'b> {
        self.at(index).load().cast(Type::F32)
    }

    pub fn write(self, index: [Expr<'b>; N], value: Expr<'b>) {
        self.at(index).store(value.cast(self.start.element));
    }
}

/// The arguments for [`Strided::declare`].
pub fn strided<'a>(
    tensor: &'a Tensor,
    access: fn(&'a Tensor) -> Argument<'a>,
) -> impl Iterator<Item = Argument<'a>> {
    [access(tensor)].into_iter().chain(tensor.strides().iter().map(|&stride| Argument::I64(stride)))
}

/// `x`, and the weight and epsilon of its norm.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub x: &'a Tensor,
    pub norm: Option<&'a (Tensor, f32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InputForm {
    x: DType,
    norm: Option<DType>,
    /// Whether both are contiguous along a row, which is made of whole [`BLOCK`]s.
    is_dense: bool,
}

/// Kernels read `x` in blocks that divide this.
const BLOCK: usize = 256;

impl<'a> Input<'a> {
    pub fn form(self) -> InputForm {
        let weight = self.norm.map(|(weight, _)| weight);
        let is_dense = self.x.shape()[1].is_multiple_of(BLOCK)
            && self.x.strides()[1] == 1
            && weight.is_none_or(Tensor::is_contiguous);
        InputForm { x: self.x.dtype(), norm: weight.map(Tensor::dtype), is_dense }
    }

    pub fn arguments(self) -> impl Iterator<Item = Argument<'a>> {
        let norm = |(weight, epsilon): &'a (Tensor, f32)| {
            strided(weight, Argument::Read).chain([Argument::F32(*epsilon)])
        };
        let columns = Argument::I32(self.x.shape()[1]);
        strided(self.x, Argument::Read).chain([columns]).chain(self.norm.into_iter().flat_map(norm))
    }
}

#[derive(Clone, Copy)]
pub struct Activations<'b> {
    x: Strided<'b, 2>,
    pub columns: Expr<'b>,
    norm: Option<(Strided<'b, 1>, Expr<'b>)>,
    is_dense: bool,
}

impl InputForm {
    pub fn declare(self, kernel: &KernelBuilder) -> Activations<'_> {
        Activations {
            is_dense: self.is_dense,
            x: Strided::declare(kernel, "x", self.x),
            columns: kernel.scalar("columns", Type::I32),
            norm: self
                .norm
                .map(|dtype| (Strided::declare(kernel, "gain", dtype), kernel.scalar("epsilon", Type::F32))),
        }
    }
}

impl<'b> Activations<'b> {
    /// An element, and its product with the norm's weight. Both are zero past the end of a row that is not empty.
    pub fn read(self, token: Expr<'b>, column: Expr<'b>) -> [Expr<'b>; 2] {
        let (exists, column) = (column.lt(self.columns), column.min(self.columns - 1));
        let x = self.x.read([token, column]);
        [x, self.norm.map_or(x, |(gain, _)| x * gain.read([column]))].map(|value| exists.select(value, 0.0))
    }

    /// As [`Activations::read`], for every 32nd of `width` columns from `first`, which are in a block that exists.
    pub fn read_block(self, token: Expr<'b>, first: Expr<'b>, width: usize) -> Vec<[Expr<'b>; 2]> {
        let indices = (0..width).step_by(32);
        if !self.is_dense {
            return indices.map(|index| self.read(token, first + index as i64)).collect();
        }
        let (x, gain) = (
            self.x.at([token, first.constant(0)]).at(first),
            self.norm.map(|(gain, _)| gain.start.at(first)),
        );
        let read = |start: Pointer<'b>, index| start.plus(index).load().cast(Type::F32);
        let pair = |index| {
            let x = read(x, index);
            [x, gain.map_or(x, |gain| x * read(gain, index))]
        };
        indices.map(pair).collect()
    }

    /// What the norm multiplies a token by, if there is one.
    pub fn factor(self, sum_of_squares: impl FnOnce() -> Expr<'b>) -> Option<Expr<'b>> {
        let (_, epsilon) = self.norm?;
        Some((sum_of_squares() / self.columns.max(1).cast(Type::F32) + epsilon).math(MathFn::Rsqrt))
    }

    pub fn has_norm(self) -> bool {
        self.norm.is_some()
    }
}

/// `y = silu(gate) * (product + bias)`, or that added to `y`.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub y: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    /// In f32.
    pub gate: Option<&'a Tensor>,
    pub accumulates: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OutputForm {
    y: DType,
    bias: Option<DType>,
    has_gate: bool,
    accumulates: bool,
}

impl<'a> Output<'a> {
    pub fn form(self) -> OutputForm {
        let Output { y, bias, gate, accumulates } = self;
        OutputForm { y: y.dtype(), bias: bias.map(Tensor::dtype), has_gate: gate.is_some(), accumulates }
    }

    pub fn arguments(self) -> impl Iterator<Item = Argument<'a>> {
        let read = self.bias.into_iter().chain(self.gate).flat_map(|tensor| strided(tensor, Argument::Read));
        strided(self.y, Argument::Write).chain(read)
    }
}

#[derive(Clone, Copy)]
pub struct Results<'b> {
    y: Strided<'b, 2>,
    bias: Option<Strided<'b, 1>>,
    gate: Option<Strided<'b, 2>>,
    accumulates: bool,
}

impl OutputForm {
    pub fn declare<'b>(self, kernel: &'b KernelBuilder, name: &str) -> Results<'b> {
        Results {
            y: Strided::declare(kernel, name, self.y),
            bias: self.bias.map(|dtype| Strided::declare(kernel, &format!("{name}_bias"), dtype)),
            gate: self.has_gate.then(|| Strided::declare(kernel, &format!("{name}_gate"), DType::F32)),
            accumulates: self.accumulates,
        }
    }
}

impl<'b> Results<'b> {
    pub fn store(self, index @ [_, row]: [Expr<'b>; 2], product: Expr<'b>) {
        let value = self.bias.map_or(product, |bias| product + bias.read([row]));
        let value = self.gate.map_or(value, |gate| Activation::Silu.apply(gate.read(index)) * value);
        self.y.write(index, if self.accumulates { value + self.y.read(index) } else { value });
    }
}
