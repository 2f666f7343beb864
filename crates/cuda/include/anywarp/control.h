// Barriers, fences, clocks and traps. __syncthreads itself is built into clang.
#pragma once

#include <time.h>

#include "../host_defines.h"

__ANYWARP_DEVICE int __syncthreads_count(int predicate) { return __nvvm_bar0_popc(predicate); }
__ANYWARP_DEVICE int __syncthreads_and(int predicate) { return __nvvm_bar0_and(predicate); }
__ANYWARP_DEVICE int __syncthreads_or(int predicate) { return __nvvm_bar0_or(predicate); }
__ANYWARP_DEVICE void __barrier_sync(unsigned barrier) { __nvvm_barrier_sync(barrier); }
__ANYWARP_DEVICE void __barrier_sync_count(unsigned barrier, unsigned threads) {
    __nvvm_barrier_sync_cnt(barrier, threads);
}

__ANYWARP_DEVICE void __threadfence_block() { __nvvm_membar_cta(); }
__ANYWARP_DEVICE void __threadfence() { __nvvm_membar_gl(); }
__ANYWARP_DEVICE void __threadfence_system() { __nvvm_membar_sys(); }

__ANYWARP_DEVICE long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
__ANYWARP_DEVICE clock_t clock() { return clock64(); }
__ANYWARP_DEVICE void __nanosleep(unsigned nanoseconds) {
    __asm__ __volatile__("nanosleep.u32 %0;" : : "r"(nanoseconds) : "memory");
}

__ANYWARP_DEVICE __attribute__((noreturn)) void __trap() {
    __asm__ __volatile__("trap;" : : : "memory");
    __builtin_unreachable();
}
__ANYWARP_DEVICE void __brkpt() { __asm__ __volatile__("brkpt;"); }

// There are no profiler counters to raise.
__ANYWARP_DEVICE void __prof_trigger(int) {}

// nvcc's name for __builtin_assume.
#define __assume(condition) __builtin_assume(condition)
