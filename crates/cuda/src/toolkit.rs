//! What builds written for NVIDIA's toolkit mention of it.

use std::ffi::OsStr;
use std::path::Path;

/// Libraries whose part the runtime library plays.
const RUNTIME_LIBRARIES: [&str; 10] = [
    "cublas",
    "cublas_static",
    "cublasLt",
    "cublasLt_static",
    "cuda",
    "cudart",
    "cudart_static",
    "cudadevrt",
    "culibos",
    "nvToolsExt",
];

/// The toolkit's other libraries: how their files' names start, and what they are called.
const OTHER_LIBRARIES: [(&str, &str); 13] = [
    ("cublasXt", "cuBLASXt"),
    ("cublas_device", "cuBLAS in device code"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("curand", "cuRAND"),
    ("cusolver", "cuSOLVER"),
    ("cusparse", "cuSPARSE"),
    ("nccl", "NCCL"),
    ("npp", "NPP"),
    ("nvrtc", "NVRTC"),
    ("thrust/", "Thrust"),
    ("cub/", "CUB"),
    ("cuda/", "libcu++"),
];

/// NVIDIA's libraries work only with NVIDIA's runtime, and makefiles often list ones they never
/// call, so they stay out of the link.
pub fn is_library(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| RUNTIME_LIBRARIES.contains(&name) || product_of(name).is_some())
}

/// The library that a header or `-l` name belongs to.
pub fn product_of(file: &str) -> Option<&'static str> {
    OTHER_LIBRARIES.iter().find(|(start, _)| file.starts_with(start)).map(|&(_, product)| product)
}

/// Searching such a folder would mix NVIDIA's headers with ours.
pub fn is_include_folder(folder: &Path) -> bool {
    folder.join("crt/host_config.h").exists()
}
