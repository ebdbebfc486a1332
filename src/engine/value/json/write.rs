//! Writes values as JSON.

use super::Error;
use crate::engine::value::{Depth, Value, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Compact,
    /// The text is compact, and `<`, `>` and `&` are not escaped.
    Raw,
    /// The text is indented by two spaces.
    Pretty,
}

pub fn write(value: &Value, style: Style) -> Result<Vec<u8>, Error> {
    let mut writer = Writer { output: Vec::with_capacity(128), style, level: 0 };
    writer.value(value, Depth::top())?;
    Ok(writer.output)
}

struct Writer {
    output: Vec<u8>,
    style: Style,
    level: usize,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: Depth) -> Result<(), Error> {
        match value {
            Value::Nil => self.output.extend_from_slice(b"null"),
            Value::List(list) if list.is_nil() => self.output.extend_from_slice(b"null"),
            Value::Map(map) if map.is_nil() => self.output.extend_from_slice(b"null"),
            Value::Bool(_) | Value::Int(_) | Value::Int64(_) | Value::Uint64(_) | Value::Byte(_) => {
                fmt::write_value(&mut self.output, value)?;
            }
            Value::Float(number) if number.is_finite() => self.float(*number),
            Value::Float(_) => return Err(Error::UnsupportedValue(fmt::to_string(value)?.to_string())),
            Value::Complex(..) => return Err(Error::UnsupportedType(value.type_name())),
            Value::String(string) => self.string(string),
            Value::Bytes(bytes) => self.string(data_encoding::BASE64.encode(bytes).as_bytes()),
            Value::List(list) => self.elements(*b"[]", list, depth, Self::value)?,
            Value::Map(map) => self.members(&map.entries(), depth)?,
            Value::Object(object) => match object.json_value() {
                Some(value) => self.value(&value, depth)?,
                None => self.members(&object.json_fields(), depth)?,
            },
        }
        Ok(())
    }

    fn members(&mut self, members: &[(impl AsRef<[u8]>, Value)], depth: Depth) -> Result<(), Error> {
        self.elements(*b"{}", members, depth, |writer, (key, value), depth| {
            writer.string(key.as_ref());
            writer.output.extend_from_slice(if writer.style == Style::Pretty { b": " } else { b":" });
            writer.value(value, depth)
        })
    }

    fn elements<T>(
        &mut self,
        [open, close]: [u8; 2],
        elements: &[T],
        depth: Depth,
        write: impl Fn(&mut Self, &T, Depth) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.output.push(open);
        self.level += 1;
        depth.descend(|depth| {
            elements.iter().enumerate().try_for_each(|(index, element)| {
                if index > 0 {
                    self.output.push(b',');
                }
                self.new_line();
                write(self, element, depth)
            })
        })?;
        self.level -= 1;
        if !elements.is_empty() {
            self.new_line();
        }
        self.output.push(close);
        Ok(())
    }

    fn new_line(&mut self) {
        if self.style == Style::Pretty {
            self.output.push(b'\n');
            self.output.resize(self.output.len() + 2 * self.level, b' ');
        }
    }

    fn float(&mut self, number: f64) {
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            return fmt::write_float(&mut self.output, number, b'f', None);
        }
        fmt::write_float(&mut self.output, number, b'e', None);
        if let [.., b'e', b'-', b'0', _] = self.output[..] {
            self.output.remove(self.output.len() - 2);
        }
    }

    fn string(&mut self, text: &[u8]) {
        self.output.push(b'"');
        for chunk in text.utf8_chunks() {
            self.escape(chunk.valid());
            for _ in chunk.invalid() {
                self.output.extend_from_slice(br"\ufffd");
            }
        }
        self.output.push(b'"');
    }

    fn escape(&mut self, text: &str) {
        let mut written = 0;
        for (position, _) in text.bytes().enumerate().filter(|(_, byte)| may_start_escape(*byte)) {
            let Some(character) = text[position..].chars().next() else { break };
            let letter = match character {
                '"' | '\\' => Some(character as u8),
                '\x08' => Some(b'b'),
                '\x0c' => Some(b'f'),
                '\n' => Some(b'n'),
                '\r' => Some(b'r'),
                '\t' => Some(b't'),
                '\0'..='\x1f' | '\u{2028}' | '\u{2029}' => None,
                '<' | '>' | '&' if self.style != Style::Raw => None,
                _ => continue,
            };
            self.output.extend_from_slice(&text.as_bytes()[written..position]);
            match letter {
                Some(letter) => self.output.extend([b'\\', letter]),
                None => self.output.extend(format!("\\u{:04x}", character as u32).bytes()),
            }
            written = position + character.len_utf8();
        }
        self.output.extend_from_slice(&text.as_bytes()[written..]);
    }
}

/// Spares the writer decoding most characters. U+2028 and U+2029 start with the byte 0xE2.
fn may_start_escape(byte: u8) -> bool {
    matches!(byte, 0..=0x1F | b'"' | b'\\' | b'<' | b'>' | b'&' | 0xE2)
}
