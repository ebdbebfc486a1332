//! Defines tokens, and the stream in which the parser gets them.

use super::lexer::Lexer;
use super::scalar::{Scalar, ScalarStyle};
use crate::engine::yaml::error::{Error, YamlPhase};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Scalar,
    Alias,
    Anchor,
    Tag,
    /// Marks a `?`, or the start of what a `:` has shown to be a key.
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
    pub kind: TokenKind,
    /// The stream gives a `BlockStart` before this token.
    pub opens_block: bool,
    /// The stream gives a `Key` before this token.
    pub starts_key: bool,
    /// Locates a scalar in the text. Any other token has an empty span at its start.
    pub span: Scalar,
}

impl Token {
    #[inline]
    pub fn new(kind: TokenKind, offset: usize) -> Self {
        Self { kind, ..Self::scalar(Scalar::new(ScalarStyle::Plain, offset, offset)) }
    }

    #[inline]
    pub fn scalar(span: Scalar) -> Self {
        Self { kind: TokenKind::Scalar, opens_block: false, starts_key: false, span }
    }

    #[inline]
    fn first_kind(&self) -> TokenKind {
        match self {
            Self { opens_block: true, .. } => TokenKind::BlockStart,
            Self { starts_key: true, .. } => TokenKind::Key,
            _ => self.kind,
        }
    }
}

/// Hands out the lexer's tokens, which it makes in batches that stay in the processor's cache.
pub struct Tokens<'a> {
    lexer: Lexer<'a>,
    kind: TokenKind,
    /// `kind` belongs to the token at this index.
    current: usize,
    available: usize,
    failure: Option<Error>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut tokens =
            Self { lexer: Lexer::new(text), kind: TokenKind::BlockEnd, current: 0, available: 0, failure: None };
        tokens.refill();
        tokens.kind = tokens.lexer.tokens[0].first_kind();
        tokens
    }

    #[inline]
    pub fn kind(&self) -> TokenKind {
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
    pub fn eat(&mut self, kind: TokenKind) -> bool {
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
            self.kind =
                if self.kind == TokenKind::BlockStart && token.starts_key { TokenKind::Key } else { token.kind };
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
        if matches!(self.kind, TokenKind::End | TokenKind::Failure) {
            self.current -= 1;
            return;
        }
        let (available, outcome) = self.lexer.refill(self.current);
        self.current = 0;
        self.available = available;
        if let Err(error) = outcome {
            self.lexer.tokens.truncate(available);
            self.lexer.tokens.push(Token::new(TokenKind::Failure, error.offset()));
            self.available += 1;
            self.failure = Some(error);
        }
    }

    /// Fails if the lexer has failed at the current token.
    pub fn check(&self) -> Result<(), Error> {
        match &self.failure {
            Some(error) if self.kind == TokenKind::Failure => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Makes the error for a current token that the grammar has no place for.
    #[cold]
    pub fn unexpected(&self, problem: &'static str, advice: &'static str) -> Error {
        self.check().err().unwrap_or_else(|| Error::new(YamlPhase::Grammar, problem).at(self.offset()).advise(advice))
    }
}
