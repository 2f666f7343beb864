/* Warp matrix functions (nvcuda::wmma), over PTX's wmma instructions. */
#ifndef __CUDA_MMA_H__
#define __CUDA_MMA_H__

#if defined(__cplusplus) && defined(__CUDA__)

#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "host_defines.h"

namespace nvcuda {
namespace wmma {

struct row_major;
struct col_major;
struct matrix_a;
struct matrix_b;
struct accumulator;

enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}

namespace experimental {
namespace precision {
struct u4;
struct s4;
struct b1;
}  // namespace precision

enum bmmaBitOp { bmmaBitOpXOR = 1, bmmaBitOpAND = 2 };
enum bmmaAccumulateOp { bmmaAccumulateOpPOPC = 1 };
}  // namespace experimental

/* How a fragment stores elements of type T, and how a caller passes them. */
template <class _Storage, int _PerStorage, class _Memory>
struct __stored_as {
    typedef _Storage __storage;
    typedef _Memory __memory;
    enum { __per_storage = _PerStorage };
};
template <class _T> struct __element : __stored_as<_T, 1, _T> {};
template <> struct __element<precision::tf32> : __stored_as<float, 1, float> {};
template <> struct __element<experimental::precision::u4> : __stored_as<unsigned, 8, void> {};
template <> struct __element<experimental::precision::s4> : __stored_as<int, 8, void> {};
template <> struct __element<experimental::precision::b1> : __stored_as<unsigned, 32, void> {};

/* The number of elements that one thread holds. */
template <class _Use, int _M, int _N, int _K, class _T> struct __share;
template <int _M, int _N, int _K, class _T>
struct __share<matrix_a, _M, _N, _K, _T> { enum { __count = __is_same(_T, __half) ? 16 : _M * _K / 32 }; };
template <int _M, int _N, int _K, class _T>
struct __share<matrix_b, _M, _N, _K, _T> { enum { __count = __is_same(_T, __half) ? 16 : _K * _N / 32 }; };
template <int _M, int _N, int _K, class _T>
struct __share<accumulator, _M, _N, _K, _T> { enum { __count = _M * _N / 32 }; };

/* Defined below for each fragment that exists, with its load and its store. */
template <class _Use, int _M, int _N, int _K, class _T> struct __transfer;

template <class _Use, int _M, int _N, int _K, class _T, class _Layout = void>
class __align__(8) fragment {
    static_assert(sizeof(__transfer<_Use, _M, _N, _K, _T>) > 0, "no fragment has this shape and element type");
    static_assert(__is_same(_Use, accumulator) == __is_same(_Layout, void),
                  "matrix_a and matrix_b fragments need a layout, and accumulators have none");

  public:
    typedef _T element_type;
    typedef typename __element<_T>::__storage storage_element_type;
    enum {
        num_elements = __share<_Use, _M, _N, _K, _T>::__count,
        num_storage_elements = num_elements / __element<_T>::__per_storage
    };

