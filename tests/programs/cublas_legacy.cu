// cuBLAS's older interface, which has no handles.
#include <cublas.h>
#include <cstdio>

int main() {
    const int n = 3;
    float host[n * n] = {1, -2, 3, 4, 5, -6, 7, 8, 2}, *a, *c;
    printf("init %d\n", cublasInit());
    cublasAlloc(n * n, sizeof(float), (void**)&a);
    cublasAlloc(n * n, sizeof(float), (void**)&c);
    cublasSetMatrix(n, n, sizeof(float), host, n, a, n);
    cublasSgemm('t', 'N', n, n, n, 2.0f, a, n, a, n, 0.0f, c, n);
    cublasSgemv('n', n, n, 1.0f, a, n, a, n, 1.0f, c, 1);
    cublasSaxpy(n * n, -1.0f, a, 1, c, 1);
    cublasSscal(n, 0.5f, c, n);
    cublasGetVector(n * n, sizeof(float), c, 1, host, 1);
    for (float value : host) printf("%.1f ", value);
    printf("\ndot %.1f, nrm2 %.4f, ", cublasSdot(n * n, a, 1, c, 1), cublasSnrm2(n * n, a, 1));
    printf("asum %.1f, iamax %d\n", cublasSasum(n * n, a, 1), cublasIsamax(n * n, a, 1));
    printf("error %d\n", cublasGetError());
    cublasSgemm('n', 'n', -1, n, n, 1.0f, a, n, a, n, 0.0f, c, n);
    printf("error %d\n", cublasGetError());
    printf("error %d\n", cublasGetError());
    cublasFree(a), cublasFree(c);
    printf("shutdown %d\n", cublasShutdown());
}
