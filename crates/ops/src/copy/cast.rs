//! Converts lines of elements on the CPU. Each goes by way of a type that holds it exactly, so it is rounded once.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use anywarp_core::DType;

use crate::Tensor;
use crate::cpu::Line;

/// The elements that are converted at once.
const BLOCK: usize = 512;

/// Evenly spaced elements of any type.
#[derive(Clone, Copy)]
pub struct Elements {
    pub address: usize,
    pub dtype: DType,
    pub stride: usize,
}

/// `by_size!(dtype, T => expression)` evaluates it with `T` as the unsigned integer of that type's size.
macro_rules! by_size {
    ($dtype:expr, $name:ident => $body:expr) => {
        by_size!(@each $dtype, $name, $body, 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    (@each $dtype:expr, $name:ident, $body:expr, $($size:pat => $type:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $name = $type;
                $body
            })*
        }
    };
}
pub(super) use by_size;

impl Elements {
    /// Along the last axis, from this offset.
    pub fn row(tensor: &Tensor, offset: usize) -> Elements {
        let (dtype, stride) = (tensor.dtype(), tensor.strides().last().copied().unwrap_or(1));
        Elements { address: tensor.address as usize + offset * dtype.size(), dtype, stride }
    }

    fn from(self, index: usize) -> Elements {
        Elements { address: self.address + index * self.stride * self.dtype.size(), ..self }
    }

    fn line(self) -> Line {
        Line::at(self.address, self.dtype, self.stride)
    }

    fn dense<T>(start: *mut T, dtype: DType) -> Elements {
        Elements { address: start as usize, dtype, stride: 1 }
    }
}

/// `value` as an element of `dtype`, in the low bits.
pub fn bits_of(mut value: f64, dtype: DType) -> u64 {
    let mut bits = 0u64;
    // SAFETY: each side has room for one element, and is aligned for any.
    unsafe { convert(Elements::dense(&raw mut value, DType::F64), Elements::dense(&raw mut bits, dtype), 1) };
    bits
}

/// # Safety
/// Both have `count` elements, which nothing else uses. They share none, unless they are the same places.
pub unsafe fn convert(from: Elements, to: Elements, count: usize) {
    use DType::*;
    // SAFETY: each way touches only the caller's elements, as their own types or as integers of that size.
    unsafe {
        if from.dtype == to.dtype && (from.stride, to.stride) == (1, 1) {
            return std::ptr::copy(from.address as *const u8, to.address as *mut u8, count * to.dtype.size());
        } else if from.dtype == to.dtype {
            return by_size!(to.dtype, T => each(from, to, count, |bits: T| bits));
        }
        match (from.dtype, to.dtype, from.line().as_f32(), to.line().as_f32()) {
            (_, F16 | BF16, Some(wide), _) => return to.line().write(from_raw_parts(wide, count)),
            (F16 | BF16, _, _, Some(wide)) => return from.line().read(from_raw_parts_mut(wide, count)),
            _ => {}
        }
        let mut buffer = MaybeUninit::<[u64; BLOCK]>::uninit();
        let start = buffer.as_mut_ptr();
        for at in (0..count).step_by(BLOCK) {
            let (from, to, count) = (from.from(at), to.from(at), BLOCK.min(count - at));
            macro_rules! through {
                ($wide:ty, $dtype:ident, $widen:expr) => {{
                    each(from, Elements::dense(start, $dtype), count, $widen);
                    <$wide>::narrow(start.cast(), to, count)
                }};
            }
            match from.dtype {
                F16 | BF16 | F32 => {
                    from.line().read(from_raw_parts_mut(start.cast(), count));
                    f32::narrow(start.cast(), to, count)
                }
                F64 => through!(f64, F64, |x: f64| x),
                I8 => through!(i32, I32, |x: i8| i32::from(x)),
                I16 => through!(i32, I32, |x: i16| i32::from(x)),
                I32 => through!(i32, I32, |x: i32| x),
                U32 => through!(i64, I64, |x: u32| i64::from(x)),
                I64 => through!(i64, I64, |x: i64| x),
                U64 => through!(u64, U64, |x: u64| x),
                _ => through!(i32, I32, |x: u8| i32::from(x)),
            }
        }
    }
}

/// The sizes of `A` and `B` are those of the elements.
#[inline(always)]
unsafe fn each<A: Copy, B>(from: Elements, to: Elements, count: usize, function: impl Fn(A) -> B) {
    let (source, target) = (from.address as *const A, to.address as *mut B);
    // SAFETY: the caller has `count` elements of each.
    unsafe {
        if (from.stride, to.stride) == (1, 1) {
            (0..count).for_each(|at| target.add(at).write(function(source.add(at).read())));
        } else {
            (0..count).for_each(|at| {
                target.add(at * to.stride).write(function(source.add(at * from.stride).read()))
            });
        }
    }
}

trait Wide: Copy {
    /// Converts `count` values, of a block at most, into as many elements.
    unsafe fn narrow(values: *mut Self, to: Elements, count: usize);
}

macro_rules! wide {
    ($($type:ty, $dtype:ident: $for_half:expr;)*) => {$(
        impl Wide for $type {
            #[allow(clippy::unnecessary_cast)]
            unsafe fn narrow(values: *mut $type, to: Elements, count: usize) {
                let from = Elements::dense(values, DType::$dtype);
                // SAFETY: the caller has the elements, and the buffer holds a block.
                unsafe {
                    match to.dtype {
                        DType::F16 | DType::BF16 => {
                            let mut buffer = MaybeUninit::<[f32; BLOCK]>::uninit();
                            each(from, Elements::dense(buffer.as_mut_ptr(), DType::F32), count, $for_half);
                            to.line().write(from_raw_parts(buffer.as_ptr().cast(), count));
                        }
                        DType::F32 => each(from, to, count, |x: $type| x as f32),
                        DType::F64 => each(from, to, count, |x: $type| x as f64),
                        DType::I8 => each(from, to, count, |x: $type| x as i8),
                        DType::I16 => each(from, to, count, |x: $type| x as i16),
                        DType::I32 => each(from, to, count, |x: $type| x as i32),
                        DType::I64 => each(from, to, count, |x: $type| x as i64),
                        DType::U8 => each(from, to, count, |x: $type| x as u8),
                        DType::U32 => each(from, to, count, |x: $type| x as u32),
                        DType::U64 => each(from, to, count, |x: $type| x as u64),
                        _ => each(from, to, count, |x: $type| x != 0 as $type),
                    }
                }
            }
        }
    )*};
}

wide! {
    f32, F32: |x: f32| x;
    f64, F64: round_to_odd;
    i32, I32: |x: i32| round_to_odd(x.into());
    i64, I64: |x: i64| integer_to_odd(x.unsigned_abs()) * x.signum() as f32;
    u64, U64: integer_to_odd;
}

/// An inexact result takes its odd neighbour, so that rounding it again to f16 or bf16 meets no false tie.
fn round_to_odd(x: f64) -> f32 {
    let near = x as f32;
    let (size, near_size) = (x.abs(), f64::from(near.abs()));
    let toward_zero = near.to_bits() - u32::from(near_size > size);
    f32::from_bits(toward_zero | u32::from(near_size != size))
}

fn integer_to_odd(x: u64) -> f32 {
    // The bits that f64 cannot hold matter only by being non-zero.
    let exact = if x >> 53 == 0 { x } else { x & !0x7ff | u64::from(x & 0x7ff != 0) << 11 };
    round_to_odd(exact as f64)
}
