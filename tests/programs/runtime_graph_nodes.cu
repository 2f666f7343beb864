// Nodes described by cudaGraphNodeParams, memory that graphs allocate, event nodes, and capture into a graph.
#include "runtime_report.h"

__global__ void step(unsigned* value, unsigned digit) { *value = *value * 10 + digit; }

static cudaGraph_t graph;
static cudaGraphNode_t last;

static cudaGraphNode_t append(cudaGraphNodeParams& params) {
    cudaGraphNode_t after = last;
    MUST(cudaGraphAddNode(&last, graph, after ? &after : nullptr, nullptr, after ? 1 : 0, &params));
    return last;
}

int main() {
    cudaStream_t stream;
    cudaEvent_t event, read;
    cudaGraphExec_t exec;
    unsigned* result;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaEventCreate(&event));
    MUST(cudaMallocHost(&result, sizeof *result));
    MUST(cudaGraphCreate(&graph, 0));

    cudaGraphNodeParams allocate = {cudaGraphNodeTypeMemAlloc};
    allocate.alloc.poolProps.allocType = cudaMemAllocationTypePinned;
    allocate.alloc.poolProps.location = {cudaMemLocationTypeDevice, 0};
    allocate.alloc.bytesize = 16;
    append(allocate);
    unsigned* value = (unsigned*)allocate.alloc.dptr;

    cudaGraphNodeParams fill = {cudaGraphNodeTypeMemset};
    fill.memset = {value, 0, 4, 4, 4, 1};
    append(fill);

    unsigned digit = 1;
    void* args[] = {&value, &digit};
    cudaGraphNodeParams kernel = {cudaGraphNodeTypeKernel};
    kernel.kernel.func = (void*)step;
    kernel.kernel.gridDim = kernel.kernel.blockDim = dim3(1);
    kernel.kernel.kernelParams = args;
    cudaGraphNode_t launch = append(kernel);

    SHOW(cudaStreamBeginCaptureToGraph(stream, graph, &last, nullptr, 1, cudaStreamCaptureModeGlobal));
    step<<<1, 1, 0, stream>>>(value, 2);
    const cudaGraphNode_t* tips;
    size_t count;
    cudaStreamCaptureStatus status;
    MUST(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &tips, nullptr, &count));
    last = tips[0];
    digit = 3;
    append(kernel);
    SHOW(cudaStreamUpdateCaptureDependencies(stream, &last, nullptr, 1, cudaStreamSetCaptureDependencies));
    SHOW(cudaStreamEndCapture(stream, &graph));

    cudaGraphNodeParams copy = {cudaGraphNodeTypeMemcpy};
    copy.memcpy.copyParams.srcPtr = make_cudaPitchedPtr(value, 4, 4, 1);
    copy.memcpy.copyParams.dstPtr = make_cudaPitchedPtr(result, 4, 4, 1);
    copy.memcpy.copyParams.extent = make_cudaExtent(4, 1, 1);
    copy.memcpy.copyParams.kind = cudaMemcpyDeviceToHost;
    append(copy);

    cudaGraphNodeParams record = {cudaGraphNodeTypeEventRecord};
    record.eventRecord.event = event;
    SHOW(cudaGraphEventRecordNodeGetEvent(append(record), &read));
    VALUE(read == event);

    SHOW(cudaGraphInstantiate(&exec, graph));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaEventSynchronize(event));
    VALUE(*result);

    // The memory outlives the launch, and must be freed before the next.
    VALUE(digest(value, 4));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaFreeAsync(value, stream));
    digit = 9;
    SHOW(cudaGraphExecNodeSetParams(exec, launch, &kernel));
    SHOW(cudaGraphLaunch(exec, stream));
    SHOW(cudaStreamSynchronize(stream));
    VALUE(*result);
    SHOW(cudaGraphExecDestroy(exec));
    SHOW(cudaGraphDestroy(graph));
    SHOW(cudaFree(value));
    return 0;
}
