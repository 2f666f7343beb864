//! Embeds a dependency's shared library in the crate that is being built.
//!
//! `cargo install` copies only executables, and stable cargo cannot name a dependency's `cdylib`.
//! But it builds the `cdylib` beside the `rlib`, whose path is among rustc's arguments.

use std::path::{Path, PathBuf};

use proc_macro::TokenStream;

/// Gives, as `&[u8]`, the shared library of the named dependency, which must have the crate types
/// `cdylib` and `rlib`. Where nothing is linked, as under `cargo check`, it is empty.
#[proc_macro]
pub fn shared_library(dependency: TokenStream) -> TokenStream {
    let code = match find(&dependency.to_string(), rustc_arguments()) {
        Ok(Some(path)) => format!("include_bytes!({:?})", path.to_string_lossy()),
        Ok(None) => "&[]".into(),
        Err(message) => format!("compile_error!({message:?})"),
    };
    code.parse().expect("the code above is valid Rust")
}

/// Cargo moves a long command line into a file, with an argument on each line.
fn rustc_arguments() -> impl Iterator<Item = String> {
    std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).flat_map(|argument| {
        match argument.strip_prefix('@').and_then(|file| std::fs::read_to_string(file).ok()) {
            Some(text) => text.lines().map(String::from).collect(),
            None => vec![argument],
        }
    })
}

fn find(dependency: &str, mut arguments: impl Iterator<Item = String>) -> Result<Option<PathBuf>, String> {
    let prefix = format!("{dependency}=");
    let Some(argument) = arguments.find(|it| it.starts_with(&prefix) && it.ends_with(".rlib")) else {
        return Ok(None);
    };
    let rlib =
        std::path::absolute(Path::new(&argument[prefix.len()..])).map_err(|error| error.to_string())?;
    let found =
        ["so", "dylib"].map(|ending| rlib.with_extension(ending)).into_iter().find(|path| path.exists());
    found.map(Some).ok_or_else(|| format!("there is no shared library beside {}", rlib.display()))
}
