//! Attention that has passed its checks.

use std::ops::Range;

use crate::Tensor;

/// `out = softmax(scale * q·kᵀ - slope * distance)·v`, over the keys that each query sees.
///
/// `batch` and `heads` are not 0, and `size` is from 1 to 256. `queries` can be 0 only in the backward
/// pass, and `keys` in both. Strides are arbitrary, and may be 0 in what is only read.
#[derive(Clone, Debug)]
pub struct Problem<'a> {
    pub batch: usize,
    pub heads: usize,
    /// The neighbouring heads that share one head of `k` and `v`.
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
    /// Finite. It can be 0 or negative.
    pub scale: f32,
    /// How many keys before its own position a query sees. At most `keys`, which is no limit.
    pub behind: usize,
    /// How many after. At most `queries`, which is no limit.
    pub ahead: usize,
    /// `[batch, heads, queries, size]`
    pub q: &'a Tensor,
    /// `[batch, heads / group, keys, size]`. Its type is that of `q`, or forwards any if that is f32.
    pub k: &'a Tensor,
    /// As `k`.
    pub v: &'a Tensor,
    /// As `q`. Zeros where a query sees no key. The backward pass reads it.
    pub out: &'a Tensor,
    /// f32 `[batch, heads]`
    pub slopes: Option<Tensor>,
    /// f32 `[batch, heads, queries]`, in base e, and minus infinity where a query sees no key. The
    /// backward pass always has it, and reads it.
    pub log_sum_exp: Option<&'a Tensor>,
}

/// Each has the shape and the type of its namesake. All but `out` are overwritten.
#[derive(Clone, Copy, Debug)]
pub struct Gradients<'a> {
    pub out: &'a Tensor,
    pub q: &'a Tensor,
    pub k: &'a Tensor,
    pub v: &'a Tensor,
}

impl Problem<'_> {
    /// Where a query is among the keys: the last is at the last key. It can be negative.
    pub fn position(&self, query: usize) -> isize {
        query as isize + self.keys as isize - self.queries as isize
    }

    /// The keys that at least one of these queries sees. There must be a query.
    pub fn keys_seen_by(&self, queries: Range<usize>) -> Range<usize> {
        let clamp = |key: isize| key.clamp(0, self.keys as isize) as usize;
        clamp(self.position(queries.start) - self.behind as isize)
            ..clamp(self.position(queries.end) + self.ahead as isize)
    }
}
