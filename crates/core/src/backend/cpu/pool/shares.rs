//! Hands out a job with no counter that all threads write, for jobs of some microseconds a thread.
//!
//! Each thread has a contiguous share of the items, cut into chunks. A thread that has done its own
//! takes what is left of the others', so a late or slow thread holds nobody up.

use std::sync::atomic::Ordering::Relaxed;

use super::{Body, Desk, Padded, Seat};

/// A shorter share is not worth another thread's cache misses.
const SHORTEST_SHARE_NANOS: f32 = 500.0;
/// Chunks are long, as a body that streams memory takes microseconds to reach full speed.
const MEAN_CHUNK_NANOS: f32 = 25_000.0;
const MOST_CHUNKS: u64 = 16;

#[derive(Clone, Copy)]
pub struct Shares {
    items: u64,
    shares: u64,
    /// In each share.
    chunks: u64,
}

impl Shares {
    pub fn new(items: u64, nanos: f32, threads: u32) -> Shares {
        let shares = ((nanos / SHORTEST_SHARE_NANOS) as u64).min(items).clamp(1, threads.into());
        let chunks = (nanos / shares as f32 / MEAN_CHUNK_NANOS) as u64;
        Shares { items, shares, chunks: chunks.min(items.div_ceil(shares)).clamp(1, MOST_CHUNKS) }
    }

    pub fn are_several(self) -> bool {
        self.shares > 1
    }

    /// `job` is greater than in each earlier job, so no cursor needs resetting.
    pub(super) fn run(self, desks: &[Padded<Desk>], job: u64, seat: &Seat<'_>, body: &Body<'_>) {
        let (own, first) = (u64::from(seat.index), job * MOST_CHUNKS);
        // A share of one chunk is left only if its thread is absent, and the leader sees to that.
        let visits = if own == 0 || self.chunks > 1 { self.shares } else { u64::from(own < self.shares) };
        let advance = |cursor: u64| (cursor < first + self.chunks).then(|| cursor.max(first) + 1);
        for share in (own..own + visits).map(|share| share % self.shares) {
            while let Ok(cursor) = desks[share as usize].0.cursor.fetch_update(Relaxed, Relaxed, advance) {
                let chunk = share * self.chunks + cursor.saturating_sub(first);
                let items = self.start_of(chunk)..self.start_of(chunk + 1);
                if !items.is_empty() {
                    let _ = body(items, seat);
                }
            }
        }
    }

    /// A share's chunks shrink steadily, so that most of it is in long ones, and yet threads finish together.
    fn start_of(self, chunk: u64) -> u64 {
        let (share, left, whole) =
            (chunk / self.chunks, self.chunks - chunk % self.chunks, self.chunks.pow(2));
        let (part, all) = ((share + 1) * whole - left.pow(2), self.shares * whole);
        self.items / all * part + self.items % all * part / all
    }
}
