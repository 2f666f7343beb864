// Host versions of CUDA's additions to the math library. They are templates so that a function of
// the same name in the C library or the program is preferred, rather than in conflict.
#pragma once

#include <math.h>

namespace __anywarp {
namespace host {

constexpr double pi = 3.14159265358979323846, root_two = 1.41421356237309504880;
constexpr double two_over_root_pi = 1.12837916709551257390;

// sin(pi * x + quarter_turns * pi / 2), with x reduced exactly.
inline double sine_of_half_turns(double x, int quarter_turns) {
    if (!__builtin_isfinite(x)) return x - x;
    const double reduced = ::fmod(x, 2.0), quarters = ::rint(2 * reduced), angle = pi * (reduced - quarters / 2);
    const int quadrant = int(quarters) + quarter_turns;
    if (angle == 0 && !(quadrant & 1)) return quarter_turns ? 0.0 : ::copysign(0.0, x);
    const double value = quadrant & 1 ? ::cos(angle) : ::sin(angle);
    return quadrant & 2 ? -value : value;
}

inline double erfcx(double x) {
    if (x < 10) {
        const double square = x * x, growth = ::exp(square);
        return __builtin_isinf(growth) ? growth : growth * (1 + ::fma(x, x, -square)) * ::erfc(x);
    }
    double fraction = x;  // Laplace's continued fraction
    for (int k = 20; k > 0; --k) fraction = x + 0.5 * k / fraction;
    return two_over_root_pi / 2 / fraction;
}

// Newton's method on log(erfc(x)), for 0 <= q <= 1/2.
inline double tail_inverse(double q) {
    if (!(q > 0)) return q == 0 ? __builtin_inf() : __builtin_nan("");
    double x = ::sqrt(-::log(q));
    for (int step = 0; step < 8; ++step) {
        const double scaled = erfcx(x);
        const double excess = q > 1e-300 ? ::log(::erfc(x) / q) : ::log(scaled) - x * x - ::log(q);
        x += excess * scaled / two_over_root_pi;
    }
    return x;
}

inline double erfinv(double p) {
    if (::fabs(p) > 0.5) return ::copysign(tail_inverse(1 - ::fabs(p)), p);
    double x = p / two_over_root_pi;
    for (int step = 0; step < 5 && x != 0; ++step) x -= (::erf(x) - p) * ::exp(x * x) / two_over_root_pi;
    return x;
}

inline double erfcinv(double q) { return q < 0.5 ? tail_inverse(q) : erfinv(1 - q); }

inline double normcdf(double x) {
    if (!(::fabs(x) < 40)) return x > 0 ? 1 : x < 0 ? 0 : x;
    // The tail magnifies the rounding error of x / sqrt(2), so it is put back to first order.
    const double z = -x / root_two, lost = (::fma(-z, root_two, -x) + z * 9.667293313452913e-17) / root_two;
    return (::erfc(z) - lost * two_over_root_pi * ::exp(-z * z)) / 2;
}

}  // namespace host
}  // namespace __anywarp

#define __ANYWARP_HOST_UNARY(name, value)                                      \
    template <int = 0> inline double name(double x) { return value; }          \
    template <int = 0> inline float name(float x) { return float(name(double(x))); } \
    template <int = 0> inline float name##f(float x) { return float(name(double(x))); }
#define __ANYWARP_HOST_PAIR(T, name, sine_of, cosine_of) \
    template <int = 0> inline void name(T x, T* sine, T* cosine) { *sine = sine_of(x), *cosine = cosine_of(x); }

__ANYWARP_HOST_UNARY(rsqrt, 1 / ::sqrt(x))
__ANYWARP_HOST_UNARY(rcbrt, 1 / ::cbrt(x))
__ANYWARP_HOST_UNARY(exp10, ::pow(10.0, x))
__ANYWARP_HOST_UNARY(sinpi, __anywarp::host::sine_of_half_turns(x, 0))
__ANYWARP_HOST_UNARY(cospi, __anywarp::host::sine_of_half_turns(x, 1))
__ANYWARP_HOST_UNARY(erfcx, __anywarp::host::erfcx(x))
__ANYWARP_HOST_UNARY(erfinv, __anywarp::host::erfinv(x))
__ANYWARP_HOST_UNARY(erfcinv, __anywarp::host::erfcinv(x))
__ANYWARP_HOST_UNARY(normcdf, __anywarp::host::normcdf(x))
__ANYWARP_HOST_UNARY(normcdfinv, 0 - __anywarp::host::root_two * __anywarp::host::erfcinv(2 * x))
__ANYWARP_HOST_PAIR(double, sincos, ::sin, ::cos)
__ANYWARP_HOST_PAIR(float, sincos, ::sinf, ::cosf)
__ANYWARP_HOST_PAIR(float, sincosf, ::sinf, ::cosf)
__ANYWARP_HOST_PAIR(double, sincospi, ::sinpi, ::cospi)
__ANYWARP_HOST_PAIR(float, sincospi, ::sinpif, ::cospif)
__ANYWARP_HOST_PAIR(float, sincospif, ::sinpif, ::cospif)

#undef __ANYWARP_HOST_UNARY
#undef __ANYWARP_HOST_PAIR
