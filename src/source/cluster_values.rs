//! This module implements the parameter `valuesFrom`, which takes values from ConfigMaps and Secrets.

use data_encoding::BASE64;
use serde::Deserialize;

use super::error::{Error, Result};
use super::session::Session;
use super::values::{self, Presence};
use crate::cluster::Query;
use crate::engine::value::{Map, Value};
use crate::engine::yaml;

const PARAMETER: &str = "valuesFrom";

/// Merges what each entry names into `values`, in order.
pub fn apply(session: &mut Session<'_>, values: &Map) -> Result<Targets> {
    let mut targets = Targets::default();
    let references = parse(&session.inputs.parameters.values_from)?;
    for (index, reference) in references.iter().enumerate() {
        let site = format!("{PARAMETER}[{index}]");
        let query = reference.query(&session.inputs.namespace);
        let object = session.context.lookups.read(&query, site.clone()).map_err(|error| Error::at(&site, error))?;
        reference.merge(object, &format!("{site}: {query}"), values, &mut targets)?;
    }
    Ok(targets)
}

/// This remembers each field that was set by `targetPath`, with its value, until a later layer sets that same field.
#[derive(Default)]
pub struct Targets(Vec<(String, Vec<u8>)>);

impl Targets {
    /// Restores the fields that a layer has dropped by replacing a whole list. Call this after each later layer.
    pub fn restore(&mut self, values: &Map) -> Result<()> {
        for (path, text) in std::mem::take(&mut self.0) {
            match values::presence(values, &path).map_err(Error::new)? {
                Presence::Absent => values::assign_literal(values, &path, &text)?,
                Presence::Holds(Value::String(present)) if *present == *text => {}
                Presence::Holds(_) | Presence::Blocked => continue,
            }
            self.0.push((path, text));
        }
        Ok(())
    }
}

/// This mirrors an entry of `valuesFrom`, as in Flux's HelmRelease.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an entry with a kind and a name")]
struct Reference {
    kind: Kind,
    name: String,
    namespace: Option<String>,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Kind {
    ConfigMap,
    Secret,
}

fn parse(text: &str) -> Result<Vec<Reference>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let malformed = |problem: &dyn std::fmt::Display| {
        Error::at(PARAMETER, problem).help("write a YAML list, such as [{kind: ConfigMap, name: settings}]")
    };
    let references: Option<Vec<Reference>> = serde_yaml::from_str(text).map_err(|error| malformed(&error))?;
    let references = references.unwrap_or_default();
    // An entry without a name must be refused, because its query would read a whole list.
    match references.iter().position(|reference| reference.name.is_empty()) {
        Some(index) => Err(malformed(&format!("entry {index} has an empty name"))),
        None => Ok(references),
    }
}

impl Reference {
    fn query(&self, destination: &str) -> Query {
        let kind = if self.kind == Kind::Secret { "Secret" } else { "ConfigMap" };
        Query::new("v1", kind, given(&self.namespace).unwrap_or(destination), &self.name)
    }

    fn merge(&self, object: Option<Map>, place: &str, values: &Map, targets: &mut Targets) -> Result<()> {
        let key = given(&self.values_key).unwrap_or("values.yaml");
        let object = object.map(Value::from);
        let Some(text) = object.as_ref().and_then(|object| self.text(object, key)) else {
            return match object {
                _ if self.optional => Ok(()),
                None => Err(Error::new(format!("{place} is not found")).help("create it, or set optional: true")),
                Some(object) => Err(Error::new(format!("{place} has no key {key:?}"))
                    .note(format_args!("its keys are [{}]", keys(&object).join(", ")))
                    .help("set valuesKey, or optional: true")),
            };
        };
        let place = format!("{place}, key {key:?}");
        let text = text.map_err(|_| Error::at(&place, "the value is not base64"))?;
        match given(&self.target_path) {
            Some(path) => {
                values::assign_literal(values, path, &text).map_err(|error| Error::at(&place, error))?;
                targets.0.push((path.to_owned(), text));
                Ok(())
            }
            None => {
                let read = values::parse(&place, &text).map_err(|error| self.unreadable(error, &place, &text))?;
                values::merge(values, &read)?;
                targets.restore(values)
            }
        }
    }

    fn text(&self, object: &Value, key: &str) -> Option<Result<Vec<u8>, data_encoding::DecodeError>> {
        let stored = |field| object.at(&[field, key]).and_then(|value| value.as_string().cloned());
        match (self.kind, stored("data")) {
            (Kind::ConfigMap, Some(text)) => Some(Ok(text.into_vec())),
            (_, encoded) => Some(BASE64.decode(&encoded.or_else(|| stored("binaryData"))?)),
        }
    }

    /// Explains a value that cannot be parsed. For a Secret it gives only the line, as the parser may quote any text.
    fn unreadable(&self, error: Error, place: &str, text: &[u8]) -> Error {
        let error = if self.kind == Kind::Secret {
            let position = yaml::read_values(text).err().and_then(|error| error.position());
            let line = position.map(|position| format!(" (line {})", position.line)).unwrap_or_default();
            Error::at(place, format_args!("the value is not a YAML map{line}"))
        } else {
            error
        };
        error.help("the key must hold YAML values; to use it as one string, set targetPath")
    }
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

fn keys(object: &Value) -> Vec<String> {
    let sections = ["data", "binaryData"].into_iter().filter_map(|field| object.at(&[field])?.as_map().map(Map::keys));
    sections.flatten().map(|key| key.to_string()).collect()
}
