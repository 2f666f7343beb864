//! On the CPU, a run of elements at a time. The compiler vectorises the loops over a run.

use std::mem::MaybeUninit;

use anywarp_core::{DType, Numeric, Result, Stream, bf16, f16};
use smallvec::SmallVec;

use super::formula::Number;
use super::{Array, Formula, Measure, Scalar};
use crate::Tensor;
use crate::cpu::simd::{Vector, with_floats};
use crate::cpu::{self, parallel};

const RUN: usize = 256;
/// The lines that are done together, so that a transposed array's cache lines are used whole.
const BAND: usize = 16;
/// The elements that one task sums. It is fixed, so that results do not depend on the threads.
const PART: usize = 64 * RUN;
const LANES: usize = 16;
const ELEMENT_NANOS: f32 = 0.3;

type Buffer<T> = [MaybeUninit<T>; RUN];

/// Evenly spaced elements. Its unsafe methods need those that they name to exist.
#[derive(Clone, Copy)]
struct Run {
    address: usize,
    dtype: DType,
    stride: isize,
}

macro_rules! with_element {
    ($dtype:expr, $type:ident => $body:expr) => {
        with_element!($dtype, $type, $body, F64 f64, F16 f16, BF16 bf16, I8 i8, I32 i32)
    };
    ($dtype:expr, $type:ident, $body:expr, $($name:ident $each:ty),*) => {
        match $dtype {
            $(DType::$name => { type $type = $each; $body })*
            _ => { type $type = f32; $body }
        }
    };
}

impl Run {
    fn first_of(tensor: &Tensor) -> Run {
        Run { address: tensor.address as usize, dtype: tensor.dtype(), stride: 1 }
    }

    fn within(array: &Array, line: usize, index: usize) -> Run {
        let ((first, [down, stride]), start) = (array.steps(), Run::first_of(&array.tensor));
        let offset = (first + line as isize * down + index as isize * stride) as usize;
        Run { address: start.address + offset * start.dtype.size(), stride, ..start }
    }

    fn element<E>(self, index: usize) -> *mut E {
        (self.address as *mut E).wrapping_offset(index as isize * self.stride)
    }

    /// Its first elements: in place, or else in `buffer`.
    unsafe fn read<T: Numeric>(self, count: usize, buffer: &mut Buffer<T>) -> *const T {
        if self.dtype == T::DTYPE && self.stride == 1 {
            return self.element(0);
        }
        let slots = buffer[..count].iter_mut().enumerate();
        // SAFETY: the caller has the elements, and they are of this type.
        unsafe {
            match self.dtype == T::DTYPE {
                true => slots.for_each(|(at, slot)| _ = slot.write(*self.element(at))),
                false => with_element!(self.dtype, E => slots.for_each(|(at, slot)| {
                    slot.write(T::from_f64((*self.element::<E>(at)).to_f64()));
                })),
            }
        }
        buffer.as_ptr().cast()
    }

    unsafe fn write<T: Numeric>(self, values: &[T]) {
        let each = values.iter().enumerate();
        // SAFETY: as in `read`.
        unsafe {
            match self.dtype == T::DTYPE {
                true if self.stride == 1 => self.element::<T>(0).copy_from(values.as_ptr(), values.len()),
                true => each.for_each(|(at, &value)| *self.element(at) = value),
                false => with_element!(self.dtype, E => each.for_each(|(at, value)| {
                    *self.element(at) = <E as Numeric>::from_f64(value.to_f64());
                })),
            }
        }
    }
}

pub fn map(stream: &Stream, formula: Formula, scalars: &[Scalar], arrays: &[Array]) -> Result<()> {
    let shape = arrays[0].tensor.shape();
    if shape[1] < BAND && shape[0] > shape[1] {
        let turned = arrays.iter().map(Array::transposed).collect::<Result<Vec<_>>>()?;
        return map(stream, formula, scalars, &turned);
    }
    let mut tensors: SmallVec<[&Tensor; 5]> = arrays.iter().map(|array| &array.tensor).collect();
    tensors.extend(scalars.iter().filter_map(|it| if let Scalar::Device(it) = it { Some(it) } else { None }));
    cpu::run(stream, &tensors, &tensors[..formula.outputs()], || {
        // SAFETY: the tensors are checked and held.
        unsafe {
            match arrays[0].tensor.dtype() {
                DType::F64 => map_as::<f64>(formula, scalars, arrays),
                _ => map_as::<f32>(formula, scalars, arrays),
            }
        }
        Ok(())
    })
}

