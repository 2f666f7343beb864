/* What the driver's repairs to a source refer to. It is included only once a source has needed one. */
#pragma once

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

}  // namespace __anywarp_repair

#undef __ANYWARP_ANYWHERE
