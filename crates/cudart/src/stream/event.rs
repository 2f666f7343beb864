//! Events.

use std::sync::{Arc, Mutex};

use anywarp_core::raw;

use super::stream;
use crate::context::{backend, context};
use crate::error::{Error, Result, api, require, valid, valid_flags};
use crate::ffi::Out;
use crate::graph::Mark;
use crate::handle::Handle;
use crate::sync::lock;
use crate::work::Work;

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;

/// Makes a captured record or wait a node of its own, in place of an edge.
const EXTERNAL: u32 = 1;

/// Where an event was last recorded.
#[derive(Clone)]
enum Recorded {
    Never,
    InStream,
    InCapture(Mark),
}

pub struct Event {
    point: Arc<dyn raw::Event>,
    has_timing: bool,
    recorded: Mutex<Recorded>,
}

impl Event {
    pub fn record(&self, queue: &dyn raw::Stream) -> Result {
        queue.record(&*self.point)?;
        *lock(&self.recorded) = Recorded::InStream;
        Ok(())
    }

    /// Makes later work in the queue wait for this event.
    pub fn hold_back(&self, queue: &dyn raw::Stream) -> Result {
        Ok(queue.wait(&*self.point)?)
    }

    fn recorded(&self) -> Recorded {
        lock(&self.recorded).clone()
    }

    /// The point on the device, for a call that asks about real work.
    fn uncaptured(&self) -> Result<&dyn raw::Event> {
        match self.recorded() {
            Recorded::InCapture(mark) => Err(context().captures.refuse_query(&mark)),
            _ => Ok(&*self.point),
        }
    }

    fn timed(&self) -> Result<&dyn raw::Event> {
        let is_timed = self.has_timing && !matches!(self.recorded(), Recorded::Never);
        require(is_timed, Error::InvalidResourceHandle).and_then(|()| self.uncaptured())
    }
}

fn event(handle: Handle) -> Result<Arc<Event>> {
    context().events.get(handle)
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventCreateWithFlags(out: Out<Handle>, flags: u32) -> Result {
    api(|| {
        valid_flags(flags, BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS)?;
        let has_timing = flags & DISABLE_TIMING == 0;
        valid(!has_timing || flags & INTERPROCESS == 0)?;
        let point = backend().create_event(has_timing)?;
        out.set_with(|| {
            Ok(context().events.add(Event { point, has_timing, recorded: Mutex::new(Recorded::Never) }))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventCreate(out: Out<Handle>) -> Result {
    cudaEventCreateWithFlags(out, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventDestroy(handle: Handle) -> Result {
    api(|| context().events.remove(handle).and_then(|_| Ok(backend().check()?)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventRecordWithFlags(handle: Handle, in_stream: Handle, flags: u32) -> Result {
    api(|| {
        valid_flags(flags, EXTERNAL)?;
        let (event, stream, captures) = (event(handle)?, stream(in_stream)?, &context().captures);
        match (captures.is_recording(&stream)?, flags == EXTERNAL) {
            (false, false) => event.record(&*stream.queue),
            (false, true) => Err(Error::IllegalState),
            (true, false) => {
                captures.mark(&stream).map(|mark| *lock(&event.recorded) = Recorded::InCapture(mark))
            }
            (true, true) => captures.add(&stream, Work::Record(handle)),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventRecord(handle: Handle, in_stream: Handle) -> Result {
    cudaEventRecordWithFlags(handle, in_stream, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamWaitEvent(waiting: Handle, handle: Handle, flags: u32) -> Result {
    api(|| {
        valid_flags(flags, EXTERNAL)?;
        let (event, stream, captures) = (event(handle)?, stream(waiting)?, &context().captures);
        match (event.recorded(), captures.is_recording(&stream)?) {
            (_, true) if flags == EXTERNAL => captures.add(&stream, Work::Wait(handle)),
            (Recorded::InCapture(mark), _) => captures.join(&stream, &mark),
            (Recorded::InStream, true) => Err(captures.spoil(&stream, Error::StreamCaptureIsolation)),
            (Recorded::Never, true) => Ok(()),
            (_, false) => event.hold_back(&*stream.queue),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventQuery(handle: Handle) -> Result {
    api(|| require(event(handle)?.uncaptured()?.is_done()?, Error::NotReady))
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventSynchronize(handle: Handle) -> Result {
    api(|| Ok(event(handle)?.uncaptured()?.synchronize()?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
    api(|| milliseconds.set_with(|| Ok(event(end)?.timed()?.milliseconds_since(event(start)?.timed()?)?)))
}
