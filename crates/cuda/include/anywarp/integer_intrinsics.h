// Bit manipulation, wide and narrow multiplication, and dot products.
#pragma once

#include "../vector_types.h"

__ANYWARP_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__ANYWARP_DEVICE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
__ANYWARP_DEVICE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__ANYWARP_DEVICE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__ANYWARP_DEVICE int __ffs(int x) { return __builtin_ffs(x); }
__ANYWARP_DEVICE int __ffsll(long long x) { return __builtin_ffsll(x); }
__ANYWARP_DEVICE int __popc(unsigned x) { return __builtin_popcount(x); }
__ANYWARP_DEVICE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__ANYWARP_DEVICE unsigned __fns(unsigned mask, unsigned base, int offset) { return __nvvm_fns(mask, base, offset); }

// The top bit of each selector would ask prmt to replicate the byte's sign.
__ANYWARP_DEVICE unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors) {
    return __nvvm_prmt(x, y, selectors & 0x7777);
}
__ANYWARP_HOST_DEVICE unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
__ANYWARP_HOST_DEVICE unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
__ANYWARP_HOST_DEVICE unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

#define __ANYWARP_TERNARY(T, name, instruction)                                   \
    __ANYWARP_DEVICE T name(T a, T b, T c) {                                      \
        T result;                                                                 \
        __asm__(instruction " %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c)); \
        return result;                                                            \
    }
#define __ANYWARP_DOT_PRODUCT(T, name, instruction, A, B)                     \
    __ANYWARP_TERNARY(T, name, instruction)                                   \
    __ANYWARP_DEVICE T name(A a, B b, T c) { return name(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), c); }

__ANYWARP_TERNARY(unsigned, __funnelshift_l, "shf.l.wrap.b32")
__ANYWARP_TERNARY(unsigned, __funnelshift_lc, "shf.l.clamp.b32")
__ANYWARP_TERNARY(unsigned, __funnelshift_r, "shf.r.wrap.b32")
__ANYWARP_TERNARY(unsigned, __funnelshift_rc, "shf.r.clamp.b32")
__ANYWARP_DOT_PRODUCT(int, __dp4a, "dp4a.s32.s32", char4, char4)
__ANYWARP_DOT_PRODUCT(int, __dp2a_lo, "dp2a.lo.s32.s32", short2, char4)
__ANYWARP_DOT_PRODUCT(int, __dp2a_hi, "dp2a.hi.s32.s32", short2, char4)
__ANYWARP_DOT_PRODUCT(unsigned, __dp4a, "dp4a.u32.u32", uchar4, uchar4)
__ANYWARP_DOT_PRODUCT(unsigned, __dp2a_lo, "dp2a.lo.u32.u32", ushort2, uchar4)
__ANYWARP_DOT_PRODUCT(unsigned, __dp2a_hi, "dp2a.hi.u32.u32", ushort2, uchar4)

#undef __ANYWARP_TERNARY
#undef __ANYWARP_DOT_PRODUCT

__ANYWARP_DEVICE int __mul24(int x, int y) { return __nvvm_mul24_i(x, y); }
__ANYWARP_DEVICE unsigned __umul24(unsigned x, unsigned y) { return __nvvm_mul24_ui(x, y); }
__ANYWARP_DEVICE int __mulhi(int x, int y) { return __nvvm_mulhi_i(x, y); }
__ANYWARP_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return __nvvm_mulhi_ui(x, y); }
__ANYWARP_DEVICE long long __mul64hi(long long x, long long y) { return __nvvm_mulhi_ll(x, y); }
__ANYWARP_DEVICE unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return __nvvm_mulhi_ull(x, y);
}
__ANYWARP_DEVICE unsigned __sad(int x, int y, unsigned sum) { return __nvvm_sad_i(x, y, sum); }
__ANYWARP_DEVICE unsigned __usad(unsigned x, unsigned y, unsigned sum) { return __nvvm_sad_ui(x, y, sum); }

// Averages without overflow, rounded down and up.
__ANYWARP_DEVICE int __hadd(int x, int y) { return (x & y) + ((x ^ y) >> 1); }
__ANYWARP_DEVICE int __rhadd(int x, int y) { return (x | y) - ((x ^ y) >> 1); }
__ANYWARP_DEVICE unsigned __uhadd(unsigned x, unsigned y) { return (x & y) + ((x ^ y) >> 1); }
__ANYWARP_DEVICE unsigned __urhadd(unsigned x, unsigned y) { return (x | y) - ((x ^ y) >> 1); }
