// Device queries, flags, limits, kernel attributes, occupancy, the ways to launch, and reset.
#include <thread>
#include "runtime_report.h"

__device__ int initialised = 7;

__global__ void add(int* out, char small, double wide) { atomicAdd(out, small + (int)wide + initialised++ * 0); }
__global__ void __launch_bounds__(96) tiled(int* out) {
    __shared__ int tile[256];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    *out = tile[5];
}
static void notAKernel() {}

static int attribute(cudaDeviceAttr which) {
    int value = -1;
    MUST(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

static void properties() {
    cudaDeviceProp p;
    int n = -1;
    SHOW(cudaGetDeviceProperties(&p, 0));
    printf("warp %d threads %d block %d %d %d grid %d %d %d shared %zu const %zu\n", p.warpSize, p.maxThreadsPerBlock,
           p.maxThreadsDim[0], p.maxThreadsDim[1], p.maxThreadsDim[2], p.maxGridSize[0], p.maxGridSize[1],
           p.maxGridSize[2], p.sharedMemPerBlock, p.totalConstMem);
    VALUE(p.multiProcessorCount == attribute(cudaDevAttrMultiProcessorCount) && p.multiProcessorCount > 0);
    VALUE(p.major == attribute(cudaDevAttrComputeCapabilityMajor) && p.major >= 8);
    VALUE(p.sharedMemPerBlockOptin == (size_t)attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
    VALUE(p.maxTexture2D[1] == attribute(cudaDevAttrMaxTexture2DHeight));
    VALUE(p.managedMemory && p.unifiedAddressing && p.canMapHostMemory && p.memoryPoolsSupported);
    VALUE(attribute(cudaDevAttrClockRate) > 0 && p.name[0] != 0);
    size_t available, total;
    SHOW(cudaMemGetInfo(&available, &total));
    VALUE(available > 0 && available <= total && total == p.totalGlobalMem);
    SHOW(cudaGetDeviceProperties(&p, 99));
    SHOW(cudaGetDeviceProperties(nullptr, 0));
    SHOW(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceGetAttribute(&n, (cudaDeviceAttr)0, 0));
    SHOW(cudaDeviceGetAttribute(&n, (cudaDeviceAttr)250, 0));
    SHOW(cudaGetDeviceCount(nullptr));
    SHOW(cudaChooseDevice(&n, &p));
    SHOW(cudaRuntimeGetVersion(&n));
    VALUE(n);
    char bus[32];
    SHOW(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    SHOW(cudaDeviceGetByPCIBusId(&n, bus));
    SHOW(cudaDeviceGetByPCIBusId(&n, "7777:77:17.0"));
    SHOW(cudaDeviceCanAccessPeer(&n, 0, 0));
    VALUE(n);
    SHOW(cudaDeviceCanAccessPeer(&n, 0, 99));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceEnablePeerAccess(99, 0));
    SHOW(cudaDeviceDisablePeerAccess(0));
    SHOW(cudaDeviceGetP2PAttribute(&n, cudaDevP2PAttrAccessSupported, 0, 0));
}

static void settings() {
    unsigned flags;
    size_t limit;
    cudaFuncCache cache;
    SHOW(cudaGetDeviceFlags(&flags));
    VALUE(flags);
    SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    SHOW(cudaGetDeviceFlags(&flags));
    VALUE(flags);
    SHOW(cudaSetDeviceFlags(3));
    SHOW(cudaSetDeviceFlags(0x1000));
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    SHOW(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
    VALUE(limit >= 4096);
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    SHOW(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
    VALUE(limit);
    SHOW(cudaDeviceGetLimit(&limit, cudaLimitDevRuntimePendingLaunchCount));
    VALUE(limit);
    SHOW(cudaDeviceGetLimit(&limit, cudaLimitMaxL2FetchGranularity));
    VALUE(limit);
    SHOW(cudaDeviceGetLimit(&limit, (cudaLimit)77));
    SHOW(cudaDeviceSetLimit((cudaLimit)77, 1));
    SHOW(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
    SHOW(cudaDeviceGetCacheConfig(&cache));
    VALUE(cache);
    SHOW(cudaDeviceSetCacheConfig((cudaFuncCache)9));
}

static void kernels(int* out) {
    cudaFuncAttributes a;
    SHOW(cudaFuncGetAttributes(&a, tiled));
    printf("shared %zu threads %d dynamic %d carveout %d\n", a.sharedSizeBytes, a.maxThreadsPerBlock,
           a.maxDynamicSharedSizeBytes, a.preferredShmemCarveout);
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 24));
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, -5));
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
    SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    SHOW(cudaFuncSetAttribute(tiled, (cudaFuncAttribute)2, 1));
    SHOW(cudaFuncGetAttributes(&a, tiled));
    printf("dynamic %d carveout %d\n", a.maxDynamicSharedSizeBytes, a.preferredShmemCarveout);
    SHOW(cudaFuncSetCacheConfig(tiled, cudaFuncCachePreferShared));
    SHOW(cudaFuncGetAttributes(&a, notAKernel));
    SHOW(cudaFuncGetAttributes(&a, (const void*)nullptr));
    const char* name = "";
    size_t offset, size;
    SHOW(cudaFuncGetName(&name, add));
    SHOW(cudaFuncGetParamInfo((const void*)add, 2, &offset, &size));
    printf("%s %zu %zu\n", name, offset, size);
    SHOW(cudaFuncGetParamInfo((const void*)add, 3, &offset, &size));

    int blocks = 0, grid = 0, block = 0;
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 128, 0));
    VALUE(blocks > 0);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 2048, 0));
    VALUE(blocks);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 128, 1 << 24));
    VALUE(blocks);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 0, 0));
    SHOW(cudaOccupancyMaxPotentialBlockSize(&grid, &block, tiled));
    VALUE(grid > 0 && block > 0 && block <= 96);
    SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, add, 1, 64));
    VALUE(size);

    char small = 3;
    double wide = 40.5;
    void* args[] = {&out, &small, &wide};
    MUST(cudaMemset(out, 0, sizeof(int)));
    SHOW(cudaLaunchKernel(add, 2, 3, args));
    SHOW(cudaLaunchKernel(notAKernel, 2, 3, args));
    SHOW(cudaLaunchKernel((const void*)nullptr, 2, 3, args, 0, 0));
    SHOW(cudaLaunchCooperativeKernel(add, 1, 4, args));
    SHOW(cudaLaunchCooperativeKernel(add, 1 << 20, 4, args));
    cudaLaunchAttribute priority = {};
    priority.id = cudaLaunchAttributePriority;
    cudaLaunchConfig_t config = {dim3(5), dim3(2), 0, 0, &priority, 1};
    SHOW(cudaLaunchKernelEx(&config, add, out, 1, 999));
    VALUE(digest(out, 1));
}

int main() {
    properties();
    settings();
    int* out;
    MUST(cudaMalloc(&out, sizeof(int)));
    kernels(out);

    cudaSetDevice(-1);
    std::thread([] { printf("another thread sees %s\n", cudaGetErrorName(cudaGetLastError())); }).join();
    printf("this one sees %s\n", cudaGetErrorString(cudaGetLastError()));
    printf("%s / %s\n", cudaGetErrorName((cudaError_t)10), cudaGetErrorString((cudaError_t)10));

    int value = 0;
    SHOW(cudaDeviceReset());
    SHOW(cudaFree(out));
    SHOW(cudaMemcpyFromSymbol(&value, initialised, sizeof value));
    VALUE(value);
    return 0;
}
