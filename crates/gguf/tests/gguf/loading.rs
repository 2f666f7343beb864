use anywarp_core::{Device, Storage, Stream};
use anywarp_gguf::{TensorType, Writer};
use anywarp_ops::{Tensor, WeightFormat};

use crate::{assert_refused, floats, open, sample};

fn devices() -> Vec<Device> {
    let names = std::env::var("ANYWARP_TEST_DEVICES").unwrap_or("cpu".into());
    names.split(',').map(|name| name.parse().unwrap()).collect()
}

#[test]
fn kernels_read_loaded_tensors_after_the_file_is_closed() {
    let values: Vec<f32> = (0..6 * 64).map(|index| index as f32).collect();
    for device in devices() {
        // An alignment of 1 leaves the tensor misaligned, so that it has to be copied.
        for alignment in [1, 32] {
            let writer = Writer::new().alignment(alignment).tensor("pad", TensorType::I8, &[2], &[1, 2]);
            let file =
                open(&writer.tensor("w", TensorType::F32, &[64, 3, 2], &floats(&values)).to_bytes()).unwrap();
            let tensor = file.tensor("w").unwrap();
            assert_eq!(tensor.offset() % 2 == 1, alignment == 1);
            let is_unified = matches!(device, Device::Cpu(_) | Device::MetalSim(_));
            assert!(!is_unified || tensor.is_in_place_on(device).unwrap() == (alignment == 32));
            let (weights, bytes) = (tensor.load(device).unwrap(), tensor.load_bytes(device).unwrap());
            drop(file);

            let y = Storage::<f32>::zeros(values.len(), device).unwrap();
            weights.dequantize(&Stream::new(device).unwrap(), &Tensor::new(&y, &[6, 64]).unwrap()).unwrap();
            assert_eq!(
                (y.to_vec().unwrap(), bytes.deep_copy().unwrap().to_vec().unwrap()),
                (values.clone(), floats(&values))
            );
        }
    }
}

#[test]
fn the_cpu_reads_the_map_itself_and_cannot_write_it() {
    let file = open(&sample().to_bytes()).unwrap();
    let tensor = file.tensor("norm").unwrap();
    let bytes = tensor.load_bytes(Device::CPU).unwrap();
    assert_eq!(bytes.read().unwrap().as_ptr(), tensor.data().as_ptr());
    assert!(bytes.fill(0).unwrap_err().to_string().contains("read-only"));
    assert!(bytes.write().is_err() && bytes.copy_from_slice(&[0; 32]).is_err());
    bytes.deep_copy().unwrap().fill(0).unwrap();
    assert_eq!(tensor.to_f32().unwrap(), [0.5; 8]);
}

#[test]
fn an_unsupported_type_is_named() {
    let file = open(&Writer::new().tensor("w", TensorType::IQ2_XS, &[256], &[0; 74]).to_bytes()).unwrap();
    assert_refused(file.tensors()[0].load(Device::CPU), "tensor `w` has the unsupported type IQ2_XS");
}

#[test]
fn the_kernel_library_agrees_on_each_type() {
    for format in WeightFormat::ALL {
        let it = TensorType::from_number(format.ggml_type()).unwrap();
        assert_eq!(
            (it.name(), it.block_elements(), it.block_bytes()),
            (format.name(), format.block_elements(), format.block_bytes())
        );
    }
}
