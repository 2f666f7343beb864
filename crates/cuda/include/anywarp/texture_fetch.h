/* Reads through texture objects, over PTX's tex and tld4 instructions. */
#ifndef __ANYWARP_TEXTURE_FETCH_H__
#define __ANYWARP_TEXTURE_FETCH_H__

#include "../driver_types.h"
#include "../host_defines.h"
#include "../vector_types.h"
#include "surface_access.h"

namespace __anywarp {

/* The type of each channel of a texel: T itself, or the type of its members. */
template <class _T, class = void> struct __channel_of { typedef _T __type; };
template <class _T> struct __channel_of<_T, decltype((void)_T::x)> { typedef decltype(_T::x) __type; };

/* The four 32-bit channels that an instruction gives for a texel of type T. */
template <class _T>
struct __texel {
    typedef typename __channel_of<_T>::__type _Channel;
    static_assert(__is_arithmetic(_Channel) && sizeof(_Channel) <= 4 && sizeof(_T) != 3 * sizeof(_Channel),
                  "a texture is read as 1, 2 or 4 channels of char, short, int or float");
    enum { __is_float = __is_same(_Channel, float), __has_sign = __is_signed(_Channel) };

    unsigned __words[4];

    __device__ __ANYWARP_INLINE _T __value() const {
        _Channel __channels[4];
#pragma unroll
        for (int __i = 0; __i < 4; __i++) {
            __channels[__i] = __is_float ? (_Channel)__builtin_bit_cast(float, __words[__i]) : (_Channel)__words[__i];
        }
        _T __result;
        __builtin_memcpy(&__result, __channels, sizeof __result);
        return __result;
    }
};

}  // namespace __anywarp

#define __TEX_LIST(...) __VA_ARGS__

/* %4 is the texture, and the inputs are %5 and on. */
#define __TEX_ASM(instruction, operands, ...)                                                     \
    asm(instruction " {%0, %1, %2, %3}, " operands ";"                                            \
        : "=r"(__t.__words[0]), "=r"(__t.__words[1]), "=r"(__t.__words[2]), "=r"(__t.__words[3]) \
        : "l"(__texture), __VA_ARGS__)

#define __TEX_RETURN(form, coordinate, operands, ...)                                        \
    {                                                                                        \
        __anywarp::__texel<_T> __t;                                                          \
        if (__t.__is_float) __TEX_ASM(form ".v4.f32." coordinate, operands, __VA_ARGS__);    \
        else if (__t.__has_sign) __TEX_ASM(form ".v4.s32." coordinate, operands, __VA_ARGS__); \
        else __TEX_ASM(form ".v4.u32." coordinate, operands, __VA_ARGS__);                   \
        return __t.__value();                                                                \
    }

/* Each function has a form that returns the texel, and one that writes it through a pointer. */
#define __TEX_POINTER_FORM(name, params, args)                                                  \
    template <class _T>                                                                         \
    __ANYWARP_DEVICE void name(_T* __result, cudaTextureObject_t __texture, __TEX_LIST params) { \
        *__result = name<_T>(__texture, __TEX_LIST args);                                       \
    }

#define __TEX(name, params, args, ...)                                          \
    template <class _T>                                                         \
    __ANYWARP_DEVICE _T name(cudaTextureObject_t __texture, __TEX_LIST params) \
        __TEX_RETURN(__VA_ARGS__)                                               \
    __TEX_POINTER_FORM(name, params, args)

/* Some also report whether the texel is in memory. There are no sparse arrays, so it always is. */
#define __TEX_RESIDENT(name, params, args, ...)                                                     \
    __TEX(name, params, args, __VA_ARGS__)                                                          \
    template <class _T>                                                                             \
    __ANYWARP_DEVICE _T name(cudaTextureObject_t __texture, __TEX_LIST params, bool* __resident) { \
        *__resident = true;                                                                         \
        return name<_T>(__texture, __TEX_LIST args);                                                \
    }                                                                                               \
    __TEX_POINTER_FORM(name, (__TEX_LIST params, bool* __resident), (__TEX_LIST args, __resident))

/* A geometry's plain, Lod and Grad functions. %5 to %8 are its coordinates, padded to four. */
#define __TEX_GEOMETRY(define, name, geometry, params, args, place, inputs, Gradient, gradients, dx, dy)      \
    define(name, params, args, "tex." geometry, "f32", place, __TEX_LIST inputs)                              \
    define(name##Lod, (__TEX_LIST params, float __level), (__TEX_LIST args, __level), "tex.level." geometry, \
           "f32", place ", %9", __TEX_LIST inputs, "f"(__level))                                              \
    define(name##Grad, (__TEX_LIST params, Gradient __dx, Gradient __dy), (__TEX_LIST args, __dx, __dy),      \
           "tex.grad." geometry, "f32", place gradients, __TEX_LIST inputs, __TEX_LIST dx, __TEX_LIST dy)

