// Every shape, element type and layout of nvcuda::wmma. The inputs are small integers, so every sum is exact.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#include <climits>
#include <cstdio>
#include <type_traits>
#include <vector>

using namespace nvcuda;
using wmma::col_major;
using wmma::row_major;
namespace narrow = wmma::experimental::precision;

constexpr int STRIDE = 48, COUNT = 32 * STRIDE;

template <typename T>
T* upload(const std::vector<T>& host) {
    T* device;
    cudaMalloc(&device, host.size() * sizeof(T));
    cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
    return device;
}

// Integers from `low` on, below `low + 2^bits`.
template <typename T>
T* randomMatrix(unsigned seed, int bits, double low) {
    std::vector<T> host(COUNT);
    for (T& value : host) {
        seed = seed * 1664525u + 1013904223u;
        value = T(low + (seed >> (32 - bits)));
    }
    return upload(host);
}

template <typename T>
void report(const char* name, const T* device) {
    std::vector<T> host(COUNT);
    cudaMemcpy(host.data(), device, COUNT * sizeof(T), cudaMemcpyDeviceToHost);
    long long sum = 0;
    for (int i = 0; i < COUNT; i++) {
        if constexpr (std::is_same_v<T, half>) sum += (long long)float(host[i]) * (i + 1);
        else sum += (long long)host[i] * (i + 1);
    }
    printf("%s %lld\n", name, sum);
}

template <int M, int N, int K, typename T, typename LayoutA, typename LayoutB, typename Stored, typename C, typename D>
__global__ void multiply(const Stored* a, const Stored* b, int stride, const C* c, D* d, bool saturate) {
    constexpr wmma::layout_t layout = std::is_same_v<LayoutA, row_major> ? wmma::mem_row_major : wmma::mem_col_major;
    wmma::fragment<wmma::matrix_a, M, N, K, T, LayoutA> fa;
    wmma::fragment<wmma::matrix_b, M, N, K, T, LayoutB> fb;
    wmma::fragment<wmma::accumulator, M, N, K, C> fc;
    wmma::fragment<wmma::accumulator, M, N, K, D> fd;
    wmma::load_matrix_sync(fa, a, stride);
    wmma::load_matrix_sync(fb, b, stride);
    wmma::load_matrix_sync(fc, c, STRIDE, layout);
    if constexpr (std::is_same_v<T, narrow::b1>) {
        wmma::bmma_sync(fd, fa, fb, fc, saturate ? wmma::experimental::bmmaBitOpAND : wmma::experimental::bmmaBitOpXOR);
    } else if constexpr (std::is_same_v<D, int>) {
        wmma::mma_sync(fd, fa, fb, fc, saturate);
    } else {
        wmma::mma_sync(fd, fa, fb, fc);
    }
    wmma::store_matrix_sync(d, fd, STRIDE, layout);
}

template <int M, int N, int K, typename T, typename LayoutA, typename LayoutB, typename Stored, typename C, typename D = C>
void check(const char* name, int bits = 3, double low = -3, double lowC = -9, bool saturate = false) {
    constexpr bool packed = std::is_same_v<Stored, unsigned>;
    Stored *a = randomMatrix<Stored>(1, bits, low), *b = randomMatrix<Stored>(2, bits, low);
    C* c = randomMatrix<C>(3, 5, lowC);
    D* d = randomMatrix<D>(4, 1, 0);
    multiply<M, N, K, T, LayoutA, LayoutB><<<1, 32>>>(a, b, packed ? 256 : STRIDE, c, d, saturate);
    printf("m%dn%dk%d ", M, N, K);
    report(name, d);
}

template <int M, int N, typename LayoutA, typename LayoutB>
void checkShape() {
    check<M, N, 16, half, LayoutA, LayoutB, half, float>("half");
    check<M, N, 16, __nv_bfloat16, LayoutB, LayoutA, __nv_bfloat16, float>("bfloat16");
    check<M, N, 16, signed char, LayoutA, LayoutB, signed char, int>("s8", 8, -128);
}

