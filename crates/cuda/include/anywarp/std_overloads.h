// Parts of the standard library that nvcc lets device code use, and clang takes for host functions.
#pragma once

#include <cmath>
#include <utility>

#include "../host_defines.h"

// Newer clang's own wrapper for libc++ adds this overload.
#ifndef __CUDA_WRAPPERS_UTILITY_DECLVAL_H__
namespace std {
template <class T>
__device__ T&& declval() noexcept;
}
#endif

// libstdc++'s is constexpr, and so callable already.
#ifdef _LIBCPP_VERSION
#define __ANYWARP_CLASSIFY(T)                                                                  \
    __ANYWARP_DEVICE int fpclassify(T x) {                                                     \
        return __builtin_fpclassify(FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL, FP_ZERO, x); \
    }
__ANYWARP_CLASSIFY(float)
__ANYWARP_CLASSIFY(double)
#undef __ANYWARP_CLASSIFY
namespace std {
using ::fpclassify;
}
#endif
