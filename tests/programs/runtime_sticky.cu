// After a kernel fails, every call that needs the device gives the same error.
#include "runtime_report.h"

__global__ void store(int* target) { *target = 1; }

int main() {
    int *memory, *more, host;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaDeviceProp properties;
    MUST(cudaMalloc(&memory, 4));
    MUST(cudaEventCreate(&event));
    store<<<1, 1>>>(nullptr);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaMalloc(&more, 4));
    SHOW(cudaMemcpy(&host, memory, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaStreamCreate(&stream));
    SHOW(cudaEventRecord(event));
    SHOW(cudaEventDestroy(event));
    store<<<1, 1>>>(memory);
    SHOW(cudaPeekAtLastError());
    SHOW(cudaFree(memory));
    SHOW(cudaGetDeviceCount(&host));
    SHOW(cudaGetDeviceProperties(&properties, 0));
    SHOW(cudaSetDevice(0));
    SHOW(cudaDeviceReset());
    return 0;
}
