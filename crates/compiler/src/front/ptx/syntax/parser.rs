//! The token cursor that every part of the grammar shares.

use super::lexer::{Lexer, Token};
use super::{PTX_FILE, SourceLine};
use crate::front::ptx::limits::{MAX_NESTING, MAX_NODES};
use crate::{Error, ErrorKind, Result};

pub struct Parser<'s> {
    lexer: Lexer<'s>,
    /// The next token.
    pub token: Token<'s>,
    depth: usize,
    nodes: usize,
    /// What the latest `.loc` in this function says.
    pub source: Option<SourceLine>,
    pub initializer_bytes: u64,
}

impl<'s> Parser<'s> {
    pub fn new(text: &'s str) -> Self {
        let mut lexer = Lexer::new(text);
        let token = lexer.next_token();
        Parser { lexer, token, depth: 0, nodes: 0, source: None, initializer_bytes: 0 }
    }

    pub fn line(&self) -> u32 {
        self.lexer.line
    }

    pub fn advance(&mut self) -> Token<'s> {
        std::mem::replace(&mut self.token, self.lexer.next_token())
    }

    /// The token after the next.
    pub fn second(&self) -> Token<'s> {
        self.lexer.clone().next_token()
    }

    pub fn at(&self, symbol: &str) -> bool {
        self.token == Token::Symbol(symbol)
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        self.eat_token(Token::Symbol(symbol))
    }

    pub fn eat_token(&mut self, token: Token) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn eat_dotted(&mut self) -> Option<&'s str> {
        let Token::Dotted(text) = self.token else { return None };
        self.advance();
        Some(text)
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn word(&mut self) -> Result<&'s str> {
        let Token::Word(text) = self.token else { return Err(self.expected("a name")) };
        self.advance();
        Ok(text)
    }

    /// One or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items with commas between them, and then `close`.
    pub fn list<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.at(close) { Vec::new() } else { self.separated(item)? };
        self.expect(close)?;
        Ok(items)
    }

    /// Every recursion in the grammar passes through here, which bounds the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.too_large(format!("nesting is deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Counts a node of the tree, which can be a hundred times larger than its text.
    pub fn count_node(&mut self) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(self.too_large(format!("there are more than {MAX_NODES} statements and operands")));
        }
        Ok(())
    }

    /// Skips to just after the brace that closes the next one.
    pub fn skip_braces(&mut self) -> Result<()> {
        self.expect("{")?;
        let mut depth = 1usize;
        while depth > 0 {
            match self.advance() {
                Token::Symbol("{") => depth += 1,
                Token::Symbol("}") => depth -= 1,
                Token::End => return Err(self.expected("`}`")),
                _ => {}
            }
        }
        Ok(())
    }

    /// The strings of a `.pragma`, which are hints.
    pub fn skip_pragma(&mut self) -> Result<()> {
        self.list(";", Self::string).map(drop)
    }

    pub fn string(&mut self) -> Result<&'s str> {
        let Token::String(text) = self.token else { return Err(self.expected("a string")) };
        self.advance();
        Ok(text)
    }

    pub fn expected(&self, what: &str) -> Error {
        self.malformed(format!("expected {what}, found {}", self.token))
    }

    pub fn malformed(&self, message: impl Into<String>) -> Error {
        self.error(ErrorKind::Malformed, message.into())
    }

    pub fn unsupported(&self, feature: impl std::fmt::Display) -> Error {
        self.error(ErrorKind::Unsupported, format!("{feature} is not supported"))
    }

    pub fn too_large(&self, message: String) -> Error {
        self.error(ErrorKind::TooLarge, message)
    }

    fn error(&self, kind: ErrorKind, message: String) -> Error {
        Error::new(kind, format!("{PTX_FILE}:{}", self.line()), message)
    }
}
