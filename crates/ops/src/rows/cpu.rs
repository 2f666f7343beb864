//! Rows on a CPU. A kernel takes one contiguous row of each tensor, and sweeps it a few times while it is
//! in the cache. Kernels are compiled for each type, so that conversions hide behind the memory accesses.

use std::ops::Range;

use super::Rows;
use crate::cpu::cache::prefetch;
use crate::cpu::simd::{Convert, Element, Floats, MAX_LANES};

/// A vector that loads and stores `T`.
pub trait Sweeps<T: Float>: Floats + Convert<T> {}

impl<T: Float, V: Floats + Convert<T>> Sweeps<T> for V {}

pub trait Float: Element<Wide = f32> {}

impl<T: Element<Wide = f32>> Float for T {}

/// `kernel::<V, T>` as a function pointer, for this processor and the type of a tensor.
macro_rules! kernel_for {
    ($tensor:expr, $kernel:ident) => {
        $crate::cpu::simd::with_floats!(V => match $tensor.dtype() {
            anywarp_core::DType::F16 => $kernel::<V, anywarp_core::f16>,
            anywarp_core::DType::BF16 => $kernel::<V, anywarp_core::bf16>,
            _ => $kernel::<V, f32>,
        })
    };
}
pub(crate) use kernel_for;

impl<const N: usize> Rows<'_, N> {
    /// A guess at the time of a row, from that of an element.
    pub fn nanos(&self, element_nanos: f32) -> f32 {
        15.0 + self.length as f32 * element_nanos
    }

    /// The first element of the row in each tensor.
    #[inline]
    pub fn addresses(&self, row: usize) -> [*mut u8; N] {
        let offsets = self.starts.offsets(row);
        std::array::from_fn(|index| {
            let tensor = self.tensors[index];
            (tensor.address as *mut u8).wrapping_add(offsets[index] * tensor.dtype().size())
        })
    }

    /// Gives `kernel` each row, or a contiguous copy of it. It must fill the row of the tensor `output`.
    ///
    /// # Safety
    /// The tensors are held, and no other thread has these rows of the output.
    pub unsafe fn visit(
        &self,
        rows: Range<usize>,
        output: Option<usize>,
        kernel: &mut dyn FnMut([*mut u8; N]),
    ) {
        if self.steps == [1; N] {
            return rows.for_each(|row| kernel(self.addresses(row)));
        }
        let mut copies = self.steps.map(|step| vec![0u32; if step == 1 { 0 } else { self.length }]);
        let is_wide = self.tensors[0].dtype().size() == 4;
        let copy = if is_wide { copy_strided::<u32> } else { copy_strided::<u16> };
        for row in rows {
            let own = self.addresses(row);
            let mut given = own;
            for index in (0..N).filter(|&index| self.steps[index] != 1) {
                given[index] = copies[index].as_mut_ptr().cast();
                if output != Some(index) {
                    // SAFETY: the row and its copy both have this length.
                    unsafe { copy((own[index], self.steps[index]), (given[index], 1), self.length) };
                }
            }
            kernel(given);
            if let Some(index) = output.filter(|&index| self.steps[index] != 1) {
                // SAFETY: as above.
                unsafe { copy((given[index], 1), (own[index], self.steps[index]), self.length) };
            }
        }
    }
}

unsafe fn copy_strided<T: Copy>(from: (*mut u8, usize), to: (*mut u8, usize), count: usize) {
    for index in 0..count {
        // SAFETY: the caller has `count` elements on each side.
        unsafe { *to.0.cast::<T>().add(index * to.1) = *from.0.cast::<T>().add(index * from.1) };
    }
}

/// One vector's elements of a row. The unsafe methods take the start of a row that has them.
#[derive(Clone, Copy)]
pub struct At {
    index: usize,
    count: usize,
}

impl At {
    /// Lanes past the row's end are zero.
    #[inline(always)]
    pub unsafe fn load<V: Convert<T>, T: Element>(self, row: *mut T) -> V {
        // SAFETY: the row has these elements.
        unsafe { V::gather(row.add(self.index).cast_const(), 1, self.count) }
    }

