//! Implements Sprig's functions that indent, wrap and abbreviate text. Widths count bytes.

use bstr::ByteSlice;

use super::{Call, Function, Result, functions};
use crate::engine::value::Str;

pub static FUNCTIONS: &[Function] = functions! {
    "indent" => |call: &mut Call, width: i64, text: Str| indent(call, b"", width, &text),
    "nindent" => |call: &mut Call, width: i64, text: Str| indent(call, b"\n", width, &text),
    "wrap" => |width: i64, text: Str| lines(&text, width, LongWords::Keep).join(&b'\n'),
    "wrapWith" => wrap_with,
    "abbrev" => |width: i64, text: Str| abbreviate(0, width, text),
    "abbrevboth" => abbreviate,
};

const ELLIPSIS: &[u8] = b"...";

/// Indents every line, even an empty one.
fn indent(call: &Call, before: &[u8], width: i64, text: &[u8]) -> Result<Vec<u8>> {
    let width = usize::try_from(width).map_err(|_| format!("negative indentation {width}"))?;
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let size = width.saturating_mul(lines).saturating_add(before.len() + text.len());
    call.check_size(size)?;

    let mut indented = Vec::with_capacity(size);
    indented.extend_from_slice(before);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
        indented.resize(indented.len() + width, b' ');
        indented.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(indented)
}

fn wrap_with(call: &mut Call, width: i64, separator: Str, text: Str) -> Result<Vec<u8>> {
    let separator = if separator.is_empty() { b"\n" } else { separator.as_bytes() };
    let lines = lines(&text, width, LongWords::Break);
    call.check_size(separator.len().saturating_mul(lines.len()))?;
    Ok(lines.join(separator))
}

#[derive(Clone, Copy)]
enum LongWords {
    Keep,
    Break,
}

/// Breaks text at spaces. A line end that is already there counts as any other byte.
fn lines(mut text: &[u8], width: i64, long_words: LongWords) -> Vec<&[u8]> {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let mut lines = Vec::new();
    while let Some(window) = text.get(..=width) {
        if let Some(rest) = text.strip_prefix(b" ") {
            text = rest;
            continue;
        }
        let (length, gap) = match (window.rfind_byte(b' '), long_words) {
            (Some(space), _) => (space, 1),
            (None, LongWords::Break) => (width, 0),
            (None, LongWords::Keep) => match text.find_byte(b' ') {
                Some(space) => (space, 1),
                None => break,
            },
        };
        lines.push(&text[..length]);
        text = &text[length + gap..];
    }
    lines.push(text);
    lines
}

/// Shortens text to `width` bytes around the one at `offset`, with an ellipsis for each end that is cut.
fn abbreviate(offset: i64, width: i64, text: Str) -> Str {
    let offset = usize::try_from(offset).unwrap_or(0);
    let width = usize::try_from(width).unwrap_or(0);
    let ellipses = if offset > 0 { 2 } else { 1 };
    if width <= ellipses * ELLIPSIS.len() || text.len() <= width {
        return text;
    }
    let kept = width - ELLIPSIS.len();
    let tail = text.len() - kept;
    match offset.min(tail) {
        0..=4 => [&text[..kept], ELLIPSIS].concat(),
        start if start == tail => [ELLIPSIS, &text[tail..]].concat(),
        start => [ELLIPSIS, &text[start..][..kept - ELLIPSIS.len()], ELLIPSIS].concat(),
    }
    .into()
}
