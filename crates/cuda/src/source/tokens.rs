//! Just enough of a C++ lexer to tell code from comments and literals.

use std::ops::Range;

/// The words, literals and single punctuation bytes of `text`, without comments and white space.
pub fn tokens(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        let (length, is_token) = match rest {
            [b'/', b'/', ..] => (line_length(rest), false),
            [b'/', b'*', body @ ..] => (find(body, b"*/").map_or(rest.len(), |end| end + 4), false),
            [b'\\' | 0..=b' ', ..] => (1, false),
            [b'"' | b'\'', ..] => (quoted_length(rest), true),
            [first, ..] if is_word_byte(*first) => (word_length(rest), true),
            _ => (1, true),
        };
        if is_token {
            found.push(at..at + length);
        }
        at += length;
    }
    found
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn find(text: &[u8], needle: &[u8]) -> Option<usize> {
    text.windows(needle.len()).position(|window| window == needle)
}

/// Up to the first line break that no backslash continues.
fn line_length(text: &[u8]) -> usize {
    let ends_line = |at: usize| {
        matches!(text[at], b'\n' | b'\r') && !text[..at].ends_with(b"\\") && !text[..=at].ends_with(b"\\\r\n")
    };
    (0..text.len()).find(|&at| ends_line(at)).unwrap_or(text.len())
}

/// A stray quote, as in `#error don't`, ends with its line.
fn quoted_length(text: &[u8]) -> usize {
    let mut at = 1;
    loop {
        match &text[at..] {
            [] | [b'\n' | b'\r', ..] => return at,
            [b'\\', b'\r', b'\n', ..] => at += 3,
            [b'\\', _, ..] => at += 2,
            [byte, ..] if *byte == text[0] => return at + 1,
            _ => at += 1,
        }
    }
}

/// An identifier, a number with its digit separators, or a raw string.
fn word_length(text: &[u8]) -> usize {
    let is_number = text[0].is_ascii_digit();
    let length = text.iter().take_while(|&&byte| is_word_byte(byte) || is_number && byte == b'\'').count();
    if let (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', body @ ..]) = text.split_at(length)
        && let Some(open) = body.iter().take(17).position(|&byte| byte == b'(')
    {
        let close = [b")", &body[..open], b"\""].concat();
        return find(body, &close).map_or(text.len(), |end| length + 1 + end + close.len());
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_vanish_and_literals_stay_whole() {
        let text = "a/*'*/<1'000// x \\\r\ny\n\"\\\"//\"'\"'R\"x()\")x\" don't\nb/*";
        let found: Vec<_> = tokens(text.as_bytes()).into_iter().map(|token| &text[token]).collect();
        assert_eq!(found, ["a", "<", "1'000", "\"\\\"//\"", "'\"'", "R\"x()\")x\"", "don", "'t", "b"]);
    }
}
