/* Many programs include this header and never call the driver API. They find its version and basic types here. */
#ifndef __cuda_cuda_h__ /* Programs test this name. */
#define __cuda_cuda_h__

#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION 13000
#define CUDAAPI
#define CUDA_CB

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUmod_st* CUmodule;
typedef struct CUfunc_st* CUfunction;
typedef struct CUstream_st* CUstream;
typedef struct CUevent_st* CUevent;

typedef enum cudaError_enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_UNKNOWN = 999
} CUresult;

#if defined(__clang__) && defined(__cplusplus)
#define ANYWARP_LACKS(name) \
    extern "C" CUresult name(...) __attribute__((unavailable("anywarp has no driver API: use the runtime API")));
ANYWARP_LACKS(cuInit)
ANYWARP_LACKS(cuDeviceGet)
ANYWARP_LACKS(cuCtxCreate)
ANYWARP_LACKS(cuMemAlloc)
ANYWARP_LACKS(cuModuleLoad)
ANYWARP_LACKS(cuModuleLoadData)
ANYWARP_LACKS(cuLaunchKernel)
#undef ANYWARP_LACKS
#endif

#endif
