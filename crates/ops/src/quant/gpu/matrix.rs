//! Where a matrix's bytes lie, and how kernels read them.
//!
//! A *unit* is the part of a row that one thread takes at once. In the interleaved layout, each row is padded
//! with zeros to whole units, and each band of 32 rows has their first 16 bytes, then their next, and so on.

use anywarp_core::DType;
use anywarp_ir::{Expr, Type};

use super::decode::{Bytes, CARRIER, Decoder, RUN};
use crate::gpu::{Argument, KernelBuilder, Pointer};
use crate::{WeightFormat, Weights};

pub const BAND: usize = 32;
const CHUNK: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Layout {
    Interleaved,
    /// ggml's, with rows that start on 16 bytes.
    Aligned,
    /// ggml's.
    Any,
}

/// What a matrix's kernels depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub format: WeightFormat,
    layout: Layout,
}

impl Form {
    pub fn of(weights: &Weights) -> Form {
        let any = Form { format: weights.format(), layout: Layout::Any };
        let offsets = weights.data.address as usize | weights.row_bytes() | any.unit_bytes();
        match weights.is_interleaved {
            true => Form { layout: Layout::Interleaved, ..any },
            false if offsets.is_multiple_of(CHUNK) => Form { layout: Layout::Aligned, ..any },
            false => any,
        }
    }

    /// For kernels that read two bytes at a time.
    pub fn ignoring_alignment(self) -> Form {
        if self.layout == Layout::Aligned { Form { layout: Layout::Any, ..self } } else { self }
    }

    pub fn unit_columns(self) -> usize {
        if self.format.block_elements() == 1 { 64 } else { 256 }
    }

    fn block_stride(self) -> usize {
        let is_unit =
            self.layout == Layout::Interleaved && self.format.block_elements() == self.unit_columns();
        self.format.block_bytes().next_multiple_of(if is_unit { CHUNK } else { 1 })
    }

    pub fn unit_bytes(self) -> usize {
        self.unit_columns() / self.format.block_elements() * self.block_stride()
    }

    pub fn decoder<'b, B>(self, bytes: B, carrier: Expr<'b>) -> Decoder<'b, B> {
        Decoder { format: self.format, block_stride: self.block_stride(), bytes, carrier }
    }
}

/// A matrix that is not empty in the interleaved layout, and the size of each row there.
pub fn interleave(bytes: &[u8], format: WeightFormat, [rows, columns]: [usize; 2]) -> (Vec<u8>, usize) {
    let form = Form { format, layout: Layout::Interleaved };
    let (pitch, row_bytes) = (columns.div_ceil(form.unit_columns()) * form.unit_bytes(), bytes.len() / rows);
    let unit_in_file = Form { layout: Layout::Any, ..form }.unit_bytes();
    let (mut interleaved, mut padded) = (vec![0; rows.next_multiple_of(BAND) * pitch], vec![0; pitch]);
    for (index, row) in bytes.chunks(row_bytes).enumerate() {
        for (to, unit) in padded.chunks_mut(form.unit_bytes()).zip(row.chunks(unit_in_file)) {
            to[..unit.len()].copy_from_slice(unit);
        }
        let band = interleaved[index / BAND * BAND * pitch..].as_chunks_mut::<CHUNK>().0;
        for (to, chunk) in band[index % BAND..].iter_mut().step_by(BAND).zip(padded.as_chunks().0) {
            *to = *chunk;
        }
    }
    (interleaved, pitch)
}

/// A matrix as a kernel's parameters.
#[derive(Clone, Copy)]
pub struct Matrix<'b> {
    form: Form,
    start: Pointer<'b>,
    pub rows: Expr<'b>,
    /// The size of a row.
    pitch: Expr<'b>,
}

