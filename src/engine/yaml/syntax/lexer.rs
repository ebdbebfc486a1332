//! Cuts the text into tokens, and follows its indentation.
//!
//! A key is recognised only at the `:` behind it. So a token that may start a key is kept as a candidate, and is marked
//! when the colon comes. The parser gets no token from the first open candidate on.

use bstr::ByteSlice;

use super::cursor::{Cursor, END, is_gap, is_name};
use super::scalar::{self, Scalar, ScalarStyle};
use super::tag;
use super::tokens::{Token, TokenKind};
use crate::engine::yaml::error::Error;

/// A key without a `?` before it is at most this many characters long.
const LONGEST_KEY: usize = 1024;

pub struct Lexer<'a> {
    cursor: Cursor<'a>,
    pub tokens: Vec<Token>,
    /// The margin is one more than the column of the innermost block collection, and zero outside of any.
    margin: usize,
    outer_margins: Vec<usize>,
    /// Counts the brackets and braces that are open.
    flow_depth: usize,
    /// This is true where a key, or a list's dash, may start.
    at_entry: bool,
    /// These tokens may yet turn out to start a key. They are in order, with at most one for each flow depth.
    candidates: Vec<Candidate>,
    /// The most recent candidate started at this offset.
    latest_candidate: usize,
    /// Counts the tokens that have been dropped from the front of `tokens`.
    dropped: usize,
}

