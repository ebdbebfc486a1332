//! Exposes a time, its month, its weekday and its zone to templates, as objects with Go's methods.

use std::cmp::Ordering;

use super::layout::{self, MONTHS, TimeUnit, WEEKDAYS};
use super::time::{Time, Zone};
use crate::engine::functions::Argument;
use crate::engine::functions::durations::{Duration, MICROSECOND, MILLISECOND};
use crate::engine::value::{Method, Object, Parameter, Str, Value};

const TIME: &str = "time.Time";
const LOCATION: &str = "*time.Location";
const OTHER: &[Parameter] = &[Parameter::Object(TIME)];

impl Object for Time {
    fn type_name(&self) -> &'static str {
        TIME
    }

    fn methods(&self) -> &'static [Method] {
        METHODS
    }

    fn to_go_string(&self) -> Option<Str> {
        Some(layout::format(self, b"2006-01-02 15:04:05.999999999 -0700 MST").into())
    }

    fn json_value(&self) -> Option<Value> {
        Some(layout::format(self, b"2006-01-02T15:04:05.999999999Z07:00").into())
    }
}

impl Argument for Time {
    const PARAMETER: Parameter = Parameter::Object(TIME);

    fn from_value(value: Value) -> Option<Self> {
        value.as_object().cloned()
    }
}

const STRING: Method = Method {
    name: "String",
    parameters: &[],
    call: |this, _| Ok(if let Value::Object(object) = this { object.to_go_string().into() } else { Value::Nil }),
};

#[rustfmt::skip]
static METHODS: &[Method] = &[
    STRING,
    Method { name: "Format", parameters: &[Parameter::String], call: format },
    Method { name: "Year", parameters: &[], call: |this, _| Ok(Value::Int(time(this)?.civil().year)) },
    Method { name: "Month", parameters: &[], call: month },
    Method { name: "Weekday", parameters: &[], call: weekday },
    Method { name: "Day", parameters: &[], call: |this, _| number(this, TimeUnit::Day) },
    Method { name: "YearDay", parameters: &[], call: |this, _| number(this, TimeUnit::DayOfYear) },
    Method { name: "Hour", parameters: &[], call: |this, _| number(this, TimeUnit::Hour) },
    Method { name: "Minute", parameters: &[], call: |this, _| number(this, TimeUnit::Minute) },
    Method { name: "Second", parameters: &[], call: |this, _| number(this, TimeUnit::Second) },
    Method { name: "Nanosecond", parameters: &[], call: |this, _| Ok(Value::Int(time(this)?.nanos.into())) },
    Method { name: "Unix", parameters: &[], call: |this, _| Ok(Value::Int64(time(this)?.seconds)) },
    Method { name: "UnixMilli", parameters: &[], call: |this, _| since_1970(this, MILLISECOND) },
    Method { name: "UnixMicro", parameters: &[], call: |this, _| since_1970(this, MICROSECOND) },
    Method { name: "UnixNano", parameters: &[], call: |this, _| since_1970(this, Duration(1)) },
    Method { name: "UTC", parameters: &[], call: in_utc },
    Method { name: "Local", parameters: &[], call: in_utc },
    Method { name: "Location", parameters: &[], call: |this, _| Ok(Value::object(time(this)?.zone.clone())) },
    Method { name: "In", parameters: &[Parameter::Object(LOCATION)], call: in_location },
    Method { name: "Add", parameters: Duration::AS_PARAMETER, call: |this, by| moved(this, by, Time::plus) },
    Method { name: "Round", parameters: Duration::AS_PARAMETER, call: |this, unit| moved(this, unit, Time::round) },
    Method {
        name: "Truncate",
        parameters: Duration::AS_PARAMETER,
        call: |this, unit| moved(this, unit, Time::truncate),
    },
    Method { name: "AddDate", parameters: &[Parameter::Int; 3], call: add_date },
    Method { name: "Sub", parameters: OTHER, call: |this, other| Ok(Value::object(difference(this, other)?)) },
    Method { name: "Compare", parameters: OTHER, call: |this, other| Ok(Value::Int(order(this, other)? as i64)) },
    Method { name: "Before", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_lt().into()) },
    Method { name: "After", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_gt().into()) },
    Method { name: "Equal", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_eq().into()) },
    Method { name: "IsZero", parameters: &[], call: |this, _| Ok((time(this)?.since(&Time::ZERO).0 == 0).into()) },
];

fn time(value: &Value) -> Result<&Time, String> {
    value.as_object().ok_or_else(|| format!("expected {TIME}; got {}", value.type_name()))
}

fn format(this: &Value, arguments: &[Value]) -> Result<Value, String> {
    Ok(layout::format(time(this)?, arguments[0].as_string().map_or(&[], Str::as_bytes)).into())
}

fn number(this: &Value, unit: TimeUnit) -> Result<Value, String> {
    Ok(Value::Int(layout::number(&time(this)?.civil(), unit).into()))
}

fn month(this: &Value, _: &[Value]) -> Result<Value, String> {
    let number = time(this)?.civil().within_cycle.month();
    Ok(Value::object(NamedNumber { type_name: "time.Month", number, name: MONTHS[number as usize - 1] }))
}

fn weekday(this: &Value, _: &[Value]) -> Result<Value, String> {
    let number = time(this)?.civil().within_cycle.weekday().to_sunday_zero_offset();
    Ok(Value::object(NamedNumber { type_name: "time.Weekday", number, name: WEEKDAYS[number as usize] }))
}

fn since_1970(this: &Value, unit: Duration) -> Result<Value, String> {
    Ok(Value::Int64(time(this)?.unix_nanos().div_euclid(unit.0.into()) as i64))
}

fn in_utc(this: &Value, _: &[Value]) -> Result<Value, String> {
    Ok(Value::object(time(this)?.in_zone(Zone::Utc)))
}

fn in_location(this: &Value, arguments: &[Value]) -> Result<Value, String> {
    Ok(Value::object(time(this)?.in_zone(arguments[0].as_object().cloned().ok_or("missing Location")?)))
}

fn moved(this: &Value, arguments: &[Value], apply: fn(&Time, Duration) -> Time) -> Result<Value, String> {
    Ok(Value::object(apply(time(this)?, Duration::of(&arguments[0]))))
}

fn add_date(this: &Value, arguments: &[Value]) -> Result<Value, String> {
    let [years, months, days] = [0, 1, 2].map(|index| arguments[index].as_integer().unwrap_or(0) as i64);
    Ok(Value::object(time(this)?.plus_date(years, months, days)))
}

fn difference(this: &Value, arguments: &[Value]) -> Result<Duration, String> {
    Ok(time(this)?.since(time(&arguments[0])?))
}

fn order(this: &Value, arguments: &[Value]) -> Result<Ordering, String> {
    Ok(difference(this, arguments)?.0.cmp(&0))
}

/// A month or a weekday is an integer that prints as its name.
struct NamedNumber {
    type_name: &'static str,
    number: i8,
    name: &'static str,
}

impl Object for NamedNumber {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn methods(&self) -> &'static [Method] {
        &[STRING]
    }

    fn to_go_string(&self) -> Option<Str> {
        Some(self.name.into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int(self.number.into()))
    }
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        LOCATION
    }

    fn methods(&self) -> &'static [Method] {
        &[STRING]
    }

    fn to_go_string(&self) -> Option<Str> {
        Some(self.name().into())
    }
}
