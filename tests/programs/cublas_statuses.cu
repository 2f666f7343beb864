// What cuBLAS's handles remember, and the status of each kind of wrong argument.
#include "cublas_arrays.h"

const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;

void settings(cublasHandle_t handle) {
    cublasMath_t math;
    cublasAtomicsMode_t atomics;
    cublasPointerMode_t pointers;
    cudaStream_t stream;
    int target;
    auto show = [&] {
        cublasGetMathMode(handle, &math), cublasGetAtomicsMode(handle, &atomics), cublasGetPointerMode(handle, &pointers);
        cublasGetStream(handle, &stream), cublasGetSmCountTarget(handle, &target);
        printf("math %d, atomics %d, pointers %d, per thread %d, target %d\n", math, atomics, pointers, stream == cudaStreamPerThread, target);
    };
    show();
    REPORT(cublasSetMathMode(handle, cublasMath_t(CUBLAS_TF32_TENSOR_OP_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)));
    REPORT(cublasSetAtomicsMode(handle, CUBLAS_ATOMICS_ALLOWED));
    REPORT(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
    REPORT(cublasSetStream(handle, cudaStreamPerThread));
    REPORT(cublasSetSmCountTarget(handle, 1));
    REPORT(cublasSetSmCountTarget(handle, -1));
    REPORT(cublasSetMathMode(handle, cublasMath_t(7)));
    show();

    Array<char> workspace(1 << 16, 0);
    REPORT(cublasSetWorkspace(handle, workspace.device + 8, 1024));
    REPORT(cublasSetWorkspace(handle, workspace.device, 1 << 16));
    REPORT(cublasDestroy(handle));
}

void arguments(cublasHandle_t handle) {
    Array<float> first(64, 1), second(64, 2), third(64, 3);
    float *a = first.device, *b = second.device, *c = third.device, one = 1;
    REPORT(cublasSgemm(nullptr, N, N, 4, 4, 4, &one, a, 4, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, CUBLAS_OP_CONJG, N, 4, 4, 4, &one, a, 4, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, N, N, -1, 4, 4, &one, a, 4, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, N, N, 4, 4, -1, &one, a, 4, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, N, N, 4, 4, 2, &one, a, 3, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, T, N, 2, 4, 4, &one, a, 3, b, 4, &one, c, 4));
    REPORT(cublasSgemm(handle, N, T, 2, 4, 2, &one, a, 4, b, 3, &one, c, 4));
    REPORT(cublasSgemm(handle, N, N, 4, 4, 4, &one, a, 4, b, 4, &one, c, 3));
    REPORT(cublasSgemm(handle, N, N, 0, 4, 4, &one, a, 0, b, 4, &one, c, 1));
    REPORT(cublasSgemm(handle, N, N, 4, 4, 4, nullptr, a, 4, b, 4, &one, c, 4));
    REPORT(cublasSgemmStridedBatched(handle, N, N, 4, 4, 4, &one, a, 4, 0, b, 4, 0, &one, c, 4, 16, -1));
    REPORT(cublasSgemmStridedBatched(handle, N, N, 4, 4, 4, &one, a, 4, 0, b, 4, 0, &one, c, 4, 16, 0));
    REPORT(cublasSgemmEx(handle, N, N, 4, 4, 4, &one, a, CUDA_R_16F, 4, b, CUDA_R_32F, 4, &one, c, CUDA_R_32F, 4));
    REPORT(cublasSgemmEx(handle, N, N, 4, 4, 4, &one, a, CUDA_R_32F, 4, b, CUDA_R_32F, 4, &one, c, CUDA_R_16F, 4));
    REPORT(cublasSgemv(handle, N, 4, 4, &one, a, 3, b, 1, &one, c, 1));
    REPORT(cublasSgemv(handle, T, 4, 2, &one, a, 3, b, 1, &one, c, 1));
    REPORT(cublasSger(handle, 4, 4, &one, a, 0, b, 1, c, 4));
    REPORT(cublasSger(handle, 4, -1, &one, a, 1, b, 1, c, 4));
    REPORT(cublasSgeam(handle, N, N, 4, 4, &one, c, 5, &one, b, 4, c, 4));
    REPORT(cublasSgeam(handle, N, N, 4, 4, &one, a, 4, &one, b, 3, c, 4));
    REPORT(cublasSdgmm(handle, CUBLAS_SIDE_LEFT, 4, 4, a, 3, b, 1, c, 4));
    REPORT(cublasSaxpy(handle, -1, &one, a, 1, c, 1));
    third.check("nothing was written", CUBLAS_STATUS_SUCCESS);
    REPORT(cublasSgemv(handle, N, 4, 4, &one, a, 4, b, 0, &one, c, 1));
    REPORT(cudaGetLastError());
}

void transfers() {
    Array<float> device(24, 4);
    float host[24], back[24] = {};
    for (int i = 0; i < 24; i++) host[i] = i;
    for (int i = 0; i < 5; i++) device[3 * i] = host[2 * i];
    device.check("SetVector", cublasSetVector(5, sizeof(float), host, 2, device.device, 3));
    for (int i = 0; i < 6; i++) device[i / 2 * 7 + i % 2] = host[i / 2 * 4 + i % 2];
    device.check("SetMatrixAsync", cublasSetMatrixAsync(2, 3, sizeof(float), host, 4, device.device, 7, 0));
    REPORT(cublasGetVectorAsync(4, sizeof(float), device.device, 3, back, 2, 0));
    REPORT(cublasGetMatrix(2, 3, sizeof(float), device.device, 7, back + 8, 3));
    for (int i = 0; i < 16; i++) printf("%g%c", back[i], i < 15 ? ' ' : '\n');
    REPORT(cublasSetVector(0, sizeof(float), host, 1, device.device, 1));
    REPORT(cublasSetVector(4, 0, host, 1, device.device, 1));
    REPORT(cublasSetVector(4, sizeof(float), host, -1, device.device, 1));
    REPORT(cublasGetVector(4, sizeof(float), device.device, 1, back, 0));
    REPORT(cublasSetMatrix(-1, 2, sizeof(float), host, 4, device.device, 4));
    REPORT(cublasSetMatrix(4, 2, sizeof(float), host, 3, device.device, 4));
}

int main() {
    for (int status : {0, 1, 2, 3, 7, 8, 11, 13, 14, 15, 16})
        printf("%s: %s\n", cublasGetStatusName(cublasStatus_t(status)), cublasGetStatusString(cublasStatus_t(status)));
    cublasHandle_t first, second;
    REPORT(cublasCreate(&first));
    REPORT(cublasCreate(&second));
    REPORT(cublasCreate(nullptr));
    REPORT(cublasDestroy(nullptr));
    int version, major;
    cublasGetVersion(first, &version), cublasGetProperty(MAJOR_VERSION, &major);
    printf("versions agree %d\n", version / 10000 == major && major == CUBLAS_VER_MAJOR);
    settings(first);
    arguments(second);
    transfers();
    REPORT(cublasDestroy(second));
}
