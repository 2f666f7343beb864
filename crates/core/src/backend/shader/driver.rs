//! What a graphics API must provide. Everything else about its device is shared.

use std::any::Any;
use std::sync::Arc;

use anywarp_compiler::shader::{Interface, KernelLayout, Shader, Specialization, Target};
use anywarp_ir::{Function, Global};

use crate::{Capabilities, Result};

/// Where a buffer should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Where kernels are fastest. The host may be able to map it too.
    Device,
    /// Mapped into the host, cached and coherent, if the API allows that at all.
    Host,
}

/// Freed when dropped. The shared code keeps it until no submitted work can use it.
pub trait Buffer: Any + Send + Sync {
    /// A multiple of 256. Zero on a target without GPU addresses.
    fn gpu_address(&self) -> u64;

    /// Where the host can use the memory in place, aligned to 256 bytes; or null.
    fn host(&self) -> *mut u8;
}

pub trait Pipeline: Any + Send + Sync {}

#[derive(Clone)]
pub struct Slice {
    pub buffer: Arc<dyn Buffer>,
    pub offset: u64,
}

impl Slice {
    pub fn after(&self, bytes: u64) -> Slice {
        Slice { buffer: self.buffer.clone(), offset: self.offset + bytes }
    }

    /// As [`Buffer::host`].
    pub fn host(&self) -> *mut u8 {
        let start = self.buffer.host();
        if start.is_null() { start } else { start.wrapping_add(self.offset as usize) }
    }
}

/// What `anywarp translate` wrote, ready to load.
pub struct Translation {
    /// Indexed by the kernels' layouts. Relocations name only variables.
    pub globals: Vec<Global>,
    pub kernels: Vec<TranslatedKernel>,
}

pub struct TranslatedKernel {
    /// Only its name and its parameters are used.
    pub function: Function,
    pub layout: KernelLayout,
    pub interface: Interface,
    /// As from [`Driver::emit`].
    pub code: Vec<u8>,
}

pub struct Dispatch {
    pub pipeline: Arc<dyn Pipeline>,
    /// In blocks, and within [`Limits::grid`].
    pub grid: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub launch_block: Vec<u8>,
    /// As [`Interface::arrays`], with a slice for each that is in device memory. A pointer's offset
    /// is only as aligned as the pointer. The other origins start at offset 0.
    pub arrays: Vec<Option<Slice>>,
}

/// Each command sees all that those before it wrote, and so does the host once they are done.
pub enum Command {
    Dispatch(Dispatch),
    /// Offsets and length are multiples of 4. The ranges do not overlap, but can be in one buffer.
    Copy {
        to: Slice,
        from: Slice,
        bytes: u64,
    },
    /// Asks for the time at which the commands before it had ended.
    Timestamp,
}

/// Submitted commands.
pub trait Submission: Send + Sync {
    fn is_done(&self) -> Result<bool>;

    /// Any number of threads may wait, any number of times. An error means that work was lost.
    fn wait(&self) -> Result<()>;

    /// Nanoseconds on the device's clock, one for each [`Command::Timestamp`]. Called once done.
    fn timestamps(&self) -> Result<Vec<u64>>;
}

#[cfg(target_family = "wasm")]
pub type Download = std::pin::Pin<Box<dyn Future<Output = Result<Vec<u8>>>>>;

#[derive(Clone, Debug)]
pub struct Limits {
    /// The most blocks along each axis of one dispatch.
    pub grid: [u32; 3],
    pub buffer_bytes: u64,
    /// How many commands to gather before submitting them.
    pub batch_commands: usize,
}

/// One device, with one queue whose submissions run in order.
///
/// Making one is cheap: the API's own device is made when it is first needed.
pub trait Driver: Send + Sync + 'static {
    fn capabilities(&self) -> Capabilities;

    fn limits(&self) -> Limits;

    /// What shaders may use. Called once, before the first compilation, so it may probe the device.
    fn target(&self) -> Result<Target>;

    /// `bytes` is a multiple of 256. Fails with [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    fn allocate(&self, placement: Placement, bytes: u64) -> Result<Arc<dyn Buffer>>;

    /// A buffer over the caller's memory, which is whole pages; or `None` if the API cannot make one.
    ///
    /// # Safety
    /// The memory outlives the buffer.
    unsafe fn wrap_host(&self, host: *mut u8, bytes: usize) -> Result<Option<Arc<dyn Buffer>>>;

    /// Runs the back end. The result is cached on disk, by all that went into the shader and the target.
    fn emit(&self, shader: &Shader, target: &Target) -> anywarp_compiler::Result<Vec<u8>>;

    /// Whether a kernel beats a large [`Command::Copy`] within the device's own memory.
    fn copies_slowly(&self) -> bool {
        false
    }

    /// Whatever else [`Driver::emit`] depends on, for the cache's key.
    fn emit_settings(&self) -> String {
        String::new()
    }

    /// The part of `code` that is in the target's language, for people and validators.
    fn shader_in<'a>(&self, code: &'a [u8]) -> &'a [u8] {
        code
    }

    /// Checks a shader file and its manifest against each other.
    fn read_translation(&self, _source: &str, _manifest: &str) -> Result<Translation> {
        Err(crate::raw::translation_needs_metal())
    }

    /// `code` came from [`Driver::emit`], perhaps in an earlier run. The block's size is always given.
    fn build(
        &self,
        code: &[u8],
        interface: &Interface,
        specialization: &Specialization,
    ) -> Result<Arc<dyn Pipeline>>;

    /// What has the API's own library make the product, in a dispatch whose arrays are its matrices.
    fn multiplier(&self, _product: &crate::raw::Product) -> Result<Arc<dyn Pipeline>> {
        Err(crate::raw::multiplying_needs_metal())
    }

    /// Called by one thread at a time. `reachable` is what the dispatches can use by GPU address,
    /// besides their arrays. The commands and buffers are kept until the submission is done.
    fn submit(&self, commands: &[Command], reachable: &[Arc<dyn Buffer>]) -> Result<Box<dyn Submission>>;

    /// Writes to a buffer that has no host address: after the work submitted so far, and before the
    /// next. Offset and length are multiples of 4. Never called at the same time as `submit` or `read`.
    fn write(&self, to: &Slice, bytes: &[u8]) -> Result<()>;

    /// The reverse of [`Driver::write`]. It waits.
    fn read(&self, from: &Slice, bytes: &mut [u8]) -> Result<()>;

    /// Queues a read at once, for a browser, where [`Driver::read`] fails and waiting does nothing.
    #[cfg(target_family = "wasm")]
    fn read_later(&self, from: &Slice, bytes: u64) -> Result<Download>;
}
