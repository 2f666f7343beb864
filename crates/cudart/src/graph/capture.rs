//! Stream capture: which streams feed which graph, and what may not be done meanwhile.
//!
//! A forbidden call or invalid work spoils the capture. Its streams then refuse all work until it is ended.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::structure::EdgeData;
use super::{Action, graphs};
use crate::error::{Error, Result, require};
use crate::handle::Handle;
use crate::stream::Stream;
use crate::sync::lock;
use crate::work::Work;

/// `cudaStreamCaptureMode`: whose captures keep a thread from allocating and freeing.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

thread_local! {
    pub static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

/// A number for this thread that, unlike `std::thread::current`, can be had during exit.
fn this_thread() -> usize {
    THREAD_MODE.with(|mode| std::ptr::from_ref(mode).addr())
}

/// What an event stands for when it is recorded in a capture.
#[derive(Clone)]
pub struct Mark {
    capture: Handle,
    after: Vec<Handle>,
}

pub struct Member {
    stream: Handle,
    is_blocking: bool,
    /// The nodes that the stream's next node follows.
    pub after: Vec<Handle>,
    /// What `cudaStreamGetCaptureInfo` last gave out beside them.
    pub edge_data: Vec<EdgeData>,
}

impl Member {
    fn new(stream: &Stream, after: &[Handle]) -> Member {
        Member {
            stream: stream.handle,
            is_blocking: stream.is_blocking,
            after: after.to_vec(),
            edge_data: Vec::new(),
        }
    }

    pub fn follow(&mut self, nodes: &[Handle]) {
        for node in nodes {
            if !self.after.contains(node) {
                self.after.push(*node);
            }
        }
    }
}

pub struct Capture {
    pub id: Handle,
    pub graph: Handle,
    pub is_spoiled: bool,
    /// The stream in which it began comes first.
    pub members: Vec<Member>,
    /// Whether it made the graph, and so destroys it on failure.
    made_graph: bool,
    mode: Mode,
    thread: usize,
}

impl Capture {
    fn spoil(&mut self, error: Error) -> Error {
        self.is_spoiled = true;
        error
    }

    fn check(&self) -> Result {
        require(!self.is_spoiled, Error::StreamCaptureInvalidated)
    }

    /// Whether the first stream has waited for all the others' work.
    fn is_joined(&self) -> Result<bool> {
        let reached = graphs().graph(self.graph)?.ancestors(&self.members[0].after);
        Ok(self.members.iter().flat_map(|member| &member.after).all(|node| reached.contains(node)))
    }

    /// Gives the graph to the program.
    fn finish(self) -> Result<Handle> {
        let outcome = self.check().and_then(|()| require(self.is_joined()?, Error::StreamCaptureUnjoined));
        let mut graphs = graphs();
        if self.made_graph {
            match outcome {
                Ok(()) => graphs.graph_mut(self.graph)?.is_owned = false,
                Err(_) => graphs.destroy(self.graph),
            }
        }
        outcome.map(|()| self.graph)
    }
}

/// The indices of the stream's capture, and of the stream in it.
fn find(active: &[Capture], stream: &Stream) -> Option<(usize, usize)> {
    let member = |capture: &Capture| capture.members.iter().position(|member| member.stream == stream.handle);
    active.iter().enumerate().find_map(|(index, capture)| Some((index, member(capture)?)))
}

#[derive(Default)]
pub struct Captures {
    /// Spares ordinary work the lock.
    any: AtomicBool,
    active: Mutex<Vec<Capture>>,
}

impl Captures {
    fn if_any(&self) -> Option<MutexGuard<'_, Vec<Capture>>> {
        self.any.load(Ordering::Acquire).then(|| lock(&self.active))
    }

    /// Runs `visit` on the stream's capture and its index there, if it is in one.
    pub fn with<T>(&self, stream: &Stream, visit: impl FnOnce(&mut Capture, usize) -> T) -> Option<T> {
        let mut active = self.if_any()?;
        find(&active, stream).map(|(capture, member)| visit(&mut active[capture], member))
    }

    /// As [`Captures::with`], for a stream that must be in a sound capture.
    pub fn with_sound<T>(
        &self,
        stream: &Stream,
        visit: impl FnOnce(&mut Capture, usize) -> Result<T>,
    ) -> Result<T> {
        let visited =
            self.with(stream, |capture, member| capture.check().and_then(|()| visit(capture, member)));
        visited.unwrap_or(Err(Error::IllegalState))
    }

    /// Spoils the captures that `conflicts` picks, and gives `error` if there are any.
    fn forbid(&self, error: Error, conflicts: impl Fn(&Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for capture in self.if_any().iter_mut().flat_map(|active| active.iter_mut()) {
            if conflicts(capture) {
                outcome = Err(capture.spoil(error));
            }
        }
        outcome
    }

    /// Whether work in this stream would have to wait for a captured one, as the legacy stream does.
    pub fn is_entangled(&self, stream: &Stream) -> bool {
        stream.is_legacy() && self.if_any().is_some_and(|active| active.iter().any(has_blocking_member))
    }

    /// Whether work that is submitted to the stream goes into a graph.
    pub fn is_recording(&self, stream: &Stream) -> Result<bool> {
        if stream.is_legacy() {
            return self.forbid(Error::StreamCaptureImplicit, has_blocking_member).map(|()| false);
        }
        self.with(stream, |capture, _| capture.check().map(|()| true)).unwrap_or(Ok(false))
    }

    pub fn spoil(&self, stream: &Stream, error: Error) -> Error {
        self.with(stream, |capture, _| capture.spoil(error));
        error
    }

    /// For a call that a graph cannot hold.
    pub fn refuse_on(&self, stream: &Stream) -> Result {
        if self.is_recording(stream)? {
            Err(self.spoil(stream, Error::StreamCaptureUnsupported))
        } else {
            Ok(())
        }
    }

    /// The error for asking whether captured work has run.
    pub fn refuse_query(&self, mark: &Mark) -> Error {
        self.forbid(Error::CapturedEvent, |capture| capture.id == mark.capture)
            .err()
            .unwrap_or(Error::InvalidValue)
    }

    pub fn before_device_wait(&self) -> Result {
        self.forbid(Error::StreamCaptureUnsupported, |_| true)
    }

    /// For a call, such as `cudaMalloc`, that would not be repeated when the graph runs.
    pub fn before_unsafe_call(&self) -> Result {
        self.forbid(Error::StreamCaptureUnsupported, |capture| match (THREAD_MODE.get(), capture.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => capture.thread == this_thread(),
        })
    }

    /// Captures into a new graph, or after the given nodes of an existing one.
    pub fn begin(&self, stream: &Stream, mode: Mode, into: Option<(Handle, &[Handle])>) -> Result {
        require(!stream.is_legacy(), Error::StreamCaptureUnsupported)?;
        let mut active = lock(&self.active);
        require(find(&active, stream).is_none(), Error::IllegalState)?;
        let (graph, after) = into.unwrap_or_else(|| (graphs().create(true), &[]));
        graphs().check_members(graph, after)?;
        active.push(Capture {
            id: Handle::fresh(),
            graph,
            is_spoiled: false,
            members: vec![Member::new(stream, after)],
            made_graph: into.is_none(),
            mode,
            thread: this_thread(),
        });
        self.any.store(true, Ordering::Release);
        Ok(())
    }

    pub fn end(&self, stream: &Stream) -> Result<Handle> {
        let mut active = lock(&self.active);
        let (index, member) = find(&active, stream).ok_or(Error::IllegalState)?;
        if member != 0 {
            return Err(active[index].spoil(Error::StreamCaptureUnmatched));
        }
        let mut capture = active.remove(index);
        self.any.store(!active.is_empty(), Ordering::Release);
        let on_own_thread = capture.mode == Mode::Relaxed || capture.thread == this_thread();
        capture.is_spoiled |= !on_own_thread;
        let graph = capture.finish();
        require(on_own_thread, Error::StreamCaptureWrongThread).and(graph)
    }

    /// Abandons a capture that began in a stream that is being destroyed.
    pub fn forget(&self, stream: &Stream) {
        if self
            .with(stream, |capture, member| (member == 0).then(|| capture.is_spoiled = true))
            .flatten()
            .is_some()
        {
            // It is spoiled, so this only cleans up.
            let _ = self.end(stream);
        }
    }

    pub fn add(&self, stream: &Stream, work: Work) -> Result {
        work.check().map_err(|error| self.spoil(stream, error))?;
        self.with_sound(stream, |capture, member| {
            let after = &mut capture.members[member].after;
            *after = vec![graphs().add(capture.graph, after, Action::Do(work))?];
            Ok(())
        })
    }

    pub fn mark(&self, stream: &Stream) -> Result<Mark> {
        self.with_sound(stream, |capture, member| {
            Ok(Mark { capture: capture.id, after: capture.members[member].after.clone() })
        })
    }

    /// Makes the stream's next node follow the mark, and draws the stream into the capture.
    pub fn join(&self, stream: &Stream, mark: &Mark) -> Result {
        let mut active = lock(&self.active);
        let index =
            active.iter().position(|capture| capture.id == mark.capture).ok_or(Error::InvalidValue)?;
        active[index].check()?;
        match find(&active, stream) {
            Some((own, member)) if own == index => active[index].members[member].follow(&mark.after),
            Some((own, _)) => return Err(active[own].spoil(Error::StreamCaptureMerge)),
            None if stream.is_legacy() => return Err(active[index].spoil(Error::StreamCaptureImplicit)),
            None => active[index].members.push(Member::new(stream, &mark.after)),
        }
        Ok(())
    }

    pub fn clear(&self) {
        lock(&self.active).clear();
        self.any.store(false, Ordering::Release);
    }
}

fn has_blocking_member(capture: &Capture) -> bool {
    capture.members.iter().any(|member| member.is_blocking)
}
