//! Converts a matrix between f32 and one of ggml's formats, from the standard input to the standard output.
//! `scripts/compare_quants.py` runs it beside the `gguf` package.
//!
//! ```sh
//! cargo run -p anywarp-ops --example convert_weights -- cpu quantize Q4_0 16 64 < floats > blocks
//! ```
//!
//! `dequantize` uploads the blocks, and `dequantize-in-place` keeps them in ggml's layout.

use std::error::Error;
use std::io::{Read, Write};

use anywarp_core::{Storage, Stream};
use anywarp_ops::{Tensor, WeightFormat, Weights, quantize};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, device, action, format, rows, columns] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a device, an action, a format, the rows and the columns".into());
    };
    let (device, rows, columns) = (device.parse()?, rows.parse()?, columns.parse()?);
    let format = *WeightFormat::ALL.iter().find(|known| known.name() == format).ok_or("unknown format")?;
    let stream = Stream::new(device)?;
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;

    let dequantize = |weights: Weights| -> anywarp_core::Result<Vec<u8>> {
        let values = Storage::<f32>::zeros(rows * columns, device)?;
        weights.dequantize(&stream, &Tensor::new(&values, &[rows, columns])?)?;
        Ok(values.to_vec()?.into_iter().flat_map(f32::to_le_bytes).collect())
    };
    let output = match action.as_str() {
        "dequantize" => dequantize(Weights::from_bytes(&input, format, rows, columns, device)?)?,
        "dequantize-in-place" => {
            dequantize(Weights::new(&Storage::from_slice(&input, device)?, format, rows, columns)?)?
        }
        "quantize" => {
            let values: Vec<f32> = input.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            let x = Tensor::new(&Storage::from_slice(&values, device)?, &[rows, columns])?;
            let bytes = Storage::zeros(
                format.bytes(rows, columns).ok_or("the columns fill no whole blocks")?,
                device,
            )?;
            quantize(&stream, &x, format, &bytes)?;
            bytes.to_vec()?
        }
        _ => return Err("the action is quantize, dequantize or dequantize-in-place".into()),
    };
    Ok(std::io::stdout().write_all(&output)?)
}
