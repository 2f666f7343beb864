//! Bad pointers give errors: those that a kernel reads from memory, and those given to cuBLAS.

use anywarp_core::Device;
use anywarp_cuda::bundle::RUNTIME_FILE;

use crate::sandbox::Sandbox;

const PROGRAM: &str = r#"
#include <cstring>
__global__ void copy(int** ends) { *ends[1] = *ends[0]; }
int main(int, char** words) {
    int *memory, **stored;
    cudaMalloc(&memory, 64);
    cudaMalloc(&stored, 16);
    int* ends[] = {memory, memory + 4};
    int*& end = ends[strcmp(words[2], "store") == 0];
    if (strcmp(words[1], "null") == 0) end = nullptr;
    if (strcmp(words[1], "misaligned") == 0) end = (int*)((char*)end + 2);
    cudaMemcpy(stored, ends, 16, cudaMemcpyHostToDevice);
    copy<<<1, 1>>>(stored);
    printf("%s", cudaGetErrorName(cudaDeviceSynchronize()));
}"#;

#[test]
fn null_and_misaligned_stored_pointers_give_cudas_errors() {
    let sandbox = Sandbox::new();
    sandbox.write("copy.cu", PROGRAM);
    // It may lead to the Vulkan loader, but must not to an old runtime in cargo's folders.
    let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|it| !it.join(RUNTIME_FILE).exists());
    let libraries = std::env::join_paths(folders).unwrap();
    let present = Device::all().into_iter().filter(|it| ["metal", "vulkan", "wgpu"].contains(&it.kind()));
    for device in present.map(|it| it.to_string()).chain(["metal-sim".into()]) {
        for (case, error) in [
            ("good load", "cudaSuccess"),
            ("null load", "cudaErrorIllegalAddress"),
            ("null store", "cudaErrorIllegalAddress"),
            ("misaligned load", "cudaErrorMisalignedAddress"),
            ("misaligned store", "cudaErrorMisalignedAddress"),
        ] {
            let mut run = sandbox.anywarp(&format!("run copy.cu --device {device} -- {case}"));
            let output = run.env("LD_LIBRARY_PATH", &libraries).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), error, "{case} on {device}: {output:?}");
        }
    }
}

#[test]
fn a_cublas_batch_far_past_its_output_is_refused() {
    let sandbox = Sandbox::new();
    let program = r#"
#include <cublas_v2.h>
int main() {
    cublasHandle_t handle;
    cublasCreate(&handle);
    float *a, *c, one = 1;
    cudaMalloc(&a, 64), cudaMalloc(&c, 64);
    auto n = CUBLAS_OP_N;
    auto status = cublasSgemmStridedBatched(handle, n, n, 4, 4, 4, &one, a, 4, 0, a, 4, 0, &one, c, 4, 16, 2000000000);
    printf("%s", cublasGetStatusName(status));
}"#;
    sandbox.write("batch.cu", program);
    let output = sandbox.anywarp("run batch.cu").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "CUBLAS_STATUS_INVALID_VALUE", "{output:?}");
}
