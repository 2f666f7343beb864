//! Inverse sine, cosine and tangent: each is some quarter turns plus a multiple of a small angle.

use anywarp_ir::Expr;

use super::tables;
use crate::passes::expand::float::Float;
use crate::passes::expand::wide::Wide;

/// `quarter_turns * π/2 + factor * angle`
fn turned<'b>(quarter_turns: Expr<'b>, factor: Expr<'b>, angle: Wide<'b>) -> Expr<'b> {
    let half_pi = Wide::constant(&tables::HALF_PI, factor);
    quarter_turns.fma(half_pi.hi, factor * angle.hi) + factor.fma(angle.lo, quarter_turns * half_pi.lo)
}

/// Whether `|x|` is above ½; and `asin |x|` if not, else `acos |x| / 2`.
fn small_angle(x: Expr) -> (Expr, Wide) {
    let a = x.abs();
    let steep = a.gt(0.5);
    let square = steep.select(a.fma(-0.5, 0.5), a * a);
    let sine = steep.select(square.sqrt(), a);
    (steep, Wide { hi: sine, lo: sine * square * square.polynomial(&tables::ASIN) })
}

pub fn asin(x: Expr) -> Expr {
    let (steep, angle) = small_angle(x);
    turned(x.constant(0.0).unless(steep, 1.0), x.constant(1.0).unless(steep, -2.0), angle).with_sign_of(x)
}

pub fn acos(x: Expr) -> Expr {
    let (steep, angle) = small_angle(x);
    let sign = x.constant(1.0).with_sign_of(x);
    turned(steep.select(1.0 - sign, 1.0), steep.select(sign + sign, -sign), angle)
}

/// The arctangent of `t` from 0 to 1.
fn small_arctangent(t: Expr) -> Wide {
    let square = t * t;
    Wide { hi: t, lo: t * square * square.polynomial(&tables::ATAN) }
}

pub fn atan(x: Expr) -> Expr {
    let a = x.abs();
    let steep = a.gt(1.0);
    let quarter_turns = x.constant(0.0).unless(steep, 1.0);
    let angle = small_arctangent(a.unless(steep, 1.0 / a));
    turned(quarter_turns, quarter_turns.fma(-2.0, 1.0), angle).with_sign_of(x)
}

pub fn atan2<'b>(y: Expr<'b>, x: Expr<'b>) -> Expr<'b> {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise.gt(run);
    let slope = steep.select(run, rise) / steep.select(rise, run);
    // Two zeros or two infinities would give NaN.
    let slope = slope.unless(rise.eq(run), x.constant(1.0).unless(run.eq(0.0), 0.0));
    let sign = x.constant(1.0).with_sign_of(x);
    turned((1.0 - sign).unless(steep, 1.0), sign.unless(steep, -sign), small_arctangent(slope))
        .with_sign_of(y)
}
