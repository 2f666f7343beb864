//! The activation functions on slices.

use super::simd::Lane;
use crate::Activation;
use crate::real::Real;

pub trait Activate: Lane {
    fn activate(values: &mut [Self], activation: Activation);
}

impl Activate for i32 {
    /// Operations refuse integers with any but `Relu`.
    #[inline(always)]
    fn activate(values: &mut [i32], _: Activation) {
        for value in values {
            *value = 0.max(*value);
        }
    }
}

impl<T: Lane + Real> Activate for T {
    #[inline(always)]
    fn activate(values: &mut [T], activation: Activation) {
        // Each has a loop of its own, which becomes vector code.
        macro_rules! loops {
            ($($name:ident),*) => {
                match activation {
                    $(Activation::$name => {
                        for value in values {
                            *value = Activation::$name.apply(*value);
                        }
                    })*
                }
            };
        }
        loops!(Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid)
    }
}
