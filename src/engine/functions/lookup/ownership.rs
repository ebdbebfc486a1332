//! Which live objects are the Application's own, and how they are made to look like Helm's.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::value::{Map, Value};
use crate::engine::yaml::Head;

/// Tells the objects that the Application being rendered has deployed.
pub trait Owner {
    fn owns(&self, object: &Map) -> bool;
}

/// Owns nothing.
#[cfg(test)]
pub struct NoOwner;

#[cfg(test)]
impl Owner for NoOwner {
    fn owns(&self, _: &Map) -> bool {
        false
    }
}

/// What makes two documents the same object, whatever their API version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Map) -> Self {
        let object = Value::from(object.clone());
        let text = |path: &[&str]| object.at(path).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            group: group_of(&text(&["apiVersion"])),
            kind: text(&["kind"]),
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
        }
    }

    pub fn of_head(head: &Head) -> Self {
        let Head { api_version, kind, namespace, name, .. } = head;
        Self { group: group_of(api_version), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
    }

    /// The live objects that an id in a manifest may mean: first if its kind has namespaces, then if it has none.
    ///
    /// Argo CD puts an object without a namespace into the destination's, and ignores that of a cluster-wide one.
    pub fn readings(self, destination: &str) -> [Self; 2] {
        let namespace = if self.namespace.is_empty() { destination } else { &self.namespace };
        [namespace, ""].map(|namespace| Self { namespace: namespace.to_owned(), ..self.clone() })
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_definition(&self) -> bool {
        self.kind == "CustomResourceDefinition" && self.group == "apiextensions.k8s.io"
    }
}

/// An object is shown as `Secret shop/db` or `ClusterRole viewer`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name, .. } = self;
        if namespace.is_empty() { write!(f, "{kind} {name}") } else { write!(f, "{kind} {namespace}/{name}") }
    }
}

fn group_of(api_version: &str) -> String {
    api_version.split_once('/').map_or("", |(group, _)| group).to_owned()
}

pub(super) struct Release {
    pub name: String,
    pub namespace: String,
}

impl Release {
    /// Adds what `helm install` adds and Argo CD does not. Charts tell their own objects by it.
    pub fn mark(&self, object: &Map) {
        let metadata = section(object, "metadata");
        section(&metadata, "labels").insert("app.kubernetes.io/managed-by", "Helm");
        let annotations = section(&metadata, "annotations");
        annotations.insert("meta.helm.sh/release-name", self.name.as_str());
        annotations.insert("meta.helm.sh/release-namespace", self.namespace.as_str());
    }
}

/// The map under a key, which is made if there is none.
pub fn section(parent: &Map, key: &str) -> Map {
    if let Some(Value::Map(existing)) = parent.get(key) {
        return existing;
    }
    let created = Map::new();
    parent.insert(key, created.clone());
    created
}
