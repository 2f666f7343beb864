//! How the pool's threads wait.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::Help;
use crate::sync::lock;

/// A waiting thread spins for the first of these, offers its core until the second, and then sleeps.
const SPIN: Duration = Duration::from_micros(30);
pub const STAY_AWAKE: Duration = Duration::from_micros(500);

/// Threads that wait for a condition on sequentially consistent atomics: spinning, and then asleep.
#[derive(Default)]
pub struct Waiters {
    asleep: AtomicU32,
    mutex: Mutex<()>,
    alarm: Condvar,
}

impl Waiters {
    pub fn wait_until(&self, is_ready: impl Fn() -> bool) {
        let mut start = None;
        loop {
            for _ in 0..32 {
                if is_ready() {
                    return;
                }
                std::hint::spin_loop();
            }
            match start.get_or_insert_with(Instant::now).elapsed() {
                waited if waited < SPIN => {}
                waited if waited < STAY_AWAKE => std::thread::yield_now(),
                _ => break,
            }
        }
        let guard = lock(&self.mutex);
        self.asleep.fetch_add(1, SeqCst);
        drop(self.alarm.wait_while(guard, |()| !is_ready()));
        self.asleep.fetch_sub(1, SeqCst);
    }

    /// Call this after making the condition true.
    pub(super) fn wake(&self, how_many: Help) {
        if self.asleep.load(SeqCst) > 0 {
            // A thread that has found the condition false holds the lock until it is asleep.
            drop(lock(&self.mutex));
            if how_many == Help::All { self.alarm.notify_all() } else { self.alarm.notify_one() }
        }
    }
}
