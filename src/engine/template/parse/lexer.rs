//! Splits a template into text and the tokens of its actions.

use std::ops::Range;

use memchr::{memchr, memchr3};
use unicode_general_category::{GeneralCategory, get_general_category};

use super::{Mistake, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or the name of a function.
    Word,
    /// `.name`
    Field,
    Dot,
    Variable,
    Number,
    Character,
    String,
    /// A string with no escape in it: what stands between its quotes is its value.
    PlainString,
    Declare,
    Assign,
    Comma,
    Pipe,
    Open,
    Close,
    /// `}}`
    End,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub after_space: bool,
    pub start: u32,
    pub end: u32,
}

pub struct Lexer<'a> {
    source: &'a [u8],
    position: usize,
}

/// The text before an action, a comment or the end, without the white space that `{{-` trims.
pub struct Text {
    pub range: Range<usize>,
    pub until: Until,
}

pub enum Until {
    /// The `{{` at this offset.
    Action(u32),
    Comment,
    End,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a [u8], position: usize) -> Self {
        Self { source, position }
    }

    /// Reads text, and then the `{{` or the whole comment that ends it.
    pub fn text(&mut self) -> Result<Text> {
        let start = self.position;
        let Some(open) = self.find(*b"{{") else {
            self.position = self.source.len();
            return Ok(Text { range: start..self.position, until: Until::End });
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
            return Ok(Text { range: start..end, until: Until::Comment });
        }
        Ok(Text { range: start..end, until: Until::Action(open as u32) })
    }

    fn comment(&mut self, open: usize) -> Result<()> {
        self.position += 2;
        self.position = self.find(*b"*/").ok_or_else(|| Mistake::at(open, "unclosed comment"))? + 2;
        match self.rest() {
            [b'}', b'}', ..] => self.position += 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {
                self.position += 4;
                self.skip_spaces();
            }
            _ => return Err(Mistake::at(self.position, "comment ends before closing delimiter")),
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
            [b'}', b'}', ..] => self.symbol(2, Kind::End),
            [b'-', b'}', b'}', ..] if after_space => {
                self.position += 3;
                self.skip_spaces();
                return Ok(token(Kind::End, start + 3));
            }
            [b'.', b'0'..=b'9', ..] | [b'+' | b'-' | b'0'..=b'9', ..] => self.number()?,
            [b'.', ..] => {
                self.name(1)?;
                if self.position == start + 1 { Kind::Dot } else { Kind::Field }
            }
            [b'$', ..] => self.name(1).map(|()| Kind::Variable)?,
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.name(0).map(|()| Kind::Word)?,
            [b'"', ..] => self.quoted(b'"', "unterminated quoted string")?,
            [b'\'', ..] => self.quoted(b'\'', "unterminated character constant").map(|_| Kind::Character)?,
            [b'`', ..] => self.raw_string()?,
            [b':', b'=', ..] => self.symbol(2, Kind::Declare),
            [b'=', ..] => self.symbol(1, Kind::Assign),
            [b',', ..] => self.symbol(1, Kind::Comma),
            [b'|', ..] => self.symbol(1, Kind::Pipe),
            [b'(', ..] => self.symbol(1, Kind::Open),
            [b')', ..] => self.symbol(1, Kind::Close),
            [] => return Err(Mistake::at(start, Mistake::UNCLOSED_ACTION)),
            _ if self.foreign_letter().is_some() => self.name(0).map(|()| Kind::Word)?,
            _ => return Err(self.bad_character()),
        };
        Ok(token(kind, self.position))
    }

    /// Reads a `:=`, a `=` or a `,` if one comes next.
    pub fn binding_operator(&mut self) -> Option<Kind> {
        let spaces = self.rest().iter().take_while(|byte| is_space(**byte)).count();
        match self.rest()[spaces..] {
            [b':', b'=', ..] => Some(self.symbol(spaces + 2, Kind::Declare)),
            [b'=', ..] => Some(self.symbol(spaces + 1, Kind::Assign)),
            [b',', ..] => Some(self.symbol(spaces + 1, Kind::Comma)),
            _ => None,
        }
    }

    fn symbol(&mut self, length: usize, kind: Kind) -> Kind {
        self.position += length;
        kind
    }

    /// Reads letters and digits after a prefix. What follows them must be able to end a word.
    #[inline(always)]
    fn name(&mut self, prefix: usize) -> Result<()> {
        self.position += prefix;
        if self.skip_ascii_name() { Ok(()) } else { self.foreign_name() }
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
    fn foreign_name(&mut self) -> Result<()> {
        loop {
            self.position += self.foreign_letter().ok_or_else(|| self.bad_character())?;
            if self.skip_ascii_name() {
                return Ok(());
            }
        }
    }

    /// The length of the next character, if it is a letter or a digit outside ASCII.
    #[cold]
    fn foreign_letter(&self) -> Option<usize> {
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
    fn bad_character(&self) -> Box<Mistake> {
        let character = bstr::decode_utf8(self.rest()).0.unwrap_or(char::REPLACEMENT_CHARACTER);
        let mistake = Mistake::at(self.position, format!("bad character U+{:04X} {character:?}", character as u32));
        match character {
            '-' | '/' => mistake.with_help("a key with such a character needs index, as in: index .Values \"my-key\""),
            _ => mistake,
        }
    }

    /// Reads a number, or the two parts of a complex one.
    #[inline(never)]
    fn number(&mut self) -> Result<Kind> {
        let start = self.position;
        let mut well_formed = self.number_part();
        if well_formed && matches!(self.rest(), [b'+' | b'-', ..]) {
            well_formed = self.number_part() && self.source[..self.position].ends_with(b"i");
        }
        if well_formed { Ok(Kind::Number) } else { Err(Mistake::at(start, "bad number syntax")) }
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
            _ => self.foreign_letter().is_none(),
        }
    }

    #[inline(never)]
    fn quoted(&mut self, quote: u8, unterminated: &str) -> Result<Kind> {
        let start = self.position;
        let mut kind = Kind::PlainString;
        self.position += 1;
        loop {
            self.position += memchr3(quote, b'\\', b'\n', self.rest()).unwrap_or(self.rest().len());
            match self.rest() {
                [b'\\', escaped, ..] if *escaped != b'\n' => kind = self.symbol(2, Kind::String),
                [closing, ..] if *closing == quote => break self.position += 1,
                _ => return Err(Mistake::at(start, unterminated)),
            }
        }
        Ok(if self.source[start..self.position].is_ascii() { kind } else { Kind::String })
    }

    #[inline(never)]
    fn raw_string(&mut self) -> Result<Kind> {
        let length = memchr(b'`', &self.rest()[1..]);
        let length = length.ok_or_else(|| Mistake::at(self.position, "unterminated raw quoted string"))?;
        Ok(self.symbol(length + 2, Kind::String))
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.source.get(self.position..).unwrap_or_default()
    }

    /// The offset of the next `pair` of bytes.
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
