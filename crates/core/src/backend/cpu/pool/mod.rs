//! The threads that share a launch or a large copy with the thread that submits it.
//!
//! A job is a count of items, handed out in increasing order in contiguous chunks. Its leader, the
//! submitting thread, always works, and waits only for workers that have joined. So a job finishes
//! without any help, as when another job has the pool, or in a forked child.

mod shares;
mod waiters;

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::{Duration, Instant};

use self::shares::Shares;
use self::waiters::Waiters;

/// Shorter jobs finish before a spinning worker could do them any good.
const WORTH_SHARING: Duration = Duration::from_micros(6);
/// Shorter jobs wake one sleeper at most, as each costs the leader some microseconds.
const WORTH_WAKING_ALL: Duration = Duration::from_micros(100);
/// Shorter chunks spend too much of their time on the shared counter.
const SHORTEST_CHUNK: Duration = Duration::from_micros(1);

// The pool's state is one word: whether workers may join the job, and the job's number.
const OPEN: u64 = 1;
const NEXT_JOB: u64 = OPEN << 1;

/// Keeps a much-written value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

pub struct Pool {
    /// Workers, and the leader.
    threads: u32,
    spawn: Once,
    /// Whether some job has the pool.
    taken: Padded<AtomicBool>,
    notice: Padded<Notice>,
    desks: Box<[Padded<Desk>]>,
    idle_workers: Waiters,
    waiting_leader: Waiters,
}

/// What idle workers watch.
#[derive(Default)]
struct Notice {
    state: AtomicU64,
    /// Valid for a worker that has joined it.
    job: AtomicPtr<Job<'static>>,
}

/// What one thread writes. With a cache line each, all workers join and leave a job at the same time.
#[derive(Default)]
struct Desk {
    /// The pool's state when the worker joined the job that it is in, or zero.
    joined: AtomicU64,
    /// How far its share has been handed out. See [`Shares`].
    cursor: AtomicU64,
}

/// Runs one chunk. Breaking stops the handing out of chunks.
pub type Body<'a> = dyn Fn(Range<u64>, &Seat<'_>) -> ControlFlow<()> + Sync + 'a;

struct Job<'a> {
    next: Padded<AtomicU64>,
    count: u64,
    shortest_chunk: u64,
    /// Where present, it hands out the items instead of `next`.
    shares: Option<Shares>,
    body: &'a Body<'a>,
}

/// One thread's part in a job.
pub struct Seat<'a> {
    /// Zero for the leader, and less than the pool's thread count.
    pub index: u32,
    leader: Option<&'a Leader<'a>>,
}

