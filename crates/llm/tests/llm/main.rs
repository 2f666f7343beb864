//! Tokenizers, sources and models, on generated files.

mod against_llama_cpp;
mod chat;
mod downloads;
mod folders;
mod mock_hub;
mod model;
mod reference;
mod small_model;
mod sources;
mod tokenizers;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: anywarp_llm::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}

fn tokenizer_of(writer: anywarp_gguf::Writer) -> anywarp_llm::Result<anywarp_llm::Tokenizer> {
    let file = tempfile::NamedTempFile::new().unwrap();
    writer.write(&file).unwrap();
    anywarp_llm::Tokenizer::from_gguf(&anywarp_gguf::Gguf::open(&file)?)
}
