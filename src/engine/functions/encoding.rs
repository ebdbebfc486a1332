//! Implements Sprig's Base64, Base32 and checksums.

use data_encoding::{BASE32, BASE64, HEXLOWER};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Function, functions};
use crate::engine::value::Str;

pub static FUNCTIONS: &[Function] = functions! {
    // The longer names are Open Cluster Management's.
    "b64enc" | "base64enc" => |bytes: Str| BASE64.encode(&bytes),
    "b64dec" | "base64dec" => |text: Str| decode_base64(&text).unwrap_or_else(|offset| error_text("base64", offset)),
    "b32enc" => |bytes: Str| BASE32.encode(&bytes),
    "b32dec" => |text: Str| decode_base32(&text).unwrap_or_else(|offset| error_text("base32", offset)),
    "sha1sum" => |bytes: Str| HEXLOWER.encode(&Sha1::digest(bytes)),
    "sha256sum" => |bytes: Str| HEXLOWER.encode(&Sha256::digest(bytes)),
    "sha512sum" => |bytes: Str| HEXLOWER.encode(&Sha512::digest(bytes)),
    "adler32sum" => |bytes: Str| adler2::adler32_slice(&bytes).to_string(),
};

/// Sprig returns Go's error message as the decoded text. So the decoders here must report the same offset as Go's.
fn error_text(encoding: &str, offset: usize) -> Vec<u8> {
    format!("illegal {encoding} data at input byte {offset}").into()
}

/// Decodes as Go does, which skips line breaks and requires padding. The error is the offset of the bad byte.
pub fn decode_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut rest = text.iter().copied().enumerate().filter(|&(_, byte)| !is_line_end(byte)).peekable();
    let mut digits = Vec::with_capacity(text.len());
    while let Some(digit) = rest.peek().and_then(|&(_, byte)| base64_digit(byte)) {
        digits.push(digit);
        rest.next();
    }
    match (digits.len() % 4, rest.next()) {
        (0, None) | (3, Some((_, b'='))) => {}
        (2, Some((_, b'='))) => match rest.next() {
            Some((_, b'=')) => {}
            Some((offset, _)) => return Err(offset - 1),
            None => return Err(text.len()),
        },
        (unfinished, None) => return Err(text.len() - unfinished),
        (_, Some((offset, _))) => return Err(offset),
    }
    rest.next().map_or_else(|| Ok(pack(&digits, 6)), |(offset, _)| Err(offset))
}

/// Decodes as Go does, whose error offsets leave out line breaks, and which allows a few stray bytes after the padding.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let text: Vec<u8> = text.iter().copied().filter(|&byte| !is_line_end(byte)).collect();
    let digits: Vec<u8> = text.iter().map_while(|&byte| base32_digit(byte)).collect();
    let end = digits.len();
    let unfinished = digits.len() % 8;
    match &text[end..] {
        [] if unfinished == 0 => {}
        [] => return Err(end - unfinished),
        rest @ [b'=', ..] if unfinished >= 2 && rest.len() <= 8 => {
            let padding = rest.get(..8 - unfinished).ok_or(text.len())?;
            if let Some(stray) = padding.iter().position(|&byte| byte != b'=') {
                return Err(end + stray - 1);
            }
            if matches!(unfinished, 3 | 6) {
                return Err(end);
            }
        }
        _ => return Err(end),
    }
    Ok(pack(&digits, 5))
}

/// Joins digits of `width` bits into bytes. Bits that fill no byte are dropped, whatever they are.
fn pack(digits: &[u8], width: u32) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(digits.len());
    let mut bits = 0_u32;
    let mut count = 0;
    for &digit in digits {
        bits = bits << width | u32::from(digit);
        count += width;
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
    bytes
}

fn base64_digit(symbol: u8) -> Option<u8> {
    match symbol {
        b'A'..=b'Z' => Some(symbol - b'A'),
        b'a'..=b'z' => Some(symbol - b'a' + 26),
        b'0'..=b'9' => Some(symbol - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    }
}

fn base32_digit(symbol: u8) -> Option<u8> {
    match symbol {
        b'A'..=b'Z' => Some(symbol - b'A'),
        b'2'..=b'7' => Some(symbol - b'2' + 26),
        _ => None,
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
