//! A quick "yes" for the usual case: a schema of types and properties, and values that meet it.
//!
//! The full validator compiles every draft's metaschema first, which takes longer than most charts do to render. This
//! one never says "no". Whatever is wrong, odd or beyond it is left to the full one, which has the last word.

use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value as Json;
use smallvec::SmallVec;

use crate::value::Value;

/// A chain of references can be endless.
const MAX_DEPTH: usize = 200;

const DRAFTS: [&str; 4] = ["schema", "draft-07/schema", "draft/2019-09/schema", "draft/2020-12/schema"];

/// The keywords of any draft that are not implemented here.
const BEYOND: &str = "$anchor $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $vocabulary additionalItems \
    contains contentEncoding contentMediaType contentSchema dependencies dependentRequired dependentSchemas else \
    exclusiveMaximum exclusiveMinimum format if maxContains maxProperties minContains minProperties multipleOf not \
    oneOf pattern patternProperties prefixItems propertyNames then unevaluatedItems unevaluatedProperties uniqueItems";

pub fn surely_accepts(schema: &[u8], values: &Value) -> bool {
    let parsed = str::from_utf8(schema).ok().and_then(|text| serde_json::from_str::<Schema<'_>>(text).ok());
    parsed.is_some_and(|root| root.references_resolve(&root) && root.accepts(values, &root, 0))
}

/// Keys and names borrow from the text, so one with an escape in it is beyond this validator too.
struct Schema<'a>(Vec<Rule<'a>>);

type Named<'a> = HashMap<&'a str, Schema<'a>, foldhash::fast::RandomState>;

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
    AllOf(Vec<Schema<'a>>),
    AnyOf(Vec<Schema<'a>>),
    Reference(&'a str),
    /// `definitions` or `$defs`.
    Definitions(&'a str, Named<'a>),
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

impl<'a> Schema<'a> {
    fn accepts(&self, value: &Value, root: &Self, depth: usize) -> bool {
        let inner = |schema: &Self, value: &Value| depth < MAX_DEPTH && schema.accepts(value, root, depth + 1);
        let members = || value.as_map().map(|map| map.unsorted_entries()).unwrap_or_default().into_iter();
        self.0.iter().all(|rule| match rule {
            Rule::Nothing => false,
            Rule::Types(kinds) => kinds.iter().any(|kind| kind.holds(value)),
            Rule::OneOfValues(allowed) => allowed.iter().any(|allowed| is_same_scalar(allowed, value)),
            Rule::Properties(named) => members().all(|(key, value)| {
                key.to_str().and_then(|key| named.get(key)).is_none_or(|schema| inner(schema, &value))
            }),
            Rule::AdditionalProperties(schema) => members()
                .all(|(key, value)| key.to_str().is_some_and(|key| self.declares(key)) || inner(schema, &value)),
            Rule::Required(keys) => value.as_map().is_none_or(|map| keys.iter().all(|key| map.contains_key(key))),
            Rule::Items(schema) => value.as_list().is_none_or(|items| items.iter().all(|item| inner(schema, item))),
            Rule::Within(kind, least, most) => {
                !kind.holds(value) || size(value).is_some_and(|size| (*least..=*most).contains(&size))
            }
            Rule::AllOf(schemas) => schemas.iter().all(|schema| inner(schema, value)),
            Rule::AnyOf(schemas) => schemas.iter().any(|schema| inner(schema, value)),
            Rule::Reference(pointer) => root.definition(pointer).is_some_and(|schema| inner(schema, value)),
            Rule::Definitions(..) => true,
        })
    }

    fn declares(&self, key: &str) -> bool {
        self.0.iter().any(|rule| matches!(rule, Rule::Properties(named) if named.contains_key(key)))
    }

    fn definition(&self, pointer: &str) -> Option<&Self> {
        let (section, name) = pointer.strip_prefix("#/")?.split_once('/')?;
        self.0.iter().find_map(|rule| match rule {
            Rule::Definitions(key, named) if *key == section && !name.contains(['/', '~', '%']) => named.get(name),
            _ => None,
        })
    }

    /// Helm refuses a reference that leads nowhere, even if no value comes near it.
    fn references_resolve(&self, root: &Self) -> bool {
        self.0.iter().all(|rule| match rule {
            Rule::Reference(pointer) => root.definition(pointer).is_some(),
            Rule::AdditionalProperties(inner) | Rule::Items(inner) => inner.references_resolve(root),
            Rule::AllOf(all) | Rule::AnyOf(all) => all.iter().all(|inner| inner.references_resolve(root)),
            Rule::Properties(named) | Rule::Definitions(_, named) => {
                named.values().all(|inner| inner.references_resolve(root))
            }
            _ => true,
        })
    }
}

impl Kind {
    fn holds(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Integer, Value::Float(number)) => number.fract() == 0.0,
            (Self::Null, Value::Nil)
            | (Self::Boolean, Value::Bool(_))
            | (Self::Integer | Self::Number, Value::Int64(_))
            | (Self::Number, Value::Float(_))
            | (Self::String, Value::String(_))
            | (Self::Array, Value::List(_))
            | (Self::Object, Value::Map(_)) => true,
            _ => false,
        }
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

fn is_same_scalar(allowed: &Json, value: &Value) -> bool {
    match (allowed, value) {
        (Json::Null, Value::Nil) => true,
        (Json::Bool(allowed), Value::Bool(value)) => allowed == value,
        (Json::String(allowed), Value::String(value)) => *value == allowed.as_str(),
        (Json::Number(allowed), Value::Float(_) | Value::Int64(_)) => allowed.as_f64() == size(value),
        _ => false,
    }
}

impl<'de> Deserialize<'de> for Schema<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SchemaVisitor)
    }
}

