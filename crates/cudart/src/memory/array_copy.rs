//! Copies to and from arrays, in two dimensions or as a run of bytes that wraps from row to row.

use super::transfer::{Copy3D, End};
use crate::context::context;
use crate::error::{Result, api, valid};
use crate::ffi::Address;
use crate::handle::Handle;

/// One end of a run of bytes.
#[derive(Clone, Copy)]
enum Cursor {
    Pointer(Address),
    Array { array: Handle, row_bytes: usize, offset: usize },
}

impl Cursor {
    fn array(array: Handle, x: usize, y: usize) -> Result<Cursor> {
        let [row_bytes, rows, _] = context().arrays.get(array)?.size();
        valid(x < row_bytes && y < rows)?;
        Ok(Cursor::Array { array, row_bytes, offset: y * row_bytes + x })
    }

    /// The place `done` bytes on, for rows that follow each other every `pitch` bytes.
    fn end(self, done: usize, pitch: usize) -> Result<End> {
        match self {
            Cursor::Pointer(start) => Ok(End::pitched(start.saturating_add(done), pitch)),
            Cursor::Array { array, row_bytes, offset } => {
                End::array(array, (offset + done) % row_bytes, (offset + done) / row_bytes)
            }
        }
    }

    /// What is left of the row, `done` bytes on.
    fn rest_of_row(self, done: usize) -> usize {
        match self {
            Cursor::Pointer(_) => usize::MAX,
            Cursor::Array { row_bytes, offset, .. } => row_bytes - (offset + done) % row_bytes,
        }
    }

    fn has_rows_of(self, width: usize) -> bool {
        !matches!(self, Cursor::Array { row_bytes, .. } if row_bytes != width)
    }
}

/// Cuts a run into rectangles, and hands each to `copy`. As in CUDA, a run that is too long fails
/// only at the rectangle that leaves the array, after the earlier ones have been copied.
fn wrap(to: Cursor, from: Cursor, bytes: usize, kind: i32, copy: impl Fn(Copy3D) -> Result) -> Result {
    let mut done = 0;
    while done < bytes {
        let width = to.rest_of_row(done).min(from.rest_of_row(done)).min(bytes - done);
        let rows = if to.has_rows_of(width) && from.has_rows_of(width) { (bytes - done) / width } else { 1 };
        copy(Copy3D::rows(to.end(done, width)?, from.end(done, width)?, width, rows, kind))?;
        done += width * rows;
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DToArray(
    to: Handle,
    x: usize,
    y: usize,
    from: Address,
    pitch: usize,
    width: usize,
    height: usize,
    kind: i32,
) -> Result {
    api(|| Copy3D::rows(End::array(to, x, y)?, End::pitched(from, pitch), width, height, kind).run_blocking())
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DToArrayAsync(
    to: Handle,
    x: usize,
    y: usize,
    from: Address,
    pitch: usize,
    width: usize,
    height: usize,
    kind: i32,
    stream: Handle,
) -> Result {
    api(|| Copy3D::rows(End::array(to, x, y)?, End::pitched(from, pitch), width, height, kind).submit(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DFromArray(
    to: Address,
    pitch: usize,
    from: Handle,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    kind: i32,
) -> Result {
    api(|| Copy3D::rows(End::pitched(to, pitch), End::array(from, x, y)?, width, height, kind).run_blocking())
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DFromArrayAsync(
    to: Address,
    pitch: usize,
    from: Handle,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    kind: i32,
    stream: Handle,
) -> Result {
    api(|| Copy3D::rows(End::pitched(to, pitch), End::array(from, x, y)?, width, height, kind).submit(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DArrayToArray(
    to: Handle,
    to_x: usize,
    to_y: usize,
    from: Handle,
    from_x: usize,
    from_y: usize,
    width: usize,
    height: usize,
    kind: i32,
) -> Result {
    api(|| {
        let (to, from) = (End::array(to, to_x, to_y)?, End::array(from, from_x, from_y)?);
        Copy3D::rows(to, from, width, height, kind).run_blocking()
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyToArray(
    to: Handle,
    x: usize,
    y: usize,
    from: Address,
    bytes: usize,
    kind: i32,
) -> Result {
    api(|| wrap(Cursor::array(to, x, y)?, Cursor::Pointer(from), bytes, kind, Copy3D::run_blocking))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyToArrayAsync(
    to: Handle,
    x: usize,
    y: usize,
    from: Address,
    bytes: usize,
    kind: i32,
    stream: Handle,
) -> Result {
    api(|| wrap(Cursor::array(to, x, y)?, Cursor::Pointer(from), bytes, kind, |copy| copy.submit(stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyFromArray(
    to: Address,
    from: Handle,
    x: usize,
    y: usize,
    bytes: usize,
    kind: i32,
) -> Result {
    api(|| wrap(Cursor::Pointer(to), Cursor::array(from, x, y)?, bytes, kind, Copy3D::run_blocking))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyFromArrayAsync(
    to: Address,
    from: Handle,
    x: usize,
    y: usize,
    bytes: usize,
    kind: i32,
    stream: Handle,
) -> Result {
    api(|| wrap(Cursor::Pointer(to), Cursor::array(from, x, y)?, bytes, kind, |copy| copy.submit(stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyArrayToArray(
    to: Handle,
    to_x: usize,
    to_y: usize,
    from: Handle,
    from_x: usize,
    from_y: usize,
    bytes: usize,
    kind: i32,
) -> Result {
    api(|| {
        let (to, from) = (Cursor::array(to, to_x, to_y)?, Cursor::array(from, from_x, from_y)?);
        wrap(to, from, bytes, kind, Copy3D::run_blocking)
    })
}