    #[inline(always)]
    pub unsafe fn store<V: Convert<T>, T: Element>(self, row: *mut T, values: V) {
        // SAFETY: the row has these elements.
        unsafe { values.scatter(row.add(self.index), 1, self.count) }
    }

    /// Asks for this part of the next row, so that memory is busy during a sweep that reads only the cache.
    #[inline(always)]
    pub fn prefetch_next<T>(self, row: *mut T, length: usize) {
        // A longer one would push this row out.
        let ahead = if length * size_of::<T>() <= 1 << 16 { length } else { 0 };
        prefetch::<2>(row.wrapping_add(ahead + self.index).cast_const().cast());
    }

    /// Makes zero the lanes past the row's end, which must be finite.
    #[inline(always)]
    pub fn or_zero<V: Floats>(self, values: V) -> V {
        if self.count == V::LANES { values } else { values.mul(self.pick(values, &[[1.0; _], [0.0; _]])) }
    }

    /// As [`At::or_zero`].
    #[inline(always)]
    pub fn or_minus_infinity<V: Floats>(self, values: V) -> V {
        const TERMS: &[[f32; MAX_LANES]; 2] = &[[0.0; _], [f32::NEG_INFINITY; _]];
        if self.count == V::LANES { values } else { values.add(self.pick(values, TERMS)) }
    }

    /// The first value in the row's lanes, and the second in the others.
    #[inline(always)]
    fn pick<V: Floats>(self, _proof: V, values: &[[f32; MAX_LANES]; 2]) -> V {
        // SAFETY: a vector exists, and there are `MAX_LANES` numbers on each side of the middle.
        unsafe { V::load(values.as_ptr().cast::<f32>().add(MAX_LANES - self.count)) }
    }
}

#[inline(always)]
pub fn sweep<V: Floats>(length: usize, body: impl Fn(At)) {
    let mut index = 0;
    while index + V::LANES <= length {
        body(At { index, count: V::LANES });
        index += V::LANES;
    }
    if index < length {
        body(At { index, count: length - index });
    }
}

/// A sweep that carries `N` vectors. Several chains of them run at once, and each is short, so that
/// rounding errors stay small in a long row.
#[inline(always)]
pub fn fold<V: Floats, const N: usize>(
    length: usize,
    identity: V,
    merge: impl Fn(V, V) -> V,
    body: impl Fn(At, [V; N]) -> [V; N],
) -> [V; N] {
    const LONGEST_CHAIN: usize = 128;
    let chains = if N > 2 { 2 } else { 4 };
    let (mut index, mut totals) = (0, [identity; N]);
    while index + chains * V::LANES <= length {
        let mut parts = [[identity; N]; 4];
        for _ in 0..LONGEST_CHAIN.min((length - index) / (chains * V::LANES)) {
            for part in &mut parts[..chains] {
                *part = body(At { index, count: V::LANES }, *part);
                index += V::LANES;
            }
        }
        for (at, total) in totals.iter_mut().enumerate() {
            let pair = merge(parts[0][at], parts[1][at]);
            *total = merge(*total, if N > 2 { pair } else { merge(pair, merge(parts[2][at], parts[3][at])) });
        }
    }
    while index < length {
        totals = body(At { index, count: V::LANES.min(length - index) }, totals);
        index += V::LANES;
    }
    totals
}

/// The totals of a [`fold`] whose body adds to `N` sums.
///
/// # Safety
/// The processor has `V`.
#[inline(always)]
pub unsafe fn sums<V: Floats, const N: usize>(
    length: usize,
    body: impl Fn(At, [V; N]) -> [V; N],
) -> [f32; N] {
    // SAFETY: the caller has the instructions.
    let zero = unsafe { V::zero() };
    let vectors = fold(
        length,
        zero,
        #[inline(always)]
        |a, b| a.add(b),
        body,
    );
    let mut sums = [0.0; N];
    for (sum, vector) in sums.iter_mut().zip(vectors) {
        *sum = vector.sum_of_lanes();
    }
    sums
}
