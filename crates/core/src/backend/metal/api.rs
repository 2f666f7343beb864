//! The calls that anywarp makes to Metal. An implementation passes each one on, and decides nothing.

use std::borrow::Cow;

use crate::raw::Product;

/// Indices of `[[buffer(n)]]`, and of `[[threadgroup(n)]]`.
pub const SLOTS: u32 = 31;
/// The most that `setBytes` takes.
pub const MAX_INLINE_BYTES: usize = 4096;
/// Metal silently cuts a copy's length to 32 bits.
pub const MAX_COPY_BYTES: u64 = 1 << 30;
/// Lengths of threadgroup memory are multiples of this.
pub const THREADGROUP_GRANULE: u32 = 16;

/// `maxCommandBufferCount`, past which `commandBuffer` waits. The usual 64 is too few, as each timed
/// event takes one.
#[cfg(target_os = "macos")]
pub const QUEUE_DEPTH: usize = 1024;

/// What an `MTLDevice` says of itself.
#[derive(Clone, Debug)]
pub struct Facts {
    pub name: String,
    /// The greatest N for which `supportsFamily:` accepts `MTLGPUFamilyAppleN`.
    pub apple_family: Option<u32>,
    /// `hasUnifiedMemory`
    pub unified_memory: bool,
    /// `recommendedMaxWorkingSetSize`
    pub working_set_bytes: u64,
    /// `maxBufferLength`
    pub buffer_bytes: u64,
    /// `maxThreadgroupMemoryLength`
    pub threadgroup_bytes: u32,
    /// `maxThreadsPerThreadgroup`
    pub threadgroup_size: [u32; 3],
    /// The newest of macOS 13 and 15 that the system is at least, or else zero.
    pub macos: u32,
    /// Whether the device is in `MTLGPUFamilyMetal3`, or `argumentBuffersSupport` is tier 2.
    pub claims_gpu_addresses: bool,
    /// The GPU's cores, if known. Metal itself does not tell.
    pub cores: Option<u32>,
    pub is_software: bool,
}

impl Facts {
    /// A virtual machine's GPU never claims them, but has them from macOS 15.
    pub fn has_gpu_addresses(&self) -> bool {
        self.macos >= if self.claims_gpu_addresses { 13 } else { 15 }
    }
}

/// `MTLStorageMode`. Hazards are always tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageMode {
    Shared,
    Private,
}

pub struct NewBuffer<B> {
    pub buffer: B,
    /// `gpuAddress`
    pub gpu_address: u64,
    /// `contents`, or null for [`StorageMode::Private`].
    pub contents: *mut u8,
}

/// `MTLCompileOptions`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileOptions {
    /// Major and minor. `MTLLanguageVersion` is `major << 16 | minor`.
    pub version: (u8, u8),
    /// If false: `mathMode` Safe and `mathFloatingPointFunctions` Precise, or before macOS 15,
    /// `fastMathEnabled` false.
    pub fast_math: bool,
    /// Only the simulator reads this. It then fails on races that CUDA programs often get away with.
    pub strict: bool,
}

pub struct NewPipeline<P> {
    pub pipeline: P,
    /// `maxTotalThreadsPerThreadgroup`
    pub max_threads: u32,
    /// `threadExecutionWidth`
    pub simd_width: u32,
    /// `staticThreadgroupMemoryLength`
    pub threadgroup_bytes: u32,
}

/// An `NSError`, or a call that gave nil.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// `code`. A command buffer's is an `MTLCommandBufferError`.
    pub code: i32,
    /// `localizedDescription`
    pub message: String,
}

/// Values of `MTLCommandBufferError`.
impl Failure {
    pub const INTERNAL: i32 = 1;
    pub const TIMEOUT: i32 = 2;
    pub const PAGE_FAULT: i32 = 3;
    pub const OUT_OF_MEMORY: i32 = 8;
    pub const INVALID_RESOURCE: i32 = 9;
    pub const STACK_OVERFLOW: i32 = 12;
    /// Not Metal's: the simulator's own tools are missing or broken.
    pub const TOOLCHAIN: i32 = -1;

