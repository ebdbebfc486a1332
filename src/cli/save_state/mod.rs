//! `render --save-state` writes what a render read to a file for `--state`.

mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde_json::{Value as Json, json};

use super::console::Failure;
use super::job::Recording;
use crate::cluster::{Catalog, Query, Resource};
use crate::engine::value::{Numbers, json::from_serde};
use crate::engine::yaml;
use crate::source::{ServedApis, describe_io};

const DEFINITION: &str = "CustomResourceDefinition";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    Replaced,
    Kept,
}

pub fn save(recording: &mut Recording, path: &Path, secrets: Secrets) -> Result<(), Failure> {
    let mut documents = objects(recording)?;
    if secrets == Secrets::Replaced {
        documents.iter_mut().for_each(secrets::replace);
    }
    documents.extend(definitions(recording, &documents)?);
    documents.extend(recording.served().map(capabilities));

    let mut text = match secrets {
        Secrets::Replaced => "# For render --state. The values of Secrets are replaced.\n",
        Secrets::Kept => "# For render --state. The values of Secrets are real: keep this file private.\n",
    }
    .as_bytes()
    .to_vec();
    for document in &documents {
        text.extend_from_slice(b"---\n");
        text.extend(yaml::write(&from_serde(document, Numbers::Whole)).map_err(Failure::new)?);
    }
    write(path, &text, secrets)
        .map_err(|error| Failure::new(format_args!("cannot write {}: {}", path.display(), describe_io(&error))))
}

/// Returns each object once, however many queries found it.
fn objects(recording: &Recording) -> Result<Vec<Json>, Failure> {
    let mut objects = BTreeMap::new();
    for (query, answer) in &recording.answers {
        let Some(answer) = answer else { continue };
        // The decoder's message may quote a Secret.
        let unreadable = |_| Failure::new(format_args!("cannot save {query}: it nests too deeply"));
        let found = match serde_json::from_slice(answer).map_err(unreadable)? {
            Json::Object(mut list) if query.name.is_empty() => {
                list.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take)
            }
            object => Some(vec![object]),
        };
        for object in found.into_iter().flatten() {
            let identity = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
                .map(|field| object.pointer(field).and_then(Json::as_str).unwrap_or_default().to_owned());
            objects.insert(identity, object);
        }
    }
    Ok(objects.into_values().collect())
}

/// Returns a short CRD for each custom kind that was asked for. Without it, a kind with no objects would be unknown.
fn definitions(recording: &mut Recording, saved: &[Json]) -> Result<Vec<Json>, Failure> {
    let mut definitions = BTreeMap::new();
    for query in recording.answers.keys() {
        let by_convention = || Resource::by_convention(&query.api_version, &query.kind, true);
        let resource = recording.cluster.resource(query).map_err(Failure::new)?.unwrap_or_else(by_convention);
        let name = format!("{}.{}", resource.plural, resource.group);
        // If the render looked up the real CRD, a made-up one must not change that answer.
        let covers = |asked: &Query| {
            asked.kind == DEFINITION && (asked.name == name || asked.name.is_empty() && asked.selector.is_empty())
        };
        let is_saved = saved.iter().any(|object| object["kind"] == DEFINITION && object["metadata"]["name"] == name);
        if resource.group.is_empty() || resource.is_builtin() || is_saved || recording.answers.keys().any(covers) {
            continue;
        }
        let (_, versions) = definitions.entry(name).or_insert_with(|| (resource.clone(), BTreeSet::new()));
        versions.insert(resource.version);
    }
    Ok(definitions.into_iter().map(|(name, (resource, versions))| definition(&name, &resource, &versions)).collect())
}

fn definition(name: &str, resource: &Resource, versions: &BTreeSet<String>) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": DEFINITION,
        "metadata": {"name": name},
        "spec": {
            "group": resource.group,
            "names": {"kind": resource.kind, "plural": resource.plural},
            "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
            "versions": versions.iter().map(|version| json!({"name": version, "served": true})).collect::<Json>(),
        },
    })
}

fn capabilities(served: &ServedApis) -> Json {
    let mut document =
        json!({"apiVersion": "argocd-templating.io/v1", "kind": "Capabilities", "apiVersions": served.api_versions});
    if let Some(version) = &served.kube_version {
        document["kubeVersion"] = version.as_str().into();
    }
    document
}

fn write(path: &Path, text: &[u8], secrets: Secrets) -> io::Result<()> {
    let mode = if secrets == Secrets::Kept { 0o600 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?;
    // The file may have existed already, and then `open` has not set its mode.
    if secrets == Secrets::Kept && file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.write_all(text)
}
