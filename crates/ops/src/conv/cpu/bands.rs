//! Cuts a batch of images into bands, and the work into tasks.

use std::ops::Range;

use super::image::Image;
use crate::conv::window::Axis;

/// Pixels of a batch, whose rows are numbered through all of its images.
#[derive(Clone)]
pub struct Region {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Region {
    pub fn pixels(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// The image of each row, and the row within it.
    pub fn lines(&self, height: usize) -> impl Iterator<Item = [usize; 2]> + use<> {
        let mut next = [self.rows.start / height, self.rows.start % height];
        self.rows.clone().map(move |_| {
            let after = if next[1] + 1 < height { [next[0], next[1] + 1] } else { [next[0] + 1, 0] };
            std::mem::replace(&mut next, after)
        })
    }

    /// The part of `input` that this part of `output` reads.
    pub fn reach(&self, axes: [Axis; 2], taps: [usize; 2], output: &Image, input: &Image) -> Region {
        let ([_, _, down, across], [_, _, height, width]) = (output.shape, input.shape);
        let rows =
            |row: usize| (row / down * height, axes[0].reach(row % down..row % down + 1, taps[0], height));
        let (first, last) = (rows(self.rows.start), rows(self.rows.end - 1));
        // Whole rows follow each other, and so are copied faster.
        let is_whole = self.columns.len() == across;
        let columns = if is_whole { 0..width } else { axes[1].reach(self.columns.clone(), taps[1], width) };
        Region { rows: first.0 + first.1.start..last.0 + last.1.end, columns }
    }
}

/// One of `parts` nearly equal parts of `0..size`.
pub fn part(size: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| (size as u64 * index as u64 / parts as u64) as usize;
    start(index)..start(index + 1)
}

/// One of the blocks of this length in `0..size`, of which the last may be short.
pub fn block(size: usize, length: usize, index: usize) -> Range<usize> {
    index * length..size.min((index + 1) * length)
}

#[derive(Clone, Copy)]
pub struct Bands {
    /// The rows and the columns.
    size: [usize; 2],
    parts: [usize; 2],
}

impl Bands {
    /// Of about `ideal` pixels each. Rows are cut only if they are much longer.
    pub fn new(size: [usize; 2], ideal: usize) -> Bands {
        let rows = ((ideal + size[1] / 2) / size[1]).max(1);
        Bands { size, parts: [size[0].div_ceil(rows), (size[1] / ideal).max(1)] }
    }

    pub fn of(image: &Image, ideal: usize) -> Bands {
        Bands::new([image.shape[0] * image.shape[2], image.shape[3]], ideal)
    }

    pub fn count(&self) -> usize {
        self.parts[0] * self.parts[1]
    }

    pub fn get(&self, index: usize) -> Region {
        Region {
            rows: part(self.size[0], self.parts[0], index / self.parts[1]),
            columns: part(self.size[1], self.parts[1], index % self.parts[1]),
        }
    }

    fn most_pixels(&self) -> usize {
        self.size[0].div_ceil(self.parts[0]) * self.size[1].div_ceil(self.parts[1])
    }

    /// Bands no larger than these, and the parts into which to cut `panels` of channels, so that the last of
    /// the threads ends soonest. Each task costs as much as `extra` more pixels and panels.
    pub fn shared(self, panels: usize, extra: [f32; 2], threads: usize, nanos: f32) -> (Bands, usize) {
        /// Shorter work stays on one thread.
        const LEAST_NANOS: f32 = 5000.0;
        let mut best = (f32::INFINITY, self, 1);
        if nanos < LEAST_NANOS || self.count() >= 16 * threads {
            return (self, 1);
        }
        for rows in (self.parts[0]..=self.size[0]).take(threads) {
            let bands = Bands { parts: [rows, self.parts[1]], ..self };
            let pixels = bands.most_pixels() as f32 + extra[0];
            for parts in 1..=panels.min(threads) {
                let rounds = (bands.count() * parts).div_ceil(threads);
                let cost = rounds as f32 * pixels * (panels.div_ceil(parts) as f32 + extra[1]);
                if cost < best.0 {
                    best = (cost, bands, parts);
                }
            }
        }
        (best.1, best.2)
    }
}
