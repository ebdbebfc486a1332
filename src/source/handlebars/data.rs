//! The data that Handlebars works on: our values as JSON would have them, with whole numbers as integers.

use std::collections::HashMap;
use std::ptr;

use serde_json::Value as Json;

use crate::engine::value::{Depth, List, Map, Numbers, Str, TooDeep, Type, Value, json};

/// To a function these are the usual types. Their addresses mark what is data already, so nothing is converted twice.
static DATA_MAP: Type = Type::MAP;
static DATA_LIST: Type = Type::LIST;

const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Sprig's functions that write into their arguments.
const CHANGING: [&str; 6] = ["set", "unset", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"];

pub fn from_value(value: &Value) -> Result<Value, String> {
    if value.as_string().is_some_and(|text| text.to_str().is_none()) {
        return Err("the result is not UTF-8 text: pass it to b64enc".to_owned());
    }
    convert(value, Depth::top()).map_err(|error| error.to_string())
}

/// A map whose entries are data.
pub fn map(entries: Map) -> Value {
    entries.with_type(&DATA_MAP).into()
}

fn convert(value: &Value, depth: Depth) -> Result<Value, json::Error> {
    Ok(match value {
        Value::Nil | Value::Bool(_) | Value::Int64(_) => value.clone(),
        Value::String(text) if text.to_str().is_some() => value.clone(),
        Value::Int(number) => Value::Int64(*number),
        // Values files give floats, but `3` is to print as `3`, and to equal the literal.
        Value::Float(number) if number.fract() == 0.0 && number.abs() <= LARGEST_EXACT => Value::Int64(*number as i64),
        Value::Map(entries) if ptr::eq(entries.go_type(), &DATA_MAP) => value.clone(),
        Value::List(items) if ptr::eq(items.go_type(), &DATA_LIST) => value.clone(),
        Value::Map(entries) if !entries.is_nil() => {
            map(depth.descend(|depth| entries.try_map_values(|entry| convert(entry, depth)))?)
        }
        Value::List(items) if !items.is_nil() => {
            let items: List = depth.descend(|depth| items.iter().map(|item| convert(item, depth)).collect())?;
            items.with_type(&DATA_LIST).into()
        }
        _ => json::from_serde(&json::to_serde(value)?, Numbers::Whole),
    })
}

/// Lists and maps print as JSON, which is YAML too, where the crate would print `[object]`.
pub fn to_text(data: &Value) -> Result<String, String> {
    Ok(match data {
        Value::Nil => String::new(),
        Value::String(text) => text.to_string(),
        _ => to_json(data, Depth::top()).map_err(|error| error.to_string())?.to_string(),
    })
}

fn to_json(data: &Value, depth: Depth) -> Result<Json, json::Error> {
    match data {
        // A literal `1.0` keeps its fraction.
        Value::Float(number) if number.abs() <= LARGEST_EXACT => Ok((*number).into()),
        Value::List(items) => depth.descend(|depth| items.iter().map(|item| to_json(item, depth)).collect()),
        Value::Map(map) => depth.descend(|depth| {
            map.entries().iter().map(|(key, entry)| Ok((key.to_string(), to_json(entry, depth)?))).collect()
        }),
        _ => json::to_serde(data),
    }
}

/// Keeps a function from changing the context, by giving it copies of the maps that it could write into.
pub fn protect(function: &str, arguments: &mut [Value]) -> Result<(), TooDeep> {
    if !CHANGING.contains(&function) {
        return Ok(());
    }
    let mut copies = Vec::new();
    for argument in arguments {
        if let Value::Map(map) = argument {
            *map = changeable_copy(map);
            copies.push(map.clone());
        }
    }
    copy_where_they_meet(&copies, Depth::top())
}

/// A merge goes down only where two of its maps have a map under one key.
fn copy_where_they_meet(maps: &[Map], depth: Depth) -> Result<(), TooDeep> {
    let mut by_key: HashMap<Str, Vec<(&Map, Map)>> = HashMap::new();
    for outer in maps {
        for (key, value) in outer.unsorted_entries() {
            if let Value::Map(inner) = value {
                by_key.entry(key).or_default().push((outer, inner));
            }
        }
    }
    for (key, meeting) in by_key.into_iter().filter(|(_, meeting)| meeting.len() > 1) {
        let mut copies = Vec::new();
        for (outer, inner) in meeting {
            let copy = changeable_copy(&inner);
            outer.insert(key.clone(), copy.clone());
            copies.push(copy);
        }
        depth.descend(|depth| copy_where_they_meet(&copies, depth))?;
    }
    Ok(())
}

/// What is written into the copy need not be data, so the copy loses the mark.
fn changeable_copy(map: &Map) -> Map {
    let copy = map.shallow_copy();
    if ptr::eq(map.go_type(), &DATA_MAP) { copy.with_type(&Type::MAP) } else { copy }
}
