// Inline PTX in which threads work together: shuffles, votes, counted barriers, mbarrier, cp.async and atomics.
#include <cstdio>
#include <vector>

constexpr int THREADS = 128;

__device__ unsigned mix(unsigned hash, unsigned value) { return (hash ^ hash >> 15 ^ value) * 0x9e3779b1u + 1; }
__device__ unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }

#define SHUFFLE(mode, control, constraint) {                                                        \
        unsigned value, inside;                                                                     \
        asm volatile("{ .reg .pred p; shfl.sync." mode ".b32 %0|p, %2, %3, %4, -1; selp.u32 %1, 1, 0, p; }" \
                     : "=r"(value), "=r"(inside) : "r"(own), "r"(offset), constraint(control));     \
        hash = mix(hash, value + inside);                                                           \
    }

__global__ void shuffles(unsigned* out) {
    unsigned own = mix(1, threadIdx.x), hash = 0;
    for (unsigned round = 0; round < 64; round++) {
        unsigned offset = mix(round, threadIdx.x) >> 26, control = mix(round, 7) >> 19;
        SHUFFLE("up", control, "r") SHUFFLE("down", control, "r") SHUFFLE("bfly", control, "r") SHUFFLE("idx", control, "r")
        SHUFFLE("up", 0, "n") SHUFFLE("down", 31, "n") SHUFFLE("bfly", 31, "n") SHUFFLE("idx", 31, "n")
    }
    out[threadIdx.x] = hash;
}

__global__ void votes(unsigned* out) {
    unsigned key = threadIdx.x / (8 << threadIdx.x / 32), hash = 0, a, b, c, d;
    asm volatile("{ .reg .pred p, q; setp.gt.u32 p, %4, 1;"
                 "vote.sync.all.pred q, !p, -1; selp.u32 %0, 1, 0, q; vote.sync.any.pred q, p, -1; selp.u32 %1, 1, 0, q;"
                 "vote.sync.uni.pred q, p, -1; selp.u32 %2, 1, 0, q; vote.sync.ballot.b32 %3, !p, -1; }"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(key));
    hash = mix(mix(hash, a + 2 * b + 4 * c), d);
    asm volatile("{ .reg .pred q; match.all.sync.b32 %0|q, %3, -1; selp.u32 %1, 1, 0, q; match.any.sync.b64 %2, %4, -1; }"
                 : "=r"(a), "=r"(b), "=r"(c) : "r"(key), "l"((unsigned long long)key << 40));
    hash = mix(mix(mix(hash, a), b), c);
    asm volatile("redux.sync.min.s32 %0, %4, -1; redux.sync.max.u32 %1, %4, -1; redux.sync.add.s32 %2, %4, -1; redux.sync.xor.b32 %3, %4, -1;"
                 : "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d) : "r"(mix(3, threadIdx.x)));
    hash = mix(mix(mix(mix(hash, a), b), c), d);
    asm("mov.u32 %0, %%lanemask_le; mov.u32 %1, %%lanemask_gt; mov.u32 %2, %%lanemask_ge; mov.u32 %3, %%lanemask_eq;"
        : "=r"(a), "=r"(b), "=r"(c), "=r"(d));
    out[threadIdx.x] = mix(mix(mix(mix(hash, a), b), c), d);
}

// The upper two warps fill a buffer that the lower two drain.
__global__ void producer_consumer(unsigned* out) {
    __shared__ unsigned buffer[64];
    unsigned hash = 0;
    for (unsigned round = 0; round < 300; round++) {
        if (threadIdx.x >= 64) {
            if (round > 0) asm volatile("bar.sync 2, 128;" ::: "memory");
            buffer[threadIdx.x - 64] = mix(round, threadIdx.x);
            asm volatile("bar.arrive 1, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 128;" ::: "memory");
            hash = mix(hash, buffer[63 - threadIdx.x]);
            if (round < 299) asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    }
    out[threadIdx.x] = hash;
}

// Each half of the block has its own barrier.
__global__ void counted_reductions(unsigned* out) {
    unsigned hash = 0, barrier = 3 + threadIdx.x / 64;
    for (unsigned bound = 0; bound <= THREADS; bound += 16) {
        unsigned count, all, any;
        asm volatile("{ .reg .pred p, q; setp.lt.u32 p, %3, %4; bar.red.popc.u32 %0, %5, 64, p;"
                     "barrier.red.and.pred q, %5, 64, p; selp.u32 %1, 1, 0, q;"
                     "barrier.red.or.aligned.pred q, %5, 64, !p; selp.u32 %2, 1, 0, q; }"
                     : "=&r"(count), "=&r"(all), "=&r"(any) : "r"(threadIdx.x), "r"(bound), "r"(barrier) : "memory");
        hash = mix(hash, count * 4 + all * 2 + any);
    }
    out[threadIdx.x] = hash;
}

__global__ void phases(unsigned* out) {
    __shared__ unsigned long long barrier;
    __shared__ unsigned buffer[2][THREADS];
    unsigned hash = 0, address = shared_address(&barrier);
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(address), "n"(THREADS) : "memory");
    __syncthreads();
    for (unsigned round = 0; round < 6; round++) {
        buffer[round % 2][threadIdx.x] = mix(round, threadIdx.x);
        if (round % 3) {
            asm volatile("{ .reg .b64 state; .reg .pred done; mbarrier.arrive.shared.b64 state, [%0];"
                         "again: mbarrier.test_wait.shared.b64 done, [%0], state; @!done bra again; }" :: "r"(address) : "memory");
        } else {
            asm volatile("{ .reg .pred done; mbarrier.arrive.b64 _, [%0];"
                         "again: mbarrier.test_wait.parity.b64 done, [%0], %1; @!done bra again; }" :: "l"(&barrier), "r"(round % 2) : "memory");
        }
        hash = mix(hash, buffer[round % 2][THREADS - 1 - threadIdx.x]);
    }
    out[threadIdx.x] = hash;
}

__device__ uint4 source[THREADS];

__global__ void partial_copies(unsigned* out) {
    __shared__ uint4 sized[THREADS], skipped[THREADS];
    unsigned i = threadIdx.x;
    source[i] = sized[i] = skipped[i] = make_uint4(mix(1, i), mix(2, i), mix(3, i), mix(4, i));
    __syncthreads();
    size_t from = __cvta_generic_to_global(&source[THREADS - 1 - i]);
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" :: "r"(shared_address(&sized[i])), "l"(from), "r"(i % 17) : "memory");
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global [%0+8], [%1], 8, p; }"
                 :: "r"(shared_address(&skipped[i])), "l"(from), "r"(i % 3) : "memory");
    asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    out[i] = mix(mix(mix(mix(mix(mix(mix(0, sized[i].x), sized[i].y), sized[i].z), sized[i].w), skipped[i].y), skipped[i].z), skipped[i].w);
}

