//! Tokens, and the stream in which the parser gets them.

use super::lexer::Lexer;
use super::scalar::{Scalar, Style};
use crate::engine::yaml::error::{Error, Stage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Alias,
    Anchor,
    Tag,
    /// A `?`, or the start of what a `:` has shown to be a key.
    Key,
    Colon,
    Dash,
    Comma,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    BlockStart,
    BlockEnd,
    Directive,
    DocumentStart,
    DocumentEnd,
    End,
    /// The lexer failed here. No rule of the grammar accepts this, so it needs no check of its own.
    Failure,
}

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    /// The stream gives a `BlockStart` before this token.
    pub opens_block: bool,
    /// The stream gives a `Key` before this token.
    pub starts_key: bool,
    /// A scalar's place in the text. For any other token, an empty span at its start.
    pub span: Scalar,
}

impl Token {
    #[inline]
    pub fn new(kind: Kind, offset: usize) -> Self {
        Self { kind, ..Self::scalar(Scalar::new(Style::Plain, offset, offset)) }
    }

    #[inline]
    pub fn scalar(span: Scalar) -> Self {
        Self { kind: Kind::Scalar, opens_block: false, starts_key: false, span }
    }

    #[inline]
    fn first_kind(&self) -> Kind {
        match self {
            Self { opens_block: true, .. } => Kind::BlockStart,
            Self { starts_key: true, .. } => Kind::Key,
            _ => self.kind,
        }
    }
}

/// Hands out the lexer's tokens, which it makes in batches that stay in the processor's cache.
pub struct Tokens<'a> {
    lexer: Lexer<'a>,
    kind: Kind,
    /// The index of the token that `kind` belongs to.
    current: usize,
    available: usize,
    failure: Option<Error>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut tokens =
            Self { lexer: Lexer::new(text), kind: Kind::BlockEnd, current: 0, available: 0, failure: None };
        tokens.refill();
        tokens.kind = tokens.lexer.tokens[0].first_kind();
        tokens
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn span(&self) -> Scalar {
        self.lexer.tokens[self.current].span
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.span().start as usize
    }

    #[inline]
    pub fn eat(&mut self, kind: Kind) -> bool {
        let found = self.kind == kind;
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    pub fn advance(&mut self) {
        let token = &self.lexer.tokens[self.current];
        if self.kind != token.kind {
            self.kind = if self.kind == Kind::BlockStart && token.starts_key { Kind::Key } else { token.kind };
            return;
        }
        self.current += 1;
        if self.current == self.available {
            self.refill();
        }
        self.kind = self.lexer.tokens[self.current].first_kind();
    }

    #[inline(never)]
    fn refill(&mut self) {
        if matches!(self.kind, Kind::End | Kind::Failure) {
            self.current -= 1;
            return;
        }
        let (available, outcome) = self.lexer.refill(self.current);
        self.current = 0;
        self.available = available;
        if let Err(error) = outcome {
            self.lexer.tokens.truncate(available);
            self.lexer.tokens.push(Token::new(Kind::Failure, error.offset()));
            self.available += 1;
            self.failure = Some(error);
        }
    }

    /// Fails if the lexer has failed at the current token.
    pub fn check(&self) -> Result<(), Error> {
        match &self.failure {
            Some(error) if self.kind == Kind::Failure => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// The error for a current token that the grammar has no place for.
    #[cold]
    pub fn unexpected(&self, problem: &'static str, advice: &'static str) -> Error {
        self.check().err().unwrap_or_else(|| Error::new(Stage::Grammar, problem).at(self.offset()).advise(advice))
    }
}