#[derive(Clone, Copy)]
struct Candidate {
    /// The token's index is counted from the first token of the text.
    token: usize,
    offset: usize,
    line_start: usize,
    flow_depth: usize,
    /// The candidate must be a key, because it lines up with the entries of the enclosing block.
    required: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            cursor: Cursor::at(text, 0),
            tokens: Vec::new(),
            margin: 0,
            outer_margins: Vec::new(),
            flow_depth: 0,
            at_entry: true,
            candidates: Vec::new(),
            latest_candidate: 0,
            dropped: 0,
        }
    }

    /// Replaces the first `consumed` tokens with new ones, and returns how many tokens are final now.
    /// After a failure, those are the tokens that Helm's parser would have seen before it.
    pub fn refill(&mut self, consumed: usize) -> (usize, Result<(), Error>) {
        const BATCH: usize = 96;
        self.tokens.drain(..consumed);
        self.dropped += consumed;
        self.tokens.reserve(2 * BATCH);
        loop {
            for _ in 0..BATCH {
                let settled = self.settled();
                match self.step() {
                    Ok(false) => return (self.tokens.len(), Ok(())),
                    Ok(true) => {}
                    Err(error) => return (settled, Err(error)),
                }
            }
            match self.settled() {
                0 => {}
                settled => return (settled, Ok(())),
            }
        }
    }

    /// Counts the tokens before the first that a colon could still make a key.
    #[inline]
    fn settled(&self) -> usize {
        let reach = self.cursor.line_start.max(self.cursor.position.saturating_sub(LONGEST_KEY * char::MAX_LEN_UTF8));
        let first_open = self.candidates.partition_point(|candidate| candidate.offset < reach);
        let held_from = self.candidates.get(first_open).map_or(usize::MAX, |open| open.token);
        held_from.saturating_sub(self.dropped).min(self.tokens.len())
    }

    /// Reads a token, after those for the blocks that end before it. Returns false at the end of the text.
    #[inline]
    fn step(&mut self) -> Result<bool, Error> {
        self.skip_to_token();
        let start = self.cursor.position;
        let byte = self.cursor.byte();
        let in_flow = self.flow_depth > 0;
        let stands_alone = is_gap(self.cursor.ahead(1));
        self.close_blocks(self.cursor.column() + 1, start);
        match byte {
            END => return self.end().map(|()| false),
            b'%' if self.cursor.column() == 0 => self.document_boundary(TokenKind::Directive)?,
            b'-' if self.cursor.at_document_marker() => self.document_boundary(TokenKind::DocumentStart)?,
            b'.' if self.cursor.at_document_marker() => self.document_boundary(TokenKind::DocumentEnd)?,
            b'-' if stands_alone => self.entry_mark(TokenKind::Dash)?,
            b'?' if stands_alone || in_flow => self.entry_mark(TokenKind::Key)?,
            b':' if stands_alone || in_flow => self.colon()?,
            b'[' => self.open_flow(TokenKind::OpenBracket)?,
            b'{' => self.open_flow(TokenKind::OpenBrace)?,
            b']' => self.end_flow_entry(TokenKind::CloseBracket)?,
            b'}' => self.end_flow_entry(TokenKind::CloseBrace)?,
            b',' => self.end_flow_entry(TokenKind::Comma)?,
            b'&' => self.named(TokenKind::Anchor)?,
            b'*' => self.named(TokenKind::Alias)?,
            b'!' => {
                self.start_node()?;
                tag::shorthand(&mut self.cursor)?;
                self.tokens.push(Token::new(TokenKind::Tag, start));
            }
            b'|' | b'>' if !in_flow => {
                self.drop_candidate()?;
                self.at_entry = true;
                self.tokens.push(Token::scalar(scalar::block(&mut self.cursor, self.margin)?));
            }
            b'\'' | b'"' => {
                self.start_node()?;
                self.tokens.push(Token::scalar(scalar::quoted(&mut self.cursor)?));
            }
            b'\t' | b'|' | b'>' | b'%' | b'@' | b'`' => return Err(self.stray_character()),
            _ => self.plain()?,
        }
        match self.candidates.first() {
            Some(key) if key.required && key.line_start != self.cursor.line_start => Err(self.missing_colon(key)),
            _ => Ok(true),
        }
    }

    #[inline]
    fn skip_to_token(&mut self) {
        loop {
            self.cursor.skip_spaces();
            match self.cursor.byte() {
                b'\t' if self.flow_depth > 0 || !self.at_entry => self.cursor.position += 1,
                b'#' => self.cursor.skip_to_break(),
                b'\n' => {}
                _ => return,
            }
            self.at_entry |= self.cursor.eat_break() && self.flow_depth == 0;
        }
    }

    #[inline]
    fn plain(&mut self) -> Result<(), Error> {
        let start = self.cursor.position;
        let in_flow = self.flow_depth > 0;
        let mut probe = self.cursor;
        let first_line = Scalar::new(ScalarStyle::Plain, start, scalar::plain_line(&mut probe, in_flow));
        // Most keys have their colon right behind them, and can be marked at once without becoming candidates.
        if probe.byte() == b':' && self.at_entry && self.candidates.is_empty() && probe.position - start <= LONGEST_KEY
        {
            let opens_block = self.open_block(self.cursor.column());
            self.tokens.push(Token { opens_block, starts_key: true, ..Token::scalar(first_line) });
            self.cursor.position = probe.position;
            self.at_entry = false;
            self.punctuation(TokenKind::Colon, false);
            return Ok(());
        }
        self.start_node()?;
        self.cursor.position = probe.position;
        let scalar = scalar::further_plain_lines(&mut self.cursor, first_line, self.margin, in_flow)?;
        self.at_entry = self.cursor.line_start > scalar.end as usize;
        self.tokens.push(Token::scalar(scalar));
        Ok(())
    }

    #[inline]
    fn colon(&mut self) -> Result<(), Error> {
        let Some(key) = self.candidates.last().copied().filter(|key| self.ends_here(key)) else {
            return self.entry_mark(TokenKind::Colon);
        };
        self.candidates.pop();
        let opens_block = self.open_block(key.offset - key.line_start);
        if let Some(token) = key.token.checked_sub(self.dropped).and_then(|index| self.tokens.get_mut(index)) {
            token.starts_key = true;
            token.opens_block = opens_block;
        }
        self.at_entry = false;
        self.punctuation(TokenKind::Colon, false);
        Ok(())
    }

    #[inline]
    fn ends_here(&self, key: &Candidate) -> bool {
        let is_short = || {
            let source = &self.cursor.text[key.offset..self.cursor.position];
            source.len() <= LONGEST_KEY || source.chars().nth(LONGEST_KEY).is_none()
        };
        key.flow_depth == self.flow_depth && key.line_start == self.cursor.line_start && is_short()
    }

    /// Reads a `-`, a `?`, or a `:` that has no key before it on its line.
    fn entry_mark(&mut self, kind: TokenKind) -> Result<(), Error> {
        if self.flow_depth == 0 && !self.at_entry {
            return Err(self.misplaced(kind));
        }
        self.drop_candidate()?;
        self.at_entry = self.flow_depth == 0 || kind == TokenKind::Dash;
        let opens_block = self.open_block(self.cursor.column());
        self.punctuation(kind, opens_block);
        Ok(())
    }

    fn open_flow(&mut self, kind: TokenKind) -> Result<(), Error> {
        self.start_node()?;
        self.flow_depth += 1;
        self.at_entry = true;
        self.punctuation(kind, false);
        Ok(())
    }

    fn end_flow_entry(&mut self, kind: TokenKind) -> Result<(), Error> {
        self.drop_candidate()?;
        self.at_entry = kind == TokenKind::Comma;
        if kind != TokenKind::Comma {
            self.flow_depth = self.flow_depth.saturating_sub(1);
            self.release_empty_collection();
        }
        self.punctuation(kind, false);
        Ok(())
    }

    /// Helm's lexer passes an empty `{}` or `[]` to the parser at once, so a later colon cannot make it a key.
    fn release_empty_collection(&mut self) {
        if let [key] = &mut self.candidates[..]
            && (key.flow_depth, key.offset) == (self.flow_depth, self.latest_candidate)
            && matches!(self.cursor.text[key.offset], b'[' | b'{')
        {
            key.token = usize::MAX;
        }
    }

    fn named(&mut self, kind: TokenKind) -> Result<(), Error> {
        self.start_node()?;
        self.punctuation(kind, false);
        let name = self.cursor.take_while(is_name);
        if name.is_empty() || !(is_gap(self.cursor.byte()) || b"%,:?@]`}".contains(&self.cursor.byte())) {
            return Err(Error::token(self.cursor.position, "did not find expected alphabetic or numeric character")
                .advise("quote a value that starts with '*' or '&'"));
        }
        Ok(())
    }

    fn document_boundary(&mut self, kind: TokenKind) -> Result<(), Error> {
        let start = self.cursor.position;
        self.close_blocks(0, start);
        self.drop_candidate()?;
        self.at_entry = false;
        match kind {
            TokenKind::Directive => drop(tag::directive(&mut self.cursor)?),
            _ => self.cursor.position += "---".len(),
        }
        self.tokens.push(Token::new(kind, start));
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        self.cursor.position += 1;
        self.close_blocks(0, self.cursor.position);
        self.tokens.push(Token::new(TokenKind::End, self.cursor.position));
        match self.candidates.first() {
            Some(key) if key.required => Err(self.missing_colon(key)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn punctuation(&mut self, kind: TokenKind, opens_block: bool) {
        self.tokens.push(Token { opens_block, ..Token::new(kind, self.cursor.position) });
        self.cursor.position += 1;
    }

    /// Notes that the next token may turn out to start a key.
    #[inline]
    fn start_node(&mut self) -> Result<(), Error> {
        if self.at_entry {
            self.drop_candidate()?;
            self.latest_candidate = self.cursor.position;
            self.candidates.push(Candidate {
                token: self.dropped + self.tokens.len(),
                offset: self.cursor.position,
                line_start: self.cursor.line_start,
                flow_depth: self.flow_depth,
                required: self.flow_depth == 0 && self.margin == self.cursor.column() + 1,
            });
            self.at_entry = false;
        }
        Ok(())
    }

    #[inline]
    fn drop_candidate(&mut self) -> Result<(), Error> {
        match self.candidates.last() {
            Some(key) if key.flow_depth != self.flow_depth => {}
            Some(key) if key.required => return Err(self.missing_colon(key)),
            _ => drop(self.candidates.pop()),
        }
        Ok(())
    }

    #[inline]
    fn open_block(&mut self, column: usize) -> bool {
        let opens = self.flow_depth == 0 && column >= self.margin;
        if opens {
            self.outer_margins.push(std::mem::replace(&mut self.margin, column + 1));
        }
        opens
    }

    #[inline]
    fn close_blocks(&mut self, margin: usize, offset: usize) {
        while self.margin > margin && self.flow_depth == 0 {
            self.margin = self.outer_margins.pop().unwrap_or_default();
            self.tokens.push(Token::new(TokenKind::BlockEnd, offset));
        }
    }

    #[cold]
    fn missing_colon(&self, key: &Candidate) -> Error {
        let line = self.cursor.text[key.offset..].lines().next().unwrap_or_default();
        let advice = if line.contains_str("\u{a0}") {
            "this line has a no-break space (U+00A0), which looks like a space and is none"
        } else {
            "write 'key: value', or indent this line if it belongs to the one above"
        };
        Error::token(self.cursor.position, "could not find expected ':'").shown_at(key.offset).advise(advice)
    }

    #[cold]
    fn misplaced(&self, kind: TokenKind) -> Error {
        if let Some(key) = self.candidates.first().filter(|key| key.required && kind == TokenKind::Colon) {
            return self.missing_colon(key);
        }
        let (problem, advice) = match kind {
            TokenKind::Dash => {
                ("block sequence entries are not allowed in this context", "start the list on a new line")
            }
            TokenKind::Key => ("mapping keys are not allowed in this context", "quote a value that starts with '?'"),
            _ => (
                "mapping values are not allowed in this context",
                "check this line's indentation, and quote a value that contains ': '",
            ),
        };
        Error::token(self.cursor.position, problem).advise(advice)
    }

    #[cold]
    fn stray_character(&self) -> Error {
        const PROBLEM: &str = "found character that cannot start any token";
        match self.cursor.byte() {
            b'\t' => scalar::tab_error(&self.cursor, PROBLEM),
            _ if self.cursor.rest().starts_with(b"```") => {
                Error::token(self.cursor.position, PROBLEM).advise("remove this fence, which belongs to Markdown")
            }
            _ => Error::token(self.cursor.position, PROBLEM).advise("quote the value"),
        }
    }
}
