//! Implements the escaping of `html`, `js` and `urlquery`.

use crate::engine::value::fmt::{characters, is_printable};

pub fn html(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for byte in text {
        escaped.extend_from_slice(match byte {
            0 => "\u{fffd}".as_bytes(),
            b'"' => b"&#34;",
            b'\'' => b"&#39;",
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            _ => std::slice::from_ref(byte),
        });
    }
    escaped
}

pub fn javascript(text: &[u8]) -> Vec<u8> {
    let is_safe = |character| !"<>&=".contains(character) && (character == '\x7f' || is_printable(character));
    let mut escaped = Vec::with_capacity(text.len());
    for character in characters(text) {
        match character {
            Ok(quote @ ('\\' | '\'' | '"')) => escaped.extend([b'\\', quote as u8]),
            Ok(safe) if is_safe(safe) => escaped.extend_from_slice(safe.encode_utf8(&mut [0; 4]).as_bytes()),
            Ok(other) => escaped.extend(format!("\\u{:04X}", other as u32).bytes()),
            Err(byte) => escaped.push(byte),
        }
    }
    escaped
}

pub fn query(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for byte in text {
        match byte {
            b' ' => escaped.push(b'+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(byte) => escaped.push(*byte),
            _ => escaped.extend(percent_encoding::percent_encode_byte(*byte).bytes()),
        }
    }
    escaped
}
