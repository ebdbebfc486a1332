//! Implements Sprig's functions for dates.

mod layout;
mod object;
mod parse;
mod time;

pub use time::{Time, Zone};

use super::durations::{Duration, SECOND};
use super::{Call, Function, functions};
use crate::engine::value::{Str, Value};

const HTML_LAYOUT: &str = "2006-01-02";

pub static FUNCTIONS: &[Function] = functions! {
    "now" => |call: &mut Call| Value::object(now(call)),
    "ago" => ago,
    "unixEpoch" => |time: Time| time.seconds.to_string(),
    "date" => |call: &mut Call, layout: Str, date: Value| date_in_zone(call, layout, date, Str::default()),
    "dateInZone" | "date_in_zone" => date_in_zone,
    "htmlDate" => |call: &mut Call, date: Value| date_in_zone(call, HTML_LAYOUT.into(), date, Str::default()),
    "htmlDateInZone" => |call: &mut Call, date: Value, zone: Str| date_in_zone(call, HTML_LAYOUT.into(), date, zone),
    "dateModify" | "date_modify" => date_modify,
    "mustDateModify" | "must_date_modify" => must_date_modify,
    "toDate" => |layout: Str, text: Str| Value::object(parse::parse(&layout, &text).unwrap_or(Time::ZERO)),
    "mustToDate" => |layout: Str, text: Str| parse::parse(&layout, &text).map(Value::object),
};

pub fn now(call: &mut Call) -> Time {
    Time::from_unix_nanos(call.now().as_nanosecond(), Zone::Utc)
}

fn ago(call: &mut Call, date: Value) -> String {
    let then = time_or_now(call, &date);
    now(call).since(&then).round(SECOND).to_string()
}

fn date_in_zone(call: &mut Call, layout: Str, date: Value, zone: Str) -> Vec<u8> {
    layout::format(&time_or_now(call, &date).in_zone(Zone::named(&zone.to_string_lossy())), &layout)
}

/// An integer is a Unix time. Anything else means now, even a string or a number from a values file.
fn time_or_now(call: &mut Call, date: &Value) -> Time {
    match date {
        Value::Int(seconds) | Value::Int64(seconds) => Time::from_unix(*seconds),
        _ => date.as_object().cloned().unwrap_or_else(|| now(call)),
    }
}

fn date_modify(change: Str, time: Time) -> Value {
    Value::object(time.plus(Duration::parse(&change.to_string_lossy()).unwrap_or_default()))
}

fn must_date_modify(change: Str, time: Time) -> Result<Value, String> {
    Ok(Value::object(time.plus(Duration::parse(&change.to_string_lossy())?)))
}
