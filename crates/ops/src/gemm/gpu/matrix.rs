//! Reads a factor from device memory, a chunk at a time.
//!
//! Both factors are seen alike: a *line* is a row of A or a column of B, and a *place* is an index along k.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use crate::Tensor;
use crate::gpu::words::{pack, per_chunk, word_type, words_per_chunk};
use crate::gpu::{Argument, KernelBuilder, Pointer, ir_type};

/// A tensor with three axes, as a kernel's parameters.
#[derive(Clone, Copy)]
pub struct View<'b> {
    start: Pointer<'b>,
    strides: [Expr<'b>; 3],
}

impl<'b> View<'b> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str, dtype: DType) -> View<'b> {
        let start = kernel.tensor(name, dtype);
        View {
            start,
            strides: [0, 1, 2].map(|axis| kernel.scalar(&format!("{name}_stride{axis}"), Type::I64)),
        }
    }

    pub fn arguments<'a>(tensor: &'a Tensor, access: fn(&'a Tensor) -> Argument<'a>) -> [Argument<'a>; 4] {
        let stride = |axis: usize| Argument::I64(tensor.strides()[axis]);
        [access(tensor), stride(0), stride(1), stride(2)]
    }

    /// The view that starts at `index` along `axis`.
    pub fn from(self, axis: usize, index: Expr<'b>) -> View<'b> {
        View { start: self.start.at(index.cast_u(Type::I64) * self.strides[axis]), ..self }
    }

    pub fn at(self, row: Expr<'b>, column: Expr<'b>) -> Pointer<'b> {
        self.from(1, row).from(2, column).start
    }
}

/// What a factor's kernels depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub dtype: DType,
    /// Whether a chunk has consecutive places of one line, and not one place of consecutive lines.
    pub along_k: bool,
    /// Whether each chunk can be read in one access. Places past the last are then zeros, or in no chunk.
    pub is_aligned: bool,
}

impl Form {
    pub fn element(self) -> Type {
        ir_type(self.dtype)
    }
}

#[derive(Clone)]
pub struct Factor {
    /// `[batch, lines, k]`
    pub tensor: Tensor,
    pub form: Form,
}

impl Factor {
    /// Its chunks lie along the finer stride.
    pub fn new(tensor: Tensor) -> Factor {
        let stride = |axis: usize| if tensor.shape()[axis] > 1 { tensor.strides()[axis] } else { usize::MAX };
        let along_k = stride(2) <= stride(1);
        Factor::along(tensor, along_k)
    }

    pub fn along(tensor: Tensor, along_k: bool) -> Factor {
        let is_aligned = has_whole_chunks(&tensor, 1 + usize::from(along_k));
        Factor { form: Form { dtype: tensor.dtype(), along_k, is_aligned }, tensor }
    }
}

pub fn has_whole_chunks(tensor: &Tensor, axis: usize) -> bool {
    tensor.strides()[axis] == 1
        && tensor.row_alignment(axis) == 16
        && (tensor.shape()[axis] * tensor.dtype().size()).is_multiple_of(16)
}

/// Gives the words of a chunk some places further on, which must exist.
pub type Cursor<'b> = Box<dyn Fn(Expr<'b>) -> Vec<Expr<'b>> + 'b>;

/// A factor as a kernel reads it. It need not lie in memory as a matrix.
pub trait Source<'b> {
    fn form(&self) -> Form;

    /// The words of a chunk. Places past the last are zero. Lines past the last can hold anything.
    fn chunk(&self, line: Expr<'b>, place: Expr<'b>) -> Vec<Expr<'b>>;

    /// As [`Source::chunk`], for a loop. All that depends on the line alone is done here, before the loop.
    fn cursor(&self, line: Expr<'b>, place: Expr<'b>) -> Cursor<'b>;
}

/// One matrix of a [`Factor`], which is not empty.
#[derive(Clone, Copy)]
pub struct Matrix<'b> {
    pub form: Form,
    pub view: View<'b>,
    pub lines: Expr<'b>,
    pub places: Expr<'b>,
}

impl<'b> Source<'b> for Matrix<'b> {
    fn form(&self) -> Form {
        self.form
    }

    fn chunk(&self, line: Expr<'b>, place: Expr<'b>) -> Vec<Expr<'b>> {
        let (Form { along_k, is_aligned, .. }, element) = (self.form, self.form.element());
        if is_aligned {
            let words = self.load(self.address(line, place.min(self.last_start(self.places, along_k))));
            return words.into_iter().map(|word| place.lt(self.places).select(word, 0)).collect();
        }
        let read = |index: i64| {
            let (line, place) = if along_k { (line, place + index) } else { (line + index, place) };
            let address = self.view.at(line.min(self.lines - 1), place.min(self.places - 1));
            // Narrow floats move as bits, which every GPU can choose between.
            let address = if element.bits() < 32 { address.cast(element.as_int()) } else { address };
            place.lt(self.places).select(address.load(), 0)
        };
        pack(&(0..per_chunk(element) as i64).map(read).collect::<Vec<_>>())
    }

    fn cursor(&self, line: Expr<'b>, place: Expr<'b>) -> Cursor<'b> {
        let (matrix, first) = (*self, self.address(line, place));
        Box::new(move |further| match matrix.form {
            Form { is_aligned: false, .. } => matrix.chunk(line, place + further),
            Form { along_k: true, .. } => matrix.load(first.at(further.cast_u(Type::I64))),
            Form { along_k: false, .. } => {
                matrix.load(View { start: first, ..matrix.view }.from(2, further).start)
            }
        })
    }
}

impl<'b> Matrix<'b> {
    fn address(&self, line: Expr<'b>, place: Expr<'b>) -> Pointer<'b> {
        let line = line.min(self.last_start(self.lines, !self.form.along_k));
        match self.form.along_k {
            true => self.view.from(1, line).start.at(place),
            false => self.view.from(2, place).start.at(line),
        }
    }

    /// Where the last chunk starts, along an axis of this size.
    fn last_start(&self, size: Expr<'b>, is_along_chunks: bool) -> Expr<'b> {
        (size - 1) & -(if is_along_chunks { per_chunk(self.form.element()) as i64 } else { 1 })
    }

    fn load(&self, address: Pointer<'b>) -> Vec<Expr<'b>> {
        address.cast(word_type(self.form.element())).load_many(words_per_chunk(self.form.element()))
    }
}
