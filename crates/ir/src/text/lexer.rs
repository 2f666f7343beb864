//! Splits the text form into tokens.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, name or number, or a string without its quotes.
    Word(Cow<'a, str>),
    Mark(char),
    /// A new line or a semicolon.
    Separator,
    End,
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-+".contains(c)
}

/// Writes any text so that it reads back as one word.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Quotes a name only where it must.
pub(super) fn word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_word_char) { text.to_owned() } else { quoted(text) }
}

/// Reads up to the closing quote, and gives the string and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut string = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((string, chars.as_str())),
            '\\' => string.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
            c => string.push(c),
        }
    }
}

pub(super) struct Tokens<'a> {
    /// Each with its line. The last is [`Token::End`].
    tokens: Vec<(Token<'a>, usize)>,
    pub position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        let mut tokens = Vec::new();
        for (line, mut rest) in (1..).zip(text.split('\n')) {
            rest = rest.trim_start();
            while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
                let (token, after) = match first {
                    ';' => (Token::Separator, &rest[1..]),
                    '-' if rest.starts_with("->") => (Token::Mark('>'), &rest[2..]),
                    '"' => match unquote(&rest[1..]) {
                        Some((string, after)) => (Token::Word(string.into()), after),
                        None => return Err(ParseError { line, message: "the string does not end".into() }),
                    },
                    _ if is_word_char(first) => {
                        let (word, after) =
                            rest.split_at(rest.find(|c| !is_word_char(c)).unwrap_or(rest.len()));
                        (Token::Word(word.into()), after)
                    }
                    _ => (Token::Mark(first), &rest[first.len_utf8()..]),
                };
                tokens.push((token, line));
                rest = after.trim_start();
            }
            tokens.push((Token::Separator, line));
        }
        tokens.push((Token::End, tokens.last().map_or(1, |last| last.1)));
        Ok(Tokens { tokens, position: 0 })
    }

    pub fn peek(&self) -> &Token<'a> {
        &self.tokens[self.position].0
    }

    pub fn advance(&mut self) {
        self.position = (self.position + 1).min(self.tokens.len() - 1);
    }

    pub fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(ParseError { line: self.tokens[self.position].1, message: message.into() })
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        self.error(match self.peek() {
            Token::Word(word) => format!("expected {what}, found `{word}`"),
            Token::Mark(mark) => format!("expected {what}, found `{mark}`"),
            Token::Separator | Token::End => format!("expected {what}"),
        })
    }

    fn eat_token(&mut self, token: &Token) -> bool {
        let found = self.peek() == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn skip_separators(&mut self) {
        while self.eat_token(&Token::Separator) {}
    }

    pub fn at(&self, mark: char) -> bool {
        *self.peek() == Token::Mark(mark)
    }

    pub fn eat(&mut self, mark: char) -> bool {
        self.eat_token(&Token::Mark(mark))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.eat_token(&Token::Word(word.into()))
    }

    pub fn expect(&mut self, mark: char) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { self.expected(&format!("`{mark}`")) }
    }

    /// Takes a word that `read` understands.
    pub fn word_as<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Parsed<T> {
        let Token::Word(word) = self.peek() else { return self.expected(what) };
        let Some(item) = read(word) else { return self.expected(what) };
        self.advance();
        Ok(item)
    }

    pub fn name(&mut self) -> Parsed<String> {
        self.word_as("a name", |word| Some(word.to_owned()))
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        self.word_as("a number", |word| word.parse().ok())
    }

    /// The number after `keyword`, if that comes next.
    pub fn setting<T: std::str::FromStr>(&mut self, keyword: &str) -> Parsed<Option<T>> {
        self.eat_word(keyword).then(|| self.number()).transpose()
    }
}
