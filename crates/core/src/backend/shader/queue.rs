//! Gathers commands into batches, submits them, and keeps what they use until they are done.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use super::Context;
use super::driver::{Buffer, Command, Slice, Submission};
use crate::sync::lock;
use crate::{Error, Fault, FaultKind, Result};

/// A program that launches and then works on the host must not keep the GPU waiting for longer.
const MOST_DELAY: Duration = Duration::from_micros(200);
/// Bounds the memory that a program holds by never waiting.
const MOST_IN_FLIGHT: usize = 16;
/// After the host has waited the GPU is idle, so the next batch has this few commands. Each after it has twice as many.
const FIRST_BATCH_COMMANDS: usize = 6;

/// A point in the queue.
pub struct Mark {
    pub batch: u64,
    /// Set when the batch is retired, if it was asked for.
    pub nanoseconds: OnceLock<u64>,
}

#[derive(Default)]
struct Batch {
    commands: Vec<Command>,
    reachable: Vec<Arc<dyn Buffer>>,
    /// One for each timestamp.
    marks: Vec<Arc<Mark>>,
}

/// Batches are numbered from 1.
pub struct Queue {
    context: &'static Context,
    open: Batch,
    /// The commands that fill the open batch, unless the driver allows fewer.
    batch_commands: usize,
    submitted: u64,
    in_flight: VecDeque<(Batch, Arc<dyn Submission>)>,
    /// Whether there is a thread to submit the open batch, once that has been tried.
    has_watcher: Option<bool>,
    is_watcher_asleep: bool,
}

impl Queue {
    pub fn new(context: &'static Context) -> Queue {
        let (open, in_flight) = Default::default();
        Queue {
            context,
            open,
            batch_commands: FIRST_BATCH_COMMANDS,
            submitted: 0,
            in_flight,
            has_watcher: None,
            is_watcher_asleep: false,
        }
    }

    pub fn latest_batch(&self) -> u64 {
        self.submitted + u64::from(!self.open.commands.is_empty())
    }

    fn retired(&self) -> u64 {
        self.submitted - self.in_flight.len() as u64
    }

    /// Lets the next command use these buffers by address.
    pub fn reach<'a>(&mut self, buffers: impl Iterator<Item = &'a Arc<dyn Buffer>>) {
        for buffer in buffers {
            if !self.open.reachable.iter().any(|known| Arc::ptr_eq(known, buffer)) {
                self.open.reachable.push(buffer.clone());
            }
        }
    }

    pub fn push(&mut self, command: Command) {
        self.open.commands.push(command);
        let context = self.context;
        let spawn =
            || std::thread::Builder::new().name("anywarp-queue".into()).spawn(|| watch(context)).is_ok();
        if self.open.commands.len() >= self.batch_commands.min(context.limits.batch_commands)
            || !*self.has_watcher.get_or_insert_with(spawn)
        {
            self.batch_commands = self.batch_commands.saturating_mul(2);
            self.submit();
        } else if std::mem::take(&mut self.is_watcher_asleep) {
            context.has_commands.notify_one();
        }
    }

    pub fn mark(&mut self, timed: bool) -> Arc<Mark> {
        let batch = if timed { self.submitted + 1 } else { self.latest_batch() };
        let mark = Arc::new(Mark { batch, nanoseconds: OnceLock::new() });
        if timed {
            self.open.marks.push(mark.clone());
            self.push(Command::Timestamp);
        }
        mark
    }

    pub fn submit(&mut self) {
        if self.open.commands.is_empty() {
            return;
        }
        self.retire_what_is_done();
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            self.retire_oldest();
        }
        let batch = std::mem::take(&mut self.open);
        let submitted = self
            .context
            .fault
            .check()
            .and_then(|()| self.context.driver.submit(&batch.commands, &batch.reachable));
        match submitted {
            Ok(submission) => self.in_flight.push_back((batch, submission.into())),
            Err(error) => {
                // Batches retire in order, and this one is over.
                self.wait(self.submitted);
                self.fail(error);
            }
        }
        self.submitted += 1;
    }

    /// Submits the batch if need be. `None` once it is retired.
    pub fn submission_of(&mut self, batch: u64) -> Option<Arc<dyn Submission>> {
        self.batch_commands = FIRST_BATCH_COMMANDS;
        if batch > self.submitted {
            self.submit();
        }
        let index = batch.checked_sub(self.retired() + 1)?;
        self.in_flight.get(index as usize).map(|(_, submission)| submission.clone())
    }

    /// Never waits.
    pub fn is_done(&mut self, batch: u64) -> bool {
        if batch > self.submitted {
            self.submit();
        }
        self.retire_what_is_done();
        batch <= self.retired()
    }

    pub fn is_idle(&mut self) -> bool {
        self.open.commands.is_empty() && self.is_done(self.submitted)
    }

    pub fn wait(&mut self, last: u64) {
        self.batch_commands = FIRST_BATCH_COMMANDS;
        if last > self.submitted {
            self.submit();
        }
        while self.retired() < last.min(self.submitted) {
            self.retire_oldest();
        }
    }

    /// Writes whole words, after the commands so far. The range is within the buffer.
    pub fn write(&mut self, to: &Slice, bytes: &[u8]) -> Result<()> {
        if to.host().is_null() {
            self.submit();
            return self.context.driver.write(to, bytes);
        }
        self.wait(u64::MAX);
        // SAFETY: the buffer is mapped, and no kernel is running.
        unsafe { to.host().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// The reverse of [`Queue::write`].
    pub fn read(&mut self, from: &Slice, bytes: &mut [u8]) -> Result<()> {
        self.batch_commands = FIRST_BATCH_COMMANDS;
        if from.host().is_null() {
            self.submit();
            return self.context.driver.read(from, bytes);
        }
        self.wait(u64::MAX);
        // SAFETY: as above.
        unsafe { from.host().copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn retire_what_is_done(&mut self) {
        while self.in_flight.front().is_some_and(|(_, submission)| submission.is_done().unwrap_or(true)) {
            self.retire_oldest();
        }
    }

    fn retire_oldest(&mut self) {
        let Some((batch, submission)) = self.in_flight.pop_front() else { return };
        let times = || if batch.marks.is_empty() { Ok(Vec::new()) } else { submission.timestamps() };
        match submission.wait().and_then(|()| times()) {
            Ok(times) => {
                batch.marks.iter().zip(times).for_each(|(mark, time)| _ = mark.nanoseconds.set(time))
            }
            Err(error) => self.fail(error),
        }
    }

    /// Work was lost, so nothing that follows can be trusted.
    pub fn fail(&self, error: Error) {
        let fault = match error {
            Error::Fault(fault) => fault,
            other => {
                let message = format!("the device could not finish its work: {other}");
                Fault { kind: FaultKind::Trap, kernel: None, block: None, address: None, message }
            }
        };
        let line = format!("anywarp: {}", fault.message);
        if self.context.fault.set(fault) {
            crate::backend::output::report(&line);
        }
    }
}

/// Submits each batch that stays open for [`MOST_DELAY`].
fn watch(context: &'static Context) {
    let (mut guard, mut seen) = (lock(&context.state), 0);
    while let Some(queue) = guard.as_mut().map(|state| &mut state.queue) {
        let latest = queue.latest_batch();
        if latest == seen {
            queue.submit();
            queue.is_watcher_asleep = true;
            guard = context.has_commands.wait(guard).unwrap_or_else(PoisonError::into_inner);
        } else {
            seen = latest;
            drop(guard);
            std::thread::sleep(MOST_DELAY);
            guard = lock(&context.state);
        }
    }
}
