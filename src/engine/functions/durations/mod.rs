//! Implements Sprig's and Helm's functions for durations.

mod duration;

use bstr::ByteSlice;
pub use duration::{DAY, Duration, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};

use super::dates::{Time, now};
use super::{Call, Function, Int64, Result, functions};
use crate::engine::value::{Method, Object, Parameter, Str, Value, number};

pub static FUNCTIONS: &[Function] = functions! {
    "duration" => seconds_as_text,
    "durationRound" => in_largest_unit,
    "mustToDuration" => |value: Value| convert(&value).map(Value::object),
    "durationNanoseconds" => |value: Value| Int64(or_zero(&value).0),
    "durationMicroseconds" => |value: Value| Int64(or_zero(&value).0 / MICROSECOND.0),
    "durationMilliseconds" => |value: Value| Int64(or_zero(&value).0 / MILLISECOND.0),
    "durationSeconds" => |value: Value| or_zero(&value).in_units_of(SECOND),
    "durationMinutes" => |value: Value| or_zero(&value).in_units_of(MINUTE),
    "durationHours" => |value: Value| or_zero(&value).in_units_of(HOUR),
    "durationDays" => |value: Value| or_zero(&value).in_units_of(HOUR) / 24.0,
    "durationWeeks" => |value: Value| or_zero(&value).in_units_of(HOUR) / 24.0 / 7.0,
    "durationRoundTo" => |value: Value, unit: Value| Value::object(or_zero(&value).round(or_zero(&unit))),
    "durationTruncateTo" => |value: Value, unit: Value| Value::object(or_zero(&value).truncate(or_zero(&unit))),
};

/// Implements Sprig's `duration`, which reads only a string or an `int64`. So a literal or a number from a values file
/// counts as zero.
fn seconds_as_text(seconds: Value) -> String {
    let seconds = match &seconds {
        Value::Int64(seconds) => *seconds,
        _ => seconds.as_str().and_then(|text| text.parse::<i128>().ok()).map_or(0, saturate),
    };
    Duration(seconds.wrapping_mul(SECOND.0)).to_string()
}

pub(super) fn saturate(number: i128) -> i64 {
    number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Implements Sprig's `durationRound`, which rounds down to the largest unit that is exceeded, and drops the sign.
fn in_largest_unit(call: &mut Call, value: Value) -> String {
    let duration = match (&value, value.as_object::<Time>()) {
        (_, Some(time)) => now(call).since(time),
        (Value::Int64(nanos), _) => Duration(*nanos),
        _ => value.as_str().and_then(|text| Duration::parse(text).ok()).unwrap_or_default(),
    };
    let nanos = duration.0.saturating_abs();
    let units = [(365 * DAY.0, "y"), (30 * DAY.0, "mo"), (DAY.0, "d"), (HOUR.0, "h"), (MINUTE.0, "m"), (SECOND.0, "s")];
    let largest = units.iter().find(|(size, _)| nanos > *size);
    largest.map_or_else(|| "0s".to_owned(), |(size, unit)| format!("{}{unit}", nanos / size))
}

fn or_zero(value: &Value) -> Duration {
    convert(value).unwrap_or_default()
}

/// Takes a duration, its text, or seconds as a number or as text.
fn convert(value: &Value) -> Result<Duration> {
    if let Some(duration) = value.as_object() {
        return Ok(*duration);
    }
    let from_float = |seconds: f64| {
        let nanos = seconds * SECOND.0 as f64;
        (nanos.abs() <= i64::MAX as f64).then_some(Duration(nanos as i64))
    };
    let duration = match (value, value.as_integer()) {
        (_, Some(seconds)) => i64::try_from(seconds * i128::from(SECOND.0)).ok().map(Duration),
        (Value::Float(seconds), _) => from_float(*seconds),
        (Value::String(text), _) => match Duration::parse(&text.trim().to_str_lossy()) {
            Ok(duration) => Some(duration),
            Err(_) => from_float(number::parse_float(text.trim()).ok_or_else(|| {
                format!("could not parse duration {text:?}: write it like \"1h30m\", or as a number of seconds")
            })?),
        },
        _ => return Err(format!("unsupported duration type {}", value.type_name()).into()),
    };
    duration.ok_or_else(|| "duration seconds overflow: a duration is at most 292 years".into())
}

impl Duration {
    const TYPE: &str = "time.Duration";
    pub(super) const AS_PARAMETER: &[Parameter] = &[Parameter::NamedInteger(Self::TYPE)];

    /// Converts the receiver of a method, or an argument that fits [`Self::AS_PARAMETER`].
    pub(super) fn of(value: &Value) -> Self {
        Self(value.as_integer().map_or(0, saturate))
    }
}

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        Self::TYPE
    }

    fn methods(&self) -> &'static [Method] {
        METHODS
    }

    fn to_go_string(&self) -> Option<Str> {
        Some(self.to_string().into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int64(self.0))
    }
}

#[rustfmt::skip]
static METHODS: &[Method] = &[
    Method { name: "Nanoseconds", parameters: &[], call: |this, _| Ok(Value::Int64(Duration::of(this).0)) },
    Method {
        name: "Microseconds",
        parameters: &[],
        call: |this, _| Ok(Value::Int64(Duration::of(this).0 / MICROSECOND.0)),
    },
    Method {
        name: "Milliseconds",
        parameters: &[],
        call: |this, _| Ok(Value::Int64(Duration::of(this).0 / MILLISECOND.0)),
    },
    Method { name: "Seconds", parameters: &[], call: |this, _| Ok(Duration::of(this).in_units_of(SECOND).into()) },
    Method { name: "Minutes", parameters: &[], call: |this, _| Ok(Duration::of(this).in_units_of(MINUTE).into()) },
    Method { name: "Hours", parameters: &[], call: |this, _| Ok(Duration::of(this).in_units_of(HOUR).into()) },
    Method { name: "String", parameters: &[], call: |this, _| Ok(Duration::of(this).to_string().into()) },
    Method {
        name: "Abs",
        parameters: &[],
        call: |this, _| Ok(Value::object(Duration(Duration::of(this).0.saturating_abs()))),
    },
    Method {
        name: "Round",
        parameters: Duration::AS_PARAMETER,
        call: |this, unit| with_unit(this, unit, Duration::round),
    },
    Method {
        name: "Truncate",
        parameters: Duration::AS_PARAMETER,
        call: |this, unit| with_unit(this, unit, Duration::truncate),
    },
];

fn with_unit(this: &Value, arguments: &[Value], apply: fn(Duration, Duration) -> Duration) -> Result<Value, String> {
    Ok(Value::object(apply(Duration::of(this), Duration::of(&arguments[0]))))
}
