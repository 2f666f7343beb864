//! NumPy and PyTorch, in a Python process that answers each line of JSON with another.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anywarp_core::Device;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::case::{Description, PeerCall};
use crate::timing::Plan;

const PYTHON_VARIABLE: &str = "ANYWARP_PYTHON";

pub struct Peer {
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    device: Device,
    /// So that each is said once.
    excuses: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Prepared {
    Name(String),
    Excuse(String),
}

impl Peer {
    /// `None` where there is no Python, or nothing in it runs on this device.
    pub fn start(device: Device) -> Result<Option<Peer>> {
        let facts = device.capabilities()?;
        let kind = match device {
            Device::Cpu(_) => "cpu",
            _ if facts.name.contains("NVIDIA") => "cuda",
            _ if cfg!(target_os = "macos") && !facts.is_software => "mps",
            _ => return Ok(None),
        };
        let named = std::env::var_os(PYTHON_VARIABLE).filter(|name| !name.is_empty());
        let python = named.clone().unwrap_or("python3".into());
        let mut command = Command::new(&python);
        command.args(["-c", include_str!("peer.py"), kind]).stdin(Stdio::piped()).stdout(Stdio::piped());
        if kind == "cpu" {
            // PyTorch allocates each result, and glibc would have the system fault a large one in every time.
            command.env("MALLOC_MMAP_MAX_", "0").env("MALLOC_TRIM_THRESHOLD_", "4000000000");
            for name in
                ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
            {
                command.env(name, facts.multiprocessors.to_string());
            }
        }
        let mut process = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => return Ok(None),
            result => result.map_err(|error| format!("{PYTHON_VARIABLE}: {}: {error}", python.display()))?,
        };
        let (requests, answers) =
            process.stdin.take().zip(process.stdout.take()).ok_or("Python has no pipes")?;
        Ok(Some(Peer { process, requests, answers: BufReader::new(answers), device, excuses: Vec::new() }))
    }

    /// The library's name and version, if it can make this call.
    pub fn prepare(&mut self, call: &PeerCall, tensors: &[Description]) -> Result<Option<String>> {
        match serde_json::from_str(&self.ask(json!({ "case": call, "tensors": tensors }))?)? {
            Prepared::Name(name) => return Ok(Some(name)),
            Prepared::Excuse(excuse) if !self.excuses.contains(&excuse) => {
                eprintln!("anywarp: note: no peer: {excuse}");
                self.excuses.push(excuse);
            }
            Prepared::Excuse(_) => {}
        }
        Ok(None)
    }

    /// As [`seconds_per_call`](crate::seconds_per_call), for the call that was last prepared.
    pub fn seconds_per_call(&mut self) -> Result<Vec<f64>> {
        Ok(serde_json::from_str(&self.ask(json!({ "plan": Plan::of(self.device) }))?)?)
    }

    fn ask(&mut self, request: Value) -> Result<String> {
        let mut answer = String::new();
        match writeln!(self.requests, "{request}").and_then(|()| self.answers.read_line(&mut answer)) {
            Ok(1..) => Ok(answer),
            _ => Err("the peer's Python process has ended; --no-peer runs without it".into()),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
