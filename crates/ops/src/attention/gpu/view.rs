//! Tensors as the kernels see them. A *line* is the vector of one query or key, and a *place* is an
//! index along it.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};
use smallvec::SmallVec;

use crate::Tensor;
use crate::gpu::words::{per_chunk, per_word, unpack, word_type};
use crate::gpu::{Argument, KernelBuilder, Pointer, ir_type};

#[derive(Default)]
pub struct Arguments<'a>(pub SmallVec<[Argument<'a>; 48]>);

impl<'a> Arguments<'a> {
    /// For [`View::declare`].
    pub fn view(&mut self, tensor: &'a Tensor, access: fn(&'a Tensor) -> Argument<'a>) {
        let [batch, head, line] = [0, 1, 2].map(|axis| stride_in_bytes(tensor, axis));
        self.0.extend([access(tensor), Argument::I64(batch), Argument::I64(head), Argument::I32(line)]);
    }
}

pub fn stride_in_bytes(tensor: &Tensor, axis: usize) -> usize {
    let moves = !tensor.is_empty() && tensor.shape().get(axis).is_some_and(|&size| size > 1);
    if moves { tensor.strides()[axis] * tensor.dtype().size() } else { 0 }
}

/// Up to three axes of `[batch, heads, lines]`, and then places that follow each other.
#[derive(Clone, Copy)]
pub struct View<'b> {
    bytes: Pointer<'b>,
    strides: [Expr<'b>; 3],
    element: Type,
}

impl<'b> View<'b> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str, dtype: DType) -> View<'b> {
        let bytes = kernel.tensor(name, dtype).cast(Type::I8);
        // With 32 bits, finding a line takes one instruction.
        let strides = [("batch", Type::I64), ("head", Type::I64), ("line", Type::I32)]
            .map(|(axis, ty)| kernel.scalar(&format!("{name}_{axis}_bytes"), ty).cast_u(Type::I64));
        View { bytes, strides, element: ir_type(dtype) }
    }

    /// The view that starts at `index` along `axis`.
    pub fn from(self, axis: usize, index: Expr<'b>) -> View<'b> {
        View { bytes: self.bytes.at(index.cast_u(Type::I64) * self.strides[axis]), ..self }
    }

    /// The view whose lines start at `place`.
    pub fn past(self, place: Expr<'b>) -> View<'b> {
        View { bytes: self.bytes.cast(self.element).at(place).cast(Type::I8), ..self }
    }

    pub fn line(self, line: Expr<'b>) -> Pointer<'b> {
        self.from(2, line).bytes.cast(self.element)
    }

    pub fn at(self, [batch, head, line]: [Expr<'b>; 3]) -> Pointer<'b> {
        self.from(0, batch).from(1, head).line(line)
    }
}

/// Some elements of a line, in a lane's registers.
#[derive(Clone)]
pub struct Words<'b> {
    pub element: Type,
    pub words: Vec<Expr<'b>>,
}

impl<'b> Words<'b> {
    /// Whole chunks or half of one, aligned.
    pub fn load(start: Pointer<'b>, count: usize) -> Words<'b> {
        let (element, each) = (start.element, per_chunk(start.element).min(count));
        let load = |place| start.plus(place).cast(word_type(element)).load_many(each / per_word(element));
        Words { element, words: (0..count).step_by(each).flat_map(load).collect() }
    }

    pub fn join(parts: impl Iterator<Item = Words<'b>>) -> Words<'b> {
        let parts: Vec<_> = parts.collect();
        Words { element: parts[0].element, words: parts.into_iter().flat_map(|part| part.words).collect() }
    }

    /// The word that holds an element, and the element's index in it.
    pub fn find(&self, index: usize) -> (Expr<'b>, usize) {
        (self.words[index / per_word(self.element)], index % per_word(self.element))
    }

    pub fn floats(&self) -> Vec<Expr<'b>> {
        let of_word = |&word| (0..per_word(self.element)).map(move |index| unpack(self.element, word, index));
        self.words.iter().flat_map(of_word).collect()
    }
}
