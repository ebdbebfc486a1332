//! Implements Sprig's deep merges. They write into the first map, and share nested maps instead of copying them.

use super::{Function, Rest, Result, functions};
use crate::engine::value::{Depth, Element, Map, Type, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "merge" | "mustMerge" => |target: Map, sources: Rest<Map>| merge_all(target, &sources, Winner::Target),
    "mergeOverwrite" | "mustMergeOverwrite" =>
        |target: Map, sources: Rest<Map>| merge_all(target, &sources, Winner::Source),
};

/// Says which map's value is kept when both have a key, unless both values are maps.
#[derive(Clone, Copy, PartialEq)]
enum Winner {
    /// The target's value is kept unless it is empty, as `false` and `0` are. A nil in the source is skipped.
    Target,
    Source,
}

fn merge_all(mut target: Map, sources: &[Map], winner: Winner) -> Result<Map> {
    for source in sources.iter().filter(|source| !source.is_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge(&target, source, winner, Depth::top())?;
    }
    Ok(target.with_type(&Type::MAP))
}

fn merge(target: &Map, source: &Map, winner: Winner, depth: Depth) -> Result<()> {
    if target.is_nil() || target.is_same(source) {
        return Ok(());
    }
    for (key, offered) in source.unsorted_entries() {
        let is_taken = match (target.get_str(&key), &offered) {
            (_, Value::Nil) => winner == Winner::Source,
            (Some(Value::Map(held)), Value::Map(offered)) => {
                depth.descend(|depth| merge(&held, offered, winner, depth))?;
                held.is_empty()
            }
            (held, _) => winner == Winner::Source || !held.is_some_and(|held| held.is_true()),
        };
        if is_taken {
            check_assignable(target.go_type(), source.go_type())?;
            target.insert(key, offered);
        }
    }
    Ok(())
}

fn check_assignable(target: &Type, source: &Type) -> Result<()> {
    if target.element == Element::Any || target.element == source.element {
        return Ok(());
    }
    Err(format!("cannot merge a {} into a {}", source.name, target.name).into())
}
