//! How a call is timed. `peer.py` does the same.

use std::time::Instant;

use anywarp_core::{Device, Result, Stream};
use serde::Serialize;

/// In seconds.
#[derive(Serialize)]
pub struct Plan {
    warm_up: f64,
    /// Calls are timed in batches of about this long, so that the wait at the end counts for little.
    batch: f64,
    total: f64,
}

impl Plan {
    pub fn of(device: Device) -> Plan {
        match device {
            Device::Cpu(_) => Plan { warm_up: 0.02, batch: 0.0005, total: 0.05 },
            _ => Plan { warm_up: 0.05, batch: 0.01, total: 0.05 },
        }
    }
}

/// One figure for each batch of calls.
pub fn seconds_per_call(stream: &Stream, mut call: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    let plan = Plan::of(stream.device());
    let mut batch = |calls: usize| -> Result<f64> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        stream.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    let (start, mut calls) = (Instant::now(), 1);
    while start.elapsed().as_secs_f64() < plan.warm_up {
        calls = (plan.batch / batch(calls)?.max(1e-8)).ceil() as usize;
    }
    let (start, mut times) = (Instant::now(), vec![batch(calls)?]);
    while start.elapsed().as_secs_f64() < plan.total {
        times.push(batch(calls)?);
    }
    Ok(times)
}

/// Of figures that are not empty.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
