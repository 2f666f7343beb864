//! The user's files, and the mended copies that clang reads in place of those it would refuse.
//!
//! Copies are swapped in under the original names and keep every line, so messages and `__FILE__`
//! show the user's own file.

mod brackets;
mod encoding;
mod tokens;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Error, Input, InputKind, Options, Result};

/// A source file with the user's headers that it may include.
#[derive(Debug)]
pub struct Source {
    pub input: Input,
    /// The source itself comes first.
    pub files: Vec<File>,
    /// Where headers were looked for, found or not.
    pub searched: BTreeSet<PathBuf>,
}

#[derive(Debug)]
pub struct File {
    pub path: PathBuf,
    pub text: Vec<u8>,
    /// Whether `text` differs from what is on disk.
    pub is_mended: bool,
}

impl Source {
    /// Follows every `#include` whatever its conditions, since reading too much does no harm.
    pub fn read(input: &Input, options: &Options) -> Result<Source> {
        let mut source = Source { input: input.clone(), files: Vec::new(), searched: BTreeSet::new() };
        let mut pending = source.add(&input.path).map_err(Error::file("read", &input.path))?;
        pending.extend(
            options.pre_includes.iter().map(|name| Include { name: name.clone(), beside: Some("".into()) }),
        );
        let mut seen = HashSet::new();
        seen.extend(input.path.metadata().map(|file| (file.dev(), file.ino())));
        while let Some(Include { name, beside }) = pending.pop() {
            for folder in beside.iter().chain(&options.include_folders).chain(&options.system_folders) {
                let path = folder.join(&name);
                source.searched.insert(path.clone());
                if let Some(file) = path.metadata().ok().filter(|file| file.is_file()) {
                    if seen.insert((file.dev(), file.ino())) {
                        // If the header is unreadable and really included, clang says so with the line.
                        pending.extend(source.add(&path).unwrap_or_default());
                    }
                    break;
                }
            }
        }
        Ok(source)
    }

    fn add(&mut self, path: &Path) -> std::io::Result<Vec<Include>> {
        let on_disk = fs::read(path)?;
        let mut text = encoding::narrow(&on_disk).unwrap_or_else(|| on_disk.clone());
        let tokens = tokens::tokens(&text);
        let includes = includes(&text, &tokens, path.parent().unwrap_or(path));
        if self.input.kind == InputKind::Cuda {
            brackets::join(&mut text, &tokens);
        }
        self.files.push(File { path: path.into(), is_mended: text != on_disk, text });
        Ok(includes)
    }
}

struct Include {
    name: PathBuf,
    /// The folder searched first, for a name in quotes.
    beside: Option<PathBuf>,
}

fn includes(text: &[u8], tokens: &[Range<usize>], folder: &Path) -> Vec<Include> {
    let parse = |directive: &[Range<usize>]| {
        if text[directive[0].clone()] != *b"#" || text[directive[1].clone()] != *b"include" {
            return None;
        }
        let (close, beside, rest) = match &text[directive[2].start..] {
            [b'"', rest @ ..] => (b'"', Some(folder.into()), rest),
            [b'<', rest @ ..] => (b'>', None, rest),
            _ => return None,
        };
        let name = rest.split(|&byte| byte == close || byte == b'\n').next()?;
        Some(Include { name: OsStr::from_bytes(name).into(), beside })
    };
    tokens.windows(3).filter_map(parse).collect()
}
