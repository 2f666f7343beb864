// Graphs built node by node: queries, clones, children, updates and their errors.
#include "runtime_report.h"

__device__ unsigned kept;

__global__ void step(unsigned* value, unsigned digit) { *value = *value * 10 + digit; }

static unsigned *value, *result;

static void run(cudaGraphExec_t exec) {
    MUST(cudaGraphLaunch(exec, 0));
    MUST(cudaDeviceSynchronize());
    VALUE(*result);
}

int main() {
    MUST(cudaMalloc(&value, 64));
    MUST(cudaMallocHost(&result, sizeof *result));
    cudaGraph_t graph, child, clone;
    cudaGraphNode_t fill, first, second, nested, store, load, host, node, nodes[16];
    SHOW(cudaGraphCreate(&graph, 1));
    MUST(cudaGraphCreate(&graph, 0));
    MUST(cudaGraphCreate(&child, 0));

    unsigned digit = 1;
    void* args[] = {&value, &digit};
    cudaKernelNodeParams kernel = {(void*)step, dim3(1), dim3(1), 0, args, nullptr};
    cudaMemsetParams memset = {value, 0, 7, 4, 16, 1};
    cudaHostNodeParams call = {[](void*) { *result += 1000000; }, nullptr};
    // Added out of order, so that only the edges say what runs first.
    SHOW(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
    SHOW(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &memset));
    SHOW(cudaGraphAddDependencies(graph, &fill, &first, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &fill, &first, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &fill, &fill, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, &first, &fill, nullptr, 1));
    digit = 2;
    MUST(cudaGraphAddKernelNode(&second, graph, &first, 1, &kernel));
    digit = 3;
    MUST(cudaGraphAddKernelNode(&node, child, nullptr, 0, &kernel));
    SHOW(cudaGraphAddEmptyNode(&nested, graph, &node, 1));
    SHOW(cudaGraphAddChildGraphNode(&nested, graph, &second, 1, child));
    SHOW(cudaGraphDestroy(child));
    SHOW(cudaGraphAddMemcpyNodeToSymbol(&store, graph, &nested, 1, kept, value, 4, 0, cudaMemcpyDeviceToDevice));
    SHOW(cudaGraphAddMemcpyNodeFromSymbol(&load, graph, &store, 1, result, kept, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaGraphAddHostNode(&host, graph, &load, 1, &call));
    memset.elementSize = 3;
    SHOW(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &memset));
    kernel.blockDim = dim3(2048);
    SHOW(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    kernel.blockDim = dim3(1);

    size_t count = 16;
    SHOW(cudaGraphGetNodes(graph, nodes, &count));
    for (size_t i = 0; i < count; i++) {
        cudaGraphNodeType type;
        size_t before, later;
        MUST(cudaGraphNodeGetType(nodes[i], &type));
        MUST(cudaGraphNodeGetDependencies(nodes[i], nullptr, nullptr, &before));
        MUST(cudaGraphNodeGetDependentNodes(nodes[i], nullptr, nullptr, &later));
        printf("type %d after %zu before %zu\n", type, before, later);
    }
    VALUE(nodes[15] == nullptr);
    SHOW(cudaGraphGetRootNodes(graph, nodes, &count));
    VALUE(count == 1 && nodes[0] == fill);
    cudaKernelNodeParams read;
    cudaMemcpy3DParms copy;
    SHOW(cudaGraphKernelNodeGetParams(second, &read));
    VALUE(read.func == (void*)step && *(unsigned*)read.kernelParams[1] == 2);
    SHOW(cudaGraphKernelNodeGetParams(fill, &read));
    SHOW(cudaGraphMemsetNodeGetParams(fill, &memset));
    printf("value %u size %u width %zu\n", memset.value, memset.elementSize, memset.width);
    SHOW(cudaGraphMemcpyNodeGetParams(load, &copy));
    VALUE(copy.dstPtr.ptr == result && copy.extent.width == 4);

    cudaGraphExec_t exec, other;
    SHOW(cudaGraphInstantiate(&exec, graph, 1 << 20));
    SHOW(cudaGraphInstantiate(&exec, graph));
    SHOW(cudaGraphUpload(exec, 0));
    run(exec);
    digit = 8;
    SHOW(cudaGraphExecKernelNodeSetParams(exec, second, &kernel));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, fill, &kernel));
    run(exec);
    SHOW(cudaGraphNodeSetEnabled(exec, first, 0));
    SHOW(cudaGraphNodeSetEnabled(exec, host, 0));
    run(exec);

    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphClone(&clone, graph));
    SHOW(cudaGraphNodeFindInClone(&node, second, clone));
    digit = 5;
    SHOW(cudaGraphKernelNodeSetParams(node, &kernel));
    SHOW(cudaGraphExecUpdate(exec, clone, &info));
    run(exec);
    SHOW(cudaGraphDestroyNode(node));
    SHOW(cudaGraphExecUpdate(exec, clone, &info));
    VALUE(info.result);
    run(exec);

    SHOW(cudaGraphAddDependencies(graph, &host, &fill, nullptr, 1));
    SHOW(cudaGraphInstantiate(&other, graph));
    SHOW(cudaGraphLaunch(nullptr, 0));
    SHOW(cudaGraphDestroy(nullptr));
    SHOW(cudaGraphExecDestroy(nullptr));
    SHOW(cudaGraphExecDestroy(exec));
    return 0;
}
