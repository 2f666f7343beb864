//! Winograd's F(4, 3) along one axis, which interpolates at 0, ±A, ±B and infinity.

use crate::cpu::simd::Floats;

// These are exact in f32, and give a third of the rounding error of the usual 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
// Lagrange's factors at those points.
const AT_A: f32 = 1.0 / (2.0 * A * A * (A * A - B * B));
const AT_B: f32 = 1.0 / (2.0 * B * B * (B * B - A * A));

/// Applies a transform down each column of a square, and then along each row.
macro_rules! both_ways {
    (
        $transform:path, $from:literal => $to:literal,
        |$row:ident, $column:ident| $load:expr, |$new_row:ident, $new_column:ident, $value:ident| $store:expr
    ) => {
        let mut columns = [[V::zero(); $to]; $from];
        #[allow(clippy::needless_range_loop)]
        for $column in 0..$from {
            let mut line = [V::zero(); $from];
            for $row in 0..$from {
                line[$row] = $load;
            }
            columns[$column] = $transform(line);
        }
        #[allow(clippy::needless_range_loop)]
        for $new_row in 0..$to {
            let mut line = [V::zero(); $from];
            for column in 0..$from {
                line[column] = columns[column][$new_row];
            }
            let line = $transform(line);
            for $new_column in 0..$to {
                let $value = line[$new_column];
                $store;
            }
        }
    };
}
pub(super) use both_ways;

/// `factor * vector + addend`
#[inline(always)]
fn scaled<V: Floats>(factor: f32, vector: V, addend: V) -> V {
    vector.mul_add(vector.constant(factor), addend)
}

#[inline(always)]
fn times<V: Floats>(factor: f32, vector: V) -> V {
    vector.mul(vector.constant(factor))
}

#[inline(always)]
pub fn inputs<V: Floats>([d0, d1, d2, d3, d4, d5]: [V; 6]) -> [V; 6] {
    const PRODUCT: f32 = A * A * B * B;
    const SUM: f32 = A * A + B * B;
    let (even_a, odd_a) = (scaled(-B * B, d2, d4), scaled(-B * B, d1, d3));
    let (even_b, odd_b) = (scaled(-A * A, d2, d4), scaled(-A * A, d1, d3));
    [
        scaled(PRODUCT, d0, scaled(-SUM, d2, d4)),
        scaled(A, odd_a, even_a),
        scaled(-A, odd_a, even_a),
        scaled(B, odd_b, even_b),
        scaled(-B, odd_b, even_b),
        scaled(PRODUCT, d1, scaled(-SUM, d3, d5)),
    ]
}

#[inline(always)]
pub fn weights<V: Floats>([g0, g1, g2]: [V; 3]) -> [V; 6] {
    let (even_a, even_b) = (times(AT_A, scaled(A * A, g2, g0)), times(AT_B, scaled(B * B, g2, g0)));
    [
        times(1.0 / (A * A * B * B), g0),
        scaled(AT_A * A, g1, even_a),
        scaled(-AT_A * A, g1, even_a),
        scaled(AT_B * B, g1, even_b),
        scaled(-AT_B * B, g1, even_b),
        g2,
    ]
}

#[inline(always)]
pub fn sums<V: Floats>([m0, m1, m2, m3, m4, m5]: [V; 6]) -> [V; 4] {
    let (even_a, odd_a, even_b, odd_b) = (m1.add(m2), m1.sub(m2), m3.add(m4), m3.sub(m4));
    [
        m0.add(even_a).add(even_b),
        scaled(A, odd_a, times(B, odd_b)),
        scaled(A * A, even_a, times(B * B, even_b)),
        scaled(A * A * A, odd_a, scaled(B * B * B, odd_b, m5)),
    ]
}

/// The transpose of [`sums`].
#[inline(always)]
pub fn sums_backward<V: Floats>([y0, y1, y2, y3]: [V; 4]) -> [V; 6] {
    let (even_a, odd_a) = (scaled(A * A, y2, y0), scaled(A * A, y3, y1));
    let (even_b, odd_b) = (scaled(B * B, y2, y0), scaled(B * B, y3, y1));
    [
        y0,
        scaled(A, odd_a, even_a),
        scaled(-A, odd_a, even_a),
        scaled(B, odd_b, even_b),
        scaled(-B, odd_b, even_b),
        y3,
    ]
}

/// The transpose of [`weights`].
#[inline(always)]
pub fn weights_backward<V: Floats>([m0, m1, m2, m3, m4, m5]: [V; 6]) -> [V; 3] {
    let (even_a, even_b) = (times(AT_A, m1.add(m2)), times(AT_B, m3.add(m4)));
    [
        scaled(1.0 / (A * A * B * B), m0, even_a.add(even_b)),
        scaled(AT_A * A, m1.sub(m2), times(AT_B * B, m3.sub(m4))),
        scaled(A * A, even_a, scaled(B * B, even_b, m5)),
    ]
}
