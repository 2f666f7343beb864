//! The kernel for matrices that are not thin.
//!
//! It is fast because a warp reuses each word that it reads for up to 64 sums, all accesses move 16
//! bytes with no bank conflicts, and three steps along k are under way at once: one is multiplied
//! from registers, the next is read from shared memory, and the third is fetched. A step has one barrier.

use anywarp_ir::{Expr, Role};

use super::epilogue::Epilogue;
use super::matrix::{Form, Source};
use super::split::Share;
use super::stage::{Loader, STEP_BYTES, Stage};
use super::tiling::Tiling;
use super::warp::{Strip, Warp};
use crate::gpu::words::word_type;
use crate::gpu::{Kernel, KernelBuilder};

const REORDERED_STEPS: i64 = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tiled {
    pub tiling: Tiling,
    pub forms: [Form; 2],
    pub epilogue: Epilogue,
}

impl Kernel for Tiled {
    const NAME: &'static str = "gemm";

    fn threads(&self) -> u32 {
        self.tiling.threads() as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Share { factors: [a, b], output, corner, places } =
            Share::declare(kernel, self.forms, self.epilogue, self.tiling.block);
        for strip in multiply_block(kernel, self.tiling, [&a, &b], corner, places) {
            output.store(strip);
        }
    }
}

/// The lane's sums in the block with this first row and column, over the places from `first` to `end`.
/// `first` is a multiple of the step, and `end` is one too, or is the end of k. The range is not empty.
pub fn multiply_block<'b>(
    kernel: &'b KernelBuilder,
    tiling: Tiling,
    factors: [&dyn Source<'b>; 2],
    corner: [Expr<'b>; 2],
    [first, end]: [Expr<'b>; 2],
) -> Vec<Strip<'b>> {
    let (Tiling { block, warp: warp_size, tile, buffers, stores_last }, forms) =
        (tiling, factors.map(Source::form));
    let stages = [0, 1].map(|factor| Stage::new(forms[factor], block[factor], tile, Role::ALL[factor]));
    let buffer_words = stages[0].words() + stages[1].words();
    let shared = kernel.shared(word_type(forms[0].element()), buffers * buffer_words);
    let memory = |turn: Expr<'b>| {
        let buffer = shared.at((turn & (buffers as i64 - 1)) * buffer_words as i64);
        [buffer, buffer.plus(stages[0].words())]
    };

    // The last step goes first. It alone can be partial, so the loop needs no masks.
    let depth = (STEP_BYTES / forms[0].dtype.size()) as i64;
    let last = (end - 1) & -depth;
    let loaders = [0, 1].map(|factor| {
        Loader::new(kernel, stages[factor], tiling.threads(), factors[factor], [corner[factor], last])
    });
    let store = |turn| loaders.iter().zip(memory(turn)).for_each(|(loader, memory)| loader.store(memory));

    // Blocks that share lines take each few steps in different orders. They then wait for device memory
    // together in the first of those steps, and find the rest in the cache.
    let [down, across] = [0, 1].map(|axis| corner[axis] >> i64::from(block[axis].ilog2()));
    let (order, reordered) =
        (((down + across) & (REORDERED_STEPS - 1)) * depth, (last - first) & -(REORDERED_STEPS * depth));

    let (number, across) = (kernel.thread() >> 5, block[1] / warp_size[1]);
    let [row, column] = [number >> i64::from(across.ilog2()), number & (across as i64 - 1)];
    let warp_corner = [row * warp_size[0] as i64, column * warp_size[1] as i64];
    let warp = Warp::new(kernel, tile, stages, warp_corner, warp_size);
    let turn = kernel.var(kernel.i32(0));
    store(kernel.i32(0));
    // A fetch and its store are in one round. Compilers copy what passes between rounds, and wait for it.
    kernel.for_(kernel.i32(0), last - first, depth, |done| {
        let place = first + done.lt(reordered).select(done ^ order, done);
        loaders.iter().for_each(|loader| loader.fetch(place));
        warp.step(memory(kernel.get(turn)));
        if buffers == 1 {
            kernel.barrier();
        }
        kernel.set(turn, kernel.get(turn) + 1);
        match stores_last {
            // Always true, but compilers cannot tell, and so move nothing out of it.
            true => kernel.if_(place.ne(last), || store(kernel.get(turn))),
            false => store(kernel.get(turn)),
        }
    });
    warp.step(memory(kernel.get(turn)));
    warp.finish();
    warp.strips(corner).collect()
}
