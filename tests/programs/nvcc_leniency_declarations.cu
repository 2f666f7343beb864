// Declarations, pragmas and headers that nvcc with gcc accepts, and that stock clang refuses or lacks.
#include <crt/host_defines.h>
#include <cuda_device_runtime_api.h>
#include <omp.h>
#include <sm_20_atomic_functions.h>
#include <texture_indirect_functions.h>

#include <cstdio>
#include <string>

const float scale = 2.5f;
const int length = scale * 4;

__global__ void dynamic(int* out) {
    extern __shared__ int head;
    extern __shared__ int whole[];
    extern __shared__ int sized[6], other[6];
    __shared__ char folded[length][2];
    int thread = threadIdx.y * blockDim.x + threadIdx.x;
    if (thread == 0) head = 7;
    whole[thread] = thread + 1;
    sized[thread] = thread + 2;
    other[thread] = thread + 3;
    __syncthreads();
    if (thread != 0) return;

    int sum = 0;
#pragma unroll(2)
#pragma unroll
    for (int i = 0; i < 6; i++) sum += whole[i];
#pragma unroll -1
    for (int i = 0; i < 2; i++) sum += 100 * sized[i] + other[i];
    out[0] = sum + 1000 * head;
    out[1] = sizeof folded;
}

int main(unsigned argc, char* argv) {
    int* out;
    cudaMallocManaged(&out, 2 * sizeof(int));
    dynamic<<<{1, 1}, {3, 2}, 6 * sizeof(int)>>>(out);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    printf("%d %d %zu\n", out[0], out[1], sizeof(void));

    int count = 3 + argc;
    int some[count] = {1, 2}, none[count] = {0};
    float grid[count][count] = {{0}};
    char text[count] = "ab";
    std::string words[count] = {"one", "two"};
    float (*rows)[count] = (float (*)[count])&grid[0][0];
    rows[1][1] = 5;
    rows = (float (*)[count])&grid[1][0];
    rows[1][2] = 6;
    for (int i = 0; i < count; i++) {
        printf("%d %d %g %d [%s]\n", some[i], none[i], grid[i][i], text[i], words[i].c_str());
    }
    return 0;
}
