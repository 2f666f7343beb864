// The __v* intrinsics: operations on two halfwords or four bytes packed in a word.
#pragma once

#include "../host_defines.h"

namespace __anywarp {
namespace simd {

enum Operation {
    add, subtract, add_saturated, subtract_saturated, absolute, absolute_saturated, distance, average,
    halved_sum, minimum, maximum, equal, unequal, less, less_or_equal, greater, greater_or_equal
};

// Comparisons give 1 or 0.
__ANYWARP_HOST_DEVICE int on_lane(Operation operation, int a, int b) {
    switch (operation) {
        case add: case add_saturated: return a + b;
        case subtract: case subtract_saturated: return a - b;
        case absolute: case absolute_saturated: case distance: return a < b ? b - a : a - b;
        case average: return (a + b + (a + b >= 0)) >> 1;  // Ties go away from zero.
        case halved_sum: return (a + b) >> 1;
        case minimum: return a < b ? a : b;
        case maximum: return a > b ? a : b;
        case equal: return a == b;
        case unequal: return a != b;
        case less: return a < b;
        case less_or_equal: return a <= b;
        case greater: return a > b;
        default: return a >= b;
    }
}

// Every caller passes constants for the first three parameters, so only arithmetic remains.
__ANYWARP_HOST_DEVICE unsigned on_lanes(Operation operation, int lanes, bool is_signed, unsigned a, unsigned b) {
    const int width = 32 / lanes, mask = (1 << width) - 1, sign = is_signed << (width - 1);
    unsigned result = 0;
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) {
        if (lane == lanes) break;
        const int shift = lane * width;
        int value = on_lane(operation, (int(a >> shift & mask) ^ sign) - sign, (int(b >> shift & mask) ^ sign) - sign);
        if (operation == add_saturated || operation == subtract_saturated || operation == absolute_saturated)
            value = value < -sign ? -sign : value > mask - sign ? mask - sign : value;
        result |= unsigned(value & mask) << shift;
    }
    return result;
}

__ANYWARP_HOST_DEVICE unsigned sum_of_lanes(int lanes, unsigned x) {
    if (lanes == 4) x = (x & 0xff00ff) + (x >> 8 & 0xff00ff);
    return (x & 0xffff) + (x >> 16);
}

}  // namespace simd
}  // namespace __anywarp

