// Streams, their attributes and callbacks, and events, with their errors.
#include <thread>
#include "runtime_report.h"

__global__ void step(unsigned* value, unsigned digit) { *value = *value * 10 + digit; }

static void hostStep(void* value) { *(unsigned*)value = *(unsigned*)value * 10 + 9; }

int main() {
    cudaStream_t plain, apart, urgent;
    unsigned flags, *value, *alias;
    int least, greatest, priority, device;
    unsigned long long first, second;
    SHOW(cudaStreamCreate(nullptr));
    SHOW(cudaStreamCreateWithFlags(&plain, 8));
    SHOW(cudaStreamCreate(&plain));
    SHOW(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
    SHOW(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    SHOW(cudaDeviceGetStreamPriorityRange(nullptr, nullptr));
    SHOW(cudaStreamCreateWithPriority(&urgent, 0, -1000));
    SHOW(cudaStreamGetPriority(urgent, &priority));
    VALUE(priority == greatest && greatest <= least);
    for (cudaStream_t stream : {plain, apart, (cudaStream_t)0, cudaStreamLegacy, cudaStreamPerThread}) {
        MUST(cudaStreamGetFlags(stream, &flags));
        MUST(cudaStreamGetDevice(stream, &device));
        printf("flags %u device %d query %s\n", flags, device, cudaGetErrorName(cudaStreamQuery(stream)));
    }
    MUST(cudaStreamGetId(plain, &first));
    MUST(cudaStreamGetId(apart, &second));
    VALUE(first != second);
    MUST(cudaStreamGetId(cudaStreamPerThread, &first));
    std::thread([&] { MUST(cudaStreamGetId(cudaStreamPerThread, &second)); }).join();
    VALUE(first != second);
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaStreamDestroy(cudaStreamPerThread));

    cudaStreamAttrValue attribute = {};
    attribute.syncPolicy = cudaSyncPolicyYield;
    SHOW(cudaStreamSetAttribute(plain, cudaStreamAttributeSynchronizationPolicy, &attribute));
    SHOW(cudaStreamCopyAttributes(apart, plain));
    attribute.syncPolicy = cudaSyncPolicyAuto;
    SHOW(cudaStreamGetAttribute(apart, cudaStreamAttributeSynchronizationPolicy, &attribute));
    VALUE(attribute.syncPolicy);
    SHOW(cudaStreamSetAttribute(plain, cudaLaunchAttributeCooperative, &attribute));

    cudaEvent_t start, stop, untimed, unused;
    float ms = -1;
    SHOW(cudaEventCreateWithFlags(&start, 0x40));
    SHOW(cudaEventCreateWithFlags(&start, cudaEventInterprocess));
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&stop, cudaEventBlockingSync));
    MUST(cudaEventCreate(&unused));
    MUST(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    SHOW(cudaEventQuery(unused));
    SHOW(cudaEventSynchronize(unused));
    SHOW(cudaStreamWaitEvent(plain, unused));

    // The default stream orders blocking streams; an event orders the other.
    MUST(cudaHostAlloc(&value, sizeof *value, cudaHostAllocMapped));
    MUST(cudaHostGetDevicePointer(&alias, value, 0));
    *value = 0;
    MUST(cudaEventRecord(start, plain));
    step<<<1, 1, 0, plain>>>(alias, 1);
    step<<<1, 1>>>(alias, 2);
    step<<<1, 1, 0, cudaStreamPerThread>>>(alias, 3);
    MUST(cudaEventRecord(untimed, cudaStreamPerThread));
    MUST(cudaStreamWaitEvent(apart, untimed));
    MUST(cudaLaunchHostFunc(apart, hostStep, value));
    step<<<1, 1, 0, apart>>>(alias, 4);
    static cudaStream_t seen;
    MUST(cudaStreamAddCallback(apart, [](cudaStream_t stream, cudaError_t status, void* data) {
        seen = stream;
        *(unsigned*)data = *(unsigned*)data * 10 + status;
    }, value, 0));
    MUST(cudaEventRecord(stop, apart));
    SHOW(cudaEventSynchronize(stop));
    VALUE(*value);
    VALUE(seen == apart);

    SHOW(cudaEventElapsedTime(&ms, start, stop));
    VALUE(ms >= 0);
    SHOW(cudaEventElapsedTime(&ms, start, untimed));
    SHOW(cudaEventElapsedTime(&ms, start, unused));
    SHOW(cudaEventElapsedTime(nullptr, start, stop));
    SHOW(cudaEventElapsedTime(&ms, nullptr, stop));
    SHOW(cudaEventRecord(nullptr));
    SHOW(cudaEventQuery(nullptr));
    SHOW(cudaEventDestroy(nullptr));
    SHOW(cudaEventRecordWithFlags(start, plain, 8));
    SHOW(cudaEventRecordWithFlags(start, plain, cudaEventRecordExternal));
    SHOW(cudaStreamWaitEvent(plain, nullptr));
    SHOW(cudaStreamWaitEvent(plain, start, 8));
    SHOW(cudaLaunchHostFunc(plain, nullptr, nullptr));
    SHOW(cudaStreamAddCallback(plain, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 1));

    // Destroying a stream lets its work finish.
    step<<<1, 1, 0, urgent>>>(alias, 5);
    SHOW(cudaStreamDestroy(urgent));
    SHOW(cudaDeviceSynchronize());
    VALUE(*value);
    SHOW(cudaEventDestroy(start));
    return 0;
}
