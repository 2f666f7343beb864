// The little of <type_traits> and <bit> that these headers need; they come before both.
#pragma once

#include "../host_defines.h"

namespace __anywarp {

template <class To, class From>
__host__ __device__ __ANYWARP_INLINE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
    To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
}

// Keeps a parameter out of template argument deduction.
template <class T>
struct identity {
    typedef T type;
};

// The float type in which <cmath> computes for an argument of type T. Absent for other types.
template <class T>
struct real {};
template <>
struct real<float> : identity<float> {};
#define __ANYWARP_AS_DOUBLE(T) template <> struct real<T> : identity<double> {};
#define __ANYWARP_BOTH_SIGNS(T) __ANYWARP_AS_DOUBLE(signed T) __ANYWARP_AS_DOUBLE(unsigned T)
__ANYWARP_AS_DOUBLE(double)
__ANYWARP_AS_DOUBLE(bool)
__ANYWARP_AS_DOUBLE(char)
__ANYWARP_BOTH_SIGNS(char)
__ANYWARP_BOTH_SIGNS(short)
__ANYWARP_BOTH_SIGNS(int)
__ANYWARP_BOTH_SIGNS(long)
__ANYWARP_BOTH_SIGNS(long long)
#undef __ANYWARP_AS_DOUBLE
#undef __ANYWARP_BOTH_SIGNS

template <class Left, class Right = Left, class Third = Left>
using promoted = decltype(typename real<Left>::type() + typename real<Right>::type() + typename real<Third>::type());

}  // namespace __anywarp
