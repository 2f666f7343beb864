use anywarp_core::{Device, Error, Storage};

#[test]
fn names_round_trip() {
    for (text, device) in [("cpu", Device::CPU), ("cuda:2", Device::Cuda(2)), ("wgpu:0", Device::Wgpu(0))] {
        assert_eq!((text.parse(), device.to_string()), (Ok(device), text.to_owned()));
    }
    assert_eq!(" Metal ".parse(), Ok(Device::Metal(0)));
    for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:0:1", "vulkan:99999999999999999999"] {
        assert_eq!(text.parse::<Device>(), Err(Error::UnknownDevice(text.into())));
    }
}

#[test]
fn a_missing_device_is_an_error_that_says_what_to_do() {
    for device in
        [Device::Cpu(1), Device::Cuda(999), Device::Metal(999), Device::Vulkan(999), Device::Wgpu(999)]
    {
        let error = Storage::<u8>::zeros(1, device).unwrap_err();
        assert!(matches!(error, Error::DeviceUnavailable { device: named, .. } if named == device));
        assert!(error.to_string().contains("choose"), "{error}");
    }
}

#[test]
fn listed_devices_describe_themselves() {
    let devices = crate::devices();
    assert_eq!(Device::best(), devices[0]);
    assert!(devices.contains(&Device::CPU));
    for device in devices {
        let (capabilities, memory) = (device.capabilities().unwrap(), device.memory().unwrap());
        assert!(!capabilities.name.is_empty() && capabilities.multiprocessors > 0);
        assert_eq!(
            (capabilities.max_threads_per_block, capabilities.shared_memory_per_block),
            (1024, 48 << 10)
        );
        assert!(0 < memory.free && memory.free <= memory.total);
    }
}
