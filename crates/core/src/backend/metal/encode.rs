//! Turns commands into the calls of one command buffer.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use anywarp_compiler::back::msl::manifest::{self, Access, Content};

use super::api::{
    Api, BlitCopy, ComputeCall, Encoder, MAX_COPY_BYTES, MAX_INLINE_BYTES, SLOTS, StorageMode,
    THREADGROUP_GRANULE,
};
use super::driver::{Buffer, Metal, Pipeline};
use crate::backend::shader::driver::{self, Buffer as _, Command, Dispatch, Slice};
use crate::raw::{Product, downcast};
use crate::{Error, Result};

/// Metal aborts the process on an index out of range.
pub fn check_slots(kernel: &manifest::Kernel) -> std::result::Result<(), String> {
    let mut indices = kernel.buffers.iter().map(|slot| slot.index).chain(kernel.dynamic_threadgroup_index);
    match indices.find(|&index| index >= SLOTS) {
        Some(index) => Err(format!("{} uses index {index}, but Metal has {SLOTS} slots", kernel.name)),
        None => Ok(()),
    }
}

fn pipeline_of<A: Api>(dispatch: &Dispatch) -> Result<&Pipeline<A>> {
    downcast(&*dispatch.pipeline as &dyn Any)
}

fn product_of(command: &Command) -> Option<(&Product, &Dispatch)> {
    let Command::Dispatch(dispatch) = command else { return None };
    Some(((&*dispatch.pipeline as &dyn Any).downcast_ref()?, dispatch))
}

fn refuse(kernel: &manifest::Kernel, reason: String) -> Error {
    Error::InvalidLaunch { kernel: kernel.cuda_name.clone(), reason }
}

fn launch_bytes<'a>(
    dispatch: &'a Dispatch,
    kernel: &manifest::Kernel,
    offset: u32,
    size: u32,
) -> Result<&'a [u8]> {
    let bytes = dispatch.launch_block.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
    bytes.ok_or_else(|| refuse(kernel, "its manifest binds bytes that are not among its arguments".into()))
}

/// Buffers for the arguments that are too long for `setBytes`, in the order of their use.
pub fn spill<A: Api>(metal: &Metal<A>, commands: &[Command]) -> Result<Vec<Arc<Buffer<A>>>> {
    let mut spilled = Vec::new();
    for command in commands.iter().filter(|command| product_of(command).is_none()) {
        let Command::Dispatch(dispatch) = command else { continue };
        let kernel = &pipeline_of::<A>(dispatch)?.kernel;
        for slot in &kernel.buffers {
            if let Content::Bytes { offset, size } = slot.content
                && size as usize > MAX_INLINE_BYTES
            {
                let bytes = launch_bytes(dispatch, kernel, offset, size)?;
                let buffer = metal.new_buffer(size.into(), StorageMode::Shared)?;
                // SAFETY: the buffer is new, shared, and of this length.
                unsafe { buffer.host().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                spilled.push(buffer);
            }
        }
    }
    Ok(spilled)
}

/// Consecutive commands of one kind share an encoder. There is always one, since a command buffer
/// with no work has no times.
pub fn encoders<'a, A: Api>(
    commands: &'a [Command],
    reachable: &'a [Arc<dyn driver::Buffer>],
    baton: &'a Buffer<A>,
    spilled: &'a [Arc<Buffer<A>>],
) -> Result<Vec<Encoder<'a, A>>> {
    let commands = match commands {
        [work @ .., Command::Timestamp] if !work.is_empty() => work,
        _ => commands,
    };
    let is_dispatch = |command: &Command| matches!(command, Command::Dispatch(_));
    let mut spilled = spilled.iter();
    let mut encode = |run: &'a [Command]| {
        if !is_dispatch(&run[0]) {
            return blit(run, baton);
        }
        let mut compute = Compute { calls: Vec::new(), resident: vec![baton], pipeline: None, baton };
        for buffer in reachable {
            compute.resident.push(Buffer::of(&**buffer)?);
        }
        for command in run {
            if let Command::Dispatch(dispatch) = command {
                compute.dispatch(dispatch, &mut spilled)?;
            }
        }
        Ok(compute.end())
    };
    let mut encoders = Vec::new();
    let is_shareable = |command: &Command| product_of(command).is_none();
    for run in
        commands.chunk_by(|a, b| is_dispatch(a) == is_dispatch(b) && is_shareable(a) && is_shareable(b))
    {
        match product_of(&run[0]) {
            Some((product, dispatch)) => encoders.extend(multiplication(product, dispatch, baton)?),
            None => encoders.push(encode(run)?),
        }
    }
    Ok(encoders)
}

