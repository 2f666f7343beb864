//! Everything that can go wrong, by cause.

use crate::Device;

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text names no device.
    #[error(
        "`{0}` is not a device: write cpu, cuda, metal, vulkan, wgpu or metal-sim, with `:N` to pick one of several"
    )]
    UnknownDevice(String),
    /// The device is not on this machine, or this build cannot drive it.
    #[error("device {device} is not available: {reason}")]
    #[non_exhaustive]
    DeviceUnavailable {
        /// The device that was asked for.
        device: Device,
        /// What is missing, and how to mend it.
        reason: String,
    },
    /// Two things that must be on one device are not.
    #[error("expected something on {expected}, but it is on {found}")]
    #[non_exhaustive]
    DeviceMismatch {
        /// Where the work runs.
        expected: Device,
        /// Where the argument is.
        found: Device,
    },
    /// An allocation was refused.
    #[error("{device} is out of memory: cannot allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device that refused.
        device: Device,
        /// The size of the request.
        bytes: usize,
    },
    /// An argument or a setting is out of range, or of the wrong size.
    #[error("{0}")]
    InvalidArgument(String),
    /// A launch's shape or arguments do not suit the kernel or the device. Nothing ran.
    #[error("cannot launch {kernel}: {reason}")]
    #[non_exhaustive]
    InvalidLaunch {
        /// The kernel's name, demangled.
        kernel: String,
        /// The limit or parameter at fault.
        reason: String,
    },
    /// A tensor does not suit the operation. Nothing ran.
    #[error("{operation}: {argument} {reason}")]
    #[non_exhaustive]
    InvalidTensor {
        /// For example `gemm`.
        operation: &'static str,
        /// The tensor's name in the operation's documentation.
        argument: &'static str,
        /// What about it is wrong.
        problem: TensorProblem,
        /// What it must be, and what it is.
        reason: String,
    },
    /// The storage is in use through a guard.
    #[error("the storage is borrowed: drop its guard first")]
    Borrowed,
    /// The module has no kernel or variable of that name.
    #[error("{0}")]
    NotFound(String),
    /// Device code does not compile. The text holds the diagnostics.
    #[error("{0}")]
    Compile(String),
    /// A program that compiling needs is missing or broken. The text says how to mend it.
    #[error("{0}")]
    Toolchain(String),
    /// The request is valid, but the device cannot serve it.
    #[error("{0}")]
    Unsupported(String),
    /// The work asked about has not finished.
    #[error("the work has not finished")]
    NotReady,
    /// A kernel failed while it ran. All later work on the device gives the same error.
    #[error("{0}")]
    Fault(Fault),
    /// A GPU's driver or the operating system refused a call.
    #[error("{device}: {message}")]
    #[non_exhaustive]
    Driver {
        /// The device whose driver refused.
        device: Device,
        /// The driver's own code: a `CUresult` on CUDA devices, and `errno` on the CPU.
        code: i32,
        /// The call, and the driver's words.
        message: String,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn invalid_tensor(
        operation: &'static str,
        argument: &'static str,
        problem: TensorProblem,
        reason: String,
    ) -> Error {
        Error::InvalidTensor { operation, argument, problem, reason }
    }

    /// Of a vendor's library, whose statuses are not its driver's.
    #[doc(hidden)]
    pub fn library_failure(device: Device, message: String) -> Error {
        const CUDA_ERROR_UNKNOWN: i32 = 999;
        Error::Driver { device, code: CUDA_ERROR_UNKNOWN, message }
    }
}

/// The ways in which a tensor can be wrong for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TensorProblem {
    /// It is not on the stream's device.
    Device,
    /// Its type is not one that the operation takes, or does not go with the other tensors'.
    Type,
    /// Its number of axes, or a size.
    Shape,
    /// The operation cannot follow its strides.
    Strides,
    /// Its storage is shorter than its shape and strides need.
    Length,
    /// It is written, and shares memory with itself or with another tensor in a way that is not allowed.
    Overlap,
    /// It has more elements than the operation can index.
    TooLarge,
}

/// How a kernel failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The kernel's demangled name, where the device tells.
    pub kernel: Option<String>,
    /// The index of the block, where the device tells.
    pub block: Option<[u32; 3]>,
    /// The address that was accessed, where the device tells.
    pub address: Option<u64>,
    pub(crate) message: String,
}

/// The ways in which a running kernel fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// It accessed memory that is not there.
    IllegalAddress,
    /// It accessed memory at an address that does not suit the type.
    MisalignedAddress,
    /// It ran an instruction that the processor refused.
    IllegalInstruction,
    /// It called through a pointer to no function.
    BadFunctionPointer,
    /// It used up its stack.
    StackOverflow,
    /// An `assert` failed.
    Assertion,
    /// It ran `trap`, or failed in a way that has no other name here.
    Trap,
}
