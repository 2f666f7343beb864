// The parts of the C library that device code may call. They are declared before the standard
// headers, so that `using ::name` there takes them into namespace std too.
#pragma once

#include "../host_defines.h"

extern "C" {
__device__ int printf(const char*, ...);
__device__ int vprintf(const char*, const char*);
__device__ void* malloc(__SIZE_TYPE__) __attribute__((nothrow, malloc));
__device__ void free(void*) __attribute__((nothrow));
__device__ void __assertfail(const char* __message, const char* __file, unsigned __line, const char* __function,
                             __SIZE_TYPE__ __char_size) __attribute__((noreturn));
}

__ANYWARP_DEVICE void* memcpy(void* __to, const void* __from, __SIZE_TYPE__ __bytes) {
    return __builtin_memcpy(__to, __from, __bytes);
}
__ANYWARP_DEVICE void* memset(void* __to, int __byte, __SIZE_TYPE__ __bytes) {
    return __builtin_memset(__to, __byte, __bytes);
}

// What the host's assert macro calls.
#ifdef __APPLE__
__ANYWARP_DEVICE __attribute__((noreturn)) void __assert_rtn(const char* __function, const char* __file, int __line,
                                                             const char* __message) {
#else
__ANYWARP_DEVICE __attribute__((noreturn)) void __assert_fail(const char* __message, const char* __file,
                                                              unsigned __line, const char* __function) {
#endif
    __assertfail(__message, __file, __line, __function, sizeof(char));
}

// What the virtual tables of abstract classes point at.
extern "C" __device__ inline void __cxa_pure_virtual() { __builtin_trap(); }
extern "C" __device__ inline void __cxa_deleted_virtual() { __builtin_trap(); }
