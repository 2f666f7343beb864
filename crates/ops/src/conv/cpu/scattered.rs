//! Too few filters to fill a vector, as in the gradient of a colour image.
//!
//! The columns of the window share vectors with the filters. A product over the channels and the window's rows
//! gives what each input pixel adds to a run of outputs, and the runs are added where they overlap.

use anywarp_core::Result;

use super::bands::{Bands, Region};
use super::filters::Blocks;
use super::image::Image;
use super::plane::{Place, Plane};
use super::tile::{Product, ROWS, ZEROS, list_rows, panel};
use super::{Job, Table, nanos, table_room};
use crate::conv::pass::{Pass, sizes};
use crate::cpu::cache::with_scratch;
use crate::cpu::parallel_tasks;
use crate::cpu::simd::Floats;

/// The products that may be summed in registers at once, which bounds the rounding error.
const MOST_TERMS: usize = 4096;

/// Whether it applies, and fills more lanes. The pass can have divisors.
pub fn pays<V: Floats>(pass: &Pass) -> bool {
    let ([groups, filters, depth, rows, columns], across) = (sizes(&pass.weight), pass.axes[1]);
    groups == 1
        && filters <= (V::LANES / 2).max(3).min(V::LANES)
        && (8..=MOST_TERMS / rows).contains(&depth)
        && pass.axes.iter().all(|axis| axis.stride == 1)
        && across.dilation.abs() == 1
        && columns >= across.divisor.max(2)
}

/// # Safety
/// The processor has `V`, the job's tensors are held, and it [`pays`].
pub unsafe fn run<V: Floats>(job: &Job) -> Result<()> {
    let (&Job { filters, depth, .. }, [rows, columns]) = (job, job.pass.taps());
    let (strides, pitch) =
        (job.pass.weight.strides(), (columns * filters).next_multiple_of(V::LANES) + V::LANES);
    // Makes `[channel][place in the run][filter]`.
    // SAFETY: a block has room for a row of the window, and a spare vector for each channel.
    let make = |row: usize, _, to: *mut f32| unsafe {
        to.write_bytes(0, depth * pitch);
        for place in 0..columns {
            let column = if job.pass.axes[1].dilation < 0 { place } else { columns - 1 - place };
            let start = Place::of(&job.pass.weight).offset(row * strides[3] + column * strides[4]);
            Plane { start, size: [depth, filters], strides: [strides[2], strides[1]] }
                .read::<V>(to.add(place * filters), pitch);
        }
    };
    let blocks = Blocks::new([rows, 1], depth * pitch, true, &make)?;
    let total = nanos(job.pass.input.len().saturating_mul(rows * (pitch / V::LANES - 1)));
    let [batch, _, height, width] = job.output.shape;
    let (bands, _) = Bands::new([batch * height, 1], 16).shared(1, [2.0, 0.0], job.threads, total);
    parallel_tasks(bands.count(), total / bands.count() as f32, &|task| {
        // SAFETY: no two tasks write the same outputs.
        unsafe { band::<V>(job, &blocks, pitch, Region { columns: 0..width, ..bands.get(task) }) }
    });
    Ok(())
}

unsafe fn band<V: Floats>(job: &Job, blocks: &Blocks, pitch: usize, region: Region) {
    let (&Job { filters, depth, .. }, [rows, columns], [down, across]) =
        (job, job.pass.taps(), job.pass.axes);
    let (Image { start, shape, strides }, [_, _, height, pixels]) = (job.output, job.input.shape);
    // The first run starts at this output. A line of sums has room for the runs and for the outputs.
    let origin = -across.position(0, 0).max(across.position(0, columns - 1));
    let [first_run, first_output] = [origin, -origin].map(|it| it.max(0) as usize);
    let length = (first_output + shape[3]).max(first_run + (pixels - 1) * across.divisor + columns);
    let (run, entries) = (columns * filters, pixels.next_multiple_of(ROWS));
    let input = job.input.scalar_piece::<V>(job.reach(&region), 0..depth);
    let rooms = [
        input.room(),
        pixels * pitch,
        length * filters + V::LANES,
        pitch,
        table_room(rows * entries),
        table_room(entries),
    ];
    // SAFETY: each array has the room that its use needs.
    with_scratch(rooms, |[copy, runs, line, bias, a, c]: [*mut f32; 6]| unsafe {
        let (input, a, c): (_, Table, Table) = (input.load::<V>(copy), a.cast(), c.cast());
        let weights = |row: usize| blocks.get(row, 0, std::ptr::null_mut());
        job.read_bias(0, filters, bias, pitch);
        list_rows(runs, pixels, pitch, c);
        for [image, row] in region.lines(shape[2]) {
            // The taps that read something are evenly spaced.
            let (mut taps, mut b, mut apart) = (0, weights(0), 0);
            for (tap, y) in (0..rows).filter_map(|tap| Some((tap, down.input(row, tap, height)?))) {
                list_rows(input.at(image, y, 0), pixels, input.pitch(), a.add(taps * entries));
                match taps {
                    0 => b = weights(tap),
                    1 => apart = weights(tap).offset_from_unsigned(b),
                    _ => {}
                }
                taps += 1;
            }
            for first in (0..run).step_by(panel::<V>()) {
                let product = Product {
                    rows: pixels,
                    columns: panel::<V>().min(run - first),
                    taps,
                    steps: depth,
                    a,
                    a_offset: 0,
                    a_pitch: entries,
                    b: b.add(first),
                    b_strides: [apart, pitch],
                    c,
                    c_offset: first,
                    start: Some(ZEROS.as_ptr()),
                };
                product.run::<V>();
            }
            V::enable(
                #[inline(always)]
                || {
                    (0..length).for_each(
                        #[inline(always)]
                        |place| V::load(bias).store(line.add(place * filters)),
                    );
                    for lane in (0..run).step_by(V::LANES) {
                        // Neighbours are added far apart in time, as a load waits for a store that it overlaps.
                        for first in 0..8 {
                            for pixel in (first..pixels).step_by(8) {
                                let to = line.add((first_run + pixel * across.divisor) * filters + lane);
                                let terms =
                                    V::load_first(runs.add(pixel * pitch + lane), V::LANES.min(run - lane));
                                terms.add(V::load(to)).store(to);
                            }
                        }
                    }
                },
            );
            let start = start.offset(image * strides[0] + row * strides[2]);
            Plane { start, size: [shape[3], filters], strides: [strides[3], strides[1]] }
                .write::<V>(line.add(first_output * filters), filters);
        }
    });
}
