// cuBLAS's vector operations in both precisions: increments of each sign, extreme norms, ties, and both pointer modes.
#include <algorithm>
#include <cmath>

#include "cublas_arrays.h"

cublasHandle_t handle;

#define BOTH(name, single, twice)                                                             \
    template <typename T, typename... Rest>                                                   \
    cublasStatus_t name(Rest... rest) {                                                       \
        if constexpr (sizeof(T) == 4) return single(handle, rest...); else return twice(handle, rest...); \
    }
BOTH(axpy, cublasSaxpy, cublasDaxpy)
BOTH(scal, cublasSscal, cublasDscal)
BOTH(copy, cublasScopy, cublasDcopy)
BOTH(exchange, cublasSswap, cublasDswap)
BOTH(rot, cublasSrot, cublasDrot)
BOTH(dot, cublasSdot, cublasDdot)
BOTH(nrm2, cublasSnrm2, cublasDnrm2)
BOTH(asum, cublasSasum, cublasDasum)
BOTH(iamax, cublasIsamax, cublasIdamax)
BOTH(iamin, cublasIsamin, cublasIdamin)

template <typename T>
void updates(int n, int incx, int incy) {
    printf("n %d, increments %d %d\n", n, incx, incy);
    Array<T> x(3 * n, 1), y(3 * n, 2);
    const T alpha = 1.5, c = 0.5, s = -2;
    for (int i = 0; i < n; i++) y.at(i, n, incy) += alpha * x.at(i, n, incx);
    y.check("axpy", axpy<T>(n, &alpha, x.device, incx, y.device, incy));

    T result = -1;
    double sum = 0;
    for (int i = 0; i < n; i++) sum += x.at(i, n, incx) * y.at(i, n, incy);
    const int status = dot<T>(n, x.device, incx, y.device, incy, &result);
    printf("dot: status %d, exact %d, %.3f\n", status, result == sum, result);

    for (int i = 0; i < n && incx > 0; i++) x.at(i, n, incx) *= alpha;
    x.check("scal", scal<T>(n, &alpha, x.device, incx));
    if (incx != 0) {
        for (int i = 0; i < n; i++) {
            double &first = x.at(i, n, incx), &second = y.at(i, n, incy), turned = c * first + s * second;
            second = c * second - s * first;
            first = turned;
        }
        x.check("rot x", rot<T>(n, x.device, incx, y.device, incy, &c, &s));
        y.check("rot y", CUBLAS_STATUS_SUCCESS);
        for (int i = 0; i < n; i++) std::swap(x.at(i, n, incx), y.at(i, n, incy));
        x.check("swap x", exchange<T>(n, x.device, incx, y.device, incy));
        y.check("swap y", CUBLAS_STATUS_SUCCESS);
    }
    for (int i = 0; i < n; i++) y.at(i, n, incy) = x.at(i, n, incx);
    y.check("copy", copy<T>(n, x.device, incx, y.device, incy));
}

template <typename T>
void measures(int n, int increment) {
    Array<T> x(40000, 3);
    // The greatest magnitude comes twice, and the least many times.
    x[24] = -9, x[600] = 9, x[0] = 1;
    x.upload();
    T norm = -1, sum = -1;
    int most = -1, least = -1;
    const int status = nrm2<T>(n, x.device, increment, &norm) | asum<T>(n, x.device, increment, &sum) |
                       iamax<T>(n, x.device, increment, &most) | iamin<T>(n, x.device, increment, &least);
    printf("n %d by %d: status %d, nrm2 %.5e, asum %.1f, iamax %d, iamin %d\n", n, increment, status, norm, sum, most, least);
}

template <typename T>
void extreme_norms(double large, double small) {
    const double cases[][3] = {{3 * large, -4 * large, 1}, {3 * small, 4 * small, 0}, {3, 4, small}, {1, INFINITY, 1}, {1, NAN, 1}};
    for (auto& values : cases) {
        Array<T> x(3, 0);
        x.expected.assign(values, values + 3);
        x.upload();
        T norm = -1;
        nrm2<T>(3, x.device, 1, &norm);
        if (std::isfinite(norm)) printf("nrm2 over its first element %.5f\n", norm / values[0]);
        else printf("nrm2 is %s\n", std::isnan(norm) ? "not a number" : "infinite");
    }
}

template <typename T>
void scalars_on_the_device() {
    const int n = 9001;
    Array<T> x(n, 5), y(n, 6), scalars(4, 7);
    Array<int> indices(2, 8, 1);
    x[8888] = 7;
    x.upload();
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    scalars[0] = scalars[1] = 0;
    for (int i = 0; i < 40; i++) scalars[0] += x[i] * y[i];
    dot<T>(40, x.device, 1, y.device, 1, scalars.device);
    asum<T>(0, x.device, 1, scalars.device + 1);
    for (int i = 0; i < n; i++) y[i] += scalars[0] * x[i];
    axpy<T>(n, scalars.device, x.device, 1, y.device, 1);
    axpy<T>(n, scalars.device + 1, x.device, 1, y.device, 1);
    for (int i = 0; i < n; i++) y[i] *= scalars[2];
    y.check("device scalars", scal<T>(n, scalars.device + 2, y.device, 1));
    scalars.check("device results", CUBLAS_STATUS_SUCCESS);
    indices[0] = 8889, indices[1] = 0;
    iamax<T>(n, x.device, 1, indices.device);
    indices.check("device indices", iamax<T>(0, x.device, 1, indices.device + 1));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
}

template <typename T>
void all(double large, double small) {
    printf("%d bytes\n", int(sizeof(T)));
    updates<T>(20011, 1, 1);
    updates<T>(300, -2, 3);
    updates<T>(33, -1, -3);
    updates<T>(70, 0, 1);
    for (int n : {39999, 700, 1, 0, -1}) measures<T>(n, 1);
    for (int increment : {3, 0, -1}) measures<T>(700, increment);
    extreme_norms<T>(large, small);
    scalars_on_the_device<T>();
}

void halves() {
    const int n = 50;
    Array<__half> x(n, 9), y(n, 10), result(1, 11);
    const float alpha = -1.5f;
    for (int i = 0; i < n; i++) y[i] += alpha * x[i];
    y.check("AxpyEx", cublasAxpyEx(handle, n, &alpha, CUDA_R_32F, x.device, CUDA_R_16F, 1, y.device, CUDA_R_16F, 1, CUDA_R_32F));
    for (int i = 0; i < n; i++) x[i] *= alpha;
    x.check("ScalEx", cublasScalEx(handle, n, &alpha, CUDA_R_32F, x.device, CUDA_R_16F, 1, CUDA_R_32F));
    __half norm;
    const int status = cublasNrm2Ex(handle, n, x.device, CUDA_R_16F, 1, &norm, CUDA_R_16F, CUDA_R_32F);
    printf("Nrm2Ex: status %d, %.1f\n", status, float(norm));
    result[0] = 0;
    for (int i = 0; i < n; i++) result[0] += x[i] * y[i];
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    result.check("DotEx", cublasDotEx(handle, n, x.device, CUDA_R_16F, 1, y.device, CUDA_R_16F, 1, result.device, CUDA_R_16F, CUDA_R_32F));
}

int main() {
    cublasCreate(&handle);
    all<float>(1e30, 1e-30);
    all<double>(1e250, 1e-250);
    halves();
    cublasDestroy(handle);
}
