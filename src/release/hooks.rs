//! This module handles the annotations that change an object's lifecycle: hooks and Helm's keep policy.

use crate::engine::functions::lookup::section;
use crate::engine::value::{Map, Value};

pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
/// An object with this hook annotation is not a hook. Argo CD neither applies it nor prunes it.
pub const SKIP: &str = "Skip";
const HELM_HOOK: &str = "helm.sh/hook";
const DELETE_POLICIES: [(&str, &str); 2] =
    [("argocd.argoproj.io/hook-delete-policy", "HookSucceeded"), ("helm.sh/hook-delete-policy", "hook-succeeded")];

/// Describes what a sync does with an object that is in the manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Applied,
    Skipped,
    /// Each sync deletes and recreates the object, and no sync prunes it.
    Hook,
    /// The object is a hook that is deleted as soon as the sync has succeeded.
    TemporaryHook,
}

impl Treatment {
    /// Classifies an object. `annotation` returns the value of one of its annotations.
    pub fn of(annotation: impl Fn(&str) -> Option<String>) -> Self {
        let is_hook = match annotation(ARGO_HOOK) {
            Some(phases) if phases.trim() == SKIP => return Self::Skipped,
            Some(_) => true,
            None => annotation(HELM_HOOK).is_some_and(|events| events != "crd-install"),
        };
        let has_policy = |(key, policy): (&str, &str)| {
            annotation(key).is_some_and(|all| all.split(',').any(|it| it.trim() == policy))
        };
        match (is_hook, DELETE_POLICIES.into_iter().any(has_policy)) {
            (false, _) => Self::Applied,
            (true, false) => Self::Hook,
            (true, true) => Self::TemporaryHook,
        }
    }

    pub fn of_object(object: &Map) -> Self {
        Self::of(annotations_of(object))
    }

    pub fn is_hook(self) -> bool {
        matches!(self, Self::Hook | Self::TemporaryHook)
    }
}

/// Returns whether Helm keeps the object once a chart no longer renders it. Argo CD would prune it.
pub fn is_kept_by_policy(annotation: impl Fn(&str) -> Option<String>) -> bool {
    let has_policy = annotation("helm.sh/resource-policy").is_some_and(|it| it.trim().eq_ignore_ascii_case("keep"));
    has_policy && !Treatment::of(annotation).is_hook()
}

/// Annotates the object so that, once it leaves the manifests, Argo CD keeps it and the Application stays in sync.
pub fn forbid_pruning(object: &Map) {
    let annotations = section(&section(object, "metadata"), "annotations");
    let options = [
        ("argocd.argoproj.io/sync-options", "Prune=", "Prune=false"),
        ("argocd.argoproj.io/compare-options", "IgnoreExtraneous", "IgnoreExtraneous"),
    ];
    for (key, name, option) in options {
        let given = annotations_of(object)(key).unwrap_or_default();
        if !given.contains(name) {
            annotations.insert(key, format!("{given},{option}").trim_start_matches(','));
        }
    }
}

pub fn annotations_of(object: &Map) -> impl Fn(&str) -> Option<String> + use<> {
    let object = Value::from(object.clone());
    move |key| Some(object.at(&["metadata", "annotations", key])?.as_str()?.to_owned())
}
