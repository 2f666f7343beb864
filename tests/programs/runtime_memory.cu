// Every kind of memory, what is known about its pointers, and copies and fills that go out of range.
#include <cstdlib>
#include "runtime_report.h"

__device__ int table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
__constant__ int factor;
int hostOnly[4];

__global__ void scale(int* values) { values[threadIdx.x] = table[threadIdx.x] * factor; }

static void describe(const char* what, const void* pointer) {
    cudaPointerAttributes a;
    memset(&a, 0xff, sizeof a);
    cudaError_t status = cudaPointerGetAttributes(&a, pointer);
    printf("%s: %s type %d device %d devicePointer %d hostPointer %s\n", what, cudaGetErrorName(status), a.type,
           a.device, a.devicePointer != nullptr, !a.hostPointer ? "null" : a.hostPointer == pointer ? "same" : "other");
}

static void allocation() {
    int *device, *pinned, *managed, *alias, local[8] = {};
    unsigned flags;
    SHOW(cudaMalloc(&device, 0));
    VALUE(device == nullptr);
    SHOW(cudaMallocHost(&pinned, 0));
    SHOW(cudaMallocManaged(&managed, 0));
    SHOW(cudaMalloc((void**)nullptr, 4));
    SHOW(cudaMalloc(&device, ~size_t(0)));
    SHOW(cudaMallocManaged(&managed, 64, 0));
    SHOW(cudaHostAlloc(&pinned, 64, 0x100));
    MUST(cudaMalloc(&device, 1024));
    MUST(cudaHostAlloc(&pinned, 1024, cudaHostAllocPortable));
    MUST(cudaMallocManaged(&managed, 1024));
    VALUE((size_t)device % 256);
    describe("device", device + 3);
    describe("pinned", pinned + 3);
    describe("managed", managed + 3);
    describe("stack", local);
    describe("null", nullptr);
    SHOW(cudaHostGetFlags(&flags, pinned));
    VALUE(flags);
    SHOW(cudaHostGetFlags(&flags, local));
    SHOW(cudaHostGetDevicePointer(&alias, pinned + 1, 0));
    SHOW(cudaHostGetDevicePointer(&alias, pinned, 1));
    SHOW(cudaHostGetDevicePointer(&alias, local, 0));
    SHOW(cudaHostGetDevicePointer(&alias, managed, 0));

    int* heap = (int*)aligned_alloc(4096, 8192);
    SHOW(cudaHostRegister(heap, 0, 0));
    SHOW(cudaHostRegister(heap, 8192, cudaHostRegisterMapped));
    SHOW(cudaHostRegister(heap + 16, 64, 0));
    SHOW(cudaHostRegister(pinned, 64, 0));
    describe("registered", heap + 5);
    SHOW(cudaFreeHost(heap));
    SHOW(cudaHostUnregister(heap + 16));
    SHOW(cudaHostUnregister(heap));
    SHOW(cudaHostUnregister(heap));
    SHOW(cudaHostUnregister(pinned));
    free(heap);

    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(local));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(local));
    SHOW(cudaFreeHost(nullptr));
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaFree(managed));
}

