//! This module generates charts from a seed, out of the patterns by which real charts keep their generated values.

use crate::faults::dice::Dice;
use crate::own_objects::definitions::{absent_or_mine, definition};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Renders a Secret with a new password each time.
    Drawn,
    /// Renders a Secret that takes its password from the live Secret, which it looks up by name.
    KeptByName,
    /// Renders a Secret that takes its password from the live Secret, which it finds in a list of all Secrets.
    KeptByList,
    /// Renders a Secret only while that Secret is absent.
    GuardedByName,
    /// Renders a Secret and a ConfigMap of a later wave, both with a random value, only while the Secret is absent.
    GuardedPair,
    /// Renders a LimitRange only while the namespace has none.
    GuardedByList,
    /// Renders a CRD from `templates/` if it is absent or this release's.
    Definition,
    /// Has a CRD in `crds/`, and renders an object of its kind that takes its password from the live object.
    OwnKind,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub shape: Shape,
    /// Holds the events and the delete policy, if the part is a hook.
    pub hook: Option<(&'static str, &'static str)>,
    pub has_keep_policy: bool,
    /// If set, the part is rendered only while the ConfigMap `input` does not say `off`.
    pub follows_data: bool,
    /// Tells whether the current commit has the part.
    pub is_committed: bool,
}

const SHAPES: &[Shape] = &[
    Shape::Drawn,
    Shape::KeptByName,
    Shape::KeptByName,
    Shape::KeptByList,
    Shape::GuardedByName,
    Shape::GuardedPair,
    Shape::GuardedPair,
    Shape::GuardedByList,
    Shape::Definition,
    Shape::OwnKind,
];
const EVENTS: &[&str] = &["pre-install,pre-upgrade", "post-install,post-upgrade", "pre-install"];
const DELETE_POLICIES: &[&str] = &["", "before-hook-creation", "before-hook-creation,hook-failed", "hook-succeeded"];

/// Picks `count` parts. A hook may depend on data only if `runs_hooks_on_change` says that a change starts a full sync.
pub fn parts(dice: &mut Dice, count: usize, runs_hooks_on_change: bool) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    while parts.len() < count {
        let shape = *dice.pick(SHAPES);
        // One part's LimitRange would keep another's from being rendered, so a chart has at most one.
        if shape == Shape::GuardedByList && parts.iter().any(|part| part.shape == shape) {
            continue;
        }
        let may_be_hook =
            matches!(shape, Shape::KeptByName | Shape::KeptByList | Shape::GuardedByName | Shape::GuardedPair);
        let hook =
            (may_be_hook && *dice.pick(&[true, false])).then(|| (*dice.pick(EVENTS), *dice.pick(DELETE_POLICIES)));
        parts.push(Part {
            name: format!("part{}", parts.len()),
            shape,
            hook,
            has_keep_policy: *dice.pick(&[true, true, false]),
            follows_data: (hook.is_none() || runs_hooks_on_change) && *dice.pick(&[true, false, false]),
            is_committed: true,
        });
    }
    parts
}

impl Part {
    /// CRDs are cluster-wide, so each namespace gets a group of its own.
    pub fn group(&self, namespace: &str) -> String {
        format!("{}.{namespace}.example", self.name)
    }

    /// Returns the chart's files for this part.
    pub fn files(&self, namespace: &str) -> Vec<(String, String)> {
        let mut template = if self.is_committed { self.template(&self.group(namespace)) } else { String::new() };
        if self.follows_data {
            let input = r#"(lookup "v1" "ConfigMap" .Release.Namespace "input" | dig "data" "switch" "on")"#;
            template = format!("{{{{- if ne {input} \"off\" }}}}\n{template}\n{{{{- end }}}}");
        }
        let mut files = vec![(format!("templates/{}.yaml", self.name), template)];
        if self.shape == Shape::OwnKind {
            files.push((format!("crds/{}.yaml", self.name), definition(&self.group(namespace))));
        }
        files
    }

    /// Returns the kind and name of each object that this part may create.
    pub fn objects(&self, namespace: &str) -> Vec<(String, String)> {
        let named = |kind: &str| (kind.to_owned(), self.name.clone());
        let group = self.group(namespace);
        let definition = ("CustomResourceDefinition".to_owned(), format!("pools.{group}"));
        match self.shape {
            Shape::GuardedPair => vec![named("Secret"), named("ConfigMap")],
            Shape::GuardedByList => vec![named("LimitRange")],
            Shape::Definition => vec![definition],
            Shape::OwnKind => vec![definition, named(&format!("Pool.{group}"))],
            _ => vec![named("Secret")],
        }
    }

    fn template(&self, group: &str) -> String {
        let template = match self.shape {
            Shape::Drawn => "{{- $live := dict }}\nSECRET",
            Shape::KeptByName => "{{- $live := LOOKUP }}\nSECRET",
            Shape::KeptByList => {
                r#"{{- $live := dict }}
{{- range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ if eq .metadata.name "NAME" }}{{ $live = . }}{{ end }}{{ end }}
SECRET"#
            }
            Shape::GuardedByName => "{{- $live := LOOKUP }}{{ if not $live }}\nSECRET\n{{- end }}",
            Shape::GuardedPair => {
                r#"{{- $live := LOOKUP }}{{ if not $live }}
SECRET
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, annotations: {POLICY argocd.argoproj.io/sync-wave: "1"}}, DATA}
{{- end }}"#
            }
            Shape::GuardedByList => {
                r#"{{- if not (lookup "v1" "LimitRange" .Release.Namespace "").items }}
{apiVersion: v1, kind: LimitRange, metadata: {name: NAME, annotations: {POLICY}}, spec: {limits: [{type: Pod, max: {cpu: "1"}}]}}
{{- end }}"#
            }
            Shape::Definition => return absent_or_mine(group),
            Shape::OwnKind => {
                r#"{{- $live := lookup "GROUP/v1" "Pool" .Release.Namespace "NAME" }}
{apiVersion: GROUP/v1, kind: Pool, metadata: {name: NAME, annotations: {POLICY}}, DATA}"#
            }
        };
        let hook = match self.hook {
            None => String::new(),
            Some((events, "")) => format!("helm.sh/hook: '{events}'"),
            Some((events, policy)) => format!("helm.sh/hook: '{events}', helm.sh/hook-delete-policy: '{policy}'"),
        };
        template
            .replace(
                "SECRET",
                "{apiVersion: v1, kind: Secret, metadata: {name: NAME, annotations: {POLICY HOOK}}, DATA}",
            )
            // Helm takes a document that starts with a brace for JSON.
            .replace("\n{apiVersion", "\n# An object.\n{apiVersion")
            .replace("DATA", r#"data: {password: {{ dig "data" "password" (randAlpha 24 | b64enc) $live | quote }}}"#)
            .replace("LOOKUP", r#"lookup "v1" "Secret" .Release.Namespace "NAME""#)
            .replace("POLICY", if self.has_keep_policy { "helm.sh/resource-policy: keep," } else { "" })
            .replace("HOOK", &hook)
            .replace("NAME", &self.name)
            .replace("GROUP", group)
    }
}
