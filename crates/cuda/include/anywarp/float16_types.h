// A 16-bit float type, its pair and their conversions. See float16.h for the macros it expects.

struct __align__(2) __F16 {
protected:
    unsigned short __x;

public:
    __F16() = default;
    __ANYWARP_MEMBER constexpr __F16(const __F16_RAW& raw) : __x(raw.x) {}
    __ANYWARP_MEMBER __F16& operator=(const __F16_RAW& raw) { return __x = raw.x, *this; }
    __ANYWARP_MEMBER volatile __F16& operator=(const __F16_RAW& raw) volatile { __x = raw.x; return *this; }
    __ANYWARP_MEMBER volatile __F16& operator=(const volatile __F16_RAW& raw) volatile { __x = raw.x; return *this; }
    __ANYWARP_MEMBER operator __F16_RAW() const { return __F16_RAW{__x}; }
    __ANYWARP_MEMBER operator __F16_RAW() const volatile { return __F16_RAW{__x}; }

#if __F16_HAS_CONVERSIONS
#define __F16_FROM(T)                                                                    \
    __ANYWARP_MEMBER __F16(T value) : __x(__anywarp::narrow<__F16_FORMAT>(value)) {}     \
    __ANYWARP_MEMBER __F16& operator=(T value) { return *this = __F16(value); }
#define __F16_TO(T) \
    __ANYWARP_MEMBER operator T() const { return __anywarp::to_integer<T>(__F16_FORMAT::widen(__x)); }
#define __F16_INTEGERS(T) __F16_FROM(T) __F16_FROM(unsigned T) __F16_TO(T) __F16_TO(unsigned T)
    __F16_FROM(float)
    __F16_FROM(double)
    __F16_INTEGERS(short)
    __F16_INTEGERS(int)
    __F16_INTEGERS(long)
    __F16_INTEGERS(long long)
    __F16_TO(char)
    __F16_TO(signed char)
    __F16_TO(unsigned char)
    __ANYWARP_MEMBER operator float() const { return __F16_FORMAT::widen(__x); }
    __ANYWARP_MEMBER constexpr operator bool() const { return (__x & 0x7fff) != 0; }
    // Defined in cuda_bf16.h, where both types are complete.
    explicit __host__ __device__ __F16(__F16_OTHER other);
#undef __F16_FROM
#undef __F16_TO
#undef __F16_INTEGERS
#endif
};

struct __align__(4) __F16X2 {
    __F16 x, y;

    __F16X2() = default;
    __ANYWARP_MEMBER constexpr __F16X2(const __F16& low, const __F16& high) : x(low), y(high) {}
    __ANYWARP_MEMBER __F16X2(const __F16X2_RAW& raw) : x(__F16_RAW{raw.x}), y(__F16_RAW{raw.y}) {}
    __ANYWARP_MEMBER __F16X2& operator=(const __F16X2_RAW& raw) { return *this = __F16X2(raw); }
    __ANYWARP_MEMBER operator __F16X2_RAW() const { return __anywarp::bit_cast<__F16X2_RAW>(*this); }
};

#define __F16_FROM_BITS(bits) __F16(__F16_RAW{(unsigned short)(bits)})
#define __F16_BITS(value) __anywarp::bit_cast<unsigned short>(value)
#define __F16_WIDEN(value) __F16_FORMAT::widen(__F16_BITS(value))
#define __F16_NARROW(...) __F16_FROM_BITS(__anywarp::narrow<__F16_FORMAT>(__VA_ARGS__))

__ANYWARP_HOST_DEVICE short __F16_NAME(__, _as_short)(__F16 a) { return short(__F16_BITS(a)); }
__ANYWARP_HOST_DEVICE unsigned short __F16_NAME(__, _as_ushort)(__F16 a) { return __F16_BITS(a); }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__short_as_, )(short bits) { return __F16_FROM_BITS(bits); }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__ushort_as_, )(unsigned short bits) { return __F16_FROM_BITS(bits); }

__ANYWARP_HOST_DEVICE float __F16_NAME(__, 2float)(__F16 a) { return __F16_WIDEN(a); }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__float2, )(float a) { return __F16_NARROW(a); }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__double2, )(double a) { return __F16_NARROW(a); }

#define __F16_ROUND_FROM(T, name, suffix, mode) \
    __ANYWARP_HOST_DEVICE __F16 __F16_NAME(__##name##2, _##suffix)(T a) { return __F16_NARROW(a, mode); }
#define __F16_ROUND_TO(T, name, suffix, mode) \
    __ANYWARP_HOST_DEVICE T __F16_NAME(__, 2##name##_##suffix)(__F16 a) { return __anywarp::to_integer<T>(__F16_WIDEN(a), mode); }
#define __F16_ROUND_INTEGERS(T, name, suffix, mode)      \
    __F16_ROUND_FROM(T, name, suffix, mode)              \
    __F16_ROUND_FROM(unsigned T, u##name, suffix, mode)  \
    __F16_ROUND_TO(T, name, suffix, mode)                \
    __F16_ROUND_TO(unsigned T, u##name, suffix, mode)
#define __F16_ROUND(suffix, mode)                    \
    __F16_ROUND_FROM(float, float, suffix, mode)     \
    __F16_ROUND_INTEGERS(short, short, suffix, mode) \
    __F16_ROUND_INTEGERS(int, int, suffix, mode)     \
    __F16_ROUND_INTEGERS(long long, ll, suffix, mode)
__F16_ROUND(rn, cudaRoundNearest)
__F16_ROUND(rz, cudaRoundZero)
__F16_ROUND(rd, cudaRoundMinInf)
__F16_ROUND(ru, cudaRoundPosInf)
__F16_ROUND_TO(signed char, char, rz, cudaRoundZero)
__F16_ROUND_TO(unsigned char, uchar, rz, cudaRoundZero)
#undef __F16_ROUND_FROM
#undef __F16_ROUND_TO
#undef __F16_ROUND_INTEGERS
#undef __F16_ROUND

__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(make_, 2)(__F16 low, __F16 high) { return {low, high}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__halves2, 2)(__F16 low, __F16 high) { return {low, high}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_SPLAT(__F16 a) { return {a, a}; }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__low2, )(__F16X2 a) { return a.x; }
__ANYWARP_HOST_DEVICE __F16 __F16_NAME(__high2, )(__F16X2 a) { return a.y; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__low2, 2)(__F16X2 a) { return {a.x, a.x}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__high2, 2)(__F16X2 a) { return {a.y, a.y}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__lows2, 2)(__F16X2 a, __F16X2 b) { return {a.x, b.x}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__highs2, 2)(__F16X2 a, __F16X2 b) { return {a.y, b.y}; }
__ANYWARP_HOST_DEVICE __F16X2 __lowhigh2highlow(__F16X2 a) { return {a.y, a.x}; }
__ANYWARP_HOST_DEVICE float __low2float(__F16X2 a) { return __F16_WIDEN(a.x); }
__ANYWARP_HOST_DEVICE float __high2float(__F16X2 a) { return __F16_WIDEN(a.y); }
__ANYWARP_HOST_DEVICE float2 __F16_NAME(__, 22float2)(__F16X2 a) { return {__low2float(a), __high2float(a)}; }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__float2, 2_rn)(float a) { return __F16_SPLAT(__F16_NARROW(a)); }
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__floats2, 2_rn)(float low, float high) {
    return {__F16_NARROW(low), __F16_NARROW(high)};
}
__ANYWARP_HOST_DEVICE __F16X2 __F16_NAME(__float22, 2_rn)(float2 a) { return {__F16_NARROW(a.x), __F16_NARROW(a.y)}; }
