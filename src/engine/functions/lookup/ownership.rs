//! Identifies the Application's own live objects, and makes them look as if Helm had installed them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::value::{Map, Value};
use crate::engine::yaml::Head;

/// Tells whether the Application that is being rendered has deployed an object.
pub trait Ownership {
    fn owns(&self, object: &Map) -> bool;
}

#[cfg(test)]
pub struct NoOwner;

#[cfg(test)]
impl Ownership for NoOwner {
    fn owns(&self, _: &Map) -> bool {
        false
    }
}

/// Identifies an object, whatever the API version of its document.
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

    /// Returns the two live objects that a manifest's id may mean: the namespaced one, then the cluster-wide one.
    ///
    /// Argo CD puts an object without a namespace into the destination namespace, and ignores the namespace of a
    /// cluster-wide object.
    pub fn candidates(self, destination: &str) -> [Self; 2] {
        let namespace = if self.namespace.is_empty() { destination } else { &self.namespace };
        [namespace, ""].map(|namespace| Self { namespace: namespace.to_owned(), ..self.clone() })
    }

    /// Tells whether the object is a CustomResourceDefinition.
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

pub(super) struct HelmRelease {
    pub name: String,
    pub namespace: String,
}

impl HelmRelease {
    /// Adds the label and annotations that `helm install` adds and Argo CD does not. Charts recognise their own objects
    /// by them.
    pub fn mark(&self, object: &Map) {
        let metadata = section(object, "metadata");
        section(&metadata, "labels").insert("app.kubernetes.io/managed-by", "Helm");
        let annotations = section(&metadata, "annotations");
        annotations.insert("meta.helm.sh/release-name", self.name.as_str());
        annotations.insert("meta.helm.sh/release-namespace", self.namespace.as_str());
    }
}

/// Returns the map under `key`, and inserts an empty one if there is none.
pub fn section(parent: &Map, key: &str) -> Map {
    if let Some(Value::Map(existing)) = parent.get(key) {
        return existing;
    }
    let created = Map::new();
    parent.insert(key, created.clone());
    created
}
