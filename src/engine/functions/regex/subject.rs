//! Converts the bytes that a pattern is matched against into the text that the `regex` crate needs.

use std::borrow::Cow;
use std::ops::Range;

/// Go reads each byte that is not UTF-8 as one U+FFFD, so `text` has that character in its place.
pub struct Subject<'a> {
    text: Cow<'a, str>,
    /// Lists the offsets in `text` at which an invalid byte was replaced, in order.
    stand_ins: Vec<usize>,
}

impl<'a> Subject<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        if let Ok(text) = str::from_utf8(bytes) {
            return Self { text: text.into(), stand_ins: Vec::new() };
        }
        let mut text = String::new();
        let mut stand_ins = Vec::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            for _ in chunk.invalid() {
                stand_ins.push(text.len());
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Self { text: text.into(), stand_ins }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Maps a range of the text back to the original bytes.
    pub fn locate(&self, part: Range<usize>) -> Range<usize> {
        let growth = char::REPLACEMENT_CHARACTER.len_utf8() - 1;
        let original = |offset| offset - growth * self.stand_ins.partition_point(|&stand_in| stand_in < offset);
        original(part.start)..original(part.end)
    }
}
