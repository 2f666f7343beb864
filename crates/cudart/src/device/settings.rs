//! The device's flags, limits and cache preferences.

use anywarp_core::raw::Limit;

use super::check_ordinal;
use crate::context::{backend, context};
use crate::error::{Error, Result, api, valid, valid_flags};
use crate::ffi::Out;
use crate::sync::lock;

const SCHEDULE_MASK: u32 = 0x07;
const MAP_HOST: u32 = 0x08;
const DEVICE_FLAGS_MASK: u32 = 0xff;
const FLAGS_ARE_VALID: u32 = 0x01;
const FOUR_BYTE_BANKS: i32 = 1;

/// Hints, which change no result and are only kept to be read back.
pub struct Settings {
    flags: u32,
    cache_config: i32,
    /// The `cudaLimit`s after the device's own: synchronisation depth, pending launches, L2 fetch
    /// granularity and persisting L2 size.
    limits: [usize; 4],
}

impl Default for Settings {
    fn default() -> Self {
        Settings { flags: 0, cache_config: 0, limits: [2, 2048, 64, 0] }
    }
}

/// The first `cudaLimit`s, in order.
const DEVICE_LIMITS: [Limit; 3] = [Limit::Stack, Limit::PrintfBuffer, Limit::Heap];

impl Settings {
    fn limit(&mut self, limit: usize) -> Result<&mut usize> {
        self.limits.get_mut(limit - DEVICE_LIMITS.len()).ok_or(Error::InvalidValue)
    }
}

pub fn valid_cache_config(config: i32) -> Result {
    valid((0..=3).contains(&config))
}

pub fn valid_bank_size(config: i32) -> Result {
    valid((0..=2).contains(&config))
}

fn set_flags(flags: u32) -> Result {
    valid_flags(flags, DEVICE_FLAGS_MASK)?;
    valid((flags & SCHEDULE_MASK).count_ones() <= 1)?;
    lock(&context().settings).flags = flags;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDeviceFlags(flags: u32) -> Result {
    api(|| set_flags(flags))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceFlags(flags: Out<u32>) -> Result {
    api(|| flags.set(lock(&context().settings).flags | MAP_HOST))
}

#[unsafe(no_mangle)]
extern "C" fn cudaInitDevice(device: i32, device_flags: u32, flags: u32) -> Result {
    api(|| {
        check_ordinal(device)?;
        valid_flags(flags, FLAGS_ARE_VALID)?;
        if flags == FLAGS_ARE_VALID { set_flags(device_flags) } else { Ok(backend().check()?) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSetLimit(limit: u32, value: usize) -> Result {
    api(|| match DEVICE_LIMITS.get(limit as usize) {
        Some(&limit) => Ok(backend().set_limit(limit, value)?),
        None => lock(&context().settings).limit(limit as usize).map(|kept| *kept = value),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetLimit(value: Out<usize>, limit: u32) -> Result {
    api(|| match DEVICE_LIMITS.get(limit as usize) {
        Some(&limit) => value.set(backend().limit(limit)?),
        None => value.set(*lock(&context().settings).limit(limit as usize)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSetCacheConfig(config: i32) -> Result {
    api(|| valid_cache_config(config).map(|()| lock(&context().settings).cache_config = config))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetCacheConfig(config: Out<i32>) -> Result {
    api(|| config.set(lock(&context().settings).cache_config))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSetSharedMemConfig(config: i32) -> Result {
    api(|| valid_bank_size(config))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetSharedMemConfig(config: Out<i32>) -> Result {
    api(|| config.set(FOUR_BYTE_BANKS))
}

#[unsafe(no_mangle)]
extern "C" fn cudaCtxResetPersistingL2Cache() -> Result {
    api(|| Ok(backend().check()?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadSetLimit(limit: u32, value: usize) -> Result {
    cudaDeviceSetLimit(limit, value)
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadGetLimit(value: Out<usize>, limit: u32) -> Result {
    cudaDeviceGetLimit(value, limit)
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadSetCacheConfig(config: i32) -> Result {
    cudaDeviceSetCacheConfig(config)
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadGetCacheConfig(config: Out<i32>) -> Result {
    cudaDeviceGetCacheConfig(config)
}
