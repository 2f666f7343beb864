//! Sine, cosine and tangent: take out a number of quarter turns, and approximate the rest.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use anywarp_ir::{BinaryOp, Expr, Type};

use super::tables;
use crate::passes::expand::float::{Float, branch, two_to};
use crate::passes::expand::wide::Wide;

/// Which arguments the code must handle.
#[derive(Clone, Copy, PartialEq)]
pub enum Arguments {
    /// All but those for which [`is_huge`] holds.
    Moderate,
    Any,
}

/// Whether three parts of π/2 are too few to reduce `x`.
pub fn is_huge(x: Expr) -> Expr {
    x.abs().gt(two_to(x.pick(17, 40)))
}

/// `|x|` as a number of quarter turns, in the low bits of an integer, and a rest within about ±π/4.
/// The rest's `lo` is filled in only if `precise`.
fn reduce(x: Expr, arguments: Arguments, precise: bool) -> (Expr, Wide) {
    let a = x.abs();
    let moderate = || {
        let rounded = a.fma(FRAC_2_PI, a.rounder());
        let turns = rounded - a.rounder();
        let half_pi = tables::HALF_PI.values(a.ty());
        let exact = turns.fma(-half_pi[0], a);
        let rest = if precise {
            let Wide { hi, lo } = Wide::from(exact) + Wide::product(turns, a.constant(-half_pi[1]));
            Wide::sum(hi, turns.fma(-half_pi[2], lo))
        } else {
            turns.fma(-half_pi[2], turns.fma(-half_pi[1], exact)).into()
        };
        [rounded.to_bits(), rest.hi, rest.lo]
    };
    let [quadrant, hi, lo] = match arguments {
        Arguments::Moderate => moderate(),
        Arguments::Any => branch(is_huge(x), || reduce_huge(a), moderate),
    };
    (quadrant, Wide { hi, lo })
}

/// Payne and Hanek's reduction: multiplies the mantissa by just those digits of 2/π that affect the
/// product modulo 4. Gives the quadrant and the two parts of the rest.
fn reduce_huge(a: Expr) -> [Expr; 3] {
    let (bits, shift, width) = (a.to_bits(), a.fraction_bits(), i64::from(a.ty().bits()));
    let mantissa = (bits & ((1 << shift) - 1)) | (1 << shift);
    let [first, second, third] = two_over_pi_from((bits >> shift) - (a.exponent_bias() + shift + 2));

    // The fraction of a whole turn, in two words.
    let middle = mantissa * second;
    let low = middle + mantissa.binary(BinaryOp::MulHighU, third);
    let carry = low.lt_u(middle).cast_u(bits.ty());
    let high = mantissa * first + mantissa.binary(BinaryOp::MulHighU, second) + carry;
    let quadrant = (high + (1 << (width - 3))) >> (width - 2);

    // The signed rest, in three pieces that convert exactly.
    let (quarter, half) = (width / 4, width / 2);
    let [top, centre, bottom] = [
        ((high << 2).shr_s(quarter + 2), width + quarter),
        (((high & ((1 << quarter) - 1)) << half) | (low >> half), half),
        (low & ((1 << half) - 1), 0),
    ]
    .map(|(digits, place)| digits.cast(a.ty()) * two_to(place + 2 - 2 * width));
    let quarter_turns = Wide::ordered_sum(top, centre).plus_small(bottom).normalised();
    let rest = (quarter_turns * Wide::constant(&tables::HALF_PI, a)).normalised();
    [quadrant, rest.hi.unless(a.eq(f64::INFINITY), f64::NAN), rest.lo]
}

/// Three words of 2/π, skipping `skipped` binary places, which may be up to a word below zero.
fn two_over_pi_from(skipped: Expr) -> [Expr; 3] {
    let width = i64::from(skipped.ty().bits());
    let digits = tables::TWO_OVER_PI_DIGITS.into_iter();
    let digits: Vec<u64> = match skipped.ty() {
        Type::I32 => digits.flat_map(|word| [word >> 32, word]).take(7).collect(),
        _ => digits.collect(),
    };
    let mut words: Vec<_> = [0].iter().chain(&digits).map(|&word| skipped.constant(word as i64)).collect();

    // A barrel shifter: each bit of the position moves the words, or does not.
    let position = skipped + width;
    for step in (0..=(words.len() - 4).ilog2()).rev().map(|bit| 1 << bit) {
        let moved = (position & (step as i64 * width)).ne(0);
        let shifted =
            |index: usize| words.get(index + step).map_or(words[index], |&it| moved.select(it, words[index]));
        words = (0..step + 3).map(shifted).collect();
    }
    // Shift counts wrap at the width.
    [0, 1, 2].map(|index| (words[index] << position) | ((words[index + 1] >> 1) >> !position))
}

