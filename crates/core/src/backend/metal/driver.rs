//! Buffers, pipelines and submission, for any implementation of Metal's calls.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use anywarp_compiler::back::msl::{self, manifest};
use anywarp_compiler::shader::{Interface, Shader, Specialization, Target};

use super::api::{Api, CompileOptions, Facts, Failure, NewBuffer, StorageMode, THREADGROUP_GRANULE};
use super::code::{self, Header};
use super::submission::{Committed, Submission};
use super::{command_error, compile_error, encode, probe, translation};
use crate::backend::shader::driver::{self, Command, Driver, Limits, Placement, Slice, Translation};
use crate::raw::{Product, downcast};
use crate::sync::lock;
use crate::{Capabilities, DType, Device, Dim3, Error, Result};

/// The watchdog judges whole command buffers, and the GPU idles until the first is committed.
const BATCH_COMMANDS: usize = 32;
/// Bounds the buffer through which the host reaches private memory.
const STAGING_BYTES: usize = 16 << 20;
/// What the smallest M1 has.
const ASSUMED_CORES: u32 = 7;
/// The M1's.
const FIRST_FAMILY_WITH_MATRICES: u32 = 7;

pub struct Buffer<A: Api> {
    pub raw: A::Buffer,
    pub gpu_address: u64,
    host: usize,
}

impl<A: Api> Buffer<A> {
    /// `None` if it has no GPU address: kernels would then read zeroes, and report nothing.
    fn new(made: NewBuffer<A::Buffer>) -> Option<Arc<Self>> {
        let NewBuffer { buffer: raw, gpu_address, contents } = made;
        (gpu_address != 0).then(|| Arc::new(Buffer { raw, gpu_address, host: contents.expose_provenance() }))
    }

    pub fn of(buffer: &dyn driver::Buffer) -> Result<&Self> {
        downcast(buffer as &dyn Any)
    }
}

impl<A: Api> driver::Buffer for Buffer<A> {
    fn gpu_address(&self) -> u64 {
        self.gpu_address
    }

    fn host(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.host)
    }
}

pub struct Pipeline<A: Api> {
    pub raw: A::Pipeline,
    pub kernel: manifest::Kernel,
    pub block: [u32; 3],
    /// What the kernel's own arrays leave of threadgroup memory.
    pub spare_threadgroup_bytes: u32,
}

impl<A: Api> driver::Pipeline for Pipeline<A> {}

impl driver::Pipeline for Product {}

pub struct Metal<A: Api> {
    pub(super) api: Arc<A>,
    pub(super) device: Device,
    pub(super) facts: Facts,
    /// Every encoder writes to this, so that Metal's tracking of hazards runs them in order.
    baton: OnceLock<Arc<Buffer<A>>>,
    staging: Mutex<Option<Arc<Buffer<A>>>>,
}

impl<A: Api> Metal<A> {
    /// Gives the reason if the device cannot be used.
    pub fn new(device: Device, api: A) -> std::result::Result<Self, String> {
        let facts = api.facts();
        if !facts.has_gpu_addresses() {
            return Err(format!(
                "{} has no GPU addresses, which need Metal 3 and macOS 13, or in a virtual machine macOS 15",
                facts.name
            ));
        }
        Ok(Metal { api: Arc::new(api), device, facts, baton: OnceLock::new(), staging: Mutex::default() })
    }

    pub(super) fn new_buffer(&self, bytes: u64, mode: StorageMode) -> Result<Arc<Buffer<A>>> {
        let made = (bytes <= self.facts.buffer_bytes).then(|| self.api.new_buffer(bytes, mode)).flatten();
        let made = made.ok_or(Error::OutOfMemory { device: self.device, bytes: bytes as usize })?;
        Buffer::new(made).ok_or_else(|| {
            Error::Unsupported(format!("{} gives its buffers no GPU address", self.facts.name))
        })
    }

    fn device_mode(&self) -> StorageMode {
        if self.facts.unified_memory { StorageMode::Shared } else { StorageMode::Private }
    }

    fn baton(&self) -> Result<&Buffer<A>> {
        if let Some(baton) = self.baton.get() {
            return Ok(baton);
        }
        let made = self.new_buffer(256, self.device_mode())?;
        Ok(self.baton.get_or_init(|| made))
    }

