// cuBLAS among kernels, in a captured graph, on each kind of memory, and after a reset.
#include "cublas_arrays.h"

const int n = 16, size = n * n;
const cublasOperation_t N = CUBLAS_OP_N;

__device__ float variable[size];

__global__ void add(float* x, float amount) { x[threadIdx.x] += amount; }

void graph(cublasHandle_t handle) {
    Array<float> a(size, 1), b(size, 2), c(size, 3), scalar(1, 4);
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cublasSetStream(handle, stream);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    add<<<1, size, 0, stream>>>(a.device, 0.5f);
    float alpha = 2, beta = 1;
    REPORT(cublasSgemm(handle, N, N, n, n, n, &alpha, a.device, n, b.device, n, &beta, c.device, n));
    // The host's scalars were read at the call, and the device's are read at each launch.
    alpha = beta = 100;
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    REPORT(cublasSdot(handle, 5, a.device, 1, b.device, 1, scalar.device));
    REPORT(cublasSaxpy(handle, size, scalar.device, b.device, 1, c.device, 1));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
    REPORT(cudaStreamEndCapture(stream, &graph));
    c.check("captured, but not run", CUBLAS_STATUS_SUCCESS);

    cudaGraphInstantiate(&executable, graph, 0);
    for (int launch = 0; launch < 3; launch++) {
        cudaGraphLaunch(executable, stream);
        for (double& value : a.expected) value += 0.5;
        multiply(false, false, n, n, n, 2, &a[0], n, &b[0], n, 1, &c[0], n);
        double dot = 0;
        for (int i = 0; i < 5; i++) dot += a[i] * b[i];
        for (int i = 0; i < size; i++) c[i] += dot * b[i];
    }
    // The default stream waits for the other, and the other for it.
    add<<<1, size>>>(c.device, 1);
    const float half = 0.5f;
    for (double& value : c.expected) value = (value + 1) * half;
    c.check("launched", cublasSscal(handle, size, &half, c.device, 1));
    cudaGraphExecDestroy(executable), cudaGraphDestroy(graph);
    cublasSetStream(handle, 0);
    cudaStreamDestroy(stream);
}

void memory_kinds(cublasHandle_t handle) {
    float *managed, *pinned, *mapped, *pooled, *symbol;
    cudaMallocManaged(&managed, (size + 1) * sizeof(float));
    cudaHostAlloc(&pinned, size * sizeof(float), cudaHostAllocMapped);
    cudaHostGetDevicePointer(&mapped, pinned, 0);
    cudaMallocAsync(&pooled, size * sizeof(float), 0);
    cudaGetSymbolAddress((void**)&symbol, variable);
    for (int i = 0; i < size; i++) managed[i] = i % 5 - 2, pinned[i] = i % 7 - 3;
    const float one = 1, zero = 0;
    REPORT(cublasSgemm(handle, N, N, n, n, n, &one, managed, n, mapped, n, &zero, pooled, n));
    REPORT(cublasScopy(handle, size, pooled, -1, symbol, 1));
    REPORT(cublasSgemm(handle, N, N, n, n, n, &one, symbol, n, mapped, n, &one, managed, n));
    REPORT(cublasSaxpy(handle, size, &one, managed, 1, mapped, 1));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    REPORT(cublasSasum(handle, size, mapped, 1, managed + size));
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
    cudaDeviceSynchronize();
    printf("managed %.0f %.0f, mapped %.0f %.0f, sum %.0f\n", managed[0], managed[size - 1], pinned[1], pinned[size - 2], managed[size]);
    cudaFreeAsync(pooled, 0), cudaFree(managed), cudaFreeHost(pinned);
}

int main() {
    for (int round = 0; round < 2; round++) {
        cublasHandle_t handle;
        cublasCreate(&handle);
        graph(handle);
        memory_kinds(handle);
        float sum;
        {
            Array<float> x(30000, 5);
            REPORT(cublasSasum(handle, 30000, x.device, 1, &sum));
        }
        printf("sum %.1f\n", sum);
        cublasDestroy(handle);
        REPORT(cudaDeviceReset());
    }
}
