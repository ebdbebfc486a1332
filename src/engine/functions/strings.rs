//! Implements Sprig's functions that test, cut, join and quote strings. Lengths and positions count bytes.

use bstr::ByteSlice;

use super::{Call, Function, Rest, Result, cast, functions, runes};
use crate::engine::value::{List, Map, Str, Type, Value, fmt};

pub static FUNCTIONS: &[Function] = functions! {
    "contains" => |part: Str, text: Str| text.contains_str(part),
    "hasPrefix" => |prefix: Str, text: Str| text.starts_with(&prefix),
    "hasSuffix" => |suffix: Str, text: Str| text.ends_with(&suffix),
    "trim" => |text: Str| text.share(runes::trim(&text, char::is_whitespace)),
    "trimAll" | "trimall" => trim_all,
    "trimPrefix" => |prefix: Str, text: Str| text.share(text.strip_prefix(&*prefix).unwrap_or(&text)),
    "trimSuffix" => |suffix: Str, text: Str| text.share(text.strip_suffix(&*suffix).unwrap_or(&text)),
    "trunc" => truncate,
    "substr" => substring,
    "nospace" => without_spaces,
    "initials" => initials,
    "repeat" => repeat,
    "replace" => replace,
    "quote" => quote,
    "squote" => single_quote,
    "cat" => |values: Rest<Value>| spaced(&values, |text, value| Ok(fmt::write_value(text, value)?)),
    "join" => join,
    "splitList" => |separator: Str, text: Str| List::of_strings(split(&text, &separator, usize::MAX)),
    "split" => |separator: Str, text: Str| split_to_map(separator, -1, text),
    "splitn" => split_to_map,
    "plural" => |one: Str, many: Str, count: i64| if count == 1 { one } else { many },
    "hello" => || "Hello!",
};

fn trim_all(unwanted: Str, text: Str) -> Str {
    let mut unwanted: Vec<char> = runes::decode(&unwanted).collect();
    unwanted.sort_unstable();
    text.share(runes::trim(&text, |rune| unwanted.binary_search(&rune).is_ok()))
}

/// Keeps the first `length` bytes, or the last if that is negative.
fn truncate(length: i64, text: Str) -> Str {
    let kept = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    text.slice(if length < 0 { text.len() - kept..text.len() } else { 0..kept })
}

/// Implements Sprig's `substr`. An `end` out of bounds stands for the end of the text, unless `start` is negative.
fn substring(start: i64, end: i64, text: Str) -> Result<Str> {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), end) => text.get(start..end.unwrap_or(usize::MAX).min(text.len())),
        (Err(_), end) => end.ok().and_then(|end| text.get(..end)),
    };
    let part = part.ok_or_else(|| format!("slice bounds out of range [{start}:{end}] with length {}", text.len()))?;
    Ok(text.share(part))
}

/// Sprig reads each byte as a character here, which garbles text outside ASCII if anything is removed.
fn without_spaces(text: Str) -> Str {
    if !text.iter().any(is_space) {
        return text;
    }
    text.iter().filter(|byte| !is_space(byte)).map(|&byte| char::from(byte)).collect::<String>().into()
}

/// Returns each word's first letter. Sprig reads each byte as a character here, which garbles text outside ASCII.
fn initials(text: Str) -> String {
    text.as_bytes().split(is_space).filter_map(|word| word.first().copied().map(char::from)).collect()
}

fn is_space(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn repeat(call: &mut Call, count: i64, text: Str) -> Result<Vec<u8>> {
    let count = usize::try_from(count).map_err(|_| format!("negative repeat count {count}"))?;
    call.check_size(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

fn replace(call: &mut Call, old: Str, new: Str, text: Str) -> Result<Str> {
    let count = if old.is_empty() { runes::decode(&text).count() + 1 } else { text.find_iter(&old).count() };
    if count == 0 {
        return Ok(text);
    }
    let size = count.saturating_mul(new.len()).saturating_add(text.len() - count * old.len());
    call.check_size(size)?;
    let mut replaced = Vec::with_capacity(size);
    if old.is_empty() {
        replaced.extend_from_slice(&new);
        runes::with_bytes(&text).for_each(|(_, bytes)| replaced.extend(bytes.iter().chain(new.iter())));
    } else {
        text.replace_into(&old, &new, &mut replaced);
    }
    Ok(replaced.into())
}

fn quote(values: Rest<Value>) -> Result<Vec<u8>> {
    spaced(&values, |text, value| {
        fmt::write_quoted(text, &cast::to_string(value)?);
        Ok(())
    })
}

fn single_quote(values: Rest<Value>) -> Result<Vec<u8>> {
    spaced(&values, |text, value| {
        text.push(b'\'');
        fmt::write_value(text, value)?;
        text.push(b'\'');
        Ok(())
    })
}

/// Writes the values that are not nil, with spaces between them.
fn spaced(values: &[Value], write: impl Fn(&mut Vec<u8>, &Value) -> Result<()>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for (index, value) in values.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            text.push(b' ');
        }
        write(&mut text, value)?;
    }
    Ok(text)
}

fn join(call: &mut Call, separator: Str, list: Value) -> Result<Vec<u8>> {
    let parts = cast::to_strings(&list)?;
    let separators = separator.len().saturating_mul(parts.len().saturating_sub(1));
    call.check_size(parts.iter().fold(separators, |size, part| size.saturating_add(part.len())))?;
    Ok(bstr::join(separator, parts))
}

/// Splits into a map with the keys `_0`, `_1` and so on. A negative limit means no limit.
fn split_to_map(separator: Str, limit: i64, text: Str) -> Map {
    let parts = split(&text, &separator, usize::try_from(limit).unwrap_or(usize::MAX)).into_iter().enumerate();
    parts.map(|(index, part)| (format!("_{index}"), part)).collect::<Map>().with_type(&Type::STRING_MAP)
}

/// Splits into at most `limit` parts, of which the last holds all that is left. An empty separator splits into
/// characters.
fn split(text: &Str, separator: &[u8], limit: usize) -> Vec<Str> {
    if !separator.is_empty() {
        return text.splitn_str(limit, separator).map(|part| text.share(part)).collect();
    }
    let mut rest = text.as_bytes();
    let mut parts = Vec::new();
    for (_, bytes) in runes::with_bytes(text).take(limit) {
        parts.push(text.share(if parts.len() + 1 == limit { rest } else { bytes }));
        rest = &rest[bytes.len()..];
    }
    parts
}
