//! Stands in for Metal Performance Shaders, so that the code which calls them can be tested.

use crate::raw::Product;
use crate::{DType, Numeric, f16};

/// # Safety
/// Each matrix is at its start, in the host's memory.
pub unsafe fn multiply(product: &Product, starts: [*mut u8; 3]) {
    // SAFETY: the caller says so.
    unsafe {
        match product.dtype {
            DType::F16 => multiply_as::<f16>(product, starts),
            _ => multiply_as::<f32>(product, starts),
        }
    }
}

unsafe fn multiply_as<T: Numeric>(product: &Product, starts: [*mut u8; 3]) {
    let at = |index: usize, row: usize, column: usize| {
        let matrix = product.matrices[index];
        let (row, column) = if matrix.is_transposed { (column, row) } else { (row, column) };
        starts[index].wrapping_add(row * matrix.row_bytes).cast::<T>().wrapping_add(column)
    };
    let [m, n, k] = product.size();
    for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
        // SAFETY: the indices are within the matrices.
        unsafe {
            let sum: f64 = (0..k).map(|p| (*at(0, row, p)).to_f64() * (*at(1, p, column)).to_f64()).sum();
            let c = at(2, row, column);
            *c = T::from_f64(product.alpha * sum + product.beta * (*c).to_f64());
        }
    }
}
