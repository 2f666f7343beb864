use std::ptr::NonNull;
use std::sync::Arc;

use anywarp_core::{Allocator, Block, Device, Error, Pool, Result, Scalar, Storage, f16};

use crate::devices;

#[test]
fn views_share_memory_and_deep_copies_do_not() -> Result<()> {
    for device in devices() {
        let all = Storage::from_slice(&[0, 1, 2, 3, 4, 5], device)?;
        let (view, copy) = (all.slice(1..=4)?.slice(1..)?, all.deep_copy()?);
        assert!(!all.is_unique() && copy.is_unique());
        view.write()?.reverse();
        drop(view);
        assert_eq!((all.to_vec()?, copy.to_vec()?), (vec![0, 1, 4, 3, 2, 5], vec![0, 1, 2, 3, 4, 5]));
        all.slice(1..)?.copy_from(&all.slice(..5)?)?;
        assert_eq!(*all.read()?, [0, 0, 1, 4, 3, 2]);
    }
    Ok(())
}

#[test]
fn storage_moves_between_any_two_devices() -> Result<()> {
    let values: Vec<u32> = (0..700_001).collect();
    for from in devices() {
        for to in devices() {
            let source = Storage::from_slice(&values, from)?;
            let moved = source.slice(3..)?.to_device(to)?;
            assert_eq!((moved.device(), source.is_unique()), (to, from != to));
            assert!(moved.to_vec()? == values[3..]);
        }
    }
    Ok(())
}

#[test]
fn fills_cover_exactly_their_view() -> Result<()> {
    fn check<T: Scalar>(value: T, device: Device) -> Result<()> {
        for len in [0, 3, 300_001] {
            let all = Storage::<T>::zeros(len + 2, device)?;
            assert_eq!(all.device_address() % 256, 0);
            all.slice(1..=len)?.fill(value)?;
            let mut expected = vec![value; len + 2];
            (expected[0], expected[len + 1]) = Default::default();
            assert!(all.to_vec()? == expected, "{len} of {} on {device}", T::DTYPE);
        }
        Ok(())
    }
    for device in devices() {
        check(true, device)?;
        check(f16::from_f32(1.5), device)?;
        check(-0.0f32.next_up(), device)?;
        check(-1i64, device)?;
        check(0.1f64, device)?;
    }
    Ok(())
}

#[test]
fn guards_keep_out_conflicting_uses_of_any_view() -> Result<()> {
    for device in devices() {
        let (all, other) = (Storage::<u8>::zeros(4, device)?, Storage::<u8>::zeros(4, device)?);
        let view = all.clone();
        let reading = (all.read()?, view.read()?);
        other.copy_from(&view)?;
        assert_eq!(
            (view.write().err(), view.copy_from(&other).err()),
            (Some(Error::Borrowed), Some(Error::Borrowed))
        );
        drop(reading);
        let writing = all.write()?;
        assert_eq!((view.read().err(), view.to_vec().err()), (Some(Error::Borrowed), Some(Error::Borrowed)));
        drop(writing);
        assert_eq!(view.fill(1), Ok(()));
    }
    Ok(())
}

#[test]
fn bad_sizes_are_errors() -> Result<()> {
    for device in devices() {
        let storage = Storage::<f32>::zeros(4, device)?;
        assert!(storage.slice(4..)?.deep_copy()?.read()?.is_empty());
        for error in [
            storage.slice(5..).err(),
            storage.slice(..=usize::MAX).err(),
            storage.copy_from_slice(&[1.0]).err(),
        ] {
            assert!(matches!(error, Some(Error::InvalidArgument(_))), "{error:?}");
        }
        for len in [device.capabilities()?.total_memory, usize::MAX] {
            assert!(matches!(Storage::<f32>::zeros(len, device), Err(Error::OutOfMemory { .. })));
        }
    }
    Ok(())
}

#[test]
fn pooled_memory_is_reused_and_cleared() -> Result<()> {
    for device in devices() {
        let pool = Arc::new(Pool::new(device, 1 << 20));
        let first = Storage::<u32>::zeros_in(1000, pool.clone())?;
        first.fill(7)?;
        let address = first.device_address();
        drop(first);
        let second = Storage::<u32>::zeros_in(1001, pool)?;
        assert_eq!((second.device_address(), second.to_vec()?), (address, vec![0; 1001]));
    }
    Ok(())
}

#[test]
fn an_allocator_may_bring_its_own_memory_but_not_too_little() -> Result<()> {
    #[repr(align(64))]
    struct Line([u8; 64]);
    struct OneLine;

    impl Allocator for OneLine {
        fn allocate(&self, _bytes: usize) -> Result<Block> {
            let mut line = vec![Line([9; 64])];
            // SAFETY: the vector owns these bytes, and is not used again.
            Ok(unsafe { Block::from_host(NonNull::from(&mut line[0].0).cast(), 64, line) })
        }
    }
    assert_eq!(Storage::<u64>::zeros_in(8, Arc::new(OneLine))?.to_vec()?, [0; 8]);
    assert!(matches!(Storage::<u64>::zeros_in(9, Arc::new(OneLine)), Err(Error::InvalidArgument(_))));
    Ok(())
}
