//! Combines one 32-bit value from each of several threads. All of a block's threads must take part.

use anywarp_ir::{Expr, Op, Type};

use super::KernelBuilder;

impl KernelBuilder {
    pub fn shuffle<'b>(&'b self, value: Expr<'b>, lane: Expr<'b>) -> Expr<'b> {
        self.op(Op::Shuffle, &[value, lane, self.int(Type::I32, -1)], value.ty())
    }

    /// The value in the lane whose number differs from this one's in the bits of `mask`.
    pub fn shuffle_xor<'b>(&'b self, value: Expr<'b>, mask: usize) -> Expr<'b> {
        self.shuffle(value, (self.thread() & 31) ^ mask as i64)
    }

    pub fn in_any_lane<'b>(&'b self, condition: Expr<'b>) -> Expr<'b> {
        self.op(Op::Ballot, &[condition, self.int(Type::I32, -1)], Type::I32).ne(0)
    }

    /// Over each group of `threads` neighbours in a block of `block` threads, both powers of two. Every
    /// thread gets its group's result. Each call has shared memory of its own, and can be in a loop.
    pub fn reduce<'b>(
        &'b self,
        value: Expr<'b>,
        [threads, block]: [usize; 2],
        combine: impl Fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        let step = |value, bit: u32| combine(value, self.shuffle_xor(value, 1 << bit));
        let of_warp = (0..threads.min(32).ilog2()).fold(value, step);
        if threads <= 32 {
            return of_warp;
        }
        let (parts, warp, warps) = (self.shared(value.ty(), block / 32), self.thread() >> 5, threads / 32);
        self.if_((self.thread() & 31).eq(0), || parts.at(warp).store(of_warp));
        self.barrier();
        let first = parts.at(warp & -(warps as i64));
        let total = (1..warps).fold(first.load(), |total, part| combine(total, first.plus(part).load()));
        self.barrier();
        total
    }
}
