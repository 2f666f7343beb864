//! Products with a few tokens, where the time goes in reading the weights.
//!
//! It is fast because each lane has a row of its own and a whole unit of it under way, a weight takes three
//! instructions, and a warp reads each part of `x` as one. A block's warps share the columns of 32 rows.

use anywarp_core::{Result, Stream};
use anywarp_ir::{Expr, Op, Type, Var};
use smallvec::SmallVec;

use super::decode::{CARRIER, Decoder, RUN, group_size};
use super::matrix::{BAND, Form, Matrix};
use super::operands::{Input, InputForm, Output, OutputForm};
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, divide, features, launch, multiprocessors};
use crate::{Activation, Weights};

/// In one launch. More would not fit the parameters that some devices have.
pub const MOST_MATRICES: usize = 3;

/// The matrices are of one form, and each has an output. Or two have one, as SwiGLU's gate and its partner.
pub fn run(stream: &Stream, input: Input<'_>, matrices: &[&Weights], outputs: &[Output<'_>]) -> Result<()> {
    let (form, is_gated, tokens) =
        (Form::of(matrices[0]), matrices.len() > outputs.len(), input.x.shape()[0]);
    let blocks = tokens * outputs.iter().map(|output| output.y.shape()[1].div_ceil(BAND)).sum::<usize>();
    let units = matrices[0].columns().div_ceil(form.unit_columns()) << u8::from(is_gated);
    let takes_512_threads = features(stream.device())?.shared_bytes >= 48 << 10;
    let warps = match blocks / multiprocessors(stream)? {
        _ if units <= 4 => 4,
        ..2 if takes_512_threads && units > 8 => 16,
        _ => 8,
    };
    let kernel = Streaming {
        form,
        input: input.form(),
        outputs: outputs.iter().map(|it| it.form()).collect(),
        is_gated,
        warps,
    };
    let mut arguments: SmallVec<[_; 40]> =
        [Argument::I32(tokens), Argument::F32(CARRIER)].into_iter().collect();
    arguments.extend(input.arguments());
    arguments.extend(matrices.iter().flat_map(|weights| Matrix::arguments(weights)));
    arguments.extend(outputs.iter().flat_map(|output| output.arguments()));
    launch(stream, &kernel, [blocks, 1, 1], &arguments)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Streaming {
    form: Form,
    input: InputForm,
    outputs: SmallVec<[OutputForm; MOST_MATRICES]>,
    /// Even warps then take the gate, and odd ones its partner.
    is_gated: bool,
    warps: usize,
}

impl Kernel for Streaming {
    const NAME: &'static str = "linear_streaming";

    fn threads(&self) -> u32 {
        32 * self.warps as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (tokens, carrier) = (kernel.scalar("tokens", Type::I32), kernel.scalar("carrier", Type::F32));
        let (x, kinds) = (self.input.declare(kernel), 1 + usize::from(self.is_gated));
        let matrix = |index| Matrix::declare(kernel, &format!("weights{index}"), self.form);
        let matrices: Vec<_> = (0..kinds * self.outputs.len()).map(matrix).collect();
        let output = |(index, form): (usize, &OutputForm)| form.declare(kernel, &format!("y{index}"));
        let outputs: Vec<_> = self.outputs.iter().enumerate().map(output).collect();

        let (mut band, token) = divide(kernel.block_index()[0], tokens);
        let mut product = kernel.i32(0);
        for (index, matrix) in (0..).zip(&matrices[..outputs.len() - 1]) {
            let bands = ((matrix.rows - 1) >> i64::from(BAND.ilog2())) + 1;
            let is_later = product.eq(index) & band.ge(bands);
            (band, product) = (is_later.select(band - bands, band), is_later.select(product + 1, product));
        }
        let (warp, lane, width) = (kernel.thread() >> 5, kernel.thread() & 31, self.form.unit_columns());
        let (own_matrix, first_unit) = if self.is_gated { (warp & 1, warp >> 1) } else { (product, warp) };
        let row = band * BAND as i64 + lane;

        let shared = kernel.shared(Type::F32, self.warps * width);
        let (own, zero) = (shared.at(warp * width as i64), kernel.float(Type::F32, 0.0));
        let sync = || kernel.effect(Op::WarpSync, &[kernel.int(Type::I32, -1)]);
        let (sum, squares) = (kernel.var(zero), kernel.var(zero));
        let units = (x.columns + (width as i64 - 1)) >> i64::from(width.ilog2());
        kernel.for_(kernel.i32(0), units, (self.warps / kinds) as i64, |round| {
            let (unit, exists) = ((round + first_unit).min(units - 1), (round + first_unit).lt(units));
            let words: Vec<Var> =
                (0..self.form.unit_bytes().div_ceil(4)).map(|_| kernel.var(kernel.i32(0))).collect();
            switch(kernel, own_matrix, 0..matrices.len(), &|index| {
                let loaded = matrices[index].row(row).unit(unit);
                words.iter().zip(loaded).for_each(|(&var, word)| kernel.set(var, word));
            });
            let mut more_squares = zero;
            for (index, [plain, weighted]) in
                x.read_block(token, unit * width as i64 + lane, width).into_iter().enumerate()
            {
                more_squares = plain.fma(plain, more_squares);
                own.at(lane).plus(32 * index).store(weighted);
            }
            sync();
            kernel.if_(exists, || {
                let decoder = self.form.decoder(words.iter().map(|&var| kernel.get(var)).collect(), carrier);
                kernel.set(sum, dot(&decoder, own, width, kernel.get(sum)));
                kernel.set(squares, kernel.get(squares) + more_squares);
            });
            sync();
        });

        own.at(lane).store(kernel.get(sum));
        if x.has_norm() {
            let squares = kernel.reduce(kernel.get(squares), [32, 32 * self.warps], |a, b| a + b);
            kernel.if_(lane.eq(0), || own.plus(32).store(squares));
        }
        kernel.barrier();
        kernel.if_(warp.eq(0), || {
            let total = |index| {
                let warps = (0..self.warps).step_by(kinds);
                warps.fold(zero, |sum, warp| sum + shared.at(index).plus(warp * width).load())
            };
            let factor = x.factor(|| total(kernel.i32(32)));
            let of_kind = |kind: usize| {
                let sum = total(lane + (kind * width) as i64);
                factor.map_or(sum, |factor| sum * factor)
            };
            let value =
                if self.is_gated { Activation::Silu.apply(of_kind(0)) * of_kind(1) } else { of_kind(0) };
            switch(kernel, product, 0..outputs.len(), &|index| {
                kernel.if_(row.lt(matrices[index].rows), || outputs[index].store([token, row], value));
            });
        });
    }
}

/// Builds each of the cases, of which that with the number `chosen` runs.
fn switch(kernel: &KernelBuilder, chosen: Expr<'_>, cases: std::ops::Range<usize>, case: &dyn Fn(usize)) {
    let (first, rest) = (cases.start, cases.start + 1..cases.end);
    match rest.is_empty() {
        true => case(first),
        false => {
            kernel.if_else(chosen.eq(first as i64), || case(first), || switch(kernel, chosen, rest, case))
        }
    }
}

/// Adds the product of a unit with `x` to `sum`.
fn dot<'b>(decoder: &Decoder<'b, Vec<Expr<'b>>>, x: Pointer<'b>, width: usize, sum: Expr<'b>) -> Expr<'b> {
    let group = group_size(decoder.format);
    (0..width).step_by(group).fold(sum, |sum, first| {
        let scale = decoder.scale(first as i64);
        let is_linear = scale.minimum.is_none();
        // Two chains, so that each addition need not wait for the last.
        let mut parts = [sum.constant(0.0); 2];
        for column in (first..first + group).step_by(RUN) {
            let terms = decoder.levels(column as i64).into_iter().zip(x.plus(column).load_many(RUN));
            for (index, (level, x)) in terms.enumerate() {
                parts[index % 2] =
                    if is_linear { level } else { scale.apply(level) }.fma(x, parts[index % 2]);
            }
        }
        let part = parts[0] + parts[1];
        scale.scale.filter(|_| is_linear).map_or(sum + part, |scale| part.fma(scale, sum))
    })
}
