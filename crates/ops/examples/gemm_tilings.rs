//! Prints a GPU's rate for each tiling and layout, and then for the tuned choice.
//!
//! Usage: `gemm_tilings f16|bf16|f32|f64|i8 M N K [LAYOUT...]`. A layout is `nn`, `nt`, `tn` or `tt`,
//! where `t` is a transposed factor. `ANYWARP_DEVICE` names the device.

use std::error::Error;
use std::time::{Duration, Instant};

use anywarp_core::{Device, Numeric, Storage, Stream, bf16, f16};
use anywarp_ops::{Gemm, Path, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WARM_UP: Duration = Duration::from_millis(100);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [dtype, m, n, k, layouts @ ..] = &arguments[..] else {
        return Err("usage: gemm_tilings TYPE M N K [LAYOUT...]".into());
    };
    let measure = match dtype.as_str() {
        "f16" => measure::<f16, f16>,
        "bf16" => measure::<bf16, bf16>,
        "f32" => measure::<f32, f32>,
        "f64" => measure::<f64, f64>,
        "i8" => measure::<i8, i32>,
        _ => return Err(format!("no GEMM in {dtype}").into()),
    };
    let layouts = if layouts.is_empty() { &["nn".to_owned()] } else { layouts };
    layouts.iter().try_for_each(|layout| measure([m.parse()?, n.parse()?, k.parse()?], layout))
}

fn measure<In: Numeric, Out: Numeric>([m, n, k]: [usize; 3], layout: &str) -> Result<()> {
    let device = Device::from_env()?;
    let stream = Stream::new(device)?;
    // Zeros would take less power, and so run at a higher clock rate.
    let scale = if In::DTYPE.is_float() { 1.0 } else { 100.0 };
    let random: Vec<In> = (0..65_521).map(|_| In::from_f64((2.0 * fastrand::f64() - 1.0) * scale)).collect();
    let factor = |rows: usize, columns: usize, is_transposed| {
        let storage = Storage::from_slice(&random.repeat((rows * columns).div_ceil(random.len())), device)?;
        Tensor::strided(&storage, &[rows, columns], &if is_transposed { [1, rows] } else { [columns, 1] })
    };
    let (a, b) = (factor(m, k, layout.starts_with('t'))?, factor(k, n, layout.ends_with('t'))?);
    let c = Tensor::new(&Storage::<Out>::zeros(m * n, device)?, &[m, n])?;

    let runs = if device.capabilities()?.is_software { 1 } else { 10 };
    let report = |gemm: &Gemm, path: &Path, note: &str| -> Result<()> {
        // A GPU may have lowered its clock rate while the kernel compiled.
        let warm_up = Instant::now();
        while runs > 1 && warm_up.elapsed() < WARM_UP {
            gemm.run(&stream, &a, &b, &c)?;
            stream.synchronize()?;
        }
        let start = stream.record()?;
        (0..runs).try_for_each(|_| gemm.run(&stream, &a, &b, &c).map(drop))?;
        let end = stream.record()?;
        end.synchronize()?;
        let seconds = end.elapsed_since(&start)?.as_secs_f64() / f64::from(runs);
        let (rate, micros) = (2e-12 * (m * n * k) as f64 / seconds, 1e6 * seconds);
        println!(
            "{device} {} {m}x{n}x{k} {layout} {rate:7.1} TFLOP/s {micros:9.1} us  {path}{note}",
            In::DTYPE
        );
        Ok(())
    };
    let mut seen = Vec::new();
    loop {
        let gemm = Gemm::new().tiling(seen.len());
        let path = gemm.run(&stream, &a, &b, &c)?;
        if seen.contains(&path) {
            return report(&Gemm::new(), &Gemm::new().run(&stream, &a, &b, &c)?, " (chosen)");
        }
        report(&gemm, &path, "")?;
        seen.push(path);
    }
}
