//! Flash attention on a CPU.

mod backward;
mod block;
mod decode;
mod forward;
mod product;
mod rows;
mod scores;
mod tiles;

use anywarp_core::{Result, Stream};

use super::{Gradients, Problem};
use crate::cpu::simd::{Floats, with_floats};
use crate::cpu::{self, cache};
use crate::{Path, PathKind};

pub fn forward(stream: &Stream, problem: &Problem) -> Result<Path> {
    // SAFETY: the processor has these vectors.
    let is_decoding = with_floats!(V => unsafe { forward::run::<V>(stream, problem, threads(stream)?) })?;
    if !is_decoding {
        return Ok(cpu::path());
    }
    let name = match with_floats!(V => V::ISA) {
        "avx512" => "avx512 decoding",
        "avx2" => "avx2 decoding",
        "neon" => "neon decoding",
        _ => "plain decoding",
    };
    Ok(Path::new(PathKind::Cpu, name))
}

pub fn backward(stream: &Stream, problem: &Problem, gradients: &Gradients) -> Result<Path> {
    // SAFETY: the processor has these vectors.
    with_floats!(V => unsafe { backward::run::<V>(stream, problem, gradients, threads(stream)?) })?;
    Ok(cpu::path())
}

fn threads(stream: &Stream) -> Result<usize> {
    Ok(stream.device().capabilities()?.multiprocessors as usize)
}

/// Into how many shares to cut each of some equal tasks, so that the threads finish together.
fn shares(tasks: usize, threads: usize) -> usize {
    let enough = (4 * threads).div_ceil(tasks);
    (1..enough).find(|shares| (tasks * shares).is_multiple_of(threads)).unwrap_or(enough)
}

/// The columns for which `copies` rows each fill half of the second-level cache.
fn widest_block(problem: &Problem, copies: usize) -> usize {
    (cache::level_2_bytes() / 2 / (copies * problem.size * size_of::<f32>()) / 64 * 64).clamp(128, 512)
}

/// Guesses the time of so many `products` of `columns` with the keys that they see.
fn nanos<V: Floats>(problem: &Problem, columns: usize, products: usize) -> f32 {
    let keys = problem.keys.min(problem.behind + problem.ahead + 1) + 16;
    keys as f32 * columns as f32 * (products * problem.size + 16) as f32 / (5 * V::LANES) as f32
}
