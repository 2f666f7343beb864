//! Passes a product on to Metal Performance Shaders. The framework is loaded when it is first needed, so
//! that other programs do not wait for it, and its classes are found by name.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use objc2::msg_send;
use objc2::rc::{Allocated, Retained};
use objc2::runtime::{AnyClass, AnyObject, Bool, ProtocolObject};
use objc2_metal::{MTLBuffer, MTLCommandBuffer, MTLDevice};

use crate::DType;
use crate::backend::library::Library;
use crate::raw::Product;

const FRAMEWORK: &str =
    "/System/Library/Frameworks/MetalPerformanceShaders.framework/MetalPerformanceShaders";
/// With an element's bits added, an `MPSDataType`.
const FLOAT: u32 = 0x1000_0000;

type Device = ProtocolObject<dyn MTLDevice>;
type Supports = unsafe extern "C" fn(&Device) -> Bool;

/// Gives the reason if it is absent, or does not serve the device.
pub fn load(device: &Device) -> Result<(), String> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    // SAFETY: it is the system's own.
    let library = LIBRARY.get_or_init(|| unsafe { Library::open(FRAMEWORK.as_ref()) }).as_ref()?;
    let supports = library.symbol("MPSSupportsMTLDevice").ok_or("it lacks MPSSupportsMTLDevice")?;
    // SAFETY: that is the function's signature, and the library stays loaded.
    match unsafe { std::mem::transmute::<NonNull<c_void>, Supports>(supports)(device) }.as_bool() {
        true => Ok(()),
        false => Err("it does not support this GPU".into()),
    }
}

/// `None` if a class is missing, or an initialiser gives nil.
///
/// # Safety
/// [`load`] has accepted the device, no encoder is open, and each buffer holds its matrix at the offset.
pub unsafe fn encode(
    device: &Device,
    commands: &ProtocolObject<dyn MTLCommandBuffer>,
    product: &Product,
    buffers: [(&ProtocolObject<dyn MTLBuffer>, u64); 3],
) -> Option<()> {
    let data_type = FLOAT | if product.dtype == DType::F16 { 16 } else { 32 };
    let ([m, n, k], [left, right, _]) = (product.size(), product.matrices);
    // SAFETY: each message has the selector and the types that the framework declares.
    unsafe {
        let allocate =
            |class: &CStr| -> Option<Allocated<AnyObject>> { Some(msg_send![AnyClass::get(class)?, alloc]) };
        let matrix = |index: usize| -> Option<Retained<AnyObject>> {
            let (stored, (buffer, offset)) = (product.matrices[index], buffers[index]);
            let descriptor: Option<Retained<AnyObject>> = msg_send![
                AnyClass::get(c"MPSMatrixDescriptor")?,
                matrixDescriptorWithRows: stored.rows,
                columns: stored.columns,
                rowBytes: stored.row_bytes,
                dataType: data_type,
            ];
            let (descriptor, allocated) = (descriptor?, allocate(c"MPSMatrix")?);
            msg_send![allocated, initWithBuffer: buffer, offset: offset as usize, descriptor: &*descriptor]
        };
        let kernel: Option<Retained<AnyObject>> = msg_send![
            allocate(c"MPSMatrixMultiplication")?,
            initWithDevice: device,
            transposeLeft: left.is_transposed,
            transposeRight: right.is_transposed,
            resultRows: m,
            resultColumns: n,
            interiorColumns: k,
            alpha: product.alpha,
            beta: product.beta,
        ];
        let (kernel, a, b, c) = (kernel?, matrix(0)?, matrix(1)?, matrix(2)?);
        let (): () = msg_send![&*kernel, encodeToCommandBuffer: commands, leftMatrix: &*a, rightMatrix: &*b, resultMatrix: &*c];
    }
    Some(())
}