unsafe fn map_as<T: Numeric + Number>(formula: Formula, scalars: &[Scalar], arrays: &[Array]) {
    let scalars = [0, 1].map(|index| match scalars.get(index) {
        Some(Scalar::Host(value)) => T::from_f64(*value),
        // SAFETY: it has one element, of this type.
        Some(Scalar::Device(tensor)) => unsafe { *Run::first_of(tensor).element(0) },
        None => T::ZERO,
    });
    let (lines, length) = (arrays[0].tensor.shape()[0], arrays[0].tensor.shape()[1]);
    let across = length.div_ceil(RUN);
    let nanos = ELEMENT_NANOS * (lines.min(BAND) * length.min(RUN)) as f32;
    parallel(lines.div_ceil(BAND) * across, nanos, |tiles, _| {
        let (mut buffers, mut results) = ([[MaybeUninit::<T>::uninit(); RUN]; 3], [[T::ZERO; RUN]; 2]);
        let unused = [T::ZERO; RUN];
        for tile in tiles {
            let (first_line, start) = (tile / across * BAND, tile % across * RUN);
            let count = RUN.min(length - start);
            for line in first_line..lines.min(first_line + BAND) {
                // SAFETY: the runs are within the arrays, and no other thread writes them.
                unsafe {
                    let inputs = [0, 1, 2].map(|index| match arrays.get(index) {
                        Some(array) if formula.reads(index) => {
                            Run::within(array, line, start).read(count, &mut buffers[index])
                        }
                        _ => unused.as_ptr(),
                    });
                    let inputs = inputs.map(|input| std::slice::from_raw_parts(input, count));
                    with_floats!(V => apply::<V, T>(formula, scalars, inputs, &mut results));
                    for (array, values) in arrays[..formula.outputs()].iter().zip(&results) {
                        Run::within(array, line, start).write(&values[..count]);
                    }
                }
            }
        }
    });
}

unsafe fn apply<V: Vector, T: Number>(
    formula: Formula,
    scalars: [T; 2],
    [z, x, y]: [&[T]; 3],
    [new_z, new_x]: &mut [[T; RUN]; 2],
) {
    // A loop for each formula, so that none has a branch.
    macro_rules! loops {
        ($($name:ident)*) => {
            match formula {
                $(Formula::$name => for at in 0..z.len().min(x.len()).min(y.len()).min(RUN) {
                    let results = Formula::$name.apply(scalars, [z[at], x[at], y[at]]);
                    new_z[at] = results[0];
                    if Formula::$name.outputs() == 2 {
                        new_x[at] = results[1];
                    }
                })*
            }
        };
    }
    // SAFETY: the caller has these vectors.
    unsafe {
        V::enable(
            #[inline(always)]
            || loops!(Zero Copy Scale Sum Product AddProduct Swap Rotate),
        )
    }
}

pub fn reduce(stream: &Stream, measure: Measure, vectors: &[Array], result: &Tensor) -> Result<()> {
    let reads = [&vectors[0].tensor, &vectors[vectors.len() - 1].tensor];
    cpu::run(stream, &reads, &[result], || {
        // SAFETY: the tensors are checked and held.
        unsafe {
            let value = match (measure.is_index(), reads[0].dtype()) {
                (true, DType::F64) => index::<f64>(measure, vectors),
                (true, _) => index::<f32>(measure, vectors),
                (false, DType::F64) => sum::<f64>(measure, vectors),
                (false, _) => sum::<f32>(measure, vectors),
            };
            Run::first_of(result).write(&[value]);
        }
        Ok(())
    })
}