    /// A timestamp is the end of a command buffer, so each one starts another.
    fn commit(&self, commands: &[Command], reachable: &[Arc<dyn driver::Buffer>]) -> Result<Submission<A>> {
        let mut parts = Vec::new();
        for part in commands.split_inclusive(|command| matches!(command, Command::Timestamp)) {
            let spilled = encode::spill(self, part)?;
            let encoders = encode::encoders(part, reachable, self.baton()?, &spilled)?;
            let raw = self.api.commit(&encoders).map_err(|failure| command_error(self.device, failure))?;
            parts.push(Committed { raw, is_timed: matches!(part.last(), Some(Command::Timestamp)) });
        }
        Ok(Submission { api: self.api.clone(), device: self.device, parts })
    }

    /// Moves private memory through the staging buffer, a piece at a time.
    fn staged(&self, bytes: usize, mut each: impl FnMut(&Slice, usize, usize) -> Result<()>) -> Result<()> {
        let mut staging = lock(&self.staging);
        let buffer = match &*staging {
            Some(buffer) => buffer.clone(),
            None => staging.insert(self.new_buffer(STAGING_BYTES as u64, StorageMode::Shared)?).clone(),
        };
        let slice = Slice { buffer, offset: 0 };
        (0..bytes).step_by(STAGING_BYTES).try_for_each(|at| each(&slice, at, STAGING_BYTES.min(bytes - at)))
    }

    fn copy_now(&self, to: Slice, from: Slice, bytes: usize) -> Result<()> {
        driver::Submission::wait(&self.commit(&[Command::Copy { to, from, bytes: bytes as u64 }], &[])?)
    }

    /// Adds what to do about it, if the system's Metal is too old for the kernel.
    fn explain(&self, kernel: &manifest::Kernel, failure: Failure) -> Error {
        match probe::language_version(&*self.api) {
            Ok((major, minor)) if (major, minor) < kernel.msl_version => Error::Unsupported(format!(
                "{} needs Metal Shading Language {}.{}, but this system has {major}.{minor}; update macOS",
                kernel.cuda_name, kernel.msl_version.0, kernel.msl_version.1
            )),
            _ if kernel.msl_version >= (3, 2) && self.facts.apple_family.is_none() => {
                Error::Unsupported(format!(
                    "{} has fences or volatile accesses, which Metal has only on Apple silicon:\n{}",
                    kernel.cuda_name, failure.message
                ))
            }
            _ => compile_error(Failure {
                message: format!("Metal cannot compile {}:\n{}", kernel.cuda_name, failure.message),
                ..failure
            }),
        }
    }
}

impl<A: Api> Driver for Metal<A> {
    fn capabilities(&self) -> Capabilities {
        let facts = &self.facts;
        let [x, y, z] = facts.threadgroup_size;
        Capabilities {
            name: facts.name.clone(),
            family: facts.apple_family.map(|number| format!("Apple{number}")),
            matrix_types: match facts.apple_family {
                Some(FIRST_FAMILY_WITH_MATRICES..) => vec![DType::F16, DType::BF16, DType::F32],
                _ => Vec::new(),
            },
            total_memory: facts.working_set_bytes as usize,
            supports_f16: true,
            supports_f64: true,
            compute_capability: (8, 0),
            multiprocessors: facts.cores.unwrap_or(ASSUMED_CORES),
            max_threads_per_block: x.min(1024),
            max_block_size: [x.min(1024), y.min(1024), z.min(64)],
            max_grid_size: [i32::MAX as u32, 65535, 65535],
            shared_memory_per_block: facts.threadgroup_bytes as usize,
            max_shared_memory_per_block: facts.threadgroup_bytes as usize,
            unified_memory: facts.unified_memory,
            is_software: facts.is_software,
        }
    }

    fn limits(&self) -> Limits {
        // Metal counts the threads along an axis in 32 bits.
        let grid = [u32::MAX / 1024; 3];
        Limits { grid, buffer_bytes: self.facts.buffer_bytes, batch_commands: BATCH_COMMANDS }
    }

    fn target(&self) -> Result<Target> {
        probe::target(&*self.api, &self.facts)
    }

    fn allocate(&self, placement: Placement, bytes: u64) -> Result<Arc<dyn driver::Buffer>> {
        let mode = if placement == Placement::Host { StorageMode::Shared } else { self.device_mode() };
        Ok(self.new_buffer(bytes, mode)?)
    }

    unsafe fn wrap_host(&self, host: *mut u8, bytes: usize) -> Result<Option<Arc<dyn driver::Buffer>>> {
        if bytes as u64 > self.facts.buffer_bytes {
            return Ok(None);
        }
        // SAFETY: the caller gives whole pages that outlive the buffer.
        Ok(unsafe { self.api.new_buffer_no_copy(host, bytes) }.and_then(Buffer::<A>::new).map(|it| it as _))
    }

