// CUDA's additions to the math library that are built from other functions.
#pragma once

#include "math_standard.h"

namespace __anywarp {

// The sum of the squares of `count` values, as (high + low) * 4^exponent, safe from overflow.
template <class T>
struct SumOfSquares {
    T high = 0, low = 0;
    int exponent = 0;

    __device__ __ANYWARP_INLINE SumOfSquares(int count, const T* values) {
        T largest = 0;
        for (int i = 0; i < count; ++i) largest = fmax(largest, fabs(values[i]));
        frexp(largest, &exponent);
        for (int i = 0; i < count; ++i) {
            const T x = ldexp(values[i], -exponent), sum = fma(x, x, high);
            low += fma(x, x, high - sum);
            high = sum;
        }
        if (isinf(largest)) high = largest;  // Infinity wins over NaN.
    }

    __device__ __ANYWARP_INLINE T root() const {
        return is_finite_nonzero(high) ? ldexp(sqrt(high + low), exponent) : high;
    }

    __device__ __ANYWARP_INLINE T reciprocal_root() const {
        if (!is_finite_nonzero(high)) return 1 / high;
        const T estimate = rsqrt(high), square = estimate * estimate;
        const T error = fma(-high, square, T(1)) - high * fma(estimate, estimate, -square) - low * square;
        return ldexp(fma(estimate / 2, error, estimate), -exponent);
    }
};

template <class T>
__ANYWARP_DEVICE T reciprocal_cube_root(T x) {
    const T estimate = 1 / cbrt(x);
    if (!is_finite_nonzero(x)) return estimate;
    // One Newton step, with the rounding errors of both products recovered.
    const T square = estimate * estimate, rest = x * estimate;
    const T error = fma(-square, rest, T(1)) - fma(estimate, estimate, -square) * rest - fma(x, estimate, -rest) * square;
    return fma(estimate / 3, error, estimate);
}

}  // namespace __anywarp

// The default template argument leaves a body uncompiled until a program calls it.
#define __ANYWARP_LAZY(type) template <class T = type> __ANYWARP_DEVICE type
#define __ANYWARP_NORM(type, name, method, parameters, ...)                            \
    __ANYWARP_LAZY(type) name parameters {                                             \
        const type values[] = {__VA_ARGS__};                                           \
        return __anywarp::SumOfSquares<T>(sizeof values / sizeof(T), values).method(); \
    }
#define __ANYWARP_NORMS(T_, f)                                                                                     \
    __ANYWARP_NORM(T_, rhypot##f, reciprocal_root, (T_ x, T_ y), x, y)                                             \
    __ANYWARP_NORM(T_, norm3d##f, root, (T_ x, T_ y, T_ z), x, y, z)                                               \
    __ANYWARP_NORM(T_, rnorm3d##f, reciprocal_root, (T_ x, T_ y, T_ z), x, y, z)                                   \
    __ANYWARP_NORM(T_, norm4d##f, root, (T_ x, T_ y, T_ z, T_ w), x, y, z, w)                                      \
    __ANYWARP_NORM(T_, rnorm4d##f, reciprocal_root, (T_ x, T_ y, T_ z, T_ w), x, y, z, w)                          \
    __ANYWARP_LAZY(T_) norm##f(int count, const T_* values) { return __anywarp::SumOfSquares<T>(count, values).root(); } \
    __ANYWARP_LAZY(T_) rnorm##f(int count, const T_* values) {                                                     \
        return __anywarp::SumOfSquares<T>(count, values).reciprocal_root();                                        \
    }
__ANYWARP_NORMS(float, f)
__ANYWARP_NORMS(double, )

#define __ANYWARP_EXTRA(T, f)                                                                          \
    __ANYWARP_DEVICE T rcbrt##f(T x) { return __anywarp::reciprocal_cube_root(x); }                    \
    __ANYWARP_DEVICE T normcdfinv##f(T p) { return T(0) - T(1.41421356237309504880) * erfcinv(2 * p); } \
    __ANYWARP_DEVICE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }     \
    __ANYWARP_DEVICE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
__ANYWARP_EXTRA(float, f)
__ANYWARP_EXTRA(float, )
__ANYWARP_EXTRA(double, )

#undef __ANYWARP_LAZY
#undef __ANYWARP_NORM
#undef __ANYWARP_NORMS
#undef __ANYWARP_EXTRA

#ifdef __ANYWARP_FAST_MATH__
__ANYWARP_DEVICE float fdividef(float x, float y) { return __fdividef(x, y); }
#else
__ANYWARP_DEVICE float fdividef(float x, float y) { return x / y; }
#endif
__ANYWARP_DEVICE double fdivide(double x, double y) { return x / y; }

// The C library's internal names, which older programs call.
__ANYWARP_DEVICE int __finitef(float x) { return isfinite(x); }
__ANYWARP_DEVICE int __finite(double x) { return isfinite(x); }
__ANYWARP_DEVICE int __isinff(float x) { return isinf(x); }
__ANYWARP_DEVICE int __isinf(double x) { return isinf(x); }
__ANYWARP_DEVICE int __isnanf(float x) { return isnan(x); }
__ANYWARP_DEVICE int __isnan(double x) { return isnan(x); }
__ANYWARP_DEVICE int __signbitf(float x) { return signbit(x); }
__ANYWARP_DEVICE int __signbit(double x) { return signbit(x); }
