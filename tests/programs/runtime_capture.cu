// What stream capture records, and what it refuses.
#include <thread>
#include "runtime_report.h"

__global__ void step(unsigned* value, unsigned digit) { *value = *value * 10 + digit; }

static cudaStream_t trunk, branch;
static cudaEvent_t event;
static cudaGraph_t graph;
static unsigned* value;

static void begin(const char* title, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    printf("-- %s\n", title);
    MUST(cudaStreamBeginCapture(trunk, mode));
    step<<<1, 1, 0, trunk>>>(value, 1);
}

static void end() {
    cudaStreamCaptureStatus status;
    MUST(cudaStreamIsCapturing(trunk, &status));
    size_t nodes = 0, edges = 0;
    cudaError_t ended = cudaStreamEndCapture(trunk, &graph);
    if (ended == cudaSuccess) {
        MUST(cudaGraphGetNodes(graph, nullptr, &nodes));
        MUST(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
    }
    printf("status %d end %s nodes %zu edges %zu\n", status, cudaGetErrorName(ended), nodes, edges);
    cudaGetLastError();
}

static void fork() {
    MUST(cudaEventRecord(event, trunk));
    MUST(cudaStreamWaitEvent(branch, event));
}

static void replay(int times) {
    cudaGraphExec_t exec;
    MUST(cudaMemset(value, 0, sizeof *value));
    MUST(cudaGraphInstantiate(&exec, graph));
    while (times--) MUST(cudaGraphLaunch(exec, trunk));
    VALUE(digest(value, 1));
}

int main() {
    unsigned host, *more;
    cudaStreamCaptureStatus status;
    cudaEvent_t outside;
    MUST(cudaMalloc(&value, sizeof *value));
    MUST(cudaStreamCreate(&trunk));
    MUST(cudaStreamCreate(&branch));
    MUST(cudaEventCreate(&event));
    MUST(cudaEventCreate(&outside));
    MUST(cudaEventRecord(outside, branch));
    step<<<1, 1>>>(value, 0);
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(trunk, (cudaStreamCaptureMode)5));
    SHOW(cudaStreamEndCapture(trunk, &graph));

    begin("twice");
    SHOW(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    end();
    begin("synchronize");
    SHOW(cudaStreamSynchronize(trunk));
    SHOW(cudaMemsetAsync(value, 0, 4, trunk));
    end();
    begin("query");
    SHOW(cudaStreamQuery(trunk));
    end();
    begin("device synchronize", cudaStreamCaptureModeRelaxed);
    SHOW(cudaDeviceSynchronize());
    end();
    begin("allocate");
    SHOW(cudaMalloc(&more, 4));
    end();
    begin("allocate, relaxed", cudaStreamCaptureModeRelaxed);
    SHOW(cudaMalloc(&more, 4));
    end();
    begin("allocate, with the thread relaxed");
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    MUST(cudaThreadExchangeStreamCaptureMode(&mode));
    SHOW(cudaMalloc(&more, 4));
    MUST(cudaThreadExchangeStreamCaptureMode(&mode));
    end();
    begin("another thread", cudaStreamCaptureModeThreadLocal);
    std::thread([&] { SHOW(cudaMalloc(&more, 4)); }).join();
    end();
    begin("default stream");
    SHOW(cudaStreamIsCapturing(0, &status));
    SHOW(cudaMemcpy(&host, value, 4, cudaMemcpyDeviceToHost));
    end();
    begin("bad launch");
    step<<<0, 1, 0, trunk>>>(value, 1);
    SHOW(cudaPeekAtLastError());
    end();
    begin("callback");
    SHOW(cudaStreamAddCallback(trunk, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
    end();
    begin("captured event");
    MUST(cudaEventRecord(event, trunk));
    SHOW(cudaEventQuery(event));
    end();
    begin("outside event");
    SHOW(cudaStreamWaitEvent(trunk, outside));
    end();
    begin("unjoined");
    fork();
    step<<<1, 1, 0, branch>>>(value, 2);
    end();
    SHOW(cudaStreamIsCapturing(branch, &status));
    VALUE(status);
    begin("forked, with no work");
    fork();
    end();
    SHOW(cudaEventQuery(event));
    SHOW(cudaStreamWaitEvent(branch, event));

    begin("fork and join");
    fork();
    step<<<1, 1, 0, branch>>>(value, 2);
    MUST(cudaEventRecord(event, branch));
    MUST(cudaStreamWaitEvent(trunk, event));
    const cudaGraphNode_t* after;
    size_t count;
    unsigned long long id, branchId;
    SHOW(cudaStreamGetCaptureInfo(trunk, &status, &id, nullptr, &after, nullptr, &count));
    MUST(cudaStreamGetCaptureInfo(branch, &status, &branchId));
    printf("dependencies %zu same capture %d\n", count, id == branchId);
    step<<<1, 1, 0, trunk>>>(value, 3);
    end();
    replay(2);

    cudaGraphExec_t inner;
    MUST(cudaGraphInstantiate(&inner, graph));
    begin("graph launch");
    SHOW(cudaGraphLaunch(inner, trunk));
    end();

    begin("scratch memory and a host function");
    static int calls;
    MUST(cudaMallocAsync(&more, 4, trunk));
    MUST(cudaMemcpyAsync(more, value, 4, cudaMemcpyDeviceToDevice, trunk));
    step<<<1, 1, 0, trunk>>>(more, 7);
    MUST(cudaMemcpyAsync(value, more, 4, cudaMemcpyDeviceToDevice, trunk));
    MUST(cudaFreeAsync(more, trunk));
    MUST(cudaLaunchHostFunc(trunk, [](void*) { calls++; }, nullptr));
    end();
    replay(3);
    VALUE(calls);

    begin("ended elsewhere");
    fork();
    SHOW(cudaStreamEndCapture(branch, &graph));
    end();
    begin("ended by another thread");
    std::thread([&] { SHOW(cudaStreamEndCapture(trunk, &graph)); }).join();
    SHOW(cudaStreamIsCapturing(trunk, &status));
    VALUE(status);
    return 0;
}
