// Arrays of small multiples of 1/2, whose sums and products are exact in any order, with a reference on the host.
#pragma once

#include <cublas_v2.h>
#include <cstdio>
#include <vector>

#define REPORT(call) printf("%d: %s\n", int(call), #call)

template <typename T>
struct Array {
    // What the device should hold. Tests change it as the call should change the device's.
    std::vector<double> expected;
    T* device = nullptr;

    Array(int count, unsigned seed, double unit = 0.5) : expected(count) {
        for (double& value : expected) {
            seed = seed * 1664525u + 1013904223u;
            value = (int(seed >> 29) - 3) * unit;
        }
        cudaMalloc(&device, count * sizeof(T));
        upload();
    }
    Array(const Array&) = delete;
    ~Array() { cudaFree(device); }

    double& operator[](long long index) { return expected[index]; }

    // An element of a BLAS vector, which starts at its far end if the increment is negative.
    double& at(int index, int n, int increment) { return expected[(increment < 0 ? index - n + 1 : index) * increment]; }

    void upload() {
        std::vector<T> host;
        for (double value : expected) host.push_back(T(value));
        cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
        cudaDeviceSynchronize();
    }

    void check(const char* name, cublasStatus_t status) {
        std::vector<T> host(expected.size());
        cudaDeviceSynchronize();
        cudaMemcpy(host.data(), device, host.size() * sizeof(T), cudaMemcpyDeviceToHost);
        int wrong = 0;
        double sum = 0;
        for (size_t i = 0; i < host.size(); i++) {
            wrong += double(host[i]) != double(T(expected[i]));
            sum += double(host[i]) * 16 * (i % 61 + 1);
        }
        printf("%s: status %d, wrong %d, checksum %.0f\n", name, int(status), wrong, sum);
    }
};

// Of column-major matrices.
inline void multiply(bool turn_a, bool turn_b, int m, int n, int k, double alpha, const double* a, int lda, const double* b,
                     int ldb, double beta, double* c, int ldc) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            double sum = 0;
            for (int p = 0; p < k; p++) sum += a[turn_a ? i * lda + p : p * lda + i] * b[turn_b ? p * ldb + j : j * ldb + p];
            c[j * ldc + i] = alpha * sum + (beta == 0 ? 0 : beta * c[j * ldc + i]);
        }
}
