/* char1 to double4, and dim3. */
#ifndef __VECTOR_TYPES_H__
#define __VECTOR_TYPES_H__

#include "host_defines.h"

#define __ANYWARP_VECTOR4(name, T, alignment) \
    typedef struct __align__(alignment) name { T x, y, z, w; } name;
#define __ANYWARP_VECTORS(name, T)                                     \
    typedef struct name##1 { T x; } name##1;                           \
    typedef struct __align__(2 * sizeof(T)) name##2 { T x, y; } name##2; \
    typedef struct name##3 { T x, y, z; } name##3;                     \
    __ANYWARP_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define __ANYWARP_WIDE_VECTORS(name, T)   \
    __ANYWARP_VECTORS(name, T)            \
    __ANYWARP_VECTOR4(name##4_16a, T, 16) \
    __ANYWARP_VECTOR4(name##4_32a, T, 32)

/* Applies one macro to each narrow element type and another to each 8-byte one. */
#define __ANYWARP_EACH_VECTOR_FAMILY(narrow, wide) \
    narrow(char, signed char)                      \
    narrow(uchar, unsigned char)                   \
    narrow(short, short)                           \
    narrow(ushort, unsigned short)                 \
    narrow(int, int)                               \
    narrow(uint, unsigned int)                     \
    narrow(float, float)                           \
    wide(long, long)                               \
    wide(ulong, unsigned long)                     \
    wide(longlong, long long)                      \
    wide(ulonglong, unsigned long long)            \
    wide(double, double)

__ANYWARP_EACH_VECTOR_FAMILY(__ANYWARP_VECTORS, __ANYWARP_WIDE_VECTORS)

#undef __ANYWARP_VECTOR4
#undef __ANYWARP_VECTORS
#undef __ANYWARP_WIDE_VECTORS

typedef struct dim3 {
    unsigned int x, y, z;
#if defined(__cplusplus) && __cplusplus >= 201103L
    __host__ __device__ constexpr dim3(unsigned int __x = 1, unsigned int __y = 1, unsigned int __z = 1)
        : x(__x), y(__y), z(__z) {}
    __host__ __device__ constexpr dim3(uint3 __v) : x(__v.x), y(__v.y), z(__v.z) {}
    __host__ __device__ constexpr operator uint3() const { return uint3{x, y, z}; }
#elif defined(__cplusplus)
    dim3(unsigned int __x = 1, unsigned int __y = 1, unsigned int __z = 1) : x(__x), y(__y), z(__z) {}
#endif
} dim3;

#endif
