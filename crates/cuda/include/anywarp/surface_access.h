/* Reads and writes through surface objects, over PTX's suld and sust. The x coordinate is in bytes. */
#ifndef __ANYWARP_SURFACE_ACCESS_H__
#define __ANYWARP_SURFACE_ACCESS_H__

#include "../driver_types.h"
#include "../host_defines.h"

namespace __anywarp {

/* The registers that carry an element of type T. Surfaces are unformatted, so only its size counts. */
template <class _T>
struct __surface_bits {
    static_assert(sizeof(_T) <= 16 && (sizeof(_T) & (sizeof(_T) - 1)) == 0,
                  "a surface element has 1, 2, 4, 8 or 16 bytes");
    unsigned __words[4];
};

}  // namespace __anywarp

/* In both directions %0 to %3 are the element, %4 is the surface, and %5 to %7 are the coordinates. */
#define __SURF_READ(form, element, place)                                                                     \
    asm volatile("suld.b." form " " element ", [%4, " place "];"                                              \
                 : "=r"(__e.__words[0]), "=r"(__e.__words[1]), "=r"(__e.__words[2]), "=r"(__e.__words[3])     \
                 : "l"(__surface), "r"(__x), "r"(__y), "r"(__z) : "memory")
#define __SURF_WRITE(form, element, place)                                                                    \
    asm volatile("sust.b." form " [%4, " place "], " element ";"                                              \
                 :: "r"(__e.__words[0]), "r"(__e.__words[1]), "r"(__e.__words[2]), "r"(__e.__words[3]),       \
                    "l"(__surface), "r"(__x), "r"(__y), "r"(__z) : "memory")

#define __SURF_BY_MODE(access, form, ...)                                       \
    {                                                                           \
        if (__mode == cudaBoundaryModeZero) access(form ".zero", __VA_ARGS__);  \
        else if (__mode == cudaBoundaryModeClamp) access(form ".clamp", __VA_ARGS__); \
        else access(form ".trap", __VA_ARGS__);                                 \
    }
#define __SURF_BY_SIZE(access, geometry, place)                                         \
    if (sizeof(_T) == 1) __SURF_BY_MODE(access, geometry ".b8", "{%0}", place)          \
    if (sizeof(_T) == 2) __SURF_BY_MODE(access, geometry ".b16", "{%0}", place)         \
    if (sizeof(_T) == 4) __SURF_BY_MODE(access, geometry ".b32", "{%0}", place)         \
    if (sizeof(_T) == 8) __SURF_BY_MODE(access, geometry ".v2.b32", "{%0, %1}", place)  \
    if (sizeof(_T) == 16) __SURF_BY_MODE(access, geometry ".v4.b32", "{%0, %1, %2, %3}", place)

#define __SURF_LIST(...) __VA_ARGS__
#define __SURF_MODE cudaSurfaceBoundaryMode __mode = cudaBoundaryModeTrap

/* `rest` defines those of __y and __z that are not parameters. */
#define __SURF(name, geometry, place, params, args, rest)                                                    \
    template <class _T>                                                                                      \
    __ANYWARP_DEVICE void name##read(_T* __result, cudaSurfaceObject_t __surface, __SURF_LIST params,        \
                                     __SURF_MODE) {                                                          \
        __SURF_LIST rest;                                                                                    \
        __anywarp::__surface_bits<_T> __e;                                                                   \
        __SURF_BY_SIZE(__SURF_READ, geometry, place)                                                         \
        __builtin_memcpy(__result, &__e, sizeof(_T));                                                        \
    }                                                                                                        \
    template <class _T>                                                                                      \
    __ANYWARP_DEVICE _T name##read(cudaSurfaceObject_t __surface, __SURF_LIST params, __SURF_MODE) {         \
        _T __result;                                                                                         \
        name##read(&__result, __surface, __SURF_LIST args, __mode);                                          \
        return __result;                                                                                     \
    }                                                                                                        \
    template <class _T>                                                                                      \
    __ANYWARP_DEVICE void name##write(_T __value, cudaSurfaceObject_t __surface, __SURF_LIST params,         \
                                      __SURF_MODE) {                                                         \
        __SURF_LIST rest;                                                                                    \
        __anywarp::__surface_bits<_T> __e = {};                                                              \
        __builtin_memcpy(&__e, &__value, sizeof(_T));                                                        \
        __SURF_BY_SIZE(__SURF_WRITE, geometry, place)                                                        \
    }

__SURF(surf1D, "1d", "{%5}", (int __x), (__x), (const int __y = 0, __z = 0))
__SURF(surf2D, "2d", "{%5, %6}", (int __x, int __y), (__x, __y), (const int __z = 0))
__SURF(surf3D, "3d", "{%5, %6, %7, %7}", (int __x, int __y, int __z), (__x, __y, __z), ())
__SURF(surf1DLayered, "a1d", "{%7, %5}", (int __x, int __z), (__x, __z), (const int __y = 0))
/* The faces of a cube map are layers. */
__SURF(surf2DLayered, "a2d", "{%7, %5, %6, %6}", (int __x, int __y, int __z), (__x, __y, __z), ())
__SURF(surfCubemap, "a2d", "{%7, %5, %6, %6}", (int __x, int __y, int __z), (__x, __y, __z), ())
__SURF(surfCubemapLayered, "a2d", "{%7, %5, %6, %6}", (int __x, int __y, int __z), (__x, __y, __z), ())

#undef __SURF_READ
#undef __SURF_WRITE
#undef __SURF_BY_MODE
#undef __SURF_BY_SIZE
#undef __SURF_LIST
#undef __SURF_MODE
#undef __SURF

#endif