#define __TEX_1D(define, name, ...) \
    __TEX_GEOMETRY(define, name, __VA_ARGS__, float, ", {%9}, {%10}", ("f"(__dx)), ("f"(__dy)))
#define __TEX_2D(define, name, ...)                                                                       \
    __TEX_GEOMETRY(define, name, __VA_ARGS__, float2, ", {%9, %10}, {%11, %12}", ("f"(__dx.x), "f"(__dx.y)), \
                   ("f"(__dy.x), "f"(__dy.y)))
#define __TEX_3D(define, name, ...)                                                                  \
    __TEX_GEOMETRY(define, name, __VA_ARGS__, float4, ", {%9, %10, %11, %11}, {%12, %13, %14, %14}", \
                   ("f"(__dx.x), "f"(__dx.y), "f"(__dx.z)), ("f"(__dy.x), "f"(__dy.y), "f"(__dy.z)))

__TEX(tex1Dfetch, (int __x), (__x), "tex.1d", "s32", "[%4, {%5}]", "r"(__x))
__TEX_1D(__TEX, tex1D, "1d", (float __x), (__x), "[%4, {%5}]", ("f"(__x), "n"(0), "n"(0), "n"(0)))
__TEX_1D(__TEX, tex1DLayered, "a1d", (float __x, int __layer), (__x, __layer), "[%4, {%5, %6}]",
         ("r"(__layer), "f"(__x), "n"(0), "n"(0)))
__TEX_2D(__TEX_RESIDENT, tex2D, "2d", (float __x, float __y), (__x, __y), "[%4, {%5, %6}]",
         ("f"(__x), "f"(__y), "n"(0), "n"(0)))
__TEX_2D(__TEX_RESIDENT, tex2DLayered, "a2d", (float __x, float __y, int __layer), (__x, __y, __layer),
         "[%4, {%5, %6, %7, %7}]", ("r"(__layer), "f"(__x), "f"(__y), "n"(0)))
__TEX_3D(__TEX_RESIDENT, tex3D, "3d", (float __x, float __y, float __z), (__x, __y, __z), "[%4, {%5, %6, %7, %7}]",
         ("f"(__x), "f"(__y), "f"(__z), "n"(0)))
__TEX_3D(__TEX, texCubemap, "cube", (float __x, float __y, float __z), (__x, __y, __z), "[%4, {%5, %6, %7, %7}]",
         ("f"(__x), "f"(__y), "f"(__z), "n"(0)))
__TEX_3D(__TEX, texCubemapLayered, "acube", (float __x, float __y, float __z, int __layer), (__x, __y, __z, __layer),
         "[%4, {%5, %6, %7, %8}]", ("r"(__layer), "f"(__x), "f"(__y), "f"(__z)))

#define __TEX_GATHER(channel) __TEX_RETURN("tld4." channel ".2d", "f32", "[%4, {%5, %6}]", "f"(__x), "f"(__y))

/* One channel of each of the four texels that a linear filter would read. */
template <class _T>
__ANYWARP_DEVICE _T tex2Dgather(cudaTextureObject_t __texture, float __x, float __y, int __channel = 0) {
    if (__channel == 1) __TEX_GATHER("g")
    if (__channel == 2) __TEX_GATHER("b")
    if (__channel == 3) __TEX_GATHER("a")
    __TEX_GATHER("r")
}
__TEX_POINTER_FORM(tex2Dgather, (float __x, float __y, int __channel = 0), (__x, __y, __channel))

template <class _T>
__ANYWARP_DEVICE _T tex2Dgather(cudaTextureObject_t __texture, float __x, float __y, bool* __resident,
                                int __channel = 0) {
    *__resident = true;
    return tex2Dgather<_T>(__texture, __x, __y, __channel);
}
__TEX_POINTER_FORM(tex2Dgather, (float __x, float __y, bool* __resident, int __channel = 0),
                   (__x, __y, __resident, __channel))

#undef __TEX_LIST
#undef __TEX_ASM
#undef __TEX_RETURN
#undef __TEX_POINTER_FORM
#undef __TEX
#undef __TEX_RESIDENT
#undef __TEX_GEOMETRY
#undef __TEX_1D
#undef __TEX_2D
#undef __TEX_3D
#undef __TEX_GATHER

#endif
