//! Just enough of a C++ lexer to tell code from comments and literals.

use std::ops::Range;

/// A file's tokens, addressed by index. Past either end, a token is empty.
pub struct Tokens<'a> {
    pub text: &'a [u8],
    spans: Vec<Range<usize>>,
}

/// New text for a range of a file's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: Vec<u8>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Tokens<'a> {
        Tokens { text, spans: spans(text) }
    }

    pub fn indices(&self) -> Range<usize> {
        0..self.spans.len()
    }

    pub fn span(&self, index: usize) -> Range<usize> {
        self.spans.get(index).cloned().unwrap_or(self.text.len()..self.text.len())
    }

    /// A token that is not UTF-8, which only a literal can be, reads as one quotation mark.
    pub fn word(&self, index: usize) -> &'a str {
        std::str::from_utf8(&self.text[self.span(index)]).unwrap_or("\"")
    }

    /// The token `count` places before `index`.
    pub fn before(&self, index: usize, count: usize) -> &'a str {
        self.word(index.wrapping_sub(count))
    }

    pub fn reads(&self, index: usize, words: &[&str]) -> bool {
        words.iter().enumerate().all(|(offset, word)| self.word(index + offset) == *word)
    }

    /// The token that starts at a place in one of clang's messages.
    pub fn at(&self, line: usize, column: usize) -> Option<usize> {
        let text = self.text;
        let ends_line =
            |&at: &usize| text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n');
        let mut line_starts = [0].into_iter().chain((0..text.len()).filter(ends_line).map(|at| at + 1));
        let offset = line_starts.nth(line.checked_sub(1)?)? + column.checked_sub(1)?;
        self.spans.binary_search_by_key(&offset, |span| span.start).ok()
    }

    /// Whether the token is on a line that starts with `#`.
    pub fn is_in_directive(&self, index: usize) -> bool {
        let line = self.text[..self.span(index).end].rsplit(|&byte| byte == b'\n').next();
        line.is_some_and(|line| line.trim_ascii_start().starts_with(b"#"))
    }

    /// The first of `words` from `start` on that is not inside brackets opened since then.
    pub fn next_outside_brackets(&self, start: usize, words: &[&str]) -> Option<usize> {
        let mut depth = 0usize;
        for index in start..self.spans.len() {
            match self.word(index) {
                word if depth == 0 && words.contains(&word) => return Some(index),
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth = depth.checked_sub(1)?,
                _ => {}
            }
        }
        None
    }

    /// The nearest `open` before `index` that no `close` has matched by then.
    pub fn enclosing(&self, index: usize, open: &str, close: &str) -> Option<usize> {
        let mut depth = 0;
        (0..index).rev().find(|&index| {
            depth += i32::from(self.word(index) == close) - i32::from(self.word(index) == open);
            depth < 0
        })
    }

    /// The first token of the statement or declaration that `index` is in.
    pub fn statement_start(&self, index: usize) -> usize {
        let is_boundary = |&at: &usize| matches!(self.word(at), ";" | "{" | "}") || self.is_in_directive(at);
        (0..index).rev().find(is_boundary).map_or(0, |boundary| boundary + 1)
    }

    pub fn replace(&self, index: usize, text: &str) -> Edit {
        Edit { range: self.span(index), text: text.into() }
    }

    pub fn prepend(&self, index: usize, text: &str) -> Edit {
        let start = self.span(index).start;
        Edit { range: start..start, text: text.into() }
    }

    pub fn append(&self, index: usize, text: &str) -> Edit {
        let end = self.span(index).end;
        Edit { range: end..end, text: text.into() }
    }
}

/// Makes each distinct edit once, but leaves out one that overlaps another.
pub fn apply(text: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by(|a, b| (a.range.start, a.range.end, &a.text).cmp(&(b.range.start, b.range.end, &b.text)));
    edits.dedup();
    let (mut result, mut copied) = (Vec::new(), 0);
    for edit in edits {
        if let Some(unchanged) = text.get(copied..edit.range.start) {
            result.extend(unchanged.iter().chain(&edit.text));
            copied = edit.range.end;
        }
    }
    [&result, &text[copied..]].concat()
}

/// The words, literals and single punctuation bytes of `text`, without comments and white space.
fn spans(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        let (length, is_token) = match rest {
            [b'/', b'/', ..] => (line_length(rest), false),
            [b'/', b'*', body @ ..] => (find(body, b"*/").map_or(rest.len(), |end| end + 4), false),
            [0xef, 0xbb, 0xbf, ..] => (3, false),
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
        let found: Vec<_> = spans(text.as_bytes()).into_iter().map(|token| &text[token]).collect();
        assert_eq!(found, ["a", "<", "1'000", "\"\\\"//\"", "'\"'", "R\"x()\")x\"", "don", "'t", "b"]);
    }
}
