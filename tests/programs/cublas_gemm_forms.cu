// cuBLAS's gemm in each type, on lists of pointers, on parts of one matrix, and with nothing to sum.
#include <cuda_bf16.h>
#include <cmath>

#include "cublas_arrays.h"

cublasHandle_t handle;
const int m = 20, n = 12, k = 24, ld = 32, size = ld * ld;
const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
const cublasGemmAlgo_t algorithm = CUBLAS_GEMM_DEFAULT;

// `call` multiplies `count` matrices, with A transposed.
template <typename In, typename Out, typename Scalar, typename Call>
void typed(const char* name, int count, Call call) {
    Array<In> a(count * size, 1, 1), b(count * size, 2, 1);
    Array<Out> c(count * size, 3, 1);
    const Scalar alpha = Scalar(1), beta = Scalar(1);
    for (int i = 0; i < count; i++) multiply(true, false, m, n, k, 1, &a[i * size], ld, &b[i * size], ld, 1, &c[i * size], ld);
    c.check(name, call(&alpha, a.device, b.device, &beta, c.device));
}

#define WITH(call) [](auto alpha, auto a, auto b, auto beta, auto c) { return call; }
#define PLAIN(name) WITH(name(handle, T, N, m, n, k, alpha, a, ld, b, ld, beta, c, ld))
#define STRIDED(name) WITH(name(handle, T, N, m, n, k, alpha, a, ld, size, b, ld, size, beta, c, ld, size, 3))
#define EX(name, in, out, ...) WITH(name(handle, T, N, m, n, k, alpha, a, in, ld, b, in, ld, beta, c, out, ld, ##__VA_ARGS__))

void types() {
    using bf16 = __nv_bfloat16;
    typed<double, double, double>("Dgemm", 1, PLAIN(cublasDgemm));
    typed<__half, __half, __half>("Hgemm", 1, PLAIN(cublasHgemm));
    typed<double, double, double>("DgemmStridedBatched", 3, STRIDED(cublasDgemmStridedBatched));
    typed<__half, __half, __half>("HgemmStridedBatched", 3, STRIDED(cublasHgemmStridedBatched));
    typed<__half, float, float>("SgemmEx f16", 1, EX(cublasSgemmEx, CUDA_R_16F, CUDA_R_32F));
    typed<bf16, bf16, float>("GemmEx bf16", 1, EX(cublasGemmEx, CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F, algorithm));
    typed<float, float, float>("GemmEx tf32", 1, EX(cublasGemmEx, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, algorithm));
    typed<double, double, double>("GemmEx f64", 1, EX(cublasGemmEx, CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, algorithm));
    typed<int8_t, int, int>("GemmEx int8", 1, EX(cublasGemmEx, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, algorithm));
    typed<int8_t, float, float>("GemmEx int8 to f32", 1, EX(cublasGemmEx, CUDA_R_8I, CUDA_R_32F, CUBLAS_COMPUTE_32F, algorithm));
    typed<__half, __half, __half>("older GemmEx", 1, EX(cublasGemmEx, CUDA_R_16F, CUDA_R_16F, CUDA_R_16F, algorithm));
    typed<float, float, float>("GemmEx pedantic", 1, EX(cublasGemmEx, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC, algorithm));
    typed<__half, float, float>("GemmStridedBatchedEx", 3,
                                WITH(cublasGemmStridedBatchedEx(handle, T, N, m, n, k, alpha, a, CUDA_R_16F, ld, size, b, CUDA_R_16F, ld,
                                                                size, beta, c, CUDA_R_32F, ld, size, 3, CUBLAS_COMPUTE_32F, algorithm)));
}

__global__ void reverse(float** list, int count) {
    for (int i = 0; i < count / 2; i++) {
        float* held = list[i];
        list[i] = list[count - 1 - i], list[count - 1 - i] = held;
    }
}

