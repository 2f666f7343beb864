//! What the CUDA runtime relies on.

use std::sync::mpsc;

use anywarp_core::raw::*;
use anywarp_core::{Error, LaunchConfig, Result, Storage};

use crate::{PTX, devices};

fn region(place: Place<'_>, row_pitch: usize, slice_rows: usize) -> Region<'_> {
    Region { place, row_pitch, slice_rows }
}

#[test]
fn pitched_copies_and_fills_touch_only_their_rows() -> Result<()> {
    for device in devices() {
        let stream = open(device)?.default_stream();
        let storage = Storage::<u8>::zeros(24, device)?;
        let (address, mut dense) = (storage.device_address(), [1u8, 2, 3, 4, 5, 6, 7, 8]);
        let (to, from) =
            (region(Place::Device(address + 1), 4, 3), region(Place::Host(dense.as_mut_ptr()), 2, 2));
        // SAFETY: all rows lie within the storage and the array.
        unsafe {
            stream.copy_3d(to, from, Extent { row_bytes: 2, rows: 2, slices: 2 })?;
            stream.fill(address + 8, Fill::U16(0x0909), 2, 2, 12)?;
        }
        assert_eq!(
            storage.to_vec()?,
            [0, 1, 2, 0, 0, 3, 4, 0, 9, 9, 0, 0, 0, 5, 6, 0, 0, 7, 8, 0, 9, 9, 0, 0]
        );
    }
    Ok(())
}

#[test]
fn host_visible_memory_is_shared_with_the_device() -> Result<()> {
    for device in devices() {
        let backend = open(device)?;
        let stream = backend.create_stream(StreamOptions::default())?;
        let mut own = vec![0u8; 100];
        // SAFETY: each range has 100 bytes, and is read once the stream is done.
        unsafe {
            let address = backend.register_host(own.as_mut_ptr(), 100)?;
            for (kind, value) in [(MemoryKind::Pinned, 3), (MemoryKind::Managed, 4)] {
                let allocation = backend.allocate(kind, 100)?;
                allocation.host.write_bytes(value, 100);
                stream.copy(Place::Device(address), Place::Device(allocation.address), 100)?;
                stream.synchronize()?;
                backend.free(allocation)?;
                assert_eq!(own, [value; 100]);
            }
            backend.unregister_host(own.as_mut_ptr())?;
        }
    }
    Ok(())
}

#[test]
fn bound_variables_live_in_the_host_memory_given() -> Result<()> {
    for device in devices() {
        let backend = open(device)?;
        // Neighbours on one page, in two modules.
        let mut shadows = Box::new([70u32, 70]);
        let first = shadows.as_mut_ptr();
        let load = |index: usize, initialize| {
            let counter =
                Binding { name: "counter", host: first.wrapping_add(index).cast(), bytes: 4, initialize };
            let bindings = &[counter, Binding { name: "optimized_away", ..counter }];
            // SAFETY: the shadows outlive the modules.
            unsafe { backend.load_module(&ModuleSource { ptx: PTX, bindings, ..Default::default() }) }
        };
        for module in [load(0, true)?, load(1, false)?] {
            // SAFETY: the kernel touches only its module's variables.
            unsafe {
                backend.default_stream().launch(&*module.function("_Z4bumpv")?, &LaunchConfig::new(2, 1), &[])
            }?;
            backend.synchronize()?;
        }
        assert_eq!(*shadows, [27, 92]);
    }
    Ok(())
}

#[test]
fn callbacks_and_events_follow_the_stream() -> Result<()> {
    for device in devices() {
        let backend = open(device)?;
        let stream = backend.create_stream(StreamOptions { non_blocking: true, priority: -100 })?;
        let [start, end, untimed] = [true, true, false].map(|timing| backend.create_event(timing).unwrap());
        assert!(end.is_done()?);
        assert!(matches!(end.milliseconds_since(&*start), Err(Error::InvalidArgument(_))));
        let (sender, receiver) = mpsc::channel();
        stream.record(&*start)?;
        start.synchronize()?;
        stream.call(Box::new(move || {
            std::thread::sleep(std::time::Duration::from_millis(3));
            sender.send(()).unwrap();
        }))?;
        stream.record(&*untimed)?;
        stream.record(&*end)?;
        end.synchronize()?;
        assert!(receiver.try_recv().is_ok() && end.is_done()?);
        // A graphics API's streams share one queue, where other tests may have work.
        let polled = std::time::Instant::now();
        while !stream.is_done()? {
            assert!(polled.elapsed().as_secs() < 120, "the stream on {device} is never done");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(end.milliseconds_since(&*start)? > 2.0 && start.milliseconds_since(&*end)? < -2.0);
        assert!(matches!(untimed.milliseconds_since(&*start), Err(Error::InvalidArgument(_))));
    }
    Ok(())
}

#[test]
fn arrays_keep_their_texels_and_back_textures() -> Result<()> {
    for device in devices() {
        let backend = open(device)?;
        let stream = backend.default_stream();
        let format = TexelFormat { kind: ChannelKind::Float, channel_bytes: 4, channels: 1 };
        let shape = ArrayShape {
            format,
            size: [8, 4, 0],
            layered: false,
            cubemap: false,
            surface: true,
            gather: false,
            levels: 2,
        };
        let mipmap = backend.create_array(shape)?;
        let array = mipmap.level(1)?;
        assert!(array.shape().size == [4, 2, 0] && mipmap.level(2).is_err());
        let (mut texels, mut back) = ([0f32, 1., 2., 3., 4., 5., 6., 7.], [0f32; 2]);
        let at = |origin| region(Place::Array { array: &*array, origin }, 0, 0);
        let extent = |row_bytes| Extent { row_bytes, rows: 2, slices: 1 };
        // SAFETY: the host's ends are as large as the extents, and outlive the wait.
        unsafe {
            stream.copy_3d(at([0; 3]), region(Place::Host(texels.as_mut_ptr().cast()), 16, 2), extent(16))?;
            let column = region(Place::Host(back.as_mut_ptr().cast()), 4, 2);
            stream.copy_3d(column, at([8, 0, 0]), extent(4))?;
            assert!(stream.copy_3d(column, at([16, 0, 0]), extent(4)).is_err());
        }
        stream.synchronize()?;
        assert_eq!(back, [2.0, 6.0]);

        let linear = Storage::<f32>::zeros(256, device)?;
        let address = linear.device_address();
        let sources = [
            TextureSource::Array(array.clone()),
            TextureSource::Linear { address, format, bytes: 1024 },
            TextureSource::Pitched { address, format, width: 3, height: 2, pitch: 512 },
        ];
        for source in sources {
            assert_ne!(backend.create_texture(source, &Sampler::default())?.handle(), 0);
        }
        assert_ne!(backend.create_surface(array)?.handle(), 0);
        let three_channels = ArrayShape { format: TexelFormat { channels: 3, ..format }, ..shape };
        assert!(matches!(backend.create_array(three_channels), Err(Error::InvalidArgument(_))));
    }
    Ok(())
}

#[test]
fn kernels_sample_textures_through_their_handles() -> Result<()> {
    const SAMPLE: &str = ".version 7.8\n.target sm_80\n.address_size 64
        .visible .entry sample(.param .u64 texture, .param .u64 out) {
            .reg .u64 %texture, %out;
            .reg .f32 %x, %y, %f<4>;
            ld.param.u64 %texture, [texture];
            ld.param.u64 %out, [out];
            mov.f32 %x, 1.0;
            mov.f32 %y, 1.5;
            tex.2d.v4.f32.f32 {%f0, %f1, %f2, %f3}, [%texture, {%x, %y}];
            st.f32 [%out], %f0;
            ret;
        }";
    for device in devices() {
        let texels = Storage::from_slice(&(0..256).map(|index| index as f32).collect::<Vec<_>>(), device)?;
        let format = TexelFormat { kind: ChannelKind::Float, channel_bytes: 4, channels: 1 };
        let source = TextureSource::Pitched {
            address: texels.device_address(),
            format,
            width: 3,
            height: 2,
            pitch: 512,
        };
        let texture = open(device)?
            .create_texture(source, &Sampler { filter: Filter::Linear, ..Default::default() })?;
        let kernel = anywarp_core::Module::from_ptx(SAMPLE, device)?.kernel("sample")?;
        let out = Storage::<f32>::zeros(1, device)?;
        // SAFETY: the kernel writes one element, and the texture outlives the wait for it.
        unsafe { kernel.launch(LaunchConfig::new(1, 1), &[&texture.handle(), &out]) }?;
        assert_eq!(out.to_vec()?, [128.5]);
    }
    Ok(())
}
