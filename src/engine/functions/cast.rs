//! Implements Sprig's conversions, which turn whatever they cannot read into zero.

use std::num::IntErrorKind;

use bstr::ByteSlice;

use super::{Function, Int64, Result, functions};
use crate::engine::value::{List, Str, Type, Value, fmt, number};

pub static FUNCTIONS: &[Function] = functions! {
    "toString" => |value: Value| to_string(&value),
    "toStrings" => to_string_list,
    "int" => |value: Value| to_int(&value),
    "int64" => |value: Value| Int64(to_int(&value)),
    "float64" => |value: Value| to_float(&value),
    "atoi" => |text: Str| parse_decimal(&text),
    "toDecimal" => parse_octal,
};

pub fn to_string(value: &Value) -> Result<Str> {
    match value {
        Value::String(string) => Ok(string.clone()),
        Value::Bytes(bytes) => Ok(Str::clone(bytes)),
        other => Ok(fmt::to_string(other)?),
    }
}

/// Converts a list's items to strings, and skips nils. Any other value counts as a list of one.
pub fn to_strings(value: &Value) -> Result<Vec<Str>> {
    let list = to_list(value);
    let items = list.as_deref().unwrap_or(std::slice::from_ref(value));
    items.iter().filter(|item| !item.is_nil()).map(to_string).collect()
}

fn to_string_list(value: Value) -> Result<List> {
    match value {
        Value::List(list) if *list.go_type() == Type::STRINGS => Ok(list),
        other => to_strings(&other).map(List::of_strings),
    }
}

/// Reads any of Go's slice types as a list, the bytes of a file included.
pub fn to_list(value: &Value) -> Option<List> {
    match value {
        Value::List(list) => Some(list.clone()),
        Value::Bytes(bytes) => Some(bytes.iter().copied().map(Value::Byte).collect()),
        _ => None,
    }
}

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) | Value::Int64(number) => *number,
        Value::Uint64(number) => number.cast_signed(),
        Value::Byte(number) => (*number).into(),
        Value::Bool(boolean) => (*boolean).into(),
        // In Go, converting a float that does not fit depends on the processor. We give the result of x86-64.
        Value::Float(number) if number.is_nan() || *number >= i64::MAX as f64 => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::String(text) => number::parse_int(without_zero_fraction(text)).unwrap_or(0),
        Value::Object(object) if matches!(object.type_name(), "time.Month" | "time.Weekday") => {
            object.underlying().map_or(0, |number| to_int(&number))
        }
        _ => 0,
    }
}

pub fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Uint64(number) => *number as f64,
        Value::String(text) => number::parse_float(text).unwrap_or(0.0),
        other => to_int(other) as f64,
    }
}

fn without_zero_fraction(text: &[u8]) -> &[u8] {
    match text.trim_end_with(|c| c == '.').rsplit_once_str(".") {
        Some((whole, fraction)) if fraction.iter().all(|&digit| digit == b'0') => whole,
        _ => text,
    }
}

/// Reads a decimal integer. As in Go, one out of range becomes the largest or the smallest integer.
fn parse_decimal(text: &[u8]) -> i64 {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let magnitude = match digits.to_str_lossy().parse::<u64>() {
        _ if digits.starts_with(b"+") => 0,
        Ok(magnitude) => magnitude,
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => u64::MAX,
        Err(_) => 0,
    };
    if sign < 0 { 0_i64.saturating_sub_unsigned(magnitude) } else { 0_i64.saturating_add_unsigned(magnitude) }
}

fn parse_octal(value: Value) -> Result<Int64> {
    Ok(Int64(i64::from_str_radix(&fmt::to_string(&value)?.to_string_lossy(), 8).unwrap_or(0)))
}
