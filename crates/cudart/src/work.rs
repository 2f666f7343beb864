//! The things that a stream can do, as values that a graph can keep and replay.

use std::sync::Arc;

use anywarp_core::raw;

use crate::context::context;
use crate::error::{Error, Result};
use crate::ffi::{Address, c_struct};
use crate::handle::Handle;
use crate::kernel::Launch;
use crate::memory::{Copy3D, Memset, Scratch};

c_struct! {
    HostCall = cudaHostNodeParams {
        r#fn: Option<extern "C" fn(Address)>,
        user_data: Address,
    }
}

#[derive(Clone)]
pub enum Work {
    Empty,
    Launch(Launch),
    Copy(Copy3D),
    Fill(Memset),
    Host(HostCall),
    /// Records the event.
    Record(Handle),
    /// Waits for the event.
    Wait(Handle),
    Allocate(Arc<Scratch>),
    Free(Address),
}

impl Work {
    /// Finds the errors that running would, without running.
    pub fn check(&self) -> Result {
        match self {
            Work::Empty | Work::Allocate(_) => Ok(()),
            Work::Launch(launch) => launch.check(),
            Work::Copy(copy) => copy.resolve().map(drop),
            Work::Fill(fill) => fill.resolve().map(drop),
            Work::Host(call) => call.r#fn.map(drop).ok_or(Error::InvalidValue),
            Work::Record(event) | Work::Wait(event) => context().events.get(*event).map(drop),
            Work::Free(pointer) => Scratch::at(*pointer).map(drop),
        }
    }

    pub fn run(&self, queue: &dyn raw::Stream) -> Result {
        match self {
            Work::Empty => Ok(()),
            Work::Launch(launch) => launch.run(queue),
            Work::Copy(copy) => copy.resolve()?.run(queue),
            Work::Fill(fill) => fill.run(queue),
            Work::Host(HostCall { r#fn, user_data }) => {
                let (function, data) = (r#fn.ok_or(Error::InvalidValue)?, *user_data);
                Ok(queue.call(Box::new(move || function(data)))?)
            }
            Work::Record(event) => context().events.get(*event)?.record(queue),
            Work::Wait(event) => context().events.get(*event)?.hold_back(queue),
            Work::Allocate(scratch) => context().scratches.hand_out(scratch),
            Work::Free(pointer) => context().scratches.take_back(*pointer),
        }
    }

    /// The `cudaGraphNodeType` of a node that does this.
    pub fn node_type(&self) -> i32 {
        match self {
            Work::Launch(_) => 0,
            Work::Copy(_) => 1,
            Work::Fill(_) => 2,
            Work::Host(_) => 3,
            Work::Empty => 5,
            Work::Wait(_) => 6,
            Work::Record(_) => 7,
            Work::Allocate(_) => 10,
            Work::Free(_) => 11,
        }
    }
}
