//! Holds the output text, and writes each style of string to it.

use std::io::Write;

use bstr::ByteSlice;

use super::style::{BINARY_TAG, StringStyle, Styled, is_break, is_printable};
use crate::engine::yaml::syntax::NAMED_ESCAPES;

/// A line is folded at the first space past this column.
const WIDTH: usize = 80;

pub struct Emitter {
    pub bytes: Vec<u8>,
    line_start: usize,
}

impl Emitter {
    pub fn new() -> Self {
        Self { bytes: Vec::with_capacity(256), line_start: 0 }
    }

    /// Ends the current line, unless it is empty, and indents.
    #[inline]
    pub fn start_line(&mut self, indent: usize) {
        if self.bytes.len() > self.line_start {
            self.end_line(b"\n");
        }
        self.bytes.resize(self.bytes.len() + indent, b' ');
    }

    #[inline]
    fn end_line(&mut self, line_break: &[u8]) {
        self.bytes.extend_from_slice(line_break);
        self.line_start = self.bytes.len();
    }

    /// Writes a string whose further lines are indented by `indent`.
    #[inline]
    pub fn value(&mut self, string: &Styled<'_>, indent: usize, folds: bool) {
        let text = &*string.text;
        if string.is_binary {
            drop(write!(self.bytes, "{BINARY_TAG} "));
        }
        let fold_to = folds.then_some(indent);
        match string.style {
            StringStyle::Plain => self.words(text, fold_to),
            StringStyle::Single => self.single_quoted(text, indent, fold_to),
            StringStyle::Double => self.double_quoted(text, fold_to),
            StringStyle::Literal => self.literal(text, indent),
        }
    }

    fn is_past_width(&self) -> bool {
        let line = &self.bytes[self.line_start..];
        line.len() > WIDTH && (line.len() > WIDTH * char::MAX_LEN_UTF8 || line.chars().nth(WIDTH).is_some())
    }

    /// Writes text without line breaks, and folds it at single spaces.
    #[inline]
    fn words(&mut self, text: &[u8], fold_to: Option<usize>) {
        let mut written = 0;
        if let Some(indent) = fold_to
            && self.bytes.len() - self.line_start + text.len() > WIDTH
        {
            for space in memchr::memchr_iter(b' ', text) {
                let is_word =
                    |index: Option<usize>| index.and_then(|index| text.get(index)).is_some_and(|&byte| byte != b' ');
                let is_far = self.bytes.len() - self.line_start + (space - written) > WIDTH;
                if is_far && is_word(space.checked_sub(1)) && is_word(Some(space + 1)) {
                    self.bytes.extend_from_slice(&text[written..space]);
                    written = space;
                    if self.is_past_width() {
                        self.start_line(indent);
                        written += 1;
                    }
                }
            }
        }
        self.bytes.extend_from_slice(&text[written..]);
    }

    fn single_quoted(&mut self, text: &[u8], indent: usize, fold_to: Option<usize>) {
        self.bytes.push(b'\'');
        self.lines(&text.replace("'", "''"), indent, fold_to);
        self.bytes.push(b'\'');
    }

    fn literal(&mut self, text: &[u8], indent: usize) {
        self.bytes.push(b'|');
        if text.chars().next().is_some_and(|first| first == ' ' || is_break(first)) {
            self.bytes.push(b'2');
        }
        let mut last_are_breaks = text.chars().rev().map(is_break);
        match (last_are_breaks.next(), last_are_breaks.next()) {
            (Some(true), Some(false)) => {}
            (Some(true), _) => self.bytes.push(b'+'),
            _ => self.bytes.push(b'-'),
        }
        self.end_line(b"\n");
        self.lines(text, indent, None);
    }

    /// Writes text with its line breaks, and indents the lines that are not empty.
    fn lines(&mut self, text: &[u8], indent: usize, fold_to: Option<usize>) {
        // Unicode's line and paragraph separators start with the byte 0xE2.
        let breaks = memchr::memchr2_iter(b'\n', 0xe2, text).filter_map(|offset| {
            let (character, width) = bstr::decode_utf8(&text[offset..]);
            character.is_some_and(is_break).then_some(offset..offset + width)
        });
        let mut start = 0;
        for line_break in breaks.chain(std::iter::once(text.len()..text.len())) {
            let line = &text[start..line_break.start];
            if !line.is_empty() && self.bytes.len() == self.line_start {
                self.start_line(indent);
            }
            self.words(line, fold_to);
            start = line_break.end;
            if !line_break.is_empty() {
                self.end_line(&text[line_break]);
            }
        }
    }

    fn double_quoted(&mut self, text: &[u8], fold_to: Option<usize>) {
        // If the text starts with a byte order mark, a bug in Helm's writer makes it escape every character.
        let escapes_all = text.starts_with("\u{feff}".as_bytes());
        self.bytes.push(b'"');
        for (start, end, character) in text.char_indices() {
            if escapes_all || matches!(character, '"' | '\\') || is_break(character) || !is_printable(character) {
                self.escape(character);
            } else if let (' ', Some(indent)) = (character, fold_to)
                && start > 0
                && end < text.len()
                && text[start - 1] != b' '
                && self.is_past_width()
            {
                self.start_line(indent);
                if text[end] == b' ' {
                    self.bytes.push(b'\\');
                }
            } else {
                self.bytes.extend_from_slice(&text[start..end]);
            }
        }
        self.bytes.push(b'"');
    }

    fn escape(&mut self, character: char) {
        if let Some(&(letter, _)) = NAMED_ESCAPES.iter().find(|&&(_, named)| named == character) {
            return self.bytes.extend_from_slice(&[b'\\', letter]);
        }
        drop(match u32::from(character) {
            code @ ..=0xff => write!(self.bytes, "\\x{code:02X}"),
            code @ ..=0xffff => write!(self.bytes, "\\u{code:04X}"),
            code => write!(self.bytes, "\\U{code:08X}"),
        });
    }
}