    fn emit(&self, shader: &Shader, _: &Target) -> anywarp_compiler::Result<Vec<u8>> {
        let msl::Output { source, mut manifest } = msl::emit(shader)?;
        let kernel = manifest.kernels.swap_remove(0);
        Ok(code::pack(&Header { version: manifest.msl_version, is_from_file: false, kernel }, &source))
    }

    fn shader_in<'a>(&self, code: &'a [u8]) -> &'a [u8] {
        code::source(code)
    }

    fn read_translation(&self, source: &str, manifest: &str) -> Result<Translation> {
        translation::read(source, manifest)
            .map_err(|why| Error::InvalidArgument(format!("the manifest is not valid: {why}")))
    }

    fn build(
        &self,
        code: &[u8],
        _: &Interface,
        specialization: &Specialization,
    ) -> Result<Arc<dyn driver::Pipeline>> {
        let (Header { version, is_from_file, kernel }, source) =
            code::unpack(code).ok_or_else(|| Error::Compile("the Metal shader is damaged".into()))?;
        encode::check_slots(&kernel).map_err(Error::Compile)?;
        let refuse = |reason| Error::InvalidLaunch { kernel: kernel.cuda_name.clone(), reason };
        let block = specialization.block.unwrap_or([1; 3]);
        if let Some(only) = kernel.block.filter(|&only| only != block) {
            return Err(refuse(format!("its shader was written for blocks of {}", Dim3::from(only))));
        }

        // CUDA's fast functions are named in the source, so the rest keeps its accuracy.
        let options = CompileOptions { version, fast_math: false, strict: is_from_file };
        let made = (self.api.new_library(source, options))
            .and_then(|library| self.api.new_pipeline(&library, &kernel.name))
            .map_err(|failure| self.explain(&kernel, failure))?;

        // Metal may skip a dispatch that breaks these limits, and report nothing.
        let (threads, most) = (block.iter().product::<u32>(), made.max_threads);
        if threads > most {
            return Err(refuse(format!("a block has {threads} threads, but Metal has registers for {most}")));
        }
        let (own, most) = (made.threadgroup_bytes, self.facts.threadgroup_bytes);
        let spare_threadgroup_bytes = most.checked_sub(own).ok_or_else(|| {
            refuse(format!("it has {own} bytes of threadgroup memory, but the device allows {most}"))
        })?;
        // This size is rounded up. The exact one is checked when it is encoded.
        let dynamic = specialization.dynamic_shared_bytes.filter(|_| is_from_file).unwrap_or(0);
        if kernel.dynamic_threadgroup_index.is_some()
            && dynamic >= spare_threadgroup_bytes + THREADGROUP_GRANULE
        {
            return Err(refuse(format!(
                "only {spare_threadgroup_bytes} bytes of threadgroup memory are left for it"
            )));
        }
        if made.simd_width != probe::WARP && source.contains("simd") {
            return Err(refuse(format!("Metal gave it SIMD groups of {} threads, not 32", made.simd_width)));
        }
        Ok(Arc::new(Pipeline::<A> { raw: made.pipeline, kernel, block, spare_threadgroup_bytes }))
    }

    fn multiplier(&self, product: &Product) -> Result<Arc<dyn driver::Pipeline>> {
        let absent = |why| Error::Unsupported(format!("Metal Performance Shaders cannot be used: {why}"));
        self.api.load_performance_shaders().map_err(absent)?;
        Ok(Arc::new(*product))
    }

    fn submit(
        &self,
        commands: &[Command],
        reachable: &[Arc<dyn driver::Buffer>],
    ) -> Result<Box<dyn driver::Submission>> {
        Ok(Box::new(self.commit(commands, reachable)?))
    }

    fn write(&self, to: &Slice, bytes: &[u8]) -> Result<()> {
        self.staged(bytes.len(), |staging, at, count| {
            // SAFETY: the staging buffer is shared, has this much room, and is idle.
            unsafe { staging.buffer.host().copy_from_nonoverlapping(bytes[at..].as_ptr(), count) };
            self.copy_now(to.after(at as u64), staging.clone(), count)
        })
    }

    fn read(&self, from: &Slice, bytes: &mut [u8]) -> Result<()> {
        self.staged(bytes.len(), |staging, at, count| {
            self.copy_now(staging.clone(), from.after(at as u64), count)?;
            // SAFETY: as in `write`.
            unsafe { staging.buffer.host().copy_to_nonoverlapping(bytes[at..].as_mut_ptr(), count) };
            Ok(())
        })
    }
}
