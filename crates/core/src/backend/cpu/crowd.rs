//! Launches whose blocks may all wait for each other, as at a hand-made barrier across the grid.
//!
//! A GPU holds far more blocks at once than a CPU has cores. When the running blocks stay stuck,
//! each block that has not started gets a thread of its own.

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, Scope};
use std::time::{Duration, Instant};

use super::pool::Seat;

/// About as many as a large GPU holds.
pub const MAX_BLOCKS: u64 = 2048;
/// Longer than a block waits for a lock, or for an earlier block, unless it is stuck.
const PATIENCE: Duration = Duration::from_millis(100);

/// Runs blocks, and calls its last argument whenever one waits.
pub type RunBlocks<'a> = dyn Fn(Range<u64>, &Seat<'_>, &dyn Fn()) -> ControlFlow<()> + Sync + 'a;

pub struct Crowd<'a> {
    run: &'a RunBlocks<'a>,
    count: u64,
    next: AtomicU64,
    /// A value of `next`, and when a waiting block first saw it.
    seen: Mutex<(u64, Instant)>,
}

impl<'a> Crowd<'a> {
    pub fn new(count: u64, run: &'a RunBlocks<'a>) -> Self {
        Crowd { run, count, next: AtomicU64::new(0), seen: Mutex::new((0, Instant::now())) }
    }

    /// Runs the first block that has not started. Breaks if there is none.
    pub fn run_next<'scope>(
        &'scope self,
        seat: &Seat<'_>,
        scope: &'scope Scope<'scope, '_>,
    ) -> ControlFlow<()> {
        let block = self.next.fetch_add(1, Relaxed);
        if block >= self.count {
            return ControlFlow::Break(());
        }
        (self.run)(block..block + 1, seat, &|| self.start_all_if_stuck(scope))
    }

    fn start_all_if_stuck<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let next = self.next.load(Relaxed);
        let Some(mut seen) = (next < self.count).then(|| self.seen.try_lock().ok()).flatten() else { return };
        if seen.0 == next && seen.1.elapsed() < PATIENCE {
            return;
        }
        if seen.0 == next {
            // Where threads are refused, the next wait tries again.
            let start = |_| Builder::new().spawn_scoped(scope, || _ = self.run_next(&Seat::alone(), scope));
            _ = (next..self.count).map(start).try_for_each(|thread| thread.map(drop));
        }
        *seen = (next, Instant::now());
    }
}
