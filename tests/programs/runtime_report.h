// Prints a call with the error that it returns, and the last error too where that differs.
#pragma once
#include <cstdio>
#include <cstring>

static void report(const char* what, cudaError_t returned) {
    cudaError_t last = cudaGetLastError();
    printf("%s: %s", what, cudaGetErrorName(returned));
    if (last != returned) printf(" (last %s)", cudaGetErrorName(last));
    printf("\n");
    fflush(stdout);
}
#define SHOW(...) report(#__VA_ARGS__, __VA_ARGS__)
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

// For calls that only prepare the ground: silent unless they fail.
static void require(const char* what, cudaError_t returned) {
    if (returned != cudaSuccess) report(what, returned);
}
#define MUST(...) require(#__VA_ARGS__, __VA_ARGS__)

// A checksum of ints in any kind of memory.
static inline unsigned digest(const void* memory, size_t count) {
    unsigned* values = new unsigned[count]();
    MUST(cudaMemcpy(values, memory, count * sizeof(unsigned), cudaMemcpyDefault));
    unsigned sum = 0;
    for (size_t i = 0; i < count; i++) sum = sum * 31 + values[i];
    delete[] values;
    return sum;
}
