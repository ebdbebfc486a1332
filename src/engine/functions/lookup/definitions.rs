//! Reads the CRDs in a chart's `crds/`. Helm applies them before it renders, so templates assume that they exist.

use std::cell::OnceCell;

use serde_json::json;

use super::ObjectId;
use crate::engine::Query;
use crate::engine::value::json::from_serde;
use crate::engine::value::{Map, Numbers, Str, Value};
use crate::engine::yaml;

/// CRD files are large and few templates ask about them, so they are parsed on first use.
#[derive(Default)]
pub struct ChartCrds {
    files: Vec<Str>,
    parsed: OnceCell<Vec<Definition>>,
}

struct Definition {
    object: Map,
    group: String,
    kind: String,
    /// Lists each `group/version` that the CRD serves.
    api_versions: Vec<String>,
}

impl ChartCrds {
    pub fn new(files: Vec<Str>) -> Self {
        Self { files, parsed: OnceCell::new() }
    }

    /// Lists each `group/version` and `group/version/Kind` that the CRDs serve.
    pub fn api_versions(&self) -> Vec<String> {
        let of_one = |Definition { kind, api_versions, .. }: &Definition| -> Vec<String> {
            api_versions.iter().flat_map(|version| [version.clone(), format!("{version}/{kind}")]).collect()
        };
        self.all().iter().flat_map(of_one).collect()
    }

    /// Lists each `group/version` in which the query's kind is defined, if the query's own is among them.
    pub(super) fn versions_of(&self, query: &Query) -> Option<Vec<String>> {
        let group = query.group_and_version().0;
        let definition = self.all().iter().find(|it| it.kind == query.kind && it.group == group)?;
        definition.api_versions.contains(&query.api_version).then(|| definition.api_versions.clone())
    }

    pub(super) fn contains(&self, id: &ObjectId) -> bool {
        id.is_definition() && self.all().iter().any(|definition| ObjectId::of(&definition.object) == *id)
    }

    /// Returns the CRDs that the query asks for, as a cluster would have them just after they were applied.
    pub(super) fn selected_by(&self, query: &Query) -> Vec<Map> {
        let asks_for_definitions =
            query.api_version == "apiextensions.k8s.io/v1" && query.kind == "CustomResourceDefinition";
        if !asks_for_definitions || !query.selector.is_empty() {
            return Vec::new();
        }
        let objects = self.all().iter().map(|definition| &definition.object);
        objects
            .filter(|it| query.name.is_empty() || query.name == ObjectId::of(it).name)
            .filter_map(established)
            .collect()
    }

    fn all(&self) -> &[Definition] {
        self.parsed.get_or_init(|| {
            let documents = self.files.iter().flat_map(|file| yaml::read_all(file, Numbers::Whole).unwrap_or_default());
            documents.filter_map(|document| Definition::of(&document)).collect()
        })
    }
}

impl Definition {
    fn of(document: &Value) -> Option<Self> {
        let object = document.as_map().filter(|object| ObjectId::of(object).is_definition())?.clone();
        let text = |value: &Value, path: &[&str]| Some(value.at(path)?.as_str()?.to_owned());
        let group = text(document, &["spec", "group"])?;
        let versions = document.at(&["spec", "versions"])?;
        let served =
            versions.as_list()?.iter().filter(|version| version.at(&["served"]).is_some_and(|it| it.is_true()));
        let api_versions = served.filter_map(|it| Some(format!("{group}/{}", text(it, &["name"])?))).collect();
        Some(Self { object, kind: text(document, &["spec", "names", "kind"])?, group, api_versions })
    }
}

/// Copies a CRD, so that a template may change it, and adds the status that says that its kind is served.
fn established(definition: &Map) -> Option<Map> {
    let copy = Value::from(definition.clone()).deep_copy().ok()?;
    let conditions = ["NamesAccepted", "Established"].map(|kind| json!({"type": kind, "status": "True"}));
    let status = from_serde(&json!({"conditions": conditions}), Numbers::Whole);
    status.as_map()?.insert("acceptedNames", copy.at(&["spec", "names"]));
    copy.as_map()?.insert("status", status);
    copy.as_map().cloned()
}