/// The state of each part, once `step` has seen each of its runs: its start, and those of two vectors.
unsafe fn fold_parts<T: Numeric, S: Copy + Send + Sync>(
    vectors: &[Array],
    initial: S,
    step: impl Fn(&mut S, usize, [&[T]; 2]) + Sync,
) -> impl Iterator<Item = S> {
    let length = vectors[0].tensor.len();
    let parts: SmallVec<[_; 1]> = (0..length.div_ceil(PART)).map(|_| std::sync::OnceLock::new()).collect();
    parallel(parts.len(), ELEMENT_NANOS * length.min(PART) as f32, |range, _| {
        let mut buffers = [[MaybeUninit::<T>::uninit(); RUN]; 2];
        for part in range {
            let mut state = initial;
            for start in (part * PART..length.min((part + 1) * PART)).step_by(RUN) {
                let count = RUN.min(length - start);
                // SAFETY: the run is within the vector.
                let mut read = |index: usize| unsafe {
                    let first = Run::within(&vectors[index], 0, start).read(count, &mut buffers[index]);
                    std::slice::from_raw_parts(first, count)
                };
                let x = read(0);
                step(&mut state, start, [x, if vectors.len() > 1 { read(1) } else { x }]);
            }
            parts[part].get_or_init(|| state);
        }
    });
    parts.into_iter().filter_map(|part| part.into_inner())
}

unsafe fn sum<T: Numeric + Number>(measure: Measure, vectors: &[Array]) -> f64 {
    // SAFETY: the caller has the vectors' elements, and the processor has these instructions.
    let parts = unsafe {
        fold_parts(
            vectors,
            [[T::ZERO; LANES]; 3],
            |sums, _, runs| with_floats!(V => add_run::<V, T>(measure, sums, runs)),
        )
    };
    let mut totals = [0.0; 3];
    for part in parts {
        for (total, lanes) in totals.iter_mut().zip(&part[..measure.sums()]) {
            *total += lanes.iter().map(|lane| lane.to_f64()).sum::<f64>();
        }
    }
    measure.finish(totals.map(T::from_f64)).to_f64()
}

unsafe fn add_run<V: Vector, T: Number>(measure: Measure, sums: &mut [[T; LANES]; 3], [x, y]: [&[T]; 2]) {
    macro_rules! add {
        ($measure:expr) => {{
            let mut held = *sums;
            let ((whole_x, rest_x), (whole_y, rest_y)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
            for (x, y) in whole_x.iter().zip(whole_y) {
                add_lanes($measure, &mut held, x, y);
            }
            *sums = held;
            add_lanes($measure, sums, rest_x, rest_y);
        }};
    }
    // SAFETY: the caller has these vectors.
    unsafe {
        V::enable(
            #[inline(always)]
            || match measure {
                Measure::Dot => add!(Measure::Dot),
                Measure::Norm => add!(Measure::Norm),
                _ => add!(Measure::SumOfMagnitudes),
            },
        )
    }
}

#[inline(always)]
fn add_lanes<T: Number>(measure: Measure, [first, small, large]: &mut [[T; LANES]; 3], x: &[T], y: &[T]) {
    for lane in 0..x.len().min(y.len()).min(LANES) {
        [first[lane], small[lane], large[lane]] =
            measure.add([first[lane], small[lane], large[lane]], x[lane], y[lane]);
    }
}

unsafe fn index<T: Numeric + Number>(measure: Measure, vectors: &[Array]) -> f64 {
    let none = (T::from_f64(f64::NEG_INFINITY), 0);
    let better =
        |best: (T, usize), next: (T, usize)| if next.0 > best.0 || best.1 == 0 { next } else { best };
    // SAFETY: the caller has the vector's elements.
    let parts = unsafe {
        fold_parts(vectors, none, |best, start, [run, _]: [&[T]; 2]| {
            *best = run.iter().map(|&x| measure.rank(x)).zip(start + 1..).fold(*best, better);
        })
    };
    parts.fold(none, better).1 as f64
}
