//! Which live objects are the Application's own, and how they are made to look like Helm's.

use crate::engine::value::{Map, Value};

/// Tells the objects that the Application being rendered has deployed.
pub trait Owner {
    fn claim(&self, object: &Map) -> Claim;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Foreign,
    Own,
    /// The Application's, but perhaps deployed by another of its sources.
    Shared,
}

/// Owns nothing.
#[cfg(test)]
pub struct NoOwner;

#[cfg(test)]
impl Owner for NoOwner {
    fn claim(&self, _: &Map) -> Claim {
        Claim::Foreign
    }
}

/// What makes two documents the same object, whatever their API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
            group: text(&["apiVersion"]).split_once('/').map_or("", |(group, _)| group).to_owned(),
            kind: text(&["kind"]),
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
        }
    }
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

fn section(parent: &Map, key: &str) -> Map {
    if let Some(Value::Map(existing)) = parent.get(key) {
        return existing;
    }
    let created = Map::new();
    parent.insert(key, created.clone());
    created
}
