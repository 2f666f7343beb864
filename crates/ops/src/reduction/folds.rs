//! The inner loops of reductions on a CPU. They have no branches, so that they become vector code.
//!
//! An i32 travels as the f32 with the same bits.

use super::Reduction;
use crate::cpu::simd::{Vector, with_floats};

trait Fold {
    const IDENTITY: f32;

    fn merge(a: f32, b: f32) -> f32;

    #[inline(always)]
    fn term(value: f32) -> f32 {
        value
    }
}

#[inline(always)]
pub fn integer(bits: f32) -> i32 {
    bits.to_bits() as i32
}

#[inline(always)]
const fn bits(integer: i32) -> f32 {
    f32::from_bits(integer as u32)
}

macro_rules! folds {
    ($($name:ident = $identity:expr, |$a:ident, $b:ident| $merge:expr $(, |$value:ident| $term:expr)?;)*) => {$(
        struct $name;

        impl Fold for $name {
            const IDENTITY: f32 = $identity;

            #[inline(always)]
            fn merge($a: f32, $b: f32) -> f32 {
                $merge
            }

            $(#[inline(always)]
            fn term($value: f32) -> f32 {
                $term
            })?
        }
    )*};
}

folds! {
    Sum = 0.0, |a, b| a + b;
    Squares = 0.0, |a, b| a + b, |value| value * value;
    Max = f32::NEG_INFINITY, |a, b| if (b > a) | b.is_nan() { b } else { a };
    Min = f32::INFINITY, |a, b| if (b < a) | b.is_nan() { b } else { a };
    IntegerSum = 0.0, |a, b| bits(integer(a).wrapping_add(integer(b)));
    IntegerMax = bits(i32::MIN), |a, b| bits(integer(a).max(integer(b)));
    IntegerMin = bits(i32::MAX), |a, b| bits(integer(a).min(integer(b)));
}

/// One [`Fold`], compiled for this processor.
#[derive(Clone, Copy)]
pub struct Loops {
    pub identity: f32,
    /// Adds a line to a total.
    pub along: unsafe fn(f32, &[f32]) -> f32,
    /// Adds an element to each total.
    pub across: unsafe fn(&mut [f32], &[f32]),
}

impl Loops {
    /// `ArgMax` gets the loops of `Max`.
    pub fn new(reduction: Reduction, is_float: bool) -> Loops {
        match (reduction, is_float) {
            (Reduction::Sum | Reduction::Mean, true) => Loops::of::<Sum>(),
            (Reduction::Sum | Reduction::Mean, false) => Loops::of::<IntegerSum>(),
            (Reduction::SumOfSquares, _) => Loops::of::<Squares>(),
            (Reduction::Max | Reduction::ArgMax, true) => Loops::of::<Max>(),
            (Reduction::Max | Reduction::ArgMax, false) => Loops::of::<IntegerMax>(),
            (Reduction::Min, true) => Loops::of::<Min>(),
            (Reduction::Min, false) => Loops::of::<IntegerMin>(),
        }
    }

    fn of<F: Fold>() -> Loops {
        with_floats!(V => Loops { identity: F::IDENTITY, along: along::<V, F>, across: across::<V, F> })
    }
}

unsafe fn along<V: Vector, F: Fold>(total: f32, values: &[f32]) -> f32 {
    // SAFETY: the caller has the instructions.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let (whole, rest) = values.as_chunks::<64>();
                let (eights, rest) = rest.as_chunks::<8>();
                let mut few = [F::IDENTITY; 8];
                if !whole.is_empty() {
                    let mut many = [F::IDENTITY; 64];
                    for values in whole {
                        add_terms::<F>(&mut many, values);
                    }
                    for (index, &part) in many.iter().enumerate() {
                        few[index % 8] = F::merge(few[index % 8], part);
                    }
                }
                for values in eights {
                    add_terms::<F>(&mut few, values);
                }
                let rest = rest.iter().fold(F::IDENTITY, |rest, &value| F::merge(rest, F::term(value)));
                F::merge(total, few.into_iter().fold(rest, F::merge))
            },
        )
    }
}

unsafe fn across<V: Vector, F: Fold>(totals: &mut [f32], values: &[f32]) {
    // SAFETY: the caller has the instructions.
    unsafe {
        V::enable(
            #[inline(always)]
            || add_terms::<F>(totals, values),
        )
    }
}

#[inline(always)]
fn add_terms<F: Fold>(totals: &mut [f32], values: &[f32]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = F::merge(*total, F::term(value));
    }
}
