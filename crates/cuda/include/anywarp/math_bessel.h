// Bessel functions: power series in double-double for small arguments, which stays accurate near
// the functions' zeros, and Hankel's expansions for large ones. Float versions round the double.
#pragma once

#include "math_standard.h"

namespace __anywarp {
namespace bessel {

// From here on, the smallest term of Hankel's expansions is far below double precision.
constexpr double large = 25;
constexpr double pi = 3.14159265358979323846;

// An unevaluated sum of two doubles.
struct Pair {
    double high, low;
};

static __device__ inline Pair exact_sum(double a, double b) {
    const double sum = __dadd_rn(a, b), b_part = __dsub_rn(sum, a);
    return {sum, __dadd_rn(__dsub_rn(a, __dsub_rn(sum, b_part)), __dsub_rn(b, b_part))};
}
static __device__ inline Pair plus(Pair a, Pair b) {
    const Pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + (a.low + b.low));
}
static __device__ inline Pair times(Pair a, Pair b) {
    const double product = __dmul_rn(a.high, b.high);
    return exact_sum(product, __fma_rn(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
}
static __device__ inline Pair over(Pair a, Pair b) {
    const double quotient = a.high / b.high;
    return exact_sum(quotient, plus(a, times(b, {-quotient, 0})).high / b.high);
}

// log(x / 2) plus Euler's constant, from the series of atanh.
static __device__ inline Pair log_term(double x) {
    int exponent;
    const double fraction = frexp(x, &exponent);
    const Pair ratio = over(exact_sum(fraction, -1), exact_sum(fraction, 1)), square = times(ratio, ratio);
    Pair sum = times({0.6931471805599453, 2.3190468138462996e-17}, {exponent - 1.0, 0});
    Pair power = plus(ratio, ratio);
#pragma nounroll
    for (double k = 1; k < 70; k += 2) {
        sum = plus(sum, over(power, {k, 0}));
        power = times(power, square);
    }
    return plus(sum, {0.5772156649015329, -4.942915152430645e-18});
}

enum Kind { first, second, modified };

// J, Y or I of order 0 or 1, for 0 <= x < large.
static __device__ inline double series(Kind kind, int order, double x) {
    const Pair step = times({x / 2, 0}, {kind == modified ? x / 2 : -x / 2, 0});
    Pair term = {order ? x / 2 : 1, 0}, sum = {0, 0};
    // Y weighs term k by log_term(x) less the mean of harmonic numbers k and k + order.
    Pair weight = kind == second ? plus(log_term(x), {-0.5 * order, 0}) : Pair{1, 0};
#pragma nounroll
    for (double k = 1; k < 16 + 2.25 * x; ++k) {
        sum = plus(sum, times(term, weight));
        term = over(times(term, step), {k * (k + order), 0});
        if (kind == second) weight = plus(weight, over({-(k + 0.5 * order), 0}, {k * (k + order), 0}));
    }
    if (kind != second) return sum.high;
    if (order && isinf(1 / x)) return -(2 / pi) / x;
    if (order) sum = plus(sum, over({-1, 0}, {x, 0}));
    return sum.high * (2 / pi);
}

// The same for finite x >= large.
static __device__ inline double asymptotic(Kind kind, int order, double x) {
    double even = 0, odd = 0, term = 1;
#pragma nounroll
    for (int k = 1; k < 32; ++k) {
        term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k) / x;
        const double signed_term = kind != modified && (k & 2) ? -term : term;
        if (k & 1) odd += signed_term;
        else even += signed_term;
    }
    const double size = rsqrt(x) * 0.56418958354775628695;
    if (kind == modified) {
        const double half = exp(x / 2);  // exp(x) overflows before the result does.
        return half * (size * 0.70710678118654752440) * (1 + (even - odd)) * half;
    }
    // The cosine and sine of the phase, times the root of two.
    const double s = sin(x), c = cos(x);
    const double cosine = order ? s - c : s + c, sine = order ? -s - c : s - c;
    return size * (kind == first ? (1 + even) * cosine - odd * sine : (1 + even) * sine + odd * cosine);
}

static __device__ inline double low_order(Kind kind, int order, double x) {
    if (isnan(x) || (kind == second && x < 0)) return __builtin_nan("");
    if (kind == second && x == 0) return -__builtin_inf();
    const double size = fabs(x);
    const double value = isinf(x)       ? (kind == modified ? size : 0)
                         : size < large ? series(kind, order, size)
                                        : asymptotic(kind, order, size);
    return order && signbit(x) ? -value : value;
}

// Miller's method: the upward recurrence is unstable for J once the order passes x.
static __device__ inline double downward(int order, double x) {
    double ratio = 0, product = 1;  // J(k) / J(k - 1), and J(order) / J(k - 1)
    double k = order + 20 + floor(sqrt(40.0 * order));
    for (; k > 1; --k) {
        ratio = x / (2 * k - x * ratio);
        if (k <= order) product *= ratio;
    }
    // Scale by whichever of J0 and J1 is farther from a zero.
    const double j0 = low_order(first, 0, x), j1 = low_order(first, 1, x);
    return product * (fabs(j1) > fabs(j0) ? j1 : j0 * (x / (2 - x * ratio)));
}

static __device__ inline double any_order(Kind kind, int order, double x) {
    if (order < 0) return __builtin_nan("");
    if (kind == first && order > 1 && fabs(x) < order) return downward(order, x);
    double previous = low_order(kind, 0, x), value = order ? low_order(kind, 1, x) : previous;
    for (int k = 1; k < order && !isinf(value); ++k) {
        const double next = 2.0 * k / x * value - previous;
        previous = value;
        value = next;
    }
    return value;
}

}  // namespace bessel
}  // namespace __anywarp

#define __ANYWARP_LOW_ORDER(T, name, kind, order) \
    __ANYWARP_DEVICE T name(T x) { return T(__anywarp::bessel::low_order(__anywarp::bessel::kind, order, x)); }
#define __ANYWARP_ANY_ORDER(T, name, kind) \
    __ANYWARP_DEVICE T name(int order, T x) { return T(__anywarp::bessel::any_order(__anywarp::bessel::kind, order, x)); }
#define __ANYWARP_BESSEL(T, f)                            \
    __ANYWARP_LOW_ORDER(T, j0##f, first, 0)               \
    __ANYWARP_LOW_ORDER(T, j1##f, first, 1)               \
    __ANYWARP_LOW_ORDER(T, y0##f, second, 0)              \
    __ANYWARP_LOW_ORDER(T, y1##f, second, 1)              \
    __ANYWARP_LOW_ORDER(T, cyl_bessel_i0##f, modified, 0) \
    __ANYWARP_LOW_ORDER(T, cyl_bessel_i1##f, modified, 1) \
    __ANYWARP_ANY_ORDER(T, jn##f, first)                  \
    __ANYWARP_ANY_ORDER(T, yn##f, second)
__ANYWARP_BESSEL(float, f)
__ANYWARP_BESSEL(float, )
__ANYWARP_BESSEL(double, )
#undef __ANYWARP_LOW_ORDER
#undef __ANYWARP_ANY_ORDER
#undef __ANYWARP_BESSEL
