/* Warp matrix functions (nvcuda::wmma), over clang's builtins for PTX's wmma instructions. */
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

/* `Register` is the type in which the builtin takes its operands. */
#define __WMMA_LOAD(Register, builtin)                                                   \
    template <int _IsColumnMajor>                                                        \
    __ANYWARP_DEVICE void __load(void* __fragment, const void* __from, unsigned __stride) { \
        builtin((Register*)__fragment, (const Register*)__from, __stride, _IsColumnMajor); \
    }

#define __WMMA_FACTORS(M, N, K, T, Register, load_a, load_b)                                   \
    template <> struct __transfer<matrix_a, M, N, K, T> { __WMMA_LOAD(Register, load_a) }; \
    template <> struct __transfer<matrix_b, M, N, K, T> { __WMMA_LOAD(Register, load_b) };

#define __WMMA_ACCUMULATOR(M, N, K, T, Register, load, store)                               \
    template <> struct __transfer<accumulator, M, N, K, T> {                                \
        __WMMA_LOAD(Register, load)                                                         \
        template <int _IsColumnMajor>                                                       \
        __ANYWARP_DEVICE void __store(void* __to, const void* __fragment, unsigned __stride) { \
            store((Register*)__to, (Register*)__fragment, __stride, _IsColumnMajor);        \
        }                                                                                   \
    };

#define __WMMA_FRAGMENTS(M, N, K, shape)                                                                      \
    __WMMA_FACTORS(M, N, K, __half, int, __hmma_##shape##_ld_a, __hmma_##shape##_ld_b)                        \
    __WMMA_FACTORS(M, N, K, __nv_bfloat16, int, __mma_bf16_##shape##_ld_a, __mma_bf16_##shape##_ld_b)         \
    __WMMA_FACTORS(M, N, K, signed char, int, __imma_##shape##_ld_a_s8, __imma_##shape##_ld_b_s8)             \
    __WMMA_FACTORS(M, N, K, unsigned char, int, __imma_##shape##_ld_a_u8, __imma_##shape##_ld_b_u8)           \
    __WMMA_ACCUMULATOR(M, N, K, __half, int, __hmma_##shape##_ld_c_f16, __hmma_##shape##_st_c_f16)            \
    __WMMA_ACCUMULATOR(M, N, K, float, float, __hmma_##shape##_ld_c_f32, __hmma_##shape##_st_c_f32)           \
    __WMMA_ACCUMULATOR(M, N, K, int, int, __imma_##shape##_ld_c, __imma_##shape##_st_c_i32)

__WMMA_FRAGMENTS(16, 16, 16, m16n16k16)
__WMMA_FRAGMENTS(32, 8, 16, m32n8k16)
__WMMA_FRAGMENTS(8, 32, 16, m8n32k16)
__WMMA_FACTORS(16, 16, 8, precision::tf32, int, __mma_tf32_m16n16k8_ld_a, __mma_tf32_m16n16k8_ld_b)
__WMMA_ACCUMULATOR(16, 16, 8, float, float, __mma_tf32_m16n16k8_ld_c, __mma_m16n16k8_st_c_f32)
__WMMA_FACTORS(8, 8, 4, double, double, __dmma_m8n8k4_ld_a, __dmma_m8n8k4_ld_b)
__WMMA_ACCUMULATOR(8, 8, 4, double, double, __dmma_m8n8k4_ld_c, __dmma_m8n8k4_st_c_f64)
__WMMA_FACTORS(8, 8, 32, experimental::precision::s4, int, __imma_m8n8k32_ld_a_s4, __imma_m8n8k32_ld_b_s4)
__WMMA_FACTORS(8, 8, 32, experimental::precision::u4, int, __imma_m8n8k32_ld_a_u4, __imma_m8n8k32_ld_b_u4)
__WMMA_ACCUMULATOR(8, 8, 32, int, int, __imma_m8n8k32_ld_c, __imma_m8n8k32_st_c_i32)
__WMMA_FACTORS(8, 8, 128, experimental::precision::b1, int, __bmma_m8n8k128_ld_a_b1, __bmma_m8n8k128_ld_b_b1)
__WMMA_ACCUMULATOR(8, 8, 128, int, int, __bmma_m8n8k128_ld_c, __bmma_m8n8k128_st_c_i32)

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