impl<'b> Matrix<'b> {
    pub fn declare(kernel: &'b KernelBuilder, name: &str, form: Form) -> Matrix<'b> {
        let start = kernel.tensor(name, DType::U8);
        let [rows, pitch] = ["rows", "pitch"].map(|part| kernel.scalar(&format!("{name}_{part}"), Type::I32));
        Matrix { form, start, rows, pitch }
    }

    pub fn arguments(weights: &Weights) -> [Argument<'_>; 3] {
        let pitch = weights.data.shape()[1] * weights.data.dtype().size();
        [Argument::Read(&weights.data), Argument::I32(weights.rows()), Argument::I32(pitch)]
    }

    /// Rows past the last are the last.
    pub fn row(self, row: Expr<'b>) -> Row<'b> {
        let (row, pitch) = (row.min(self.rows - 1), self.pitch.cast_u(Type::I64));
        let start = match self.form.layout {
            Layout::Interleaved => {
                let band = (row & -(BAND as i64)).cast_u(Type::I64) * pitch;
                self.start.at(band).at((row & (BAND as i64 - 1)) * CHUNK as i64)
            }
            _ => self.start.at(row.cast_u(Type::I64) * pitch),
        };
        Row { form: self.form, start, pitch: self.pitch }
    }
}

#[derive(Clone, Copy)]
pub struct Row<'b> {
    form: Form,
    start: Pointer<'b>,
    pitch: Expr<'b>,
}

impl<'b> Row<'b> {
    /// Zeros past the end of the row. They are `width` bytes, which is 2 or 16.
    fn load(self, at: Expr<'b>, width: usize) -> Vec<Expr<'b>> {
        let place = self.start.at(at.min(self.pitch - width as i64));
        let words = match width {
            2 => vec![place.cast(Type::I16).load().cast_u(Type::I32)],
            _ => place.cast(Type::I32).load_many(4),
        };
        words.into_iter().map(|word| at.lt(self.pitch).select(word, 0)).collect()
    }

    /// The words of a unit that starts within the row.
    pub fn unit(self, index: Expr<'b>) -> Vec<Expr<'b>> {
        let size = self.form.unit_bytes();
        let (first, chunks) = (index * size as i64, (0..size).step_by(CHUNK));
        match self.form.layout {
            Layout::Interleaved => {
                let start = self.start.at(first.cast_u(Type::I64) * BAND as i64);
                chunks.flat_map(|at| start.plus(at * BAND).cast(Type::I32).load_many(4)).collect()
            }
            Layout::Aligned => chunks.flat_map(|at| self.load(first + at as i64, CHUNK)).collect(),
            Layout::Any => (0..size as i64).step_by(4).map(|at| self.word(first + at)).collect(),
        }
    }

    /// `count` weights from `column`, which is a multiple of that. The count is 4 or 8.
    pub fn weights(self, column: Expr<'b>, count: usize) -> Vec<Expr<'b>> {
        let decoder = self.form.decoder(self, column.builder().float(Type::F32, CARRIER.into()));
        let levels = (0..count as i64).step_by(RUN).flat_map(|index| decoder.levels(column | index));
        let scale = decoder.scale(column);
        levels.map(|level| scale.apply(level)).collect()
    }
}

/// Past the end of a row, it gives zeros or padding.
impl<'b> Bytes<'b> for Row<'b> {
    type At = Expr<'b>;

    fn half(&self, at: Expr<'b>) -> Expr<'b> {
        if self.form.layout != Layout::Interleaved {
            return self.load(at, 2)[0];
        }
        let chunk = (at & -(CHUNK as i64)).cast_u(Type::I64) * BAND as i64;
        self.start.at(chunk).at(at & (CHUNK as i64 - 1)).cast(Type::I16).load().cast_u(Type::I32)
    }

    fn shift(&self, bits: Expr<'b>, count: Expr<'b>) -> (Expr<'b>, i64) {
        (bits >> count, 0)
    }
}

/// A unit's words, in registers.
impl<'b> Bytes<'b> for Vec<Expr<'b>> {
    type At = i64;

    fn half(&self, at: i64) -> Expr<'b> {
        if at % 4 == 0 { self.word(at) } else { self.word(at) >> 16 }
    }

    fn word(&self, at: i64) -> Expr<'b> {
        self[at as usize / 4]
    }

    fn shift(&self, bits: Expr<'b>, count: i64) -> (Expr<'b>, i64) {
        (bits, count)
    }
}
