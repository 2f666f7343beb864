// Calls across the line between host and device, of which nvcc only warns.
#include <cstdio>
#include <cstdlib>

struct Plain {
    int value;
    __device__ Plain() = default;
    __device__ Plain(const Plain&) = default;
    __device__ Plain& operator=(const Plain&) = default;
    __device__ ~Plain() = default;
};

struct Shape {
    __device__ virtual int corners() = 0;
    virtual ~Shape() { puts("only on the host"); }
};
struct Square : Shape {
    __device__ int corners() { return 4; }
};

int from_table(int index) {
    static const int table[] = {10, 20, 30};
    return table[index];
}
int defined_later(int);

// The kernel takes none of the branches that call the host.
__host__ __device__ int look_up(int index, bool on_host) {
    if (index < 0) exit(1);
    if (on_host) return from_table(index) + defined_later(index) + std::rand() % 1;
    return index + 100;
}

struct OnDevice {
    __device__ int get() const { return 7; }
};
struct OnHost {
    int get() const { return 8; }
};
template <class T> __host__ __device__ int get_if(T source, bool wanted) { return wanted ? source.get() : -1; }

// In each pair, one declaration leaves out the execution space.
__device__ int triple(int value);
int triple(int value) { return 3 * value; }
struct Counter {
    int next(int value);
};
__device__ int Counter::next(int value) { return value + 1; }
template <class T> __global__ void mark(T* out) { *out = 1; }
template <> void mark<int>(int* out) { *out = 2 + threadIdx.x; }

__global__ void cross(__device__ int* out, bool never, Plain plain) {
    out[0] = look_up(1, never);
    out[1] = get_if(OnDevice(), true) + get_if(OnHost(), never);
    out[2] = Counter().next(triple(plain.value));
    out[3] = (new Square)->corners();
}

int defined_later(int index) { return index; }

int main(int argc, char**) {
    int* out;
    cudaMallocManaged(&out, 5 * sizeof(int));
    Plain plain, other;
    other.value = 11;
    plain = other;
    cross<<<1, 1>>>(out, argc > 9, plain);
    mark<<<1, 1>>>(out + 4);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    for (int i = 0; i < 5; i++) printf("%d\n", out[i]);
    printf("host %d %d %d\n", look_up(2, true), get_if(OnHost(), true), get_if(OnDevice(), argc > 9));
    return 0;
}
