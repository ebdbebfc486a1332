//! Prints numbers and strings under a `printf` directive's flags, width and precision.

use super::quote::{can_backquote, write_between};
use super::{characters, is_printable, write_float, write_integer};

/// Describes one directive, such as `%-8.3f`.
#[derive(Clone, Copy)]
pub struct FormatSpec {
    pub verb: char,
    pub width: usize,
    pub precision: Option<usize>,
    pub left: bool,
    pub zeros: bool,
    pub plus: bool,
    pub space: bool,
    pub alternate: bool,
    /// `%+v` sets this flag.
    pub field_names: bool,
    /// `%#v` sets this flag.
    pub go_syntax: bool,
    /// This is true inside the note about a wrong verb, where no `String()` method is called.
    pub in_wrong_verb: bool,
}

impl Default for FormatSpec {
    fn default() -> Self {
        Self {
            verb: 'v',
            width: 0,
            precision: None,
            left: false,
            zeros: false,
            plus: false,
            space: false,
            alternate: false,
            field_names: false,
            go_syntax: false,
            in_wrong_verb: false,
        }
    }
}

/// The verb does not apply to the value's type. Nothing has been written.
pub struct WrongVerb;

impl FormatSpec {
    pub fn pad(self, output: &mut Vec<u8>, text: &[u8]) {
        if self.width == 0 {
            return output.extend_from_slice(text);
        }
        let missing = self.width.saturating_sub(characters(text).count());
        if self.left {
            output.extend_from_slice(text);
            output.resize(output.len() + missing, b' ');
        } else {
            output.resize(output.len() + missing, if self.zeros { b'0' } else { b' ' });
            output.extend_from_slice(text);
        }
    }

    /// Pads a number. Zeros go between its sign and its digits.
    fn pad_number(self, output: &mut Vec<u8>, sign: &str, digits: &[u8]) {
        if self.zeros && !self.left {
            output.extend_from_slice(sign.as_bytes());
            Self { width: self.width.saturating_sub(sign.len()), ..self }.pad(output, digits);
        } else {
            self.pad(output, &[sign.as_bytes(), digits].concat());
        }
    }

    fn without_zeros(self) -> Self {
        Self { zeros: false, ..self }
    }

