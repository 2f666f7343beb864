// Cooperative groups beyond warp tiles: coalesced groups, partitions, large tiles, the grid, copies.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cstdio>

namespace cg = cooperative_groups;
constexpr int kBlock = 256, kBlocks = 2, kRows = 12;
const char* const kNames[kRows] = {"coalesced", "coalesced_shuffles", "coalesced_collectives", "binary", "labeled",
                                   "dynamic", "nested", "struct", "large_reduce", "large_scan", "grid", "copy"};

struct Sample {
    double weight;
    short tag;
};

__device__ int sumThroughMemory(cg::thread_group group, int* scratch, int value) {
    const int rank = group.thread_rank();
    for (int half = group.size() / 2; half > 0; half /= 2) {
        scratch[rank] = value;
        group.sync();
        if (rank < half) value += scratch[rank + half];
        cg::sync(group);
    }
    return value;
}

__global__ void partitions(const int* in, unsigned (*out)[kBlock * kBlocks]) {
    __shared__ cg::block_tile_memory<kBlock> memory;
    __shared__ int scratch[kBlock];
    const cg::grid_group grid = cg::this_grid();
    const cg::thread_block block = cg::this_thread_block(memory);
    const auto warp = cg::tiled_partition<32>(block);
    const int i = grid.thread_rank(), v = in[i];

    if (v % 3) {
        const cg::coalesced_group g = cg::coalesced_threads();
        out[0][i] = g.thread_rank() + 64 * g.size() + 4096 * g.ballot(v & 1) + g.any(v > 990) + 7 * g.all(v > 20);
        out[1][i] = g.shfl(v, g.size() / 2) + 3 * g.shfl_up(v, 2) + 5 * g.shfl_down(v, 3) + 7 * g.match_any(v % 4);
        out[2][i] = cg::reduce(g, v, cg::plus<int>()) + 3 * cg::inclusive_scan(g, v, cg::greater<int>()) + 5 * cg::exclusive_scan(g, v);
    }
    const cg::coalesced_group side = cg::binary_partition(warp, v & 4);
    out[3][i] = side.thread_rank() + 64 * side.size() + 4096 * cg::reduce(side, v, cg::bit_xor<int>());
    const cg::coalesced_group same = cg::labeled_partition(warp, v % 5);
    out[4][i] = same.thread_rank() + 64 * same.size() + 4096 * cg::invoke_one_broadcast(same, [] { return 3; });

    const cg::thread_group eight = cg::tiled_partition(cg::tiled_partition(block, 32), 8);
    out[5][i] = sumThroughMemory(eight, scratch + block.thread_rank() - eight.thread_rank(), v);
    block.sync();
    out[5][i] += 3 * sumThroughMemory(block, scratch, v);

    const cg::thread_block_tile<4> four = cg::tiled_partition<4>(warp);
    int equal;
    out[6][i] = four.meta_group_rank() + 16 * four.meta_group_size() + 256 * four.match_any(v % 2);
    out[6][i] += 4096 * four.match_all(i / 6, equal);
    const Sample heaviest = cg::reduce(four, Sample{v + i / 1024.0, short(i)}, [](Sample a, Sample b) { return a.weight > b.weight ? a : b; });
    out[7][i] = heaviest.tag + 1024 * equal;

    const auto large = cg::tiled_partition<128>(block);
    const auto medium = cg::tiled_partition<64>(large);
    out[8][i] = cg::reduce(large, v, cg::plus<int>()) + 3 * unsigned(cg::reduce(medium, double(v), cg::less<double>()));
    out[8][i] += 5 * large.shfl(v, 77) + 7 * medium.meta_group_rank() + 11 * medium.any(v > 995) + 13 * medium.all(v > 5);
    out[9][i] = cg::inclusive_scan(large, v) + 3 * cg::exclusive_scan(medium, v);

    out[10][i] = grid.size() + 3 * grid.block_rank() + 5 * grid.num_blocks() + 7 * block.thread_index().y + block.dim_threads().x;
    cg::memcpy_async(block, scratch, in + 1, sizeof scratch);
    cg::wait(block);
    out[11][i] = scratch[kBlock - 1 - block.thread_rank()];
}

int main() {
    static int input[kBlock * kBlocks];
    static unsigned results[kRows][kBlock * kBlocks];
    for (int i = 0; i < kBlock * kBlocks; ++i) input[i] = (i * i * 31 + i * 7 + i / 5) % 1009;
    int* in;
    unsigned (*out)[kBlock * kBlocks];
    cudaMalloc(&in, sizeof input);
    cudaMalloc(&out, sizeof results);
    cudaMemcpy(in, input, sizeof input, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof results);
    partitions<<<kBlocks, dim3(16, kBlock / 16)>>>(in, out);
    cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
    for (int row = 0; row < kRows; ++row) {
        unsigned hash = 0;
        for (unsigned value : results[row]) hash = hash * 92821 + value;
        printf("%s %08x sample %u\n", kNames[row], hash, results[row][70]);
    }
    return 0;
}
