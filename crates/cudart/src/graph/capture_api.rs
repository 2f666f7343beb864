//! The calls that begin, inspect and end a capture.

use super::capture::{Mode, THREAD_MODE};
use super::graphs;
use super::structure::EdgeData;
use crate::context::context;
use crate::error::{Error, Result, api, require, valid_flags};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::stream::stream;

const NONE: i32 = 0;
const ACTIVE: i32 = 1;
const INVALIDATED: i32 = 2;

fn mode(number: u32) -> Result<Mode> {
    [Mode::Global, Mode::ThreadLocal, Mode::Relaxed].get(number as usize).copied().ok_or(Error::InvalidValue)
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamBeginCapture(handle: Handle, number: u32) -> Result {
    api(|| context().captures.begin(&*stream(handle)?, mode(number)?, None))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamBeginCaptureToGraph(
    handle: Handle,
    graph: Handle,
    after: In<Handle>,
    _data: In<EdgeData>,
    count: usize,
    number: u32,
) -> Result {
    api(|| context().captures.begin(&*stream(handle)?, mode(number)?, Some((graph, after.slice(count)?))))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamEndCapture(handle: Handle, graph: Out<Handle>) -> Result {
    api(|| {
        graph.set_optional(Handle::NULL);
        context().captures.end(&*stream(handle)?).map(|captured| graph.set_optional(captured))
    })
}

fn status_of(handle: Handle) -> Result<i32> {
    let (stream, captures) = (stream(handle)?, &context().captures);
    require(!captures.is_entangled(&stream), Error::StreamCaptureImplicit)?;
    Ok(captures
        .with(&stream, |capture, _| if capture.is_spoiled { INVALIDATED } else { ACTIVE })
        .unwrap_or(NONE))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamIsCapturing(handle: Handle, status: Out<i32>) -> Result {
    api(|| status.set(status_of(handle)?))
}

/// The arrays that this points to last until the next call on the stream.
#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo(
    handle: Handle,
    status: Out<i32>,
    id: Out<u64>,
    graph: Out<Handle>,
    after: Out<*const Handle>,
    data: Out<*const EdgeData>,
    count: Out<usize>,
) -> Result {
    api(|| {
        status.set(status_of(handle)?)?;
        context().captures.with(&*stream(handle)?, |capture, member| {
            let member = &mut capture.members[member];
            member.edge_data.resize(member.after.len(), EdgeData::default());
            id.set_optional(capture.id.0 as u64);
            graph.set_optional(capture.graph);
            after.set_optional(member.after.as_ptr());
            data.set_optional(member.edge_data.as_ptr());
            count.set_optional(member.after.len());
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamUpdateCaptureDependencies(
    handle: Handle,
    nodes: In<Handle>,
    _data: In<EdgeData>,
    count: usize,
    flags: u32,
) -> Result {
    const REPLACE: u32 = 1;
    api(|| {
        valid_flags(flags, REPLACE)?;
        // The program may pass back the very array that is about to change.
        let nodes = nodes.slice(count)?.to_vec();
        context().captures.with_sound(&*stream(handle)?, |capture, member| {
            graphs().check_members(capture.graph, &nodes)?;
            let member = &mut capture.members[member];
            if flags == REPLACE {
                member.after.clear();
            }
            member.follow(&nodes);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadExchangeStreamCaptureMode(number: Out<u32>) -> Result {
    api(|| number.set(THREAD_MODE.replace(mode(number.get()?)?) as u32))
}
