//! Lists the files under `include/`, so that the crate can embed them.

use std::io;
use std::path::{Path, PathBuf};

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() { collect(&path, files)? } else { files.push(path) }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=include");
    let mut files = Vec::new();
    collect(Path::new("include"), &mut files)?;
    files.sort();
    let mut list = String::new();
    for path in &files {
        let name = path.strip_prefix("include")?;
        list +=
            &format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {path:?}))),\n");
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("headers.rs"), format!("&[{list}]"))?)
}
