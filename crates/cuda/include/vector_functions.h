/* make_char1 to make_double4. */
#ifndef __VECTOR_FUNCTIONS_H__
#define __VECTOR_FUNCTIONS_H__

#include "vector_types.h"

#define __ANYWARP_MAKER(name, parameters, ...) \
    __ANYWARP_HOST_DEVICE name make_##name parameters { name __v = {__VA_ARGS__}; return __v; }
#define __ANYWARP_MAKER4(name, T) __ANYWARP_MAKER(name, (T __x, T __y, T __z, T __w), __x, __y, __z, __w)
#define __ANYWARP_MAKERS(name, T)                                   \
    __ANYWARP_MAKER(name##1, (T __x), __x)                          \
    __ANYWARP_MAKER(name##2, (T __x, T __y), __x, __y)              \
    __ANYWARP_MAKER(name##3, (T __x, T __y, T __z), __x, __y, __z)  \
    __ANYWARP_MAKER4(name##4, T)
#define __ANYWARP_WIDE_MAKERS(name, T) \
    __ANYWARP_MAKERS(name, T)          \
    __ANYWARP_MAKER4(name##4_16a, T)   \
    __ANYWARP_MAKER4(name##4_32a, T)

__ANYWARP_EACH_VECTOR_FAMILY(__ANYWARP_MAKERS, __ANYWARP_WIDE_MAKERS)

#undef __ANYWARP_MAKER
#undef __ANYWARP_MAKER4
#undef __ANYWARP_MAKERS
#undef __ANYWARP_WIDE_MAKERS

#endif
