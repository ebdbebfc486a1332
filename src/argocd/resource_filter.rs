//! Decides which kinds Argo CD leaves alone, by `resource.exclusions` and `resource.inclusions` in `argocd-cm`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::patterns::{Wildcards, glob_matches};
use crate::source::ObjectId;

/// Holds the rules that apply to one cluster.
pub struct ResourceFilter {
    exclusions: Vec<KindRule>,
    inclusions: Vec<KindRule>,
}

/// An empty list of a rule matches everything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KindRule {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

impl ResourceFilter {
    /// `settings` is the data of `argocd-cm`, and `server` is the destination's URL.
    pub fn new(settings: &BTreeMap<String, String>, server: &str) -> Self {
        let rules = |key: &str| {
            let rules: Option<Vec<KindRule>> = settings.get(key).and_then(|text| serde_yaml::from_str(text).ok());
            rules.into_iter().flatten().filter(|rule| matches_any(&rule.clusters, server)).collect()
        };
        Self { exclusions: rules("resource.exclusions"), inclusions: rules("resource.inclusions") }
    }

    /// Returns whether Argo CD neither applies nor prunes the object.
    pub fn excludes(&self, id: &ObjectId) -> bool {
        let is_always_excluded = matches!(
            (id.group.as_str(), id.kind.as_str()),
            ("events.k8s.io" | "metrics.k8s.io", _) | ("", "Event") | ("coordination.k8s.io", "Lease")
        );
        let matches = |rule: &KindRule| {
            let has_kind = rule.kinds.is_empty() || rule.kinds.iter().any(|kind| kind == "*" || *kind == id.kind);
            has_kind && matches_any(&rule.api_groups, &id.group)
        };
        let is_included = self.inclusions.is_empty() || self.inclusions.iter().any(matches);
        is_always_excluded || self.exclusions.iter().any(matches) || !is_included
    }
}

fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|it| it == text || glob_matches(it, text, Wildcards::MatchSlash))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_counts_only_on_its_clusters() {
        let settings = BTreeMap::from([
            ("resource.exclusions".to_owned(), "[{apiGroups: ['', '*.example'], kinds: [Endpoints]}]".to_owned()),
            ("resource.inclusions".to_owned(), "[{kinds: [Secret], clusters: ['https://east*']}]".to_owned()),
        ]);
        for (server, group, kind, is_excluded) in [
            ("https://west", "", "Endpoints", true),
            ("https://west", "a.example", "Endpoints", true),
            ("https://west", "other", "Endpoints", false),
            ("https://west", "coordination.k8s.io", "Lease", true),
            ("https://west", "", "ConfigMap", false),
            ("https://east/a", "", "ConfigMap", true),
            ("https://east/a", "", "Secret", false),
        ] {
            let id = ObjectId { group: group.into(), kind: kind.into(), ..ObjectId::default() };
            assert_eq!(ResourceFilter::new(&settings, server).excludes(&id), is_excluded, "{kind} on {server}");
        }
    }
}
