//! Convolution on a CPU.
//!
//! Vectors mostly run along channels. A task takes a band of rows, and sees it as channels-last f32: where
//! it lies if it is that already, and else in a copy that stays in the cache. Nothing is unfolded or padded.
//! Kernels find what each tap reads in a table of addresses, in which padding is a pixel of zeros.

pub mod bands;
mod depthwise;
mod direct;
mod filters;
mod gradient;
pub mod image;
mod plane;
mod scattered;
mod streamed;
mod tile;
mod transforms;
mod winograd;
mod winograd_gradient;

use anywarp_core::{Result, Stream};

use self::bands::Region;
use self::image::{Image, Pixels};
use super::pass::{Pass, sizes};
use super::window::Axis;
use crate::cpu::simd::{Floats, with_floats};
use crate::cpu::{self, Line};
use crate::{Path, PathKind};

/// The pixels from which an image is worth a matrix product of its own.
const LEAST_MATRIX_ROWS: usize = 128;

macro_rules! path {
    ($isa:expr, $method:literal) => {{
        let detail = match $isa {
            "avx512" => concat!("avx512 ", $method),
            "avx2" => concat!("avx2 ", $method),
            "neon" => concat!("neon ", $method),
            _ => concat!("plain ", $method),
        };
        Path::new(PathKind::Cpu, detail)
    }};
}

pub fn run(stream: &Stream, pass: &Pass) -> Result<Path> {
    with_floats!(V => run_with::<V>(stream, pass))
}

fn run_with<V: Floats>(stream: &Stream, pass: &Pass) -> Result<Path> {
    let with = |pass: &Pass, method: unsafe fn(&Job) -> Result<()>| {
        let (job, bias) = (Job::new(stream, pass)?, pass.bias.as_ref().unwrap_or(&pass.input));
        // SAFETY: the processor has `V`, the pass has been checked, and its tensors are held.
        cpu::run(stream, &[&pass.input, &pass.weight, bias], &[&pass.output], || unsafe { method(&job) })
    };
    if is_depthwise(pass) {
        return with(pass, depthwise::run::<V>).map(|()| path!(V::ISA, "depthwise"));
    } else if scattered::pays::<V>(pass) {
        return with(pass, scattered::run::<V>).map(|()| path!(V::ISA, "scattered"));
    }
    let threads = threads(stream)?;
    pass.by_phases(stream, |pass| match pass.as_matrices() {
        Some(matrices) if matrices[0].shape()[1] >= LEAST_MATRIX_ROWS => pass.multiply(stream, &matrices),
        _ if streamed::pays::<V>(pass, threads) => {
            with(pass, streamed::run::<V>).map(|()| path!(V::ISA, "streamed"))
        }
        _ if winograd::pays(pass) => with(pass, winograd::run::<V>).map(|()| path!(V::ISA, "winograd")),
        _ => with(pass, direct::run::<V>).map(|()| path!(V::ISA, "direct")),
    })
}

pub fn weight_gradient(stream: &Stream, pass: &Pass) -> Result<Path> {
    let job = Job::new(stream, pass)?;
    cpu::run(stream, &[&pass.input, &pass.output], &[&pass.weight], || {
        // SAFETY: the processor has `V`, the pass has been checked, and its tensors are held.
        with_floats!(V => unsafe { gradient::run::<V>(&job) })
    })?;
    let isa = with_floats!(V => V::ISA);
    Ok(if is_depthwise(pass) {
        path!(isa, "depthwise")
    } else if winograd::pays(pass) {
        path!(isa, "winograd")
    } else {
        path!(isa, "direct")
    })
}

fn threads(stream: &Stream) -> Result<usize> {
    Ok(stream.device().capabilities()?.multiprocessors as usize)
}

fn is_depthwise(pass: &Pass) -> bool {
    matches!(sizes(&pass.weight), [groups, 1, 1] if groups > 1)
}

/// A pass, as tasks use it.
struct Job<'a> {
    pass: &'a Pass,
    input: Image,
    output: Image,
    groups: usize,
    /// Of each group, as is the depth.
    filters: usize,
    depth: usize,
    taps: usize,
    threads: usize,
}

impl Job<'_> {
    fn new<'a>(stream: &Stream, pass: &'a Pass) -> Result<Job<'a>> {
        let [groups, filters, depth, rows, columns] = sizes(&pass.weight);
        let threads = threads(stream)?;
        let (input, output) = (Image::of(&pass.input), Image::of(&pass.output));
        Ok(Job { pass, input, output, groups, filters, depth, taps: rows * columns, threads })
    }

    /// What these outputs read.
    fn reach(&self, outputs: &Region) -> Region {
        outputs.reach(self.pass.axes, self.pass.taps(), &self.output, &self.input)
    }

    /// Fills `count` lanes, and zeros the rest of `room`.
    unsafe fn read_bias(&self, first: usize, count: usize, to: *mut f32, room: usize) {
        // SAFETY: the caller has the room, and the bias has those filters.
        unsafe {
            to.write_bytes(0, room);
            if let Some(bias) = &self.pass.bias {
                Line::along(bias, 0).from(first).read(std::slice::from_raw_parts_mut(to, count));
            }
        }
    }

    /// Lists the address that each tap of each output reads, in a row of `pitch` entries for each tap.
    /// `zeros` stands for padding, and fills each row's rest.
    unsafe fn list_taps(
        &self,
        outputs: &Region,
        input: Pixels,
        zeros: *const f32,
        table: Table,
        pitch: usize,
    ) {
        let ([down, across], [rows, columns]) = (self.pass.axes, self.pass.taps());
        let ([_, _, height, width], length) = (self.input.shape, outputs.columns.len());
        // SAFETY: the caller has that many entries.
        let table = unsafe { std::slice::from_raw_parts_mut(table, self.taps * pitch) };
        table.fill(zeros.cast_mut());
        for column in 0..columns {
            let reads = |&output: &usize| across.input(output, column, width).is_some();
            let (Some(first), Some(last)) =
                (outputs.columns.clone().find(reads), outputs.columns.clone().rfind(reads))
            else {
                continue;
            };
            let Axis { stride, divisor, .. } = across;
            let (x, step) =
                (across.position(first, column) as usize / divisor, stride.wrapping_mul(input.pitch()));
            for (line, [image, output]) in outputs.lines(self.output.shape[2]).enumerate() {
                for row in 0..rows {
                    let Some(y) = down.input(output, row, height) else { continue };
                    let start =
                        (row * columns + column) * pitch + line * length + first - outputs.columns.start;
                    let (entries, address) =
                        (&mut table[start..=start + last - first], input.at(image, y, x));
                    let set =
                        |(index, entry): (usize, &mut *mut f32)| *entry = address.wrapping_add(index * step);
                    match divisor {
                        1 => entries.iter_mut().enumerate().for_each(set),
                        _ => entries.iter_mut().step_by(divisor).enumerate().for_each(set),
                    }
                }
            }
        }
    }
}

/// Addresses of pixels.
type Table = *mut *mut f32;

/// The f32s of scratch that hold a table.
const fn table_room(entries: usize) -> usize {
    entries * size_of::<usize>() / size_of::<f32>()
}

/// A guess at the time of this many vector multiplications.
fn nanos(multiplications: usize) -> f32 {
    0.2 * multiplications as f32
}
