// Votes, shuffles, matches and reductions across a warp.
#pragma once

#include "../host_defines.h"

__ANYWARP_DEVICE unsigned __activemask() { return __nvvm_activemask(); }
__ANYWARP_DEVICE void __syncwarp(unsigned mask = 0xffffffff) { __nvvm_bar_warp_sync(mask); }

__ANYWARP_DEVICE int __all_sync(unsigned mask, int predicate) { return __nvvm_vote_all_sync(mask, predicate); }
__ANYWARP_DEVICE int __any_sync(unsigned mask, int predicate) { return __nvvm_vote_any_sync(mask, predicate); }
__ANYWARP_DEVICE int __uni_sync(unsigned mask, int predicate) { return __nvvm_vote_uni_sync(mask, predicate); }
__ANYWARP_DEVICE unsigned __ballot_sync(unsigned mask, int predicate) {
    return __nvvm_vote_ballot_sync(mask, predicate);
}

// The forms without a mask are from before CUDA 9, and mean the lanes that are executing.
__ANYWARP_DEVICE int __all(int predicate) { return __all_sync(__activemask(), predicate); }
__ANYWARP_DEVICE int __any(int predicate) { return __any_sync(__activemask(), predicate); }
__ANYWARP_DEVICE unsigned __ballot(int predicate) { return __ballot_sync(__activemask(), predicate); }

#define __ANYWARP_MASKLESS_SHUFFLE(T, name, Lane) \
    __ANYWARP_DEVICE T name(T value, Lane lane, int width = 32) { return name##_sync(__activemask(), value, lane, width); }
// `last` is the lane of a segment past which shfl reads nothing.
#define __ANYWARP_NARROW_SHUFFLE(T, name, Lane, builtin, last)                         \
    __ANYWARP_DEVICE T name##_sync(unsigned mask, T value, Lane lane, int width = 32) { \
        return builtin(mask, value, lane, (32 - width) << 8 | last);                   \
    }                                                                                  \
    __ANYWARP_MASKLESS_SHUFFLE(T, name, Lane)
#define __ANYWARP_WIDE_SHUFFLE(T, name, Lane)                                                      \
    __ANYWARP_DEVICE T name##_sync(unsigned mask, T value, Lane lane, int width = 32) {            \
        const unsigned long long bits = __builtin_bit_cast(unsigned long long, value);             \
        const unsigned long long low = name##_sync(mask, unsigned(bits), lane, width);             \
        const unsigned long long high = name##_sync(mask, unsigned(bits >> 32), lane, width);      \
        return __builtin_bit_cast(T, high << 32 | low);                                            \
    }                                                                                              \
    __ANYWARP_MASKLESS_SHUFFLE(T, name, Lane)
#define __ANYWARP_SHUFFLE(name, Lane, mode, last)                                      \
    __ANYWARP_NARROW_SHUFFLE(int, name, Lane, __nvvm_shfl_sync_##mode##_i32, last)      \
    __ANYWARP_NARROW_SHUFFLE(unsigned, name, Lane, __nvvm_shfl_sync_##mode##_i32, last) \
    __ANYWARP_NARROW_SHUFFLE(float, name, Lane, __nvvm_shfl_sync_##mode##_f32, last)    \
    __ANYWARP_WIDE_SHUFFLE(long, name, Lane)                                            \
    __ANYWARP_WIDE_SHUFFLE(unsigned long, name, Lane)                                   \
    __ANYWARP_WIDE_SHUFFLE(long long, name, Lane)                                       \
    __ANYWARP_WIDE_SHUFFLE(unsigned long long, name, Lane)                              \
    __ANYWARP_WIDE_SHUFFLE(double, name, Lane)

__ANYWARP_SHUFFLE(__shfl, int, idx, 31)
__ANYWARP_SHUFFLE(__shfl_up, unsigned, up, 0)
__ANYWARP_SHUFFLE(__shfl_down, unsigned, down, 31)
__ANYWARP_SHUFFLE(__shfl_xor, int, bfly, 31)

#define __ANYWARP_MATCH(T, Bits, width)                                                      \
    __ANYWARP_DEVICE unsigned __match_any_sync(unsigned mask, T value) {                     \
        return __nvvm_match_any_sync_i##width(mask, __builtin_bit_cast(Bits, value));        \
    }                                                                                        \
    __ANYWARP_DEVICE unsigned __match_all_sync(unsigned mask, T value, int* all) {           \
        return __nvvm_match_all_sync_i##width##p(mask, __builtin_bit_cast(Bits, value), all); \
    }
__ANYWARP_MATCH(int, unsigned, 32)
__ANYWARP_MATCH(unsigned, unsigned, 32)
__ANYWARP_MATCH(float, unsigned, 32)
__ANYWARP_MATCH(long, long long, 64)
__ANYWARP_MATCH(unsigned long, long long, 64)
__ANYWARP_MATCH(long long, long long, 64)
__ANYWARP_MATCH(unsigned long long, long long, 64)
__ANYWARP_MATCH(double, long long, 64)

#define __ANYWARP_REDUCE(T, name, operation) \
    __ANYWARP_DEVICE T __reduce_##name##_sync(unsigned mask, T value) { return __nvvm_redux_sync_##operation(value, mask); }
__ANYWARP_REDUCE(int, add, add)
__ANYWARP_REDUCE(int, min, min)
__ANYWARP_REDUCE(int, max, max)
__ANYWARP_REDUCE(unsigned, add, add)
__ANYWARP_REDUCE(unsigned, min, umin)
__ANYWARP_REDUCE(unsigned, max, umax)
__ANYWARP_REDUCE(unsigned, and, and)
__ANYWARP_REDUCE(unsigned, or, or)
__ANYWARP_REDUCE(unsigned, xor, xor)

#undef __ANYWARP_MASKLESS_SHUFFLE
#undef __ANYWARP_NARROW_SHUFFLE
#undef __ANYWARP_WIDE_SHUFFLE
#undef __ANYWARP_SHUFFLE
#undef __ANYWARP_MATCH
#undef __ANYWARP_REDUCE
