/* bfloat16: __nv_bfloat16 and __nv_bfloat162. */
#ifndef __CUDA_BF16_H__
#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__

#include "cuda_fp16.h"

typedef struct __align__(2) __nv_bfloat16_raw { unsigned short x; } __nv_bfloat16_raw;
typedef struct __align__(4) __nv_bfloat162_raw { unsigned short x, y; } __nv_bfloat162_raw;

#ifdef __cplusplus
extern "C++" {

#define __F16 __nv_bfloat16
#define __F16X2 __nv_bfloat162
#define __F16_RAW __nv_bfloat16_raw
#define __F16X2_RAW __nv_bfloat162_raw
#define __F16_OTHER __half
#define __F16_FORMAT __anywarp::Brain16
#define __F16_PTX "bf16"
#define __F16_NAME(before, after) before##bfloat16##after
#define __F16_SPLAT __bfloat162bfloat162
#define __F16_HAS_ONLY_FMA 1
#ifdef __CUDA_NO_BFLOAT16_CONVERSIONS__
#define __F16_HAS_CONVERSIONS 0
#else
#define __F16_HAS_CONVERSIONS 1
#endif
#ifdef __CUDA_NO_BFLOAT16_OPERATORS__
#define __F16_HAS_OPERATORS 0
#else
#define __F16_HAS_OPERATORS 1
#endif
#ifdef __CUDA_NO_BFLOAT162_OPERATORS__
#define __F16X2_HAS_OPERATORS 0
#else
#define __F16X2_HAS_OPERATORS 1
#endif
#include "anywarp/float16.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)

#ifndef __CUDA_NO_HALF_CONVERSIONS__
__ANYWARP_MEMBER __half::__half(__nv_bfloat16 other) : __half(__bfloat162float(other)) {}
#endif
#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
__ANYWARP_MEMBER __nv_bfloat16::__nv_bfloat16(__half other) : __nv_bfloat16(__half2float(other)) {}
#endif

}
#endif
#endif