    fn sign(self, negative: bool) -> &'static str {
        match () {
            () if negative => "-",
            () if self.plus => "+",
            () if self.space => " ",
            () => "",
        }
    }

    pub fn string(self, output: &mut Vec<u8>, text: &[u8]) -> Result<(), WrongVerb> {
        match self.verb {
            'v' if self.go_syntax => self.quoted(output, self.truncate(text), '"'),
            'v' | 's' => self.pad(output, self.truncate(text)),
            'q' if self.alternate && can_backquote(self.truncate(text)) => {
                self.pad(output, &[b"`", self.truncate(text), b"`"].concat());
            }
            'q' => self.quoted(output, self.truncate(text), '"'),
            'x' | 'X' => self.hexadecimal_bytes(output, text),
            _ => return Err(WrongVerb),
        }
        Ok(())
    }

    pub fn truncate(self, text: &[u8]) -> &[u8] {
        let Some(count) = self.precision else { return text };
        &text[..characters(text).take(count).map(|character| character.map_or(1, char::len_utf8)).sum()]
    }

    fn quoted(self, output: &mut Vec<u8>, text: &[u8], quote: char) {
        let keep = if self.plus { |character| matches!(character, ' '..='~') } else { is_printable };
        let mut quoted = Vec::new();
        write_between(&mut quoted, text, quote, keep);
        self.pad(output, &quoted);
    }

    fn hexadecimal_bytes(self, output: &mut Vec<u8>, bytes: &[u8]) {
        let mut text = String::new();
        for (index, byte) in bytes.iter().take(self.precision.unwrap_or(usize::MAX)).enumerate() {
            let separator = if self.space && index > 0 { " " } else { "" };
            let prefix = if self.alternate && (self.space || index == 0) { "0x" } else { "" };
            text += &format!("{separator}{prefix}{byte:02x}");
        }
        if self.verb == 'X' {
            text.make_ascii_uppercase();
        }
        self.pad(output, text.as_bytes());
    }

    pub fn integer(self, output: &mut Vec<u8>, number: i128) -> Result<(), WrongVerb> {
        if self.is_plain_decimal()
            && let Ok(number) = i64::try_from(number)
        {
            write_integer(output, number);
            return Ok(());
        }
        let magnitude = number.unsigned_abs();
        let character = u32::try_from(number).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        match self.verb {
            'v' | 'd' => self.digits(output, number, magnitude.to_string(), ""),
            'b' => self.digits(output, number, format!("{magnitude:b}"), "0b"),
            'o' | 'O' => self.digits(output, number, format!("{magnitude:o}"), "0"),
            'x' => self.digits(output, number, format!("{magnitude:x}"), "0x"),
            'X' => self.digits(output, number, format!("{magnitude:X}"), "0X"),
            'c' => self.pad(output, character.to_string().as_bytes()),
            'q' => self.quoted(output, character.to_string().as_bytes(), '\''),
            'U' => self.code_point(output, number as u64),
            _ => return Err(WrongVerb),
        }
        Ok(())
    }

    /// Tells whether an integer is written as its bare digits.
    pub fn is_plain_decimal(self) -> bool {
        let has_flags = self.plus || self.space || self.go_syntax;
        matches!(self.verb, 'v' | 'd') && self.width == 0 && self.precision.is_none() && !has_flags
    }

    fn digits(self, output: &mut Vec<u8>, number: i128, digits: String, prefix: &str) {
        if number == 0 && self.precision == Some(0) {
            return self.without_zeros().pad(output, b"");
        }
        let sign = self.sign(number < 0);
        let filled_width = if self.zeros && !self.left { self.width.saturating_sub(sign.len()) } else { 0 };
        let digits = with_leading_zeros(&digits, self.precision.unwrap_or(filled_width));
        let has_prefix = prefix == "0" && digits.starts_with('0');
        let prefix = if self.alternate && !has_prefix { prefix } else { "" };
        let octal = if self.verb == 'O' { "0o" } else { "" };
        self.without_zeros().pad(output, [sign, octal, prefix, &digits].concat().as_bytes());
    }

    fn code_point(self, output: &mut Vec<u8>, number: u64) {
        let mut text = format!("U+{}", with_leading_zeros(&format!("{number:04X}"), self.precision.unwrap_or(0)));
        if let Some(character) = u32::try_from(number).ok().and_then(char::from_u32)
            && self.alternate
            && is_printable(character)
        {
            text += &format!(" '{character}'");
        }
        self.without_zeros().pad(output, text.as_bytes());
    }

    pub fn float(self, output: &mut Vec<u8>, number: f64) -> Result<(), WrongVerb> {
        let (format, precision) = match self.verb {
            'v' => (b'g', self.precision),
            'b' | 'g' | 'G' | 'x' | 'X' => (self.verb as u8, self.precision),
            'e' | 'E' => (self.verb as u8, self.precision.or(Some(6))),
            'f' | 'F' => (b'f', self.precision.or(Some(6))),
            _ => return Err(WrongVerb),
        };
        if number.is_nan() {
            self.without_zeros().pad_number(output, self.sign(false), b"NaN");
        } else if number.is_infinite() {
            let sign = Self { plus: self.plus || !self.space, ..self }.sign(number < 0.0);
            self.without_zeros().pad_number(output, sign, b"Inf");
        } else {
            let mut digits = Vec::new();
            write_float(&mut digits, number.abs(), format, precision);
            if self.alternate && format != b'b' {
                keep_point_and_zeros(&mut digits, format, precision);
            }
            self.pad_number(output, self.sign(number.is_sign_negative()), &digits);
        }
        Ok(())
    }

    pub fn complex(self, output: &mut Vec<u8>, real: f64, imaginary: f64) -> Result<(), WrongVerb> {
        let mut text = vec![b'('];
        self.float(&mut text, real)?;
        Self { plus: true, ..self }.float(&mut text, imaginary)?;
        output.extend(text.iter().chain(b"i)"));
        Ok(())
    }
}

fn with_leading_zeros(digits: &str, length: usize) -> String {
    "0".repeat(length.saturating_sub(digits.len())) + digits
}

/// Applies the `#` flag: a float always has a point, and the general formats keep their trailing zeros.
fn keep_point_and_zeros(text: &mut Vec<u8>, format: u8, precision: Option<usize>) {
    let marker = if format.eq_ignore_ascii_case(&b'x') { b'p' } else { b'e' };
    let mantissa_length = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&marker)).count();
    let exponent = text.split_off(mantissa_length);
    let significant = text.iter().filter(|byte| **byte != b'.').skip_while(|byte| **byte == b'0').count();
    let shown = if text == b"0" { 1 } else { significant };
    let wanted = if b"gGx".contains(&format) { precision.unwrap_or(6) } else { 0 };
    if !text.contains(&b'.') {
        text.push(b'.');
    }
    text.resize(text.len() + wanted.saturating_sub(shown), b'0');
    text.extend(exponent);
}
