//! This module decodes text files, and builds errors that point into them.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use bstr::ByteSlice;

use super::error::{Error, Result};
pub use crate::engine::text::is_utf16;
use crate::engine::text::{self, with_line_feeds};
use crate::engine::{template, yaml};

/// Returns a file's text in UTF-8, with no byte order mark, and with line feeds alone.
pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let text = text::decode(&bytes).map_err(|error| Error::in_file(name, error))?;
    Ok(with_line_feeds(&text).into_owned().into())
}

/// Works like [`decode`], but leaves the text between `{{` and `}}` alone, so that string literals keep their bytes.
pub fn decode_template(name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let text = text::decode(bytes).map_err(|error| Error::in_file(name, error))?;
    if let Cow::Borrowed(unchanged) = with_line_feeds(&text) {
        return Ok(unchanged.into());
    }
    let mut decoded = String::with_capacity(text.len());
    let mut copied = 0;
    for action in template::actions(text.as_bytes()) {
        decoded.push_str(&with_line_feeds(&text[copied..action.span.start]));
        copied = action.span.end;
        decoded.push_str(&text[action.span]);
    }
    decoded.push_str(&with_line_feeds(&text[copied..]));
    Ok(decoded.into())
}

pub fn utf16_error(place: impl Display) -> Error {
    Error::in_file(place, "this file is in UTF-16, which Helm cannot read").help("save it as UTF-8")
}

/// Returns whether a name ends in a dot and `extension`, ignoring case.
pub fn has_extension(name: &str, extension: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, found)| found.eq_ignore_ascii_case(extension))
}

/// Returns what follows the last `/`.
pub fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Reports a YAML error with the lines that lead up to it.
pub fn yaml_error(place: impl Display, text: &[u8], error: &yaml::Error) -> Error {
    match error.position() {
        _ if is_utf16(text) => utf16_error(place),
        Some(position) => Error::in_file(place, format_args!("{error}{}", excerpt(text, position.line))),
        None => Error::in_file(place, error),
    }
}

/// Returns the line with this number and the two before it, each on a new line. A long line is left out, not cut,
/// because the mask would not recognise half of a Secret's value.
pub fn excerpt(text: &[u8], number: usize) -> String {
    const MAX_WIDTH: usize = 240;
    let mut excerpt = String::new();
    for (line, current) in text.lines().zip(1..=number).skip(number.saturating_sub(3)) {
        let line = if line.len() > MAX_WIDTH { "(a long line)".into() } else { line.to_str_lossy() };
        let line = line.replace(|character: char| character.is_control() && character != '\t', "\u{FFFD}");
        let _ = write!(excerpt, "\n{} {current:>4} | {line}", if current == number { '>' } else { ' ' });
    }
    excerpt
}
