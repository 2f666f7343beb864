//! Runs the steps of a command buffer, and puts what went wrong into words.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Mode;
use super::abi::{self, Cause, Launch, Report, THREADGROUP_WINDOW};
use super::kernel::{Kernel, place};
use super::memory::{AddressSpace, INLINE_ADDRESS, Memory};
use crate::backend::cpu::host::page_bytes;
use crate::backend::cpu::mapping::Mapping;
use crate::backend::metal::api::Failure;
use crate::backend::metal::sim::front::quote;
use crate::backend::metal::sim::front::signature::MAX_THREADS;
use crate::backend::metal::sim::replay::{Argument, Buffer, Dispatch, Step};
use crate::backend::output;
use crate::names::demangle;
use crate::sync::lock;

/// Twice the local memory that CUDA allows a thread.
const STACK_BYTES: usize = 1 << 20;
/// Below the stacks, so that a frame which is far too large is reported and does not crash.
const SPARE_BYTES: usize = 1 << 30;

pub struct Runner {
    space: Arc<Mutex<AddressSpace>>,
    mode: Mode,
    stacks: Mapping,
    /// An odd number of pages, or the stacks would compete for the same entries of the TLB.
    stack_stride: usize,
    epoch: u64,
}

impl Runner {
    pub fn new(space: Arc<Mutex<AddressSpace>>, mode: Mode) -> Option<Runner> {
        let stack_stride = STACK_BYTES + page_bytes();
        let stacks = Mapping::sparse(SPARE_BYTES + MAX_THREADS as usize * stack_stride, STACK_BYTES)?;
        Some(Runner { space, mode, stacks, stack_stride, epoch: 0 })
    }

    pub fn run(&mut self, step: &Step<Memory, Kernel>) -> Result<(), Failure> {
        match *step {
            Step::Dispatch(_) if self.mode == Mode::Dry => Ok(()),
            Step::Dispatch(ref dispatch) => self.dispatch(dispatch),
            Step::Product(ref product, ref buffers) => {
                let start = |(buffer, offset): &(Arc<Buffer<Memory>>, u64)| {
                    buffer.describe().host.wrapping_add(*offset as usize)
                };
                // SAFETY: the replay checked that the matrices are within their buffers.
                unsafe { super::product::multiply(product, buffers.each_ref().map(start)) };
                Ok(())
            }
            Step::Copy { ref to, to_offset, ref from, from_offset, bytes } => {
                // SAFETY: the replay checked that both ranges are within their buffers.
                unsafe {
                    let from = from.describe().host.add(from_offset as usize);
                    to.describe().host.add(to_offset as usize).copy_from(from, bytes as usize);
                }
                Ok(())
            }
        }
    }

