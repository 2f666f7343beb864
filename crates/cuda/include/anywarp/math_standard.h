// Device overloads of <cmath>. They come before it, which keeps libstdc++'s constexpr overloads,
// whose builtins the GPU has no library for, on the host.
#pragma once
#pragma clang system_header

#include "float_intrinsics.h"
#include "math_exact.h"

// The overloads that C++ adds to a C function: for float, and for integer and mixed arguments.
#define __ANYWARP_OVERLOADS1(R, name)                                    \
    __ANYWARP_DEVICE R name(float x) { return name##f(x); }              \
    template <class T, class = __anywarp::promoted<T>>                   \
    __ANYWARP_DEVICE auto name(T x) -> decltype(name(0.0)) { return name(double(x)); }
#define __ANYWARP_PROMOTING2(name)                                       \
    template <class Left, class Right, class T = __anywarp::promoted<Left, Right>>     \
    __ANYWARP_DEVICE T name(Left x, Right y) { return name(T(x), T(y)); }
#define __ANYWARP_OVERLOADS2(name)                                          \
    __ANYWARP_DEVICE float name(float x, float y) { return name##f(x, y); } \
    __ANYWARP_PROMOTING2(name)
#define __ANYWARP_IN_STD(name) namespace std { using ::name; }

// Left function given by one expression for float and one for double.
#define __ANYWARP_UNARY(name, single, twice)                   \
    __ANYWARP_DEVICE float name##f(float x) { return single; } \
    __ANYWARP_DEVICE double name(double x) { return twice; }   \
    __ANYWARP_OVERLOADS1(float, name)
#define __ANYWARP_BINARY(name, single, twice)                           \
    __ANYWARP_DEVICE float name##f(float x, float y) { return single; } \
    __ANYWARP_DEVICE double name(double x, double y) { return twice; }  \
    __ANYWARP_OVERLOADS2(name)

// Calls of these become named math operations in the compiler.
#define __ANYWARP_DECLARE(name, ...)                                                     \
    extern "C" __device__ __attribute__((const, nothrow)) float __anywarp_##name##_f32(float __VA_ARGS__(float)); \
    extern "C" __device__ __attribute__((const, nothrow)) double __anywarp_##name##_f64(double __VA_ARGS__(double));
#define __ANYWARP_ALONE(T)
#define __ANYWARP_AGAIN(T) , T
#define __ANYWARP_NAMED1(name)               \
    __ANYWARP_DECLARE(name, __ANYWARP_ALONE) \
    __ANYWARP_UNARY(name, __anywarp_##name##_f32(x), __anywarp_##name##_f64(x))
#define __ANYWARP_NAMED2(name)               \
    __ANYWARP_DECLARE(name, __ANYWARP_AGAIN) \
    __ANYWARP_BINARY(name, __anywarp_##name##_f32(x, y), __anywarp_##name##_f64(x, y))

// The functions that --use_fast_math replaces with their intrinsics.
#ifdef __ANYWARP_FAST_MATH__
#define __ANYWARP_SINGLE(name) __##name##f
#else
#define __ANYWARP_SINGLE(name) __anywarp_##name##_f32
#endif
#define __ANYWARP_REPLACEABLE(name)          \
    __ANYWARP_DECLARE(name, __ANYWARP_ALONE) \
    __ANYWARP_UNARY(name, __ANYWARP_SINGLE(name)(x), __anywarp_##name##_f64(x))

__ANYWARP_REPLACEABLE(cos)
__ANYWARP_REPLACEABLE(exp)
__ANYWARP_REPLACEABLE(exp10)
__ANYWARP_REPLACEABLE(log)
__ANYWARP_REPLACEABLE(log10)
__ANYWARP_REPLACEABLE(log2)
__ANYWARP_REPLACEABLE(sin)
__ANYWARP_REPLACEABLE(tan)
__ANYWARP_REPLACEABLE(tanh)

__ANYWARP_NAMED1(acos)
__ANYWARP_NAMED1(acosh)
__ANYWARP_NAMED1(asin)
__ANYWARP_NAMED1(asinh)
__ANYWARP_NAMED1(atan)
__ANYWARP_NAMED1(atanh)
__ANYWARP_NAMED1(cbrt)
__ANYWARP_NAMED1(cosh)
__ANYWARP_NAMED1(erf)
__ANYWARP_NAMED1(erfc)
__ANYWARP_NAMED1(exp2)
__ANYWARP_NAMED1(expm1)
__ANYWARP_NAMED1(lgamma)
__ANYWARP_NAMED1(log1p)
__ANYWARP_NAMED1(sinh)
__ANYWARP_NAMED1(tgamma)
__ANYWARP_NAMED2(atan2)
__ANYWARP_NAMED2(fmod)
__ANYWARP_NAMED2(hypot)
__ANYWARP_NAMED2(remainder)

// Squaring by pow is common, and one multiplication gives it correctly rounded.
__ANYWARP_DECLARE(pow, __ANYWARP_AGAIN)
__ANYWARP_BINARY(pow, __builtin_constant_p(y) && y == 2 ? __fmul_rn(x, x) : __ANYWARP_SINGLE(pow)(x, y),
                 __builtin_constant_p(y) && y == 2 ? __dmul_rn(x, x) : __anywarp_pow_f64(x, y))

#define __ANYWARP_INSTRUCTION(name) __ANYWARP_UNARY(name, __builtin_##name##f(x), __builtin_##name(x))
__ANYWARP_INSTRUCTION(ceil)
__ANYWARP_INSTRUCTION(floor)
__ANYWARP_INSTRUCTION(nearbyint)
__ANYWARP_INSTRUCTION(rint)
__ANYWARP_INSTRUCTION(sqrt)
__ANYWARP_INSTRUCTION(trunc)

// Adding the float just under one half rounds ties away from zero and nothing else.
__ANYWARP_UNARY(round, __builtin_truncf(__fadd_rn(x, __builtin_copysignf(0.49999997f, x))),
                __builtin_trunc(__dadd_rn(x, __builtin_copysign(0.49999999999999994, x))))
__ANYWARP_UNARY(logb, __anywarp::float_exponent_of(x), __anywarp::float_exponent_of(x))
__ANYWARP_BINARY(fdim, x <= y ? 0.0f : x - y, x <= y ? 0.0 : x - y)
__ANYWARP_BINARY(nextafter, __anywarp::step_toward(x, y), __anywarp::step_toward(x, y))

#define __ANYWARP_TO_INTEGER(R, name, single, twice)       \
    __ANYWARP_DEVICE R name##f(float x) { return single; } \
    __ANYWARP_DEVICE R name(double x) { return twice; }    \
    __ANYWARP_OVERLOADS1(R, name)
__ANYWARP_TO_INTEGER(int, ilogb, __anywarp::exponent_of(x), __anywarp::exponent_of(x))
__ANYWARP_TO_INTEGER(long, lrint, __float2ll_rn(x), __double2ll_rn(x))
__ANYWARP_TO_INTEGER(long long, llrint, __float2ll_rn(x), __double2ll_rn(x))
__ANYWARP_TO_INTEGER(long, lround, __float2ll_rn(round(x)), __double2ll_rn(round(x)))
__ANYWARP_TO_INTEGER(long long, llround, __float2ll_rn(round(x)), __double2ll_rn(round(x)))

// These stay usable in constant expressions, as they are on the host.
#define __ANYWARP_CONSTEXPR2(name)                                                                    \
    __ANYWARP_DEVICE constexpr float name##f(float x, float y) { return __builtin_##name##f(x, y); }  \
    __ANYWARP_DEVICE constexpr float name(float x, float y) { return __builtin_##name##f(x, y); }     \
    __ANYWARP_DEVICE constexpr double name(double x, double y) { return __builtin_##name(x, y); }     \
    __ANYWARP_PROMOTING2(name)
__ANYWARP_CONSTEXPR2(copysign)
__ANYWARP_CONSTEXPR2(fmax)
__ANYWARP_CONSTEXPR2(fmin)

__ANYWARP_DEVICE constexpr float fabsf(float x) { return __builtin_fabsf(x); }
__ANYWARP_DEVICE constexpr float fabs(float x) { return __builtin_fabsf(x); }
__ANYWARP_DEVICE constexpr double fabs(double x) { return __builtin_fabs(x); }
template <class T, class = __anywarp::promoted<T>>
__ANYWARP_DEVICE constexpr double fabs(T x) { return __builtin_fabs(double(x)); }
__ANYWARP_DEVICE constexpr float abs(float x) { return __builtin_fabsf(x); }
__ANYWARP_DEVICE constexpr double abs(double x) { return __builtin_fabs(x); }

// The most negative integer stays as it is, without the undefined overflow of -x.
#define __ANYWARP_ABS(T, name) __ANYWARP_DEVICE constexpr T name(T x) { return x < 0 ? (T) - (unsigned T)x : x; }
__ANYWARP_ABS(int, abs)
__ANYWARP_ABS(long, abs)
__ANYWARP_ABS(long long, abs)
__ANYWARP_ABS(long, labs)
__ANYWARP_ABS(long long, llabs)

#define __ANYWARP_CLASSIFY(name)                                                    \
    __ANYWARP_DEVICE constexpr bool name(float x) { return __builtin_##name(x); }   \
    __ANYWARP_DEVICE constexpr bool name(double x) { return __builtin_##name(x); }  \
    template <class T, class = __anywarp::promoted<T>>                              \
    __ANYWARP_DEVICE constexpr bool name(T x) { return name(double(x)); }           \
    __ANYWARP_IN_STD(name)
__ANYWARP_CLASSIFY(isfinite)
__ANYWARP_CLASSIFY(isinf)
__ANYWARP_CLASSIFY(isnan)
__ANYWARP_CLASSIFY(isnormal)
__ANYWARP_CLASSIFY(signbit)

#define __ANYWARP_QUIET_COMPARISON(name)                                                  \
    __ANYWARP_DEVICE bool name(float x, float y) { return __builtin_##name(x, y); }       \
    __ANYWARP_DEVICE bool name(double x, double y) { return __builtin_##name(x, y); }     \
    __ANYWARP_IN_STD(name)
__ANYWARP_QUIET_COMPARISON(isgreater)
__ANYWARP_QUIET_COMPARISON(isgreaterequal)
__ANYWARP_QUIET_COMPARISON(isless)
__ANYWARP_QUIET_COMPARISON(islessequal)
__ANYWARP_QUIET_COMPARISON(islessgreater)
__ANYWARP_QUIET_COMPARISON(isunordered)

namespace __anywarp {
template <class T>
__ANYWARP_DEVICE T remainder_and_quotient(T x, T y, int* quotient) {
    const T rest = remainder(x, y), divisor = fabs(y);
    // Reducing by 8y keeps the quotient's three low bits and makes it small enough to round.
    const T low_bits = rint(fmod(fabs(x), 8 * divisor) / divisor - (x < 0 ? -rest : rest) / divisor);
    const int magnitude = isnan(rest) ? 0 : int(low_bits) & 7;
    *quotient = signbit(x) == signbit(y) ? magnitude : -magnitude;
    return rest;
}
}  // namespace __anywarp

// Functions with other parameters: `f` is the C name's suffix.
#define __ANYWARP_IRREGULAR(T, f)                                                                        \
    __ANYWARP_DEVICE T frexp##f(T x, int* exponent) { return __anywarp::split_exponent(x, exponent); }   \
    __ANYWARP_DEVICE T ldexp##f(T x, int exponent) { return __anywarp::scale(x, exponent); }             \
    __ANYWARP_DEVICE T scalbn##f(T x, int exponent) { return __anywarp::scale(x, exponent); }            \
    __ANYWARP_DEVICE T scalbln##f(T x, long exponent) { return __anywarp::scale(x, exponent); }          \
    __ANYWARP_DEVICE T modf##f(T x, T* whole) { return __anywarp::split_whole(x, whole); }               \
    __ANYWARP_DEVICE T fma##f(T x, T y, T z) { return __builtin_elementwise_fma(x, y, z); }              \
    __ANYWARP_DEVICE T remquo##f(T x, T y, int* quotient) { return __anywarp::remainder_and_quotient(x, y, quotient); }
__ANYWARP_IRREGULAR(float, f)
__ANYWARP_IRREGULAR(float, )
__ANYWARP_IRREGULAR(double, )

#define __ANYWARP_PROMOTING_FIRST(name, Second)        \
    template <class T, class = __anywarp::promoted<T>> \
    __ANYWARP_DEVICE double name(T x, Second second) { return name(double(x), second); }
__ANYWARP_PROMOTING_FIRST(frexp, int*)
__ANYWARP_PROMOTING_FIRST(ldexp, int)
__ANYWARP_PROMOTING_FIRST(scalbn, int)
__ANYWARP_PROMOTING_FIRST(scalbln, long)
template <class Left, class Right, class Third, class T = __anywarp::promoted<Left, Right, Third>>
__ANYWARP_DEVICE T fma(Left x, Right y, Third z) { return fma(T(x), T(y), T(z)); }
template <class Left, class Right, class T = __anywarp::promoted<Left, Right>>
__ANYWARP_DEVICE T remquo(Left x, Right y, int* quotient) { return remquo(T(x), T(y), quotient); }

__ANYWARP_DEVICE float nanf(const char*) { return __builtin_nanf(""); }
__ANYWARP_DEVICE double nan(const char*) { return __builtin_nan(""); }

// CUDA's additions that are named operations too.
__ANYWARP_NAMED1(cospi)
__ANYWARP_NAMED1(erfcinv)
__ANYWARP_NAMED1(erfcx)
__ANYWARP_NAMED1(erfinv)
__ANYWARP_NAMED1(normcdf)
__ANYWARP_NAMED1(rsqrt)
__ANYWARP_NAMED1(sinpi)

#undef __ANYWARP_ABS
#undef __ANYWARP_AGAIN
#undef __ANYWARP_ALONE
#undef __ANYWARP_BINARY
#undef __ANYWARP_CLASSIFY
#undef __ANYWARP_CONSTEXPR2
#undef __ANYWARP_DECLARE
#undef __ANYWARP_INSTRUCTION
#undef __ANYWARP_IN_STD
#undef __ANYWARP_IRREGULAR
#undef __ANYWARP_NAMED1
#undef __ANYWARP_NAMED2
#undef __ANYWARP_OVERLOADS1
#undef __ANYWARP_OVERLOADS2
#undef __ANYWARP_PROMOTING2
#undef __ANYWARP_PROMOTING_FIRST
#undef __ANYWARP_QUIET_COMPARISON
#undef __ANYWARP_REPLACEABLE
#undef __ANYWARP_SINGLE
#undef __ANYWARP_TO_INTEGER
#undef __ANYWARP_UNARY
