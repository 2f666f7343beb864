// Math functions, shuffles and atomics of a 16-bit float type and its pair.
// See float16.h for the macros it expects.

#define __F16_MATH(name, value)                         \
    __ANYWARP_DEVICE __F16 h##name(__F16 a) {           \
        const float x = __F16_WIDEN(a);                 \
        return __F16_NARROW(value);                     \
    }                                                   \
    __ANYWARP_DEVICE __F16X2 h2##name(__F16X2 a) { return {h##name(a.x), h##name(a.y)}; }
__F16_MATH(ceil, ceilf(x))
__F16_MATH(cos, cosf(x))
__F16_MATH(exp, expf(x))
__F16_MATH(exp10, exp10f(x))
__F16_MATH(exp2, exp2f(x))
__F16_MATH(floor, floorf(x))
__F16_MATH(log, logf(x))
__F16_MATH(log10, log10f(x))
__F16_MATH(log2, log2f(x))
__F16_MATH(rcp, 1 / x)
__F16_MATH(rint, rintf(x))
__F16_MATH(rsqrt, rsqrtf(x))
__F16_MATH(sin, sinf(x))
__F16_MATH(sqrt, sqrtf(x))
__F16_MATH(tanh, tanhf(x))
__F16_MATH(tanh_approx, __tanhf(x))
__F16_MATH(trunc, truncf(x))

#define __F16_SHUFFLE(T, Bits, name, Lane)                                                                          \
    __ANYWARP_DEVICE T name##_sync(unsigned mask, T value, Lane lane, int width = 32) {                             \
        return __anywarp::bit_cast<T>((Bits)name##_sync(mask, unsigned(__anywarp::bit_cast<Bits>(value)), lane, width)); \
    }                                                                                                               \
    __ANYWARP_DEVICE T name(T value, Lane lane, int width = 32) { return name##_sync(__activemask(), value, lane, width); }
#define __F16_SHARING(T, Bits, reg, type)                                                               \
    __F16_SHUFFLE(T, Bits, __shfl, int)                                                                 \
    __F16_SHUFFLE(T, Bits, __shfl_up, unsigned)                                                         \
    __F16_SHUFFLE(T, Bits, __shfl_down, unsigned)                                                       \
    __F16_SHUFFLE(T, Bits, __shfl_xor, int)                                                             \
    __ANYWARP_DEVICE T atomicAdd(T* address, T value) { __F16_ATOMIC_ADD(T, Bits, reg, type) }

#if __F16_HAS_ONLY_FMA
#define __F16_ATOMIC_ADD(T, Bits, reg, type)                                                            \
    Bits* const word = reinterpret_cast<Bits*>(address);                                                \
    for (Bits seen = *static_cast<volatile Bits*>(word);;) {                                            \
        const T old = __anywarp::bit_cast<T>(seen);                                                     \
        const Bits expected = seen;                                                                     \
        seen = atomicCAS(word, expected, __anywarp::bit_cast<Bits>(__anywarp::sum(old, value)));        \
        if (seen == expected) return old;                                                               \
    }
namespace __anywarp {
__ANYWARP_DEVICE __F16 sum(__F16 a, __F16 b) { return __hadd(a, b); }
__ANYWARP_DEVICE __F16X2 sum(__F16X2 a, __F16X2 b) { return __hadd2(a, b); }
}  // namespace __anywarp
#else
#define __F16_ATOMIC_ADD(T, Bits, reg, type)                                                            \
    Bits old;                                                                                           \
    __asm__ __volatile__("atom.add.noftz." type " %0, [%1], %2;" : "=" reg(old)                         \
                         : "l"(address), reg(__anywarp::bit_cast<Bits>(value)) : "memory");             \
    return __anywarp::bit_cast<T>(old);
#endif

__F16_SHARING(__F16, unsigned short, "h", __F16_PTX)
__F16_SHARING(__F16X2, unsigned, "r", __F16_PTX "x2")

#undef __F16_MATH
#undef __F16_SHUFFLE
#undef __F16_SHARING
#undef __F16_ATOMIC_ADD
