//! Measures on a GPU. Each block takes part of a long vector, and one more combines the parts in order.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Builtin, Expr, Type};

use super::map_kernel::{PER_THREAD, THREADS, TILE, View};
use super::{Array, Measure, computed_in};
use crate::Tensor;
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, ir_type, launch};

const MOST_BLOCKS: usize = 1024;
/// Up to here, a second launch costs more than it saves.
const MOST_FOR_ONE_BLOCK: usize = 8 * TILE;
/// A part's state has this many places, of 8 bytes each.
const PLACES: usize = 3;

pub fn run(stream: &Stream, measure: Measure, vectors: &[Array], result: &Tensor) -> Result<()> {
    let (length, dtype) = (vectors[0].tensor.len(), vectors[0].tensor.dtype());
    let from_vectors = |to, writes_parts, blocks| {
        let mut arguments = vec![Argument::Write(to), Argument::I32(length)];
        arguments.extend(vectors.iter().flat_map(|vector| View::arguments(vector, false)));
        launch(
            stream,
            &Reduce { measure, dtype, reads_parts: false, writes_parts },
            [blocks, 1, 1],
            &arguments,
        )
    };
    if length <= MOST_FOR_ONE_BLOCK {
        return from_vectors(result, false, 1);
    }
    let blocks = length.div_ceil(TILE).min(MOST_BLOCKS);
    let parts = Tensor::uninitialized(DType::I64, &[blocks, PLACES], stream.device())?;
    from_vectors(&parts, true, blocks)?;
    let arguments = [Argument::Write(result), Argument::I32(blocks), Argument::Read(&parts)];
    launch(stream, &Reduce { measure, dtype, reads_parts: true, writes_parts: false }, [1; 3], &arguments)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Reduce {
    measure: Measure,
    dtype: DType,
    reads_parts: bool,
    writes_parts: bool,
}

/// The sums; or the best rank and its index, which is -1 until there is one.
type State<'b> = Vec<Expr<'b>>;

impl Reduce {
    fn combine<'b>(&self, first: &[Expr<'b>], second: &[Expr<'b>]) -> State<'b> {
        let pairs = first.iter().zip(second);
        if !self.measure.is_index() {
            return pairs.map(|(&first, &second)| first + second).collect();
        }
        let second_wins = second[0].gt(first[0]) | (second[0].eq(first[0]) & second[1].lt_u(first[1]));
        pairs.map(|(&first, &second)| second_wins.select(second, first)).collect()
    }

    /// With the elements at `index` too. One that is not `is_inside` repeats the first of all.
    fn add<'b>(
        &self,
        state: &[Expr<'b>],
        values: &[Expr<'b>],
        index: Expr<'b>,
        is_inside: Expr<'b>,
    ) -> State<'b> {
        if self.measure.is_index() {
            return self.combine(state, &[self.measure.rank(values[0]), index]);
        }
        let [x, y] = [0, values.len() - 1].map(|vector| is_inside.select(values[vector], 0));
        self.measure.add(sums(state), x, y)[..state.len()].to_vec()
    }
}

fn sums<'b>(state: &[Expr<'b>]) -> [Expr<'b>; 3] {
    std::array::from_fn(|index| state[index % state.len()])
}

impl Kernel for Reduce {
    const NAME: &'static str = "blas_reduce";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (measure, wide, thread) = (self.measure, ir_type(computed_in(self.dtype)), kernel.thread());
        let result = kernel.tensor("result", if measure.is_index() { DType::I32 } else { self.dtype });
        let count = kernel.scalar("count", Type::I32);
        let initial = match measure.is_index() {
            true => vec![kernel.float(wide, f64::NEG_INFINITY), kernel.int(Type::I32, -1)],
            false => vec![kernel.float(wide, 0.0); measure.sums()],
        };
        let variables: Vec<_> = initial.iter().map(|&value| kernel.var(value)).collect();
        let get = || -> State<'_> { variables.iter().map(|&variable| kernel.get(variable)).collect() };
        let set =
            |state: State<'_>| variables.iter().zip(state).for_each(|(&it, value)| kernel.set(it, value));
        let part = |parts, number| places_of_part(parts, number, &initial);

        if self.reads_parts {
            let parts = kernel.tensor("parts", DType::I64);
            kernel.for_(thread, count, THREADS as i64, |number| {
                set(self.combine(&get(), &part(parts, number).map(Pointer::load).collect::<Vec<_>>()));
            });
        } else {
            let names = &["x", "y"][..measure.vectors()];
            let views: Vec<_> = names.iter().map(|name| View::declare(kernel, name, self.dtype)).collect();
            let tiles = (count + (TILE - 1) as i64) >> i64::from(TILE.ilog2());
            kernel.for_(kernel.block_index()[0], tiles, kernel.builtin(Builtin::GridDimX), |tile| {
                set((0..PER_THREAD).fold(get(), |state, number| {
                    let index = tile * TILE as i64 + thread + (number * THREADS) as i64;
                    let is_inside = index.lt_u(count);
                    let index = is_inside.select(index, 0);
                    let values: Vec<_> =
                        views.iter().map(|view| view.at(kernel.i32(0), index).load().cast(wide)).collect();
                    self.add(&state, &values, index, is_inside)
                }));
            });
        }

        let shared: Vec<_> = initial.iter().map(|value| kernel.shared(value.ty(), THREADS)).collect();
        let publish = || shared.iter().zip(get()).for_each(|(array, value)| array.at(thread).store(value));
        publish();
        kernel.for_(kernel.i32(0), kernel.i32(THREADS.ilog2() as usize), 1, |round| {
            let half = kernel.i32(THREADS / 2) >> round;
            kernel.barrier();
            kernel.if_(thread.lt(half), || {
                let other: Vec<_> = shared.iter().map(|array| array.at(thread + half).load()).collect();
                set(self.combine(&get(), &other));
                publish();
            });
        });
        kernel.if_(thread.eq(0), || match get() {
            state if self.writes_parts => {
                part(result, kernel.block_index()[0])
                    .zip(state)
                    .for_each(|(place, value)| place.store(value));
            }
            state if measure.is_index() => result.store(state[1] + 1),
            state => result.store(measure.finish(sums(&state)).cast(result.element)),
        });
    }
}

fn places_of_part<'b>(
    parts: Pointer<'b>,
    number: Expr<'b>,
    state: &[Expr<'b>],
) -> impl Iterator<Item = Pointer<'b>> {
    let first = parts.cast(Type::I64).at(number * PLACES as i64);
    state.iter().enumerate().map(move |(place, value)| first.plus(place).cast(value.ty()))
}
