//! Make's dependency rules, as clang writes them and as `-M` prints them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The prerequisites of one rule, whose target has no space in it.
pub fn parse(rule: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    let mut rest = rule;
    while let [first, tail @ ..] = rest {
        let (byte, skipped) = match (first, tail.first()) {
            (b'\\', Some(&escaped @ (b' ' | b'#'))) | (b'$', Some(&escaped @ b'$')) => (Some(escaped), 1),
            (b'\\', Some(b'\n')) | (b' ' | b'\n', _) => (None, 0),
            _ => (Some(*first), 0),
        };
        match (byte, words.last_mut()) {
            (Some(byte), Some(word)) => word.push(byte),
            _ => words.push(Vec::new()),
        }
        rest = &tail[skipped..];
    }
    words
        .into_iter()
        .filter(|word| !word.is_empty())
        .skip(1)
        .map(|word| OsString::from_vec(word).into())
        .collect()
}

/// A rule for `target`. With `phony`, each header also gets an empty rule, so that make survives its removal.
pub fn write(target: &Path, prerequisites: &[PathBuf], phony: bool) -> Vec<u8> {
    let mut rule = [&escape(target), &b":"[..]].concat();
    for path in prerequisites {
        rule.extend([&b" \\\n  "[..], &escape(path)].concat());
    }
    rule.push(b'\n');
    for header in prerequisites.iter().skip(1).filter(|_| phony) {
        rule.extend([&escape(header), &b":\n"[..]].concat());
    }
    rule
}

fn escape(path: &Path) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b' ' | b'#' => escaped.push(b'\\'),
            b'$' => escaped.push(b'$'),
            _ => {}
        }
        escaped.push(byte);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_round_trip() {
        let paths = ["a b.cu", "dé/#1.h", "cost$.h", "/usr/include/c:d.h"].map(PathBuf::from);
        assert_eq!(parse(&write(Path::new("a.o"), &paths, false)), paths);
    }

    #[test]
    fn only_headers_get_empty_rules() {
        let rule = write(Path::new("a.o"), &["a.cu".into(), "b.h".into()], true);
        assert_eq!(rule, b"a.o: \\\n  a.cu \\\n  b.h\nb.h:\n");
    }
}
