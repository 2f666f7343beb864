//! A run is the few neighbouring elements that a thread takes from each of several tensors, whose types may differ.

use anywarp_core::DType;
use anywarp_ir::Expr;

use super::Pointer;
use super::words::{pack, per_word, word_type, words_per_chunk};
use crate::Tensor;

/// The elements in 16 bytes of the widest type, or in a word of the narrowest if those are more.
pub fn run_width(types: impl IntoIterator<Item = DType>) -> usize {
    let sizes = types.into_iter().map(DType::size);
    let (narrowest, widest) = sizes.fold((8, 1), |(least, most), size| (size.min(least), size.max(most)));
    (16 / widest).max(4 / narrowest)
}

/// Whether runs of `width` are aligned at the tensor's start, and at all multiples of `strides` from there.
pub fn is_aligned(tensor: &Tensor, width: usize, mut strides: impl Iterator<Item = usize>) -> bool {
    tensor.address.is_multiple_of((width * tensor.dtype().size()).min(16) as u64)
        && strides.all(|stride| stride.is_multiple_of(width))
}

/// Whether the last axis is contiguous, and runs of `width` are aligned at the start of each line along it.
pub fn has_runs(tensor: &Tensor, width: usize) -> bool {
    let outer = tensor.shape().iter().zip(tensor.strides()).rev().skip(1).filter(|&(&size, _)| size > 1);
    tensor.strides().last() == Some(&1) && is_aligned(tensor, width, outer.map(|(_, &stride)| stride))
}

impl<'b> Pointer<'b> {
    /// One element, or an aligned run. They keep their type.
    pub fn load_run(self, width: usize) -> Vec<Expr<'b>> {
        if width == 1 {
            return vec![self.load()];
        }
        let (element, words) = (self.element, self.cast(word_type(self.element)));
        let (count, most) = (width / per_word(element), words_per_chunk(element));
        let loaded = (0..count).step_by(most).flat_map(|at| words.plus(at).load_many(count.min(most)));
        let part = |word: Expr<'b>, index: usize| match per_word(element) {
            1 => word,
            _ => (word >> (index as i64 * i64::from(element.bits()))).cast(element.as_int()).bitcast(element),
        };
        loaded.flat_map(|word| (0..per_word(element)).map(move |index| part(word, index))).collect()
    }

    /// As [`Pointer::load_run`]. Floats are rounded to the pointer's type.
    pub fn store_run(self, values: &[Expr<'b>]) {
        let values: Vec<_> = values.iter().map(|value| value.cast(self.element)).collect();
        if let [value] = values[..] {
            return self.store(value);
        }
        let (words, most) = (self.cast(word_type(self.element)), words_per_chunk(self.element));
        for (index, chunk) in pack(&values).chunks(most).enumerate() {
            words.plus(index * most).store_many(chunk);
        }
    }
}
