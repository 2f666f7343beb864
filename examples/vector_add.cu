// Ordinary CUDA. Run it with: anywarp run examples/vector_add.cu
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void add(const float* a, const float* b, float* sum, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) sum[i] = a[i] + b[i];
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

int main() {
    const int count = 1 << 20, block = 256;
    const size_t bytes = count * sizeof(float);
    std::vector<float> a(count), b(count), sum(count);
    for (int i = 0; i < count; i++) {
        a[i] = i;
        b[i] = 2 * i;
    }

    float *device_a, *device_b, *device_sum;
    check(cudaMalloc(&device_a, bytes));
    check(cudaMalloc(&device_b, bytes));
    check(cudaMalloc(&device_sum, bytes));
    check(cudaMemcpy(device_a, a.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_b, b.data(), bytes, cudaMemcpyHostToDevice));

    add<<<(count + block - 1) / block, block>>>(device_a, device_b, device_sum, count);
    check(cudaGetLastError());
    check(cudaMemcpy(sum.data(), device_sum, bytes, cudaMemcpyDeviceToHost));
    for (float* buffer : {device_a, device_b, device_sum}) check(cudaFree(buffer));

    int correct = 0;
    for (int i = 0; i < count; i++) correct += sum[i] == a[i] + b[i];
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    std::printf("%d of %d sums are correct on %s\n", correct, count, device.name);
    return correct != count;
}
