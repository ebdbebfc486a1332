//! Replaces the values of a Secret, so that a state file can be committed.

use data_encoding::BASE64;
use serde_json::Value as Json;

use crate::engine::value::{Numbers, json};
use crate::engine::yaml;
use crate::release::rotation::Mark;
use crate::release::{MEMORY_TYPE, redact_memory};
use crate::source::Mask;

const STAND_IN: &str = "replaced";

/// This annotation holds the data that the Secret had before.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Replaces the values of a Secret, and leaves any other object as it is.
pub fn replace(object: &mut Json) {
    if object["apiVersion"] != "v1" || object["kind"] != "Secret" {
        return;
    }
    let mut mask = Mask::default();
    json::from_serde(object, Numbers::Whole).as_map().into_iter().for_each(|secret| mask.learn(secret));
    if let Some(Json::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
        // Other tools keep copies there too. Argo CD's own annotations tell whose object this is.
        for (_, value) in annotations.iter_mut().filter(|(key, _)| !key.starts_with("argocd.argoproj.io/")) {
            if value.as_str().is_some_and(|text| mask.occurs_in(text.as_bytes())) {
                *value = STAND_IN.into();
            }
        }
    }
    let is_memory = object["type"] == MEMORY_TYPE;
    if let Some(Json::Object(data)) = object.get_mut("data") {
        data.remove(Mark::KEY);
        for (key, value) in data {
            let real = BASE64.decode(value.as_str().unwrap_or_default().as_bytes()).unwrap_or_default();
            let memory = if is_memory { redact_memory(&real, plain_stand_in, replace) } else { None };
            *value = BASE64.encode(&memory.unwrap_or_else(|| stand_in(key, &real).into())).into();
        }
    }
}

/// A YAML or JSON document keeps its keys, so that `valuesFrom` and `fromYaml` can still read it. A value counts as a
/// document only if its key's name says so, since a password can look like a map too.
fn stand_in(key: &str, real: &[u8]) -> String {
    let name = key.to_ascii_lowercase();
    let is_document = ["yaml", "yml", "json", "values"].iter().any(|ending| name.ends_with(ending));
    let document = yaml::read(real, Numbers::Whole).ok().and_then(|document| json::to_serde(&document).ok());
    match document {
        _ if real.is_empty() => String::new(),
        Some(mut document @ Json::Object(_)) if is_document => {
            replace_scalars(&mut document);
            document.to_string()
        }
        _ => plain_stand_in(key),
    }
}

fn plain_stand_in(key: &str) -> String {
    format!("{STAND_IN}-{key}")
}

fn replace_scalars(document: &mut Json) {
    let mut pending = vec![document];
    while let Some(value) = pending.pop() {
        match value {
            Json::Object(fields) => pending.extend(fields.values_mut()),
            Json::Array(items) => pending.extend(items),
            Json::String(text) => STAND_IN.clone_into(text),
            Json::Number(number) => *number = 1.into(),
            // A boolean reveals next to nothing, and decides much of the output.
            Json::Bool(_) | Json::Null => {}
        }
    }
}
