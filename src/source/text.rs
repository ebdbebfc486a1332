//! Files as people save them, and errors that point into them.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use bstr::ByteSlice;

use super::error::{Error, Result};
use crate::engine::yaml;

/// A file's text in UTF-8, with no byte order mark, and with line feeds alone.
pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut text = match yaml::decode(&bytes).map_err(|error| Error::at(name, error))? {
        Cow::Borrowed(text) if text.len() == bytes.len() => bytes,
        text => text.into_owned(),
    };
    if !text.contains(&b'\n') {
        text = text.replace("\r", "\n");
    }
    // Files that were joined with `cat` each bring their mark along.
    Ok(if text.contains_str("\n\u{FEFF}") { text.replace("\n\u{FEFF}", "\n") } else { text })
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..])
}

pub fn utf16_error(place: impl Display) -> Error {
    Error::at(place, "this file is in UTF-16, which Helm cannot read").help("save it as UTF-8")
}

/// Whether a name ends in a dot and `extension`, in either case.
pub fn has_extension(name: &str, extension: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, found)| found.eq_ignore_ascii_case(extension))
}

/// What follows the last `/`.
pub fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// A YAML error with the lines that lead up to it.
pub fn yaml_error(place: impl Display, text: &[u8], error: &yaml::Error) -> Error {
    match error.position() {
        _ if is_utf16(text) => utf16_error(place),
        Some(position) => Error::at(place, format_args!("{error}{}", excerpt(text, position.line))),
        None => Error::at(place, error),
    }
}

/// The line with this number and the two before it, each on a new line. A long line is left out, not cut: half of a
/// Secret's value would slip past the mask.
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
