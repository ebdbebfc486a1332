//! Implements `eq`, `lt` and the other comparisons. Integers of any kind compare with each other, and no other two
//! kinds do.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{BuiltinError, Result};
use crate::engine::value::Value;

pub fn equals_any(value: &Value, candidates: &[Value]) -> Result<bool> {
    for candidate in candidates {
        if equal(value, candidate)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn equal(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Ok(left == right),
        (Value::Nil, other) | (other, Value::Nil) => Ok(can_be_and_is_nil(other)),
        (Value::Bool(_), Value::Bool(_)) | (Value::Complex(..), Value::Complex(..)) => Ok(left == right),
        (Value::Map(_), Value::Map(_)) | (Value::List(_) | Value::Bytes(_), Value::List(_) | Value::Bytes(_)) => {
            match (can_be_and_is_nil(left), can_be_and_is_nil(right)) {
                (false, false) => Err(BuiltinError::about(right, format!("non-comparable type {}", right.type_name()))),
                (left, right) => Ok(left == right),
            }
        }
        (Value::Object(first), Value::Object(second))
            if left.kind() == right.kind() && first.underlying().is_none() =>
        {
            Ok(if left.kind() == "ptr" { Rc::ptr_eq(first, second) } else { left == right })
        }
        _ => Ok(order(left, right)? == Some(Ordering::Equal)),
    }
}

fn can_be_and_is_nil(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    }
}

/// Orders two values, or returns `None` if either is NaN.
pub fn order(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Ok(Some(left.cmp(right))),
        (Value::Float(left), Value::Float(right)) => Ok(left.partial_cmp(right)),
        (Value::Object(object), _) if let Some(left) = object.underlying() => order(&left, right),
        (_, Value::Object(object)) if let Some(right) = object.underlying() => order(left, &right),
        _ => match (left.as_integer(), right.as_integer()) {
            (Some(left), Some(right)) => Ok(Some(left.cmp(&right))),
            _ => Err(incomparable(left, right)),
        },
    }
}

#[cold]
fn incomparable(left: &Value, right: &Value) -> Box<BuiltinError> {
    let is_number = |value: &Value| matches!(value, Value::Float(_)) || value.as_integer().is_some();
    let advice =
        if is_number(left) && is_number(right) { "; numbers in values are float64: convert with int" } else { "" };
    let message = format!("incompatible types for comparison: {} and {}{advice}", left.type_name(), right.type_name());
    BuiltinError::about(if left.is_nil() { left } else { right }, message)
}
