// Threads of one warp that wait for each other: locks, flags, and meetings in both arms of a branch.
#include <cstdio>

constexpr unsigned ALL = 0xffffffffu;
constexpr int MOST = 3 * 96;

__device__ int mutex, serving, tickets;

__device__ void lock(int* word) {
    while (atomicCAS(word, 0, 1) != 0) {}
    __threadfence();
}

__device__ void unlock(int* word) {
    __threadfence();
    atomicExch(word, 0);
}

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void everyThreadLocks(volatile int* out) {
    lock(&mutex);
    out[0] = out[0] + id();
    unlock(&mutex);
}

__global__ void ticketLock(volatile int* out) {
    int ticket = atomicAdd(&tickets, 1);
    while (*(volatile int*)&serving != ticket) {}
    __threadfence();
    out[1] = out[1] + 3 * id();
    __threadfence();
    atomicAdd(&serving, 1);
}

__global__ void lockAmongWarpOperations(volatile int* out) {
    int v = id() * id() % 101;
    for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(ALL, v, step);
    v += __popc(__ballot_sync(ALL, id() % 3)) + __reduce_max_sync(ALL, id()) + __popc(__match_any_sync(ALL, id() % 5));
    lock(&mutex);
    out[2] = out[2] + v;
    unlock(&mutex);
}

// The reduction relies on a warp keeping step, in a kernel that also takes a lock.
__global__ void lockAfterVolatileReduction(volatile int* out) {
    __shared__ volatile int s[96];
    int t = threadIdx.x;
    s[t] = id() + 1;
    __syncthreads();
    if (t < 32) {
        s[t] = s[t] + s[t + 32] + s[t + 64];
        for (int step = 16; step > 0; step /= 2) s[t] = s[t] + s[t + step];
    }
    if (t == 0) {
        lock(&mutex);
        out[3] = out[3] + s[0];
        unlock(&mutex);
    }
}

// Each thread waits for the next, so the last one goes first.
__global__ void relay(int* out) {
    __shared__ volatile int baton[97];
    int t = threadIdx.x;
    baton[t] = 0;
    if (t == 0) baton[blockDim.x] = 1;
    __syncthreads();
    int seen;
    while ((seen = baton[t + 1]) == 0) {}
    baton[t] = seen * 3 % 1009;
    out[id()] = seen;
}

__global__ void earlierWarpWaits(int* out) {
    __shared__ volatile int flag;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    int v = __shfl_sync(ALL, id(), 7);
    if (threadIdx.x == 95) flag = v;
    if (threadIdx.x < 32) while (flag == 0) {}
    __syncthreads();
    out[id()] = flag + v;
}

__global__ void shufflesInBothArms(int* out) {
    int v = id() * 7 + 1;
    if (threadIdx.x % 3) {
        v = 2 * __shfl_xor_sync(ALL, v, 1) + __popc(__ballot_sync(ALL, v & 2));
        out[id()] = v;
    } else {
        v = __shfl_xor_sync(ALL, v * v, 5);
        out[id()] = v - __ballot_sync(ALL, v & 4);
    }
}

__global__ void barriersInBothArms(int* out) {
    __shared__ int s[96];
    int t = threadIdx.x;
    if (t % 5 < 2) {
        s[t] = id() * 11;
        __barrier_sync(0);
        out[id()] = s[(t + 33) % blockDim.x];
    } else {
        s[t] = id() ^ 77;
        __barrier_sync(0);
        out[id()] = -s[(t + 1) % blockDim.x] / 3;
    }
}

__global__ void barrierBeforeReturn(int* out) {
    __shared__ int s[96];
    int t = threadIdx.x;
    if (t % 32 >= 20) {
        s[t] = 5;
        __barrier_sync(0);
        return;
    }
    s[t] = id();
    __barrier_sync(0);
    out[id()] = s[(t + 13) % blockDim.x];
}

__global__ void padThenReturn(int* out) {
    __shared__ int s[96];
    int t = threadIdx.x;
    if (t >= 40) {
        s[t] = 1000 + id();
        return;
    }
    s[t] = id();
    __syncthreads();
    for (int i = 0; i < 96; i++) out[id()] += s[i];
}

__global__ void halfMaskInBothArms(int* out) {
    int t = threadIdx.x;
    unsigned half = 0xffffu << (t & 16);
    if (t & 1) out[id()] = __shfl_xor_sync(half, t * 3, 1);
    else out[id()] = 5 * __shfl_xor_sync(half, 100 - t, 3) / 7;
}

// The index moves on only once its flag is set.
__global__ void pollInOrder(int* out) {
    __shared__ volatile int flags[4];
    int t = threadIdx.x;
    if (t < 4) flags[t] = 0;
    __syncthreads();
    if (t >= 92) flags[t - 92] = id();
    if (t == 0) {
        for (int i = 0; i < 4;)
            if (flags[i]) i++;
        out[id()] = flags[0] + flags[3];
    }
}

__global__ void takeTurnsInWarps(int* out) {
    __shared__ volatile int turn, total;
    if (threadIdx.x == 0) turn = total = 0;
    __syncthreads();
    while (turn != threadIdx.x) {}
    total = total * 3 % 1009 + id();
    out[id()] = total;
    __threadfence_block();
    turn = threadIdx.x + 1;
    __syncwarp();
}

template <class Pointer> void run(const char* name, void (*kernel)(Pointer), int threads = 96) {
    int host[MOST], *out;
    cudaMalloc(&out, sizeof host);
    cudaMemset(out, 0, sizeof host);
    kernel<<<3, threads>>>(out);
    cudaError_t status = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    unsigned hash = 0;
    for (int v : host) hash = hash * 31 + v;
    printf("%s %d %s %u\n", name, threads, cudaGetErrorName(status), hash);
    cudaFree(out);
}

#define RUN(kernel, ...) run(#kernel, kernel, ##__VA_ARGS__)

int main() {
    RUN(everyThreadLocks);
    RUN(ticketLock, 40);
    RUN(lockAmongWarpOperations);
    RUN(lockAfterVolatileReduction);
    RUN(relay);
    RUN(earlierWarpWaits);
    RUN(shufflesInBothArms);
    RUN(barriersInBothArms);
    RUN(barriersInBothArms, 45);
    RUN(barrierBeforeReturn);
    RUN(padThenReturn);
    RUN(halfMaskInBothArms);
    RUN(pollInOrder);
    RUN(takeTurnsInWarps);
}
