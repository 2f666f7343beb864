//! Matrix multiplication.

mod cpu;
pub(crate) mod gpu;
mod problem;

use anywarp_core::{DType, Result, Stream, TensorProblem};

pub(crate) use self::problem::Problem;
use crate::check::{Check, Named};
use crate::{Activation, Path, Provider, Tensor, vendor};

/// `c = activation(alpha * a·b + beta * c + bias)`
///
/// `a` is `[.., m, k]`, `b` is `[.., k, n]` and `c` is `[.., m, n]`. The leading axes are a batch, along
/// which `a` and `b` are broadcast as in NumPy. Any strides work, so transpose an operand with
/// [`Tensor::transpose`].
///
/// | `a` and `b` | Summed in | `c` |
/// |---|---|---|
/// | f16 or bf16 | f32 | the same, or f32 |
/// | f32 | f32 | f32 |
/// | f64 | f64 | f64 |
/// | i8 | i32, which wraps | i32 |
///
/// ```
/// use anywarp_core::{Device, Storage, Stream};
/// use anywarp_ops::{Gemm, Tensor};
///
/// let stream = Stream::new(Device::CPU)?;
/// let a = Tensor::new(&Storage::from_slice(&[1f32, 2., 3., 4.], Device::CPU)?, &[2, 2])?;
/// let c = Storage::<f32>::zeros(4, Device::CPU)?;
/// Gemm::new().alpha(2.0).run(&stream, &a, &a.transpose(0, 1)?, &Tensor::new(&c, &[2, 2])?)?;
/// assert_eq!(c.to_vec()?, [10., 22., 22., 50.]);
/// # Ok::<(), anywarp_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Gemm {
    alpha: f64,
    beta: f64,
    bias: Option<Tensor>,
    activation: Option<Activation>,
    provider: Provider,
    tiling: Option<usize>,
}

impl Default for Gemm {
    fn default() -> Gemm {
        Gemm::new()
    }
}

impl Gemm {
    /// `c = a·b`
    pub fn new() -> Gemm {
        Gemm {
            alpha: 1.0,
            beta: 0.0,
            bias: None,
            activation: None,
            provider: Provider::Automatic,
            tiling: None,
        }
    }

    /// Scales the product. At 0, `a` and `b` are not read. For i8 it must be a whole number.
    pub fn alpha(self, alpha: f64) -> Gemm {
        Gemm { alpha, ..self }
    }

    /// Scales what `c` held. At 0, the default, `c` is not read. For i8 it must be a whole number.
    pub fn beta(self, beta: f64) -> Gemm {
        Gemm { beta, ..self }
    }

    /// Adds a tensor that broadcasts to the shape of `c`: `[n]` has an element for each column, and
    /// `[m, 1]` one for each row. Its type is that of `c`, or for f16 and bf16 either that or f32.
    pub fn bias(self, bias: &Tensor) -> Gemm {
        Gemm { bias: Some(bias.clone()), ..self }
    }

    /// Applied last, before the result is rounded. For i8 it must be [`Activation::Relu`].
    pub fn activation(self, activation: Activation) -> Gemm {
        Gemm { activation: Some(activation), ..self }
    }

    /// Chooses whose code multiplies. A vendor's takes no bias and no activation, and needs a stride of 1
    /// in each matrix.
    pub fn provider(self, provider: Provider) -> Gemm {
        Gemm { provider, ..self }
    }

    /// For tests and benchmarks: a GPU uses this one of its tilings, counted round, and tunes nothing.
    #[doc(hidden)]
    pub fn tiling(self, index: usize) -> Gemm {
        Gemm { tiling: Some(index), ..self }
    }

