//! A small model of random weights, as a GGUF file and as numbers.

use std::collections::BTreeMap;

use anywarp_core::{Device, Storage, Stream, f16};
use anywarp_gguf::{TensorType, Writer};
use anywarp_ops::{Tensor, WeightFormat, Weights};

pub const LAYERS: usize = 2;
pub const HIDDEN: usize = 64;
pub const FEED_FORWARD: usize = 96;
pub const HEADS: usize = 4;
pub const KV_HEADS: usize = 2;
/// The heads together are wider than the hidden state.
pub const HEAD_SIZE: usize = 24;
pub const VOCABULARY: usize = 258;
pub const CONTEXT: usize = 600;
pub const EPSILON: f32 = 1e-2;
pub const ROPE_BASE: f32 = 100.0;

pub struct SmallModel {
    /// Qwen2 has biases, its own layout of RoPE, and here an output matrix that is tied to the embedding.
    pub architecture: &'static str,
    /// Each one's shape, and the values that its bytes stand for.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    format: WeightFormat,
    bytes: BTreeMap<String, Vec<u8>>,
    random: fastrand::Rng,
}

impl SmallModel {
    pub fn new(architecture: &'static str, format: WeightFormat) -> SmallModel {
        let (tensors, bytes, random) = (BTreeMap::new(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        let mut model = SmallModel { architecture, tensors, format, bytes, random };
        model.add("token_embd.weight", &[VOCABULARY, HIDDEN]);
        model.add("output_norm.weight", &[HIDDEN]);
        if architecture != "qwen2" {
            model.add("output.weight", &[VOCABULARY, HIDDEN]);
        }
        for layer in 0..LAYERS {
            for (name, rows) in [("q", HEADS), ("k", KV_HEADS), ("v", KV_HEADS)] {
                model.add(&format!("blk.{layer}.attn_{name}.weight"), &[rows * HEAD_SIZE, HIDDEN]);
                if architecture == "qwen2" {
                    model.add(&format!("blk.{layer}.attn_{name}.bias"), &[rows * HEAD_SIZE]);
                }
            }
            for (name, shape) in [
                ("attn_norm", &[HIDDEN][..]),
                ("attn_output", &[HIDDEN, HEADS * HEAD_SIZE]),
                ("ffn_norm", &[HIDDEN]),
                ("ffn_gate", &[FEED_FORWARD, HIDDEN]),
                ("ffn_up", &[FEED_FORWARD, HIDDEN]),
                ("ffn_down", &[HIDDEN, FEED_FORWARD]),
            ] {
                model.add(&format!("blk.{layer}.{name}.weight"), shape);
            }
        }
        model
    }

    /// A vector is positive f32. A matrix has the model's format, and keeps the size of what it multiplies.
    pub fn add(&mut self, name: &str, shape: &[usize]) {
        let (mean, reach) =
            if let [_, columns] = shape { (0.0, (3.0 / *columns as f32).sqrt()) } else { (1.0, 0.5) };
        let mut values: Vec<f32> =
            (0..shape.iter().product()).map(|_| mean + reach * (2.0 * self.random.f32() - 1.0)).collect();
        let bytes = match self.format_of(shape) {
            WeightFormat::F32 => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
            WeightFormat::F16 => {
                values.iter_mut().for_each(|value| *value = f16::from_f32(*value).to_f32());
                values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect()
            }
            format => {
                let (stream, wide) =
                    (Stream::new(Device::CPU).unwrap(), Storage::from_slice(&values, Device::CPU).unwrap());
                let bytes = Storage::zeros(format.bytes(shape[0], shape[1]).unwrap(), Device::CPU).unwrap();
                let matrix = Tensor::new(&wide, shape).unwrap();
                anywarp_ops::quantize(&stream, &matrix, format, &bytes).unwrap();
                Weights::new(&bytes, format, shape[0], shape[1])
                    .unwrap()
                    .dequantize(&stream, &matrix)
                    .unwrap();
                values = wide.to_vec().unwrap();
                bytes.to_vec().unwrap()
            }
        };
        self.bytes.insert(name.into(), bytes);
        self.tensors.insert(name.into(), (shape.into(), values));
    }

    fn format_of(&self, shape: &[usize]) -> WeightFormat {
        if shape.len() == 2 { self.format } else { WeightFormat::F32 }
    }

    pub fn writer(&self) -> Writer {
        let key = |name: &str| format!("{}.{name}", self.architecture);
        let mut writer = Writer::new().set("general.architecture", self.architecture).byte_tokenizer();
        for (name, size) in [
            ("block_count", LAYERS),
            ("embedding_length", HIDDEN),
            ("feed_forward_length", FEED_FORWARD),
            ("context_length", CONTEXT),
            ("attention.head_count", HEADS),
            ("attention.head_count_kv", KV_HEADS),
            ("attention.key_length", HEAD_SIZE),
            ("attention.value_length", HEAD_SIZE),
        ] {
            writer = writer.set(&key(name), size as u32);
        }
        writer = writer
            .set(&key("attention.layer_norm_rms_epsilon"), EPSILON)
            .set(&key("rope.freq_base"), ROPE_BASE);
        for (name, (shape, _)) in &self.tensors {
            let kind = TensorType::from_name(self.format_of(shape).name()).unwrap();
            let sizes: Vec<_> = shape.iter().rev().copied().collect();
            writer = writer.tensor(name, kind, &sizes, &self.bytes[name]);
        }
        writer
    }
}
