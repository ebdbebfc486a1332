//! A quick "yes" for the usual case: a schema of the common keywords, and values that meet it.
//!
//! The full validator compiles every draft's metaschema first, which takes longer than most charts do to render. This
//! one never says "no". Whatever is wrong, odd or beyond it is left to the full one, which has the last word.

mod read;

use std::rc::Rc;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::engine::functions::regex::Pattern;
use crate::engine::value::Value;

/// A chain of references can be endless.
const MAX_DEPTH: usize = 200;

pub fn surely_accepts(schema: &[u8], values: &Value) -> bool {
    let document = str::from_utf8(schema).ok().and_then(read::read);
    document.and_then(|document| document.accepts(&document.root, values, 0)) == Some(true)
}

struct Document<'a> {
    root: Schema<'a>,
    /// What each reference leads to.
    targets: Named<'a>,
}

/// Keys and names borrow from the text, so one with an escape in it is beyond this validator too.
struct Schema<'a>(Vec<Rule<'a>>);

type Named<'a> = HashMap<&'a str, Schema<'a>>;

enum Rule<'a> {
    Nothing,
    Types(Vec<Kind>),
    OneOfValues(Vec<Json>),
    Properties(Named<'a>),
    AdditionalProperties(Schema<'a>),
    Required(Vec<&'a str>),
    Items(Schema<'a>),
    /// The least and the most that a number, or the length of a string or of an array, may be.
    Within(Kind, f64, f64),
    Pattern(Rc<Pattern>),
    AllOf(Vec<Schema<'a>>),
    AnyOf(Vec<Schema<'a>>),
    OneOf(Vec<Schema<'a>>),
    Not(Schema<'a>),
    If(Schema<'a>),
    /// `then` or `else`, with the outcome of `if` that leads to it.
    Branch(bool, Schema<'a>),
    Reference(&'a str),
    /// `definitions` or `$defs`.
    Definitions(Named<'a>),
    /// `$id`
    Identifier,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl Document<'_> {
    /// `None` if that is not certain. A "no" must be certain too, because `not`, `if` and `oneOf` make a "yes" of it.
    fn accepts(&self, schema: &Schema<'_>, value: &Value, depth: usize) -> Option<bool> {
        let accepted = all(&schema.0, |rule| self.holds(rule, schema, value, depth))?;
        // Draft 7 ignores what stands beside a reference, and later drafts do not.
        let depends_on_draft = || schema.0.len() > 1 && schema.0.iter().any(|rule| matches!(rule, Rule::Reference(_)));
        (accepted || !depends_on_draft()).then_some(accepted)
    }

    fn holds(&self, rule: &Rule<'_>, schema: &Schema<'_>, value: &Value, depth: usize) -> Option<bool> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        let accepts = |schema: &Schema<'_>| self.accepts(schema, value, depth);
        match (rule, value) {
            (Rule::Nothing, _) => Some(false),
            (Rule::Types(kinds), _) => any(kinds, |kind| kind.holds(value)),
            (Rule::OneOfValues(allowed), _) => any(allowed, |allowed| is_same_scalar(allowed, value)),
            (Rule::Properties(named), Value::Map(map)) => all(map.unsorted_entries(), |(key, member)| {
                named.get(key.to_str()?).map_or(Some(true), |inner| self.accepts(inner, &member, depth))
            }),
            (Rule::AdditionalProperties(inner), Value::Map(map)) => all(map.unsorted_entries(), |(key, member)| {
                Some(schema.declares(key.to_str()?) || self.accepts(inner, &member, depth)?)
            }),
            (Rule::Required(keys), Value::Map(map)) => Some(keys.iter().all(|key| map.contains_key(key))),
            (Rule::Items(inner), Value::List(items)) => all(items, |item| self.accepts(inner, item, depth)),
            (Rule::Within(kind, least, most), _) => {
                Some(!kind.holds(value)? || (*least..=*most).contains(&size(value)?))
            }
            (Rule::Pattern(pattern), Value::String(text)) => Some(pattern.is_match(text)),
            (Rule::AllOf(schemas), _) => all(schemas, accepts),
            (Rule::AnyOf(schemas), _) => any(schemas, accepts),
            (Rule::OneOf(schemas), _) => {
                Some(schemas.iter().map(|inner| accepts(inner).map(usize::from)).sum::<Option<usize>>()? == 1)
            }
            (Rule::Not(inner), _) => Some(!accepts(inner)?),
            (Rule::If(condition), _) => schema.branch(accepts(condition)?).map_or(Some(true), accepts),
            (Rule::Reference(pointer), _) => accepts(self.targets.get(pointer)?),
            _ => Some(true),
        }
    }
}

impl Schema<'_> {
    fn declares(&self, key: &str) -> bool {
        self.0.iter().any(|rule| matches!(rule, Rule::Properties(named) if named.contains_key(key)))
    }

    fn branch(&self, outcome: bool) -> Option<&Self> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Branch(taken_on, inner) if *taken_on == outcome => Some(inner),
            _ => None,
        })
    }
}

impl Kind {
    fn holds(self, value: &Value) -> Option<bool> {
        let kind = match value {
            Value::Nil => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Float(number) if number.fract() != 0.0 => Self::Number,
            Value::Float(_) | Value::Int64(_) => Self::Integer,
            Value::String(_) => Self::String,
            Value::List(_) => Self::Array,
            Value::Map(_) => Self::Object,
            _ => return None,
        };
        Some(self == kind || (self, kind) == (Self::Number, Self::Integer))
    }
}

/// A number, if a float holds it exactly, or a length.
fn size(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        Value::Int64(number) => i32::try_from(*number).ok().map(f64::from),
        Value::String(text) => Some(text.to_str()?.chars().count() as f64),
        Value::List(items) => Some(items.len() as f64),
        _ => None,
    }
}

fn is_same_scalar(allowed: &Json, value: &Value) -> Option<bool> {
    match (allowed, value) {
        (Json::Null, Value::Nil) => Some(true),
        (Json::Bool(allowed), Value::Bool(value)) => Some(allowed == value),
        (Json::String(allowed), Value::String(value)) => Some(*value == allowed.as_str()),
        (Json::Number(allowed), Value::Float(_) | Value::Int64(_)) => Some(allowed.as_f64()? == size(value)?),
        (Json::Array(_), Value::List(_)) | (Json::Object(_), Value::Map(_)) => None,
        _ => Some(false),
    }
}

fn all<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> Option<bool>) -> Option<bool> {
    items.into_iter().map(holds).find(|verdict| *verdict != Some(true)).unwrap_or(Some(true))
}

fn any<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> Option<bool>) -> Option<bool> {
    items.into_iter().map(holds).find(|verdict| *verdict != Some(false)).unwrap_or(Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::value::{Numbers, json};

    /// What it must not accept is among Helm's recorded answers.
    #[test]
    fn the_common_keywords_need_no_full_validator() {
        let values = json::read(br#"{"a": "x1", "b": 2}"#, Numbers::Float).unwrap();
        for schema in [
            r#"{"$id": "https://charts.example/shop", "required": ["a"]}"#,
            r#"{"properties": {"a": {"pattern": "^x\\d$"}}}"#,
            r#"{"properties": {"b": {"oneOf": [{"type": "string"}, {"minimum": 2}]}}}"#,
            r#"{"not": {"required": ["c"]}}"#,
            r#"{"if": {"properties": {"b": {"const": 1}}}, "then": false, "else": {"required": ["a"]}}"#,
            r##"{"properties": {"b": {"$ref": "#/parts/numbers/b"}}, "parts": {"numbers": {"b": {"maximum": 2}}}}"##,
        ] {
            assert!(surely_accepts(schema.as_bytes(), &values), "{schema}");
        }
    }
}
