// Textures of every geometry, format and mode, gathers, and surfaces.
// Coordinates are odd multiples of 1/4 texel in 3D and of 1/8 elsewhere, so that filter weights are exact.
#include <cstdio>
#include <cstring>
#include <vector>

constexpr int W = 8, H = 4, D = 4, N = 256;
enum Lookup { FETCH, LINE, LINE_LAYERED, PLANE, PLANE_LAYERED, PLANE_LOD, PLANE_GRAD, GATHER, VOLUME, CUBE, CUBE_LAYERED };

template <typename T>
__global__ void sample(cudaTextureObject_t tex, Lookup lookup, float3 scale, float4* out) {
    const int i = threadIdx.x, layer = i % 7;
    const float x = i * 13 % 97 * 0.25f - 8.125f, y = i * 5 % 53 * 0.25f - 4.125f, z = i * 3 % 23 * 0.5f - 3.25f;
    const float u = x * scale.x, v = y * scale.y;
    T t = {};
    switch (lookup) {
        case FETCH: tex1Dfetch(&t, tex, i % 48 - 4); break;
        case LINE: t = tex1D<T>(tex, u); break;
        case LINE_LAYERED: t = tex1DLayered<T>(tex, u, layer); break;
        case PLANE: t = tex2D<T>(tex, u, v); break;
        case PLANE_LAYERED: tex2DLayered(&t, tex, u, v, layer); break;
        case PLANE_LOD: t = tex2DLod<T>(tex, u, v, 0.0f); break;
        case PLANE_GRAD: t = tex2DGrad<T>(tex, u, v, make_float2(0, 0), make_float2(0, 0)); break;
        case GATHER: t = tex2Dgather<T>(tex, u, v, i % 4); break;
        case VOLUME: t = tex3D<T>(tex, (floorf(x * 2) / 2 + 0.25f) * scale.x, (floorf(y * 2) / 2 + 0.25f) * scale.y, z * scale.z); break;
        default: {
            const float major = i & 1 ? -4.0f : 4.0f, s = i * 11 % 15 * 0.5f - 3.75f, r = i * 7 % 13 * 0.5f - 3.25f;
            const float3 to = i / 2 % 3 == 0 ? make_float3(major, s, r) : i / 2 % 3 == 1 ? make_float3(s, major, r) : make_float3(s, r, major);
            t = lookup == CUBE ? texCubemap<T>(tex, to.x, to.y, to.z) : texCubemapLayered<T>(tex, to.x, to.y, to.z, i / 6 % 2);
        }
    }
    out[i] = make_float4(t.x, t.y, t.z, t.w);
}

template <typename T>
std::vector<T> numbers(size_t count) {
    std::vector<T> values(count);
    unsigned seed = 7;
    for (T& value : values) seed = seed * 1664525u + 1013904223u, value = T(int(seed) >> (sizeof(T) == 1 ? 24 : 16));
    return values;
}

template <typename Channel>
cudaArray_t makeArray(cudaChannelFormatDesc format, cudaExtent size, unsigned flags, std::vector<Channel> channels = {}) {
    const size_t row = size.width * (format.x + format.y + format.z + format.w) / 8;
    const size_t height = size.height ? size.height : 1, depth = size.depth ? size.depth : 1;
    if (channels.empty()) channels = numbers<Channel>(row * height * depth / sizeof(Channel));
    cudaMemcpy3DParms copy = {};
    cudaMalloc3DArray(&copy.dstArray, &format, size, flags);
    copy.srcPtr = make_cudaPitchedPtr(channels.data(), row, size.width, height);
    copy.extent = make_cudaExtent(size.width, height, depth);
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
    return copy.dstArray;
}

cudaResourceDesc over(cudaArray_t array) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    return resource;
}

cudaTextureDesc modes(cudaTextureAddressMode address, bool linear = false, bool normalized = false, bool fractions = false) {
    cudaTextureDesc desc = {};
    desc.addressMode[0] = desc.addressMode[1] = desc.addressMode[2] = address;
    desc.filterMode = linear ? cudaFilterModeLinear : cudaFilterModePoint;
    desc.normalizedCoords = normalized;
    desc.readMode = fractions ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
    return desc;
}

