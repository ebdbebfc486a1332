//! Implements Sprig's list functions. Each `must` form fails just as its plain form does.

use std::ops::Range;

use foldhash::HashSet;

use super::{Function, Rest, Result, cast, functions};
use crate::engine::value::{Element, List, Type, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "list" | "tuple" => |items: Rest<Value>| items.into_iter().collect::<List>(),
    "concat" => concat,
    "append" | "mustAppend" | "push" | "mustPush" => append,
    "prepend" | "mustPrepend" => prepend,
    "first" | "mustFirst" => |list: Value| items(list).map(|items| items.first().cloned()),
    "last" | "mustLast" => |list: Value| items(list).map(|items| items.last().cloned()),
    "rest" | "mustRest" => |list: Value| items(list).map(|items| or_nil(items.split_first())),
    "initial" | "mustInitial" => |list: Value| items(list).map(|items| or_nil(items.split_last())),
    "slice" | "mustSlice" => slice,
    "chunk" | "mustChunk" => chunk,
    "reverse" | "mustReverse" => |list: Value| items(list).map(|items| items.iter().rev().cloned().collect::<List>()),
    "compact" | "mustCompact" => |list: Value| filter(list, |item| Ok(item.is_true())),
    "without" | "mustWithout" => without,
    "uniq" | "mustUniq" => unique,
    "has" | "mustHas" => has,
    "sortAlpha" => sort_as_strings,
};

static CHUNKS: Type = Type::plain("[][]interface {}", Element::Any);

fn items(list: Value) -> Result<List> {
    match list {
        Value::List(list) => Ok(list),
        other => cast::to_list(&other).ok_or_else(|| format!("expected a list; got {}", other.type_name()).into()),
    }
}

/// Joins the lists. As in Sprig, a result with no items is a nil list.
fn concat(lists: Rest<Value>) -> Result<List> {
    let mut all = Vec::new();
    for list in lists {
        all.extend_from_slice(&items(list)?);
    }
    Ok(if all.is_empty() { List::nil() } else { all.into() })
}

fn append(list: Value, item: Value) -> Result<List> {
    Ok(items(list)?.iter().cloned().chain([item]).collect())
}

fn prepend(list: Value, item: Value) -> Result<List> {
    Ok([item].into_iter().chain(items(list)?.iter().cloned()).collect())
}

fn or_nil(split: Option<(&Value, &[Value])>) -> List {
    split.map_or_else(List::nil, |(_, others)| others.to_vec().into())
}

/// Returns a part of the list, of the same type. An empty list gives nil, whatever the bounds.
fn slice(list: Value, bounds: Rest<Value>) -> Result<Value> {
    if let Value::Bytes(bytes) = &list {
        return Ok(slice_range(bytes.len(), &bounds)?.map(|range| Value::bytes(bytes.slice(range))).into());
    }
    let items = items(list)?;
    Ok(slice_range(items.len(), &bounds)?.map(|range| items.slice(range)).into())
}

fn slice_range(length: usize, bounds: &[Value]) -> Result<Option<Range<usize>>> {
    if length == 0 {
        return Ok(None);
    }
    let start = bounds.first().map_or(0, cast::to_int);
    let end = bounds.get(1).map_or(length as i64, cast::to_int);
    match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start <= end && end <= length => Ok(Some(start..end)),
        _ => Err(format!("slice bounds out of range [{start}:{end}] with length {length}").into()),
    }
}

fn chunk(size: i64, list: Value) -> Result<List> {
    let items = items(list)?;
    let width = usize::try_from(size.unsigned_abs()).unwrap_or(usize::MAX);
    // Sprig does not check the size, and some negative ones happen not to fail.
    let chunks: List = match items.len() {
        length if size > 0 || (length == 1 && size < -1) => {
            items.chunks(width).map(|chunk| chunk.to_vec().into()).collect()
        }
        length if length > 1 && length - 1 <= width => List::new(),
        _ => return Err(format!("the size of a chunk must be positive; got {size}").into()),
    };
    Ok(chunks.with_type(&CHUNKS))
}

fn without(list: Value, unwanted: Rest<Value>) -> Result<List> {
    filter(list, |item| Ok(!contains(&unwanted, item)?))
}

fn unique(list: Value) -> Result<List> {
    let mut strings = HashSet::default();
    let mut others = Vec::new();
    filter(list, |item| match item {
        Value::String(string) => Ok(strings.insert(string.clone())),
        _ if contains(&others, item)? => Ok(false),
        _ => {
            others.push(item.clone());
            Ok(true)
        }
    })
}

fn filter(list: Value, mut keep: impl FnMut(&Value) -> Result<bool>) -> Result<List> {
    let mut kept = Vec::new();
    for item in &items(list)? {
        if keep(item)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn has(wanted: Value, list: Value) -> Result<bool> {
    Ok(!list.is_nil() && contains(&items(list)?, &wanted)?)
}

fn contains(items: &[Value], wanted: &Value) -> Result<bool> {
    for item in items {
        if item.deep_equal(wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn sort_as_strings(list: Value) -> Result<List> {
    let mut strings = match list {
        // Sprig sorts a `[]string` in place, which every variable that holds it then shows.
        Value::List(list) if *list.go_type() == Type::STRINGS => return Ok(list.sort_strings_in_place()),
        Value::Nil => vec![cast::to_string(&list)?],
        _ => cast::to_strings(&list)?,
    };
    strings.sort_unstable();
    Ok(List::of_strings(strings))
}
