// __managed__ variables of every shape, and kernels launched before main starts.
#include "runtime_report.h"

struct Point {
    int id;
    double place[2];
};

__managed__ int counter = 5;
__device__ __managed__ Point point = {1, {2.5, 3.5}};
static __managed__ int zeros[5000];
__managed__ int* alias;
__managed__ short hostOnly = 77;
namespace inner {
__managed__ char tag[3] = {'a', 'b', 0};
}
__device__ int plain = 100;

__global__ void bump() {
    counter += plain;
    *alias += 1000;
    point.place[1] += point.id;
    inner::tag[1]++;
}
__global__ void count(int* values) { values[threadIdx.x * 19] += threadIdx.x + zeros[4999]; }

static struct Early {
    int* memory;
    Early() {
        VALUE(counter);
        alias = &counter;
        bump<<<1, 1>>>();
        SHOW(cudaDeviceSynchronize());
        MUST(cudaMalloc(&memory, 64));
    }
    ~Early() { cudaFree(memory); }
} early;

int main() {
    printf("%d %g %s %d %d\n", counter, point.place[1], inner::tag, hostOnly, alias == &counter);
    point.id = 10;
    zeros[4999] = 2;
    bump<<<1, 1>>>();
    count<<<1, 256>>>(zeros);
    SHOW(cudaDeviceSynchronize());
    printf("%d %g %s\n", counter, point.place[1], inner::tag);
    VALUE(digest(zeros, 5000));

    int value = 9;
    cudaPointerAttributes attributes;
    SHOW(cudaMemcpyToSymbol(counter, &value, sizeof value));
    SHOW(cudaMemset(zeros, 1, 8));
    SHOW(cudaDeviceSynchronize());
    printf("%d %d\n", counter, zeros[1]);
    SHOW(cudaPointerGetAttributes(&attributes, &point.place[1]));
    VALUE(attributes.type);
    return 0;
}