template <typename T = float4>
void report(const char* name, Lookup lookup, cudaResourceDesc resource, cudaTextureDesc desc, int channels = 4) {
    cudaTextureObject_t tex = 0;
    float4* out;
    float host[N][4];
    cudaCreateTextureObject(&tex, &resource, &desc, nullptr);
    cudaMalloc(&out, sizeof host);
    sample<T><<<1, N>>>(tex, lookup, desc.normalizedCoords ? make_float3(1.0f / W, 1.0f / H, 1.0f / D) : make_float3(1, 1, 1), out);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    printf("%s", name);
    for (int channel = 0; channel < channels; channel++) {
        double sum = 0;
        for (int i = 0; i < N; i++) sum += (host[i][channel] < 0 ? -2.0 : 1.0) * host[i][channel] * (1 + i % 11);
        printf(" %.6e", sum);
    }
    printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
    cudaDestroyTextureObject(tex);
    cudaFree(out);
}

void geometries() {
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
    const auto array = [&](size_t height, size_t depth, unsigned flags, size_t width = W) {
        return over(makeArray<float>(format, make_cudaExtent(width, height, depth), flags));
    };
    const struct { const char* name; Lookup lookup; cudaResourceDesc resource; } textures[] = {
        {"1d", LINE, array(0, 0, 0)},
        {"1d_layered", LINE_LAYERED, array(0, D, cudaArrayLayered)},
        {"2d", PLANE, array(H, 0, 0)},
        {"2d_layered", PLANE_LAYERED, array(H, D, cudaArrayLayered)},
        {"3d", VOLUME, array(H, D, 0)},
        {"gather", GATHER, array(H, 0, cudaArrayTextureGather)}};
    for (const auto& texture : textures) {
        for (int mode = 0; mode < 8; mode++) {
            cudaTextureDesc desc = modes(cudaTextureAddressMode(mode / 2), mode % 2, mode != 2 && mode != 7);
            for (int i = 0; i < 4; i++) desc.borderColor[i] = 1000.0f * i - 512;
            printf("mode %d ", mode);
            report(texture.name, texture.lookup, texture.resource, desc);
        }
    }
    report("wrap_in_texels", PLANE, textures[2].resource, modes(cudaAddressModeWrap, true));
    report("lod", PLANE_LOD, textures[2].resource, modes(cudaAddressModeClamp, true, true));
    report("grad", PLANE_GRAD, textures[2].resource, modes(cudaAddressModeClamp, true, true));
    report("cube", CUBE, array(H, 6, cudaArrayCubemap, H), modes(cudaAddressModeClamp, true, true));
    report("cube_layered", CUBE_LAYERED, array(H, 12, cudaArrayCubemap | cudaArrayLayered, H), modes(cudaAddressModeWrap, false, true));
}

void formats() {
    const cudaExtent size = make_cudaExtent(W, H, 0);
    const cudaTextureDesc raw = modes(cudaAddressModeBorder), fractions = modes(cudaAddressModeClamp, false, false, true);
    const auto s8 = over(makeArray<signed char>(cudaCreateChannelDesc<char4>(), size, 0));
    const auto u8 = over(makeArray<unsigned char>(cudaCreateChannelDesc<uchar4>(), size, 0));
    const auto s16 = over(makeArray<short>(cudaCreateChannelDesc<short2>(), size, 0));
    const auto u16 = over(makeArray<unsigned short>(cudaCreateChannelDesc<unsigned short>(), size, 0));
    report<char4>("s8", PLANE, s8, raw);
    report<uchar4>("u8", PLANE, u8, raw);
    report<int4>("s16", PLANE, s16, raw, 2);
    report<ushort4>("u16", PLANE, u16, raw, 1);
    report<int4>("s32", PLANE, over(makeArray<int>(cudaCreateChannelDesc<int4>(), size, 0)), raw);
    report("s8_fractions", PLANE, s8, fractions);
    report("u8_fractions", PLANE, u8, fractions);
    report("s16_fractions", PLANE, s16, fractions, 2);
    report("u16_fractions", PLANE, u16, fractions, 1);
    report("u8_filtered", PLANE, u8, modes(cudaAddressModeClamp, true, false, true));
    std::vector<unsigned short> halves = numbers<unsigned short>(W * H * 4);
    for (unsigned short& bits : halves) bits = (bits & 0x8fff) | 0x3000;
    report("half", PLANE, over(makeArray(cudaCreateChannelDescHalf4(), size, 0, halves)), raw);
}

