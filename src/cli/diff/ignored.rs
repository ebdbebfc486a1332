//! Removes the fields that a comparison leaves out: bookkeeping, and what `ignoreDifferences` names.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::predict::{LAST_APPLIED, item_identity};
use crate::source::{Glob, ObjectId};

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const BOOKKEEPING: [&[&str]; 10] = [
    &["status"],
    &["metadata", "uid"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "creationTimestamp"],
    &["metadata", "managedFields"],
    &["metadata", "annotations", LAST_APPLIED],
    &["metadata", "annotations", TRACKING_ID],
    &["metadata", "annotations", "argocd.argoproj.io/installation-id"],
    &["metadata", "annotations", "deprecated.daemonset.template.generation"],
];

pub struct Ignored {
    rules: Vec<IgnoreRule>,
    /// Argo CD puts this label on every object, if its tracking method uses labels.
    tracking_label: Option<String>,
}

/// Mirrors an item of `ignoreDifferences`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IgnoreRule {
    group: String,
    kind: String,
    namespace: String,
    name: String,
    json_pointers: Vec<String>,
    jq_path_expressions: Vec<String>,
    managed_fields_managers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum SelectorStep {
    /// Selects a field, or an item by its index.
    Key(String),
    /// Selects the items or fields in which each of these paths leads to its value. With no path, it selects all.
    Each(Vec<(Vec<String>, Json)>),
}

impl Ignored {
    /// `settings` is the data of `argocd-cm`.
    pub fn new(spec: &Json, settings: &BTreeMap<String, String>) -> Self {
        let own = spec["ignoreDifferences"].as_array().into_iter().flatten();
        let of_installation = settings.iter().filter_map(|(key, text)| {
            let subject = key.strip_prefix("resource.customizations.ignoreDifferences.")?;
            let (group, kind) =
                if subject == "all" { ("*", "*") } else { subject.split_once('_').unwrap_or(("", subject)) };
            Some(IgnoreRule { group: group.to_owned(), kind: kind.to_owned(), ..serde_yaml::from_str(text).ok()? })
        });
        let setting = |key: &str| settings.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let label = setting("application.instanceLabelKey").unwrap_or("app.kubernetes.io/instance");
        let uses_label = setting("application.resourceTrackingMethod").is_some_and(|method| method.contains("label"));
        Self {
            rules: own.filter_map(|rule| IgnoreRule::deserialize(rule).ok()).chain(of_installation).collect(),
            tracking_label: uses_label.then(|| label.to_owned()),
        }
    }

    /// Returns the jq expressions that are more than a path with `select(… == …)`, and so are not applied.
    pub fn unsupported(&self) -> impl Iterator<Item = &String> {
        self.rules.iter().flat_map(|rule| &rule.jq_path_expressions).filter(|text| parse_jq(text).is_none())
    }

    /// Returns `object` without the ignored fields. `live` is its version in the cluster, and names the field managers.
    pub fn strip(&self, id: &ObjectId, object: &Json, live: &Json) -> Json {
        let keys = |path: &[&str]| path.iter().map(|&key| SelectorStep::Key(key.to_owned())).collect::<Vec<_>>();
        let mut paths: Vec<_> = BOOKKEEPING.into_iter().map(keys).collect();
        paths.extend(self.tracking_label.as_ref().map(|label| keys(&["metadata", "labels", label])));
        for rule in self.rules.iter().filter(|rule| rule.applies_to(id)) {
            paths.extend(rule.json_pointers.iter().map(|pointer| parse_pointer(pointer)));
            paths.extend(rule.jq_path_expressions.iter().filter_map(|text| parse_jq(text)));
            let managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
            let named =
                managers.filter(|entry| rule.managed_fields_managers.iter().any(|name| entry["manager"] == **name));
            paths.extend(named.flat_map(|entry| managed_paths(&entry["fieldsV1"])));
        }
        let mut object = object.clone();
        for path in paths {
            remove(&mut object, &path);
        }
        if let Some(Json::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|_, value| value.as_object().is_none_or(|entries| !entries.is_empty()));
        }
        object
    }
}

impl IgnoreRule {
    fn applies_to(&self, id: &ObjectId) -> bool {
        let matches = |pattern: &str, text: &str| {
            pattern == text || Glob::for_files(pattern).is_some_and(|glob| glob.matches(text))
        };
        let allows = |wanted: &str, text: &str| wanted.is_empty() || wanted == text;
        matches(&self.group, &id.group)
            && matches(&self.kind, &id.kind)
            && allows(&self.namespace, &id.namespace)
            && allows(&self.name, &id.name)
    }
}

