/* Complex numbers for host and device code, in C and C++. */
#ifndef CU_COMPLEX_H_
#define CU_COMPLEX_H_

#include <math.h>

#include "vector_types.h"

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

/* `f` is the suffix of the functions for T. */
#define __ANYWARP_COMPLEX(Z, T, f)                                                                        \
    __ANYWARP_HOST_DEVICE Z make_##Z(T re, T im) { Z z = {re, im}; return z; }                            \
    __ANYWARP_HOST_DEVICE T cuCreal##f(Z z) { return z.x; }                                               \
    __ANYWARP_HOST_DEVICE T cuCimag##f(Z z) { return z.y; }                                               \
    __ANYWARP_HOST_DEVICE T cuCabs##f(Z z) { return hypot##f(z.x, z.y); }                                 \
    __ANYWARP_HOST_DEVICE Z cuConj##f(Z z) { return make_##Z(z.x, -z.y); }                                \
    __ANYWARP_HOST_DEVICE Z cuCadd##f(Z a, Z b) { return make_##Z(a.x + b.x, a.y + b.y); }                \
    __ANYWARP_HOST_DEVICE Z cuCsub##f(Z a, Z b) { return make_##Z(a.x - b.x, a.y - b.y); }                \
    __ANYWARP_HOST_DEVICE Z cuCmul##f(Z a, Z b) { return make_##Z(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); } \
    __ANYWARP_HOST_DEVICE Z cuCfma##f(Z a, Z b, Z c) {                                                    \
        return make_##Z(a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x);                        \
    }                                                                                                     \
    __ANYWARP_HOST_DEVICE Z cuCdiv##f(Z a, Z b) {                                                         \
        /* Scaling keeps the squares from overflowing. */                                                 \
        const T scale = 1 / (fabs##f(b.x) + fabs##f(b.y));                                                \
        const Z top = make_##Z(a.x * scale, a.y * scale), bottom = make_##Z(b.x * scale, b.y * scale);    \
        const Z product = cuCmul##f(top, cuConj##f(bottom));                                              \
        const T size = bottom.x * bottom.x + bottom.y * bottom.y;                                         \
        return make_##Z(product.x / size, product.y / size);                                              \
    }
__ANYWARP_COMPLEX(cuFloatComplex, float, f)
__ANYWARP_COMPLEX(cuDoubleComplex, double, )
#undef __ANYWARP_COMPLEX

__ANYWARP_HOST_DEVICE cuComplex make_cuComplex(float re, float im) { return make_cuFloatComplex(re, im); }
__ANYWARP_HOST_DEVICE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return make_cuDoubleComplex(z.x, z.y); }
__ANYWARP_HOST_DEVICE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) {
    return make_cuFloatComplex((float)z.x, (float)z.y);
}

#endif
