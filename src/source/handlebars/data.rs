//! This module converts our values to the JSON that the handlebars crate works on.

use serde_json::Value as Json;

use crate::engine::value::{Depth, Value, json};

const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub fn to_json(value: &Value) -> Result<Json, String> {
    if value.as_string().is_some_and(|text| text.to_str().is_none()) {
        return Err("the result is not UTF-8 text: pass it to b64enc".to_owned());
    }
    convert(value, Depth::top()).map_err(|error| error.to_string())
}

/// Walks maps and lists itself, because serde_json's reader stops at 128 levels.
fn convert(value: &Value, depth: Depth) -> Result<Json, json::Error> {
    match value {
        Value::Int(number) | Value::Int64(number) => Ok((*number).into()),
        // Values files give floats, but `3` must print as `3`, and equal the literal.
        Value::Float(number) if number.fract() == 0.0 && number.abs() <= LARGEST_EXACT => Ok((*number as i64).into()),
        Value::String(text) if let Some(text) = text.to_str() => Ok(text.into()),
        Value::List(items) if !items.is_nil() => {
            depth.descend(|depth| items.iter().map(|item| convert(item, depth)).collect())
        }
        Value::Map(map) if !map.is_nil() => depth.descend(|depth| {
            map.entries().iter().map(|(key, entry)| Ok((key.to_string(), convert(entry, depth)?))).collect()
        }),
        _ => json::to_serde(value),
    }
}

/// Formats a value for the output. Lists and maps print as JSON, which is YAML too.
pub fn to_text(data: &Json) -> String {
    match data {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        _ => data.to_string(),
    }
}
