//! A cursor tracks a position in the text and the start of its line, and counts nothing else.

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub position: usize,
    pub line_start: usize,
}

/// The cursor reads this byte past the end. YAML forbids it, so no text holds it.
pub const END: u8 = 0;

impl<'a> Cursor<'a> {
    pub fn at(text: &'a [u8], position: usize) -> Self {
        Self { text, position, line_start: position }
    }

    #[inline]
    pub fn byte(&self) -> u8 {
        self.ahead(0)
    }

    #[inline]
    pub fn ahead(&self, distance: usize) -> u8 {
        self.text.get(self.position + distance).copied().unwrap_or(END)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    #[inline]
    pub fn column(&self) -> usize {
        self.position - self.line_start
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte() == byte;
        self.position += usize::from(found);
        found
    }

    /// Steps over a line break, if there is one.
    #[inline]
    pub fn eat_break(&mut self) -> bool {
        let found = self.eat(b'\n');
        if found {
            self.line_start = self.position;
        }
        found
    }

    #[inline]
    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    /// Much of a deep document is indentation, so this looks at eight bytes at a time.
    #[inline]
    pub fn skip_spaces(&mut self) {
        while let Some(word) = self.rest().first_chunk() {
            let differences = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
            if differences != 0 {
                self.position += differences.trailing_zeros() as usize / 8;
                return;
            }
            self.position += 8;
        }
        self.take_while(|byte| byte == b' ');
    }

    #[inline]
    pub fn skip_blanks(&mut self) {
        self.take_while(is_blank);
    }

    /// Moves to the first of three bytes, or to the end.
    #[inline(always)]
    pub fn skip_to(&mut self, [first, second, third]: [u8; 3]) {
        // Most words are short, so a look at the next bytes is quicker than a call of `memchr`.
        for _ in 0..2 {
            let Some(word) = self.rest().first_chunk().copied().map(u64::from_le_bytes) else { break };
            let matches = mark_first(first, word) | mark_first(second, word) | mark_first(third, word);
            self.position += matches.trailing_zeros() as usize / 8;
            if matches != 0 {
                return;
            }
        }
        let rest = self.rest();
        self.position += memchr::memchr3(first, second, third, rest).unwrap_or(rest.len());
    }

    #[inline]
    pub fn skip_to_break(&mut self) {
        let rest = self.rest();
        self.position += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
    }

    /// Steps over blanks, a comment and the line break. Returns false if the line holds anything else.
    pub fn finish_line(&mut self) -> bool {
        self.skip_blanks();
        if self.byte() == b'#' {
            self.skip_to_break();
        }
        self.eat_break() || self.byte() == END
    }

    /// Tells whether a line that starts or ends a document begins here.
    #[inline]
    pub fn at_document_marker(&self) -> bool {
        self.column() == 0 && matches!(self.rest().first_chunk(), Some(b"---" | b"...")) && is_gap(self.ahead(3))
    }
}

/// Sets the high bit of the first of a word's bytes that equals `byte`, and of none before it.
#[inline]
fn mark_first(byte: u8, word: u64) -> u64 {
    let differences = word ^ u64::from_le_bytes([byte; 8]);
    differences.wrapping_sub(u64::from_le_bytes([1; 8])) & !differences & u64::from_le_bytes([0x80; 8])
}

#[inline]
pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

#[inline]
pub fn is_gap(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | END)
}

pub fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}