/// The sine of an angle `quadrant` quarter turns past the one that has this sine and cosine.
fn sine_in_quadrant<'b>(quadrant: Expr<'b>, (sine, cosine): (Expr<'b>, Expr<'b>)) -> Expr<'b> {
    (quadrant & 1).eq(0).select(sine, cosine).times_sign_of(quadrant << (i64::from(sine.ty().bits()) - 2))
}

fn sine_and_cosine(r: Expr) -> (Expr, Expr) {
    let square = r * r;
    ((r * square).fma(square.polynomial(&tables::SIN), r), square.fma(square.polynomial(&tables::COS), 1.0))
}

pub fn sin(x: Expr, arguments: Arguments) -> Expr {
    let (quadrant, rest) = reduce(x, arguments, false);
    sine_in_quadrant(quadrant, sine_and_cosine(rest.hi)).times_sign_of(x)
}

pub fn cos(x: Expr, arguments: Arguments) -> Expr {
    let (quadrant, rest) = reduce(x, arguments, false);
    sine_in_quadrant(quadrant + 1, sine_and_cosine(rest.hi))
}

pub fn tan(x: Expr, arguments: Arguments) -> Expr {
    // CUDA allows f32 twice the error of f64.
    let precise = x.ty() == Type::F64;
    let (quadrant, Wide { hi: r, lo }) = reduce(x, arguments, precise);
    let even = (quadrant & 1).eq(0);
    let tangent = if precise {
        let square = r * r;
        let sine = Wide::ordered_sum(r, (r * square).fma(square.polynomial(&tables::SIN), lo));
        let cosine = Wide::ordered_sum(1.0, square.fma(square.polynomial(&tables::COS), -r * lo));
        (Wide::select(even, sine, -cosine) / Wide::select(even, cosine, sine)).rounded()
    } else {
        let (sine, cosine) = sine_and_cosine(r);
        even.select(sine, -cosine) / even.select(cosine, sine)
    };
    tangent.times_sign_of(x)
}

/// The sine of `|x|` half turns and `quarter_turns` more. Its zeros are +0.
fn sine_of_half_turns(x: Expr, quarter_turns: i64) -> Expr {
    let a = x.abs();
    let within_turn = (a * 0.5).round_even().fma(-2.0, a);
    let rounded = within_turn.fma(2.0, a.rounder());
    let t = (rounded - a.rounder()).fma(-0.5, within_turn);
    let (square, pi) = (t * t, Wide::constant(&tables::PI, t));
    let sine = t.fma(pi.hi, t * square.fma(square.polynomial(&tables::SINPI), pi.lo));
    let cosine = square.fma(square.polynomial(&tables::COSPI), 1.0);
    sine_in_quadrant(rounded.to_bits() + quarter_turns, (sine, cosine)) + 0.0
}

pub fn sinpi(x: Expr) -> Expr {
    sine_of_half_turns(x, 0).times_sign_of(x)
}

pub fn cospi(x: Expr) -> Expr {
    sine_of_half_turns(x, 1)
}

/// Applies `near_zero` to `x` in half turns, less the nearest whole number of them, and negates the
/// result if that number is odd. As on a GPU, the error grows with `x` but results stay within ±1.
fn fast_periodic<'b>(x: Expr<'b>, near_zero: impl FnOnce(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    let half_turns = x * FRAC_1_PI;
    // Adding zero lets -0 through the subtraction.
    let whole = half_turns.round_even() + 0.0;
    let sign = (whole + x.rounder()).to_bits() << 31;
    (near_zero(half_turns - whole).to_bits() ^ sign).bitcast(x.ty())
}

pub fn fast_sin(x: Expr) -> Expr {
    fast_periodic(x, |t| (t * (t * t).polynomial(&tables::FAST_SINPI)).within(1.0))
}

pub fn fast_cos(x: Expr) -> Expr {
    fast_periodic(x, |t| {
        let square = t * t;
        square.fma(square.polynomial(&tables::FAST_COSPI), 1.0)
    })
}
