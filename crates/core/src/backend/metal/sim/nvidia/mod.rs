//! The engine that runs MSL on an NVIDIA GPU. It checks little, but its threads really run at once.

mod lower;
mod prepared;
mod reconverge;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use self::lower::{ENTRY, Passing, passing};
use self::prepared::Prepared;
pub use self::prepared::prepare;
use super::front::COMPILE_FAILURE;
use super::replay::{Argument, Buffer, Dispatch, Pipeline, Step, replay};
use super::threadgroup_total;
use super::tools::broken;
use crate::backend::metal::api::{
    Api, CompileOptions, Encoder, Facts, Failure, NewBuffer, NewPipeline, StorageMode,
};
use crate::raw::{self, Allocation, Backend, Fill, MemoryKind, ModuleSource, Place};
use crate::{Error, FaultKind, LaunchConfig};

type Kernel = Arc<dyn raw::Function>;
type Made = Option<NewBuffer<Arc<Buffer<Memory>>>>;

pub struct OnNvidia {
    gpu: &'static dyn Backend,
    ptx_folder: Option<PathBuf>,
    /// The zero of the device's clock.
    start: OnceLock<Arc<dyn raw::Event>>,
}

pub struct Memory {
    gpu: &'static dyn Backend,
    allocation: Allocation,
    is_callers: bool,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: command buffers keep what they use until they are done. A failure is the device's
        // sticky error, which the next call reports.
        let _ = unsafe {
            match self.is_callers {
                true => self.gpu.synchronize().and_then(|()| self.gpu.unregister_host(self.allocation.host)),
                false => self.gpu.free(self.allocation),
            }
        };
    }
}

pub struct Committed {
    end: Arc<dyn raw::Event>,
    _steps: Vec<Step<Memory, Kernel>>,
}

fn failure(error: Error) -> Failure {
    let code = match &error {
        Error::Fault(fault)
            if matches!(fault.kind, FaultKind::IllegalAddress | FaultKind::MisalignedAddress) =>
        {
            Failure::PAGE_FAULT
        }
        Error::Fault(_) => Failure::INTERNAL,
        _ => Failure::INVALID_RESOURCE,
    };
    Failure::new(code, error.to_string())
}

impl OnNvidia {
    pub fn new(gpu: &'static dyn Backend, ptx_folder: Option<PathBuf>) -> OnNvidia {
        OnNvidia { gpu, ptx_folder, start: OnceLock::new() }
    }

    fn made(&self, allocation: Allocation, is_callers: bool) -> NewBuffer<Arc<Buffer<Memory>>> {
        let (memory, gpu_address) = (Memory { gpu: self.gpu, allocation, is_callers }, allocation.address);
        let buffer = Arc::new(Buffer { memory, gpu_address, bytes: allocation.bytes as u64 });
        NewBuffer { buffer, gpu_address, contents: allocation.host }
    }

    fn now(&self) -> crate::Result<Arc<dyn raw::Event>> {
        let event = self.gpu.create_event(true)?;
        self.gpu.default_stream().record(&*event).map(|()| event)
    }

    fn run(&self, step: &mut Step<Memory, Kernel>) -> crate::Result<()> {
        match step {
            Step::Dispatch(dispatch) => self.dispatch(dispatch),
            Step::Product(..) => Err(crate::raw::multiplying_needs_metal()),
            Step::Copy { to, to_offset, from, from_offset, bytes } => {
                let (to, from) = (to.gpu_address + *to_offset, from.gpu_address + *from_offset);
                // SAFETY: the replay checked the ranges, and the step keeps the buffers.
                unsafe {
                    self.gpu.default_stream().copy(Place::Device(to), Place::Device(from), *bytes as usize)
                }
            }
        }
    }

    fn dispatch(&self, dispatch: &mut Dispatch<Memory, Kernel>) -> crate::Result<()> {
        let Pipeline { kernel, signature, .. } = &*dispatch.pipeline;
        let (mut packed, mut shared_bytes) = (vec![0; kernel.info().param_bytes()], 0u32);
        let passed = passing(signature).zip(&mut dispatch.arguments).filter(|(it, _)| *it != Passing::Not);
        for ((passing, argument), place) in passed.zip(&kernel.info().params) {
            let to = &mut packed[place.offset..][..place.size];
            if let (Passing::Address, Argument::Bytes(bytes)) = (passing, &*argument) {
                *argument = Argument::Buffer(self.pinned(bytes)?, 0);
            }
            match (passing, &*argument) {
                (Passing::Address, Argument::Buffer(buffer, offset)) => {
                    to.copy_from_slice(&(buffer.gpu_address + offset).to_le_bytes());
                }
                (_, Argument::Bytes(bytes)) if bytes.len() <= to.len().next_multiple_of(16) => {
                    to.iter_mut().zip(bytes).for_each(|(to, byte)| *to = *byte);
                }
                (_, Argument::Buffer(..) | Argument::Bytes(_)) => {
                    let (name, room) = (&signature.name, to.len());
                    let limit = format!(
                        "here a `constant` argument of {name} must be setBytes of {room} bytes at most"
                    );
                    return Err(Error::Unsupported(limit));
                }
                (_, Argument::ThreadgroupLength(bytes)) => {
                    to.copy_from_slice(&shared_bytes.to_le_bytes());
                    shared_bytes += bytes;
                }
                (_, Argument::Builtin) => {}
            }
        }
        let config =
            LaunchConfig::new(dispatch.threadgroups, dispatch.threads).with_shared_bytes(shared_bytes as _);
        // SAFETY: as on a real device, a shader answers for the addresses that it uses.
        unsafe { self.gpu.default_stream().launch(&**kernel, &config, &packed) }
    }

