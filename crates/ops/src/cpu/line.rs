//! Moves a line of a float tensor to f32 and back, so that a kernel need not be compiled for each type.

use anywarp_core::{DType, bf16, f16};

use super::cache::{LINE_BYTES, prefetch};
use super::simd::{Convert, Element, Floats, with_floats};
use crate::Tensor;

/// Evenly spaced elements of an f32, f16 or bf16 tensor. Its unsafe methods need the elements that they
/// name to exist, and to be held by [`run`](super::run).
#[derive(Clone, Copy)]
pub struct Line {
    address: usize,
    dtype: DType,
    stride: usize,
}

impl Line {
    /// The one that starts at the first element.
    pub fn along(tensor: &Tensor, axis: usize) -> Line {
        Line::with_stride(tensor, if tensor.shape()[axis] > 1 { tensor.strides()[axis] } else { 1 })
    }

    pub fn with_stride(tensor: &Tensor, stride: usize) -> Line {
        Line::at(tensor.address as usize, tensor.dtype(), stride)
    }

    pub fn at(address: usize, dtype: DType, stride: usize) -> Line {
        Line { address, dtype, stride }
    }

    /// The parallel line that starts this many elements further on in memory.
    #[inline(always)]
    pub fn offset(self, elements: usize) -> Line {
        Line { address: self.address + elements * self.dtype.size(), ..self }
    }

    /// The rest of it, from `index` on.
    #[inline(always)]
    pub fn from(self, index: usize) -> Line {
        self.offset(index * self.stride)
    }

    /// Its first element, if it is contiguous f32 and so needs no copy.
    #[inline(always)]
    pub fn as_f32(self) -> Option<*mut f32> {
        (self.dtype == DType::F32 && self.stride == 1).then_some(self.address as *mut f32)
    }

    /// Asks for its first elements to be brought into the cache, if it is contiguous. They need not exist.
    #[inline(always)]
    pub fn prefetch(self, count: usize) {
        let bytes = if self.stride == 1 { count * self.dtype.size() } else { 0 };
        for line in 0..bytes.div_ceil(LINE_BYTES) {
            prefetch::<1>(self.address.wrapping_add(line * LINE_BYTES) as *const u8);
        }
    }

    /// Fills `to` with its first elements.
    pub unsafe fn read(self, to: &mut [f32]) {
        // SAFETY: the processor has these vectors, and the caller has the elements.
        with_floats!(V => unsafe { self.each_type::<V, false>(to.as_mut_ptr(), to.len()) })
    }

    /// Rounds `from` into its first elements.
    pub unsafe fn write(self, from: &[f32]) {
        // SAFETY: as in `read`. Nothing is written through the cast pointer.
        with_floats!(V => unsafe { self.each_type::<V, true>(from.as_ptr().cast_mut(), from.len()) })
    }

    unsafe fn each_type<V: Floats, const WRITES: bool>(self, wide: *mut f32, count: usize) {
        // SAFETY: the type is the line's own.
        unsafe {
            match self.dtype {
                DType::F16 => self.copy::<V, f16, WRITES>(wide, count),
                DType::BF16 => self.copy::<V, bf16, WRITES>(wide, count),
                _ => self.copy::<V, f32, WRITES>(wide, count),
            }
        }
    }

    unsafe fn copy<V, T, const WRITES: bool>(self, wide: *mut f32, count: usize)
    where
        V: Floats + Convert<T>,
        T: Element<Wide = f32>,
    {
        // SAFETY: both sides have `count` elements.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let (own, stride) = (self.address as *mut T, self.stride);
                    let whole = if stride == 1 { count - count % V::LANES } else { 0 };
                    for at in (0..whole).step_by(V::LANES) {
                        match WRITES {
                            true => V::load(wide.add(at)).store_narrow(own.add(at)),
                            false => V::load_wide(own.add(at).cast_const()).store(wide.add(at)),
                        }
                    }
                    for at in (whole..count).step_by(V::LANES) {
                        let (own, wide, rest) =
                            (own.add(at * stride), wide.add(at), V::LANES.min(count - at));
                        match WRITES {
                            true => V::load_first(wide, rest).scatter(own, stride, rest),
                            false => V::gather(own.cast_const(), stride, rest).store_first(wide, rest),
                        }
                    }
                },
            )
        }
    }
}
