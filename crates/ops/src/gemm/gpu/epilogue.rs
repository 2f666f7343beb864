//! Scales sums, adds what C held and the bias, applies the activation, and stores.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::Problem;
use super::matrix::{View, has_whole_chunks};
use super::warp::Strip;
use crate::Activation;
use crate::gpu::words::{pack, per_chunk, per_word, sum_type, unpack, word_type};
use crate::gpu::{Argument, KernelBuilder, Pointer, divide, ir_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue {
    pub dtype: DType,
    /// Whether C's rows are made of aligned chunks.
    is_aligned: bool,
    reads_c: bool,
    bias: Option<DType>,
    rows_share_bias: bool,
    activation: Option<Activation>,
}

impl Epilogue {
    pub fn of(problem: &Problem) -> Epilogue {
        let Problem { c, bias, .. } = problem;
        Epilogue {
            dtype: c.dtype(),
            is_aligned: has_whole_chunks(c, 2),
            reads_c: problem.beta != 0.0,
            bias: bias.as_ref().map(|bias| bias.dtype()),
            rows_share_bias: bias.as_ref().is_some_and(|bias| bias.strides()[1] == 0),
            activation: problem.activation,
        }
    }

    /// For a kernel that stores one element at a time, and so needs fewer variants.
    pub fn by_element(self) -> Epilogue {
        Epilogue { is_aligned: false, rows_share_bias: false, ..self }
    }

    pub fn sum_type(self) -> Type {
        sum_type(ir_type(self.dtype))
    }

    pub fn arguments(problem: &Problem) -> impl Iterator<Item = Argument<'_>> {
        let scale = |value: f64| match problem.c.dtype() {
            DType::F64 => Argument::F64(value),
            DType::I32 => Argument::Bits32(value as i32 as u32),
            _ => Argument::F32(value as f32),
        };
        let sizes =
            [Argument::I32(problem.m), Argument::I32(problem.n), scale(problem.alpha), scale(problem.beta)];
        let bias = problem.bias.iter().flat_map(|bias| View::arguments(bias, Argument::Read));
        sizes.into_iter().chain(View::arguments(&problem.c, Argument::Write)).chain(bias)
    }

    pub fn declare(self, kernel: &KernelBuilder) -> Output<'_> {
        Output {
            kernel,
            epilogue: self,
            size: ["m", "n"].map(|name| kernel.scalar(name, Type::I32)),
            alpha: kernel.scalar("alpha", self.sum_type()),
            beta: kernel.scalar("beta", self.sum_type()),
            c: View::declare(kernel, "c", self.dtype),
            bias: self.bias.map(|dtype| View::declare(kernel, "bias", dtype)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Output<'b> {
    kernel: &'b KernelBuilder,
    epilogue: Epilogue,
    /// `[m, n]`
    pub size: [Expr<'b>; 2],
    alpha: Expr<'b>,
    beta: Expr<'b>,
    c: View<'b>,
    bias: Option<View<'b>>,
}

impl<'b> Output<'b> {
    pub fn matrix(self, index: Expr<'b>) -> Output<'b> {
        Output { c: self.c.from(0, index), bias: self.bias.map(|bias| bias.from(0, index)), ..self }
    }

    /// The block's matrix, and its first row and column. Blocks that run together are close in both
    /// directions, so that they find each other's factors in the cache.
    pub fn locate_block(&self, block: [usize; 2]) -> (Expr<'b>, [Expr<'b>; 2]) {
        self.locate(self.kernel.block_index()[0], block)
    }

    /// As [`Output::locate_block`], for the tile with this index.
    pub fn locate(&self, index: Expr<'b>, block: [usize; 2]) -> (Expr<'b>, [Expr<'b>; 2]) {
        // Of a band, so that the tiles of a large GPU make about a square.
        let height: i64 = if block[0] < block[1] { 16 } else { 8 };
        let [down, across] =
            [0, 1].map(|axis| divide(self.size[axis] - 1, self.kernel.i32(block[axis])).0 + 1);
        let (matrix, index) = divide(index, down * across);
        let (band, index) = divide(index, across * down.min(height));
        let (column, row) = divide(index, (down - band * height).min(height));
        (matrix, [(band * height + row) * block[0] as i64, column * block[1] as i64])
    }

    pub fn store_one(&self, row: Expr<'b>, column: Expr<'b>, sum: Expr<'b>) {
        self.store(Strip { column, rows: vec![(row, vec![sum])] });
    }

    /// Leaves out what is beyond C.
    pub fn store(&self, Strip { column, rows }: Strip<'b>) {
        let (element, [m, n], run) = (ir_type(self.epilogue.dtype), self.size, rows[0].1.len());
        let width = if self.epilogue.is_aligned { per_chunk(element).min(run) } else { 1 };
        for first in (0..run).step_by(width) {
            let column = column + first as i64;
            let bias_in = |row| self.bias(row, column, width);
            self.kernel.if_(column.lt(n), || {
                let shared_bias = self.epilogue.rows_share_bias.then(|| bias_in(self.kernel.i32(0)));
                for (row, sums) in &rows {
                    self.kernel.if_(row.lt(m), || {
                        let bias = shared_bias.clone().unwrap_or_else(|| bias_in(*row));
                        self.store_run(*row, column, &sums[first..][..width], &bias);
                    });
                }
            });
        }
    }

    /// Empty if there is none.
    fn bias(&self, row: Expr<'b>, column: Expr<'b>, width: usize) -> Vec<Expr<'b>> {
        let read = |bias: View<'b>, index| bias.at(row, column + index).load().cast(self.alpha.ty());
        self.bias.iter().flat_map(|&bias| (0..width as i64).map(move |index| read(bias, index))).collect()
    }

    /// The results for an aligned run of sums in a C of whole chunks. Those beyond C are anything.
    pub fn results_anywhere(&self, row: Expr<'b>, column: Expr<'b>, sums: &[Expr<'b>]) -> Vec<Expr<'b>> {
        let (row, column) = (row.min(self.size[0] - 1), column.min(self.size[1] - sums.len() as i64));
        let bias_row = if self.epilogue.rows_share_bias { self.kernel.i32(0) } else { row };
        self.results(self.c.at(row, column), sums, &self.bias(bias_row, column, sums.len()))
    }

    fn store_run(&self, row: Expr<'b>, column: Expr<'b>, sums: &[Expr<'b>], bias: &[Expr<'b>]) {
        let address = self.c.at(row, column);
        match self.results(address, sums, bias)[..] {
            [value] => address.store(value),
            ref values => address.cast(word_type(address.element)).store_many(&pack(values)),
        }
    }

    fn results(&self, address: Pointer<'b>, sums: &[Expr<'b>], bias: &[Expr<'b>]) -> Vec<Expr<'b>> {
        let (element, words) = (address.element, address.cast(word_type(address.element)));
        let mut values: Vec<_> = sums.iter().map(|&sum| sum * self.alpha).collect();
        if self.epilogue.reads_c {
            let held = match sums.len() {
                1 => vec![address.load().cast(self.alpha.ty())],
                count => {
                    let each = per_word(element);
                    let words = words.load_many(count / each);
                    (0..count).map(|index| unpack(element, words[index / each], index % each)).collect()
                }
            };
            values.iter_mut().zip(held).for_each(|(value, held)| *value = *value + held * self.beta);
        }
        values.iter_mut().zip(bias).for_each(|(value, &bias)| *value = *value + bias);
        let finish =
            |value| self.epilogue.activation.map_or(value, |it| it.apply::<Expr>(value)).cast(element);
        values.into_iter().map(finish).collect()
    }
}