/// The library's encoder does not take the baton, so a copy from its result passes that on.
fn multiplication<'a, A: Api>(
    product: &'a Product,
    dispatch: &'a Dispatch,
    baton: &'a Buffer<A>,
) -> Result<[Encoder<'a, A>; 2]> {
    let place = |index: usize| -> Result<_> {
        let slice = dispatch.arrays[index].as_ref().expect("a product has three arrays");
        Ok((&Buffer::<A>::of(&*slice.buffer)?.raw, slice.offset))
    };
    let [a, b, c] = [0, 1, 2].map(place);
    let buffers @ [_, _, (from, _)] = [a?, b?, c?];
    let copy = BlitCopy { from, from_offset: 0, to: &baton.raw, to_offset: 4, bytes: 4 };
    Ok([Encoder::Product(product, buffers), Encoder::Blit(vec![copy])])
}

fn blit<'a, A: Api>(run: &'a [Command], baton: &'a Buffer<A>) -> Result<Encoder<'a, A>> {
    let mut copies =
        vec![BlitCopy { from: &baton.raw, from_offset: 0, to: &baton.raw, to_offset: 4, bytes: 4 }];
    for command in run {
        let Command::Copy { to, from, bytes } = command else { continue };
        for at in (0..*bytes).step_by(MAX_COPY_BYTES as usize) {
            copies.push(BlitCopy {
                from: &Buffer::<A>::of(&*from.buffer)?.raw,
                from_offset: from.offset + at,
                to: &Buffer::<A>::of(&*to.buffer)?.raw,
                to_offset: to.offset + at,
                bytes: MAX_COPY_BYTES.min(bytes - at),
            });
        }
    }
    Ok(Encoder::Blit(copies))
}

struct Compute<'a, A: Api> {
    calls: Vec<ComputeCall<'a, A>>,
    /// What the dispatches reach by address. Declaring it also makes Metal track its hazards.
    resident: Vec<&'a Buffer<A>>,
    pipeline: Option<&'a Pipeline<A>>,
    baton: &'a Buffer<A>,
}

impl<'a, A: Api> Compute<'a, A> {
    fn dispatch(
        &mut self,
        dispatch: &'a Dispatch,
        spilled: &mut std::slice::Iter<'a, Arc<Buffer<A>>>,
    ) -> Result<()> {
        let pipeline = pipeline_of::<A>(dispatch)?;
        let kernel = &pipeline.kernel;
        if !self.pipeline.replace(pipeline).is_some_and(|last| std::ptr::eq(last, pipeline)) {
            self.calls.push(ComputeCall::SetPipeline(&pipeline.raw));
        }
        check_overlap(dispatch, kernel)?;
        for slot in &kernel.buffers {
            let index = slot.index;
            let call = match slot.content {
                Content::Array(ref array) => {
                    let (buffer, offset) = match slice_for(dispatch, array) {
                        Some(slice) => (Buffer::of(&*slice.buffer)?, slice.offset),
                        // Metal wants every slot bound, even for a null pointer that is never used.
                        None => (self.baton, 0),
                    };
                    ComputeCall::SetBuffer { buffer: &buffer.raw, offset, index }
                }
                Content::Addresses(ref arrays) => {
                    ComputeCall::SetBytes { bytes: Cow::Owned(self.addresses(dispatch, arrays)?), index }
                }
                Content::Bytes { offset, size } if size as usize <= MAX_INLINE_BYTES => {
                    let bytes = Cow::Borrowed(launch_bytes(dispatch, kernel, offset, size)?);
                    ComputeCall::SetBytes { bytes, index }
                }
                Content::Bytes { .. } => {
                    let buffer = spilled.next().expect("`spill` saw the same commands");
                    ComputeCall::SetBuffer { buffer: &buffer.raw, offset: 0, index }
                }
            };
            if !matches!(&call, ComputeCall::SetBytes { bytes, .. } if bytes.is_empty()) {
                self.calls.push(call);
            }
        }
        if let Some(index) = kernel.dynamic_threadgroup_index {
            let bytes = dispatch.dynamic_shared_bytes.max(1).next_multiple_of(THREADGROUP_GRANULE);
            let spare = pipeline.spare_threadgroup_bytes;
            if bytes > spare {
                let reason = format!("it asks for {bytes} bytes of threadgroup memory, but {spare} are left");
                return Err(refuse(kernel, reason));
            }
            self.calls.push(ComputeCall::SetThreadgroupLength { bytes, index });
        }
        self.calls.push(ComputeCall::Dispatch { threadgroups: dispatch.grid, threads: pipeline.block });
        Ok(())
    }