    fn dispatch(&mut self, dispatch: &Dispatch<Memory, Kernel>) -> Result<(), Failure> {
        let kernel = &dispatch.pipeline.kernel;
        let mut buffers: Vec<abi::Buffer> =
            dispatch.resident.iter().map(|buffer| buffer.describe()).collect();
        let mut arrays = Vec::new();
        kernel.arrays.iter().for_each(|array| _ = place(&mut arrays, array.bytes, array.align));
        // A kernel can write to these through a `device` pointer, and they need a vector's alignment.
        let mut inline: Vec<Vec<u128>> = Vec::new();
        let bind = |(argument, index): (&Argument<Memory>, u64)| match argument {
            Argument::Buffer(buffer, offset) => {
                buffers.push(buffer.describe());
                buffer.gpu_address + offset
            }
            Argument::Bytes(bytes) => {
                let mut copy = vec![0u128; bytes.len().div_ceil(16)];
                let (address, host) = (INLINE_ADDRESS + (index << 20), copy.as_mut_ptr().cast::<u8>());
                // SAFETY: the copy has the room.
                unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                buffers.push(abi::Buffer {
                    address,
                    bytes: bytes.len() as u64,
                    host,
                    stamps: std::ptr::null_mut(),
                });
                inline.push(copy);
                address
            }
            &Argument::ThreadgroupLength(bytes) => place(&mut arrays, bytes, 16),
            Argument::Builtin => 0,
        };
        let arguments: Vec<u64> = dispatch.arguments.iter().zip(0..).map(bind).collect();
        buffers.sort_unstable_by_key(|buffer| buffer.address);

        let mut launch = Launch {
            threadgroups: dispatch.threadgroups,
            threads: dispatch.threads,
            buffers: buffers.as_ptr(),
            buffer_count: buffers.len(),
            arrays: arrays.as_ptr(),
            array_count: arrays.len(),
            arguments: arguments.as_ptr(),
            stacks: self.stacks.start().wrapping_add(SPARE_BYTES),
            stack_stride: self.stack_stride,
            epoch: self.epoch,
            strict: kernel.strict.into(),
            flushes: (self.mode == Mode::Flushing).into(),
            failure: Report::default(),
            warning: Report::default(),
        };
        // SAFETY: all that the launch points to outlives the call, and only this thread runs the kernel.
        unsafe { (kernel.dispatch)(&mut launch) };
        self.epoch = launch.epoch;

        let tell = |report: &Report| {
            let cause = match report.cause {
                Cause::BadDeviceAddress => lock(&self.space).explain(report.address, &buffers),
                Cause::BadThreadgroupAddress => outside_array(report.address, kernel, &arrays),
                _ => words(report).into(),
            };
            let (name, Report { line, other_line, thread, threadgroup, .. }) =
                (&dispatch.pipeline.signature.name, report);
            let other = if other_line == line { String::new() } else { quote(&kernel.source, *other_line) };
            format!(
                "{name}, thread {thread} of threadgroup {threadgroup:?}: {cause}{}{other}",
                quote(&kernel.source, *line)
            )
        };
        let code = match launch.failure.cause {
            Cause::None => {
                if launch.warning.cause != Cause::None && !kernel.has_warned.swap(true, Relaxed) {
                    output::report(&format!(
                        "anywarp: warning: the program has a data race in {}",
                        tell(&launch.warning)
                    ));
                }
                return Ok(());
            }
            Cause::BadDeviceAddress
            | Cause::BadThreadgroupAddress
            | Cause::BadThreadAddress
            | Cause::Misaligned => Failure::PAGE_FAULT,
            Cause::StackOverflow => Failure::STACK_OVERFLOW,
            Cause::Spin | Cause::LockstepSpin => Failure::TIMEOUT,
            _ => Failure::INTERNAL,
        };
        Err(Failure::new(code, tell(&launch.failure)))
    }
}

fn outside_array(address: u64, kernel: &Kernel, arrays: &[abi::Array]) -> String {
    let number = (address.wrapping_sub(THREADGROUP_WINDOW) >> 24) as usize;
    let Some(array) = arrays.get(number) else { return "an access is far outside threadgroup memory".into() };
    let name = kernel.arrays.get(number).map(|it| demangle(&it.name));
    let name = name
        .as_ref()
        .and_then(|it| it.rsplit("::").next())
        .map_or("argument".into(), |it| format!("array `{it}`"));
    let offset = address.wrapping_sub(array.address) as i64;
    format!("an access at offset {offset} is outside the threadgroup {name} of {} bytes", array.bytes)
}

/// The first line that follows is the thread's own, and the second is the other party's.
fn words(report: &Report) -> &'static str {
    match report.cause {
        Cause::None | Cause::BadDeviceAddress | Cause::BadThreadgroupAddress => "",
        Cause::BadThreadAddress => "an index is outside one of the thread's own arrays",
        Cause::Misaligned => "an address is not aligned for its type",
        Cause::ThreadgroupRace => {
            "two SIMD groups race on threadgroup memory: a barrier with mem_threadgroup is missing"
        }
        Cause::ThreadgroupWrites => {
            "two SIMD groups write different values to threadgroup memory, with no barrier between them"
        }
        Cause::DeviceRace => {
            "it reads device memory that another SIMD group wrote, with no barrier between them"
        }
        Cause::DeviceUnordered => {
            "it reads device memory that another SIMD group wrote, but the barrier between them lacks mem_device"
        }
        Cause::Incoherent => {
            "it reads what another threadgroup wrote in this dispatch, but not both use coherent(device) memory"
        }
        Cause::PartialBarrier if report.other_line == 0 => {
            "it waits at a barrier, but another thread has returned"
        }
        Cause::PartialBarrier => "it waits at a barrier that another thread does not reach",
        Cause::PartialMatrix => "a simdgroup_matrix operation needs all 32 lanes",
        Cause::NotUniform => "a shuffle's mask, distance or broadcast lane differs between the lanes",
        Cause::LockstepSpin => {
            "it spins forever, and other lanes of its SIMD group cannot go on until it stops"
        }
        Cause::Spin => "it spins forever; if it waits for another threadgroup, Metal need not run that one",
        Cause::StackOverflow => "its variables and calls need more than the simulator's stack of 1 MB",
        Cause::Overflow => "signed arithmetic overflows, which is undefined",
        Cause::NegativeRemainder => "`%` has a negative operand, which is undefined",
    }
}