// Fills, elementwise access, and the 16x16x16 layout that many programs rely on though it is unspecified.
__global__ void elements(int* out) {
    __shared__ __align__(32) half numbers[256];
    __shared__ __align__(32) float sums[256];
    __shared__ __align__(32) int integers[64];
    for (int i = threadIdx.x; i < 256; i += 32) numbers[i] = __int2half_rn(i), sums[i] = i;
    __syncwarp();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    wmma::load_matrix_sync(a, numbers, 16);
    wmma::load_matrix_sync(b, numbers, 16);
    wmma::load_matrix_sync(c, sums, 16, wmma::mem_row_major);
    for (int i = 0; i < 8 && threadIdx.x == 13; i++) {
        out[i] = __half2int_rn(a.x[i]), out[8 + i] = __half2int_rn(b.x[i]), out[16 + i] = int(c.x[i]);
    }

    wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, row_major> x;
    wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, row_major> y;
    wmma::fragment<wmma::accumulator, 16, 16, 8, float> z;
    wmma::fill_fragment(x, 4099.0f);
    wmma::fill_fragment(y, 1.0f);
    wmma::fill_fragment(z, 0.0f);
    wmma::mma_sync(z, x, y, z);
    out[24] = int(z.x[0]);
    for (int i = 0; i < x.num_elements; i++) x.x[i] = wmma::__float_to_tf32(x.x[i]);
    wmma::mma_sync(z, x, y, z);
    out[25] = int(z.x[0]);

    wmma::fragment<wmma::matrix_a, 8, 8, 32, narrow::s4, row_major> p;
    wmma::fragment<wmma::matrix_b, 8, 8, 32, narrow::s4, col_major> q;
    wmma::fragment<wmma::accumulator, 8, 8, 32, int> r;
    wmma::fill_fragment(p, -3);
    wmma::fill_fragment(q, 5);
    wmma::fill_fragment(r, 1);
    wmma::mma_sync(r, p, q, r);
    wmma::store_matrix_sync(integers, r, 8, wmma::mem_row_major);
    __syncwarp();
    out[26] = integers[63];
    out[27] = a.num_elements, out[28] = x.num_elements, out[29] = p.num_elements, out[30] = p.num_storage_elements;
    out[31] = r.num_elements;
}

int main() {
    checkShape<16, 16, row_major, col_major>();
    checkShape<32, 8, col_major, row_major>();
    checkShape<8, 32, row_major, row_major>();
    check<16, 16, 16, half, col_major, col_major, half, half>("half sums");
    check<8, 32, 16, half, row_major, col_major, half, half, float>("half to float");
    check<32, 8, 16, half, row_major, row_major, half, float, half>("float to half");
    check<16, 16, 16, unsigned char, col_major, col_major, unsigned char, int>("u8", 8, 0);
    check<16, 16, 16, unsigned char, col_major, col_major, unsigned char, int>("u8 wrapping", 8, 0, INT_MAX - 250000);
    check<16, 16, 16, unsigned char, col_major, col_major, unsigned char, int>("u8 saturating", 8, 0, INT_MAX - 250000, true);
    check<16, 16, 8, wmma::precision::tf32, row_major, col_major, float, float>("tf32");
    check<16, 16, 8, wmma::precision::tf32, col_major, row_major, float, float>("tf32 transposed");
    check<8, 8, 4, double, row_major, col_major, double, double>("double", 16, -30000);
    check<8, 8, 4, double, col_major, row_major, double, double>("double transposed", 16, -30000);
    check<8, 8, 32, narrow::s4, row_major, col_major, unsigned, int>("s4", 32, 0);
    check<8, 8, 32, narrow::u4, row_major, col_major, unsigned, int>("u4", 32, 0);
    check<8, 8, 128, narrow::b1, row_major, col_major, unsigned, int>("xor", 32, 0);
    check<8, 8, 128, narrow::b1, row_major, col_major, unsigned, int>("and", 32, 0, -9, true);

    std::vector<int> host(32);
    int* out = upload(host);
    elements<<<1, 32>>>(out);
    cudaMemcpy(host.data(), out, 32 * sizeof(int), cudaMemcpyDeviceToHost);
    for (int i = 0; i < 32; i++) printf("%d%c", host[i], i % 8 == 7 ? '\n' : ' ');
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
    return 0;
}