#define __ANYWARP_LANES(operation, ...) __anywarp::simd::on_lanes(__anywarp::simd::operation, __VA_ARGS__)
#define __ANYWARP_UNARY(name, value) __ANYWARP_DEVICE unsigned name(unsigned a) { return value; }
#define __ANYWARP_BINARY(name, value) __ANYWARP_DEVICE unsigned name(unsigned a, unsigned b) { return value; }
#define __ANYWARP_COMPARISON(name, operation, n, is_signed)                        \
    __ANYWARP_BINARY(__vset##name##n, __ANYWARP_LANES(operation, n, is_signed, a, b)) \
    __ANYWARP_BINARY(__vcmp##name##n, __vset##name##n(a, b) * (n == 2 ? 0xffff : 0xff))
#define __ANYWARP_WITH_SIGN(sign, n, is_signed)                                                   \
    __ANYWARP_BINARY(__vadd##sign##s##n, __ANYWARP_LANES(add_saturated, n, is_signed, a, b))      \
    __ANYWARP_BINARY(__vsub##sign##s##n, __ANYWARP_LANES(subtract_saturated, n, is_signed, a, b)) \
    __ANYWARP_BINARY(__vabsdiff##sign##n, __ANYWARP_LANES(distance, n, is_signed, a, b))          \
    __ANYWARP_BINARY(__vsad##sign##n, __anywarp::simd::sum_of_lanes(n, __vabsdiff##sign##n(a, b))) \
    __ANYWARP_BINARY(__vavg##sign##n, __ANYWARP_LANES(average, n, is_signed, a, b))               \
    __ANYWARP_BINARY(__vmin##sign##n, __ANYWARP_LANES(minimum, n, is_signed, a, b))               \
    __ANYWARP_BINARY(__vmax##sign##n, __ANYWARP_LANES(maximum, n, is_signed, a, b))               \
    __ANYWARP_COMPARISON(lt##sign, less, n, is_signed)                                            \
    __ANYWARP_COMPARISON(le##sign, less_or_equal, n, is_signed)                                   \
    __ANYWARP_COMPARISON(gt##sign, greater, n, is_signed)                                         \
    __ANYWARP_COMPARISON(ge##sign, greater_or_equal, n, is_signed)
#define __ANYWARP_WITH_LANES(n)                                                     \
    __ANYWARP_WITH_SIGN(s, n, true)                                                 \
    __ANYWARP_WITH_SIGN(u, n, false)                                                \
    __ANYWARP_COMPARISON(eq, equal, n, false)                                       \
    __ANYWARP_COMPARISON(ne, unequal, n, false)                                     \
    __ANYWARP_BINARY(__vadd##n, __ANYWARP_LANES(add, n, false, a, b))               \
    __ANYWARP_BINARY(__vsub##n, __ANYWARP_LANES(subtract, n, false, a, b))          \
    __ANYWARP_BINARY(__vhaddu##n, __ANYWARP_LANES(halved_sum, n, false, a, b))      \
    __ANYWARP_UNARY(__vabs##n, __ANYWARP_LANES(absolute, n, true, a, 0))            \
    __ANYWARP_UNARY(__vabsss##n, __ANYWARP_LANES(absolute_saturated, n, true, a, 0)) \
    __ANYWARP_UNARY(__vneg##n, __vsub##n(0, a))                                     \
    __ANYWARP_UNARY(__vnegss##n, __vsubss##n(0, a))

__ANYWARP_WITH_LANES(2)
__ANYWARP_WITH_LANES(4)

// The dynamic programming (DPX) intrinsics, which host code may call too.
#define __ANYWARP_DPX(T, type, name, choose, sum)                                                           \
    __ANYWARP_HOST_DEVICE T __anywarp_##name##_##type(T a, T b) { return choose; }                          \
    __ANYWARP_HOST_DEVICE T __vi##name##3_##type(T a, T b, T c) {                                           \
        return __anywarp_##name##_##type(__anywarp_##name##_##type(a, b), c);                               \
    }                                                                                                       \
    __ANYWARP_HOST_DEVICE T __viadd##name##_##type(T a, T b, T c) { return __anywarp_##name##_##type(sum, c); }
#define __ANYWARP_DPX_WORD(T, type, name, keeps_first)                                   \
    __ANYWARP_DPX(T, type, name, a keeps_first b ? a : b, T(unsigned(a) + unsigned(b)))  \
    __ANYWARP_HOST_DEVICE T __vib##name##_##type(T a, T b, bool* first) { return (*first = a keeps_first b) ? a : b; }
#define __ANYWARP_DPX_PAIR(type, name, is_signed)                                                              \
    __ANYWARP_DPX(unsigned, type, name, __ANYWARP_LANES(name##imum, 2, is_signed, a, b),                       \
                  __ANYWARP_LANES(add, 2, false, a, b))                                                        \
    __ANYWARP_HOST_DEVICE unsigned __vib##name##_##type(unsigned a, unsigned b, bool* high, bool* low) {       \
        const unsigned chosen = __anywarp_##name##_##type(a, b);                                               \
        *high = (chosen ^ a) >> 16 == 0;                                                                       \
        *low = (chosen ^ a) << 16 == 0;                                                                        \
        return chosen;                                                                                         \
    }
#define __ANYWARP_DPX_RELU(T, type, name)                                                                   \
    __ANYWARP_HOST_DEVICE T __vi##name##_##type##_relu(T a, T b) {                                          \
        return __anywarp_max_##type(__anywarp_##name##_##type(a, b), 0);                                    \
    }                                                                                                       \
    __ANYWARP_HOST_DEVICE T __vi##name##3_##type##_relu(T a, T b, T c) {                                    \
        return __anywarp_max_##type(__vi##name##3_##type(a, b, c), 0);                                      \
    }                                                                                                       \
    __ANYWARP_HOST_DEVICE T __viadd##name##_##type##_relu(T a, T b, T c) {                                  \
        return __anywarp_max_##type(__viadd##name##_##type(a, b, c), 0);                                    \
    }
#define __ANYWARP_DPX_FAMILY(name, keeps_first)             \
    __ANYWARP_DPX_WORD(int, s32, name, keeps_first)         \
    __ANYWARP_DPX_WORD(unsigned, u32, name, keeps_first)    \
    __ANYWARP_DPX_PAIR(s16x2, name, true)                   \
    __ANYWARP_DPX_PAIR(u16x2, name, false)                  \
    __ANYWARP_DPX_RELU(int, s32, name)                      \
    __ANYWARP_DPX_RELU(unsigned, s16x2, name)

__ANYWARP_DPX_FAMILY(max, >=)
__ANYWARP_DPX_FAMILY(min, <=)

#undef __ANYWARP_LANES
#undef __ANYWARP_UNARY
#undef __ANYWARP_BINARY
#undef __ANYWARP_COMPARISON
#undef __ANYWARP_WITH_SIGN
#undef __ANYWARP_WITH_LANES
#undef __ANYWARP_DPX
#undef __ANYWARP_DPX_WORD
#undef __ANYWARP_DPX_PAIR
#undef __ANYWARP_DPX_RELU
#undef __ANYWARP_DPX_FAMILY
