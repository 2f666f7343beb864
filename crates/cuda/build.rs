//! Lists the files under `include/`, so that the crate can embed them, and digests its sources for cache keys.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::{Path, PathBuf};

fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut hasher = DefaultHasher::new();
    for path in files_under(Path::new("src"))? {
        hasher.write(&std::fs::read(path)?);
    }
    println!("cargo::rustc-env=ANYWARP_DRIVER_DIGEST={:x}", hasher.finish());

    let mut list = String::new();
    for path in files_under(Path::new("include"))? {
        let name = path.strip_prefix("include")?;
        list +=
            &format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {path:?}))),\n");
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("headers.rs"), format!("&[{list}]"))?)
}
