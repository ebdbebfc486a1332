//! A file's bytes become text in this one place.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// The bytes are neither UTF-8 nor UTF-16 with a byte order mark.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8 text: save it as UTF-8")]
pub struct NotText {
    line: usize,
}

/// Reads UTF-8, or the encoding that a byte order mark names. The mark is dropped, and line breaks stay as they are.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(NotText { line: before.matches('\n').count() + 1 });
    }
    Ok(text)
}

/// Tells whether the bytes start with the byte order mark of UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// Ends every line with a line feed alone. Files that were joined with `cat` also lose their byte order marks.
pub fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') && !text.contains("\n\u{FEFF}") {
        return text.into();
    }
    text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_byte_order_mark_alone_decides() {
        for saved in
            [&b"\xC3\xA9\r\n"[..], b"\xEF\xBB\xBF\xC3\xA9\r\n", b"\xFF\xFE\xE9\0\r\0\n\0", b"\xFE\xFF\0\xE9\0\r\0\n"]
        {
            assert_eq!(decode(saved).unwrap(), "é\r\n");
        }
        assert_eq!(decode(b"a\nZ\xFCrich").unwrap_err().to_string(), "line 2 is not UTF-8 text: save it as UTF-8");
    }
}
