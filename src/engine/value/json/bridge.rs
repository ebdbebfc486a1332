//! Converts values to and from those of `serde_json`.

use serde_json::Value as Json;

use super::{Error, Style, write};
use crate::engine::value::{List, Map, Numbers, Value, with_stack};

pub fn from_serde(json: &Json, numbers: Numbers) -> Value {
    with_stack(|| match json {
        Json::Null => Value::Nil,
        Json::Bool(boolean) => Value::Bool(*boolean),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if numbers == Numbers::Whole => Value::Int64(whole),
            _ => number.as_f64().into(),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(|item| from_serde(item, numbers)).collect::<List>().into(),
        Json::Object(members) => {
            members.iter().map(|(key, member)| (key.as_str(), from_serde(member, numbers))).collect::<Map>().into()
        }
    })
}

/// Writes the value as JSON and reads it back. So a whole float becomes an integer.
pub fn to_serde(value: &Value) -> Result<Json, Error> {
    serde_json::from_slice(&write(value, Style::Raw)?).map_err(|error| Error::UnsupportedValue(error.to_string()))
}