__global__ void atomics(unsigned* out) {
    __shared__ unsigned cells[THREADS];
    unsigned i = threadIdx.x, base = shared_address(cells), old;
    cells[i] = 0;
    __syncthreads();
    asm volatile("red.shared.add.noftz.f16x2 [%0], %1;" :: "r"(base), "r"(0x3c00b800) : "memory");
    asm volatile("red.release.cta.shared.inc.u32 [%0+4], 50;" :: "r"(base) : "memory");
    asm volatile("atom.acq_rel.gpu.dec.u32 %0, [%1], 50;" : "=r"(old) : "l"(&cells[2]) : "memory");
    asm volatile("atom.relaxed.sys.shared.min.s32 %0, [%1+12], %2;" : "=r"(old) : "r"(base), "r"(mix(5, i)) : "memory");
    asm volatile("{ .reg .b16 h; atom.shared.cas.b16 h, [%0+18], 0, 77; }" :: "r"(base) : "memory");
    asm volatile("fence.acq_rel.cta; membar.gl; bar.sync 0; ld.acquire.cta.shared.u32 %0, [%1];" : "=r"(old) : "r"(base + 4 * i) : "memory");
    out[i] = old;
}

__global__ void branches_and_spaces(unsigned* out) {
    __shared__ unsigned cell;
    unsigned own = 0, hash;
    asm volatile("{ table: .branchtargets zero, one, one, three, zero; brx.idx %1, table;"
                 "zero: mov.u32 %0, 10; bra done; one: mov.u32 %0, 11; bra done; three: mov.u32 %0, 13; done: }"
                 : "=r"(hash) : "r"(threadIdx.x % 5));
    const unsigned* pointers[] = {out, &cell, &own};
    unsigned spaces;
    asm volatile("{ .reg .pred p; isspacep.shared p, %1; selp.u32 %0, 1, 0, p; isspacep.local p, %1; @p add.u32 %0, %0, 2;"
                 "isspacep.const p, %1; @p add.u32 %0, %0, 4; isspacep.global p, %1; @p add.u32 %0, %0, 8; }"
                 : "=&r"(spaces) : "l"(pointers[threadIdx.x % 3]));
    out[threadIdx.x] = mix(hash, spaces);
}

static void run(const char* name, void (*kernel)(unsigned*)) {
    std::vector<unsigned> results(THREADS);
    unsigned* out;
    cudaMalloc(&out, THREADS * sizeof(unsigned));
    kernel<<<1, THREADS>>>(out);
    cudaError_t status = cudaMemcpy(results.data(), out, THREADS * sizeof(unsigned), cudaMemcpyDeviceToHost);
    unsigned hash = 0;
    for (unsigned result : results) hash = hash * 31 + result;
    printf("%s: %s, first %u, hash %u\n", name, cudaGetErrorName(status), results[0], hash);
    cudaFree(out);
}

int main() {
    run("shuffles", shuffles);
    run("votes", votes);
    run("producer and consumer", producer_consumer);
    run("counted reductions", counted_reductions);
    run("mbarrier phases", phases);
    run("partial copies", partial_copies);
    run("atomics", atomics);
    run("branches and spaces", branches_and_spaces);
}
