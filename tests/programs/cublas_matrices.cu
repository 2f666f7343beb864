// cuBLAS's gemv, ger, geam and dgmm, with padded matrices, negative increments, and geam in place.
#include <cmath>

#include "cublas_arrays.h"

cublasHandle_t handle;
const int m = 67, n = 45, ld = 71;
const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;

template <typename Real, typename Gemv>
void gemv(Gemv call, cublasOperation_t operation, int incx, int incy) {
    Array<Real> a(ld * n, 1), x(3 * m, 2), y(3 * m, 3);
    const Real alpha = 1.5, beta = -2;
    const int rows = operation == N ? m : n, columns = m + n - rows;
    for (int i = 0; i < rows; i++) {
        double sum = 0;
        for (int j = 0; j < columns; j++) sum += a[operation == N ? j * ld + i : i * ld + j] * x.at(j, columns, incx);
        y.at(i, rows, incy) = alpha * sum + beta * y.at(i, rows, incy);
    }
    y.check("gemv", call(handle, operation, m, n, &alpha, a.device, ld, x.device, incx, &beta, y.device, incy));
    y.check("gemv of nothing", call(handle, N, m, 0, &alpha, a.device, ld, x.device, 1, &beta, y.device, 1));
}

void batched_gemv() {
    const int count = 3;
    Array<float> a(count * ld * n, 4), x(count * n, 5), y(count * m, 6);
    const float alpha = 2, beta = 1;
    for (int b = 0; b < count; b++) multiply(false, false, m, 1, n, alpha, &a[b * ld * n], ld, &x[b * n], n, beta, &y[b * m], m);
    y.check("gemvStridedBatched",
            cublasSgemvStridedBatched(handle, N, m, n, &alpha, a.device, ld, ld * n, x.device, 1, n, &beta, y.device, 1, m, count));
}

template <typename Real, typename Ger>
void ger(Ger call, int incx, int incy) {
    Array<Real> a(ld * n, 7), x(3 * m, 8), y(3 * n, 9);
    const Real alpha = -1.5;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) a[j * ld + i] += alpha * x.at(i, m, incx) * y.at(j, n, incy);
    a.check("ger", call(handle, m, n, &alpha, x.device, incx, y.device, incy, a.device, ld));
}

template <typename Real, typename Geam>
void geam(Geam call) {
    Array<Real> a(ld * ld, 10), b(ld * ld, 11), c(ld * ld, 12), scalars(2, 0);
    const Real alpha = 1.5, beta = -2, zero = 0, *none = nullptr;
    auto set = [&](auto value) {
        for (int j = 0; j < n; j++)
            for (int i = 0; i < m; i++) c[j * ld + i] = value(j * ld + i, i * ld + j);
    };
    set([&](int own, int turned) { return alpha * a[turned] + beta * b[own]; });
    c.check("geam", call(handle, T, N, m, n, &alpha, a.device, ld, &beta, b.device, ld, c.device, ld));
    set([&](int own, int turned) { return alpha * c[own] + beta * b[turned]; });
    c.check("geam over A", call(handle, N, T, m, n, &alpha, c.device, ld, &beta, b.device, ld, c.device, ld));
    set([&](int own, int) { return alpha * a[own] + beta * c[own]; });
    c.check("geam over B", call(handle, N, N, m, n, &alpha, a.device, ld, &beta, c.device, ld, c.device, ld));
    c.check("geam turning in place", call(handle, T, N, m, n, &alpha, c.device, ld, &beta, b.device, ld, c.device, ld));
    set([&](int, int turned) { return alpha * a[turned]; });
    c.check("geam without B", call(handle, T, N, m, n, &alpha, a.device, ld, &zero, none, ld, c.device, ld));
    set([&](int, int) { return 0; });
    c.check("geam without either", call(handle, N, N, m, n, &zero, none, ld, &zero, none, ld, c.device, ld));

    scalars.expected = {0, 2}, a[5] = NAN;
    scalars.upload(), a.upload();
    set([&](int own, int) { return 2 * b[own]; });
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    c.check("geam with a zero on the device",
            call(handle, N, N, m, n, scalars.device, a.device, ld, scalars.device + 1, b.device, ld, c.device, ld));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
}

template <typename Real, typename Dgmm>
void dgmm(Dgmm call, cublasSideMode_t side, int increment) {
    Array<Real> a(ld * n, 13), x(2 * m, 14), c(m * n, 15);
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++)
            c[j * m + i] = a[j * ld + i] * (side == CUBLAS_SIDE_LEFT ? x.at(i, m, increment) : x.at(j, n, increment));
    c.check("dgmm", call(handle, side, m, n, a.device, ld, x.device, increment, c.device, m));
}

int main() {
    cublasCreate(&handle);
    gemv<float>(cublasSgemv, N, -2, 1);
    gemv<float>(cublasSgemv, T, 3, -2);
    gemv<double>(cublasDgemv, N, 1, 1);
    gemv<double>(cublasDgemv, T, -1, -1);
    batched_gemv();
    ger<float>(cublasSger, 1, -3);
    ger<double>(cublasDger, -2, 1);
    geam<float>(cublasSgeam);
    geam<double>(cublasDgeam);
    dgmm<float>(cublasSdgmm, CUBLAS_SIDE_LEFT, -2);
    dgmm<float>(cublasSdgmm, CUBLAS_SIDE_RIGHT, 0);
    dgmm<double>(cublasDdgmm, CUBLAS_SIDE_RIGHT, -1);
    cublasDestroy(handle);
}
