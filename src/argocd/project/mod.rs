//! Reads an AppProject, and decides what it permits.

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use super::patterns::RuleVerdict::{self, Admits, Denies, Silent};
use super::patterns::{self, ProjectRule, Wildcards};
use super::windows::{self, Window};
use super::{Application, ArgoSettings, ClusterSecret, Destination, or_empty};

const HUB_LOOKUPS: &str = "argocd-templating.io/hub-lookups";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AppProject {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    #[serde(deserialize_with = "or_empty")]
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    source_repos: Vec<String>,
    source_namespaces: Vec<String>,
    destinations: Vec<Destination>,
    permit_only_project_scoped_clusters: bool,
    sync_windows: Vec<Window>,
    signature_keys: Vec<Json>,
    source_integrity: Option<Json>,
}

/// Combines a project's rules with those that it inherits. The default permits no source and no destination.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    spec: Spec,
    /// Lists the name and server of each cluster that is scoped to the project.
    own_clusters: Vec<(String, String)>,
    /// The project's Applications may read the local cluster wherever they deploy.
    pub hub_lookups: bool,
}

impl AppProject {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Returns the project's rules on who must have signed its sources, if it has any.
    pub(super) fn signature_policy(&self) -> Option<impl Serialize> {
        let Spec { signature_keys, source_integrity, .. } = &self.spec;
        (!signature_keys.is_empty() || source_integrity.is_some()).then_some((signature_keys, source_integrity))
    }

    /// Adds the project's own clusters and its global projects, which `find` gives by name.
    pub fn permissions<'a>(
        &self,
        settings: &ArgoSettings,
        find: impl Fn(&str) -> Option<&'a Self>,
        clusters: impl IntoIterator<Item = &'a ClusterSecret>,
    ) -> Permissions {
        let mut spec = self.spec.clone();
        let mut own_clusters = Vec::new();
        for cluster in clusters.into_iter().filter(|cluster| cluster.project.as_deref() == Some(self.name())) {
            own_clusters.push((cluster.name.clone(), cluster.server.clone()));
            let everywhere = cluster.namespaces.is_empty().then(|| "*".to_owned());
            spec.destinations.extend(
                cluster.namespaces.iter().cloned().chain(everywhere).map(|namespace| Destination {
                    server: cluster.server.clone(),
                    name: String::new(),
                    namespace,
                }),
            );
        }
        for global in settings.global_projects_of(self).map_while(find) {
            spec.source_repos.extend_from_slice(&global.spec.source_repos);
            spec.destinations.extend_from_slice(&global.spec.destinations);
            spec.sync_windows.extend_from_slice(&global.spec.sync_windows);
        }
        let hub_lookups = self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(HUB_LOOKUPS));
        Permissions { spec, own_clusters, hub_lookups: hub_lookups.is_some_and(|value| value == "true") }
    }
}

impl Permissions {
    pub(super) fn with_repositories<'a>(mut self, urls: impl Iterator<Item = &'a str>) -> Self {
        self.spec.source_repos.extend(urls.map(str::to_owned));
        self
    }

    pub fn permits_repository(&self, url: &str) -> bool {
        let decide = |normalise: fn(&str) -> String| {
            let url = normalise(url);
            let verdicts = self.spec.source_repos.iter().map(|pattern| {
                let ProjectRule { denies, pattern } = ProjectRule::new(pattern);
                ProjectRule { denies, pattern: &normalise(pattern) }.judge(&url, Wildcards::StopAtSlash)
            });
            conclude(verdicts)
        };
        // Argo CD takes all URLs that it cannot parse for one and the same. We ask that their text matches too.
        decide(|url| patterns::normal_url(url).unwrap_or_default())
            && (patterns::normal_url(url).is_some() || decide(patterns::plain_url))
    }

    /// `aliases` are the ways to name one namespace of one cluster, each with both a name and a server.
    pub fn permits_any_of(&self, aliases: &[Destination]) -> bool {
        let verdicts = self.spec.destinations.iter().flat_map(|rule| aliases.iter().map(|alias| judge(rule, alias)));
        let is_own = |alias: &Destination| {
            let mut own = self.own_clusters.iter();
            own.any(|(name, server)| (!name.is_empty() && *name == alias.name) || *server == alias.server)
        };
        conclude(verdicts) && (!self.spec.permit_only_project_scoped_clusters || aliases.iter().any(is_own))
    }

    /// Checks a namespace whose cluster is not known. A rule that denies the namespace on any cluster counts.
    pub fn permits_namespace(&self, namespace: &str) -> bool {
        conclude(
            self.spec
                .destinations
                .iter()
                .map(|rule| ProjectRule::new(&rule.namespace).judge(namespace, Wildcards::MatchSlash)),
        )
    }

    /// Returns whether an Application that lives in this namespace may use the project.
    pub fn permits_application_in(&self, namespace: &str, argocd_namespace: &str) -> bool {
        namespace.is_empty()
            || namespace == argocd_namespace
            || self.spec.source_namespaces.iter().any(|pattern| patterns::glob_or_regex_matches(pattern, namespace))
    }

    /// The error says what is wrong with a sync window.
    pub fn permits_automated_sync(&self, application: &Application, now: Timestamp) -> Result<bool, String> {
        windows::permit_automated_sync(&self.spec.sync_windows, application, now)
    }
}

fn judge(rule: &Destination, destination: &Destination) -> RuleVerdict {
    let part = |pattern, text| ProjectRule::new(pattern).judge(text, Wildcards::MatchSlash);
    let cluster_part = |pattern, text: &str| match ProjectRule::new(pattern) {
        rule if text.is_empty() => rule.mismatch(),
        rule => rule.judge(text, Wildcards::MatchSlash),
    };
    let name = cluster_part(&rule.name, &destination.name);
    let server = cluster_part(&rule.server, &destination.server);
    // The asymmetry between names and servers is Argo CD's.
    match (name, server, part(&rule.namespace, &destination.namespace)) {
        (Admits, _, Admits) | (_, Admits, Admits) => Admits,
        (Denies, _, _) | (_, Denies, Admits) | (_, Admits, Denies) => Denies,
        _ => Silent,
    }
}

/// One rule must admit, and none may deny.
fn conclude(verdicts: impl Iterator<Item = RuleVerdict>) -> bool {
    verdicts.max() == Some(Admits)
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let mut metadata = ObjectMeta { managed_fields: None, ..ObjectMeta::deserialize(deserializer)? };
    if let Some(annotations) = &mut metadata.annotations {
        annotations.retain(|key, _| key == HUB_LOOKUPS);
    }
    Ok(metadata)
}

#[cfg(test)]
mod tests;
