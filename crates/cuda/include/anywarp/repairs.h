/* What the driver's repairs to a source refer to. It is included only once a source has needed one. */
#pragma once

#include <initializer_list>

#ifdef __CUDA__
#define __ANYWARP_ANYWHERE __attribute__((host, device, always_inline, nodebug)) inline
#else
#define __ANYWARP_ANYWHERE inline
#endif

namespace __anywarp_repair {

/* Room for a T whose constructor never runs, as nvcc treats a __shared__ variable. */
template <class T> union unconstructed {
    T value;
    __ANYWARP_ANYWHERE unconstructed() {}
    __ANYWARP_ANYWHERE ~unconstructed() {}
};

/* `p + bytes() + n` steps a void pointer by bytes. Other types pass through, since the line may be in a template. */
struct bytes {};
template <class T> __ANYWARP_ANYWHERE T operator+(T value, bytes) { return value; }
__ANYWARP_ANYWHERE char* operator+(void* pointer, bytes) { return static_cast<char*>(pointer); }
__ANYWARP_ANYWHERE const char* operator+(const void* pointer, bytes) { return static_cast<const char*>(pointer); }

/* `p ->* bytes() += n` does the same in place. */
template <class T> __ANYWARP_ANYWHERE T& operator->*(T& value, bytes) { return value; }
__ANYWARP_ANYWHERE char*& operator->*(void*& pointer, bytes) { return (char*&)pointer; }
__ANYWARP_ANYWHERE const char*& operator->*(const void*& pointer, bytes) { return (const char*&)pointer; }

/* These initialise a variable-length array. Their result suits any pointer. */
template <bool is_trivial> inline decltype(nullptr) clear(void* array, __SIZE_TYPE__ bytes) {
    static_assert(is_trivial, "zero bytes are not a value of this type");
    __builtin_memset(array, 0, bytes);
    return nullptr;
}
template <class T> struct same { typedef T type; };
template <class T>
inline decltype(nullptr) fill(T* array, __SIZE_TYPE__ length, std::initializer_list<typename same<T>::type> values) {
    for (__SIZE_TYPE__ i = 0; i < length; i++) array[i] = i < values.size() ? values.begin()[i] : T();
    return nullptr;
}
inline decltype(nullptr) fill_text(void* array, __SIZE_TYPE__ length, const char* text) {
    __builtin_strncpy(static_cast<char*>(array), text, length);
    return nullptr;
}

/* The result of a call that is never made. */
template <class T> __ANYWARP_ANYWHERE T absent() { __builtin_trap(); }

}  // namespace __anywarp_repair

#define __ANYWARP_FOLD(...) (__builtin_constant_p(1) ? (__VA_ARGS__) : 0)

/* Ends the kernel or the program, and names the line. */
#ifdef __CUDA_ARCH__
#define __ANYWARP_STOP(why) __assertfail(why, __FILE__, __LINE__, __func__, 1)
#else
#define __ANYWARP_STOP(why) (::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, why), ::exit(1))
#endif

#undef __ANYWARP_ANYWHERE