    pub fn new(code: i32, message: impl Into<String>) -> Failure {
        Failure { code, message: message.into() }
    }
}

/// One encoder, from its making to `endEncoding`.
pub enum Encoder<'a, A: Api> {
    /// `computeCommandEncoder`, which is serial.
    Compute(Vec<ComputeCall<'a, A>>),
    /// `blitCommandEncoder`
    Blit(Vec<BlitCopy<'a, A>>),
    /// `MPSMatrixMultiplication`, which makes its own encoder. Each matrix has a buffer and an offset.
    Product(&'a Product, [(&'a A::Buffer, u64); 3]),
}

pub enum ComputeCall<'a, A: Api> {
    /// `useResources:count:usage:`, for reading and writing. Never empty.
    UseResources(Vec<&'a A::Buffer>),
    /// `setComputePipelineState:`
    SetPipeline(&'a A::Pipeline),
    /// `setBuffer:offset:atIndex:`
    SetBuffer { buffer: &'a A::Buffer, offset: u64, index: u32 },
    /// `setBytes:length:atIndex:`. Never empty.
    SetBytes { bytes: Cow<'a, [u8]>, index: u32 },
    /// `setThreadgroupMemoryLength:atIndex:`
    SetThreadgroupLength { bytes: u32, index: u32 },
    /// `dispatchThreadgroups:threadsPerThreadgroup:`
    Dispatch { threadgroups: [u32; 3], threads: [u32; 3] },
}

/// `copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:`
pub struct BlitCopy<'a, A: Api> {
    pub from: &'a A::Buffer,
    pub from_offset: u64,
    pub to: &'a A::Buffer,
    pub to_offset: u64,
    pub bytes: u64,
}

/// One `MTLDevice` with one `MTLCommandQueue`. Objects are released when dropped.
pub trait Api: Sized + Send + Sync + 'static {
    type Buffer: Send + Sync;
    type Library;
    type Pipeline: Send + Sync;
    type CommandBuffer: Send + Sync;

    fn facts(&self) -> Facts;

    /// `newBufferWithLength:options:`, which gives zeroed memory.
    fn new_buffer(&self, bytes: u64, mode: StorageMode) -> Option<NewBuffer<Self::Buffer>>;

    /// `newBufferWithBytesNoCopy:length:options:deallocator:`, shared and with no deallocator.
    ///
    /// # Safety
    /// The memory is whole pages, and outlives the buffer.
    unsafe fn new_buffer_no_copy(&self, host: *mut u8, bytes: usize) -> Option<NewBuffer<Self::Buffer>>;

    /// `newLibraryWithSource:options:error:`. It fails on a version that the system lacks.
    fn new_library(&self, source: &str, options: CompileOptions) -> Result<Self::Library, Failure>;

    /// `newFunctionWithName:`, then `newComputePipelineStateWithFunction:error:`.
    fn new_pipeline(
        &self,
        library: &Self::Library,
        name: &str,
    ) -> Result<NewPipeline<Self::Pipeline>, Failure>;

    /// Loads Metal Performance Shaders, and asks `MPSSupportsMTLDevice`. Gives the reason if that fails.
    fn load_performance_shaders(&self) -> Result<(), String>;

    /// `commandBuffer`, which retains what it uses; the encoders in turn; and `commit`.
    fn commit(&self, encoders: &[Encoder<'_, Self>]) -> Result<Self::CommandBuffer, Failure>;

    /// `None` until `status` is Completed or Error. Then `GPUEndTime` in seconds, or `error`.
    fn outcome(&self, commands: &Self::CommandBuffer) -> Option<Result<f64, Failure>>;

    /// `waitUntilCompleted`
    fn wait(&self, commands: &Self::CommandBuffer);
}
