//! Implements Sprig's dictionary functions. Where Go's order is random, ours is sorted by key.

use super::{Function, Rest, Result, cast, functions};
use crate::engine::value::{List, Map, Str, Type, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "dict" => dict,
    "get" => |map: Map, key: Str| map.get_str(&key).unwrap_or_else(|| Str::EMPTY.into()),
    "hasKey" => |map: Map, key: Str| map.contains_key(key),
    "dig" => dig,
    "set" => set,
    "unset" => unset,
    "keys" => |maps: Rest<Map>| List::of_strings(maps.iter().flat_map(Map::keys)),
    "values" => |map: Map| map.entries().into_iter().map(|(_, value)| value).collect::<List>(),
    "pluck" => |key: Str, maps: Rest<Map>| maps.iter().filter_map(|map| map.get_str(&key)).collect::<List>(),
    "pick" => |map: Map, keys: Rest<Str>| keys.iter().filter_map(|key| Some((key, map.get_str(key)?))).collect::<Map>(),
    "omit" => omit,
};

/// A last key without a value gets an empty string.
fn dict(arguments: Rest<Value>) -> Result<Map> {
    let map = Map::with_capacity(arguments.len().div_ceil(2));
    let mut arguments = arguments.into_iter();
    while let Some(key) = arguments.next() {
        map.insert(cast::to_string(&key)?, arguments.next().unwrap_or_else(|| Str::EMPTY.into()));
    }
    Ok(map)
}

fn dig(arguments: Rest<Value>) -> Result<Value> {
    let [keys @ .., default, root] = &*arguments else { return Err(DIG_USAGE.into()) };
    if keys.is_empty() {
        return Err(DIG_USAGE.into());
    }
    if let Some(other) = keys.iter().find(|key| key.as_string().is_none()) {
        return Err(format!("a key must be a string; got {}", other.type_name()).into());
    }
    let mut found = root.clone();
    for key in keys.iter().filter_map(Value::as_string) {
        match plain_map(&found)?.get_str(key) {
            Some(inner) => found = inner,
            None => return Ok(default.clone()),
        }
    }
    Ok(found)
}

const DIG_USAGE: &str = "dig needs at least three arguments: keys, a default and a map";

/// Checks that the value is exactly `map[string]interface {}`, as `dig` does. Other functions also take named map
/// types.
fn plain_map(value: &Value) -> Result<&Map> {
    let advice = match value {
        Value::Map(map) if *map.go_type() == Type::MAP => return Ok(map),
        Value::Map(map) if map.go_type().methods.iter().any(|method| method.name == "AsMap") => "; use its .AsMap",
        _ => "",
    };
    Err(format!("interface conversion: interface {{}} is {}, not {}{advice}", value.type_name(), Type::MAP.name).into())
}

fn set(map: Map, key: Str, value: Value) -> Result<Map> {
    if map.is_nil() {
        return Err("assignment to entry in nil map".into());
    }
    map.insert(key, value);
    Ok(map.with_type(&Type::MAP))
}

fn unset(map: Map, key: Str) -> Map {
    map.remove(key);
    map.with_type(&Type::MAP)
}

fn omit(map: Map, keys: Rest<Str>) -> Map {
    let kept = if map.is_nil() { Map::new() } else { map.shallow_copy() };
    keys.into_iter().fold(kept.with_type(&Type::MAP), unset)
}
