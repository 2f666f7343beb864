//! Splits PTX text into tokens.

use std::fmt;

use super::Literal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'s> {
    Word(&'s str),
    /// A directive, modifier or suffix, without its dot.
    Dotted(&'s str),
    Literal(Literal),
    /// Without its quotes, and with its escapes as written.
    String(&'s str),
    Symbol(&'s str),
    /// Text that is no token, described.
    Invalid(&'static str),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Word(text) | Token::Symbol(text) => write!(f, "`{text:.80}`"),
            Token::Dotted(text) => write!(f, "`.{text:.80}`"),
            Token::Literal(_) => f.write_str("a number"),
            Token::String(_) => f.write_str("a string"),
            Token::Invalid(what) => f.write_str(what),
            Token::End => f.write_str("the end of the text"),
        }
    }
}

#[derive(Clone)]
pub struct Lexer<'s> {
    text: &'s str,
    at: usize,
    /// The line of the latest token.
    pub line: u32,
}

fn continues_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'s> Lexer<'s> {
    pub fn new(text: &'s str) -> Self {
        // PTX that comes from C ends at its NUL.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
        Lexer { text, at: 0, line: 1 }
    }

    pub fn next_token(&mut self) -> Token<'s> {
        let previous_end = self.at;
        if !self.skip_blanks() {
            return Token::Invalid("a comment that does not end");
        }
        let start = self.at;
        if start >= self.text.len() {
            return Token::End;
        }
        // The dot in `tex.2d` starts a modifier, but the one in `, .5` starts a number.
        let follows_word = start == previous_end && start > 0 && continues_word(self.byte(start - 1));
        self.at += 1;
        match self.byte(start) {
            b'0'..=b'9' => self.number(start),
            b'.' if self.byte(self.at).is_ascii_digit() && !follows_word => self.number(start),
            b'.' if continues_word(self.byte(self.at)) => self.dotted(),
            b'%' if !continues_word(self.byte(self.at)) => Token::Symbol("%"),
            byte if byte == b'%' || continues_word(byte) => {
                self.skip_while(continues_word);
                Token::Word(&self.text[start..self.at])
            }
            b'"' => self.string(),
            byte if byte.is_ascii_punctuation() => {
                let pair = [byte, self.byte(self.at)];
                if matches!(&pair, b"<<" | b">>" | b"<=" | b">=" | b"==" | b"!=" | b"&&" | b"||") {
                    self.at += 1;
                }
                Token::Symbol(&self.text[start..self.at])
            }
            _ => Token::Invalid("a character that PTX does not allow"),
        }
    }

    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    fn skip_while(&mut self, keep: impl Fn(u8) -> bool) {
        while self.at < self.text.len() && keep(self.byte(self.at)) {
            self.at += 1;
        }
    }

    /// Returns false if the text ends inside a comment.
    fn skip_blanks(&mut self) -> bool {
        loop {
            match (self.byte(self.at), self.byte(self.at + 1)) {
                (b'\n', _) => (self.at, self.line) = (self.at + 1, self.line + 1),
                (b' ' | b'\t' | b'\r' | 0x0b | 0x0c, _) => self.at += 1,
                (b'/', b'/') => self.skip_while(|byte| byte != b'\n'),
                (b'/', b'*') => {
                    let rest = &self.text[self.at + 2..];
                    let Some(length) = rest.find("*/") else {
                        self.at = self.text.len();
                        return false;
                    };
                    self.line += rest[..length].matches('\n').count() as u32;
                    self.at += length + 4;
                }
                _ => return true,
            }
        }
    }

    fn dotted(&mut self) -> Token<'s> {
        let start = self.at;
        self.skip_while(continues_word);
        while self.text.as_bytes()[self.at..].starts_with(b"::") {
            self.at += 2;
            self.skip_while(continues_word);
        }
        Token::Dotted(&self.text[start..self.at])
    }

    fn string(&mut self) -> Token<'s> {
        let start = self.at;
        loop {
            self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
            match (self.byte(self.at), self.byte(self.at + 1)) {
                (b'"', _) => break,
                (b'\\', b'"' | b'\\') => self.at += 2,
                (b'\\', _) => self.at += 1,
                _ => return Token::Invalid("a string that does not end"),
            }
        }
        self.at += 1;
        Token::String(&self.text[start..self.at - 1])
    }

    fn number(&mut self, start: usize) -> Token<'s> {
        let continues = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'.';
        self.skip_while(continues);
        let mantissa = self.text[start..self.at].strip_suffix(['e', 'E']);
        let is_decimal = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if mantissa.is_some_and(is_decimal) && matches!(self.byte(self.at), b'+' | b'-') {
            self.at += 1;
            self.skip_while(continues);
        }
        literal(&self.text[start..self.at]).map_or(Token::Invalid("a malformed number"), Token::Literal)
    }
}

fn literal(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        let unsuffixed = digits.strip_suffix('U');
        let value = u64::from_str_radix(unsuffixed.unwrap_or(digits), radix).ok()?;
        Some(match i64::try_from(value) {
            Ok(value) if unsuffixed.is_none() => Literal::Signed(value),
            _ => Literal::Unsigned(value),
        })
    };
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        [b'0', b'f' | b'F', ..] if text.len() == 10 => {
            u32::from_str_radix(&text[2..], 16).ok().map(Literal::Single)
        }
        [b'0', b'd' | b'D', ..] if text.len() == 18 => {
            u64::from_str_radix(&text[2..], 16).ok().map(|bits| Literal::Double(f64::from_bits(bits)))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Literal::Double),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}

/// Resolves a string's escapes. Compilers write the bytes of non-ASCII paths in octal.
pub fn unescape(mut text: &str) -> String {
    let mut bytes = Vec::new();
    while let Some((before, after)) = text.split_once('\\') {
        bytes.extend(before.bytes());
        let octal = after.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (byte, length) = match (octal, after.bytes().next()) {
            (Some(byte), _) => (byte, 3),
            (None, Some(byte @ (b'\\' | b'"'))) => (byte, 1),
            _ => (b'\\', 0),
        };
        bytes.push(byte);
        text = &after[length..];
    }
    bytes.extend(text.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}