static void copies() {
    static int host[4096], other[4096];
    for (int i = 0; i < 4096; i++) host[i] = i;
    int *a, *b, *pinned;
    MUST(cudaMalloc(&a, 1000));
    MUST(cudaMalloc(&b, 4096));
    MUST(cudaMallocHost(&pinned, 1000));
    SHOW(cudaMemcpy(a, host, 1000, cudaMemcpyDefault));
    SHOW(cudaMemcpy(a, host, 1001, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(other, a + 1, 1000, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(b, a, 2000, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(pinned, b, 2000, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(other, host, 16, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(other, host, 16, cudaMemcpyDefault));
    SHOW(cudaMemcpy(other, host, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(other, host, 16, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(other, host, 16, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(other, a, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, host, 16, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(a, host, 16, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(other, a, 16, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(b, a, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(b, a, 16, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(b, a, 16, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(pinned, host, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, nullptr, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpyPeer(b, 0, a, 0, 1000));
    SHOW(cudaMemcpyPeer(b, 0, a, 99, 1000));
    VALUE(digest(b, 250));
    SHOW(cudaMemset(a, 0x1ab, 1000));
    SHOW(cudaMemset(a, 0, 1001));
    SHOW(cudaMemset(other, 0, 16));
    SHOW(cudaMemset(pinned, 1, 16));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemset(nullptr, 0, 4));
    VALUE(digest(a, 250));

    MUST(cudaMemset(b, 0, 4096));
    SHOW(cudaMemcpy2D(b, 256, host, 40, 24, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(b, 256, host, 40, 24, 17, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(b, 4, host, 4, 24, 1, cudaMemcpyHostToDevice));
    SHOW(cudaMemset2D(b + 2, 256, 7, 8, 3));
    SHOW(cudaMemset2D(b, 4, 7, 8, 3));
    SHOW(cudaMemset2D(b, 256, 7, 8, 17));
    VALUE(digest(b, 1024));

    cudaPitchedPtr box;
    SHOW(cudaMalloc3D(&box, make_cudaExtent(40, 5, 4)));
    printf("pitch %zu xsize %zu ysize %zu\n", box.pitch, box.xsize, box.ysize);
    SHOW(cudaMemset3D(box, 0, make_cudaExtent(box.pitch, 5, 4)));
    SHOW(cudaMemset3D(box, 1, make_cudaExtent(8, 2, 3)));
    cudaMemcpy3DParms p = {};
    p.srcPtr = make_cudaPitchedPtr(host, 32, 32, 6);
    p.srcPos = make_cudaPos(4, 1, 1);
    p.dstPtr = box;
    p.dstPos = make_cudaPos(12, 2, 1);
    p.extent = make_cudaExtent(16, 3, 3);
    p.kind = cudaMemcpyHostToDevice;
    SHOW(cudaMemcpy3D(&p));
    VALUE(digest(box.ptr, box.pitch * 5));
    p.extent.depth = 4;
    SHOW(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(16, 4, 2);
    SHOW(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(36, 2, 2);
    SHOW(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(32, 2, 2);
    SHOW(cudaMemcpy3D(&p));
    SHOW(cudaMemcpy3D(nullptr));
}

static void symbols() {
    int three = 3, values[8], *address, *out;
    size_t size;
    MUST(cudaMalloc(&out, sizeof values));
    SHOW(cudaMemcpyToSymbol(factor, &three, sizeof three));
    SHOW(cudaMemcpyToSymbolAsync(table, &three, sizeof three, 28));
    SHOW(cudaMemcpyToSymbol(table, &three, sizeof three, 29));
    SHOW(cudaMemcpyToSymbol(table, &three, sizeof three, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyFromSymbol(values, table, 4, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpyToSymbol(hostOnly, &three, sizeof three));
    SHOW(cudaMemcpyToSymbol("factor", &three, sizeof three));
    SHOW(cudaGetSymbolSize(&size, hostOnly));
    scale<<<1, 8>>>(out);
    SHOW(cudaMemcpyToSymbol(table, out, sizeof values, 0, cudaMemcpyDeviceToDevice));
    SHOW(cudaGetSymbolAddress((void**)&address, table));
    describe("symbol", address + 1);
    VALUE(digest(address, 8));
    SHOW(cudaFree(address));
}

static void hints() {
    int *managed, *device, answer[2];
    const size_t bytes = 1 << 18;
    MUST(cudaMallocManaged(&managed, bytes));
    MUST(cudaMalloc(&device, 64));
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0};
    cudaMemLocation absent = {cudaMemLocationTypeDevice, 99};
    auto query = [&](cudaMemRangeAttribute which) {
        MUST(cudaMemRangeGetAttribute(answer, 4, which, managed, bytes));
        return answer[0];
    };
    auto show = [&] {
        for (int which = 1; which <= 5; which++) printf("%d ", query((cudaMemRangeAttribute)which));
        printf("\n");
    };
    show();
    SHOW(cudaMemAdvise(managed, bytes, cudaMemAdviseSetReadMostly, gpu));
    SHOW(cudaMemAdvise(managed, bytes, cudaMemAdviseSetPreferredLocation, cpu));
    SHOW(cudaMemAdvise(managed, bytes, cudaMemAdviseSetAccessedBy, gpu));
    SHOW(cudaMemPrefetchAsync(managed, bytes, gpu, 0));
    show();
    SHOW(cudaMemAdvise(managed, bytes / 2, cudaMemAdviseUnsetReadMostly, gpu));
    show();
    SHOW(cudaMemAdvise(device, 64, cudaMemAdviseSetReadMostly, gpu));
    SHOW(cudaMemAdvise(managed, bytes, (cudaMemoryAdvise)0, gpu));
    SHOW(cudaMemPrefetchAsync(device, 64, gpu, 0));
    SHOW(cudaMemPrefetchAsync(managed, bytes, absent, 0));
    SHOW(cudaMemPrefetchAsync(managed, 0, gpu, 0));
    SHOW(cudaMemRangeGetAttribute(answer, 8, cudaMemRangeAttributeReadMostly, managed, bytes));
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    SHOW(cudaStreamAttachMemAsync(stream, managed));
    SHOW(cudaStreamAttachMemAsync(0, managed));
    SHOW(cudaStreamAttachMemAsync(stream, device));
    SHOW(cudaDeviceSynchronize());
}

static void pools() {
    cudaMemPool_t standard, own, current;
    cudaStream_t stream;
    int *first, *second;
    unsigned long long value = 1 << 30;
    MUST(cudaStreamCreate(&stream));
    SHOW(cudaDeviceGetDefaultMemPool(&standard, 0));
    SHOW(cudaMemPoolSetAttribute(standard, cudaMemPoolAttrReleaseThreshold, &value));
    SHOW(cudaMallocAsync(&first, 4096, stream));
    SHOW(cudaMemsetAsync(first, 2, 4096, stream));
    describe("pooled", first);
    SHOW(cudaMemPoolGetAttribute(standard, cudaMemPoolAttrUsedMemCurrent, &value));
    VALUE(value);
    SHOW(cudaFreeAsync(first, stream));
    SHOW(cudaFreeAsync(nullptr, stream));
    MUST(cudaStreamSynchronize(stream));
    SHOW(cudaFreeAsync(first, stream));
    SHOW(cudaMemPoolGetAttribute(standard, cudaMemPoolAttrUsedMemCurrent, &value));
    VALUE(value);
    SHOW(cudaMemPoolGetAttribute(standard, cudaMemPoolAttrUsedMemHigh, &value));
    VALUE(value);
    SHOW(cudaMemPoolTrimTo(standard, 0));
    SHOW(cudaMemPoolGetAttribute(standard, cudaMemPoolAttrReservedMemCurrent, &value));
    VALUE(value);
    SHOW(cudaMemPoolSetAttribute(standard, cudaMemPoolAttrUsedMemCurrent, &value));
    SHOW(cudaMemPoolDestroy(standard));

    cudaMemPoolProps props = {};
    SHOW(cudaMemPoolCreate(&own, &props));
    props.allocType = cudaMemAllocationTypePinned;
    props.location.type = cudaMemLocationTypeDevice;
    SHOW(cudaMemPoolCreate(&own, &props));
    SHOW(cudaDeviceSetMemPool(0, own));
    SHOW(cudaMallocAsync(&second, 64, own, stream));
    SHOW(cudaFree(second));
    SHOW(cudaMemPoolDestroy(own));
    SHOW(cudaDeviceGetMemPool(&current, 0));
    VALUE(current == standard);
    MUST(cudaMalloc(&second, 64));
    SHOW(cudaFreeAsync(second, stream));
}

int main() {
    allocation();
    copies();
    symbols();
    hints();
    pools();
    return 0;
}
