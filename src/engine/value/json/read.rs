//! Parses JSON into values.

use super::Error;
use crate::engine::value::{Depth, Map, Numbers, Str, Value, fmt};

type Result<T> = std::result::Result<T, Error>;

/// Reads one document. The last of two equal keys wins, and invalid UTF-8 becomes U+FFFD.
pub fn read(text: &[u8], numbers: Numbers) -> Result<Value> {
    let mut parser = Parser { text, position: 0, numbers, too_large: None };
    let value = parser.value(Depth::top())?;
    match (parser.next_token(), parser.too_large.take()) {
        (Some(_), _) => Err(parser.unexpected("after top-level value")),
        (None, Some(number)) => Err(Error::NumberTooLarge(number)),
        (None, None) => Ok(value),
    }
}

struct Parser<'a> {
    text: &'a [u8],
    position: usize,
    numbers: Numbers,
    /// Holds the first number that is too large for a float. Go reports it only if the syntax is sound.
    too_large: Option<String>,
}

impl Parser<'_> {
    fn value(&mut self, depth: Depth) -> Result<Value> {
        match self.next_token() {
            Some(b'{') => self.nested(depth, Self::object),
            Some(b'[') => self.nested(depth, Self::array),
            Some(b'"') => Ok(self.string()?.into()),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true", Value::Bool(true)),
            Some(b'f') => self.word("false", Value::Bool(false)),
            Some(b'n') => self.word("null", Value::Nil),
            _ => Err(self.unexpected("looking for beginning of value")),
        }
    }

    fn nested(&mut self, depth: Depth, read: fn(&mut Self, Depth) -> Result<Value>) -> Result<Value> {
        depth.descend(|depth| read(self, depth)).map_err(|error| match error {
            Error::TooDeep(_) => self.unexpected("exceeded max depth"),
            other => other,
        })
    }

    fn object(&mut self, depth: Depth) -> Result<Value> {
        let map = Map::new();
        self.elements(b'}', "after object key:value pair", |parser| {
            if parser.next_token() != Some(b'"') {
                return Err(parser.unexpected("looking for beginning of object key string"));
            }
            let key = parser.string()?;
            if !parser.skip_token(b':') {
                return Err(parser.unexpected("after object key"));
            }
            map.insert(key, parser.value(depth)?);
            Ok(())
        })?;
        Ok(map.into())
    }

    fn array(&mut self, depth: Depth) -> Result<Value> {
        let mut items = Vec::new();
        self.elements(b']', "after array element", |parser| parser.value(depth).map(|item| items.push(item)))?;
        Ok(items.into())
    }

    fn elements(&mut self, close: u8, context: &str, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.position += 1;
        if self.skip_token(close) {
            return Ok(());
        }
        read(self)?;
        while self.skip_token(b',') {
            read(self)?;
        }
        if self.skip_token(close) { Ok(()) } else { Err(self.unexpected(context)) }
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value> {
        match word.bytes().find(|letter| !self.skip(&[*letter])) {
            Some(letter) => Err(self.cut_short(&format!("in literal {word} (expecting '{}')", char::from(letter)))),
            None => Ok(value),
        }
    }

    fn number(&mut self) -> Result<Value> {
        let start = self.position;
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.skip(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let text = String::from_utf8_lossy(&self.text[start..self.position]);
        if self.numbers == Numbers::Whole
            && let Ok(whole) = text.parse()
        {
            return Ok(Value::Int64(whole));
        }
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        if number.is_none() {
            self.too_large.get_or_insert(text.into_owned());
        }
        Ok(number.into())
    }

    fn digits(&mut self, context: &str) -> Result<()> {
        let count = self.text[self.position..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.position += count;
        if count == 0 { Err(self.cut_short(context)) } else { Ok(()) }
    }

    fn string(&mut self) -> Result<Str> {
        self.position += 1;
        let mut decoded = Vec::new();
        loop {
            let rest = &self.text[self.position..];
            let run = &rest[..rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)).count()];
            self.position += run.len();
            let closed = self.skip(b"\"");
            if closed && decoded.is_empty() && str::from_utf8(run).is_ok() {
                return Ok(run.into());
            }
            for chunk in run.utf8_chunks() {
                decoded.extend_from_slice(chunk.valid().as_bytes());
                decoded.extend(chunk.invalid().iter().flat_map(|_| "\u{fffd}".bytes()));
            }
            if closed {
                return Ok(decoded.into());
            }
            if !self.skip(b"\\") {
                return Err(self.unexpected("in string literal"));
            }
            decoded.extend_from_slice(self.escape()?.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn escape(&mut self) -> Result<char> {
        let character = match self.peek() {
            Some(literal @ (b'"' | b'\\' | b'/')) => char::from(literal),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.cut_short("in string escape code")),
        };
        self.position += 1;
        Ok(character)
    }

    /// Reads `uXXXX`, and the second half of a surrogate pair if that follows.
    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        let after_first = self.position;
        if let Some(character) = char::from_u32(first.into()) {
            return Ok(character);
        }
        if self.skip(b"\\")
            && self.peek() == Some(b'u')
            && let Some(Ok(pair)) = char::decode_utf16([first, self.code_unit()?]).next()
        {
            return Ok(pair);
        }
        self.position = after_first;
        Ok(char::REPLACEMENT_CHARACTER)
    }

    fn code_unit(&mut self) -> Result<u16> {
        self.position += 1;
        (0..4).try_fold(0, |unit, _| {
            let digit = self.peek().and_then(|byte| char::from(byte).to_digit(16));
            let digit = digit.ok_or_else(|| self.cut_short(r"in \u hexadecimal character escape"))?;
            self.position += 1;
            Ok(unit << 4 | digit as u16)
        })
    }

    fn peek(&self) -> Option<u8> {
        self.text.get(self.position).copied()
    }

    /// Moves past the next byte if it is one of `choices`.
    fn skip(&mut self, choices: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| choices.contains(&byte));
        self.position += usize::from(found);
        found
    }

    fn next_token(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.peek() {
            self.position += 1;
        }
        self.peek()
    }

    fn skip_token(&mut self, token: u8) -> bool {
        self.next_token() == Some(token) && self.skip(&[token])
    }

    fn unexpected(&self, context: &str) -> Error {
        match self.peek() {
            Some(_) => self.cut_short(context),
            None => Error::Syntax { message: "unexpected end of JSON input".into(), offset: self.position },
        }
    }

    /// Makes the error for a bad byte inside a token, where Go takes the end of the input for a space.
    fn cut_short(&self, context: &str) -> Error {
        let quoted = fmt::sprintf(b"%q", &[Value::Byte(self.peek().unwrap_or(b' '))], usize::MAX).unwrap_or_default();
        let message = format!("invalid character {} {context}", String::from_utf8_lossy(&quoted));
        Error::Syntax { message, offset: self.position }
    }
}
