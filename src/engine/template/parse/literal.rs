//! Works out the values of string, character and number literals.

use crate::engine::template::tree::Number;
use crate::engine::value::Value;
use crate::engine::value::number::{parse_float, parse_int, parse_uint};

/// Decodes a literal in double quotes or backquotes.
pub fn string(literal: &[u8]) -> Option<Vec<u8>> {
    let [quote, inside @ .., _] = literal else { return None };
    if *quote == b'`' {
        return Some(inside.iter().copied().filter(|byte| *byte != b'\r').collect());
    }
    let mut rest = inside;
    let mut bytes = Vec::with_capacity(inside.len());
    while !rest.is_empty() {
        match take_unit(&mut rest, b'"')? {
            LiteralUnit::Byte(byte) => bytes.push(byte),
            LiteralUnit::Character(character) => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Some(bytes)
}

pub fn character(literal: &[u8]) -> Option<Number> {
    let mut inside = literal.get(1..literal.len() - 1)?;
    let code = match take_unit(&mut inside, b'\'')? {
        LiteralUnit::Byte(byte) => u32::from(byte),
        LiteralUnit::Character(character) => character.into(),
    };
    inside.is_empty().then(|| Number::whole(code.into()))
}

enum LiteralUnit {
    Byte(u8),
    Character(char),
}

/// Takes one character or escape from the front of `text`.
fn take_unit(text: &mut &[u8], quote: u8) -> Option<LiteralUnit> {
    let code = |start: usize, count: usize, base: u32| {
        let digits = text.get(start..start + count)?;
        digits.iter().try_fold(0, |code, digit| Some(code * base + char::from(*digit).to_digit(base)?))
    };
    let (unit, length) = match **text {
        [b'\\', b'x', ..] => (LiteralUnit::Byte(code(2, 2, 16)? as u8), 4),
        [b'\\', b'0'..=b'7', ..] => (LiteralUnit::Byte(code(1, 3, 8)?.try_into().ok()?), 4),
        [b'\\', b'u', ..] => (LiteralUnit::Character(char::from_u32(code(2, 4, 16)?)?), 6),
        [b'\\', b'U', ..] => (LiteralUnit::Character(char::from_u32(code(2, 8, 16)?)?), 10),
        [b'\\', itself, ..] if itself == quote || itself == b'\\' => (LiteralUnit::Byte(itself), 2),
        [b'\\', letter, ..] => (LiteralUnit::Byte(7 + b"abtnvfr".iter().position(|known| *known == letter)? as u8), 2),
        [] => return None,
        _ => match bstr::decode_utf8(*text) {
            (Some(character), length) => (LiteralUnit::Character(character), length),
            (None, _) => (LiteralUnit::Character(char::REPLACEMENT_CHARACTER), 1),
        },
    };
    *text = &text[length..];
    Some(unit)
}

pub fn number(literal: &[u8]) -> Option<Number> {
    if let Some(parts) = literal.strip_suffix(b"i") {
        return complex(parts);
    }
    // Go tells a float from an integer by the letters in the literal, and so takes `-0x1e` for a float.
    let marks: &[u8] = if let [b'0', b'x' | b'X', ..] = literal { b"pP" } else { b".eEpP" };
    let looks_like_float = literal.iter().any(|byte| marks.contains(byte));
    match (parse_int(literal), looks_like_float) {
        (Some(whole), false) => Some(Number::whole(whole)),
        (Some(whole), true) => Some(Number { untyped: Some(Value::Float(whole as f64)), ..Number::whole(whole) }),
        (None, false) => {
            parse_uint(literal).map(|huge| Number { untyped: None, integer: None, float: Some(huge as f64) })
        }
        (None, true) => parse_float(literal).map(|float| Number::new(Value::Float(float), Some(float))),
    }
}

/// Reads a complex literal without its final `i`, such as `2` or `1+2`.
fn complex(parts: &[u8]) -> Option<Number> {
    let is_joint = |at: &usize| b"+-".contains(&parts[*at]) && !b"eEpP".contains(&parts[at - 1]);
    let (real, imaginary) = match (1..parts.len()).find(is_joint) {
        Some(joint) => (parse_float(&parts[..joint])?, parse_float(&parts[joint..])?),
        None => (0.0, parse_float(parts)?),
    };
    Some(Number::new(Value::Complex(real, imaginary), (imaginary == 0.0).then_some(real)))
}

impl Number {
    fn whole(number: i64) -> Self {
        Self { untyped: Some(Value::Int(number)), integer: Some(number), float: Some(number as f64) }
    }

    fn new(untyped: Value, float: Option<f64>) -> Self {
        let whole = float.filter(|float| float.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(float));
        Self { untyped: Some(untyped), integer: whole.map(|float| float as i64), float }
    }
}
