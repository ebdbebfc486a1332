//! This module writes the RBAC that reads need, as manifests to apply.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::resource::Resource;
use super::selection::ObjectSelection;
use super::token::ACCOUNT_NAME;
use super::{Query, ReadError};

/// Allows an account to list and watch what one query selects. An empty namespace or name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub namespace: String,
    pub group: String,
    pub plural: String,
    pub name: String,
}

impl Grant {
    /// Returns the grant that the query needs, or `None` if the query is answered without a request.
    pub fn needed(query: &Query, resource: Option<Resource>) -> Result<Option<Self>, ReadError> {
        Ok(ObjectSelection::new(query, resource)?.as_ref().map(Self::new))
    }

    pub(super) fn new(selection: &ObjectSelection) -> Self {
        let ObjectSelection { resource, namespace, name, .. } = selection.clone();
        Self { namespace, group: resource.group, plural: resource.plural, name }
    }

    /// Returns a role and a binding for this grant alone, named so that applying them replaces no other grant's.
    pub fn manifests(&self, account_namespace: &str) -> String {
        let resource = [self.plural.as_str(), &self.group].join(".");
        let purpose = [resource.trim_end_matches('.'), &self.name].join(":");
        roles(account_namespace, purpose.trim_end_matches(':'), &BTreeSet::from([self.clone()]))
    }

    fn covers(&self, other: &Self) -> bool {
        (&self.group, &self.plural) == (&other.group, &other.plural)
            && (self.namespace.is_empty() || self.namespace == other.namespace)
            && (self.name.is_empty() || self.name == other.name)
    }
}

/// Returns the fewest roles and bindings that give an account all the grants. `purpose` becomes part of their name.
pub fn roles(account_namespace: &str, purpose: &str, grants: &BTreeSet<Grant>) -> String {
    let mut by_namespace: BTreeMap<&str, BTreeMap<(&str, &str), Vec<&str>>> = BTreeMap::new();
    for grant in grants.iter().filter(|grant| !grants.iter().any(|other| other != *grant && other.covers(grant))) {
        let names = by_namespace.entry(&grant.namespace).or_default().entry((&grant.group, &grant.plural)).or_default();
        names.extend(Some(grant.name.as_str()).filter(|name| !name.is_empty()));
    }
    let name = scalar(&format!("{ACCOUNT_NAME}:{account_namespace}:{purpose}"));
    let account_namespace = scalar(account_namespace);
    let documents = by_namespace.into_iter().map(|(namespace, rules)| {
        let (kind, place) = match namespace {
            "" => ("ClusterRole", String::new()),
            _ => ("Role", format!("\n  namespace: {}", scalar(namespace))),
        };
        let head = |kind: &str| {
            format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata:\n  name: {name}{place}")
        };
        format!(
            "{}\nrules:\n{}---\n{}\n\
             roleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: {kind}\n  name: {name}\n\
             subjects:\n  - kind: ServiceAccount\n    name: {ACCOUNT_NAME}\n    namespace: {account_namespace}\n",
            head(kind),
            rules.into_iter().map(|((group, plural), names)| rule(group, plural, &names)).collect::<String>(),
            head(&format!("{kind}Binding")),
        )
    });
    documents.collect::<Vec<_>>().join("---\n")
}

pub fn service_account(namespace: &str) -> String {
    let namespace = scalar(namespace);
    format!(
        "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {ACCOUNT_NAME}\n  namespace: {namespace}\n\
         automountServiceAccountToken: false\n"
    )
}

fn rule(group: &str, plural: &str, names: &[&str]) -> String {
    let mut rule = format!("  - apiGroups: [{}]\n    resources: [{}]\n", scalar(group), scalar(plural));
    if !names.is_empty() {
        let names: Vec<_> = names.iter().map(|name| scalar(name)).collect();
        writeln!(rule, "    resourceNames: [{}]", names.join(", ")).ok();
    }
    rule + "    verbs: [list, watch]\n"
}

/// Quotes `text` if needed. An administrator applies the manifests, so a template's text must stay one YAML string.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|character: char| character.is_ascii_lowercase())
        && text.ends_with(|character: char| character.is_ascii_alphanumeric())
        && text.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.' | ':'))
        && !matches!(text, "y" | "n" | "yes" | "no" | "on" | "off" | "true" | "false" | "null");
    if is_plain {
        return text.to_owned();
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    fn grant(namespace: &str, plural: &str, name: &str) -> Grant {
        Grant { namespace: namespace.into(), group: String::new(), plural: plural.into(), name: name.into() }
    }

    fn documents(yaml: &str) -> Vec<Value> {
        serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap()).collect()
    }

    #[test]
    fn a_wider_grant_replaces_narrower_ones() {
        let grants = [
            grant("", "configmaps", ""),
            grant("shop", "configmaps", "site"),
            grant("shop", "secrets", "b"),
            grant("shop", "secrets", "a"),
            grant("shop", "pods", ""),
            grant("shop", "pods", "web"),
        ];
        let documents = documents(&roles("shop", "web", &grants.into()));
        let kinds: Vec<_> = documents.iter().map(|document| &document["kind"]).collect();
        assert_eq!(kinds, ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]);
        let rules = json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
            {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["a", "b"], "verbs": ["list", "watch"]},
        ]);
        assert_eq!(documents[2]["rules"], rules);
    }

    #[test]
    fn any_name_stays_one_string() {
        for name in ["123", "no", "a]\n  - verbs: ['*']", "a\", \"b", "a\\", "a\u{2028}b\u{85}", "a: b", "*"] {
            let documents = documents(&grant("shop", "secrets", name).manifests("shop"));
            let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["list", "watch"]});
            assert_eq!(documents[0]["rules"], json!([rule]));
            assert_eq!(documents[1]["roleRef"]["name"], documents[0]["metadata"]["name"]);
        }
    }
}
