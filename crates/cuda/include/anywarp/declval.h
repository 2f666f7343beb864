// nvcc lets device code name std::declval. Clang takes it for a host function, except where its
// own wrapper for libc++ adds this overload.
#pragma once

#include <utility>

#include "../host_defines.h"

#ifndef __CUDA_WRAPPERS_UTILITY_DECLVAL_H__
namespace std {
template <class T>
__device__ T&& declval() noexcept;
}
#endif
