//! `anywarp gguf inspect`.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use anywarp_core::Device;
use anywarp_gguf::{Gguf, TensorInfo, Value};
use serde_json::json;

use crate::{Result, print};

const SHOWN_ELEMENTS: usize = 5;
const SHOWN_CHARACTERS: usize = 60;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a file, and list its metadata and tensors
    Inspect(Inspect),
}

#[derive(clap::Args)]
pub struct Inspect {
    /// A GGUF file, or any part of a split one
    file: PathBuf,
    /// Print JSON, with every value in full
    #[arg(long)]
    json: bool,
    /// Also load every tensor to the device
    #[arg(long)]
    load: bool,
    /// The device to load to [default: ANYWARP_DEVICE, else the best]
    #[arg(long, requires = "load")]
    device: Option<Device>,
}

struct Loaded {
    device: Device,
    copied_bytes: usize,
    seconds: f64,
}

pub fn main(Command::Inspect(arguments): Command) -> Result {
    let file = Gguf::open(&arguments.file)?;
    let load = || load(&file, arguments.device.map_or_else(Device::from_env, Ok)?);
    let loaded = arguments.load.then(load).transpose()?;
    print(if arguments.json { format!("{:#}\n", as_json(&file, loaded)) } else { as_text(&file, loaded)? })
}

fn load(file: &Gguf, device: Device) -> Result<Loaded> {
    device.check()?;
    file.tensors().iter().try_for_each(|tensor| tensor.weight_format().map(drop))?;
    let (start, mut copied_bytes, mut held) = (Instant::now(), 0, Vec::new());
    for tensor in file.tensors() {
        held.push(tensor.load(device)?);
        copied_bytes += if tensor.is_in_place_on(device)? { 0 } else { tensor.data().len() };
    }
    device.synchronize()?;
    Ok(Loaded { device, copied_bytes, seconds: start.elapsed().as_secs_f64() })
}

/// Elements and bytes.
fn totals(file: &Gguf) -> (usize, usize) {
    (
        file.tensors().iter().map(TensorInfo::elements).sum(),
        file.tensors().iter().map(|it| it.data().len()).sum(),
    )
}

fn as_json(file: &Gguf, loaded: Option<Loaded>) -> serde_json::Value {
    let metadata: serde_json::Map<_, _> =
        file.metadata().map(|(key, value)| (key.into(), json_value(value))).collect();
    let tensor = |it: &TensorInfo| {
        json!({
            "name": it.name(), "type": it.tensor_type().name(), "dimensions": it.dimensions(),
            "file": it.path().to_string_lossy(), "offset": it.offset(), "bytes": it.data().len(),
        })
    };
    let (parameters, tensor_bytes) = totals(file);
    let mut report = json!({
        "version": file.version(), "alignment": file.alignment(), "parts": file.parts(),
        "parameters": parameters, "tensor_bytes": tensor_bytes,
    });
    report["metadata"] = metadata.into();
    report["tensors"] = file.tensors().iter().map(tensor).collect();
    if let Some(Loaded { device, copied_bytes, seconds }) = loaded {
        report["load"] =
            json!({ "device": device.to_string(), "copied_bytes": copied_bytes, "seconds": seconds });
    }
    report
}

fn json_value(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Bool(it) => it.into(),
        Value::String(it) => it.into(),
        Value::Array(it) => it.iter().map(json_value).collect(),
        // By way of its shortest digits, so that 1e-5 stays 1e-5.
        Value::F32(it) => it.to_string().parse::<f64>().ok().into(),
        Value::F64(it) => it.into(),
        Value::U64(it) => it.into(),
        integer => integer.to::<i64>().into(),
    }
}

fn as_text(file: &Gguf, loaded: Option<Loaded>) -> Result<String> {
    let ((parameters, bytes), megabytes) = (totals(file), |bytes: usize| bytes as f64 / 1e6);
    let parts = if file.parts() > 1 { format!(", in {} parts", file.parts()) } else { String::new() };
    let mut text = format!("GGUF version {}, alignment {}{parts}\n", file.version(), file.alignment());
    writeln!(text, "\n{} metadata keys", file.metadata().count())?;
    for (key, value) in file.metadata() {
        let value_type = match &value {
            Value::Array(array) => format!("{array:?}"),
            other => other.value_type().to_string(),
        };
        writeln!(text, "  {:<44} {value_type:<17} {}", key.escape_debug().to_string(), summary(value))?;
    }
    writeln!(
        text,
        "\n{} tensors, {parameters} parameters, {:.1} MB",
        file.tensors().len(),
        megabytes(bytes)
    )?;
    for tensor in file.tensors() {
        let (name, dimensions) =
            (tensor.name().escape_debug().to_string(), format!("{:?}", tensor.dimensions()));
        writeln!(
            text,
            "  {name:<44} {:<8} {dimensions:<20} {:>11} bytes",
            tensor.tensor_type(),
            tensor.data().len()
        )?;
    }
    if let Some(Loaded { device, copied_bytes, seconds }) = loaded {
        let (in_place, copied) = (megabytes(bytes - copied_bytes), megabytes(copied_bytes));
        writeln!(
            text,
            "\nloaded to {device} in {seconds:.3} s: {in_place:.1} MB in place, {copied:.1} MB copied"
        )?;
    }
    Ok(text)
}

/// On one line, and cut short if it is long.
fn summary(value: Value<'_>) -> String {
    let more = |is_cut: bool| if is_cut { "..." } else { "" };
    match value {
        Value::String(it) => {
            let start: String = it.chars().take(SHOWN_CHARACTERS).collect();
            format!("{start:?}{}", more(start.len() < it.len()))
        }
        Value::Array(it) => {
            let first: Vec<String> = it.iter().take(SHOWN_ELEMENTS).map(summary).collect();
            format!("[{}{}]", first.join(", "), more(first.len() < it.len()))
        }
        Value::F32(it) => format!("{it:?}"),
        Value::F64(it) => format!("{it:?}"),
        other => json_value(other).to_string(),
    }
}
