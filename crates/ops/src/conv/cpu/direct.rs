//! Any pass, as a product of a band's pixels and panels of filters.

use std::ops::Range;

use anywarp_core::Result;

use super::bands::{Bands, Region, block, part};
use super::filters::Blocks;
use super::tile::{Product, ROWS, panel};
use super::{Job, nanos, table_room};
use crate::cpu::cache::{level_2_bytes, with_scratch};
use crate::cpu::parallel_tasks;
use crate::cpu::simd::Floats;

/// The products that are summed in registers at once. Their block of weights stays in the second-level cache.
const TERMS: usize = 1152;
/// Of a band's table.
pub const MOST_ENTRIES: usize = 1 << 14;

/// # Safety
/// The processor has `V`, and the job's tensors are held.
pub unsafe fn run<V: Floats>(job: &Job) -> Result<()> {
    let Job { depth, taps, .. } = *job;
    let (panels, [down, across]) = (job.panels::<V>(), job.pass.axes);
    let pixel_bytes = (4 * job.groups * depth).saturating_mul(down.stride.min(2) * across.stride.min(2));
    let ideal = (level_2_bytes() / 2 / pixel_bytes).clamp(96, 384).min(MOST_ENTRIES / taps).max(ROWS);
    let pixels = job.pass.output.len() / job.output.shape[1];
    let total = nanos((pixels * panels * V::REGISTERS / 8).saturating_mul(depth * taps));
    let (bands, parts) = Bands::of(&job.output, ideal).shared(panels, [12.0, 0.15], job.threads, total);

    let slices = (depth * taps).div_ceil(TERMS).min(depth);
    let slice = depth.div_ceil(slices).next_multiple_of(V::LANES).min(depth);
    // SAFETY: a block has room for a slice of a panel.
    let make = |panel, index, to| unsafe { job.pack::<V>(panel, block(depth, slice, index), to) };
    let length = slice * taps * panel::<V>().min(job.filters.next_multiple_of(V::LANES));
    let blocks = Blocks::new([panels, depth.div_ceil(slice)], length, bands.count() > 2, &make)?;
    let tasks = bands.count() * parts;
    parallel_tasks(tasks, total / tasks as f32, &|task| {
        // SAFETY: no two tasks write the same outputs.
        unsafe { band::<V>(job, &blocks, slice, bands.get(task / parts), part(panels, parts, task % parts)) }
    });
    Ok(())
}

unsafe fn band<V: Floats>(job: &Job, blocks: &Blocks, slice: usize, region: Region, panels: Range<usize>) {
    let Job { depth, taps, .. } = *job;
    let groups = job.panel::<V>(panels.start).0..job.panel::<V>(panels.end - 1).0 + 1;
    let input = job.input.scalar_piece::<V>(job.reach(&region), groups.start * depth..groups.end * depth);
    let (rows, width) = (region.pixels(), panel::<V>());
    let (pitch, channels) = (rows.next_multiple_of(ROWS), groups.len() * depth);
    let rooms = [
        input.room(),
        rows * width,
        blocks.room(),
        channels,
        width,
        table_room(taps * pitch),
        table_room(rows),
    ];
    // SAFETY: each array has the room that its use needs.
    with_scratch(rooms, |[copy, sums, weights, zeros, bias, a, c]: [*mut f32; 7]| unsafe {
        zeros.write_bytes(0, channels);
        job.list_taps(&region, input.load::<V>(copy), zeros, a.cast(), pitch);
        for index in panels {
            let (group, filters) = job.panel::<V>(index);
            let (first, columns) = (group * job.filters + filters.start, filters.len());
            let output = job.output.piece::<V>(region.clone(), first..first + columns);
            output.list(sums, c.cast());
            job.read_bias(first, columns, bias, width);
            for number in 0..depth.div_ceil(slice) {
                let channels = block(depth, slice, number);
                let product = Product {
                    rows,
                    columns,
                    taps,
                    steps: channels.len(),
                    a: a.cast(),
                    a_offset: (group - groups.start) * depth + channels.start,
                    a_pitch: pitch,
                    b: blocks.get(index, number, weights),
                    b_strides: job.packed_strides(channels.len(), columns.next_multiple_of(V::LANES)),
                    c: c.cast(),
                    c_offset: 0,
                    start: (number == 0).then_some(bias),
                };
                product.run::<V>();
            }
            output.store::<V>(sums);
        }
    });
}
