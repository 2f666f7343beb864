/* Clang has no `__managed__` for CUDA, so it is a device variable aligned to a page. The runtime knows it by that
 * alignment, fills its host shadow with the initial value, and makes the device use the shadow's memory, which
 * starts on a page of its own and so can be mapped. */
#pragma once

#if defined(__APPLE__) && defined(__aarch64__)
#define __managed__ __attribute__((device, aligned(16384)))
#else
#define __managed__ __attribute__((device, aligned(4096)))
#endif
