// Atomic functions at block, device and system scope.
#pragma once

#include "bits.h"

// Block scope uses the device-scope form, which is stronger and lets LLVM infer the address space.
// Clang's system-scope builtins lose the sign of min and max, so that scope is written in PTX.
#define __ANYWARP_ATOMIC(T, name, device_scope, instruction, reg)                                              \
    __ANYWARP_DEVICE T name(T* address, T value) { return device_scope; }                                      \
    __ANYWARP_DEVICE T name##_block(T* address, T value) { return name(address, value); }                      \
    __ANYWARP_DEVICE T name##_system(T* address, T value) {                                                    \
        T old;                                                                                                 \
        __asm__ __volatile__("atom.sys." instruction " %0, [%1], %2;" : "=" reg(old) : "l"(address), reg(value) \
                             : "memory");                                                                      \
        return old;                                                                                            \
    }
#define __ANYWARP_SIGNLESS(T, Signed, i, bits, reg)                                                                  \
    __ANYWARP_ATOMIC(T, atomicAnd, __nvvm_atom_and_gen_##i((Signed*)address, value), "and.b" #bits, reg)             \
    __ANYWARP_ATOMIC(T, atomicOr, __nvvm_atom_or_gen_##i((Signed*)address, value), "or.b" #bits, reg)                \
    __ANYWARP_ATOMIC(T, atomicXor, __nvvm_atom_xor_gen_##i((Signed*)address, value), "xor.b" #bits, reg)
#define __ANYWARP_ADD_EXCHANGE(T, Signed, i, bits, reg)                                                              \
    __ANYWARP_ATOMIC(T, atomicAdd, __nvvm_atom_add_gen_##i((Signed*)address, value), "add.u" #bits, reg)             \
    __ANYWARP_ATOMIC(T, atomicExch, __nvvm_atom_xchg_gen_##i((Signed*)address, value), "exch.b" #bits, reg)
#define __ANYWARP_ORDERED(T, i, type, reg)                                                   \
    __ANYWARP_ATOMIC(T, atomicMin, __nvvm_atom_min_gen_##i(address, value), "min." type, reg) \
    __ANYWARP_ATOMIC(T, atomicMax, __nvvm_atom_max_gen_##i(address, value), "max." type, reg)

__ANYWARP_SIGNLESS(int, int, i, 32, "r")
__ANYWARP_SIGNLESS(unsigned, int, i, 32, "r")
__ANYWARP_SIGNLESS(long long, long long, ll, 64, "l")
__ANYWARP_SIGNLESS(unsigned long long, long long, ll, 64, "l")
__ANYWARP_ADD_EXCHANGE(int, int, i, 32, "r")
__ANYWARP_ADD_EXCHANGE(unsigned, int, i, 32, "r")
__ANYWARP_ADD_EXCHANGE(unsigned long long, long long, ll, 64, "l")
__ANYWARP_ORDERED(int, i, "s32", "r")
__ANYWARP_ORDERED(unsigned, ui, "u32", "r")
__ANYWARP_ORDERED(long long, ll, "s64", "l")
__ANYWARP_ORDERED(unsigned long long, ull, "u64", "l")
__ANYWARP_ATOMIC(unsigned, atomicInc, __nvvm_atom_inc_gen_ui(address, value), "inc.u32", "r")
__ANYWARP_ATOMIC(unsigned, atomicDec, __nvvm_atom_dec_gen_ui(address, value), "dec.u32", "r")
__ANYWARP_ATOMIC(float, atomicAdd, __nvvm_atom_add_gen_f(address, value), "add.f32", "f")
__ANYWARP_ATOMIC(double, atomicAdd, __nvvm_atom_add_gen_d(address, value), "add.f64", "d")
__ANYWARP_ATOMIC(float, atomicExch, __builtin_bit_cast(float, atomicExch((int*)address, __builtin_bit_cast(int, value))),
                 "exch.b32", "f")

#define __ANYWARP_SUBTRACT(T, scope) \
    __ANYWARP_DEVICE T atomicSub##scope(T* address, T value) { return atomicAdd##scope(address, T(-unsigned(value))); }
#define __ANYWARP_PTX_SWAP(T, name, instruction, reg)                                                        \
    __ANYWARP_DEVICE T name(T* address, T expected, T value) {                                               \
        T old;                                                                                               \
        __asm__ __volatile__(instruction " %0, [%1], %2, %3;" : "=" reg(old)                                 \
                             : "l"(address), reg(expected), reg(value) : "memory");                          \
        return old;                                                                                          \
    }
// Newer LLVM puts a system-wide fence before the builtin's exchange. A relaxed one has none, and
// the empty statements keep the compiler from moving accesses across a lock.
#define __ANYWARP_SWAP(T, bits, reg)                                                                         \
    __ANYWARP_DEVICE T atomicCAS(T* address, T expected, T value) {                                          \
        __asm__ __volatile__("" : : : "memory");                                                             \
        __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);   \
        __asm__ __volatile__("" : : : "memory");                                                             \
        return expected;                                                                                     \
    }                                                                                                        \
    __ANYWARP_DEVICE T atomicCAS_block(T* address, T expected, T value) {                                    \
        return atomicCAS(address, expected, value);                                                          \
    }                                                                                                        \
    __ANYWARP_PTX_SWAP(T, atomicCAS_system, "atom.sys.cas.b" #bits, reg)

__ANYWARP_SUBTRACT(int, )
__ANYWARP_SUBTRACT(int, _block)
__ANYWARP_SUBTRACT(int, _system)
__ANYWARP_SUBTRACT(unsigned, )
__ANYWARP_SUBTRACT(unsigned, _block)
__ANYWARP_SUBTRACT(unsigned, _system)
__ANYWARP_SWAP(int, 32, "r")
__ANYWARP_SWAP(unsigned, 32, "r")
__ANYWARP_SWAP(unsigned long long, 64, "l")
__ANYWARP_PTX_SWAP(unsigned short, atomicCAS, "atom.cas.b16", "h")

#undef __ANYWARP_ATOMIC
#undef __ANYWARP_SIGNLESS
#undef __ANYWARP_ADD_EXCHANGE
#undef __ANYWARP_ORDERED
#undef __ANYWARP_SUBTRACT
#undef __ANYWARP_PTX_SWAP
#undef __ANYWARP_SWAP
