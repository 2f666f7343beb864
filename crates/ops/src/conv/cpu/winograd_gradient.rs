//! The weight's gradient by Winograd's method: each of the 36 points is a product over tiles.

use std::ops::Range;

use anywarp_core::DType;

use super::bands::{Region, block};
use super::image::Pixels;
use super::plane::{Place, Plane};
use super::tile::{Product, ROWS, ZEROS, list_rows, odd_pitch, panel};
use super::transforms::{self, both_ways};
use super::winograd::{Band, POINTS};
use super::{Job, table_room};
use crate::cpu::simd::Floats;

/// A block of the gradient.
pub struct Block<'a> {
    pub job: &'a Job<'a>,
    pub filters: Range<usize>,
    pub channels: Range<usize>,
}

impl Block<'_> {
    /// Those of the filters and of the channels, in whole vectors.
    fn lanes<V: Floats>(&self) -> [usize; 2] {
        [&self.filters, &self.channels].map(|range| range.len().next_multiple_of(V::LANES))
    }

    /// The arrays of scratch that these bands of tiles need.
    pub fn rooms<V: Floats>(&self, bands: impl Iterator<Item = Region>) -> [usize; 7] {
        let ([filters, channels], mut tiles, mut copy) = (self.lanes::<V>(), 0, 0);
        for band in bands.map(|tiles| Band::new(self.job, tiles)) {
            let input = self.job.input.piece::<V>(self.job.reach(&band.outputs), self.channels.clone());
            tiles = band.tiles.pixels().max(tiles);
            copy = input.room().max(band.outputs.pixels() * filters).max(copy);
        }
        let points = |length| POINTS * odd_pitch(length);
        let (turned, tables) = (filters * odd_pitch(tiles), table_room(2 * (filters + ROWS)));
        [
            copy,
            channels.max(filters),
            points(tiles * channels),
            points(tiles * filters),
            turned,
            points(filters * channels),
            tables,
        ]
    }

    /// Writes `[filter][tap][lane]` sums, whose filters are `pitch` apart, and says whether all are finite.
    ///
    /// # Safety
    /// The processor has `V`, the job's tensors are held, there is a band, and the arrays have their room.
    pub unsafe fn sum<V: Floats>(
        &self,
        bands: impl Iterator<Item = Region>,
        [copy, zeros, patches, gradients, turned, totals, tables]: [*mut f32; 7],
        sums: *mut f32,
        pitch: usize,
    ) -> bool {
        let (job, [filters, channels], rows) = (self.job, self.lanes::<V>(), self.filters.len());
        let (a, totals_apart) = (tables.cast::<*mut f32>(), odd_pitch(filters * channels));
        // SAFETY: the caller says so.
        unsafe {
            let c = a.add(filters + ROWS);
            zeros.write_bytes(0, channels.max(filters));
            list_rows(totals, rows, channels, c);
            for (number, band) in bands.map(|tiles| Band::new(job, tiles)).enumerate() {
                let steps = band.tiles.pixels();
                let [gradients_apart, patches_apart] =
                    [filters, channels].map(|lanes| odd_pitch(steps * lanes));
                let input = job.input.piece::<V>(job.reach(&band.outputs), self.channels.clone());
                band.transform_inputs::<V>(input.load::<V>(copy), zeros, patches, [patches_apart, channels]);
                let output = job.output.piece::<V>(band.outputs.clone(), self.filters.clone());
                self.transform_gradients::<V>(
                    &band,
                    output.load::<V>(copy),
                    zeros,
                    gradients,
                    gradients_apart,
                );
                list_rows(turned, rows, odd_pitch(steps), a);
                for point in 0..POINTS {
                    let start =
                        Place { address: gradients.add(point * gradients_apart) as usize, dtype: DType::F32 };
                    Plane { start, size: [rows, steps], strides: [1, filters] }
                        .read::<V>(turned, odd_pitch(steps));
                    for lanes in
                        (0..channels.div_ceil(panel::<V>())).map(|index| block(channels, panel::<V>(), index))
                    {
                        let product = Product {
                            rows,
                            columns: lanes.len(),
                            taps: 1,
                            steps,
                            a,
                            a_offset: 0,
                            a_pitch: 0,
                            b: patches.add(point * patches_apart + lanes.start),
                            b_strides: [0, channels],
                            c,
                            c_offset: point * totals_apart + lanes.start,
                            start: (number == 0).then_some(ZEROS.as_ptr()),
                        };
                        product.run::<V>();
                    }
                }
            }
            V::enable(
                #[inline(always)]
                || {
                    let mut probe = V::zero();
                    for filter in 0..rows {
                        for lane in (0..channels).step_by(V::LANES) {
                            let (from, to) =
                                (totals.add(filter * channels + lane), sums.add(filter * pitch + lane));
                            both_ways!(transforms::weights_backward, 6 => 3,
                            |row, column| V::load(from.add((6 * row + column) * totals_apart)),
                            |row, column, sum| {
                                probe = sum.mul_add(V::zero(), probe);
                                sum.store(to.add((3 * row + column) * channels));
                            });
                        }
                    }
                    probe.sum_of_lanes() == 0.0
                },
            )
        }
    }

    /// Makes `[point][tile][filter]`.
    unsafe fn transform_gradients<V: Floats>(
        &self,
        band: &Band,
        output: Pixels,
        zeros: *mut f32,
        to: *mut f32,
        apart: usize,
    ) {
        let ([_, _, height, width], [filters, _]) = (self.job.output.shape, self.lanes::<V>());
        for (tile, [image, top, left]) in band.corners().enumerate() {
            let at = |y, x| if y < height && x < width { output.at(image, y, x) } else { zeros };
            let square = [0, 1, 2, 3].map(|row| [0, 1, 2, 3].map(|column| at(top + row, left + column)));
            // SAFETY: each entry has whole vectors of filters, and `to` has room for the tiles.
            unsafe {
                V::enable(
                    #[inline(always)]
                    || {
                        for lane in (0..filters).step_by(V::LANES) {
                            let to = to.add(tile * filters + lane);
                            both_ways!(transforms::sums_backward, 4 => 6,
                                |row, column| V::load(square[row][column].add(lane)),
                                |row, column, point| point.store(to.add((6 * row + column) * apart)));
                        }
                    },
                );
            }
        }
    }
}
