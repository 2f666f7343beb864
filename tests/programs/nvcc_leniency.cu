// Code that nvcc accepts, at most with a warning, and that stock clang refuses.
#include <cstdio>

struct Point {
    float x, y;
    __host__ __device__ Point() : x(0), y(0) {}
    __host__ __device__ Point(float x, float y) : x(x), y(y) {}
    __device__ float sum() const;
    friend Point operator+(Point, Point);
};

// Declarations that disagree about where the function runs.
float Point::sum() const { return x + y; }
__host__ __device__ Point operator+(Point a, Point b) { return Point(a.x + b.x, a.y + b.y); }
template <class T> __device__ T twice(T value) { return value + value; }
template <> int twice<int>(int value) { return value << 1; }

// Host code in a function that no kernel calls.
int host_only(int value) { return value + 1; }
__host__ __device__ int never_on_device(int value) { return host_only(value); }

__global__ void shared_objects(float* out) {
    __shared__ Point points[32], total;
    points[threadIdx.x] = Point(threadIdx.x, 1);
    __syncthreads();
    auto fold = [=] {
        total = Point();
        for (int i = 0; i < 32; i++) total = total + points[i];
    };
    if (threadIdx.x == 0) fold();
    __syncthreads();
    if (threadIdx.x == 31) *out = total.sum();
}

__global__ void oddities(int* out, void* bytes, int choice) {
    extern __shared__ int staged[1];
    __device__ __shared__ int first;
    register unsigned lane;
    asm volatile("mov.u32 %0, %laneid;" : "=r"(lane));
    staged[lane] = twice((int)lane);
    if (lane == 0) first = 7;
    __syncthreads();
#pragma unroll
    if (lane != 0) return;

    out[0] = staged[31] + first;
    switch (choice) {
    case 0:
        const int doubled = 2 * out[0];
        out[1] = doubled;
        break;
    case 1:
        out[1] = -1;
    }
    out[2] = out > 0;
    out[3] = (unsigned)out % 4;
    *(int*)(bytes + 4) = 44;
    bytes += 8;
    *(int*)bytes = 88;
    double wide = 2.5;
    int narrowed[] = {wide, lane};
    out[4] = narrowed[0] + narrowed[1];
}

main(int argc, char**) {
    float* sum;
    int* numbers;
    cudaMalloc(&sum, sizeof(float));
    cudaMalloc(&numbers, 8 * sizeof(int));
    shared_objects << <1, 32 >> > (sum);
    oddities<<<1, 32, 32 * sizeof(int) >> >(numbers, numbers + 5, argc - 1);

    int count = 8 + argc;
    int results[count] = {0};
    float total;
    cudaMemcpy(&total, sum, sizeof(float), cudaMemcpyDeviceToHost);
    cudaMemcpy(results, numbers, 5 * sizeof(int), cudaMemcpyDeviceToHost);
    cudaMemcpy(results + 6, numbers + 6, 2 * sizeof(int), cudaMemcpyDeviceToHost);
    char* label = "results";
    printf("total %.1f\n%s", total, label);
    for (int i = 0; i < count; i++) printf(" %d", results[i]);
    printf("\nhost %d\n%s\n", never_on_device(1), cudaGetErrorName(cudaGetLastError()));
}
