#!/usr/bin/env python3
"""Writes the constants and minimax polynomials behind the math functions. Needs mpmath and rustfmt."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

Real = Any  # mpmath's numbers have no type stubs.
Point = tuple[Real, Real, Real]  # Argument, wanted value, weight of the error.

OUTPUT = Path(__file__).parent.parent / "crates/compiler/src/passes/expand/math/tables.rs"
SINGLE, DOUBLE = 24, 53
GRID_POINTS = 500
# Rounding the later coefficients costs too little to be worth a new fit.
REFITTED_TERMS = 4
mp.prec = 256


@dataclass
class Fit:
    """A polynomial that minimises the largest `weight(x) * |polynomial(x) - target(x)|`."""

    name: str
    doc: str
    terms: tuple[int, int]  # In f32 and f64; 0 where the type does not use it.
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def rounded(value: Real, digits: int) -> Real:
    with mp.workprec(digits):
        return +mp.mpf(value)


def alternating_peaks(errors: list[Real], least: Real, count: int) -> list[int]:
    peaks: list[int] = []
    for index, error in enumerate(errors):
        if abs(error) < least:
            continue
        if not peaks or (error < 0) != (errors[peaks[-1]] < 0):
            peaks.append(index)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = index
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def errors_of(coefficients: list[Real], points: list[Point]) -> list[Real]:
    return [weight * (mp.polyval(coefficients[::-1], x) - value) for x, value, weight in points]


def remez(points: list[Point], terms: int) -> list[Real]:
    reference = [(2 * k + 1) * len(points) // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(40):
        chosen = [points[index] for index in reference]
        rows = [[x**k for k in range(terms)] + [(-1) ** row / w] for row, (x, _, w) in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [value for _, value, _ in chosen])
        errors = errors_of(coefficients, points)
        if max(map(abs, errors)) < 1.02 * abs(level):
            return list(coefficients)
        reference = alternating_peaks(errors, 0.999 * abs(level), terms + 1)
    raise ArithmeticError("the Remez exchange does not converge")


def solve(fit: Fit, terms: int, digits: int) -> tuple[list[Real], Real]:
    """Rounds the coefficients from the lowest up, letting the rest make up for each rounding."""
    low, high = map(mp.mpf, fit.interval)
    grid = [low + (high - low) * mp.sinpi((k + 0.5) / GRID_POINTS / 2) ** 2 for k in range(GRID_POINTS)]
    points = rest = [(x, fit.target(x), abs(fit.weight(x))) for x in grid]
    coefficients: list[Real] = []
    while len(coefficients) < min(REFITTED_TERMS, terms - 1):
        coefficients.append(rounded(remez(rest, terms - len(coefficients))[0], digits))
        rest = [(x, (value - coefficients[-1]) / x, weight * abs(x)) for x, value, weight in rest]
    coefficients += [rounded(c, digits) for c in remez(rest, terms - len(coefficients))]
    return coefficients, max(map(abs, errors_of(coefficients, points)))


def erfcinv(y: Real) -> Real:
    x = mp.sqrt(-mp.log(y))
    for _ in range(9):
        erfc = mp.erfc(x)
        x += mp.log(erfc / y) * erfc * mp.exp(x * x) * mp.sqrt(mp.pi) / 2
    return x


def series_tail(name: str, doc: str, terms: tuple[int, int], end: Real, f: Any, head: list[Real]) -> Fit:
    """Fits P in `f(z) = head(z) + z^len(head) P(z)` on [0, end], for the least relative error in f."""

    def target(z: Real) -> Real:
        return (f(z) - mp.polyval(head[::-1], z)) / z ** len(head)

    return Fit(name, doc, terms, (0, end), target, lambda z: z ** len(head) / f(z))


def even(f: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: f(mp.sqrt(z))


def odd(f: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return even(lambda x: f(x) / x)


def exponential_fits() -> list[Fit]:
    ln2, root2 = mp.log(2), mp.sqrt(2)
    fraction = (1 / root2 - 1, root2 - 1)
    log, u2 = odd(lambda u: 2 * mp.atanh(u / 2)), (2 * (root2 - 1) / (root2 + 1)) ** 2
    exp2 = ((-0.5, 0.5), lambda r: (2**r - 1) / r, lambda r: r / 2**r)
    return [
        Fit("EXP", "e^r = 1 + r + r² P(r)", (5, 11), (-0.347, 0.347),
            lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r)),
        Fit("EXP_DOUBLE_STEP", "e^r = 1 + r P(r)", (7, 0), (-ln2, ln2),
            lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r)),
        Fit("EXP2", "2^r = 1 + r P(r)", (6, 11), *exp2),
        Fit("FAST_EXP2", "2^r = 1 + r P(r)", (5, 0), *exp2),
        series_tail("TANH", "tanh x = x + x³ P(x²)", (5, 0), 0.625**2, odd(mp.tanh), [1]),
        Fit("TANH_TAIL", "(1 - e) / (1 + e) = 1 + e P(e)", (6, 0), (0, mp.exp(-1.25)),
            lambda e: -2 / (1 + e), lambda e: e),
        Fit("LOG1P", "log(1 + f) = f + f² P(f)", (8, 0), fraction,
            lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f)),
        Fit("FAST_LOG2", "log2(1 + f) = f P(f)", (8, 0), fraction, lambda f: mp.log(1 + f, 2) / f, lambda f: f),
        series_tail("LOG", "2 atanh(u/2) = u + u³ P(u²)", (3, 7), u2, log, [1]),
        series_tail("LOG_PRECISE", "2 atanh(u/2) = u + u³/12 + u⁵ P(u²)", (3, 7), u2, log, [1, mp.mpf(1) / 12]),
        Fit("CBRT", "cbrt(1 + f) = P(f)", (5, 11), fraction, lambda f: mp.cbrt(1 + f), lambda f: 1),
    ]  # fmt: skip


def trigonometric_fits(digits: int) -> list[Fit]:
    # Rounding can put a large argument in the next quadrant.
    angle2 = (0.795 if digits == SINGLE else 0.7856) ** 2
    sinpi, cospi = odd(mp.sinpi), even(mp.cospi)
    return [
        series_tail("SIN", "sin r = r + r³ P(r²)", (3, 6), angle2, odd(mp.sin), [1]),
        series_tail("COS", "cos r = 1 + r² P(r²)", (4, 7), angle2, even(mp.cos), [1]),
        series_tail("SINPI", "sin πt = πt + t³ P(t²)", (3, 6), 1 / 16, sinpi, [mp.pi]),
        series_tail("COSPI", "cos πt = 1 + t² P(t²)", (4, 7), 1 / 16, cospi, [1]),
        series_tail("FAST_SINPI", "sin πt = t P(t²)", (5, 0), 0.25, sinpi, []),
        Fit("FAST_COSPI", "cos πt = 1 + t² P(t²)", (4, 0), (0, 0.25), lambda z: (cospi(z) - 1) / z, lambda z: z),
        series_tail("ASIN", "asin s = s + s³ P(s²)", (5, 12), 0.25, odd(mp.asin), [1]),
        series_tail("ATAN", "atan t = t + t³ P(t²)", (8, 20), 1, odd(mp.atan), [1]),
    ]


def special_fits(digits: int) -> list[Fit]:
    pivot, erf_end, tail_start = (2, 3, 0.31) if digits == SINGLE else (4, 5, 0.19)
    erf, slope = odd(mp.erf), 1 - mp.euler

    def erfcx(q: Real) -> Real:
        a = pivot * (0.5 + q) / (0.5 - q)
        return ((a + 0.5) * mp.erfc(a) * mp.exp(a * a) - 0.5) / (0.5 + q)

    def erfcinv_tail(centred: Real) -> Real:
        s = (centred + 0.5625) ** -2
        return erfcinv(mp.exp(-s * s)) - s

    def stirling(a: Real) -> Real:
        return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)

    return [
        Fit("ERF", "erf x = x + x P(x²)", (7, 12), (0, 1), lambda z: erf(z) - 1, lambda z: 1 / erf(z)),
        Fit("LOG2_ERFC", "log2 erfc(1 + t) = P(t)", (7, 19), (0, erf_end),
            lambda t: mp.log(mp.erfc(1 + t), 2), lambda t: mp.erfc(1 + t) + mp.ldexp(1, 10 - digits)),
        Fit("ERFCX", "(a + ½) erfcx a = ½ + t P(t - ½), where t = a / (a + pivot)", (10, 23), (-0.5, 0.5),
            erfcx, lambda q: 1 + 2 * q),
        series_tail("ERFINV", "erfinv x = x √π/2 + x³ P(x²)", (9, 22), 0.75**2, odd(mp.erfinv),
                    [mp.sqrt(mp.pi) / 2]),
        Fit("ERFCINV", "erfcinv e^(-s²) = s + P(1/√s - 9/16)", (10, 30), (tail_start - 0.5625, 0.36),
            erfcinv_tail, lambda centred: (centred + 0.5625) ** 2),
        Fit("LGAMMA", "lgamma(2 + t) = (1 - γ) t + t² P(t)", (8, 18), (-0.5, 0.5),
            lambda t: (mp.loggamma(2 + t) - slope * t) / t**2, lambda t: t),
        Fit("STIRLING", "lgamma a = (a - ½) log a - a + ½ log 2π + P(1/a²) / a", (2, 6), (0, 1 / 64),
            even(lambda inverse: stirling(1 / inverse)), mp.sqrt),
    ]  # fmt: skip


CONSTANTS = [
    ("PI", "π", mp.pi, 2),
    ("HALF_PI", "π/2", mp.pi / 2, 3),
    ("HALF_SQRT_PI", "√π/2", mp.sqrt(mp.pi) / 2, 2),
    ("LN_2", "log 2", mp.log(2), 2),
    ("LN_10", "log 10", mp.log(10), 2),
    ("LN_PI", "log π", mp.log(mp.pi), 2),
    ("LOG2_E", "log2 e", 1 / mp.log(2), 2),
    ("LOG2_10", "log2 10", mp.log(10, 2), 2),
    ("LOG10_E", "log10 e", 1 / mp.log(10), 2),
    ("TWELFTH", "1/12", mp.mpf(1) / 12, 2),
    ("LGAMMA_SLOPE", "1 - γ", 1 - mp.euler, 2),
    ("STIRLING_OFFSET", "½ log 2π - ½", (mp.log(2 * mp.pi) - 1) / 2, 2),
]


def parts(value: Real, count: int, digits: int) -> list[Real]:
    head = rounded(value, digits)
    return [head, *parts(value - head, count - 1, digits)] if count else []


def literal(value: Real, digits: int) -> str:
    """The shortest decimal that reads back as `value`."""
    candidates = (repr(float(mp.nstr(value, length))) for length in range(1, 18))
    return next(text for text in candidates if rounded(text, digits) == value)


def table(name: str, doc: str, single: list[Real], double: list[Real]) -> str:
    singles = ", ".join(literal(value, SINGLE) for value in single)
    doubles = ", ".join(literal(value, DOUBLE) for value in double)
    return f"/// {doc}\npub const {name}: Table = Table {{ single: &[{singles}], double: &[{doubles}] }};\n"


def polynomial_table(single: Fit, double: Fit) -> str:
    solutions, notes = [], []
    for fit, terms, digits in zip((single, double), single.terms, (SINGLE, DOUBLE)):
        coefficients, error = solve(fit, terms, digits) if terms else ([], None)
        solutions.append(coefficients)
        notes += [f"2^{float(mp.log(error, 2)):.1f}"] if terms else []
    return table(single.name, f"{single.doc}, to {' and '.join(notes)}.", *solutions)


def two_over_pi() -> str:
    count = 19
    with mp.workprec(64 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * count))
    words = ", ".join(f"{bits >> 64 * k & 2**64 - 1:#018x}" for k in reversed(range(count)))
    return f"/// The binary digits of 2/π.\npub const TWO_OVER_PI_DIGITS: [u64; {count}] = [{words}];\n"


def main() -> None:
    items = [
        "//! Generated by `scripts/math_tables.py`. A constant is the sum of its parts. A polynomial",
        "//! starts at its constant term; its note gives the error of the fit in f32 and f64.\n",
        "#![allow(clippy::approx_constant, clippy::excessive_precision)]\n",
        "use crate::passes::expand::float::Table;\n",
        two_over_pi(),
    ]
    items += [table(name, doc, parts(x, n, SINGLE), parts(x, n, DOUBLE)) for name, doc, x, n in CONSTANTS]
    fits = (exponential_fits() + trigonometric_fits(d) + special_fits(d) for d in (SINGLE, DOUBLE))
    items += map(polynomial_table, *fits)
    OUTPUT.write_text("\n".join(items), encoding="utf-8")
    subprocess.run(["rustfmt", OUTPUT], check=True)


if __name__ == "__main__":
    main()
