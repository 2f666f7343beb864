//! Copies, transposes and fills on a GPU.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, Type};

use super::Transpose;
use crate::elementwise::Operands;
use crate::elementwise::gpu::{THREADS, Walk};
use crate::gpu::{Argument, Kernel, KernelBuilder, divide, ir_type, launch};
use crate::layout::KernelLayout;
use crate::{Path, PathKind, Tensor};

/// A tile's side.
const SIDE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cast {
    from: DType,
    to: DType,
}

impl Cast {
    fn apply(self, x: Expr<'_>) -> Expr<'_> {
        let Cast { from, to } = self;
        // An integer is read by its own sign, and a float goes to that of the integer.
        let is_signed = if from.is_float() { to.is_signed() } else { from.is_signed() };
        match to {
            _ if from == to => x,
            // By its bits, as a device may take a subnormal for zero.
            DType::Bool if from.is_float() => (x.to_bits() << 1).ne(0).cast_u(Type::I8),
            DType::Bool => x.ne(0).cast_u(Type::I8),
            _ if is_signed => x.cast(ir_type(to)),
            _ => x.cast_u(ir_type(to)),
        }
    }
}

pub fn copy(stream: &Stream, operands: &Operands<'_>, from: DType, to: DType) -> Result<Path> {
    operands.launch(stream, [], |walk| Convert(Cast { from, to }, walk))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Convert(Cast, Walk);

impl Kernel for Convert {
    const NAME: &'static str = "copy";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        self.1.each(kernel, &|[to, from, ..]| *to = from.map(|x| self.0.apply(x)));
    }
}

pub fn fill(stream: &Stream, operands: &Operands<'_>, bits: u64) -> Result<Path> {
    operands.launch(stream, [Argument::F64(f64::from_bits(bits))], Fill)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Fill(Walk);

impl Kernel for Fill {
    const NAME: &'static str = "fill";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let bits = kernel.scalar("bits", Type::I64);
        let value = self.0.element(0).map(|element| bits.cast(element.as_int()).bitcast(element));
        self.0.each(kernel, &|[to, ..]| *to = value);
    }
}

pub fn transpose(stream: &Stream, transpose: &Transpose, from: &Tensor, to: &Tensor) -> Result<Path> {
    let (Transpose { written, read, batch }, [across, down]) = (transpose, transpose.tiles(SIDE));
    let mut arguments = vec![Argument::Write(to), Argument::Read(from)];
    arguments.extend([written.strides, read.strides].concat().into_iter().map(Argument::I64));
    arguments.extend([written.size, read.size, across, down].map(Argument::I32));
    arguments.extend(batch.arguments());
    let kernel = Tiles { cast: Cast { from: from.dtype(), to: to.dtype() }, batch_rank: batch.rank() };
    launch(stream, &kernel, [across * down * batch.len(), 1, 1], &arguments)?;
    Ok(Path::new(PathKind::Portable, "transpose"))
}

/// A block turns a tile in shared memory, so that a warp's loads are neighbours, and so are its stores.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tiles {
    cast: Cast,
    batch_rank: usize,
}

impl Kernel for Tiles {
    const NAME: &'static str = "transpose";

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let tensors = [kernel.tensor("to", self.cast.to), kernel.tensor("from", self.cast.from)];
        let strides =
            |axis| ["to", "from"].map(|side| kernel.scalar(&format!("{side}_{axis}_stride"), Type::I64));
        let (column_strides, row_strides) = (strides("column"), strides("row"));
        let [columns, rows, across, down] =
            ["columns", "rows", "across", "down"].map(|name| kernel.scalar(name, Type::I32));
        let batch = KernelLayout::<2>::declare(kernel, "batch", self.batch_rank);

        let (rest, tile_column) = divide(kernel.block_index()[0], across);
        let (number, tile_row) = divide(rest, down);
        let (offsets, first_column, first_row) =
            (batch.offsets(number), tile_column * SIDE as i64, tile_row * SIDE as i64);
        let (last_column, last_row) = (columns - first_column - 1, rows - first_row - 1);
        let place = |side: usize, row, column| {
            let (row, column) = (Expr::cast_u(row, Type::I64), Expr::cast_u(column, Type::I64));
            let within = row * row_strides[side] + column * column_strides[side];
            tensors[side].at(offsets[side] + within)
        };
        // Narrow elements take a word each, and an odd pitch spreads a column over all banks.
        let element = tensors[0].element;
        let word = if element.bits() == 64 { Type::I64 } else { Type::I32 };
        let tile = kernel.shared(word, SIDE * (SIDE + 1));
        let (lane, warp) = (kernel.thread() & 31, kernel.thread() >> 5);
        let lines: Vec<_> = (0..SIDE).step_by(THREADS / SIDE).map(|line| warp + line as i64).collect();

        let load =
            |line| place(1, first_row + lane.min(last_row), first_column + last_column.min(line)).load();
        let loaded: Vec<_> = lines.iter().copied().map(load).collect();
        for (&line, value) in lines.iter().zip(loaded) {
            tile.at(line * (SIDE + 1) as i64 + lane).store(self.cast.apply(value).to_bits().cast_u(word));
        }
        kernel.barrier();
        for line in lines {
            let value =
                tile.at(lane * (SIDE + 1) as i64 + line).load().cast(element.as_int()).bitcast(element);
            kernel.if_(line.le(last_row) & lane.le(last_column), || {
                place(0, first_row + line, first_column + lane).store(value)
            });
        }
    }
}
