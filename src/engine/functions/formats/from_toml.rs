//! Reads TOML into the Go types that Helm gives it.

use toml::de::{DeTable, DeValue};

use crate::engine::functions::dates::{Time, Zone};
use crate::engine::value::{Element, List, Map, Str, Type, Value};

static TABLES: Type = Type::plain("[]map[string]interface {}", Element::Any);

/// Go's TOML library marks a time without an offset, a date alone and a time of day alone by these zone names.
const LOCAL_DATE_TIME: &str = "datetime-local";
const LOCAL_DATE: &str = "date-local";
const LOCAL_TIME: &str = "time-local";

pub fn read(bytes: &Str) -> Result<Map, String> {
    let at = |offset: usize, problem: &str| {
        let line = bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count() + 1;
        format!("toml: line {line}: {problem}")
    };
    let text = str::from_utf8(bytes).map_err(|error| at(error.valid_up_to(), "invalid UTF-8 byte"))?;
    let parsed = DeTable::parse(text).map_err(|error| match other_format(text) {
        Some(problem) => at(0, &problem),
        None => at(error.span().map_or(0, |span| span.start), error.message()),
    })?;
    table(parsed.get_ref(), text).map_err(|offset| at(offset, "this number or time is out of range"))
}

/// Reproduces Helm's error for text that fails at its first key. Templates compare it to tell TOML from other formats.
fn other_format(text: &str) -> Option<String> {
    let is_bare = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    match text.trim_start_matches(is_bare).trim_start_matches([' ', '\t']).chars().next() {
        _ if text.starts_with(['#', '[', '"', '\'', '\u{feff}']) || text.starts_with(char::is_whitespace) => None,
        None => Some("unexpected EOF; expected key separator '='".into()),
        Some('.' | '=') => None,
        Some(other) => Some(format!("expected '.' or '=', but got {other:?} instead")),
    }
}

/// Converts a table, or fails with the offset of a value that Go cannot hold. The parser has bounded the depth.
fn table(entries: &DeTable<'_>, text: &str) -> Result<Map, usize> {
    entries.iter().map(|(key, entry)| Ok((&**key.get_ref(), value(entry, text)?))).collect()
}

fn value(entry: &toml::Spanned<DeValue<'_>>, text: &str) -> Result<Value, usize> {
    let converted = match entry.get_ref() {
        DeValue::String(string) => Some(string.as_ref().into()),
        DeValue::Boolean(boolean) => Some((*boolean).into()),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Value::Int64),
        DeValue::Float(float) => {
            let in_range = |number: &f64| !number.is_infinite() || float.as_str().ends_with("inf");
            float.as_str().parse().ok().filter(in_range).map(Value::Float)
        }
        DeValue::Datetime(_) => time(entry.get_ref()).map(Value::object),
        DeValue::Table(entries) => Some(table(entries, text)?.into()),
        DeValue::Array(items) => {
            let list = items.iter().map(|item| value(item, text)).collect::<Result<List, _>>()?;
            let is_under_headers = items.first().is_some_and(|first| {
                first.get_ref().is_table() && text.get(first.span()).is_some_and(|source| !source.starts_with('{'))
            });
            Some(if is_under_headers { list.with_type(&TABLES) } else { list }.into())
        }
    };
    converted.ok_or(entry.span().start)
}

fn time(entry: &DeValue<'_>) -> Option<Time> {
    let parts = entry.as_datetime()?;
    let local = |name: &str| Zone::Fixed { name: name.into(), offset: 0 };
    let offset = match parts.offset.map(|offset| offset.to_string()).as_deref() {
        None | Some("Z") => 0,
        Some(offset) => jiff::fmt::strtime::parse("%:z", offset).ok()?.offset()?.seconds(),
    };
    let zone = match (parts.date, parts.time, parts.offset) {
        (_, _, Some(_)) if offset == 0 => Zone::Utc,
        (_, _, Some(_)) => Zone::Fixed { name: "".into(), offset },
        (None, ..) => local(LOCAL_TIME),
        (_, None, _) => local(LOCAL_DATE),
        _ => local(LOCAL_DATE_TIME),
    };
    let (year, month, day) = parts.date.map_or((0, 1, 1), |date| (date.year as i16, date.month as i8, date.day as i8));
    let (hour, minute, second) =
        parts.time.map_or((0, 0, 0), |time| (time.hour as i8, time.minute as i8, time.second.unwrap_or(0) as i8));
    let civil = jiff::civil::DateTime::new(year, month, day, hour, minute, second, 0).ok()?;
    let seconds = civil.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_secs() - i64::from(offset);
    Some(Time { seconds, nanos: parts.time.and_then(|time| time.nanosecond).unwrap_or(0), zone })
}

/// Cuts an RFC 3339 text down to the date or time of day that was written, if the time was read from TOML.
pub fn local_part<'a>(time: &Value, rfc3339: &'a [u8]) -> &'a [u8] {
    let local = rfc3339.strip_suffix(b"Z").unwrap_or(rfc3339);
    let mut halves = local.split(|&byte| byte == b'T');
    match time.as_object::<Time>().map(|time| time.zone.name()) {
        Some(LOCAL_DATE_TIME) => local,
        Some(LOCAL_DATE) => halves.next().unwrap_or(local),
        Some(LOCAL_TIME) => halves.next_back().unwrap_or(local),
        _ => rfc3339,
    }
}
