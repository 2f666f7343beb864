//! Passes each call on to Apple's Metal framework. Only this file and `mps` cannot run on Linux.
//!
//! Each call that makes Objective-C objects has an autorelease pool, as the caller's thread may have none.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::OnceLock;

use objc2::available;
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::{NSError, NSString};
use objc2_metal::{
    MTLArgumentBuffersTier, MTLBlitCommandEncoder, MTLBuffer, MTLCommandBuffer, MTLCommandBufferStatus,
    MTLCommandEncoder, MTLCommandQueue, MTLCompileOptions, MTLComputeCommandEncoder, MTLComputePipelineState,
    MTLCopyAllDevices, MTLCreateSystemDefaultDevice, MTLDevice, MTLGPUFamily, MTLLanguageVersion, MTLLibrary,
    MTLMathFloatingPointFunctions, MTLMathMode, MTLResource, MTLResourceOptions, MTLResourceUsage, MTLSize,
    MTLStorageMode,
};

use super::api::{
    Api, BlitCopy, CompileOptions, ComputeCall, Encoder, Facts, Failure, NewBuffer, NewPipeline, QUEUE_DEPTH,
    StorageMode,
};

// Without it, a command-line program may be shown no GPU.
#[link(name = "CoreGraphics", kind = "framework")]
unsafe extern "C" {}

type Object<T> = Retained<ProtocolObject<T>>;

/// `MTLGPUFamilyAppleN` is this plus N. An unknown family is simply not supported.
const APPLE_FAMILIES: isize = 1000;
const LAST_FAMILY_TO_TRY: u32 = 20;
/// Without it, Apple's driver ends a long kernel whenever the display wants the GPU. It is read when
/// the first device is made.
const WATCHDOG_VARIABLE: &str = "AGX_RELAX_CDM_CTXSTORE_TIMEOUT";

pub struct Apple {
    device: Object<dyn MTLDevice>,
    queue: OnceLock<Option<Object<dyn MTLCommandQueue>>>,
}