impl Seat<'_> {
    pub fn alone() -> Self {
        Seat { index: 0, leader: None }
    }

    /// Brings in all workers, for a chunk that may be waiting on a later one.
    pub fn call_for_help(&self) {
        if let Some(leader) = self.leader {
            leader.recruit(Help::All);
        }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Help {
    None,
    Some,
    All,
}

impl Help {
    fn for_work(time: Duration) -> Help {
        match time {
            _ if time < WORTH_SHARING => Help::None,
            _ if time < WORTH_WAKING_ALL => Help::Some,
            _ => Help::All,
        }
    }
}

impl Pool {
    pub fn new(threads: u32) -> Self {
        Pool {
            threads,
            spawn: Once::new(),
            taken: Padded::default(),
            notice: Padded::default(),
            desks: (0..threads).map(|_| Padded::default()).collect(),
            idle_workers: Waiters::default(),
            waiting_leader: Waiters::default(),
        }
    }

    /// Runs `body` over `0..count`. `item_nanos` guesses one item's time, and may be infinite; a
    /// wrong guess costs only speed. Gives the measured time of an item, where there is one.
    pub fn run(&'static self, count: u64, item_nanos: f32, body: &Body<'_>) -> Option<f32> {
        if count == 1 || self.threads == 1 {
            let _ = body(0..count, &Seat::alone());
            return None;
        }
        let longest = (count / u64::from(self.threads)).max(1);
        let shortest_chunk = ((SHORTEST_CHUNK.as_nanos() as f32 / item_nanos) as u64).clamp(1, longest);
        let job = Job { next: Padded::default(), count, shortest_chunk, shares: None, body };
        let leader = Leader { pool: self, job: &job, help: Cell::new(Help::None) };
        leader.lead(Help::for_work(Duration::from_nanos((item_nanos * count as f32) as u64)))
    }

    /// As [`Pool::run`], but each thread starts on a share of its own, which is the same in each like job.
    /// Items start in no order, breaking does nothing, and nothing is measured.
    pub fn run_in_shares(&'static self, count: u64, item_nanos: f32, body: &Body<'_>) {
        let nanos = item_nanos * count as f32;
        let shares = Shares::new(count, nanos, self.threads);
        let job = Job { next: Padded::default(), count, shortest_chunk: 1, shares: Some(shares), body };
        let leader = Leader { pool: self, job: &job, help: Cell::new(Help::None) };
        if shares.are_several() {
            leader.recruit(Help::for_work(Duration::from_nanos(nanos as u64)));
        }
        match leader.help.get() {
            Help::None => _ = body(0..count, &Seat::alone()),
            _ => shares.run(&self.desks, self.notice.0.state.load(Relaxed), &Seat::alone(), body),
        }
    }

    fn spawn_workers(&'static self) {
        for index in 1..self.threads {
            let builder = std::thread::Builder::new().name(format!("anywarp-{index}"));
            if let Err(error) = builder.spawn(move || self.work(index)) {
                crate::backend::output::report(&format!(
                    "anywarp: running on {index} threads, as no more start: {error}"
                ));
                return;
            }
        }
    }

    fn work(&self, index: u32) {
        let (Notice { state, job }, joined) = (&self.notice.0, &self.desks[index as usize].0.joined);
        let mut seen = 0;
        loop {
            // A job that is over by the time this thread wakes still ends the sleep, so that the
            // thread is spinning when the next one comes.
            self.idle_workers.wait_until(|| state.load(SeqCst) / NEXT_JOB != seen / NEXT_JOB);
            seen = state.load(SeqCst);
            if seen & OPEN == 0 {
                continue;
            }
            joined.store(seen, SeqCst);
            if state.load(SeqCst) == seen {
                // SAFETY: the job was open after `joined` was set. The leader looks at that after
                // closing the job, and keeps the job alive until it changes.
                let job = unsafe { &*job.load(Relaxed) };
                let seat = Seat { index, leader: None };
                if let Some(shares) = job.shares {
                    shares.run(&self.desks, seen, &seat, job.body);
                } else {
                    while let Some(chunk) = job.claim(job.shared_chunk(self.threads)) {
                        job.run(chunk, &seat);
                    }
                }
            }
            joined.store(0, SeqCst);
            self.waiting_leader.wake(Help::All);
        }
    }
}

impl Job<'_> {
    /// Chunks shrink toward the end, so that all threads finish together.
    fn shared_chunk(&self, threads: u32) -> u64 {
        let left = self.count.saturating_sub(self.next.0.load(Relaxed));
        (left / (4 * u64::from(threads))).max(self.shortest_chunk)
    }

    /// Takes up to `items` items, or nothing at the job's end.
    fn claim(&self, items: u64) -> Option<Range<u64>> {
        let first = self.next.0.fetch_add(items, Relaxed);
        (first < self.count).then(|| first..self.count.min(first + items))
    }

    fn run(&self, chunk: Range<u64>, seat: &Seat<'_>) {
        if (self.body)(chunk, seat).is_break() {
            self.next.0.store(self.count, Relaxed);
        }
    }
}

struct Leader<'a> {
    pool: &'static Pool,
    job: &'a Job<'a>,
    /// Anything but `None` means that the job has the pool.
    help: Cell<Help>,
}

