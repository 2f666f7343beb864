// Arithmetic, comparisons and operators of a 16-bit float type and its pair, for host and device.
// See float16.h for the macros it expects.

// Defines __hNAME and __hNAME2: one PTX instruction on the device, and on the host `exact`,
// an expression of the doubles x and y, rounded once.
#ifdef __CUDA_ARCH__
#define __F16_INSTRUCTION2(T, Bits, reg, name, instruction)                                                       \
    __ANYWARP_HOST_DEVICE T name(T a, T b) {                                                                      \
        Bits result;                                                                                              \
        __asm__(instruction : "=" reg(result) : reg(__anywarp::bit_cast<Bits>(a)), reg(__anywarp::bit_cast<Bits>(b))); \
        return __anywarp::bit_cast<T>(result);                                                                    \
    }
#define __F16_BINARY(name, suffix, opcode, exact)                                                           \
    __F16_INSTRUCTION2(__F16, unsigned short, "h", __h##name##suffix, opcode "." __F16_PTX " %0, %1, %2;")  \
    __F16_INSTRUCTION2(__F16X2, unsigned, "r", __h##name##2##suffix, opcode "." __F16_PTX "x2 %0, %1, %2;")
#else
#define __F16_BINARY(name, suffix, opcode, exact)                   \
    __ANYWARP_HOST_DEVICE __F16 __h##name##suffix(__F16 a, __F16 b) { \
        const double x = __F16_WIDEN(a), y = __F16_WIDEN(b);        \
        return __F16_NARROW(double(exact));                         \
    }                                                               \
    __F16_PAIRWISE2(__h##name##2##suffix, __h##name##suffix)
#endif
#define __F16_PAIRWISE2(name, scalar) \
    __ANYWARP_HOST_DEVICE __F16X2 name(__F16X2 a, __F16X2 b) { return {scalar(a.x, b.x), scalar(a.y, b.y)}; }

__F16_BINARY(max, , "max", x > y || y != y || (x == y && __builtin_signbit(y)) ? x : y)
__F16_BINARY(min, , "min", x < y || y != y || (x == y && __builtin_signbit(x)) ? x : y)
__F16_BINARY(max, _nan, "max.NaN", x != x || y != y ? x + y : __F16_WIDEN(__hmax(a, b)))
__F16_BINARY(min, _nan, "min.NaN", x != x || y != y ? x + y : __F16_WIDEN(__hmin(a, b)))

#define __F16_SIGN_OPERATION(name, operation)                                                        \
    __ANYWARP_HOST_DEVICE __F16 name(__F16 a) {                                                      \
        const unsigned short bits = __F16_BITS(a);                                                   \
        return __F16_FROM_BITS((bits & 0x7fff) > __F16_FORMAT::infinity ? 0x7fff : bits operation);  \
    }                                                                                                \
    __ANYWARP_HOST_DEVICE __F16X2 name##2(__F16X2 a) { return {name(a.x), name(a.y)}; }
__F16_SIGN_OPERATION(__habs, &0x7fff)
__F16_SIGN_OPERATION(__hneg, ^0x8000)

namespace __anywarp {
// Clamps to [0, 1]; NaN gives 0.
__ANYWARP_HOST_DEVICE __F16 saturate(__F16 a) {
    return __hmin(__hmax(a, __F16_FROM_BITS(0)), __F16_FROM_BITS(__F16_FORMAT::one));
}
__ANYWARP_HOST_DEVICE __F16X2 saturate(__F16X2 a) { return {saturate(a.x), saturate(a.y)}; }
}  // namespace __anywarp

#ifdef __CUDA__
#define __F16_INSTRUCTION3(T, Bits, reg, name, instruction)                                                        \
    __ANYWARP_DEVICE T name(T a, T b, T c) {                                                                       \
        Bits result;                                                                                               \
        __asm__(instruction " %0, %1, %2, %3;" : "=" reg(result)                                                   \
                : reg(__anywarp::bit_cast<Bits>(a)), reg(__anywarp::bit_cast<Bits>(b)), reg(__anywarp::bit_cast<Bits>(c))); \
        return __anywarp::bit_cast<T>(result);                                                                     \
    }
#define __F16_FUSED(T, Bits, reg, name, type)                              \
    __F16_INSTRUCTION3(T, Bits, reg, name, "fma.rn." type)                 \
    __F16_INSTRUCTION3(T, Bits, reg, name##_relu, "fma.rn.relu." type)     \
    __ANYWARP_DEVICE T name##_sat(T a, T b, T c) { return __anywarp::saturate(name(a, b, c)); }
__F16_FUSED(__F16, unsigned short, "h", __hfma, __F16_PTX)
__F16_FUSED(__F16X2, unsigned, "r", __hfma2, __F16_PTX "x2")

// a * b + c, with each pair as a complex number.
__ANYWARP_DEVICE __F16X2 __hcmadd(__F16X2 a, __F16X2 b, __F16X2 c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}
#undef __F16_INSTRUCTION3
#undef __F16_FUSED
#endif

// The _rn forms are never fused with a neighbour.
#if defined(__CUDA_ARCH__) && __F16_HAS_ONLY_FMA
#define __F16_ROUNDED(name, operation, constant, ...)                                  \
    __F16_BY_FMA(__F16, __h##name, __hfma, __F16_FROM_BITS(constant), __VA_ARGS__)     \
    __F16_BY_FMA(__F16X2, __h##name##2, __hfma2, __F16_SPLAT(__F16_FROM_BITS(constant)), __VA_ARGS__)
#define __F16_BY_FMA(T, name, fused, constant, ...)       \
    __ANYWARP_HOST_DEVICE T name(T a, T b) {              \
        const T k = constant;                             \
        return fused(__VA_ARGS__);                        \
    }                                                     \
    __ANYWARP_HOST_DEVICE T name##_rn(T a, T b) { return name(a, b); }
#else
#define __F16_ROUNDED(name, operation, ...)     \
    __F16_BINARY(name, , #name, x operation y)  \
    __F16_BINARY(name, _rn, #name ".rn", x operation y)
#endif
// The last arguments give the operation as a fused multiply-add with a constant k.
__F16_ROUNDED(add, +, __F16_FORMAT::one, a, k, b)
__F16_ROUNDED(sub, -, __F16_FORMAT::one | 0x8000, b, k, a)
__F16_ROUNDED(mul, *, 0x8000, a, b, k)

#define __F16_SATURATED(T, name) \
    __ANYWARP_HOST_DEVICE T name##_sat(T a, T b) { return __anywarp::saturate(name(a, b)); }
__F16_SATURATED(__F16, __hadd)
__F16_SATURATED(__F16, __hsub)
__F16_SATURATED(__F16, __hmul)
__F16_SATURATED(__F16X2, __hadd2)
__F16_SATURATED(__F16X2, __hsub2)
__F16_SATURATED(__F16X2, __hmul2)

__ANYWARP_HOST_DEVICE __F16 __hdiv(__F16 a, __F16 b) { return __F16_NARROW(__F16_WIDEN(a) / __F16_WIDEN(b)); }
__F16_PAIRWISE2(__h2div, __hdiv)

#define __F16_TRUTH(condition) __F16_FROM_BITS((condition) ? int(__F16_FORMAT::one) : 0)
#define __F16_COMPARISON(name, condition)                                                                          \
    __ANYWARP_HOST_DEVICE bool __h##name(__F16 a, __F16 b) {                                                       \
        const float x = __F16_WIDEN(a), y = __F16_WIDEN(b);                                                        \
        return condition;                                                                                          \
    }                                                                                                              \
    __ANYWARP_HOST_DEVICE __F16X2 __h##name##2(__F16X2 a, __F16X2 b) {                                             \
        return {__F16_TRUTH(__h##name(a.x, b.x)), __F16_TRUTH(__h##name(a.y, b.y))};                               \
    }                                                                                                              \
    __ANYWARP_HOST_DEVICE unsigned __h##name##2_mask(__F16X2 a, __F16X2 b) {                                       \
        return (__h##name(a.x, b.x) ? 0xffffu : 0) | (__h##name(a.y, b.y) ? 0xffff0000u : 0);                      \
    }                                                                                                              \
    __ANYWARP_HOST_DEVICE bool __hb##name##2(__F16X2 a, __F16X2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
// The names that end in u are true for NaN.
__F16_COMPARISON(eq, x == y)
__F16_COMPARISON(ne, x < y || x > y)
__F16_COMPARISON(lt, x < y)
__F16_COMPARISON(le, x <= y)
__F16_COMPARISON(gt, x > y)
__F16_COMPARISON(ge, x >= y)
__F16_COMPARISON(equ, !(x < y || x > y))
__F16_COMPARISON(neu, x != y)
__F16_COMPARISON(ltu, !(x >= y))
__F16_COMPARISON(leu, !(x > y))
__F16_COMPARISON(gtu, !(x <= y))
__F16_COMPARISON(geu, !(x < y))

__ANYWARP_HOST_DEVICE bool __hisnan(__F16 a) { return __hneu(a, a); }
__ANYWARP_HOST_DEVICE __F16X2 __hisnan2(__F16X2 a) { return __hneu2(a, a); }
__ANYWARP_HOST_DEVICE int __hisinf(__F16 a) {
    return (__F16_BITS(a) & 0x7fff) != __F16_FORMAT::infinity ? 0 : __F16_BITS(a) >> 15 ? -1 : 1;
}

#define __F16_OPERATOR(T, symbol, function)                                                  \
    __ANYWARP_MEMBER T operator symbol(const T& a, const T& b) { return function(a, b); }    \
    __ANYWARP_MEMBER T& operator symbol##=(T& a, const T& b) { return a = function(a, b); }
#define __F16_STEP(T, symbol, function, unit)                                \
    __ANYWARP_MEMBER T& operator symbol(T& a) { return a = function(a, unit); } \
    __ANYWARP_MEMBER T operator symbol(T& a, int) {                          \
        const T old = a;                                                     \
        symbol a;                                                            \
        return old;                                                          \
    }
#define __F16_RELATION(T, symbol, function) \
    __ANYWARP_MEMBER bool operator symbol(const T& a, const T& b) { return function(a, b); }
// `n` ends the name of an operation on T, and `all` starts the name of a comparison.
#define __F16_OPERATORS(T, n, all, divide, unit)                           \
    __F16_OPERATOR(T, +, __hadd##n)                                        \
    __F16_OPERATOR(T, -, __hsub##n)                                        \
    __F16_OPERATOR(T, *, __hmul##n)                                        \
    __F16_OPERATOR(T, /, divide)                                           \
    __F16_STEP(T, ++, __hadd##n, unit)                                     \
    __F16_STEP(T, --, __hsub##n, unit)                                     \
    __ANYWARP_MEMBER T operator+(const T& a) { return a; }                 \
    __ANYWARP_MEMBER T operator-(const T& a) { return __hneg##n(a); }      \
    __F16_RELATION(T, ==, all##eq##n)                                      \
    __F16_RELATION(T, !=, all##neu##n)                                     \
    __F16_RELATION(T, <, all##lt##n)                                       \
    __F16_RELATION(T, <=, all##le##n)                                      \
    __F16_RELATION(T, >, all##gt##n)                                       \
    __F16_RELATION(T, >=, all##ge##n)
#if __F16_HAS_OPERATORS
__F16_OPERATORS(__F16, , __h, __hdiv, __F16_TRUTH(true))
#endif
#if __F16X2_HAS_OPERATORS
__F16_OPERATORS(__F16X2, 2, __hb, __h2div, __F16_SPLAT(__F16_TRUTH(true)))
#endif

#undef __F16_INSTRUCTION2
#undef __F16_BINARY
#undef __F16_PAIRWISE2
#undef __F16_SIGN_OPERATION
#undef __F16_ROUNDED
#undef __F16_BY_FMA
#undef __F16_SATURATED
#undef __F16_TRUTH
#undef __F16_COMPARISON
#undef __F16_OPERATOR
#undef __F16_STEP
#undef __F16_RELATION
#undef __F16_OPERATORS
