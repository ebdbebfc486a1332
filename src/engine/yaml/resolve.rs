//! Decides what an unquoted scalar means: null, a boolean, a number or text.

use std::borrow::Cow;

use crate::engine::value::fmt::write_float;

#[derive(Debug, Clone, PartialEq)]
pub enum Atom<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Holds a whole number that is too large for `Int`.
    Uint(u64),
    Float(f64),
    Text(Cow<'a, [u8]>),
}

impl<'a> Atom<'a> {
    /// Converts to text, for a key or a field that wants text. Helm prints a float with 32 bits of precision there.
    pub fn into_text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(text) => text,
            Self::Null => Cow::default(),
            Self::Bool(boolean) => boolean.to_string().into_bytes().into(),
            Self::Int(number) => number.to_string().into_bytes().into(),
            Self::Uint(number) => number.to_string().into_bytes().into(),
            Self::Float(number) => {
                let mut text = Vec::new();
                write_number(&mut text, (number as f32).to_string().parse().unwrap_or(number));
                text.into()
            }
        }
    }
}

/// Writes a float as go-yaml does.
pub fn write_number(output: &mut Vec<u8>, number: f64) {
    match number {
        f64::INFINITY => output.extend_from_slice(b".inf"),
        f64::NEG_INFINITY => output.extend_from_slice(b"-.inf"),
        _ if number.is_nan() => output.extend_from_slice(b".nan"),
        _ => write_float(output, number, b'g', None),
    }
}

/// Resolves an unquoted scalar, or returns `None` if it is text. Dates count as text.
#[inline]
pub fn plain(text: &[u8]) -> Option<Atom<'static>> {
    match text {
        [b'0'..=b'9' | b'+' | b'-' | b'.', ..] => number(text),
        _ if text.len() > "false".len() => None,
        b"true" | b"True" | b"TRUE" | b"yes" | b"Yes" | b"YES" | b"on" | b"On" | b"ON" | b"y" | b"Y" => {
            Some(Atom::Bool(true))
        }
        b"false" | b"False" | b"FALSE" | b"no" | b"No" | b"NO" | b"off" | b"Off" | b"OFF" | b"n" | b"N" => {
            Some(Atom::Bool(false))
        }
        _ => is_null(text).then_some(Atom::Null),
    }
}

#[inline]
fn is_null(text: &[u8]) -> bool {
    matches!(text, b"" | b"~" | b"null" | b"Null" | b"NULL")
}

#[inline]
pub fn is_not_finite(text: &[u8]) -> bool {
    not_finite(text).is_some()
}

/// Tells whether an unquoted key may be one that merges, or one that JSON cannot hold.
#[inline]
pub fn is_odd_key(text: &[u8]) -> bool {
    match text {
        [b'0'..=b'9', ..] => matches!(number(text), Some(Atom::Uint(_))),
        _ => text == b"<<" || is_null(text),
    }
}

#[inline]
fn not_finite(text: &[u8]) -> Option<f64> {
    match text {
        b".nan" | b".NaN" | b".NAN" => Some(f64::NAN),
        b".inf" | b".Inf" | b".INF" | b"+.inf" | b"+.Inf" | b"+.INF" => Some(f64::INFINITY),
        b"-.inf" | b"-.Inf" | b"-.INF" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

fn number(text: &[u8]) -> Option<Atom<'static>> {
    if let Some(number) = not_finite(text) {
        return Some(Atom::Float(number));
    }
    let mut text = Cow::Borrowed(str::from_utf8(text).ok()?);
    if text.contains('_') {
        // Underscores are ignored anywhere, but after a leading point only between digits.
        let in_digits = |(index, _)| text[..index].ends_with(is_digit) && text[index..][1..].starts_with(is_digit);
        if text.starts_with('.') && !text.match_indices('_').all(in_digits) {
            return None;
        }
        text = text.replace('_', "").into();
    }
    integer(&text).or_else(|| {
        let is_decimal = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'));
        text.parse().ok().filter(|number: &f64| is_decimal && number.is_finite()).map(Atom::Float)
    })
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn integer(text: &str) -> Option<Atom<'static>> {
    if let Some(bits) = text.strip_prefix("0b").filter(|bits| bits.starts_with(['+', '-'])) {
        return i64::from_str_radix(bits, 2).ok().map(Atom::Int);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // Rust would accept a second sign here.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match text.as_bytes().first() {
        Some(b'-') => 0_i64.checked_sub_unsigned(magnitude).map(Atom::Int),
        Some(b'+') => magnitude.try_into().ok().map(Atom::Int),
        _ => Some(magnitude.try_into().map_or(Atom::Uint(magnitude), Atom::Int)),
    }
}

/// Tells whether go-yaml takes the text for a date, with or without a time of day.
pub fn is_timestamp(text: &[u8]) -> bool {
    TimestampParser(text).timestamp().is_some()
}

/// Tells whether the text is a number in base 60, such as `22:22`. Helm reads that as text, but quotes it for other
/// readers.
pub fn is_sexagesimal(text: &[u8]) -> bool {
    let is_grouped = |digits: &[u8]| digits.iter().all(|&byte| byte.is_ascii_digit() || byte == b'_');
    let ([b'+' | b'-', unsigned @ ..] | unsigned) = text;
    let mut halves = unsigned.splitn(2, |&byte| byte == b'.');
    let whole = halves.next().unwrap_or_default();
    let fraction = halves.next().unwrap_or_default();
    let mut places = whole.split(|&byte| byte == b':');
    places.next().is_some_and(|first| matches!(first, [b'0'..=b'9', rest @ ..] if is_grouped(rest)))
        && places.all(|place| matches!(place, [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
        && whole.contains(&b':')
        && is_grouped(fraction)
}

/// Holds the unread rest of a text that may be a timestamp.
struct TimestampParser<'a>(&'a [u8]);

impl TimestampParser<'_> {
    fn timestamp(mut self) -> Option<()> {
        let year = self.number(4..=4, 9999)?;
        let days = match self.after(b"-")?.number(1..=2, 12)? {
            0 => return None,
            2 => 28 + i16::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        self.after(b"-")?.number(1..=2, days).filter(|&day| day > 0)?;
        if self.after(b"Tt").is_some() {
            self.time_of_day()?;
            if self.after(b"Z").is_none() {
                self.after(b"+-")?.number(2..=2, 24)?;
                self.after(b":")?.number(2..=2, 60)?;
            }
        } else if self.after(b" ").is_some() {
            while self.after(b" ").is_some() {}
            self.time_of_day()?;
        }
        self.0.is_empty().then_some(())
    }

    fn time_of_day(&mut self) -> Option<()> {
        const DIGITS: &[u8] = b"0123456789";
        self.number(1..=2, 23)?;
        self.after(b":")?.number(1..=2, 59)?;
        self.after(b":")?.number(1..=2, 59)?;
        if self.after(b".,").is_some() {
            self.after(DIGITS)?;
            while self.after(DIGITS).is_some() {}
        }
        Some(())
    }

    fn after(&mut self, any_of: &[u8]) -> Option<&mut Self> {
        self.0 = self.0.split_first().filter(|(first, _)| any_of.contains(first))?.1;
        Some(self)
    }

    fn number(&mut self, width: std::ops::RangeInclusive<usize>, largest: i16) -> Option<i16> {
        let count = self.0.iter().take(*width.end()).take_while(|byte| byte.is_ascii_digit()).count();
        let number = self.0.split_off(..count)?.iter().fold(0, |number, digit| number * 10 + i16::from(digit - b'0'));
        (width.contains(&count) && number <= largest).then_some(number)
    }
}
