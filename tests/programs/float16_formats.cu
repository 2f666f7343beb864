// half and bfloat16 on host and device: conversions in every rounding, arithmetic and comparisons.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdio>
#include <cstring>

constexpr int kInputs = 4096, kRows = 11;
const char* const kNames[kRows] = {"from_float", "from_double", "from_integer", "to_integer", "arithmetic",
                                   "min_max", "comparison", "pairs", "fused", "directed_from_integer",
                                   "directed_to_integer"};

__host__ __device__ unsigned scramble(unsigned x) {
    x *= 2654435761u;
    return (x ^ x >> 15) * 2246822519u;
}

struct Hash {
    unsigned value = 0;
    template <class T>
    __host__ __device__ Hash& operator<<(T item) {
        unsigned long long bits = 0;
        memcpy(&bits, &item, sizeof item);
        value = scramble(value + unsigned(bits)) + unsigned(bits >> 32);
        return *this;
    }
};

#define MODES(name, x) name##_rn(x) << name##_rz(x) << name##_rd(x) << name##_ru(x)
#define BOTH(name) __h##name(a, b) << __h##name##u(a, b) << __h##name##2(p, q) << __h##name##u2_mask(p, q) << __hb##name##2(p, q)
#ifdef __CUDA_ARCH__
#define DEVICE_ONLY(name)                                                                                       \
    row[8] << __hfma(a, b, c) << __hfma_sat(a, b, c) << __hfma_relu(a, b, c) << __hfma2(p, q, p) << __hcmadd(p, q, p); \
    row[5] << __hmin(a, b) << __hmax(a, b) << __hmin_nan(a, b) << __hmax_nan(a, b);                             \
    row[9] << MODES(__int2##name, int(wide)) << MODES(__uint2##name, unsigned(wide)) << MODES(__ll2##name, wide)  \
           << MODES(__ull2##name, wide) << MODES(__short2##name, short(wide));                                  \
    row[10] << MODES(__##name##2int, a) << MODES(__##name##2ushort, a) << MODES(__##name##2ll, a);              \
    if (!__hisnan(a)) row[8] << hceil(a) << hfloor(a) << htrunc(a) << hrint(a)
#else
#define DEVICE_ONLY(name)
#endif

#define DEFINE(Format, T, name)                                                                                    \
    struct Format {                                                                                                \
        static __host__ __device__ T pick(unsigned seed) {                                                         \
            const float edges[8] = {0.0f, -0.0f, 1.0f, 0.5f, INFINITY, -INFINITY, NAN, -2.5f};                     \
            const unsigned random = scramble(seed);                                                                \
            return random >> 29 ? __ushort_as_##name(random >> 8) : __float2##name(edges[random >> 8 & 7]);        \
        }                                                                                                          \
        static __host__ __device__ void hash(unsigned i, Hash* row) {                                              \
            const T a = pick(i), b = pick(i + kInputs), c = pick(i + 2 * kInputs);                                 \
            const T##2 p = make_##name##2(a, b), q = make_##name##2(c, b);                                         \
            /* Every fourth float is a tie or exact. */                                                            \
            const unsigned bits = scramble(i) & (i % 4 ? ~0u : i % 8 ? 0xfffff000 : 0xffff8000);                   \
            float x;                                                                                               \
            memcpy(&x, &bits, sizeof x);                                                                           \
            const long long wide = (long long)((unsigned long long)bits << 32 | i % 3) >> i % 59;                  \
            row[0] << MODES(__float2##name, x);                                                                    \
            if (x == x) row[1] << __double2##name(x * (1 + 1e-12 * (int(i % 3) - 1)));                             \
            row[2] << T(int(wide)) << T(unsigned(wide)) << T(wide) << T((unsigned long long)wide) << T(short(wide)); \
            row[3] << __##name##2int_rz(a) << __##name##2uint_rz(a) << __##name##2ll_rz(a) << __##name##2ull_rz(a) \
                   << __##name##2short_rz(a) << __##name##2ushort_rz(a) << __##name##2char_rz(a) << bool(a);       \
            row[4] << a + b << a - b << a * b << __hadd_sat(a, b) << __hmul_rn(a, c);                              \
            if (!__hisnan(a)) row[4] << -a << __habs(a);                                                           \
            row[6] << BOTH(eq) << BOTH(ne) << BOTH(lt) << BOTH(le) << BOTH(gt) << BOTH(ge) << (a != b) << __hisinf(a); \
            row[7] << p + q << p - q << p * q << __hmax2(p, q) << __hsub2_sat(p, q) << __lowhigh2highlow(p);       \
            DEVICE_ONLY(name);                                                                                     \
        }                                                                                                          \
    };
DEFINE(Half, __half, half)
DEFINE(Brain, __nv_bfloat16, bfloat16)

template <class Format>
__global__ void hashOnDevice(unsigned* sums) {
    Hash row[kRows];
    Format::hash(blockIdx.x * blockDim.x + threadIdx.x, row);
    for (int r = 0; r < kRows; ++r) atomicAdd(&sums[r], row[r].value);
}

template <class Format>
void report(const char* format) {
    unsigned *sums, device[kRows], host[kRows] = {};
    cudaMalloc(&sums, sizeof device);
    cudaMemset(sums, 0, sizeof device);
    hashOnDevice<Format><<<kInputs / 128, 128>>>(sums);
    cudaMemcpy(device, sums, sizeof device, cudaMemcpyDeviceToHost);
    for (int i = 0; i < kInputs; ++i) {
        Hash row[kRows];
        Format::hash(i, row);
        for (int r = 0; r < kRows; ++r) host[r] += row[r].value;
    }
    for (int r = 0; r < kRows; ++r) printf("%s %s device %08x host %08x\n", format, kNames[r], device[r], host[r]);
}

// Small whole numbers add exactly in any order.
__global__ void share(__half2* halves, __nv_bfloat16* brain, __nv_bfloat162* brains) {
    const int lane = threadIdx.x;
    atomicAdd(halves, __shfl_down_sync(0xffffffff, __floats2half2_rn(lane, 1), 3));
    atomicAdd(brain + lane % 2, __shfl_xor_sync(0xffffffff, __nv_bfloat16(lane % 4), 1));
    atomicAdd(brains, __floats2bfloat162_rn(2, -1));
}

__global__ void printMath(float x) {
    const __half h = x;
    printf("math %.2f %.2f %.2f %.2f %.2f %.2f\n", float(hexp(h)), float(hlog(h)), float(hsqrt(h)), float(hsin(h)),
           float(hrcp(h)), float(h / __half(3)));
}

int main() {
    report<Half>("half");
    report<Brain>("bfloat16");
    struct Totals { __half2 halves; __nv_bfloat16 brain[2]; __nv_bfloat162 brains; } *device, host;
    cudaMalloc(&device, sizeof host);
    cudaMemset(device, 0, sizeof host);
    share<<<1, 32>>>(&device->halves, device->brain, &device->brains);
    cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost);
    printf("atomics %d %d %d %d %d %d\n", int(host.halves.x), int(host.halves.y), int(host.brain[0]), int(host.brain[1]),
           int(host.brains.x), int(host.brains.y));
    printMath<<<1, 1>>>(1.5f);
    return cudaDeviceSynchronize();
}
