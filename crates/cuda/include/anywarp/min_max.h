// min and max for host and device code. They are templates so that a program's own function of
// the same name is preferred, rather than in conflict.
#pragma once

#include "../host_defines.h"

#define __ANYWARP_CHOICE(R, name, A, B, value) \
    template <int = 0> __host__ __device__ __ANYWARP_INLINE constexpr R name(A a, B b) { return value; }
#define __ANYWARP_INTEGERS(prefix, R, A, B)                            \
    __ANYWARP_CHOICE(R, prefix##min, A, B, (R)a < (R)b ? (R)a : (R)b) \
    __ANYWARP_CHOICE(R, prefix##max, A, B, (R)a > (R)b ? (R)a : (R)b)
#define __ANYWARP_EITHER_SIGN(T)                             \
    __ANYWARP_INTEGERS(, T, T, T)                            \
    __ANYWARP_INTEGERS(, unsigned T, unsigned T, unsigned T) \
    __ANYWARP_INTEGERS(, unsigned T, T, unsigned T)          \
    __ANYWARP_INTEGERS(, unsigned T, unsigned T, T)
#define __ANYWARP_FLOATS(R, f, A, B)                        \
    __ANYWARP_CHOICE(R, min, A, B, __builtin_fmin##f(a, b)) \
    __ANYWARP_CHOICE(R, max, A, B, __builtin_fmax##f(a, b))

__ANYWARP_EITHER_SIGN(int)
__ANYWARP_EITHER_SIGN(long)
__ANYWARP_EITHER_SIGN(long long)
__ANYWARP_INTEGERS(u, unsigned, unsigned, unsigned)
__ANYWARP_INTEGERS(ll, long long, long long, long long)
__ANYWARP_INTEGERS(ull, unsigned long long, unsigned long long, unsigned long long)
__ANYWARP_FLOATS(float, f, float, float)
__ANYWARP_FLOATS(double, , double, double)
__ANYWARP_FLOATS(double, , float, double)
__ANYWARP_FLOATS(double, , double, float)

#undef __ANYWARP_CHOICE
#undef __ANYWARP_INTEGERS
#undef __ANYWARP_EITHER_SIGN
#undef __ANYWARP_FLOATS
