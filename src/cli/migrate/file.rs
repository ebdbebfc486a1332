//! Reads a file for editing, and saves it again with the encoding and the line breaks that it had.

use std::fs;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::layout;
use crate::engine::text;
use crate::source::{Error, Result, describe_io};

pub struct EditedFile {
    path: PathBuf,
    /// The file's byte order mark, if it has one, names this encoding.
    marked: Option<&'static Encoding>,
    /// Holds the text with the line breaks as they were saved.
    saved: String,
    /// Holds the text with line feeds alone. The offsets of edits refer to this text.
    pub text: String,
}

impl EditedFile {
    /// The path `-` means standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = match path.to_str() {
            Some("-") => io::stdin().read_to_end(&mut bytes),
            _ => fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map_err(|error| Error::new(describe_io(&error)))?;
        let saved = text::decode(&bytes).map_err(Error::new)?.into_owned();
        let text = text::with_line_feeds(&saved).into_owned();
        let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        Ok(Self { path: path.to_owned(), marked, saved, text })
    }

    /// Returns the saved text with these edits. New lines end as the file's first line does.
    pub fn edited(&self, edits: Vec<(Range<usize>, String)>) -> String {
        let line_break = match self.saved.find(['\r', '\n']).map(|offset| &self.saved[offset..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        };
        let as_saved = |(range, lines): (Range<usize>, String)| {
            (self.saved_offset(range.start)..self.saved_offset(range.end), lines.replace('\n', line_break))
        };
        layout::splice(&self.saved, edits.into_iter().map(as_saved))
    }

    /// Replaces the file in one step, so that a full disk does not leave half of it.
    pub fn save(&self, text: &str) -> Result<()> {
        let text = if self.marked.is_some() { format!("\u{feff}{text}") } else { text.to_owned() };
        let bytes = match self.marked {
            Some(encoding) if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        };
        let replace = || {
            let path = self.path.canonicalize()?;
            let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            new.write_all(&bytes)?;
            new.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
            new.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        replace().map_err(|error| Error::new(format_args!("cannot write it: {}", describe_io(&error))))
    }

    /// Maps an offset in `text` to `saved`. They differ only in line breaks, and in byte order marks that start a line.
    fn saved_offset(&self, offset: usize) -> usize {
        if self.saved.len() == self.text.len() {
            return offset;
        }
        let mut rest = self.saved.as_str();
        for line in self.text[..offset].split_inclusive('\n') {
            rest = &rest[line.trim_end_matches('\n').len()..];
            if line.ends_with('\n') {
                rest = rest.strip_prefix("\r\n").unwrap_or(&rest[1..]);
                rest = rest.strip_prefix('\u{feff}').unwrap_or(rest);
            }
        }
        self.saved.len() - rest.len()
    }
}
