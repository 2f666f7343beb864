//! A product of matrices, for a library that only the device's own queue can call.

use crate::DType;

/// Row-major, as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredMatrix {
    pub address: u64,
    pub rows: usize,
    pub columns: usize,
    pub row_bytes: usize,
    /// Whether its transpose is what is multiplied.
    pub is_transposed: bool,
}

/// `c = alpha * a·b + beta * c`. No matrix is empty, and `c` is not transposed. It may be read even if
/// `beta` is zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    /// f32 or f16.
    pub dtype: DType,
    pub matrices: [StoredMatrix; 3],
    pub alpha: f64,
    pub beta: f64,
}

impl Product {
    /// `[m, n, k]`
    pub fn size(&self) -> [usize; 3] {
        let [a, _, c] = self.matrices;
        [c.rows, c.columns, if a.is_transposed { a.rows } else { a.columns }]
    }
}