void buffers() {
    const std::vector<float> host = numbers<float>(W * H * 8);
    cudaResourceDesc linear = {}, pitched = {};
    linear.resType = cudaResourceTypeLinear;
    linear.res.linear.desc = cudaCreateChannelDesc<float4>();
    linear.res.linear.sizeInBytes = 40 * sizeof(float4);
    cudaMalloc(&linear.res.linear.devPtr, host.size() * sizeof(float));
    cudaMemcpy(linear.res.linear.devPtr, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
    report("fetch_past_the_ends", FETCH, linear, modes(cudaAddressModeClamp));
    pitched.resType = cudaResourceTypePitch2D;
    pitched.res.pitch2D = {linear.res.linear.devPtr, cudaCreateChannelDesc<float4>(), 7, 3, 2 * W * sizeof(float4)};
    report("pitched", PLANE, pitched, modes(cudaAddressModeClamp, true));
}

template <typename T>
__global__ void writeSurfaces(cudaSurfaceObject_t plane, cudaSurfaceObject_t volume, cudaSurfaceObject_t layers) {
    const int x = (int(threadIdx.x) - 2) * sizeof(T), y = int(threadIdx.y) - 1;
    unsigned words[4];
    T value;
    for (int z = -1; z <= D; z++) {
        for (int i = 0; i < 4; i++) words[i] = (x * 31 + y * 1000 + z * 77 + i) * 0x01020305u;
        memcpy(&value, words, sizeof value);
        if (z == 0) surf2Dwrite(value, plane, x, y, cudaBoundaryModeZero);
        surf3Dwrite(value, volume, x, y, z, cudaBoundaryModeZero);
        if (z >= 0 && z < D) surf2DLayeredwrite(value, layers, x, y, z, cudaBoundaryModeZero);
    }
}

template <typename T>
__global__ void readSurfaces(cudaSurfaceObject_t plane, cudaSurfaceObject_t volume, cudaSurfaceObject_t layers, unsigned* sums) {
    const int x = (int(threadIdx.x) - 2) * sizeof(T), y = int(threadIdx.y) - 1, i = threadIdx.y * blockDim.x + threadIdx.x;
    T values[4] = {surf2Dread<T>(plane, x, y, cudaBoundaryModeClamp), surf2Dread<T>(plane, x, y, cudaBoundaryModeZero),
                   surf3Dread<T>(volume, x, y, i % 7 - 1, cudaBoundaryModeClamp)};
    surf2DLayeredread(&values[3], layers, i % W * sizeof(T), i % H, i % D);
    for (int which = 0; which < 4; which++) {
        unsigned words[4] = {};
        memcpy(words, &values[which], sizeof(T));
        atomicAdd(&sums[which], (words[0] + 3 * words[1] + 5 * words[2] + 7 * words[3]) * (i + 1));
    }
}

template <typename T>
void surfaces(const char* name) {
    cudaSurfaceObject_t objects[3];
    for (int i = 0; i < 3; i++) {
        const unsigned flags = cudaArraySurfaceLoadStore | (i == 2 ? cudaArrayLayered : 0);
        const auto resource = over(makeArray<unsigned char>(cudaCreateChannelDesc<T>(), make_cudaExtent(W, H, i ? D : 0), flags));
        cudaCreateSurfaceObject(&objects[i], &resource);
    }
    unsigned *sums, host[4];
    cudaMalloc(&sums, sizeof host);
    cudaMemset(sums, 0, sizeof host);
    writeSurfaces<T><<<1, dim3(W + 4, H + 2)>>>(objects[0], objects[1], objects[2]);
    readSurfaces<T><<<1, dim3(W + 4, H + 2)>>>(objects[0], objects[1], objects[2], sums);
    cudaMemcpy(host, sums, sizeof host, cudaMemcpyDeviceToHost);
    printf("surface %s %u %u %u %u %s\n", name, host[0], host[1], host[2], host[3], cudaGetErrorName(cudaGetLastError()));
}

int main() {
    geometries();
    formats();
    buffers();
    surfaces<unsigned char>("uchar");
    surfaces<short>("short");
    surfaces<uchar4>("uchar4");
    surfaces<int2>("int2");
    surfaces<uint4>("uint4");
    return 0;
}
