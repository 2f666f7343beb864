/* IEEE half precision: __half and __half2. */
#ifndef __CUDA_FP16_H__
#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__

#include "host_defines.h"

typedef struct __align__(2) __half_raw { unsigned short x; } __half_raw;
typedef struct __align__(4) __half2_raw { unsigned short x, y; } __half2_raw;

#ifdef __cplusplus
extern "C++" {

struct __nv_bfloat16;

#define __F16 __half
#define __F16X2 __half2
#define __F16_RAW __half_raw
#define __F16X2_RAW __half2_raw
#define __F16_OTHER __nv_bfloat16
#define __F16_FORMAT __anywarp::Binary16
#define __F16_PTX "f16"
#define __F16_NAME(before, after) before##half##after
#define __F16_SPLAT __half2half2
#define __F16_HAS_ONLY_FMA 0
#ifdef __CUDA_NO_HALF_CONVERSIONS__
#define __F16_HAS_CONVERSIONS 0
#else
#define __F16_HAS_CONVERSIONS 1
#endif
#ifdef __CUDA_NO_HALF_OPERATORS__
#define __F16_HAS_OPERATORS 0
#else
#define __F16_HAS_OPERATORS 1
#endif
#ifdef __CUDA_NO_HALF2_OPERATORS__
#define __F16X2_HAS_OPERATORS 0
#else
#define __F16X2_HAS_OPERATORS 1
#endif
#include "anywarp/float16.h"

#ifndef CUDA_NO_HALF
typedef __half half;
typedef __half2 half2;
typedef __half nv_half, __nv_half;
typedef __half2 nv_half2, __nv_half2;
typedef __half_raw __nv_half_raw;
typedef __half2_raw __nv_half2_raw;
#endif

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)

}
#endif
#endif
