// Functions that take floats apart and put them together, for float and double alike.
#pragma once

#include "bits.h"

namespace __anywarp {

template <class T>
struct layout;
template <>
struct layout<float> {
    typedef unsigned Bits;
    static constexpr int fraction_bits = 23, bias = 127;
};
template <>
struct layout<double> {
    typedef unsigned long long Bits;
    static constexpr int fraction_bits = 52, bias = 1023;
};

template <class T>
__ANYWARP_DEVICE bool is_finite_nonzero(T x) {
    return __builtin_isfinite(x) && x != 0;
}

// For exponents of normal numbers only.
template <class T>
__ANYWARP_DEVICE T power_of_two(int exponent) {
    return __builtin_bit_cast(T, typename layout<T>::Bits(exponent + layout<T>::bias) << layout<T>::fraction_bits);
}

template <class T>
__ANYWARP_DEVICE T split_exponent(T x, int* exponent) {
    typedef typename layout<T>::Bits Bits;
    constexpr int fraction_bits = layout<T>::fraction_bits, bias = layout<T>::bias;
    constexpr Bits exponent_mask = Bits(2 * bias + 1) << fraction_bits;
    const int boost = __builtin_bit_cast(Bits, x) & exponent_mask ? 0 : fraction_bits;
    const Bits normal = __builtin_bit_cast(Bits, x * power_of_two<T>(boost));
    const bool ordinary = is_finite_nonzero(x);
    *exponent = ordinary ? int((normal & exponent_mask) >> fraction_bits) - (bias - 1) - boost : 0;
    return ordinary ? __builtin_bit_cast(T, (normal & ~exponent_mask) | Bits(bias - 1) << fraction_bits) : x;
}

template <class T>
__ANYWARP_DEVICE T scale(T x, long shift) {
    constexpr int limit = layout<T>::bias + layout<T>::fraction_bits + 2;
    int exponent;
    const T fraction = split_exponent(x, &exponent);
    exponent += int(shift < -2 * limit ? -2 * limit : shift > 2 * limit ? 2 * limit : shift);
    exponent = exponent < -limit ? -limit : exponent > limit ? limit : exponent;
    // The first product is exact, so a subnormal result is rounded once.
    return fraction * power_of_two<T>(exponent / 2) * power_of_two<T>(exponent - exponent / 2);
}

template <class T>
__ANYWARP_DEVICE int exponent_of(T x) {
    int exponent;
    split_exponent(x, &exponent);
    return is_finite_nonzero(x) ? exponent - 1 : __builtin_isinf(x) ? __INT_MAX__ : -__INT_MAX__ - 1;
}

template <class T>
__ANYWARP_DEVICE T float_exponent_of(T x) {
    return is_finite_nonzero(x) ? T(exponent_of(x)) : x == 0 ? -T(__builtin_inf()) : x * x;
}

template <class T>
__ANYWARP_DEVICE T split_whole(T x, T* whole) {
    const T truncated = __builtin_elementwise_trunc(x);
    *whole = truncated;
    return __builtin_elementwise_copysign(__builtin_isinf(x) ? T(0) : x - truncated, x);
}

template <class T>
__ANYWARP_DEVICE T step_toward(T x, T target) {
    typedef typename layout<T>::Bits Bits;
    if (__builtin_isunordered(x, target)) return x + target;
    if (x == target) return target;
    if (x == 0) return __builtin_elementwise_copysign(__builtin_bit_cast(T, Bits(1)), target);
    const Bits bits = __builtin_bit_cast(Bits, x);
    return __builtin_bit_cast(T, (x < target) == (x > 0) ? bits + 1 : bits - 1);
}

}  // namespace __anywarp