    /// Queues the multiplication. `c` must share no memory with the other tensors.
    ///
    /// On a GPU, the first large problem of its kind waits while a few kernels are timed.
    pub fn run(&self, stream: &Stream, a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Path> {
        let whole = self.checked(Check::new("gemm", stream), a, b, c)?;
        let provider = if self.tiling.is_some() { Provider::Ours } else { self.provider };
        let mut path = Path::EMPTY;
        if !c.is_empty() {
            for problem in whole.with_one_batch_axis() {
                path = match vendor::gemm(stream, &problem, provider)? {
                    Some(path) => path,
                    None if crate::cpu::serves(stream) => cpu::run(stream, &problem)?,
                    None => gpu::run(stream, &problem, self.tiling)?,
                };
            }
        }
        Ok(path)
    }

    /// The tensors come back with as many axes as `c`.
    fn checked(&self, check: Check, a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Problem> {
        check.typed(("a", a), &[DType::F32, DType::F16, DType::BF16, DType::F64, DType::I8])?;
        check.typed(("b", b), &[a.dtype()])?;
        let outputs: &[DType] = match a.dtype() {
            DType::I8 => &[DType::I32],
            narrow @ (DType::F16 | DType::BF16) => &[narrow, DType::F32],
            wide => &[wide],
        };
        check.typed(("c", c), outputs)?;
        self.bias.iter().try_for_each(|bias| check.typed(("bias", bias), outputs))?;
        if a.dtype() == DType::I8 {
            self.check_integer_settings(check)?;
        }

        let ([m, k], [b_rows, n]) = (matrix_size(check, ("a", a))?, matrix_size(check, ("b", b))?);
        check.require(b_rows == k, "b", TensorProblem::Shape, || {
            format!("must have {k} rows, one for each column of a, but has the shape {:?}", b.shape())
        })?;
        check.require(matrix_size(check, ("c", c))? == [m, n], "c", TensorProblem::Shape, || {
            format!("must have {m} rows and {n} columns, but has the shape {:?}", c.shape())
        })?;
        let mut inputs = vec![("a", a), ("b", b)];
        inputs.extend(self.bias.iter().map(|bias| ("bias", bias)));
        check.output(("c", c), &inputs)?;

        let repeated = |(name, tensor): Named<'_>, matrix: [usize; 2]| {
            let shape = [&c.shape()[..c.shape().len() - 2], &matrix].concat();
            let view = tensor.broadcast(&shape);
            check.require(view.is_ok(), name, TensorProblem::Shape, || {
                format!("must broadcast to {shape:?}, but has the shape {:?}", tensor.shape())
            })?;
            view
        };
        let (a, b) = (repeated(("a", a), [m, k])?, repeated(("b", b), [k, n])?);
        let bias = self.bias.as_ref().map(|bias| repeated(("bias", bias), [m, n])).transpose()?;
        // With nothing to sum, an infinite alpha must not make NaN.
        let (k, alpha) = if k == 0 || self.alpha == 0.0 { (0, 0.0) } else { (k, self.alpha) };
        let axes = c.shape().len();
        Ok(Problem {
            batch: c.shape()[..axes - 2].iter().product(),
            m,
            n,
            k,
            a: a.narrow(axes - 1, 0..k)?,
            b: b.narrow(axes - 2, 0..k)?,
            c: c.clone(),
            bias,
            alpha,
            beta: self.beta,
            activation: self.activation,
        })
    }

    fn check_integer_settings(&self, check: Check) -> Result<()> {
        for (name, value) in [("alpha", self.alpha), ("beta", self.beta)] {
            check.setting(f64::from(value as i32) == value, || {
                format!("for i8, {name} must be a whole number that fits i32, but is {value}")
            })?;
        }
        check.setting(matches!(self.activation, None | Some(Activation::Relu)), || {
            "for i8, the only activation is Relu".to_owned()
        })
    }
}

fn matrix_size(check: Check, (name, tensor): Named<'_>) -> Result<[usize; 2]> {
    let size = tensor.shape().last_chunk().copied();
    check.require(size.is_some(), name, TensorProblem::Shape, || {
        format!("must have 2 axes or more, but has the shape {:?}", tensor.shape())
    })?;
    Ok(size.unwrap_or_default())
}
