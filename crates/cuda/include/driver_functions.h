/* Constructors for the structs that describe 3D copies. Valid C and C++. */
#pragma once

#include "anywarp/memory_types.h"

static inline cudaPitchedPtr make_cudaPitchedPtr(void* pointer, size_t pitch, size_t xsize, size_t ysize) {
    cudaPitchedPtr made = {pointer, pitch, xsize, ysize};
    return made;
}

static inline cudaPos make_cudaPos(size_t x, size_t y, size_t z) {
    cudaPos made = {x, y, z};
    return made;
}

static inline cudaExtent make_cudaExtent(size_t width, size_t height, size_t depth) {
    cudaExtent made = {width, height, depth};
    return made;
}
