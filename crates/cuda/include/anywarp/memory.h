// Loads and stores with cache hints, and address-space queries and conversions.
#pragma once

#include "bits.h"

namespace __anywarp {

// The register type that moves a value of this size in one instruction.
typedef int Quad __attribute__((ext_vector_type(4)));
template <__SIZE_TYPE__ bytes> struct word;
template <> struct word<1> : identity<char> {};
template <> struct word<2> : identity<short> {};
template <> struct word<4> : identity<int> {};
template <> struct word<8> : identity<long long> {};
template <> struct word<16> : identity<Quad> {};

// Only types aligned to their size qualify, as in CUDA.
template <class T>
using word_of = typename word<alignof(T) == sizeof(T) ? sizeof(T) : 0>::type;

__ANYWARP_DEVICE char load_nc(const char* address) { return __nvvm_ldg_c(address); }
__ANYWARP_DEVICE short load_nc(const short* address) { return __nvvm_ldg_s(address); }
__ANYWARP_DEVICE int load_nc(const int* address) { return __nvvm_ldg_i(address); }
__ANYWARP_DEVICE long long load_nc(const long long* address) { return __nvvm_ldg_ll(address); }
__ANYWARP_DEVICE Quad load_nc(const Quad* address) { return __nvvm_ldg_i4(address); }

}  // namespace __anywarp

#define __ANYWARP_LOAD_AS_WORD(name, hint)                                                            \
    template <class T, class Word = __anywarp::word_of<T>>                                            \
    __ANYWARP_DEVICE T name(const T* address) {                                                       \
        return __anywarp::bit_cast<T>(__anywarp::load_##hint(reinterpret_cast<const Word*>(address))); \
    }
#define __ANYWARP_SCALAR_LOAD(hint, T, Register, type, reg)                                            \
    __ANYWARP_DEVICE T load_##hint(const T* address) {                                                 \
        Register value;                                                                                \
        __asm__ __volatile__("ld.global." #hint type " %0, [%1];" : "=" reg(value) : "l"(address) : "memory"); \
        return (T)value;                                                                               \
    }
#define __ANYWARP_SCALAR_STORE(hint, T, Register, type, reg)                                           \
    __ANYWARP_DEVICE void store_##hint(T* address, T value) {                                          \
        __asm__ __volatile__("st.global." #hint type " [%0], %1;" : : "l"(address), reg((Register)value) : "memory"); \
    }
#define __ANYWARP_EACH_SCALAR(define, hint)   \
    define(hint, char, short, ".u8", "h")     \
    define(hint, short, short, ".b16", "h")   \
    define(hint, int, int, ".b32", "r")       \
    define(hint, long long, long long, ".b64", "l")

#define __ANYWARP_LOAD(hint)                                                                   \
    namespace __anywarp {                                                                      \
    __ANYWARP_EACH_SCALAR(__ANYWARP_SCALAR_LOAD, hint)                                         \
    __ANYWARP_DEVICE Quad load_##hint(const Quad* address) {                                   \
        int x, y, z, w;                                                                        \
        __asm__ __volatile__("ld.global." #hint ".v4.b32 {%0, %1, %2, %3}, [%4];"              \
                             : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(address) : "memory");  \
        return Quad{x, y, z, w};                                                               \
    }                                                                                          \
    }                                                                                          \
    __ANYWARP_LOAD_AS_WORD(__ld##hint, hint)
#define __ANYWARP_STORE(hint)                                                                             \
    namespace __anywarp {                                                                                 \
    __ANYWARP_EACH_SCALAR(__ANYWARP_SCALAR_STORE, hint)                                                   \
    __ANYWARP_DEVICE void store_##hint(Quad* address, Quad v) {                                           \
        __asm__ __volatile__("st.global." #hint ".v4.b32 [%0], {%1, %2, %3, %4};"                         \
                             : : "l"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");        \
    }                                                                                                     \
    }                                                                                                     \
    template <class T, class Word = __anywarp::word_of<T>>                                                \
    __ANYWARP_DEVICE void __st##hint(T* address, typename __anywarp::identity<T>::type value) {           \
        __anywarp::store_##hint(reinterpret_cast<Word*>(address), __anywarp::bit_cast<Word>(value));      \
    }

__ANYWARP_LOAD_AS_WORD(__ldg, nc)
__ANYWARP_DEVICE float __ldg(const float* address) { return __nvvm_ldg_f(address); }
__ANYWARP_DEVICE double __ldg(const double* address) { return __nvvm_ldg_d(address); }
__ANYWARP_LOAD(ca)
__ANYWARP_LOAD(cg)
__ANYWARP_LOAD(cs)
__ANYWARP_LOAD(lu)
__ANYWARP_LOAD(cv)
__ANYWARP_STORE(wb)
__ANYWARP_STORE(cg)
__ANYWARP_STORE(cs)
__ANYWARP_STORE(wt)

// `number` is LLVM's for the address space.
#define __ANYWARP_SPACE(name, Name, ptx, number)                                                   \
    __ANYWARP_DEVICE unsigned __is##Name(const void* pointer) { return __nvvm_isspacep_##ptx(pointer); } \
    __ANYWARP_DEVICE __SIZE_TYPE__ __cvta_generic_to_##name(const void* pointer) {                 \
        return (__SIZE_TYPE__)(const __attribute__((address_space(number))) void*)pointer;         \
    }                                                                                              \
    __ANYWARP_DEVICE void* __cvta_##name##_to_generic(__SIZE_TYPE__ address) {                     \
        return (void*)(__attribute__((address_space(number))) void*)address;                       \
    }
__ANYWARP_SPACE(global, Global, global, 1)
__ANYWARP_SPACE(shared, Shared, shared, 3)
__ANYWARP_SPACE(constant, Constant, const, 4)
__ANYWARP_SPACE(local, Local, local, 5)

// What libraries written for older toolkits declare and call.
extern "C" __device__ inline unsigned __nvvm_get_smem_pointer(void* pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

#undef __ANYWARP_LOAD_AS_WORD
#undef __ANYWARP_SCALAR_LOAD
#undef __ANYWARP_SCALAR_STORE
#undef __ANYWARP_EACH_SCALAR
#undef __ANYWARP_LOAD
#undef __ANYWARP_STORE
#undef __ANYWARP_SPACE
