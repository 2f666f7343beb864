//! Arrays, of which the compiler makes what it can. They work on any processor.

use std::array::from_fn;

use anywarp_core::{bf16, f16};

use super::{Convert, Lane};

macro_rules! array {
    ($name:ident = [$lane:ty; $lanes:literal], $($element:ty),*) => {
        vector! {
            $name([$lane; $lanes]) = [$lane; $lanes], registers 16;
            splat(value) = [value; $lanes];
            add(a, b) = from_fn(|lane| a[lane].plus(b[lane]));
            mul_add(.., c) = from_fn(|lane| a[lane].times(b[lane]).plus(c[lane]));
            zip(..) = from_fn(|half| from_fn(|lane| [a, b][lane % 2][(half * $lanes + lane) / 2]));
        }
        $(impl Convert<$element> for $name {})*
    };
}

array!(F32 = [f32; 4], f32, f16, bf16);
array!(F64 = [f64; 2], f64);
array!(I32 = [i32; 4], i32, i8);

floats! {
    F32, "plain", |a, b| {
        sub = from_fn(|lane| a[lane] - b[lane]);
        mul = from_fn(|lane| a[lane] * b[lane]);
        div = from_fn(|lane| a[lane] / b[lane]);
        max = from_fn(|lane| if a[lane] > b[lane] { a[lane] } else { b[lane] });
        min = from_fn(|lane| if a[lane] < b[lane] { a[lane] } else { b[lane] });
    } {
        low_bits_as_exponent = a.map(|lane| f32::from_bits(lane.to_bits() << 23));
        sqrt = a.map(f32::sqrt);
        swap_neighbours = from_fn(|lane| a[lane ^ 1]);
    }
    if_at_most(.., then, otherwise) = from_fn(|lane| if a[lane] <= b[lane] { then[lane] } else { otherwise[lane] })
}