fn remove(json: &mut Json, path: &[SelectorStep]) {
    let Some((step, rest)) = path.split_first() else { return };
    let keeps = |key: &str, child: &mut Json| {
        let is_picked = match step {
            SelectorStep::Key(wanted) => key == wanted,
            SelectorStep::Each(conditions) => {
                conditions.iter().all(|(path, value)| path.iter().fold(&*child, |json, key| &json[key]) == value)
            }
        };
        if is_picked {
            remove(child, rest);
        }
        !(is_picked && rest.is_empty())
    };
    match json {
        Json::Object(fields) => fields.retain(|key, child| keeps(key, child)),
        Json::Array(items) => {
            let mut indices = 0..;
            items.retain_mut(|child| keeps(&indices.next().unwrap_or(0_usize).to_string(), child));
        }
        _ => {}
    }
}

fn parse_pointer(pointer: &str) -> Vec<SelectorStep> {
    pointer.split('/').skip(1).map(|key| SelectorStep::Key(key.replace("~1", "/").replace("~0", "~"))).collect()
}

/// Reads paths such as `.webhooks[]?.clientConfig` and `.spec.containers[] | select(.name == "proxy")`.
fn parse_jq(text: &str) -> Option<Vec<SelectorStep>> {
    const PARTS: &str = r#"(?x) ^(?: \.(?<name>\w+) | \.?\[?"(?<quoted>[^"\\]*)"\]? | \.?\[(?<index>\d*)\]
        | select\(\s*\.(?<path>[\w.]+)\s*==(?<value>[^()]+)\) | [?|\s] )"#;
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(PARTS).expect("the pattern is valid"));
    let mut steps = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let part = PART.captures(rest)?;
        let group = |name| part.name(name).map(|found| found.as_str());
        match (group("name").or(group("quoted")).or(group("index")), group("path")) {
            (Some(""), _) => steps.push(SelectorStep::Each(Vec::new())),
            (Some(key), _) => steps.push(SelectorStep::Key(key.to_owned())),
            (_, Some(path)) => {
                let Some(SelectorStep::Each(conditions)) = steps.last_mut() else { return None };
                conditions
                    .push((path.split('.').map(str::to_owned).collect(), serde_json::from_str(group("value")?).ok()?));
            }
            _ => {}
        }
        rest = &rest[part[0].len()..];
    }
    Some(steps)
}

/// Returns the paths to the leaves of a `fieldsV1`.
fn managed_paths(fields: &Json) -> Vec<Vec<SelectorStep>> {
    let mut paths = Vec::new();
    for (name, below) in fields.as_object().into_iter().flatten() {
        let step = match (name.strip_prefix("f:"), item_identity(name)) {
            (Some(key), _) => SelectorStep::Key(key.to_owned()),
            (_, Some(identity)) => {
                SelectorStep::Each(identity.into_iter().map(|(key, value)| (vec![key], value)).collect())
            }
            _ => continue,
        };
        let is_leaf = below.as_object().is_none_or(serde_json::Map::is_empty);
        let tails = if is_leaf { vec![Vec::new()] } else { managed_paths(below) };
        paths.extend(tails.into_iter().map(|tail| [vec![step.clone()], tail].concat()));
    }
    paths
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn jq_paths_remove_what_jq_would() {
        let object = json!({"a": [{"name": "x", "b": 1}, {"name": "y", "b": 2}], "c.d": {"e": 3}});
        for (expression, pointer, left) in [
            (".a[]?.b", "/a", json!([{"name": "x"}, {"name": "y"}])),
            (r#".a[] | select(.name == "y")"#, "/a", json!([{"name": "x", "b": 1}])),
            (r#".a[] | select(.b == 1) | .name"#, "/a/0", json!({"b": 1})),
            (".a[0]", "/a", json!([{"name": "y", "b": 2}])),
            (r#".["c.d"].e"#, "/c.d", json!({})),
            (r#"."c.d".e"#, "/c.d", json!({})),
        ] {
            let mut object = object.clone();
            remove(&mut object, &parse_jq(expression).unwrap());
            assert_eq!(object.pointer(pointer), Some(&left), "{expression}");
        }
        assert_eq!(parse_jq(r#".a[] | select(.name | startswith("x"))"#), None);
    }
}
