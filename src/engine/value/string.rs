//! Implements Go's strings, which are immutable bytes and need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::rc::Rc;

use bstr::ByteSlice;

const INLINE: usize = 22;
/// A window of `INLINE` bytes into this is a bit mask that keeps the start of a string and clears the rest.
static MASKS: &[u8] = [[0xFF; INLINE], [0; INLINE]].as_flattened();

/// A `Str` dereferences to `[u8]`. Cloning and slicing allocate nothing, and a `Vec` or `String` is taken over without
/// a copy.
#[derive(Clone)]
pub struct Str(Storage);

#[derive(Clone)]
enum Storage {
    /// Holds every string that is short enough, padded with zeros so that two of them compare as plain arrays.
    Inline {
        length: u8,
        bytes: [u8; INLINE],
    },
    Shared {
        start: u32,
        length: usize,
        buffer: Rc<Vec<u8>>,
    },
}

impl Str {
    pub const EMPTY: Self = Self(Storage::Inline { length: 0, bytes: [0; INLINE] });

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline { length, bytes } => &bytes[..usize::from(*length).min(INLINE)],
            Storage::Shared { start, length, buffer } => &buffer[*start as usize..][..*length],
        }
    }

    /// Returns the text, if it is valid UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        str::from_utf8(self).ok()
    }

    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        self.as_bytes().to_str_lossy()
    }

    /// Returns the bytes in `range`, or an empty string if the range is out of bounds.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let offset = range.start;
        let part = self.get(range).unwrap_or_default();
        // Parsers cut out many short names, and a copy of a fixed size is quicker than a call of `memcpy`.
        if part.len() <= INLINE
            && let Some(window) = self.get(offset..).and_then(<[u8]>::first_chunk::<INLINE>)
        {
            let mask = &MASKS[INLINE - part.len()..][..INLINE];
            let bytes = std::array::from_fn(|index| window[index] & mask[index]);
            return Self(Storage::Inline { length: part.len() as u8, bytes });
        }
        if part.len() > INLINE
            && let Storage::Shared { start, buffer, .. } = &self.0
            && let Ok(start) = u32::try_from(*start as usize + offset)
        {
            return Self(Storage::Shared { start, length: part.len(), buffer: buffer.clone() });
        }
        part.into()
    }

    /// Turns `part` into a `Str`. It needs no copy if it is borrowed from this string, as the result of a `trim` is.
    pub fn share(&self, part: &[u8]) -> Self {
        match part.as_ptr().addr().checked_sub(self.as_ptr().addr()) {
            Some(offset) if offset + part.len() <= self.len() => self.slice(offset..offset + part.len()),
            _ => part.into(),
        }
    }

    /// Returns the bytes, which are copied only if the string is short or shared.
    pub fn into_vec(self) -> Vec<u8> {
        match self.0 {
            Storage::Shared { start: 0, length, buffer } => match Rc::try_unwrap(buffer) {
                Ok(mut bytes) => {
                    bytes.truncate(length);
                    bytes
                }
                Err(shared) => shared[..length].to_vec(),
            },
            _ => self.to_vec(),
        }
    }

    #[inline]
    fn inline(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; INLINE];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        Some(Self(Storage::Inline { length: text.len() as u8, bytes }))
    }

    fn shared(bytes: Vec<u8>) -> Self {
        Self(Storage::Shared { start: 0, length: bytes.len(), buffer: Rc::new(bytes) })
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self::inline(bytes).unwrap_or_else(|| Self::shared(bytes.to_vec()))
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Self {
        Self::inline(&bytes).unwrap_or_else(|| Self::shared(bytes))
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&Str> for Str {
    fn from(string: &Str) -> Self {
        string.clone()
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Storage::Inline { length, bytes }, Storage::Inline { length: other_length, bytes: other_bytes }) => {
                length == other_length && bytes == other_bytes
            }
            (Storage::Shared { .. }, Storage::Shared { .. }) => self.as_bytes() == other.as_bytes(),
            _ => false,
        }
    }
}

impl Eq for Str {}

impl PartialEq<str> for Str {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<&str> for Str {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other)
    }
}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

/// Invalid UTF-8 is shown as U+FFFD.
impl fmt::Display for Str {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bstr().fmt(formatter)
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_bstr(), formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slice_equals_a_copy_of_its_bytes() {
        let whole = Str::from(Vec::from_iter(1..=60));
        for (start, end) in (0..=60).flat_map(|start| (start..=60).map(move |end| (start, end))) {
            assert_eq!(whole.slice(start..end), Str::from(&whole[start..end]));
        }
    }
}