impl Leader<'_> {
    fn lead(&self, mut wanted: Help) -> Option<f32> {
        let seat = Seat { index: 0, leader: Some(self) };
        self.recruit(wanted);
        // Only time in the body counts: the cost of sharing would make a short job look worth sharing.
        let (mut done, mut busy) = (0, Duration::ZERO);
        loop {
            let shared = self.job.shared_chunk(self.pool.threads);
            // Alone, chunks grow instead, to look at the clock only a few times.
            let items = if wanted == Help::None { shared.max(3 * done) } else { shared };
            let Some(chunk) = self.job.claim(items) else { break };
            done += chunk.end - chunk.start;
            let start = Instant::now();
            self.job.run(chunk, &seat);
            busy += start.elapsed();
            if self.help.get() < Help::All && self.job.next.0.load(Relaxed) < self.job.count {
                let so_far = Help::for_work(busy);
                wanted = if so_far > wanted { so_far } else { wanted };
                self.recruit(wanted);
            }
        }
        (done > 0).then(|| busy.as_nanos() as f32 / done as f32)
    }

    /// Does nothing while another job has the pool.
    fn recruit(&self, wanted: Help) {
        let pool = self.pool;
        if wanted <= self.help.get() {
            return;
        }
        if self.help.get() == Help::None {
            if pool.taken.0.swap(true, SeqCst) {
                return;
            }
            pool.notice.0.job.store(std::ptr::from_ref(self.job).cast_mut().cast(), Relaxed);
            pool.notice.0.state.fetch_add(NEXT_JOB | OPEN, SeqCst);
        }
        self.help.set(wanted);
        pool.spawn.call_once(|| pool.spawn_workers());
        pool.idle_workers.wake(wanted);
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        if self.help.get() != Help::None {
            let job = self.pool.notice.0.state.fetch_and(!OPEN, SeqCst);
            // Counting does not stop at the first, so the loads overlap.
            let helpers = || self.pool.desks.iter().filter(|desk| desk.0.joined.load(SeqCst) == job).count();
            self.pool.waiting_leader.wait_until(|| helpers() == 0);
            self.pool.taken.0.store(false, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::waiters::STAY_AWAKE;
    use super::*;

    fn pool(threads: u32) -> &'static Pool {
        Box::leak(Box::new(Pool::new(threads)))
    }

    #[test]
    fn each_item_runs_once_whatever_the_guess_and_the_competition() {
        let pool = pool(4);
        std::thread::scope(|scope| {
            for guess in [0.0, 50.0, f32::INFINITY] {
                scope.spawn(move || {
                    for count in (1..300).chain([20_000]) {
                        let runs: Vec<_> = (0..count).map(|_| AtomicU32::new(0)).collect();
                        let body: &Body<'_> = &|items, _| {
                            items.for_each(|item| _ = runs[item as usize].fetch_add(1, Relaxed));
                            ControlFlow::Continue(())
                        };
                        pool.run(count, guess, body);
                        assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
                        pool.run_in_shares(count, guess, body);
                        assert!(runs.iter().all(|runs| runs.load(Relaxed) == 2));
                    }
                });
            }
        });
    }

    #[test]
    fn as_many_items_as_threads_can_wait_for_each_other() {
        let pool = pool(3);
        for _ in 0..3 {
            let arrived = AtomicU32::new(0);
            pool.run(3, 0.0, &|_, seat| {
                arrived.fetch_add(1, SeqCst);
                while arrived.load(SeqCst) < 3 {
                    seat.call_for_help();
                    std::thread::yield_now();
                }
                ControlFlow::Continue(())
            });
            assert_eq!(arrived.into_inner(), 3);
            // Lets the workers fall asleep.
            std::thread::sleep(4 * STAY_AWAKE);
        }
    }

    #[test]
    fn breaking_ends_the_job() {
        let chunks = AtomicU32::new(0);
        pool(2).run(1 << 40, f32::INFINITY, &|_, _| {
            chunks.fetch_add(1, Relaxed);
            ControlFlow::Break(())
        });
        assert!(chunks.into_inner() <= 2);
    }
}