    storage_element_type x[num_storage_elements];
};

/* Loads and stores are assembly, because the builtins hide the address space, and NVIDIA's GPUs are
 * faster when they know it. %0 to %7 are the fragment, %8 is the address and %9 the stride. */
#define __WMMA_1 "{%0}"
#define __WMMA_2 "{%0, %1}"
#define __WMMA_4 "{%0, %1, %2, %3}"
#define __WMMA_8 "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define __WMMA_EIGHT(c) c(__r[0]), c(__r[1]), c(__r[2]), c(__r[3]), c(__r[4]), c(__r[5]), c(__r[6]), c(__r[7])
#define __WMMA_READ(form, registers, c)                        \
    asm volatile("wmma.load." form " " registers ", [%8], %9;" \
                 : __WMMA_EIGHT("=" c) : "l"(__address), "r"(__stride) : "memory")
#define __WMMA_WRITE(form, registers, c)                        \
    asm volatile("wmma.store." form " [%8], " registers ", %9;" \
                 :: __WMMA_EIGHT(c), "l"(__address), "r"(__stride) : "memory")

/* Clang 19 cannot compile a cast to a space that it knows the pointer is not in. */
#define __WMMA_IN(space, access, form, type, ...)                             \
    {                                                                         \
        unsigned long long __address;                                         \
        asm("cvta.to" space ".u64 %0, %1;" : "=l"(__address) : "l"(__memory)); \
        access(form space "." type, __VA_ARGS__);                             \
    }
#define __WMMA_BY_SPACE(...)                                                    \
    {                                                                           \
        if (__nvvm_isspacep_shared(__memory)) __WMMA_IN(".shared", __VA_ARGS__) \
        else __WMMA_IN(".global", __VA_ARGS__)                                  \
    }
#define __WMMA_BY_LAYOUT(access, role, M, N, K, ...)                                                         \
    if (_IsColumnMajor) __WMMA_BY_SPACE(access, role ".sync.aligned.col.m" #M "n" #N "k" #K, __VA_ARGS__)    \
    else __WMMA_BY_SPACE(access, role ".sync.aligned.row.m" #M "n" #N "k" #K, __VA_ARGS__)

#define __WMMA_LOAD(role, M, N, K, type, count, Register, constraint)                         \
    template <int _IsColumnMajor>                                                             \
    __ANYWARP_DEVICE void __load(void* __fragment, const void* __memory, unsigned __stride) { \
        Register __r[8];                                                                      \
        __WMMA_BY_LAYOUT(__WMMA_READ, role, M, N, K, type, __WMMA_##count, constraint)        \
        __builtin_memcpy(__fragment, __r, count * sizeof(Register));                          \
    }

/* Each of these takes the PTX type, the number of registers, and their type and constraint. */
#define __WMMA_FACTORS(M, N, K, T, type, count_a, count_b, ...)                                                 \
    template <> struct __transfer<matrix_a, M, N, K, T> { __WMMA_LOAD("a", M, N, K, type, count_a, __VA_ARGS__) }; \
    template <> struct __transfer<matrix_b, M, N, K, T> { __WMMA_LOAD("b", M, N, K, type, count_b, __VA_ARGS__) };

#define __WMMA_ACCUMULATOR(M, N, K, T, type, count, Register, constraint)                          \
    template <> struct __transfer<accumulator, M, N, K, T> {                                       \
        __WMMA_LOAD("c", M, N, K, type, count, Register, constraint)                               \
        template <int _IsColumnMajor>                                                              \
        __ANYWARP_DEVICE void __store(void* __memory, const void* __fragment, unsigned __stride) { \
            Register __r[8] = {};                                                                  \
            __builtin_memcpy(__r, __fragment, count * sizeof(Register));                           \
            __WMMA_BY_LAYOUT(__WMMA_WRITE, "d", M, N, K, type, __WMMA_##count, constraint)         \
        }                                                                                          \
    };

#define __WMMA_FRAGMENTS(M, N, K, bytes_a, bytes_b, halves_a, halves_b)          \
    __WMMA_FACTORS(M, N, K, __half, "f16", 8, 8, int, "r")                       \
    __WMMA_FACTORS(M, N, K, __nv_bfloat16, "bf16", halves_a, halves_b, int, "r") \
    __WMMA_FACTORS(M, N, K, signed char, "s8", bytes_a, bytes_b, int, "r")       \
    __WMMA_FACTORS(M, N, K, unsigned char, "u8", bytes_a, bytes_b, int, "r")     \
    __WMMA_ACCUMULATOR(M, N, K, __half, "f16", 4, int, "r")                      \
    __WMMA_ACCUMULATOR(M, N, K, float, "f32", 8, float, "f")                     \
    __WMMA_ACCUMULATOR(M, N, K, int, "s32", 8, int, "r")

__WMMA_FRAGMENTS(16, 16, 16, 2, 2, 4, 4)
__WMMA_FRAGMENTS(32, 8, 16, 4, 1, 8, 2)
__WMMA_FRAGMENTS(8, 32, 16, 1, 4, 2, 8)
__WMMA_FACTORS(16, 16, 8, precision::tf32, "tf32", 4, 4, int, "r")
__WMMA_ACCUMULATOR(16, 16, 8, float, "f32", 8, float, "f")
__WMMA_FACTORS(8, 8, 4, double, "f64", 1, 1, double, "d")
__WMMA_ACCUMULATOR(8, 8, 4, double, "f64", 2, double, "d")
__WMMA_FACTORS(8, 8, 32, experimental::precision::s4, "s4", 1, 1, int, "r")
__WMMA_FACTORS(8, 8, 32, experimental::precision::u4, "u4", 1, 1, int, "r")
__WMMA_ACCUMULATOR(8, 8, 32, int, "s32", 2, int, "r")
__WMMA_FACTORS(8, 8, 128, experimental::precision::b1, "b1", 1, 1, int, "r")
__WMMA_ACCUMULATOR(8, 8, 128, int, "s32", 2, int, "r")

template <class _Use, int _M, int _N, int _K, class _T, class _Layout>
__ANYWARP_DEVICE void load_matrix_sync(fragment<_Use, _M, _N, _K, _T, _Layout>& __a,
                                       const typename __element<_T>::__memory* __from, unsigned __stride) {
    static_assert(!__is_same(_Use, accumulator), "loading an accumulator needs a layout argument");
    static_assert(__element<_T>::__per_storage == 1 || __is_same(_Use, matrix_a) == __is_same(_Layout, row_major),
                  "with elements smaller than a byte, matrix_a is row_major and matrix_b is col_major");
    __transfer<_Use, _M, _N, _K, _T>::template __load<__is_same(_Layout, col_major)>(__a.x, __from, __stride);
}

template <int _M, int _N, int _K, class _T>
__ANYWARP_DEVICE void load_matrix_sync(fragment<accumulator, _M, _N, _K, _T>& __c,
                                       const typename __element<_T>::__memory* __from, unsigned __stride,
                                       layout_t __layout) {
    typedef __transfer<accumulator, _M, _N, _K, _T> _Transfer;
    if (__layout == mem_row_major) _Transfer::template __load<0>(__c.x, __from, __stride);
    else _Transfer::template __load<1>(__c.x, __from, __stride);
}

template <int _M, int _N, int _K, class _T>
__ANYWARP_DEVICE void store_matrix_sync(typename __element<_T>::__memory* __to,
                                        const fragment<accumulator, _M, _N, _K, _T>& __d, unsigned __stride,
                                        layout_t __layout) {
    typedef __transfer<accumulator, _M, _N, _K, _T> _Transfer;
    if (__layout == mem_row_major) _Transfer::template __store<0>(__to, __d.x, __stride);
    else _Transfer::template __store<1>(__to, __d.x, __stride);
}

/* Repeats a value for each element that one storage element holds. */
template <class _Storage, class _Memory>
__ANYWARP_DEVICE _Storage __repeat(const _Storage& __value, __stored_as<_Storage, 1, _Memory>) {
    return __value;
}
template <class _Word, int _Count>
__ANYWARP_DEVICE _Word __repeat(const _Word& __value, __stored_as<_Word, _Count, void>) {
    const unsigned __mask = (1u << 32 / _Count) - 1;
    return (__value & __mask) * (~0u / __mask);
}

template <class _Use, int _M, int _N, int _K, class _T, class _Layout>
__ANYWARP_DEVICE void fill_fragment(fragment<_Use, _M, _N, _K, _T, _Layout>& __a,
                                    const typename __element<_T>::__storage& __value) {
    const typename __element<_T>::__storage __filler = wmma::__repeat(__value, __element<_T>());
#pragma unroll
    for (int __i = 0; __i < __a.num_storage_elements; __i++) __a.x[__i] = __filler;
}

/* D = A * B + C. The builtins take both layouts as one number, and saturation where it exists. */
#define __WMMA_MMA(M, N, K, T, D, C, body)                                                                   \
    template <class _LayoutA, class _LayoutB>                                                                \
    __ANYWARP_DEVICE void mma_sync(fragment<accumulator, M, N, K, D>& __d,                                   \
                                   const fragment<matrix_a, M, N, K, T, _LayoutA>& __a,                      \
                                   const fragment<matrix_b, M, N, K, T, _LayoutB>& __b,                      \
                                   const fragment<accumulator, M, N, K, C>& __c, bool __saturate = false) {  \
        enum { __layouts = 2 * __is_same(_LayoutA, col_major) + __is_same(_LayoutB, col_major) };            \
        body                                                                                                 \
    }
#define __WMMA_OPERANDS(D, T, C) (D*)__d.x, (const T*)__a.x, (const T*)__b.x, (const C*)__c.x, __layouts
#define __WMMA_FLOATS(builtin, D, T, C) (void)__saturate; builtin(__WMMA_OPERANDS(D, T, C), 0);
#define __WMMA_INTEGERS(builtin)                                 \
    if (__saturate) builtin(__WMMA_OPERANDS(int, int, int), 1); \
    else builtin(__WMMA_OPERANDS(int, int, int), 0);

#define __WMMA_PRODUCTS(M, N, K, shape)                                                                         \
    __WMMA_MMA(M, N, K, __half, __half, __half, __WMMA_FLOATS(__hmma_##shape##_mma_f16f16, int, int, int))      \
    __WMMA_MMA(M, N, K, __half, float, __half, __WMMA_FLOATS(__hmma_##shape##_mma_f32f16, float, int, int))     \
    __WMMA_MMA(M, N, K, __half, __half, float, __WMMA_FLOATS(__hmma_##shape##_mma_f16f32, int, int, float))     \
    __WMMA_MMA(M, N, K, __half, float, float, __WMMA_FLOATS(__hmma_##shape##_mma_f32f32, float, int, float))    \
    __WMMA_MMA(M, N, K, __nv_bfloat16, float, float,                                                            \
               __WMMA_FLOATS(__mma_bf16_##shape##_mma_f32, float, int, float))                                  \
    __WMMA_MMA(M, N, K, signed char, int, int, __WMMA_INTEGERS(__imma_##shape##_mma_s8))                        \
    __WMMA_MMA(M, N, K, unsigned char, int, int, __WMMA_INTEGERS(__imma_##shape##_mma_u8))

__WMMA_PRODUCTS(16, 16, 16, m16n16k16)
__WMMA_PRODUCTS(32, 8, 16, m32n8k16)
__WMMA_PRODUCTS(8, 32, 16, m8n32k16)
__WMMA_MMA(16, 16, 8, precision::tf32, float, float, __WMMA_FLOATS(__mma_tf32_m16n16k8_mma_f32, float, int, float))
__WMMA_MMA(8, 8, 4, double, double, double, __WMMA_FLOATS(__dmma_m8n8k4_mma_f64, double, double, double))
__WMMA_MMA(8, 8, 32, experimental::precision::s4, int, int, __WMMA_INTEGERS(__imma_m8n8k32_mma_s4))
__WMMA_MMA(8, 8, 32, experimental::precision::u4, int, int, __WMMA_INTEGERS(__imma_m8n8k32_mma_u4))

__ANYWARP_DEVICE void bmma_sync(fragment<accumulator, 8, 8, 128, int>& __d,
                                const fragment<matrix_a, 8, 8, 128, experimental::precision::b1, row_major>& __a,
                                const fragment<matrix_b, 8, 8, 128, experimental::precision::b1, col_major>& __b,
                                const fragment<accumulator, 8, 8, 128, int>& __c,
                                experimental::bmmaBitOp __op = experimental::bmmaBitOpXOR,
                                experimental::bmmaAccumulateOp = experimental::bmmaAccumulateOpPOPC) {
    enum { __layouts = 1 };
    if (__op == experimental::bmmaBitOpAND) __bmma_m8n8k128_mma_and_popc_b1(__WMMA_OPERANDS(int, int, int));
    else __bmma_m8n8k128_mma_xor_popc_b1(__WMMA_OPERANDS(int, int, int));
}

/* Rounds to ten bits of fraction, with ties away from zero. */
__ANYWARP_DEVICE float __float_to_tf32(float __value) {
    unsigned __bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(__bits) : "f"(__value));
    return __builtin_bit_cast(float, __bits);
}

#undef __WMMA_1
#undef __WMMA_2
#undef __WMMA_4
#undef __WMMA_8
#undef __WMMA_EIGHT
#undef __WMMA_READ
#undef __WMMA_WRITE
#undef __WMMA_IN
#undef __WMMA_BY_SPACE
#undef __WMMA_BY_LAYOUT
#undef __WMMA_LOAD
#undef __WMMA_FACTORS
#undef __WMMA_ACCUMULATOR
#undef __WMMA_FRAGMENTS
#undef __WMMA_MMA
#undef __WMMA_OPERANDS
#undef __WMMA_FLOATS
#undef __WMMA_INTEGERS
#undef __WMMA_PRODUCTS

}  // namespace wmma
}  // namespace nvcuda

#endif
#endif