// The matrices are evenly spaced for a while, then out of order, then in another allocation.
void lists() {
    const int count = 6, order[count] = {0, 1, 2, 4, 3, 0};
    Array<float> a(5 * size, 4), b(size, 5), c(5 * size, 6), other(size, 7);
    float *host[3][count], **list;
    cudaMalloc(&list, sizeof host);
    const float alpha = 0.5f, beta = -1;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < count; i++) {
            Array<float>& out = i == count - 1 ? other : c;
            // A kernel puts the list of A in order.
            host[0][count - 1 - i] = a.device + i % 5 * size, host[1][i] = b.device, host[2][i] = out.device + order[i] * size;
            multiply(false, true, m, n, k, alpha, &a[i % 5 * size], ld, &b[0], ld, beta, &out[order[i] * size], ld);
        }
        cudaMemcpy(list, host, sizeof host, cudaMemcpyHostToDevice);
        reverse<<<1, 1>>>(list, count);
        float **as = list, **bs = list + count, **cs = list + 2 * count;
        if (round == 0)
            c.check("SgemmBatched", cublasSgemmBatched(handle, N, T, m, n, k, &alpha, as, ld, bs, ld, &beta, cs, ld, count));
        else
            c.check("GemmBatchedEx", cublasGemmBatchedEx(handle, N, T, m, n, k, &alpha, (void**)as, CUDA_R_32F, ld, (void**)bs, CUDA_R_32F,
                                                         ld, &beta, (void**)cs, CUDA_R_32F, ld, count, CUBLAS_COMPUTE_32F, algorithm));
        other.check("its last matrix", CUBLAS_STATUS_SUCCESS);
    }
    cudaFree(list);
}

void edges() {
    Array<float> a(size, 8), b(size, 9), c(size, 10), scalars(2, 0);
    const float one = 1, two = 2, zero = 0;
    // The update of an LU factorisation: all three are parts of one matrix.
    multiply(false, false, 24, 24, 8, 2, &c[8], ld, &c[8 * ld], ld, 1, &c[8 * ld + 8], ld);
    c.check("parts of one matrix",
            cublasSgemm(handle, N, N, 24, 24, 8, &two, c.device + 8, ld, c.device + 8 * ld, ld, &one, c.device + 8 * ld + 8, ld));

    // The heads of an attention layer are columns of the same rows.
    for (int head = 0; head < 4; head++) multiply(false, false, 8, n, k, 1, &a[8 * head], ld, &b[0], ld, 0, &c[8 * head], ld);
    c.check("interleaved batch",
            cublasSgemmStridedBatched(handle, N, N, 8, n, k, &one, a.device, ld, 8, b.device, ld, 0, &zero, c.device, ld, 8, 4));

    scalars.expected = {-1.5, 0.5};
    scalars.upload();
    multiply(false, false, m, n, k, -1.5, &a[0], ld, &b[0], ld, 0.5, &c[0], ld);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    c.check("scalars on the device",
            cublasSgemm(handle, N, N, m, n, k, scalars.device, a.device, ld, b.device, ld, scalars.device + 1, c.device, ld));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);

    multiply(false, false, m, n, 0, 0, nullptr, ld, nullptr, ld, 2, &c[0], ld);
    c.check("k is zero", cublasSgemm(handle, N, N, m, n, 0, &one, a.device, ld, b.device, ld, &two, c.device, ld));
    a[0] = NAN;
    a.upload();
    multiply(false, false, m, n, 0, 0, nullptr, ld, nullptr, ld, 2, &c[0], ld);
    c.check("alpha is zero", cublasSgemm(handle, N, N, m, n, k, &zero, a.device, ld, b.device, ld, &two, c.device, ld));
    c.check("m is zero", cublasSgemm(handle, N, N, 0, n, k, &one, a.device, ld, b.device, ld, &two, c.device, ld));
}

int main() {
    cublasCreate(&handle);
    types();
    lists();
    edges();
    cublasDestroy(handle);
}