pub struct Buffer(ManuallyDrop<Object<dyn MTLBuffer>>);

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        autoreleasepool(|_| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

// SAFETY: the buffer's own properties are never changed, and its contents are reached by pointer.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

pub struct Committed(Object<dyn MTLCommandBuffer>);

// SAFETY: after `commit`, the command buffer is only waited for and asked for its outcome.
unsafe impl Send for Committed {}
// SAFETY: as above.
unsafe impl Sync for Committed {}

pub fn devices() -> Vec<Apple> {
    if std::env::var_os(WATCHDOG_VARIABLE).is_none() {
        // SAFETY: on macOS, `setenv` and `getenv` share a lock, as do Rust's own readers.
        unsafe { std::env::set_var(WATCHDOG_VARIABLE, "1") };
    }
    autoreleasepool(|_| {
        let mut devices = MTLCopyAllDevices().to_vec();
        if devices.is_empty() {
            devices.extend(MTLCreateSystemDefaultDevice());
        }
        devices.into_iter().map(|device| Apple { device, queue: OnceLock::new() }).collect()
    })
}

impl Api for Apple {
    type Buffer = Buffer;
    type Library = Object<dyn MTLLibrary>;
    type Pipeline = Object<dyn MTLComputePipelineState>;
    type CommandBuffer = Committed;

    fn facts(&self) -> Facts {
        let device = &self.device;
        let has_family =
            |number: &u32| device.supportsFamily(MTLGPUFamily(APPLE_FAMILIES + *number as isize));
        let MTLSize { width, height, depth } = device.maxThreadsPerThreadgroup();
        Facts {
            name: autoreleasepool(|_| device.name().to_string()),
            apple_family: (1..=LAST_FAMILY_TO_TRY).rev().find(has_family),
            unified_memory: device.hasUnifiedMemory(),
            working_set_bytes: device.recommendedMaxWorkingSetSize(),
            buffer_bytes: device.maxBufferLength() as u64,
            threadgroup_bytes: device.maxThreadgroupMemoryLength() as u32,
            threadgroup_size: [width, height, depth].map(|size| size as u32),
            macos: match (available!(macos = 15.0), available!(macos = 13.0)) {
                (true, _) => 15,
                (_, true) => 13,
                _ => 0,
            },
            claims_gpu_addresses: device.supportsFamily(MTLGPUFamily::Metal3)
                || device.argumentBuffersSupport() == MTLArgumentBuffersTier::Tier2,
            cores: None,
            is_software: false,
        }
    }

    fn new_buffer(&self, bytes: u64, mode: StorageMode) -> Option<NewBuffer<Buffer>> {
        let options = match mode {
            StorageMode::Shared => MTLResourceOptions::StorageModeShared,
            StorageMode::Private => MTLResourceOptions::StorageModePrivate,
        };
        autoreleasepool(|_| self.device.newBufferWithLength_options(bytes as usize, options).map(describe))
    }

    unsafe fn new_buffer_no_copy(&self, host: *mut u8, bytes: usize) -> Option<NewBuffer<Buffer>> {
        let (host, options) = (NonNull::new(host.cast())?, MTLResourceOptions::StorageModeShared);
        // SAFETY: the caller gives whole pages that outlive the buffer.
        autoreleasepool(|_| unsafe {
            self.device
                .newBufferWithBytesNoCopy_length_options_deallocator(host, bytes, options, None)
                .map(describe)
        })
    }

    fn new_library(&self, source: &str, options: CompileOptions) -> Result<Self::Library, Failure> {
        autoreleasepool(|_| {
            let (settings, (major, minor)) = (MTLCompileOptions::new(), options.version);
            settings.setLanguageVersion(MTLLanguageVersion(usize::from(major) << 16 | usize::from(minor)));
            if available!(macos = 15.0) {
                let (mode, functions) = match options.fast_math {
                    true => (MTLMathMode::Fast, MTLMathFloatingPointFunctions::Fast),
                    false => (MTLMathMode::Safe, MTLMathFloatingPointFunctions::Precise),
                };
                settings.setMathMode(mode);
                settings.setMathFloatingPointFunctions(functions);
            } else {
                #[allow(deprecated)]
                settings.setFastMathEnabled(options.fast_math);
            }
            let source = NSString::from_str(source);
            self.device.newLibraryWithSource_options_error(&source, Some(&settings)).map_err(failure)
        })
    }

    fn new_pipeline(
        &self,
        library: &Self::Library,
        name: &str,
    ) -> Result<NewPipeline<Self::Pipeline>, Failure> {
        autoreleasepool(|_| {
            let function = library.newFunctionWithName(&NSString::from_str(name));
            let function = function.ok_or_else(|| gave_nil(&format!("newFunctionWithName:{name}")))?;
            let pipeline =
                self.device.newComputePipelineStateWithFunction_error(&function).map_err(failure)?;
            Ok(NewPipeline {
                max_threads: pipeline.maxTotalThreadsPerThreadgroup() as u32,
                simd_width: pipeline.threadExecutionWidth() as u32,
                threadgroup_bytes: pipeline.staticThreadgroupMemoryLength() as u32,
                pipeline,
            })
        })
    }

    fn load_performance_shaders(&self) -> Result<(), String> {
        autoreleasepool(|_| super::mps::load(&self.device))
    }

    fn commit(&self, encoders: &[Encoder<'_, Self>]) -> Result<Committed, Failure> {
        autoreleasepool(|_| {
            let queue =
                self.queue.get_or_init(|| self.device.newCommandQueueWithMaxCommandBufferCount(QUEUE_DEPTH));
            let queue = queue.as_ref().ok_or_else(|| gave_nil("newCommandQueue"))?;
            let commands = queue.commandBuffer().ok_or_else(|| gave_nil("commandBuffer"))?;
            for encoder in encoders {
                match encoder {
                    Encoder::Compute(calls) => {
                        let encoder = commands
                            .computeCommandEncoder()
                            .ok_or_else(|| gave_nil("computeCommandEncoder"))?;
                        calls.iter().for_each(|call| encode_compute(&encoder, call));
                        encoder.endEncoding();
                    }
                    Encoder::Blit(copies) => {
                        let encoder =
                            commands.blitCommandEncoder().ok_or_else(|| gave_nil("blitCommandEncoder"))?;
                        copies.iter().for_each(|copy| encode_copy(&encoder, copy));
                        encoder.endEncoding();
                    }
                    Encoder::Product(product, buffers) => {
                        let buffers = buffers.map(|(buffer, offset)| (&**buffer.0, offset));
                        // SAFETY: the portable code has loaded the framework, and bounded the matrices.
                        unsafe { super::mps::encode(&self.device, &commands, product, buffers) }
                            .ok_or_else(|| gave_nil("MPSMatrixMultiplication"))?;
                    }
                }
            }
            commands.commit();
            Ok(Committed(commands))
        })
    }

    fn outcome(&self, Committed(commands): &Committed) -> Option<Result<f64, Failure>> {
        match commands.status() {
            MTLCommandBufferStatus::Completed => Some(Ok(commands.GPUEndTime())),
            MTLCommandBufferStatus::Error => {
                Some(Err(autoreleasepool(|_| commands.error().map_or_else(|| gave_nil("error"), failure))))
            }
            _ => None,
        }
    }

    fn wait(&self, commands: &Committed) {
        autoreleasepool(|_| commands.0.waitUntilCompleted());
    }
}

fn describe(buffer: Object<dyn MTLBuffer>) -> NewBuffer<Buffer> {
    // A private buffer's `contents` is nil, which the binding's type rules out.
    let is_shared = buffer.storageMode() == MTLStorageMode::Shared;
    let contents = if is_shared { buffer.contents().as_ptr().cast() } else { std::ptr::null_mut() };
    NewBuffer { gpu_address: buffer.gpuAddress(), contents, buffer: Buffer(ManuallyDrop::new(buffer)) }
}

fn encode_compute(encoder: &ProtocolObject<dyn MTLComputeCommandEncoder>, call: &ComputeCall<'_, Apple>) {
    let size = |[x, y, z]: [u32; 3]| MTLSize { width: x as usize, height: y as usize, depth: z as usize };
    // SAFETY: each pointer is to a live slice of the length given, which Metal copies. The portable
    // code keeps indices, offsets and lengths within Metal's limits, as the simulator checks.
    unsafe {
        match *call {
            ComputeCall::UseResources(ref buffers) => {
                let resource = |buffer: &&Buffer| {
                    NonNull::from(ProtocolObject::<dyn MTLResource>::from_ref(&**buffer.0))
                };
                let resources: Vec<_> = buffers.iter().map(resource).collect();
                let usage = MTLResourceUsage::Read | MTLResourceUsage::Write;
                encoder.useResources_count_usage(
                    NonNull::from(&resources[..]).cast(),
                    resources.len(),
                    usage,
                );
            }
            ComputeCall::SetPipeline(pipeline) => encoder.setComputePipelineState(pipeline),
            ComputeCall::SetBuffer { buffer, offset, index } => {
                encoder.setBuffer_offset_atIndex(Some(&buffer.0), offset as usize, index as usize);
            }
            ComputeCall::SetBytes { ref bytes, index } => {
                encoder.setBytes_length_atIndex(
                    NonNull::from(&bytes[..]).cast(),
                    bytes.len(),
                    index as usize,
                );
            }
            ComputeCall::SetThreadgroupLength { bytes, index } => {
                encoder.setThreadgroupMemoryLength_atIndex(bytes as usize, index as usize);
            }
            ComputeCall::Dispatch { threadgroups, threads } => {
                encoder.dispatchThreadgroups_threadsPerThreadgroup(size(threadgroups), size(threads));
            }
        }
    }
}

fn encode_copy(encoder: &ProtocolObject<dyn MTLBlitCommandEncoder>, copy: &BlitCopy<'_, Apple>) {
    let [from_offset, to_offset, bytes] =
        [copy.from_offset, copy.to_offset, copy.bytes].map(|it| it as usize);
    // SAFETY: the portable code keeps both ranges within their buffers, as the simulator checks.
    unsafe {
        encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size(
            &copy.from.0,
            from_offset,
            &copy.to.0,
            to_offset,
            bytes,
        );
    }
}

fn failure(error: Retained<NSError>) -> Failure {
    Failure::new(error.code() as i32, error.localizedDescription().to_string())
}

fn gave_nil(call: &str) -> Failure {
    Failure::new(Failure::INTERNAL, format!("Metal's {call} gave nil"))
}
