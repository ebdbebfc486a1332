//! Our values as the JSON that Handlebars works on.

use serde_json::Value as Json;

use crate::value::{Numbers, Value, json};

pub fn from_value(value: &Value) -> Result<Json, String> {
    if value.as_string().is_some_and(|text| text.to_str().is_none()) {
        return Err("the result is not UTF-8 text: pass it to b64enc".to_owned());
    }
    let mut converted = json::to_serde(value).map_err(|error| error.to_string())?;
    make_whole(&mut converted);
    Ok(converted)
}

pub fn to_value(json: &Json) -> Value {
    json::from_serde(json, Numbers::Whole)
}

/// Values files give floats, but `3` is to print as `3`, and to equal the literal.
fn make_whole(json: &mut Json) {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let mut pending = vec![json];
    while let Some(json) = pending.pop() {
        match json {
            Json::Array(items) => pending.extend(items),
            Json::Object(entries) => pending.extend(entries.values_mut()),
            Json::Number(number) if number.is_f64() => {
                if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT) {
                    *number = (whole as i64).into();
                }
            }
            _ => {}
        }
    }
}
