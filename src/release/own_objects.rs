//! Keeping the Application's own objects in the output.
//!
//! A template that says "create this unless it exists" leaves the object out once it does. Argo CD would prune it, the
//! next render would make it anew, and so on for ever.

use std::collections::{BTreeMap, HashSet};

use crate::engine::functions::lookup::{ObjectId, Outcome};
use crate::engine::value::{Map, Value};
use crate::engine::yaml;
use crate::source::{Document, Error, Manifests, Result, Session};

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

type Objects = BTreeMap<ObjectId, Value>;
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
fn wanted_if_absent(session: &mut Session<'_>, manifests: &Manifests, render: Render) -> Result<Objects> {
    let omitted = |session: &Session<'_>| {
        let mut own = session.context.lookups.own_by_name();
        let given = find(manifests, &own, &session.inputs.namespace);
        own.retain(|id| !given.contains_key(id));
        own
    };

    // One render without all of them mostly settles it. It may come to look up more, as in `or (lookup …) (lookup …)`.
    let (mut hidden, mut together) = (Vec::new(), None);
    while let Some(all) = Some(omitted(session)).filter(|all| all.len() > hidden.len()) {
        hidden = all;
        together = render_without(session, &hidden, render)?;
    }

    let mut wanted = together.clone().unwrap_or_default();
    for id in &hidden {
        if wanted.contains_key(id) {
            continue;
        }
        let alone = std::slice::from_ref(id);
        match if hidden == alone { together.take() } else { render_without(session, alone, render)? } {
            Some(given) => wanted.extend(given),
            // Pruned, it would fail every later render.
            None => {
                session.warn(format!("{} is kept as it is, because the source fails without it", describe(id)));
                wanted.insert(id.clone(), Value::Nil);
            }
        }
    }
    Ok(wanted)
}

/// Which of these objects the source would give if none existed, or `None` if its templates would fail.
fn render_without(session: &mut Session<'_>, ids: &[ObjectId], render: Render) -> Result<Option<Objects>> {
    let warnings = session.warnings.len();
    session.context.lookups.hide(ids.to_vec());
    session.context.rewind();
    let result = render(session);
    session.warnings.truncate(warnings);
    match result {
        Ok(manifests) => Ok(Some(find(&manifests, ids, &session.inputs.namespace))),
        Err(error) if session.context.lookups.log().iter().any(|read| matches!(read.outcome, Outcome::Failed(_))) => {
            let names = ids.iter().map(describe).collect::<Vec<_>>().join(", ");
            Err(error.note(format_args!("this render was to tell whether the source creates {names}")))
        }
        Err(_) => Ok(None),
    }
}

/// Argo CD puts an object without a namespace into the destination's, and ignores that of a cluster-wide one.
fn find(manifests: &Manifests, ids: &[ObjectId], destination: &str) -> Objects {
    if ids.is_empty() {
        return Objects::new();
    }
    let sought: HashSet<&ObjectId> = ids.iter().collect();
    let identify = |object: Value| {
        let id = ObjectId::of(object.as_map()?);
        let namespace = if id.namespace.is_empty() { destination } else { &id.namespace };
        let readings = [namespace, ""].map(|namespace| ObjectId { namespace: namespace.to_owned(), ..id.clone() });
        Some((readings.into_iter().find(|id| sought.contains(id))?, object))
    };
    manifests.objects_named(&ids.iter().map(|id| id.name.as_str()).collect()).into_iter().filter_map(identify).collect()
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
