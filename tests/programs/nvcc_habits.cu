// What C++ leaves undefined, and programs written for nvcc count on.
#include <cfloat>
#include <cstdio>

__global__ void constantCasts() {
    int infinite = INFINITY, lowest = -FLT_MAX;
    float large = 3e9f;
    long long wide = 1e30;
    printf("constants %d %d %d %lld\n", infinite, lowest, (int)large, wide);
}

__global__ void narrowCasts(float negative, float large) {
    printf("narrow %d %d %d %d\n", (unsigned char)negative, (unsigned char)large, (signed char)large,
           (short)(large * 1000));
}

__global__ void wideCasts(double large) {
    const __int128 wide = (__int128)large;
    printf("wide %lld %g\n", (long long)(wide >> 64), (double)(wide * 2));
}

// Only one lane gives `ticket` a value.
__global__ void broadcast(int* counter, int* tickets) {
    int ticket;
    if (threadIdx.x % 32 == 0) ticket = atomicAdd(counter, 32);
    tickets[__shfl_sync(0xffffffff, ticket, 0) + threadIdx.x % 32] = 1;
}

// One warp, so nothing seems to need a barrier.
__global__ void oneWarp() {
    __shared__ int tile[2][2];
    tile[threadIdx.y][threadIdx.x] = threadIdx.y * 2 + threadIdx.x;
    printf("thread %d %d\n", threadIdx.x, threadIdx.y);
    printf("mirror %d\n", tile[threadIdx.x][threadIdx.y]);
}

// A barrier across the grid, which needs all blocks to run at once.
__global__ void gridBarrier(int* arrived) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (*(volatile int*)arrived < gridDim.x) {}
    }
    __syncthreads();
    if (blockIdx.x + threadIdx.x == 0) printf("arrived %d\n", *(volatile int*)arrived);
}

__global__ void noBoundsCheck(int* values) { values[threadIdx.x] = threadIdx.x; }

int main() {
    int *counter, *tickets, host[100];
    cudaMalloc(&counter, sizeof(int));
    cudaMalloc(&tickets, sizeof host);
    cudaMemset(counter, 0, sizeof(int));
    constantCasts<<<1, 1>>>();
    narrowCasts<<<1, 1>>>(-5, 300);
    wideCasts<<<1, 1>>>(1e25);
    oneWarp<<<1, dim3(2, 2)>>>();
    gridBarrier<<<40, 64>>>(counter);
    cudaMemset(counter, 0, sizeof(int));
    broadcast<<<1, 64>>>(counter, tickets);
    cudaMemcpy(host, counter, sizeof(int), cudaMemcpyDeviceToHost);
    printf("tickets %d\n", host[0]);

    noBoundsCheck<<<1, 1024>>>(tickets);
    cudaMemcpy(host, tickets, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(counter);
    printf("overrun %d %s\n", host[99], cudaGetErrorName(cudaFree(tickets)));
}
