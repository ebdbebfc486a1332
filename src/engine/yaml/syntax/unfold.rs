//! Puts a scalar's text together: escapes, folded lines and the indentation of blocks.

use std::borrow::Cow;

use super::cursor::{Cursor, END, is_blank};
use super::scalar::{self, Scalar, ScalarStyle};
use crate::engine::yaml::text::NormalizedText;

impl Scalar {
    #[inline]
    pub fn text<'a>(self, text: &'a NormalizedText<'_>) -> Cow<'a, [u8]> {
        let start = self.start as usize;
        let end = self.end as usize;
        match self.style {
            ScalarStyle::Plain => text.bytes[start..end].into(),
            ScalarStyle::Quoted => text.bytes[start + 1..end - 1].into(),
            ScalarStyle::PlainFolded => Unfolder::new(text, start, end).flow(b'\n').into(),
            ScalarStyle::QuotedEscaped => {
                let escape_mark = if text.bytes[start] == b'"' { b'\\' } else { b'\'' };
                Unfolder::new(text, start + 1, end - 1).flow(escape_mark).into()
            }
            ScalarStyle::Block => Unfolder::new(text, start, end).block(self.indent as usize).into(),
        }
    }
}

/// Walks over a scalar that the lexer has found to be well formed.
struct Unfolder<'a> {
    text: &'a NormalizedText<'a>,
    cursor: Cursor<'a>,
    output: Vec<u8>,
}

impl<'a> Unfolder<'a> {
    fn new(text: &'a NormalizedText<'a>, start: usize, end: usize) -> Self {
        Self { text, cursor: Cursor::at(&text.bytes[..end], start), output: Vec::with_capacity(end - start) }
    }

    fn flow(mut self, escape_mark: u8) -> Vec<u8> {
        loop {
            let start = self.cursor.position;
            self.cursor.skip_to([b'\n', escape_mark, escape_mark]);
            let mut words = &self.cursor.text[start..self.cursor.position];
            if self.cursor.byte() == b'\n' {
                words = words.trim_ascii_end();
            }
            self.output.extend_from_slice(words);
            match self.cursor.byte() {
                END => return self.output,
                b'\n' => {
                    let line_end = self.output.len();
                    self.copy_breaks();
                    self.fold(line_end);
                }
                b'\'' => {
                    self.output.push(b'\'');
                    self.cursor.position += 2;
                }
                _ if self.cursor.ahead(1) == b'\n' => {
                    self.cursor.position += 2;
                    self.copy_breaks();
                }
                _ => {
                    let character = scalar::escape(&mut self.cursor).unwrap_or_default();
                    self.output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
            }
        }
    }

    fn block(mut self, indent: usize) -> Vec<u8> {
        let Ok(header) = scalar::header(&mut self.cursor) else { return self.output };
        // These mark where the last line with text ends in the output, without and with its break.
        let mut line_end = 0;
        let mut break_end = 0;
        let mut last_line_folds = false;
        while self.cursor.byte() != END {
            self.cursor.skip_spaces();
            self.cursor.position = self.cursor.position.min(self.cursor.line_start + indent);
            let start = self.cursor.position;
            self.cursor.skip_to_break();
            let line = &self.cursor.text[start..self.cursor.position];
            let Some(&first) = line.first() else {
                self.copy_break();
                continue;
            };
            let folds = header.folded && !is_blank(first);
            if folds && last_line_folds {
                self.fold(line_end);
            }
            last_line_folds = folds;
            self.output.extend_from_slice(line);
            line_end = self.output.len();
            self.copy_break();
            break_end = self.output.len();
        }
        match header.chomping {
            Some(b'+') => {}
            Some(_) => self.output.truncate(line_end),
            None => self.output.truncate(break_end),
        }
        self.output
    }

    fn copy_break(&mut self) -> bool {
        let offset = self.cursor.position;
        let found = self.cursor.eat_break();
        if found {
            self.output.extend_from_slice(self.text.line_break(offset));
        }
        found
    }

    /// Copies the line breaks up to the next word, and drops the blanks among them.
    fn copy_breaks(&mut self) {
        loop {
            self.cursor.skip_spaces();
            self.cursor.skip_blanks();
            if !self.copy_break() {
                return;
            }
        }
    }

    /// Folds the line breaks from `line_end` on: a single one becomes a space, and of several the first is dropped.
    fn fold(&mut self, line_end: usize) {
        match &mut self.output[line_end..] {
            [only @ b'\n'] => *only = b' ',
            [b'\n', ..] => drop(self.output.remove(line_end)),
            _ => {}
        }
    }
}
