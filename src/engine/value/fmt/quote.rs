//! Quotes strings as Go source would spell them.

use unicode_general_category::{GeneralCategory, get_general_category};

/// Appends a string in double quotes, as `%q` does.
pub fn write_quoted(output: &mut Vec<u8>, text: &[u8]) {
    write_between(output, text, '"', is_printable);
}

/// Appends a string between two `quote`s, and escapes each character that is not to be kept.
pub(super) fn write_between(output: &mut Vec<u8>, text: &[u8], quote: char, keep: fn(char) -> bool) {
    output.reserve(text.len() + 2);
    output.push(quote as u8);
    let is_plain = |byte: &&u8| matches!(byte, b' '..=b'~') && **byte != b'\\' && **byte != quote as u8;
    let (plain, rest) = text.split_at(text.iter().take_while(is_plain).count());
    output.extend_from_slice(plain);
    for character in characters(rest) {
        match character {
            Ok(special) if special == quote || special == '\\' => output.extend([b'\\', special as u8]),
            Ok(kept) if keep(kept) => output.extend_from_slice(kept.encode_utf8(&mut [0; 4]).as_bytes()),
            Ok(control @ '\x07'..='\r') => output.extend([b'\\', b"abtnvfr"[control as usize - 7]]),
            Ok(ascii @ ..='\x7f') => output.extend(format!("\\x{:02x}", ascii as u8).bytes()),
            Ok(short @ ..='\u{ffff}') => output.extend(format!("\\u{:04x}", short as u32).bytes()),
            Ok(long) => output.extend(format!("\\U{:08x}", long as u32).bytes()),
            Err(byte) => output.extend(format!("\\x{byte:02x}").bytes()),
        }
    }
    output.push(quote as u8);
}

/// Tells whether the string could stand between backquotes on one line.
pub(super) fn can_backquote(text: &[u8]) -> bool {
    let fits = |character| !matches!(character, '\0'..='\x08' | '\n'..='\x1f' | '`' | '\x7f' | '\u{feff}');
    characters(text).all(|character| character.is_ok_and(fits))
}

/// Yields the characters of a string as Go counts them: each byte that is not valid UTF-8 stands alone.
pub fn characters(text: &[u8]) -> impl Iterator<Item = Result<char, u8>> {
    text.utf8_chunks().flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err)))
}

/// Implements Go's `unicode.IsPrint`.
pub fn is_printable(character: char) -> bool {
    use GeneralCategory::*;
    if character.is_ascii() {
        return matches!(character, ' '..='~');
    }
    !matches!(
        get_general_category(character),
        Control | Format | Surrogate | PrivateUse | Unassigned | SpaceSeparator | LineSeparator | ParagraphSeparator
    )
}
