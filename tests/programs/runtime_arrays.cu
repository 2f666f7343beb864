// Arrays, the copies to and from them, and which textures and surfaces can be made.
#include "runtime_report.h"

static int host[1024];

static void contents(cudaArray_t array, cudaExtent extent) {
    static int out[1024];
    cudaMemcpy3DParms p = {};
    p.srcArray = array;
    p.dstPtr = make_cudaPitchedPtr(out, extent.width * sizeof(int), extent.width, extent.height);
    p.extent = extent;
    p.kind = cudaMemcpyDeviceToHost;
    MUST(cudaMemcpy3D(&p));
    VALUE(digest(out, extent.width * extent.height * extent.depth));
}

static void arrays() {
    cudaChannelFormatDesc ints = cudaCreateChannelDesc<int>(), read;
    cudaChannelFormatDesc three = cudaCreateChannelDesc(32, 32, 32, 0, cudaChannelFormatKindFloat);
    cudaChannelFormatDesc mixed = cudaCreateChannelDesc(8, 16, 0, 0, cudaChannelFormatKindSigned);
    cudaChannelFormatDesc doubles = cudaCreateChannelDesc<double>();
    cudaArray_t plane, twin, line, box, bad;
    cudaExtent extent;
    unsigned flags;
    SHOW(cudaMallocArray(&bad, &three, 4, 4));
    SHOW(cudaMallocArray(&bad, &mixed, 4, 4));
    SHOW(cudaMallocArray(&bad, &doubles, 4, 4));
    SHOW(cudaMallocArray(&bad, &ints, 0, 4));
    SHOW(cudaMallocArray(&bad, &ints, 1 << 24, 4));
    SHOW(cudaMalloc3DArray(&bad, &ints, make_cudaExtent(4, 0, 4)));
    SHOW(cudaMalloc3DArray(&bad, &ints, make_cudaExtent(4, 4, 0), cudaArrayLayered));
    SHOW(cudaMalloc3DArray(&bad, &ints, make_cudaExtent(4, 4, 5), cudaArrayCubemap));
    SHOW(cudaMallocArray(&plane, &ints, 8, 6));
    SHOW(cudaMallocArray(&twin, &ints, 8, 6));
    SHOW(cudaMallocArray(&line, &ints, 20));
    SHOW(cudaMalloc3DArray(&box, &ints, make_cudaExtent(4, 3, 5)));
    SHOW(cudaArrayGetInfo(&read, &extent, &flags, line));
    printf("%d %d kind %d, %zu x %zu x %zu flags %u\n", read.x, read.y, read.f, extent.width, extent.height, extent.depth, flags);

    SHOW(cudaMemcpy2DToArray(plane, 0, 0, host, 32, 32, 6, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2DToArray(plane, 8, 2, host + 100, 40, 16, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2DToArray(plane, 20, 2, host, 40, 16, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2DToArray(plane, 0, 4, host, 40, 16, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2DToArray(plane, 0, 0, host, 8, 16, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2DToArray(plane, 0, 0, host, 40, 16, 3, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy2DToArray(nullptr, 0, 0, host, 40, 16, 3, cudaMemcpyHostToDevice));
    contents(plane, make_cudaExtent(8, 6, 1));
    SHOW(cudaMemcpy2DArrayToArray(twin, 0, 0, plane, 0, 0, 32, 6));
    SHOW(cudaMemcpyToArray(twin, 24, 1, host + 500, 100, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpyToArray(twin, 0, 5, host, 36, cudaMemcpyHostToDevice));
    contents(twin, make_cudaExtent(8, 6, 1));
    int out[20];
    SHOW(cudaMemcpyFromArray(out, twin, 12, 2, sizeof out, cudaMemcpyDeviceToHost));
    VALUE(digest(out, 20));
    SHOW(cudaMemcpyArrayToArray(line, 0, 0, twin, 4, 0, 80));
    SHOW(cudaMemcpy2DFromArray(out, 80, line, 0, 0, 80, 1, cudaMemcpyDeviceToHost));
    VALUE(digest(out, 20));

    cudaMemcpy3DParms p = {};
    p.srcPtr = make_cudaPitchedPtr(host, 24, 6, 4);
    p.dstArray = box;
    p.extent = make_cudaExtent(4, 3, 5);
    p.kind = cudaMemcpyHostToDevice;
    SHOW(cudaMemcpy3D(&p));
    p.dstPos = make_cudaPos(1, 1, 2);
    SHOW(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(2, 2, 2);
    SHOW(cudaMemcpy3D(&p));
    contents(box, make_cudaExtent(4, 3, 5));
    p.dstPtr = p.srcPtr;
    SHOW(cudaMemcpy3D(&p));
    SHOW(cudaFreeArray(box));
    SHOW(cudaFreeArray(nullptr));
}

static void objects() {
    cudaChannelFormatDesc ints = cudaCreateChannelDesc<int>();
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = {}, readResource;
    cudaTextureDesc sampling = {}, readSampling;
    char* memory;
    MUST(cudaMalloc(&memory, 4096));
    resource.resType = cudaResourceTypeArray;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    MUST(cudaMallocArray(&resource.res.array.array, &ints, 8, 8, cudaArraySurfaceLoadStore));
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    SHOW(cudaGetSurfaceObjectResourceDesc(&readResource, surface));
    VALUE(readResource.res.array.array == resource.res.array.array);
    SHOW(cudaDestroySurfaceObject(surface));
    sampling.filterMode = cudaFilterModeLinear;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sampling.filterMode = cudaFilterModePoint;
    sampling.readMode = cudaReadModeNormalizedFloat;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sampling.readMode = cudaReadModeElementType;
    sampling.addressMode[1] = cudaAddressModeBorder;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    SHOW(cudaGetTextureObjectTextureDesc(&readSampling, texture));
    VALUE(readSampling.addressMode[1]);
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(0));
    cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
    MUST(cudaMallocArray(&resource.res.array.array, &floats, 8, 8));
    sampling.readMode = cudaReadModeNormalizedFloat;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sampling.readMode = cudaReadModeElementType;
    SHOW(cudaCreateSurfaceObject(&surface, &resource));

    resource = {};
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, ints, 8, 8, 64};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    SHOW(cudaGetTextureObjectResourceDesc(&readResource, texture));
    VALUE(readResource.res.pitch2D.pitchInBytes);
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    resource.res.pitch2D.pitchInBytes = 36;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {nullptr, ints, 64};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    resource.res.linear = {memory, ints, 8192};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
}

int main() {
    for (int i = 0; i < 1024; i++) host[i] = i * i + 1;
    arrays();
    objects();
    return 0;
}
