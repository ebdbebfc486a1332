//! Finds where a scalar ends and checks its form. Its text is put together later, and only if someone asks.

use super::cursor::{Cursor, END, is_blank, is_gap};
use crate::engine::yaml::error::Error;

/// Locates a scalar in the text, with its quotes or its header.
#[derive(Debug, Clone, Copy)]
pub struct Scalar {
    pub style: ScalarStyle,
    pub start: u32,
    pub end: u32,
    /// A block scalar's lines are indented by this much.
    pub indent: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScalarStyle {
    /// The scalar is unquoted and on one line, so its text is its source.
    Plain,
    /// The scalar is unquoted, and spans several lines.
    PlainFolded,
    /// The scalar is quoted, on one line and without escapes, so its text is what stands between the quotes.
    Quoted,
    QuotedEscaped,
    Block,
}

impl Scalar {
    pub fn new(style: ScalarStyle, start: usize, end: usize) -> Self {
        Self { style, start: start as u32, end: end as u32, indent: 0 }
    }
}

/// Reads the rest of an unquoted scalar, whose lines start at `margin` or beyond, and the blank lines after it.
#[inline]
pub fn further_plain_lines(
    cursor: &mut Cursor<'_>,
    mut scalar: Scalar,
    margin: usize,
    in_flow: bool,
) -> Result<Scalar, Error> {
    while cursor.byte() == b'\n' {
        while cursor.eat_break() {
            cursor.skip_spaces();
            if cursor.byte() == b'\t' {
                if cursor.column() < margin {
                    return Err(tab_error(cursor, "found a tab character that violates indentation"));
                }
                cursor.skip_blanks();
            }
        }
        if (!in_flow && cursor.column() < margin) || cursor.at_document_marker() {
            break;
        }
        let line = cursor.position;
        let end = plain_line(cursor, in_flow);
        if end > line {
            scalar = Scalar::new(ScalarStyle::PlainFolded, scalar.start as usize, end);
        }
    }
    Ok(scalar)
}

/// Moves to what ends an unquoted scalar on this line, and returns where its last word ends.
#[inline(always)]
pub fn plain_line(cursor: &mut Cursor<'_>, in_flow: bool) -> usize {
    let start = cursor.position;
    loop {
        if in_flow {
            cursor.take_while(|byte| !matches!(byte, b':' | b'#' | b'\n' | b',' | b'?' | b'[' | b']' | b'{' | b'}'));
        } else {
            cursor.skip_to([b':', b'#', b'\n']);
        }
        match cursor.byte() {
            b':' if !is_gap(cursor.ahead(1)) => {}
            b'#' if cursor.position > start && !is_blank(cursor.text[cursor.position - 1]) => {}
            _ => break,
        }
        cursor.position += 1;
    }
    let words = &cursor.text[start..cursor.position];
    start + words.iter().rposition(|&byte| !is_blank(byte)).map_or(0, |last| last + 1)
}

pub fn quoted(cursor: &mut Cursor<'_>) -> Result<Scalar, Error> {
    let start = cursor.position;
    let quote = cursor.byte();
    let escape_mark = if quote == b'"' { b'\\' } else { quote };
    let unclosed = |offset, problem| Error::token(offset, problem).shown_at(start).advise("close this quote");
    let mut style = ScalarStyle::Quoted;
    cursor.position += 1;
    loop {
        cursor.skip_to([quote, escape_mark, b'\n']);
        match cursor.byte() {
            END => return Err(unclosed(cursor.position, "found unexpected end of stream")),
            b'\n' => {
                cursor.eat_break();
                if cursor.at_document_marker() {
                    return Err(unclosed(cursor.position, "found unexpected document indicator"));
                }
            }
            b'\\' if cursor.ahead(1) == b'\n' => cursor.position += 1,
            b'\\' => drop(escape(cursor)?),
            b'\'' if cursor.ahead(1) == b'\'' => cursor.position += 2,
            _ => {
                cursor.position += 1;
                return Ok(Scalar::new(style, start, cursor.position));
            }
        }
        style = ScalarStyle::QuotedEscaped;
    }
}

/// Reads a backslash and what follows it.
pub fn escape(cursor: &mut Cursor<'_>) -> Result<char, Error> {
    let start = cursor.position;
    let invalid = |problem| Error::token(start, problem).advise("double the backslash, or use single quotes");
    let letter = cursor.ahead(1);
    cursor.position += 2;
    let digits = match letter {
        b'x' => 2,
        b'u' => 4,
        b'U' => 8,
        _ => return named_escape(letter).ok_or_else(|| invalid("found unknown escape character")),
    };
    let code = hexadecimal(cursor, digits).ok_or_else(|| invalid("did not find expected hexdecimal number"))?;
    char::from_u32(code).ok_or_else(|| invalid("found invalid Unicode character escape code"))
}

fn named_escape(letter: u8) -> Option<char> {
    match letter {
        b' ' | b'\t' | b'\'' => Some(letter.into()),
        _ => NAMED_ESCAPES.iter().find(|&&(name, _)| name == letter).map(|&(_, character)| character),
    }
}

/// Pairs each letter that may follow a backslash with the character that it stands for.
pub const NAMED_ESCAPES: [(u8, char); 15] = [
    (b'n', '\n'),
    (b'"', '"'),
    (b'\\', '\\'),
    (b't', '\t'),
    (b'r', '\r'),
    (b'0', '\0'),
    (b'a', '\x07'),
    (b'b', '\x08'),
    (b'v', '\x0b'),
    (b'f', '\x0c'),
    (b'e', '\x1b'),
    (b'N', '\u{85}'),
    (b'_', '\u{a0}'),
    (b'L', '\u{2028}'),
    (b'P', '\u{2029}'),
];

pub fn hexadecimal(cursor: &mut Cursor<'_>, digits: usize) -> Option<u32> {
    let mut digit_values = cursor.rest().get(..digits)?.iter().map(|&digit| char::from(digit).to_digit(16));
    let number = digit_values.try_fold(0, |number, digit| Some(number << 4 | digit?))?;
    cursor.position += digits;
    Some(number)
}

/// Describes the first line of a block scalar.
pub struct BlockHeader {
    pub folded: bool,
    /// A `-` drops the final line breaks and a `+` keeps them. With neither, they are cut to one.
    pub chomping: Option<u8>,
    indent: Option<usize>,
}

pub fn header(cursor: &mut Cursor<'_>) -> Result<BlockHeader, Error> {
    let mut header = BlockHeader { folded: cursor.byte() == b'>', chomping: None, indent: None };
    loop {
        cursor.position += 1;
        match cursor.byte() {
            sign @ (b'+' | b'-') if header.chomping.is_none() => header.chomping = Some(sign),
            digit @ b'1'..=b'9' if header.indent.is_none() => header.indent = Some(usize::from(digit - b'0')),
            b'0' if header.indent.is_none() => {
                return Err(Error::token(cursor.position, "found an indentation indicator equal to 0"));
            }
            _ => break,
        }
    }
    if !cursor.finish_line() {
        return Err(Error::token(cursor.position, "did not find expected comment or line break")
            .advise("quote a value that starts with '|' or '>', or begin its text on the next line"));
    }
    Ok(header)
}

/// Reads a `|` or `>` scalar, whose lines start at `margin` or beyond.
pub fn block(cursor: &mut Cursor<'_>, margin: usize) -> Result<Scalar, Error> {
    const TAB: &str = "found a tab character where an indentation space is expected";
    let start = cursor.position;
    let indent = match header(cursor)?.indent {
        Some(extra) => margin.saturating_sub(1) + extra,
        None => {
            let mut probe = *cursor;
            let mut widest = margin.max(1);
            loop {
                probe.skip_spaces();
                widest = widest.max(probe.column());
                if probe.byte() == b'\t' {
                    return Err(tab_error(&probe, TAB));
                } else if !probe.eat_break() {
                    break widest;
                }
            }
        }
    };
    let end = loop {
        cursor.skip_spaces();
        if cursor.column() >= indent {
            cursor.skip_to_break();
        } else if cursor.byte() == b'\t' {
            return Err(tab_error(cursor, TAB));
        } else if cursor.byte() != b'\n' {
            break cursor.position;
        }
        if !cursor.eat_break() {
            break cursor.position;
        }
    };
    Ok(Scalar { indent: indent as u32, ..Scalar::new(ScalarStyle::Block, start, end) })
}

pub fn tab_error(cursor: &Cursor<'_>, problem: &'static str) -> Error {
    Error::token(cursor.position, problem).advise("indent with spaces, not tabs")
}
