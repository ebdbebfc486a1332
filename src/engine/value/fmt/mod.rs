//! Implements Go's `fmt`, which writes values for `print` and `printf`.

mod directive;
mod float;
mod printer;
mod quote;
mod scalar;

pub use directive::sprintf;
pub use float::write_float;
use printer::Printer;
pub use quote::{characters, is_printable, write_quoted};
use scalar::FormatSpec;

use super::{Depth, Str, TooDeep, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
    #[error("the output would be larger than {limit} bytes (the limit is --max-output)")]
    TooLarge { limit: usize },
}

/// Appends the value as `%v` prints it.
pub fn write_value(output: &mut Vec<u8>, value: &Value) -> Result<(), TooDeep> {
    // With no limit on the size, the only possible failure is too deep a value.
    write_value_within(output, value, usize::MAX).map_err(|_| TooDeep)
}

/// Works like [`write_value`], but gives up on a list or a map once `output` is longer than `limit`.
pub fn write_value_within(output: &mut Vec<u8>, value: &Value, limit: usize) -> Result<(), FormatError> {
    match value {
        Value::String(string) => output.extend_from_slice(string),
        Value::Int(number) | Value::Int64(number) => write_integer(output, *number),
        Value::Float(number) => write_float(output, *number, b'g', None),
        _ => Printer { output, limit }.argument(value, FormatSpec::default(), Depth::top())?,
    }
    Ok(())
}

/// Formats the value as `%v` prints it.
pub fn to_string(value: &Value) -> Result<Str, TooDeep> {
    if let Value::String(string) = value {
        return Ok(string.clone());
    }
    let mut output = Vec::new();
    write_value(&mut output, value)?;
    Ok(output.into())
}

/// Implements Go's `Sprint`, which puts a space between two values if neither is a string.
pub fn sprint(values: &[Value], limit: usize) -> Result<Vec<u8>, FormatError> {
    let mut output = Vec::new();
    let mut after_string = true;
    for value in values {
        let is_string = value.kind() == "string";
        if !is_string && !after_string {
            output.push(b' ');
        }
        write_value_within(&mut output, value, limit)?;
        after_string = is_string;
    }
    Ok(output)
}

/// Implements Go's `Sprintln`.
pub fn sprintln(values: &[Value], limit: usize) -> Result<Vec<u8>, FormatError> {
    let mut output = Vec::new();
    for value in values {
        write_value_within(&mut output, value, limit)?;
        output.push(b' ');
    }
    output.pop();
    output.push(b'\n');
    Ok(output)
}

pub fn write_integer(output: &mut Vec<u8>, number: i64) {
    if number < 0 {
        output.push(b'-');
    }
    let start = output.len();
    let mut rest = number.unsigned_abs();
    loop {
        output.push(b'0' + (rest % 10) as u8);
        rest /= 10;
        if rest == 0 {
            break output[start..].reverse();
        }
    }
}
