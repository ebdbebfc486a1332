//! Splits a template into text and the tokens of its actions.

use std::ops::Range;

use memchr::{memchr, memchr3};
use unicode_general_category::{GeneralCategory, get_general_category};

use super::{ParseError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A word is a keyword or the name of a function.
    Word,
    /// A field is written `.name`.
    Field,
    Dot,
    Variable,
    Number,
    Character,
    String,
    /// The string has no escape, so its value is what stands between its quotes.
    PlainString,
    Declare,
    Assign,
    Comma,
    Pipe,
    Open,
    Close,
    /// A `}}` ends the action.
    End,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    pub after_space: bool,
    pub start: u32,
    pub end: u32,
}

pub struct Lexer<'a> {
    source: &'a [u8],
    position: usize,
}

/// Holds the text before an action, a comment or the end, without the white space that `{{-` trims.
pub struct LiteralText {
    pub range: Range<usize>,
    pub until: Until,
}

pub enum Until {
    /// An action's `{{` follows, at this offset.
    Action(u32),
    Comment,
    End,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a [u8], position: usize) -> Self {
        Self { source, position }
    }

    /// Reads text, and then the `{{` or the whole comment that ends it.
    pub fn text(&mut self) -> Result<LiteralText> {
        let start = self.position;
        let Some(open) = self.find(*b"{{") else {
            self.position = self.source.len();
            return Ok(LiteralText { range: start..self.position, until: Until::End });
        };
        let mut end = open;
        self.position = open + 2;
        if let [b'-', space, ..] = self.rest()
            && is_space(*space)
        {
            self.position += 2;
            end -= self.source[start..open].iter().rev().take_while(|byte| is_space(**byte)).count();
        }
        if self.rest().starts_with(b"/*") {
            self.comment(open)?;
            return Ok(LiteralText { range: start..end, until: Until::Comment });
        }
        Ok(LiteralText { range: start..end, until: Until::Action(open as u32) })
    }

    fn comment(&mut self, open: usize) -> Result<()> {
        self.position += 2;
        self.position = self.find(*b"*/").ok_or_else(|| ParseError::at(open, "unclosed comment"))? + 2;
        match self.rest() {
            [b'}', b'}', ..] => self.position += 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {
                self.position += 4;
                self.skip_spaces();
            }
            _ => return Err(ParseError::at(self.position, "comment ends before closing delimiter")),
        }
        Ok(())
    }

    /// Reads the next token of an action. After `-}}` it also skips the white space that is trimmed.
    #[inline]
    pub fn token(&mut self) -> Result<Token> {
        let after_space = self.skip_spaces();
        let start = self.position;
        let token = |kind, end: usize| Token { kind, after_space, start: start as u32, end: end as u32 };
        let kind = match self.rest() {
            [b'}', b'}', ..] => self.symbol(2, TokenKind::End),
            [b'-', b'}', b'}', ..] if after_space => {
                self.position += 3;
                self.skip_spaces();
                return Ok(token(TokenKind::End, start + 3));
            }
            [b'.', b'0'..=b'9', ..] | [b'+' | b'-' | b'0'..=b'9', ..] => self.number()?,
            [b'.', ..] => {
                self.name(1)?;
                if self.position == start + 1 { TokenKind::Dot } else { TokenKind::Field }
            }
            [b'$', ..] => self.name(1).map(|()| TokenKind::Variable)?,
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.name(0).map(|()| TokenKind::Word)?,
            [b'"', ..] => self.quoted(b'"', "unterminated quoted string")?,
            [b'\'', ..] => self.quoted(b'\'', "unterminated character constant").map(|_| TokenKind::Character)?,
            [b'`', ..] => self.raw_string()?,
            [b':', b'=', ..] => self.symbol(2, TokenKind::Declare),
            [b'=', ..] => self.symbol(1, TokenKind::Assign),
            [b',', ..] => self.symbol(1, TokenKind::Comma),
            [b'|', ..] => self.symbol(1, TokenKind::Pipe),
            [b'(', ..] => self.symbol(1, TokenKind::Open),
            [b')', ..] => self.symbol(1, TokenKind::Close),
            [] => return Err(ParseError::at(start, ParseError::UNCLOSED_ACTION)),
            _ if self.non_ascii_letter().is_some() => self.name(0).map(|()| TokenKind::Word)?,
            _ => return Err(self.bad_character()),
        };
        Ok(token(kind, self.position))
    }

    /// Reads a `:=`, a `=` or a `,` if one comes next.
    pub fn binding_operator(&mut self) -> Option<TokenKind> {
        let spaces = self.rest().iter().take_while(|byte| is_space(**byte)).count();
        match self.rest()[spaces..] {
            [b':', b'=', ..] => Some(self.symbol(spaces + 2, TokenKind::Declare)),
            [b'=', ..] => Some(self.symbol(spaces + 1, TokenKind::Assign)),
            [b',', ..] => Some(self.symbol(spaces + 1, TokenKind::Comma)),
            _ => None,
        }
    }

    fn symbol(&mut self, length: usize, kind: TokenKind) -> TokenKind {
        self.position += length;
        kind
    }

    /// Reads letters and digits after a prefix. What follows them must be able to end a word.
    #[inline(always)]
    fn name(&mut self, prefix: usize) -> Result<()> {
        self.position += prefix;
        if self.skip_ascii_name() { Ok(()) } else { self.non_ascii_name() }
    }

    /// Skips ASCII letters, digits and underscores, and returns whether the name ends there.
    #[inline(always)]
    fn skip_ascii_name(&mut self) -> bool {
        let rest = self.rest();
        let length = rest.iter().position(|byte| !IS_WORD_BYTE[usize::from(*byte)]).unwrap_or(rest.len());
        self.position += length;
        matches!(
            rest[length..],
            [] | [b' ' | b'\t' | b'\r' | b'\n' | b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..]
        )
    }

    #[cold]
    fn non_ascii_name(&mut self) -> Result<()> {
        loop {
            self.position += self.non_ascii_letter().ok_or_else(|| self.bad_character())?;
            if self.skip_ascii_name() {
                return Ok(());
            }
        }
    }

    /// Returns the length of the next character, if it is a letter or a digit outside ASCII.
    #[cold]
    fn non_ascii_letter(&self) -> Option<usize> {
        use GeneralCategory::*;
        let (character, length) = bstr::decode_utf8(self.rest());
        let category = get_general_category(character.filter(|character| !character.is_ascii())?);
        matches!(
            category,
            UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter | DecimalNumber
        )
        .then_some(length)
    }

    #[cold]
    fn bad_character(&self) -> Box<ParseError> {
        let character = bstr::decode_utf8(self.rest()).0.unwrap_or(char::REPLACEMENT_CHARACTER);
        let error = ParseError::at(self.position, format!("bad character U+{:04X} {character:?}", character as u32));
        match character {
            '-' | '/' => error.with_help("a key with such a character needs index, as in: index .Values \"my-key\""),
            _ => error,
        }
    }

    /// Reads a number, or the two parts of a complex one.
    #[inline(never)]
    fn number(&mut self) -> Result<TokenKind> {
        let start = self.position;
        let mut well_formed = self.number_part();
        if well_formed && matches!(self.rest(), [b'+' | b'-', ..]) {
            well_formed = self.number_part() && self.source[..self.position].ends_with(b"i");
        }
        if well_formed { Ok(TokenKind::Number) } else { Err(ParseError::at(start, "bad number syntax")) }
    }

    fn number_part(&mut self) -> bool {
        self.skip_one_of(b"+-");
        let (base, exponent_marks): (u32, &[u8]) = match self.rest() {
            [b'0', b'x' | b'X', ..] => (16, b"pP"),
            [b'0', b'o' | b'O', ..] => (8, b""),
            [b'0', b'b' | b'B', ..] => (2, b""),
            _ => (10, b"eE"),
        };
        self.position += if base == 10 { 0 } else { 2 };
        self.skip_digits(base);
        if self.skip_one_of(b".") {
            self.skip_digits(base);
        }
        if self.skip_one_of(exponent_marks) {
            self.skip_one_of(b"+-");
            self.skip_digits(10);
        }
        self.skip_one_of(b"i");
        match self.rest() {
            [byte @ ..0x80, ..] => !IS_WORD_BYTE[usize::from(*byte)],
            _ => self.non_ascii_letter().is_none(),
        }
    }

    #[inline(never)]
    fn quoted(&mut self, quote: u8, unterminated: &str) -> Result<TokenKind> {
        let start = self.position;
        let mut kind = TokenKind::PlainString;
        self.position += 1;
        loop {
            self.position += memchr3(quote, b'\\', b'\n', self.rest()).unwrap_or(self.rest().len());
            match self.rest() {
                [b'\\', escaped, ..] if *escaped != b'\n' => kind = self.symbol(2, TokenKind::String),
                [closing, ..] if *closing == quote => break self.position += 1,
                _ => return Err(ParseError::at(start, unterminated)),
            }
        }
        Ok(if self.source[start..self.position].is_ascii() { kind } else { TokenKind::String })
    }

    #[inline(never)]
    fn raw_string(&mut self) -> Result<TokenKind> {
        let length = memchr(b'`', &self.rest()[1..]);
        let length = length.ok_or_else(|| ParseError::at(self.position, "unterminated raw quoted string"))?;
        Ok(self.symbol(length + 2, TokenKind::String))
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.source.get(self.position..).unwrap_or_default()
    }

    /// Returns the offset of the next `pair` of bytes.
    #[inline]
    fn find(&self, pair: [u8; 2]) -> Option<usize> {
        let rest = self.rest();
        let found = memchr::memchr_iter(pair[0], rest).find(|first| rest.get(first + 1) == Some(&pair[1]))?;
        Some(self.position + found)
    }

    #[inline]
    fn skip_spaces(&mut self) -> bool {
        let count = self.rest().iter().take_while(|byte| is_space(**byte)).count();
        self.position += count;
        count > 0
    }

    fn skip_digits(&mut self, base: u32) {
        self.position +=
            self.rest().iter().take_while(|byte| **byte == b'_' || char::from(**byte).is_digit(base)).count();
    }

    fn skip_one_of(&mut self, choices: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| choices.contains(byte));
        self.position += usize::from(found);
        found
    }
}

#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

static IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || byte as u8 == b'_';
        byte += 1;
    }
    table
};
