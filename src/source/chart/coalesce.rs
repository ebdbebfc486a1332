//! This module fills in values from the defaults of a chart and its subcharts.
//!
//! Charts depend on how Helm does this to the letter, down to which maps end up shared between subcharts.

use super::load::Chart;
use crate::engine::value::{Depth, Map, TooDeep, Value};
use crate::source::error::{Error, Result};

/// This says what happens when a value is null and also has a default.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// The null removes the default, and is removed itself. Nulls among the defaults are removed too.
    Delete,
    /// The null is kept, to take effect in a later step.
    Stay,
}

/// Returns `given` with the defaults filled in, and each subchart's values under its name. `given` is not changed, but
/// the result shares those of its entries that the chart adds nothing to.
pub fn with_defaults(chart: &Chart, given: &Map, nulls: Nulls) -> Result<Map> {
    let values = given.shallow_copy();
    for (key, value) in given.unsorted_entries() {
        if key == "global" || chart.values.contains_key(&key) || chart.has_subchart(&key) {
            values.insert(key, value.deep_copy()?);
        }
    }
    fill_chart(chart, &values, nulls)?;
    Ok(values)
}

/// Adds to `values` what only `defaults` has, at any depth.
pub fn fill(values: &Map, defaults: &Map, nulls: Nulls) -> Result<(), TooDeep> {
    fill_at(values, defaults, nulls, Depth::top())
}

fn fill_chart(chart: &Chart, values: &Map, nulls: Nulls) -> Result<()> {
    for (key, default) in chart.values.unsorted_entries() {
        match (values.get_str(&key), default) {
            (None, Value::Nil) if nulls == Nulls::Delete => {}
            (None, default) => _ = values.insert(key, copy_default(&default, nulls, Depth::top())?),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => _ = values.remove(key),
            (Some(Value::Map(section)), default @ Value::Map(_)) => {
                // Nulls in a subchart's section are meant for that subchart's own defaults.
                let nulls = if chart.has_subchart(&key) { Nulls::Stay } else { nulls };
                let default = copy_default(&default, nulls, Depth::top())?;
                default.as_map().map_or(Ok(()), |default| fill(&section, default, nulls))?;
            }
            _ => {}
        }
    }

    for subchart in &chart.subcharts {
        let name = subchart.name();
        let Value::Map(section) = values.get(name).unwrap_or_else(|| Map::new().into()) else {
            return Err(Error::new(format_args!("the value {name} must be a map: it holds the values of a subchart"))
                .help("to turn a subchart off, use its condition or tags"));
        };
        values.insert(name, section.clone());
        pass_globals(values, &section)?;
        fill_chart(subchart, &section, nulls)?;
    }
    Ok(())
}

fn fill_at(values: &Map, defaults: &Map, nulls: Nulls, depth: Depth) -> Result<(), TooDeep> {
    let nullified = values.unsorted_entries().into_iter().filter(|(_, value)| value.is_nil());
    for (key, default) in defaults.unsorted_entries() {
        match (values.get_str(&key), default) {
            (None, default) => _ = values.insert(key, default),
            (Some(Value::Nil), default) if nulls == Nulls::Delete && !default.is_nil() => _ = values.remove(key),
            (Some(Value::Map(inner)), Value::Map(default)) => {
                depth.descend(|depth| fill_at(&inner, &default, nulls, depth))?;
            }
            _ => {}
        }
    }
    // Helm also writes the nulls into the defaults. That matters when those are a subchart's imported values.
    nullified.for_each(|(key, null)| _ = defaults.insert(key, null));
    Ok(())
}

/// Lays the parent's `global` over the subchart's. A key that is a map on one side only stays as the subchart has it.
fn pass_globals(parent: &Map, section: &Map) -> Result<(), TooDeep> {
    let globals = |values: &Map| values.get("global").unwrap_or_else(|| Map::new().into());
    let (Value::Map(passed), Value::Map(own)) = (globals(parent), globals(section)) else { return Ok(()) };
    for (key, value) in passed.unsorted_entries() {
        match (value, own.get_str(&key)) {
            (Value::Map(above), None) => _ = own.insert(key, above.shallow_copy()),
            (Value::Map(above), Some(Value::Map(below))) => {
                let merged = above.shallow_copy();
                fill(&merged, &below, Nulls::Stay)?;
                own.insert(key, merged);
            }
            (Value::Map(_), Some(_)) | (_, Some(Value::Map(_))) => {}
            (value, _) => _ = own.insert(key, value),
        }
    }
    section.insert("global", own);
    Ok(())
}

/// Copies a default, without its null entries if `nulls` deletes them. Nulls inside lists always stay.
fn copy_default(default: &Value, nulls: Nulls, depth: Depth) -> Result<Value, TooDeep> {
    let (Value::Map(map), Nulls::Delete) = (default, nulls) else { return default.deep_copy() };
    let copy = Map::with_capacity(map.len());
    for (key, value) in map.unsorted_entries().into_iter().filter(|(_, value)| !value.is_nil()) {
        copy.insert(key, depth.descend(|depth| copy_default(&value, nulls, depth))?);
    }
    Ok(copy.into())
}
