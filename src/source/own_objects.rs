//! Keeping the Application's own objects in the output.
//!
//! A template that says "create this unless it exists" leaves the object out once it does. Argo CD would prune it, the
//! next render would make it anew, and so on for ever.

use super::error::{Error, Result};
use super::manifests::{Document, Manifests};
use super::session::Session;
use crate::functions::lookup::{ObjectId, Outcome};
use crate::value::{Map, Value};
use crate::yaml;

/// What the cluster and Argo CD write into an object, by kind (`*` is every kind). A last key may hold a `*`.
/// Such a field is kept only if the source sets it too.
const NOT_THE_SOURCES: &[(&str, &[&str])] = &[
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

/// What no manifest should carry, and what changes with each write.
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

type Render = fn(&mut Session<'_>) -> Result<Manifests>;

/// Adds, with its live values, each own object that was looked up by name and is left out only because it exists.
pub fn keep_omitted(session: &mut Session<'_>, manifests: &mut Manifests, render: Render) -> Result<Vec<ObjectId>> {
    let mut kept = Vec::new();
    for (id, declared) in wanted_if_absent(session, manifests, render)? {
        let Some(object) = session.context.lookups.live(&id) else { continue };
        strip(&object, &id.kind, &declared);
        let mut text = yaml::write(&object.into()).map_err(|error| Error::at(describe(&id), error))?;
        text.pop();
        manifests.push(Document::unread(&format!("the live {}", describe(&id)), text.into()));
        kept.push(id);
    }
    Ok(kept)
}

/// Each such object, with what the source would make of it.
fn wanted_if_absent(
    session: &mut Session<'_>,
    manifests: &Manifests,
    render: Render,
) -> Result<Vec<(ObjectId, Value)>> {
    let namespace = &session.inputs.namespace;
    let omitted = |session: &Session<'_>| {
        let mut own = session.context.lookups.own_by_name();
        own.retain(|id| find(manifests, id, namespace).is_none());
        own
    };

    // One render without all of them mostly settles it. It may come to look up more, as in `or (lookup …) (lookup …)`.
    let (mut hidden, mut together) = (Vec::new(), None);
    while let Some(all) = Some(omitted(session)).filter(|all| all.len() > hidden.len()) {
        hidden = all;
        together = render_without(session, hidden.clone(), render)?;
    }

    let mut wanted = Vec::new();
    for id in &hidden {
        let mut declared = together.as_ref().map(|manifests| find(manifests, id, namespace));
        if hidden.len() > 1 && !matches!(declared, Some(Some(_))) {
            let alone = render_without(session, vec![id.clone()], render)?;
            declared = alone.map(|manifests| find(&manifests, id, namespace));
        }
        match declared {
            Some(declared) => wanted.extend(declared.map(|declared| (id.clone(), declared))),
            // Pruned, it would fail every later render.
            None => {
                session.warn(format!("{} is kept as it is, because the source fails without it", describe(id)));
                wanted.push((id.clone(), Value::Nil));
            }
        }
    }
    Ok(wanted)
}

/// What the source would give if these objects did not exist, or `None` if its templates would fail.
fn render_without(session: &mut Session<'_>, objects: Vec<ObjectId>, render: Render) -> Result<Option<Manifests>> {
    let names: Vec<String> = objects.iter().map(describe).collect();
    let warnings = session.warnings.len();
    session.context.lookups.hide(objects);
    session.context.rewind();
    let result = render(session);
    session.warnings.truncate(warnings);
    match result {
        Err(error) if session.context.lookups.log().iter().any(|read| matches!(read.outcome, Outcome::Failed(_))) => {
            Err(error.note(format_args!("this render was to tell whether the source creates {}", names.join(", "))))
        }
        result => Ok(result.ok()),
    }
}

/// Argo CD puts an object without a namespace into the destination's, and ignores that of a cluster-wide one.
fn find(manifests: &Manifests, id: &ObjectId, destination: &str) -> Option<Value> {
    manifests.objects_like(&id.kind, &id.name).into_iter().find(|object| {
        let Some(found) = object.as_map().map(ObjectId::of) else { return false };
        let namespace = if found.namespace.is_empty() { destination } else { &found.namespace };
        (&found.group, &found.kind, &found.name) == (&id.group, &id.kind, &id.name)
            && (id.namespace.is_empty() || id.namespace == namespace)
    })
}

fn strip(object: &Map, kind: &str, declared: &Value) {
    for path in BOOKKEEPING {
        remove(object, path, &Value::Nil);
    }
    for (_, path) in NOT_THE_SOURCES.iter().filter(|(of_kind, _)| ["*", kind].contains(of_kind)) {
        remove(object, path, declared);
    }
}

/// Removes what is at a path unless `declared` has it too, and with it any map that this leaves empty.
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

fn describe(ObjectId { kind, namespace, name, .. }: &ObjectId) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}
