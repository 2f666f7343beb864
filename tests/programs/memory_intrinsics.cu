// Cache-hinted loads and stores, address spaces, scoped atomics and the copy pipeline.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <cstdio>

constexpr int kThreads = 64, kBytes = kThreads * 16;
__constant__ int constantWord = 5;

template <class T>
__global__ void hinted(const T* in, T* out) {
    const int i = threadIdx.x;
    __stwb(out + i, i % 2 ? __ldg(in + kThreads - 1 - i) : __ldca(in + i));
    __stcg(out + kThreads + i, i % 2 ? __ldcg(in + i / 2) : __ldcs(in + i));
    __stcs(out + 2 * kThreads + i, __ldlu(in + (i ^ 1)));
    __stwt(out + 3 * kThreads + i, __ldcv(in + (i ^ 2)));
}

__global__ void pipelined(const int4* in, int4* out) {
    __shared__ int4 stage[2][kThreads];
    const int i = threadIdx.x;
    __pipeline_memcpy_async(&stage[0][i], in + i, 16);
    __pipeline_commit();
    __pipeline_memcpy_async(&stage[1][i].x, &in[i].z, 8);
    __pipeline_memcpy_async(&stage[1][i].z, &in[i].x, 8, 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    out[i] = stage[0][i];
    __pipeline_wait_prior(0);
    __syncthreads();
    out[kThreads + i] = stage[1][kThreads - 1 - i];
}

__global__ void scoped(const int* in, int* out) {
    const int v = in[threadIdx.x];
    unsigned* const u = reinterpret_cast<unsigned*>(out + 8);
    unsigned long long* const wide = reinterpret_cast<unsigned long long*>(out + 16);
    atomicAdd_system(out, v), atomicSub_block(out + 1, v), atomicMin_system(out + 2, v), atomicMax_block(out + 3, v);
    atomicOr_system(out + 4, v & 0x1111), atomicXor_block(out + 5, v), atomicCAS_system(out + 6, 0, 9);
    atomicAdd_system(reinterpret_cast<float*>(out + 7), 0.25f);
    atomicMax_system(u, v), atomicInc_system(u + 1, 10), atomicDec_block(u + 2, 10), atomicExch_system(u + 3, 4);
    atomicCAS(reinterpret_cast<unsigned short*>(u + 4) + threadIdx.x % 2, 0, 7 + threadIdx.x % 2);
    atomicMax_system(wide, (long long)v), atomicMin_system(reinterpret_cast<long long*>(wide + 1), v);
    atomicAdd_block(reinterpret_cast<double*>(wide + 2), 1.5);
}

__device__ __noinline__ int spaceOf(const void* p) { return __isGlobal(p) + 2 * __isShared(p) + 4 * __isLocal(p); }

__global__ void spaces(const int* in, int* out) {
    __shared__ int shared[4];
    int local[2] = {in[0], in[1]};
    shared[2] = 42;
    out[0] = spaceOf(in), out[1] = spaceOf(shared), out[2] = spaceOf(local);
    out[3] = *static_cast<int*>(__cvta_shared_to_generic(__cvta_generic_to_shared(shared) + 8));
    out[4] = *static_cast<int*>(__cvta_global_to_generic(__cvta_generic_to_global(in) + 4));
    out[5] = *static_cast<int*>(__cvta_constant_to_generic(__cvta_generic_to_constant(&constantWord)));
    const long long start = clock64();
    __nanosleep(100);
    out[6] = clock64() >= start;
}

template <class T>
void report(const char* name, void (*kernel)(const T*, T*), int threads = kThreads) {
    static unsigned char bytes[4 * kBytes];
    for (int i = 0; i < kBytes; ++i) bytes[i] = i * i / 7 + i * 37;
    T *in, *out;
    cudaMalloc(&in, kBytes);
    cudaMalloc(&out, sizeof bytes);
    cudaMemcpy(in, bytes, kBytes, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof bytes);
    kernel<<<1, threads>>>(in, out);
    const cudaError_t error = cudaMemcpy(bytes, out, sizeof bytes, cudaMemcpyDeviceToHost);
    unsigned hash = 0;
    for (unsigned char byte : bytes) hash = hash * 92821 + byte;
    printf("%s %s %08x\n", name, cudaGetErrorName(error), hash);
}

int main() {
    report("char", hinted<signed char>);
    report("half", hinted<__half>);
    report("uchar4", hinted<uchar4>);
    report("float", hinted<float>);
    report("float2", hinted<float2>);
    report("double", hinted<double>);
    report("float4", hinted<float4>);
    report("double2", hinted<double2>);
    report("pipeline", pipelined);
    report("scoped", scoped);
    report("spaces", spaces, 1);
    return 0;
}
