//! Chooses how a string is written: bare, in single or double quotes, or as a block.

use std::borrow::Cow;

use bstr::ByteSlice;
use data_encoding::BASE64;

use super::{Dialect, WriteError, through_json};
use crate::engine::yaml::resolve;

pub const BINARY_TAG: &str = "!!binary";

/// Pairs a string with the style in which it will be written.
pub struct Styled<'a> {
    /// This text is always valid UTF-8.
    pub text: Cow<'a, [u8]>,
    pub style: StringStyle,
    /// The text is the base64 of bytes that are not UTF-8.
    pub is_binary: bool,
    has_breaks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StringStyle {
    Plain,
    Single,
    Double,
    Literal,
}

impl Styled<'_> {
    /// Tells whether the string can be a key without a `?`.
    pub fn fits_before_colon(&self) -> bool {
        let tag_length = if self.is_binary { BINARY_TAG.len() } else { 0 };
        !self.has_breaks && self.text.len() + tag_length <= 128
    }
}

#[inline]
pub fn prepare(bytes: &[u8], dialect: Dialect) -> Result<Styled<'_>, WriteError> {
    if bytes.iter().fold(true, |printable, byte| printable & matches!(byte, b' '..=b'~')) {
        return Ok(Styled { text: bytes.into(), style: one_line(bytes, dialect), is_binary: false, has_breaks: false });
    }
    let (text, is_binary) = match (dialect, str::from_utf8(bytes)) {
        (Dialect::Standard, _) => (through_json::text(bytes)?, false),
        (Dialect::Pretty, Ok(text)) => (text.into(), false),
        (Dialect::Pretty, Err(_)) => (wrapped_base64(bytes).into(), true),
    };
    let analysis = TextAnalysis::of(&text);
    let style = if analysis.needs_escapes {
        StringStyle::Double
    } else if text.contains('\n') {
        let keeps_tabs = dialect == Dialect::Pretty || !analysis.has_tabs;
        if keeps_tabs && !text.ends_with(' ') { StringStyle::Literal } else { StringStyle::Double }
    } else if analysis.has_tabs || analysis.has_indented_line {
        StringStyle::Double
    } else if analysis.has_breaks {
        StringStyle::Single
    } else if is_binary {
        StringStyle::Plain
    } else {
        one_line(text.as_bytes(), dialect)
    };
    let text = match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    };
    Ok(Styled { text, style, is_binary, has_breaks: analysis.has_breaks })
}

/// Chooses the style of a string that has only printable characters and no line break.
#[inline]
fn one_line(text: &[u8], dialect: Dialect) -> StringStyle {
    if resolve::plain(text).is_some() || resembles_number(text, dialect) {
        StringStyle::Double
    } else if resembles_syntax(text) {
        StringStyle::Single
    } else {
        StringStyle::Plain
    }
}

fn resembles_number(text: &[u8], dialect: Dialect) -> bool {
    let is_signed_octal = || {
        let digits = text.replace("_", "");
        digits.strip_prefix(b"0o").is_some_and(|digits| i64::from_str_radix(&digits.to_str_lossy(), 8).is_ok())
    };
    matches!(text, [b'0'..=b'9' | b'+' | b'-', ..])
        && (resolve::is_timestamp(text)
            || resolve::is_sexagesimal(text)
            || dialect == Dialect::Pretty && is_signed_octal())
}

fn resembles_syntax(text: &[u8]) -> bool {
    match text {
        [b' ' | b'!'..=b'#' | b'%'..=b'\'' | b'*' | b',' | b'>' | b'@' | b'[' | b']' | b'`' | b'{'..=b'}', ..] => true,
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [.., b' ' | b':'] => true,
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        _ => text.iter().zip(text.iter().skip(1)).fold(false, |found, (&left, &right)| {
            found | (left == b':') & (right == b' ') | (left == b' ') & (right == b'#')
        }),
    }
}

#[derive(Default)]
struct TextAnalysis {
    /// The string has a character that cannot be printed, or a space at the end of a line.
    needs_escapes: bool,
    has_breaks: bool,
    has_tabs: bool,
    has_indented_line: bool,
}

impl TextAnalysis {
    fn of(text: &str) -> Self {
        let mut analysis = Self::default();
        let mut position = 0;
        while let Some(distance) = text.as_bytes()[position..].iter().position(|byte| !matches!(byte, b' '..=b'~')) {
            let (before, rest) = text.split_at(position + distance);
            let character = rest.chars().next().unwrap_or_default();
            position += distance + character.len_utf8();
            if is_break(character) {
                analysis.has_breaks = true;
                analysis.needs_escapes |= before.ends_with(' ');
                analysis.has_indented_line |= text[position..].starts_with(' ');
            }
            analysis.has_tabs |= character == '\t';
            analysis.needs_escapes |= character != '\t' && !is_printable(character);
        }
        analysis
    }
}

pub fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Tells whether Helm writes the character unescaped. It escapes all that are past U+FFFF, emoji among them.
pub fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && character != '\u{feff}'
}

fn wrapped_base64(bytes: &[u8]) -> String {
    const WIDTH: usize = 70;
    let digits = BASE64.encode(bytes);
    if digits.len() < WIDTH {
        return digits;
    }
    digits.as_bytes().chunks(WIDTH).flat_map(|line| line.iter().chain(b"\n")).copied().map(char::from).collect()
}
