//! Does percent-encoding by the rules of Go's `net/url`, which differ for each part of a URL.

use bstr::ByteSlice;

#[derive(Clone, Copy, PartialEq)]
pub enum UrlPart {
    User,
    Host,
    /// The zone is the network interface after `%25` in an IPv6 address.
    Zone,
    Path,
    Fragment,
}

impl UrlPart {
    pub fn escape(self, text: &[u8]) -> Vec<u8> {
        let mut escaped = Vec::with_capacity(text.len());
        for &byte in text {
            if self.allows(byte) {
                escaped.push(byte);
            } else {
                escaped.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
            }
        }
        escaped
    }

    pub fn unescape(self, mut text: &[u8]) -> Result<Vec<u8>, String> {
        let mut plain = Vec::with_capacity(text.len());
        while let Some((&byte, rest)) = text.split_first() {
            if byte == b'%' {
                let (escape, rest) = text.split_at(text.len().min(3));
                let byte = escaped_byte(escape).filter(|&byte| self.allows_escaped(byte));
                plain.push(byte.ok_or_else(|| format!("invalid URL escape {:?}", escape.as_bstr()))?);
                text = rest;
            } else if matches!(self, Self::Host | Self::Zone) && byte.is_ascii() && !self.allows(byte) {
                return Err(format!("invalid character {:?} in host name", char::from(byte)));
            } else {
                plain.push(byte);
                text = rest;
            }
        }
        Ok(plain)
    }

    pub fn allows(self, byte: u8) -> bool {
        let punctuation: &[u8] = match self {
            Self::User => b"-_.~$&+,;=",
            Self::Host | Self::Zone => b"-_.~$&+,;=:!'()*[]<>\"",
            Self::Path => b"-_.~$&+,;=:/@",
            Self::Fragment => b"-_.~$&+,;=:/@?!()*",
        };
        byte.is_ascii_alphanumeric() || punctuation.contains(&byte)
    }

    fn allows_escaped(self, byte: u8) -> bool {
        match self {
            Self::Host => byte == b'%' || !byte.is_ascii(),
            Self::Zone => byte == b'%' || byte == b' ' || self.allows(byte),
            Self::User | Self::Path | Self::Fragment => true,
        }
    }
}

fn escaped_byte(escape: &[u8]) -> Option<u8> {
    let &[b'%', high, low] = escape else { return None };
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}
