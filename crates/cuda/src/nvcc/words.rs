//! How nvcc splits the value of a flag, and the text of an options file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Splits at commas, except those in double quotes or after a backslash. Quotes stay.
pub fn comma_list(value: &OsStr) -> Vec<OsString> {
    split(value.as_bytes(), |byte| byte == b',', false)
}

/// Splits at white space, as a shell would.
pub fn shell_words(text: &[u8]) -> Vec<OsString> {
    split(text, |byte| byte.is_ascii_whitespace(), true)
}

/// The flags in the value of `-Xcompiler` and its kin, which commas or spaces may separate.
pub fn tool_flags(value: &OsStr) -> Vec<OsString> {
    let bytes = value.as_bytes();
    let unquoted = bytes.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(bytes);
    let mut flags: Vec<OsString> = Vec::new();
    for word in shell_words(unquoted) {
        // The commas of `-Wl,-rpath,folder` are the flag's own.
        if word.as_bytes().starts_with(b"-Wl,") { flags.push(word) } else { flags.extend(comma_list(&word)) }
    }
    flags
}

fn split(text: &[u8], is_separator: fn(u8) -> bool, as_shell: bool) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let is_quote = |byte| byte == b'"' || as_shell && byte == b'\'';
        let is_special = |&next: &u8| is_separator(next) || as_shell && is_quote(next);
        if byte == b'\\'
            && let Some(escaped) = bytes.next_if(is_special)
        {
            word.push(escaped);
        } else if is_quote(byte) && quote.is_none_or(|open| open == byte) {
            quote = quote.xor(Some(byte));
            word.extend((!as_shell).then_some(byte));
        } else if quote.is_none() && is_separator(byte) {
            words.push(std::mem::take(&mut word));
        } else {
            word.push(byte);
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_protect_separators() {
        assert_eq!(comma_list(r#"A=1,B="x,y",C=2\,3"#.as_ref()), ["A=1", r#"B="x,y""#, "C=2,3"]);
        assert_eq!(shell_words(b"-I\"a b\"\n -DS='\"x\"' c\\ d"), ["-Ia b", "-DS=\"x\"", "c d"]);
        assert_eq!(tool_flags("\"-Wall -O2,-g -Wl,-z,now\"".as_ref()), ["-Wall", "-O2", "-g", "-Wl,-z,now"]);
    }
}
