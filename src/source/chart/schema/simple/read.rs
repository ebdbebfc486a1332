//! Reads a schema into rules. It gives up wherever a draft's metaschema might object, since Helm refuses such a schema.

use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::{Document, Kind, Rule, Schema};
use crate::engine::functions::regex::{Captures, Pattern};
use crate::source::chart::schema::DRAFTS_HOST;

const DRAFTS: [&str; 4] = ["/schema", "/draft-07/schema", "/draft/2019-09/schema", "/draft/2020-12/schema"];

/// The keywords of any draft that are not implemented here.
const BEYOND: &str = "$anchor $dynamicAnchor $dynamicRef $recursiveAnchor $recursiveRef $vocabulary additionalItems \
    contains contentEncoding contentMediaType contentSchema dependencies dependentRequired dependentSchemas \
    exclusiveMaximum exclusiveMinimum format maxContains maxProperties minContains minProperties multipleOf \
    patternProperties prefixItems propertyNames unevaluatedItems unevaluatedProperties uniqueItems";

/// The schema, and all that it refers to: Helm refuses a reference that leads nowhere, even if no value comes near it.
pub fn read(text: &str) -> Option<Document<'_>> {
    let mut root: Schema<'_> = serde_json::from_str(text).ok()?;
    root.0.retain(|rule| !matches!(rule, Rule::Identifier));
    let (mut pending, mut targets) = (Vec::new(), HashMap::default());
    let mut parts = Parts { whole: text, members: HashMap::default() };
    root.collect_references(&mut pending)?;
    while let Some(pointer) = pending.pop() {
        if !targets.contains_key(pointer) {
            let target: Schema<'_> = serde_json::from_str(parts.at(pointer)?).ok()?;
            target.collect_references(&mut pending)?;
            targets.insert(pointer, target);
        }
    }
    Some(Document { root, targets })
}

/// Finds the text that a pointer such as `#/$defs/port` leads to, and scans each object on the way once.
struct Parts<'a> {
    whole: &'a str,
    members: HashMap<&'a str, HashMap<&'a str, &'a RawValue>>,
}

impl<'a> Parts<'a> {
    fn at(&mut self, pointer: &'a str) -> Option<&'a str> {
        let names = pointer.strip_prefix("#/").filter(|names| !names.contains(['~', '%']))?;
        let (mut text, mut walked) = (self.whole, "#".len());
        for name in names.split('/') {
            let parent = &pointer[..walked];
            if !self.members.contains_key(parent) {
                self.members.insert(parent, serde_json::from_str(text).ok()?);
            }
            text = self.members.get(parent)?.get(name).copied()?.get();
            walked += "/".len() + name.len();
        }
        Some(text)
    }
}

impl<'a> Schema<'a> {
    /// Gives up at an `$id`, which changes where the references below it start from.
    fn collect_references(&self, pointers: &mut Vec<&'a str>) -> Option<()> {
        self.0.iter().try_for_each(|rule| match rule {
            Rule::Identifier => None,
            Rule::Reference(pointer) => {
                pointers.push(pointer);
                Some(())
            }
            Rule::AdditionalProperties(inner)
            | Rule::Items(inner)
            | Rule::Not(inner)
            | Rule::If(inner)
            | Rule::Branch(_, inner) => inner.collect_references(pointers),
            Rule::AllOf(all) | Rule::AnyOf(all) | Rule::OneOf(all) => {
                all.iter().try_for_each(|inner| inner.collect_references(pointers))
            }
            Rule::Properties(named) | Rule::Definitions(named) => {
                named.values().try_for_each(|inner| inner.collect_references(pointers))
            }
            _ => Some(()),
        })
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
        "pattern" => {
            let pattern = Pattern::cached(&member.next_value::<String>()?.into(), Captures::Dropped);
            Rule::Pattern(pattern.map_err(de::Error::custom)?)
        }
        "allOf" => Rule::AllOf(alternatives(member)?),
        "anyOf" => Rule::AnyOf(alternatives(member)?),
        "oneOf" => Rule::OneOf(alternatives(member)?),
        "not" => Rule::Not(member.next_value()?),
        "if" => Rule::If(member.next_value()?),
        "then" | "else" => Rule::Branch(keyword == "then", member.next_value()?),
        "const" => Rule::OneOfValues(vec![member.next_value()?]),
        "properties" => Rule::Properties(member.next_value()?),
        "additionalProperties" => Rule::AdditionalProperties(member.next_value()?),
        "items" => Rule::Items(member.next_value()?),
        "minimum" => Rule::Within(Kind::Number, member.next_value()?, f64::INFINITY),
        "maximum" => Rule::Within(Kind::Number, f64::NEG_INFINITY, member.next_value()?),
        "minLength" | "minItems" => Rule::Within(measured, member.next_value::<u32>()?.into(), f64::INFINITY),
        "maxLength" | "maxItems" => Rule::Within(measured, 0.0, member.next_value::<u32>()?.into()),
        "$ref" => Rule::Reference(member.next_value()?),
        "definitions" | "$defs" => Rule::Definitions(member.next_value()?),
        "$id" => require(is_plain_url(member.next_value()?)).map(|()| Rule::Identifier)?,
        _ => return require(is_annotation(keyword, member)?).map(|()| None),
    };
    Ok(Some(rule))
}

fn alternatives<'de, A: MapAccess<'de>>(member: &mut A) -> Result<Vec<Schema<'de>>, A::Error> {
    let schemas: Vec<_> = member.next_value()?;
    require(!schemas.is_empty()).map(|()| schemas)
}

fn is_annotation<'de, A: MapAccess<'de>>(keyword: &str, member: &mut A) -> Result<bool, A::Error> {
    let starts_with =
        |member: &mut A, starts: &[char]| member.next_value::<&RawValue>().map(|value| value.get().starts_with(starts));
    match keyword {
        "title" | "description" | "$comment" => starts_with(member, &['"']),
        "deprecated" | "readOnly" | "writeOnly" => starts_with(member, &['t', 'f']),
        "examples" => starts_with(member, &['[']),
        "$schema" => member.next_value().map(|url| {
            let draft = host_and_path(url).and_then(|rest| rest.strip_prefix(DRAFTS_HOST));
            draft.is_some_and(|draft| DRAFTS.contains(&draft))
        }),
        "default" => member.next_value().map(|IgnoredAny| true),
        _ => member.next_value().map(|IgnoredAny| !BEYOND.split(' ').any(|beyond| beyond == keyword)),
    }
}

fn is_plain_url(url: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte);
    host_and_path(url).is_some_and(|rest| rest.bytes().all(is_plain) && !rest.starts_with(DRAFTS_HOST))
}

fn host_and_path(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
    Some(rest.strip_suffix('#').unwrap_or(rest))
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
