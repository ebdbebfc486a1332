//! This module turns a live object back into a manifest.

use crate::engine::functions::lookup::{ObjectId, section};
use crate::engine::value::{Map, Value};
use crate::release::hooks::{ARGO_HOOK, SKIP};

/// Lists the fields that the cluster and Argo CD write, by kind (`*` is every kind). A path's last key may contain a
/// `*`. These fields are kept only if the source sets them too.
const SET_BY_THE_CLUSTER: &[(&str, &[&str])] = &[
    ("*", &["metadata", "ownerReferences"]),
    ("*", &["metadata", "finalizers"]),
    ("*", &["metadata", "annotations", "deployment.kubernetes.io/*"]),
    ("*", &["metadata", "annotations", "deprecated.daemonset.template.generation"]),
    ("Job", &["spec", "selector"]),
    ("Job", &["metadata", "labels", "*controller-uid"]),
    ("Job", &["spec", "template", "metadata", "labels", "*controller-uid"]),
    ("Namespace", &["metadata", "labels", "kubernetes.io/metadata.name"]),
    ("Namespace", &["spec", "finalizers"]),
    ("PersistentVolume", &["metadata", "annotations", "pv.kubernetes.io/*"]),
    ("PersistentVolume", &["spec", "claimRef"]),
    ("PersistentVolumeClaim", &["metadata", "annotations", "pv.kubernetes.io/*"]),
    ("PersistentVolumeClaim", &["metadata", "annotations", "volume.*"]),
    ("PersistentVolumeClaim", &["spec", "volumeName"]),
    ("Pod", &["spec", "nodeName"]),
    ("Service", &["spec", "clusterIP*"]),
    ("ServiceAccount", &["secrets"]),
];

/// These fields are always removed, because they do not belong in a manifest or change with each write.
const BOOKKEEPING: &[&[&str]] = &[
    &["status"],
    &["metadata", "uid"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "creationTimestamp"],
    &["metadata", "deletion*"],
    &["metadata", "managedFields"],
    &["metadata", "selfLink"],
    &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
    &["metadata", "annotations", "argocd.argoproj.io/tracking-id"],
    &["metadata", "annotations", "argocd.argoproj.io/installation-id"],
];

/// Returns the live object without what the cluster has added. `declared` is the source's version of it, or nil.
pub fn as_manifest(live: Map, declared: &Value) -> Value {
    let kind = ObjectId::of(&live).kind;
    for path in BOOKKEEPING {
        remove(&live, path, &Value::Nil);
    }
    for (_, path) in SET_BY_THE_CLUSTER.iter().filter(|(of_kind, _)| ["*", &kind].contains(of_kind)) {
        remove(&live, path, declared);
    }
    // Once the cluster deletes the object, self-heal would rerun it before a refresh could drop it from the manifests.
    if is_deleted_when_done(&live.clone().into()) {
        skip(&live);
    }
    live.into()
}

/// Returns a manifest that only stops Argo CD from pruning the object. As with Helm, users may edit or delete it.
pub fn as_orphan(live: Map) -> Value {
    let manifest = as_manifest(live, &Value::Nil);
    manifest.as_map().into_iter().for_each(skip);
    manifest
}

fn skip(manifest: &Map) {
    section(&section(manifest, "metadata"), "annotations").insert(ARGO_HOOK, SKIP);
}

/// Returns whether the cluster deletes the object when its work is done.
pub fn is_deleted_when_done(object: &Value) -> bool {
    let Some(id) = object.as_map().map(ObjectId::of) else { return false };
    match (id.group.as_str(), id.kind.as_str()) {
        ("batch", "Job") => object.at(&["spec", "ttlSecondsAfterFinished"]).is_some_and(|ttl| !ttl.is_nil()),
        ("", "Pod") => true,
        _ => false,
    }
}

/// Removes the field at `path` unless `declared` has it too, and removes any map that this leaves empty.
fn remove(object: &Map, path: &[&str], declared: &Value) {
    match path {
        [] => {}
        [pattern] => {
            for key in object.keys().iter().filter(|key| matches(pattern, key)) {
                if declared.as_map().is_none_or(|declared| !declared.contains_key(key)) {
                    object.remove(key);
                }
            }
        }
        [key, rest @ ..] => {
            let Some(Value::Map(inner)) = object.get(key) else { return };
            remove(&inner, rest, &declared.at(&[key]).unwrap_or_default());
            if inner.is_empty() {
                object.remove(key);
            }
        }
    }
}

fn matches(pattern: &str, key: &[u8]) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.starts_with(start.as_bytes()) && key.ends_with(end.as_bytes()),
        None => key == pattern.as_bytes(),
    }
}
