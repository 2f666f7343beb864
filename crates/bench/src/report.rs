//! The results, as a table and as JSON.

use anywarp_core::{Device, Result};
use anywarp_ops::Path;
use serde::Serialize;

use crate::case::Case;

#[derive(Serialize)]
pub struct Report {
    device: String,
    device_name: String,
    /// On the CPU.
    threads: Option<u32>,
    copy_bytes_per_second: f64,
    pub cases: Vec<Measurement>,
    #[serde(skip)]
    name_width: usize,
}

#[derive(Serialize)]
pub struct Measurement {
    name: String,
    seconds: f64,
    rate: f64,
    unit: &'static str,
    share_of_ceiling: f64,
    path: String,
    peer: Option<PeerMeasurement>,
}

#[derive(Serialize)]
struct PeerMeasurement {
    name: String,
    seconds: f64,
    rate: f64,
}

impl Measurement {
    pub fn new(
        case: &Case,
        seconds: f64,
        least_seconds: f64,
        path: &Path,
        peer: Option<(String, f64)>,
    ) -> Self {
        let (work, unit) = match case.operations {
            0.0 => (case.bytes, "GB/s"),
            operations => (operations, if case.dtype.is_float() { "GFLOP/s" } else { "GOP/s" }),
        };
        let rate = |seconds: f64| 1e-9 * work / seconds;
        Measurement {
            name: case.name.clone(),
            seconds,
            rate: rate(seconds),
            unit,
            share_of_ceiling: least_seconds / seconds,
            path: path.to_string(),
            peer: peer.map(|(name, seconds)| PeerMeasurement { name, seconds, rate: rate(seconds) }),
        }
    }
}

impl Report {
    pub fn new(device: Device, copy_bytes_per_second: f64, cases: &[Case]) -> Result<Report> {
        let facts = device.capabilities()?;
        Ok(Report {
            device: device.to_string(),
            device_name: facts.name.clone(),
            threads: matches!(device, Device::Cpu(_)).then_some(facts.multiprocessors),
            copy_bytes_per_second,
            cases: Vec::new(),
            name_width: cases.iter().map(|case| case.name.len()).max().unwrap_or(0),
        })
    }

    pub fn heading(&self) -> String {
        let Report { device, device_name, name_width, .. } = self;
        let threads = self.threads.map_or(String::new(), |threads| format!(", {threads} threads"));
        format!(
            "{device}: {device_name}{threads}; a copy moves {:.1} GB/s\n\
             {:name_width$} {:>10} {:>9} {:7} {:>7} {:>9} {:>6}  path\n",
            1e-9 * self.copy_bytes_per_second,
            "case",
            "us",
            "rate",
            "",
            "ceiling",
            "peer",
            "ratio"
        )
    }

    /// Of the next case. The peer is named where it changes.
    pub fn line(&self, measurement: &Measurement) -> String {
        let Measurement { name, seconds, rate, unit, share_of_ceiling, path, peer } = measurement;
        let last = self.cases.iter().rev().find_map(|case| Some(&case.peer.as_ref()?.name));
        let note = peer.as_ref().filter(|peer| Some(&peer.name) != last);
        format!(
            "{name:width$} {:10.1} {rate:9.1} {unit:7} {:6.0}% {:>16}  {path}{}\n",
            1e6 * seconds,
            100.0 * share_of_ceiling,
            peer.as_ref().map_or("-".to_owned(), |peer| format!(
                "{:9.1} {:5.2}x",
                peer.rate,
                rate / peer.rate
            )),
            note.map_or(String::new(), |peer| format!("  (the peer is {})", peer.name)),
            width = self.name_width,
        )
    }
}
