//! Parses a render's output into objects, and names their fields.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::engine::value::{Numbers, Value, json};
use crate::engine::yaml;
use crate::source::ObjectId;

/// A report names at most this many fields of an object, and counts the rest.
const MAX_FIELDS: usize = 5;

pub struct OutputObjects(BTreeMap<ObjectId, Json>);

impl OutputObjects {
    /// Reads a render's output. The render has checked that it is YAML, so nothing can fail here.
    pub fn parse(manifests: &[u8]) -> Self {
        let mut pending = yaml::read_all(manifests, Numbers::Whole).unwrap_or_default();
        let mut objects = BTreeMap::new();
        while let Some(document) = pending.pop() {
            let Some(mut id) = document.as_map().map(ObjectId::of) else { continue };
            if let ("", Some(Value::String(prefix))) = (&*id.name, document.at(&["metadata", "generateName"])) {
                id.name = prefix.to_string();
            }
            match document.at(&["items"]) {
                Some(Value::List(items)) if id.kind.ends_with("List") => pending.extend(items.into_vec()),
                _ => objects.extend(json::to_serde(&document).ok().map(|object| (id, object))),
            }
        }
        Self(objects)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectId, &Json)> {
        self.0.iter()
    }
}

/// Returns each scalar by its path, such as `spec.ports[0].name`.
pub fn leaves(object: &Json) -> BTreeMap<String, &Json> {
    let mut leaves = BTreeMap::new();
    let mut pending = vec![(String::new(), object)];
    while let Some((path, value)) = pending.pop() {
        match value {
            Json::Object(fields) => pending.extend(fields.iter().map(|(key, value)| (format!("{path}.{key}"), value))),
            Json::Array(items) => {
                pending.extend(items.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)));
            }
            _ => _ = leaves.insert(path.trim_start_matches('.').to_owned(), value),
        }
    }
    leaves
}

/// Returns a line such as `Secret shop/db: data.a, data.b`, or `None` if there are no fields.
pub fn list_fields(id: &ObjectId, paths: impl Iterator<Item = String>) -> Option<String> {
    let mut paths: Vec<String> = paths.collect();
    if paths.len() > MAX_FIELDS {
        let rest = paths.split_off(MAX_FIELDS);
        paths.push(format!("and {} more", rest.len()));
    }
    (!paths.is_empty()).then(|| format!("{}: {}", describe(id), paths.join(", ")))
}

pub fn describe(ObjectId { kind, namespace, name, .. }: &ObjectId) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}
