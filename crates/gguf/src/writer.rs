//! Makes files for tests. It checks nothing, so that they can make bad ones.

#![allow(missing_docs)]

use std::path::Path;
use std::{fs, io};

use crate::header::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT};
use crate::{TensorType, ValueType};

/// A type that can be a metadata value.
pub trait Encode {
    const TYPE: ValueType;

    fn encode(&self, bytes: &mut Vec<u8>);
}

macro_rules! encode_numbers {
    ($($type:ident $variant:ident),*) => {$(
        impl Encode for $type {
            const TYPE: ValueType = ValueType::$variant;

            fn encode(&self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }
        }
    )*};
}

encode_numbers!(u8 U8, i8 I8, u16 U16, i16 I16, u32 U32, i32 I32, f32 F32, u64 U64, i64 I64, f64 F64);

impl Encode for bool {
    const TYPE: ValueType = ValueType::Bool;

    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.push(u8::from(*self));
    }
}

impl Encode for &str {
    const TYPE: ValueType = ValueType::String;

    fn encode(&self, bytes: &mut Vec<u8>) {
        (self.len() as u64).encode(bytes);
        bytes.extend(self.as_bytes());
    }
}

impl<T: Encode> Encode for Vec<T> {
    const TYPE: ValueType = ValueType::Array;

    fn encode(&self, bytes: &mut Vec<u8>) {
        (T::TYPE as u32).encode(bytes);
        (self.len() as u64).encode(bytes);
        self.iter().for_each(|element| element.encode(bytes));
    }
}

#[derive(Clone, Default)]
pub struct Writer {
    alignment: Option<usize>,
    /// Each key, and its type and value.
    metadata: Vec<(String, Vec<u8>)>,
    tensor_count: u64,
    tensors: Vec<u8>,
    data: Vec<u8>,
}

impl Writer {
    pub fn new() -> Writer {
        Writer::default()
    }

    /// Must come before the tensors.
    pub fn alignment(self, bytes: u32) -> Writer {
        Writer { alignment: Some(bytes.max(1) as usize), ..self.set(ALIGNMENT_KEY, bytes) }
    }

    /// Replaces any earlier value.
    pub fn set<T: Encode>(self, key: &str, value: T) -> Writer {
        let (mut writer, mut bytes) = (self.remove(key), (T::TYPE as u32).to_le_bytes().to_vec());
        value.encode(&mut bytes);
        writer.metadata.push((key.to_owned(), bytes));
        writer
    }

    pub fn remove(mut self, key: &str) -> Writer {
        self.metadata.retain(|(other, _)| other != key);
        self
    }

    /// A tokenizer whose ids are the bytes, then `<s>` and `</s>`, with a chat template.
    pub fn byte_tokenizer(self) -> Writer {
        let mut stand_ins = '\u{100}'..;
        let spell = |byte: char| match byte {
            '!'..='~' | '¡'..='¬' | '®'..='ÿ' => Some(byte.to_string()),
            _ => stand_ins.next().map(String::from),
        };
        let bytes: Vec<String> = ('\0'..='ÿ').filter_map(spell).collect();
        let template = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}<s>assistant:";
        self.set("tokenizer.ggml.model", "gpt2")
            .set("tokenizer.ggml.pre", "gpt-2")
            .set(
                "tokenizer.ggml.tokens",
                bytes.iter().map(String::as_str).chain(["<s>", "</s>"]).collect::<Vec<_>>(),
            )
            .set("tokenizer.ggml.token_type", [vec![1i32; 256], vec![3; 2]].concat())
            .set("tokenizer.ggml.merges", Vec::<&str>::new())
            .set("tokenizer.ggml.bos_token_id", 256u32)
            .set("tokenizer.ggml.eos_token_id", 257u32)
            .set("tokenizer.chat_template", template)
    }

    /// The first of `dimensions` varies fastest.
    pub fn tensor(
        mut self,
        name: &str,
        tensor_type: TensorType,
        dimensions: &[usize],
        data: &[u8],
    ) -> Writer {
        let offset = self.aligned(self.data.len());
        self.data.resize(offset, 0);
        self.data.extend(data);
        name.encode(&mut self.tensors);
        (dimensions.len() as u32).encode(&mut self.tensors);
        dimensions.iter().for_each(|&size| (size as u64).encode(&mut self.tensors));
        tensor_type.number().encode(&mut self.tensors);
        (offset as u64).encode(&mut self.tensors);
        self.tensor_count += 1;
        self
    }

    fn aligned(&self, offset: usize) -> usize {
        offset.next_multiple_of(self.alignment.unwrap_or(DEFAULT_ALIGNMENT))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = b"GGUF\x03\0\0\0".to_vec();
        self.tensor_count.encode(&mut bytes);
        (self.metadata.len() as u64).encode(&mut bytes);
        for (key, value) in &self.metadata {
            key.as_str().encode(&mut bytes);
            bytes.extend(value);
        }
        bytes.extend(&self.tensors);
        bytes.resize(self.aligned(bytes.len()), 0);
        bytes.extend(&self.data);
        bytes.resize(self.aligned(bytes.len()), 0);
        bytes
    }

    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.to_bytes())
    }
}
