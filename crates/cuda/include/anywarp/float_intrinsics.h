// Fast approximations, arithmetic with a chosen rounding, and type casts.
#pragma once

#include "bits.h"

__ANYWARP_DEVICE float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504088896340736f); }
__ANYWARP_DEVICE float __exp10f(float x) { return __nvvm_ex2_approx_f(x * 3.32192809488736234787f); }
__ANYWARP_DEVICE float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
__ANYWARP_DEVICE float __logf(float x) { return __log2f(x) * 0.69314718055994530942f; }
__ANYWARP_DEVICE float __log10f(float x) { return __log2f(x) * 0.30102999566398119521f; }
__ANYWARP_DEVICE float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
__ANYWARP_DEVICE float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
__ANYWARP_DEVICE float __sinf(float x) { return __nvvm_sin_approx_f(x); }
__ANYWARP_DEVICE float __cosf(float x) { return __nvvm_cos_approx_f(x); }
__ANYWARP_DEVICE float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
__ANYWARP_DEVICE void __sincosf(float x, float* sine, float* cosine) {
    *sine = __sinf(x);
    *cosine = __cosf(x);
}
__ANYWARP_DEVICE float __tanhf(float x) {
    __asm__("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}
__ANYWARP_DEVICE float __saturatef(float x) { return __nvvm_saturate_f(x); }
__ANYWARP_DEVICE float __frsqrt_rn(float x) { return float(1.0 / __builtin_sqrt(double(x))); }

// `mode` is CUDA's name for a rounding and `ptx` is PTX's.
#define __ANYWARP_ROUNDED_ARITHMETIC(T, t, fma, mode, ptx)                                         \
    __ANYWARP_DEVICE T __##t##add_##mode(T x, T y) { return __nvvm_add_##ptx##_##t(x, y); }        \
    __ANYWARP_DEVICE T __##t##sub_##mode(T x, T y) { return __nvvm_add_##ptx##_##t(x, -y); }       \
    __ANYWARP_DEVICE T __##t##mul_##mode(T x, T y) { return __nvvm_mul_##ptx##_##t(x, y); }        \
    __ANYWARP_DEVICE T __##t##div_##mode(T x, T y) { return __nvvm_div_##ptx##_##t(x, y); }        \
    __ANYWARP_DEVICE T __##t##rcp_##mode(T x) { return __nvvm_rcp_##ptx##_##t(x); }                \
    __ANYWARP_DEVICE T __##t##sqrt_##mode(T x) { return __nvvm_sqrt_##ptx##_##t(x); }              \
    __ANYWARP_DEVICE T __##fma##_##mode(T x, T y, T z) { return __nvvm_fma_##ptx##_##t(x, y, z); }

// LLVM folds an out-of-range constant to poison when it converts toward zero, so constants are
// truncated first and then take the saturating conversion to nearest.
#define __ANYWARP_TO_INTEGER(T, t, I, name, i, mode, ptx)                                  \
    __ANYWARP_DEVICE I __##T##2##name##_##mode(T x) {                                      \
        if (#mode[1] == 'z' && __builtin_constant_p(x))                                    \
            return __nvvm_##t##2##i##_rn(__builtin_elementwise_trunc(x));                  \
        return __nvvm_##t##2##i##_##ptx(x);                                                \
    }
// LLVM rounds an integer to nearest when asked to round it toward zero, so that one goes by sign.
#define __ANYWARP_FROM_INTEGER(T, t, I, name, i, mode, ptx)                                        \
    __ANYWARP_DEVICE T __##name##2##T##_##mode(I x) {                                              \
        if (#mode[1] == 'z') return x > 0 ? __nvvm_##i##2##t##_rm(x) : __nvvm_##i##2##t##_rp(x);   \
        return __nvvm_##i##2##t##_##ptx(x);                                                        \
    }
#define __ANYWARP_32_BIT(define, T, t, mode, ptx) \
    define(T, t, int, int, i, mode, ptx) define(T, t, unsigned, uint, ui, mode, ptx)
#define __ANYWARP_64_BIT(define, T, t, mode, ptx) \
    define(T, t, long long, ll, ll, mode, ptx) define(T, t, unsigned long long, ull, ull, mode, ptx)

#define __ANYWARP_ROUNDED(mode, ptx)                                                                       \
    __ANYWARP_ROUNDED_ARITHMETIC(float, f, fmaf, mode, ptx)                                                \
    __ANYWARP_ROUNDED_ARITHMETIC(double, d, fma, mode, ptx)                                                \
    __ANYWARP_32_BIT(__ANYWARP_TO_INTEGER, float, f, mode, ptx)                                            \
    __ANYWARP_64_BIT(__ANYWARP_TO_INTEGER, float, f, mode, ptx)                                            \
    __ANYWARP_32_BIT(__ANYWARP_TO_INTEGER, double, d, mode, ptx)                                           \
    __ANYWARP_64_BIT(__ANYWARP_TO_INTEGER, double, d, mode, ptx)                                           \
    __ANYWARP_32_BIT(__ANYWARP_FROM_INTEGER, float, f, mode, ptx)                                          \
    __ANYWARP_64_BIT(__ANYWARP_FROM_INTEGER, float, f, mode, ptx)                                          \
    __ANYWARP_64_BIT(__ANYWARP_FROM_INTEGER, double, d, mode, ptx)                                         \
    __ANYWARP_DEVICE float __fmaf_ieee_##mode(float x, float y, float z) { return __fmaf_##mode(x, y, z); } \
    __ANYWARP_DEVICE float __double2float_##mode(double x) { return __nvvm_d2f_##ptx(x); }

__ANYWARP_ROUNDED(rn, rn)
__ANYWARP_ROUNDED(rz, rz)
__ANYWARP_ROUNDED(rd, rm)
__ANYWARP_ROUNDED(ru, rp)

#undef __ANYWARP_ROUNDED_ARITHMETIC
#undef __ANYWARP_TO_INTEGER
#undef __ANYWARP_FROM_INTEGER
#undef __ANYWARP_32_BIT
#undef __ANYWARP_64_BIT
#undef __ANYWARP_ROUNDED

__ANYWARP_DEVICE double __int2double_rn(int x) { return x; }
__ANYWARP_DEVICE double __uint2double_rn(unsigned x) { return x; }

__ANYWARP_DEVICE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
__ANYWARP_DEVICE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__ANYWARP_DEVICE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
__ANYWARP_DEVICE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__ANYWARP_DEVICE long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
__ANYWARP_DEVICE double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
__ANYWARP_DEVICE int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
__ANYWARP_DEVICE int __double2loint(double x) { return int(__double_as_longlong(x)); }
__ANYWARP_DEVICE double __hiloint2double(int high, int low) {
    return __builtin_bit_cast(double, (unsigned long long)high << 32 | unsigned(low));
}