    fn pinned(&self, bytes: &[u8]) -> crate::Result<Arc<Buffer<Memory>>> {
        let made = self.made(self.gpu.allocate(MemoryKind::Pinned, bytes.len())?, false);
        // SAFETY: the memory is new, and of this length.
        unsafe { made.contents.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(made.buffer)
    }
}

impl Api for OnNvidia {
    type Buffer = Arc<Buffer<Memory>>;
    type Library = Vec<Prepared>;
    type Pipeline = Arc<Pipeline<Kernel>>;
    type CommandBuffer = Committed;

    fn facts(&self) -> Facts {
        let gpu = self.gpu.capabilities();
        let facts = super::facts(format!("Metal simulator on {}", gpu.name), gpu.total_memory as u64);
        Facts { unified_memory: false, cores: Some(gpu.multiprocessors), ..facts }
    }

    fn new_buffer(&self, bytes: u64, mode: StorageMode) -> Made {
        let kind = if mode == StorageMode::Shared { MemoryKind::Pinned } else { MemoryKind::Device };
        let (made, bytes) = (self.made(self.gpu.allocate(kind, bytes as usize).ok()?, false), bytes as usize);
        // SAFETY: the memory is new, and of this length.
        unsafe {
            match mode {
                StorageMode::Shared => made.contents.write_bytes(0, bytes),
                StorageMode::Private => {
                    self.gpu.default_stream().fill(made.gpu_address, Fill::U8(0), bytes, 1, bytes).ok()?
                }
            }
        }
        Some(made)
    }

    unsafe fn new_buffer_no_copy(&self, host: *mut u8, bytes: usize) -> Made {
        // SAFETY: the caller keeps the memory valid.
        let address = unsafe { self.gpu.register_host(host, bytes) }.ok()?;
        Some(self.made(Allocation { kind: MemoryKind::Pinned, address, host, bytes }, true))
    }

    fn new_library(&self, source: &str, options: CompileOptions) -> Result<Vec<Prepared>, Failure> {
        prepared::find(self.ptx_folder.as_deref(), source, options.version)
    }

    fn new_pipeline(
        &self,
        library: &Vec<Prepared>,
        name: &str,
    ) -> Result<NewPipeline<Self::Pipeline>, Failure> {
        let found = library.iter().find(|it| it.signature.name == name);
        let Prepared { signature, ptx } = found.ok_or_else(|| {
            Failure::new(COMPILE_FAILURE, format!("the source has no kernel named `{name}`"))
        })?;
        // SAFETY: there are no tables or bindings.
        let module = unsafe { self.gpu.load_module(&ModuleSource { ptx, ..Default::default() }) };
        let kernel = module.and_then(|module| module.function(ENTRY)).map_err(broken)?;
        let threadgroup_bytes =
            threadgroup_total([(kernel.info().static_shared_bytes as u32, 1)].into_iter())?;
        let signature = super::front::signature::Signature {
            max_threads: kernel.info().max_threads,
            ..signature.clone()
        };
        Ok(super::new_pipeline(Pipeline { kernel, signature, threadgroup_bytes }))
    }

    fn load_performance_shaders(&self) -> Result<(), String> {
        Err("this engine of the simulator has no stand-in for them".into())
    }

    fn commit(&self, encoders: &[Encoder<'_, Self>]) -> Result<Committed, Failure> {
        if self.start.get().is_none() {
            let _ = self.start.set(self.now().map_err(failure)?);
        }
        let mut steps = replay(encoders)?;
        let end = steps.iter_mut().try_for_each(|step| self.run(step)).and_then(|()| self.now());
        Ok(Committed { end: end.map_err(failure)?, _steps: steps })
    }

    fn outcome(&self, commands: &Committed) -> Option<Result<f64, Failure>> {
        match commands.end.milliseconds_since(&**self.start.get()?) {
            Err(Error::NotReady) => None,
            ended => Some(ended.map(|milliseconds| f64::from(milliseconds) / 1e3).map_err(failure)),
        }
    }

    fn wait(&self, commands: &Committed) {
        // An error is sticky, so `outcome` gives it.
        let _ = commands.end.synchronize();
    }
}
