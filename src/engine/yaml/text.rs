//! Converts the bytes of a file to text with one encoding and one kind of line break.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::error::{Error, YamlPhase};

const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();
const CONTROL_CHARACTER: &str = "control characters are not allowed";
const CUT_OFF: &str = "incomplete UTF-8 octet sequence";

/// Decodes as Helm's reader does, since its messages reach templates through `fromYaml`. Invalid UTF-8 is reported
/// later, by [`NormalizedText::check_up_to`].
pub(super) fn to_utf8(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    match bytes {
        [0xff, 0xfe, units @ ..] => from_utf16(units, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, units @ ..] => from_utf16(units, u16::from_be_bytes).map(Cow::Owned),
        _ => Ok(bytes.strip_prefix(UTF8_MARK).unwrap_or(bytes).into()),
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Vec<u8>, Error> {
    let broken = |problem| Error::new(YamlPhase::Meaning, problem).advise("save the file as UTF-8");
    let (pairs, []) = bytes.as_chunks() else { return Err(broken("incomplete UTF-16 character")) };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .map(String::into_bytes)
        .map_err(|_| broken("incomplete UTF-16 surrogate pair"))
}

/// Replaces each byte that is not UTF-8 with U+FFFD, as Helm's conversion to JSON does.
pub(super) fn repair_utf8(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let repair =
            |chunk: std::str::Utf8Chunk<'_>| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len());
        <[u8]>::utf8_chunks(bytes).map(repair).collect()
    })
}

/// Holds a YAML stream in which every line ends in LF, so that the lexer needs to know no other break.
pub(super) struct NormalizedText<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Lists the line and paragraph separators that were replaced, by offset, because scalars keep them.
    separators: Vec<(usize, &'static str)>,
    /// Holds the offset of the first character that YAML forbids, and the message for it.
    flaw: Option<(usize, &'static str)>,
}

impl<'a> NormalizedText<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut text = Self { bytes: to_utf8(bytes)?, separators: Vec::new(), flaw: None };
        if text.bytes.len() >= u32::MAX as usize {
            return Err(Error::new(YamlPhase::Meaning, "the text is larger than 4 GiB"));
        }
        text.normalize();
        Ok(text)
    }

    fn normalize(&mut self) {
        let bytes = &*self.bytes;
        let mut rewritten = Vec::new();
        let mut copied = 0;
        let mut position = 0;
        while let Some(distance) = find_unusual(&bytes[position..]) {
            let start = position + distance;
            let offset = rewritten.len() + start - copied;
            let (character, width) = bstr::decode_utf8(&bytes[start..]);
            position = start + width;
            match character {
                Some('\r') => position += usize::from(bytes.get(position) == Some(&b'\n')),
                Some('\u{85}') => {}
                Some('\u{2028}') => self.separators.push((offset, "\u{2028}")),
                Some('\u{2029}') => self.separators.push((offset, "\u{2029}")),
                Some('\u{a0}'..='\u{fffd}' | '\u{10000}'..) => continue,
                _ => {
                    self.flaw.get_or_insert_with(|| (offset, describe_flaw(&bytes[start..])));
                    continue;
                }
            }
            rewritten.extend_from_slice(&bytes[copied..start]);
            rewritten.push(b'\n');
            copied = position;
        }
        if copied > 0 {
            rewritten.extend_from_slice(&bytes[copied..]);
            self.bytes = rewritten.into();
        }
    }

    /// Fails if Helm meets a forbidden character by the time it has read up to `offset`.
    pub fn check_up_to(&self, offset: usize) -> Result<(), Error> {
        // Helm decodes in blocks, a few characters ahead, and never looks at what lies far behind the first document.
        const BLOCK: usize = 512;
        let is_met = |flaw, problem| match problem {
            CUT_OFF => flaw <= offset + 3,
            _ => flaw / BLOCK <= (offset + 3) / BLOCK,
        };
        match self.flaw {
            Some((flaw, problem)) if is_met(flaw, problem) => {
                let advice = match problem {
                    CONTROL_CHARACTER => "YAML is printable text: save it as UTF-8, and write binary data in base64",
                    _ => "save it as UTF-8",
                };
                Err(Error::new(YamlPhase::Meaning, problem).at(flaw).advise(advice))
            }
            _ => Ok(()),
        }
    }

    /// Returns what the line break at `offset` adds to a scalar.
    pub fn line_break(&self, offset: usize) -> &'static [u8] {
        let found = self.separators.binary_search_by_key(&offset, |&(offset, _)| offset);
        found.map_or("\n", |index| self.separators[index].1).as_bytes()
    }
}

/// Finds a byte other than printable ASCII, a tab or LF.
fn find_unusual(bytes: &[u8]) -> Option<usize> {
    let is_unusual = |byte: u8| (byte.wrapping_sub(b' ') > b'~' - b' ') & (byte != b'\n') & (byte != b'\t');
    // With no early exit inside a block, this compiles to vector instructions.
    let is_usual = |block: &&[u8; 32]| block.iter().fold(0, |found, &byte| found | u8::from(is_unusual(byte))) == 0;
    let start = bytes.as_chunks::<32>().0.iter().take_while(is_usual).count() * 32;
    bytes[start..].iter().position(|&byte| is_unusual(byte)).map(|distance| start + distance)
}

fn describe_flaw(bytes: &[u8]) -> &'static str {
    let width = match bytes.first().map_or(0, |byte| byte.leading_ones()) {
        0 => 1,
        width @ 2..=4 => width as usize,
        _ => return "invalid leading UTF-8 octet",
    };
    match bytes.get(..width) {
        None => CUT_OFF,
        Some(sequence) if sequence.is_utf8() => CONTROL_CHARACTER,
        Some([_, rest @ ..]) if rest.iter().any(|byte| byte.leading_ones() != 1) => "invalid trailing UTF-8 octet",
        Some([0xed | 0xf4.., ..]) => "invalid Unicode character",
        Some(_) => "invalid length of a UTF-8 sequence",
    }
}
