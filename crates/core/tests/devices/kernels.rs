use anywarp_core::{Error, Kernel, KernelArg, LaunchConfig, Module, Result, Storage, Stream};

use crate::{PTX, devices};

fn axpy(kernel: &Kernel, stream: &Stream, a: f32, x: &Storage<f32>, y: &Storage<f32>) -> Result<()> {
    assert_eq!(x.len(), y.len());
    // SAFETY: the kernel stays within the length that it is given.
    unsafe { kernel.launch_on(stream, LaunchConfig::linear(x.len()), &[&a, x, y, &(x.len() as u32)]) }
}

#[test]
fn work_on_one_storage_is_in_order_across_streams_and_drops() -> Result<()> {
    const LEN: usize = 100_003;
    for device in devices() {
        let kernel = Module::from_ptx(PTX, device)?.kernel("axpy")?;
        let streams = [Stream::new(device)?, Stream::new(device)?, Stream::default_for(device)?];
        let start = streams[0].record()?;
        let sum = Storage::zeros(LEN, device)?;
        for (round, stream) in (1..=30).zip(streams.iter().cycle()) {
            // The next round gets this memory back from the pool while the kernel may be queued.
            let term = Storage::zeros(LEN, device)?;
            term.fill(round as f32)?;
            axpy(&kernel, stream, 2.0, &term, &sum)?;
        }
        axpy(&kernel, &streams[0], 1.0, &sum, &sum)?;
        assert!(sum.read()?.iter().all(|&value| value == 1860.0));
        assert!(!streams[0].record()?.elapsed_since(&start)?.is_zero());
    }
    Ok(())
}

#[test]
fn host_threads_launch_at_once() -> Result<()> {
    for device in devices() {
        let kernel = Module::from_ptx(PTX, device)?.kernel("axpy<float>")?;
        let total = Storage::zeros(20_000, device)?;
        let work = || {
            let (stream, own) = (Stream::new(device)?, Storage::from_slice(&[1.0; 20_000], device)?);
            (0..10).try_for_each(|_| axpy(&kernel, &stream, 1.0, &own, &own))?;
            axpy(&kernel, &stream, 1.0, &own, &total)
        };
        std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
        })?;
        assert!(total.read()?.iter().all(|&value| value == 4096.0));
    }
    Ok(())
}

#[test]
fn wrong_launches_are_refused_by_cause() -> Result<()> {
    for device in devices() {
        let module = Module::from_ptx(PTX, device)?;
        let (kernel, bounded) = (module.kernel("axpy")?, module.kernel("bump()")?);
        let x = Storage::<f32>::zeros(1, device)?;
        let refusal = |kernel: &Kernel, config, arguments: &[&dyn KernelArg]| {
            // SAFETY: nothing runs.
            unsafe { kernel.launch(config, arguments) }.unwrap_err().to_string()
        };
        let one = LaunchConfig::new(1, 1);
        assert!(refusal(&kernel, one, &[&x]).ends_with("it takes 4 arguments, not 1"));
        assert!(
            refusal(&kernel, one, &[&1.0, &x, &x, &1])
                .ends_with("argument 1 must have 4 bytes, but has 8 (f64)")
        );
        assert!(
            refusal(&bounded, LaunchConfig::new(1, 65), &[])
                .starts_with("cannot launch bump(): a block has 65")
        );
        assert!(refusal(&bounded, LaunchConfig::new(0, 1), &[]).contains("the grid is 0x1x1"));
        assert!(refusal(&bounded, LaunchConfig::new(1, (1, 1, 65)), &[]).contains("the block is 1x1x65"));
        assert!(refusal(&bounded, one.with_shared_bytes(1 << 30), &[]).contains("dynamic shared memory"));
        let mut together = LaunchConfig::new(1 << 20, 1);
        together.cooperative = true;
        assert!(refusal(&bounded, together, &[]).contains("must run at once"));
        for other in devices().into_iter().filter(|&other| other != device) {
            assert!(refusal(&kernel, one, &[&1f32, &x, &x.to_device(other)?, &1]).contains("but it is on"));
        }
        let _guard = x.read()?;
        assert_eq!(refusal(&kernel, one, &[&1f32, &x, &x, &1]), Error::Borrowed.to_string());
    }
    Ok(())
}

#[test]
fn bad_names_and_bad_ptx_are_errors() -> Result<()> {
    for device in devices() {
        let module = Module::from_ptx(PTX, device)?;
        assert!(matches!(module.kernel("bump"), Err(Error::InvalidArgument(why)) if why.contains("bump()")));
        assert!(matches!(module.kernel("saxpy"), Err(Error::NotFound(why)) if why.contains("nothing")));
        assert!(matches!(module.read_variable::<u8>("absent"), Err(Error::NotFound(_))));
        assert!(matches!(module.write_variable("counter", &[1u8]), Err(Error::InvalidArgument(_))));
        let broken = Module::from_ptx(&PTX.replace("fma.rn.f32 %f2", "fma.rn.f32 %undeclared"), device);
        assert!(matches!(&broken, Err(Error::Compile(why)) if why.contains("%undeclared")), "{broken:?}");
    }
    Ok(())
}

#[test]
fn each_module_has_its_own_initialized_variables() -> Result<()> {
    for device in devices() {
        let [used, unused] = [Module::from_ptx(PTX, device)?, Module::from_ptx(PTX, device)?];
        used.write_variable("steps", &[2, 100])?;
        // SAFETY: the kernel touches only its module's variables.
        unsafe { used.kernel("bump()")?.launch(LaunchConfig::new(3, 1), &[]) }?;
        assert_eq!(used.read_variable::<u32>("counter")?, [311]);
        assert_eq!(unused.read_variable::<u32>("counter")?, [5]);
    }
    Ok(())
}

#[test]
fn all_of_the_shared_memory_is_there_for_the_asking() -> Result<()> {
    for device in devices() {
        let kernel = Module::from_ptx(PTX, device)?.kernel("_Z4bumpPjj")?;
        let (out, bytes) =
            (Storage::<u32>::zeros(1, device)?, device.capabilities()?.max_shared_memory_per_block);
        let last = bytes as u32 - 4;
        // SAFETY: the kernel writes the last shared word, and one element.
        unsafe { kernel.launch(LaunchConfig::new(1, 1).with_shared_bytes(bytes), &[&out, &last]) }?;
        assert_eq!(out.to_vec()?, [last]);
    }
    Ok(())
}