struct SchemaVisitor;

impl<'de> Visitor<'de> for SchemaVisitor {
    type Value = Schema<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a simple schema")
    }

    fn visit_bool<E>(self, accepts: bool) -> Result<Self::Value, E> {
        Ok(Schema(if accepts { Vec::new() } else { vec![Rule::Nothing] }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (mut rules, mut keywords) = (Vec::new(), SmallVec::<[&str; 8]>::new());
        while let Some(keyword) = members.next_key()? {
            require(!keywords.contains(&keyword))?;
            keywords.push(keyword);
            rules.extend(read_rule(keyword, &mut members)?);
        }
        Ok(Schema(rules))
    }
}

/// Fails wherever a draft's metaschema would, since Helm refuses such a schema.
fn read_rule<'de, A: MapAccess<'de>>(keyword: &'de str, member: &mut A) -> Result<Option<Rule<'de>>, A::Error> {
    let measured = if keyword.ends_with("Length") { Kind::String } else { Kind::Array };
    let rule = match keyword {
        "type" => {
            let kinds = match member.next_value()? {
                Kinds::One(kind) => vec![kind],
                Kinds::Several(kinds) => kinds,
            };
            require(!kinds.is_empty() && are_distinct(&kinds)).map(|()| Rule::Types(kinds))?
        }
        "enum" => {
            let allowed: Vec<Json> = member.next_value()?;
            require(!allowed.is_empty() && are_distinct(&allowed)).map(|()| Rule::OneOfValues(allowed))?
        }
        "required" => {
            let keys: Vec<&str> = member.next_value()?;
            require(are_distinct(&keys)).map(|()| Rule::Required(keys))?
        }
        "allOf" | "anyOf" => {
            let schemas: Vec<_> = member.next_value()?;
            require(!schemas.is_empty())?;
            if keyword == "allOf" { Rule::AllOf(schemas) } else { Rule::AnyOf(schemas) }
        }
        "const" => Rule::OneOfValues(vec![member.next_value()?]),
        "properties" => Rule::Properties(member.next_value()?),
        "additionalProperties" => Rule::AdditionalProperties(member.next_value()?),
        "items" => Rule::Items(member.next_value()?),
        "minimum" => Rule::Within(Kind::Number, member.next_value()?, f64::INFINITY),
        "maximum" => Rule::Within(Kind::Number, f64::NEG_INFINITY, member.next_value()?),
        "minLength" | "minItems" => Rule::Within(measured, member.next_value::<u32>()?.into(), f64::INFINITY),
        "maxLength" | "maxItems" => Rule::Within(measured, 0.0, member.next_value::<u32>()?.into()),
        "$ref" => Rule::Reference(member.next_value()?),
        "definitions" | "$defs" => Rule::Definitions(keyword, member.next_value()?),
        _ => return require(is_annotation(keyword, member)?).map(|()| None),
    };
    Ok(Some(rule))
}

fn is_annotation<'de, A: MapAccess<'de>>(keyword: &str, member: &mut A) -> Result<bool, A::Error> {
    let starts_with = |member: &mut A, starts: &[char]| {
        member.next_value::<&serde_json::value::RawValue>().map(|value| value.get().starts_with(starts))
    };
    match keyword {
        "title" | "description" | "$comment" => starts_with(member, &['"']),
        "deprecated" | "readOnly" | "writeOnly" => starts_with(member, &['t', 'f']),
        "examples" => starts_with(member, &['[']),
        "$schema" => member.next_value().map(|url: &str| {
            let url = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")).unwrap_or_default();
            let draft = url.strip_suffix('#').unwrap_or(url).strip_prefix("json-schema.org/");
            draft.is_some_and(|draft| DRAFTS.contains(&draft))
        }),
        "default" => member.next_value().map(|IgnoredAny| true),
        _ => member.next_value().map(|IgnoredAny| !BEYOND.split(' ').any(|beyond| beyond == keyword)),
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Kinds {
    One(Kind),
    Several(Vec<Kind>),
}

fn require<E: de::Error>(holds: bool) -> Result<(), E> {
    if holds { Ok(()) } else { Err(E::custom("beyond a simple schema")) }
}

fn are_distinct<T: PartialEq>(items: &[T]) -> bool {
    items.iter().enumerate().all(|(position, item)| !items[..position].contains(item))
}