    fn addresses(&mut self, dispatch: &'a Dispatch, arrays: &[manifest::Array]) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(8 * arrays.len());
        for array in arrays {
            let mut address = 0;
            if let Some(slice) = slice_for(dispatch, array) {
                let buffer = Buffer::of(&*slice.buffer)?;
                self.resident.push(buffer);
                address = buffer.gpu_address + slice.offset;
            }
            bytes.extend(address.to_le_bytes());
        }
        Ok(bytes)
    }

    fn end(mut self) -> Encoder<'a, A> {
        self.resident.sort_unstable_by_key(|&buffer| std::ptr::from_ref(buffer));
        self.resident.dedup_by_key(|&mut buffer| std::ptr::from_ref(buffer));
        let resident = self.resident.iter().map(|buffer| &buffer.raw).collect();
        self.calls.insert(0, ComputeCall::UseResources(resident));
        Encoder::Compute(self.calls)
    }
}

fn slice_for<'a>(dispatch: &'a Dispatch, array: &manifest::Array) -> Option<&'a Slice> {
    dispatch.arrays.get(array.id as usize)?.as_ref()
}

/// Metal's compiler assumes that buffer arguments do not overlap. Only equal starts can be seen here.
fn check_overlap(dispatch: &Dispatch, kernel: &manifest::Kernel) -> Result<()> {
    let bound = || {
        kernel.buffers.iter().filter_map(|slot| match &slot.content {
            Content::Array(array) => {
                slice_for(dispatch, array).map(|slice| (slot, slice.buffer.gpu_address() + slice.offset))
            }
            _ => None,
        })
    };
    for (written, start) in bound().filter(|(slot, _)| slot.access != Access::Read) {
        if let Some((other, _)) = bound().find(|&(other, at)| at == start && other.index != written.index) {
            let (written, other) = (&written.name, &other.name);
            return Err(refuse(kernel, format!("Metal forbids `{written}` and `{other}` to be one array")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use crate::backend::metal::sim::OnCpu;

    #[test]
    fn a_long_copy_goes_in_pieces() {
        let metal = Metal::new(Device::MetalSim(0), OnCpu::default()).unwrap();
        let buffer = metal.new_buffer(256, StorageMode::Shared).unwrap();
        let [from, to] = [8, 16].map(|offset| Slice { buffer: buffer.clone(), offset });
        let commands = [Command::Copy { to, from, bytes: (4 << 30) + 12 }];
        let Ok(Encoder::Blit(copies)) = blit(&commands, &buffer) else { panic!("there is no blit") };
        let pieces: Vec<_> = copies[1..].iter().map(|it| (it.from_offset, it.to_offset, it.bytes)).collect();
        let piece =
            |index: u64| (8 + (index << 30), 16 + (index << 30), if index < 4 { 1 << 30 } else { 12 });
        assert_eq!(pieces, [0, 1, 2, 3, 4].map(piece));
    }
}
