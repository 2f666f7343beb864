//! Digests the sources that decide what code is generated, so that the cache never serves another build's.

use std::io;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

fn digest(path: &Path, hasher: &mut Xxh3) -> io::Result<()> {
    if path.is_file() {
        hasher.update(&std::fs::read(path)?);
        return Ok(());
    }
    let mut children = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| digest(child, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = Xxh3::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    // A published crate has no siblings, but there the version tells builds apart.
    for folder in ["src", "../ir/src", "../compiler/src"].map(Path::new) {
        if folder.exists() {
            println!("cargo::rerun-if-changed={}", folder.display());
            digest(folder, &mut hasher)?;
        }
    }
    println!("cargo::rustc-env=ANYWARP_SOURCE_DIGEST={:032x}", hasher.digest128());
    Ok(())
}
