//! Launches a CUDA kernel on `Storage`: `cargo run --example saxpy`.

use anywarp::{Device, LaunchConfig, Result, Storage};

const SOURCE: &str = "
__global__ void saxpy(float a, const float* x, float* y, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}";

const COUNT: u32 = 1_000_000;
const BLOCK: u32 = 256;

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let saxpy = anywarp::compile_cuda(SOURCE, &[], device)?.kernel("saxpy")?;

    let ramp: Vec<f32> = (0..COUNT).map(|i| i as f32).collect();
    let (x, y) = (Storage::from_slice(&ramp, device)?, Storage::from_slice(&ramp, device)?);
    // SAFETY: the kernel touches `COUNT` elements of each array.
    unsafe { saxpy.launch(LaunchConfig::new(COUNT.div_ceil(BLOCK), BLOCK), &[&2.0f32, &x, &y, &COUNT]) }?;

    let y = y.to_vec()?;
    assert!(y.iter().zip(&ramp).all(|(y, x)| *y == 3.0 * x));
    println!("y starts {:?} on {}", &y[..4], device.capabilities()?.name);
    Ok(())
}
