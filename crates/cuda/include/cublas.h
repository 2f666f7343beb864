/* cuBLAS's older interface, with no handle and with scalars by value. Valid C and C++. */
#ifndef CUBLAS_H_
#define CUBLAS_H_

#ifdef CUBLAS_V2_H_
#error "include either cublas_v2.h or the older cublas.h, since they give the same names different parameters"
#endif

#include "cublas_api.h"
#include "cuda_runtime.h"

#define cublasStatus cublasStatus_t

#ifdef __cplusplus
extern "C" {
#endif

/* Weak, so that all of a program's files share one of each. */
__attribute__((weak)) cublasHandle_t __anywarp_blas_handle;
__attribute__((weak)) cublasStatus_t __anywarp_blas_error;

static inline void __anywarp_blas_note(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) __anywarp_blas_error = status;
}

static inline cublasStatus_t cublasInit(void) {
    return __anywarp_blas_handle ? CUBLAS_STATUS_SUCCESS : cublasCreate_v2(&__anywarp_blas_handle);
}

/* Programs often leave out cublasInit. */
static inline cublasHandle_t __anywarp_blas(void) {
    __anywarp_blas_note(cublasInit());
    return __anywarp_blas_handle;
}

static inline cublasStatus_t cublasShutdown(void) {
    const cublasHandle_t handle = __anywarp_blas_handle;
    __anywarp_blas_handle = 0;
    return cublasDestroy_v2(handle);
}

static inline cublasStatus_t cublasGetError(void) {
    const cublasStatus_t status = __anywarp_blas_error;
    __anywarp_blas_error = CUBLAS_STATUS_SUCCESS;
    return status;
}

static inline cublasStatus_t cublasGetVersion(int* version) { return cublasGetVersion_v2(0, version); }

static inline cublasStatus_t cublasSetKernelStream(cudaStream_t stream) {
    return cublasSetStream_v2(__anywarp_blas(), stream);
}

static inline cublasStatus_t cublasAlloc(int n, int size, void** pointer) {
    if (n <= 0 || size <= 0) return CUBLAS_STATUS_INVALID_VALUE;
    return cudaMalloc(pointer, (size_t)n * size) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

static inline cublasStatus_t cublasFree(void* pointer) {
    return cudaFree(pointer) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
}

/* Any other letter gives an operation that is refused. */
static inline cublasOperation_t __anywarp_blas_operation(char letter) {
    const int lower = letter | 0x20;
    return lower == 'n' ? CUBLAS_OP_N : lower == 't' || lower == 'c' ? CUBLAS_OP_T : CUBLAS_OP_CONJG;
}

#define __ANYWARP_CALL(name, ...) __anywarp_blas_note(cublas##name##_v2(__anywarp_blas(), __VA_ARGS__))
#define __ANYWARP_MEASURE(Result, name, T)                                                                             \
    static inline Result cublas##name(int n, const T* x, int incx) {                                                   \
        Result result = 0;                                                                                             \
        __ANYWARP_CALL(name, n, x, incx, &result);                                                                     \
        return result;                                                                                                 \
    }
#define __ANYWARP_OLDER(T, P, p)                                                                                       \
    __ANYWARP_MEASURE(T, P##nrm2, T)                                                                                   \
    __ANYWARP_MEASURE(T, P##asum, T)                                                                                   \
    __ANYWARP_MEASURE(int, I##p##amax, T)                                                                              \
    __ANYWARP_MEASURE(int, I##p##amin, T)                                                                              \
    static inline T cublas##P##dot(int n, const T* x, int incx, const T* y, int incy) {                                \
        T result = 0;                                                                                                  \
        __ANYWARP_CALL(P##dot, n, x, incx, y, incy, &result);                                                          \
        return result;                                                                                                 \
    }                                                                                                                  \
    static inline void cublas##P##axpy(int n, T alpha, const T* x, int incx, T* y, int incy) {                         \
        __ANYWARP_CALL(P##axpy, n, &alpha, x, incx, y, incy);                                                          \
    }                                                                                                                  \
    static inline void cublas##P##scal(int n, T alpha, T* x, int incx) { __ANYWARP_CALL(P##scal, n, &alpha, x, incx); } \
    static inline void cublas##P##copy(int n, const T* x, int incx, T* y, int incy) {                                  \
        __ANYWARP_CALL(P##copy, n, x, incx, y, incy);                                                                  \
    }                                                                                                                  \
    static inline void cublas##P##swap(int n, T* x, int incx, T* y, int incy) {                                        \
        __ANYWARP_CALL(P##swap, n, x, incx, y, incy);                                                                  \
    }                                                                                                                  \
    static inline void cublas##P##rot(int n, T* x, int incx, T* y, int incy, T c, T s) {                               \
        __ANYWARP_CALL(P##rot, n, x, incx, y, incy, &c, &s);                                                           \
    }                                                                                                                  \
    static inline void cublas##P##ger(int m, int n, T alpha, const T* x, int incx, const T* y, int incy, T* A,         \
                                      int lda) {                                                                       \
        __ANYWARP_CALL(P##ger, m, n, &alpha, x, incx, y, incy, A, lda);                                                \
    }                                                                                                                  \
    static inline void cublas##P##gemv(char trans, int m, int n, T alpha, const T* A, int lda, const T* x, int incx,   \
                                       T beta, T* y, int incy) {                                                       \
        __ANYWARP_CALL(P##gemv, __anywarp_blas_operation(trans), m, n, &alpha, A, lda, x, incx, &beta, y, incy);       \
    }                                                                                                                  \
    static inline void cublas##P##gemm(char transa, char transb, int m, int n, int k, T alpha, const T* A, int lda,    \
                                       const T* B, int ldb, T beta, T* C, int ldc) {                                   \
        __ANYWARP_CALL(P##gemm, __anywarp_blas_operation(transa), __anywarp_blas_operation(transb), m, n, k, &alpha,   \
                       A, lda, B, ldb, &beta, C, ldc);                                                                 \
    }
__ANYWARP_OLDER(float, S, s)
__ANYWARP_OLDER(double, D, d)

#ifdef __cplusplus
}
#endif

#endif
