// The helpers that clang calls to multiply and divide _Complex values, and so std::complex ones.
#pragma once

#include "math_standard.h"

namespace __anywarp {

// Shrinks a number with an infinite part to its direction; otherwise clears its NaNs.
template <class T>
__ANYWARP_DEVICE void keep_direction(T& re, T& im) {
    const bool infinite = isinf(re) || isinf(im);
    re = copysign(infinite ? T(isinf(re)) : isnan(re) ? T(0) : re, re);
    im = copysign(infinite ? T(isinf(im)) : isnan(im) ? T(0) : im, im);
}

template <class Complex, class T>
__ANYWARP_DEVICE Complex complex_product(T a, T b, T c, T d) {
    const T re = a * c - b * d, im = a * d + b * c, infinity = T(__builtin_inf());
    if (!isnan(re) || !isnan(im) || !(isinf(a) || isinf(b) || isinf(c) || isinf(d))) return Complex{re, im};
    keep_direction(a, b);
    keep_direction(c, d);
    return Complex{infinity * (a * c - b * d), infinity * (a * d + b * c)};
}

template <class Complex, class T>
__ANYWARP_DEVICE Complex complex_quotient(T a, T b, T c, T d) {
    int exponent;
    frexp(fmax(fabs(c), fabs(d)), &exponent);
    c = ldexp(c, -exponent);
    d = ldexp(d, -exponent);
    const T size = c * c + d * d, infinity = T(__builtin_inf());
    const T re = ldexp((a * c + b * d) / size, -exponent), im = ldexp((b * c - a * d) / size, -exponent);
    if (!isnan(re) || !isnan(im)) return Complex{re, im};
    if (size == 0) return Complex{copysign(infinity, c) * a, copysign(infinity, c) * b};
    const bool grows = (isinf(a) || isinf(b)) && isfinite(size);
    const bool vanishes = (isinf(c) || isinf(d)) && isfinite(a) && isfinite(b);
    if (!grows && !vanishes) return Complex{re, im};
    keep_direction(a, b);
    keep_direction(c, d);
    const T limit = grows ? infinity : 0;
    return Complex{limit * (a * c + b * d), limit * (b * c - a * d)};
}

}  // namespace __anywarp

#define __ANYWARP_COMPLEX_HELPER(T, name, operation)                             \
    extern "C" __device__ __ANYWARP_INLINE _Complex T name(T a, T b, T c, T d) { \
        return __anywarp::operation<_Complex T>(a, b, c, d);                     \
    }
__ANYWARP_COMPLEX_HELPER(float, __mulsc3, complex_product)
__ANYWARP_COMPLEX_HELPER(double, __muldc3, complex_product)
__ANYWARP_COMPLEX_HELPER(float, __divsc3, complex_quotient)
__ANYWARP_COMPLEX_HELPER(double, __divdc3, complex_quotient)
#undef __ANYWARP_COMPLEX_HELPER
