//! An AppProject, and what it permits.

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer};

use super::patterns::{self, Rule};
use super::windows::{self, Window};
use super::{Application, ClusterSecret, Destination, Settings, or_empty};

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
}

/// A project together with what it inherits. The default permits no source and no destination.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    spec: Spec,
    /// The name and server of each cluster that is scoped to the project.
    own_clusters: Vec<(String, String)>,
    /// Whether its Applications may read the local cluster wherever they deploy.
    pub hub_lookups: bool,
}

impl AppProject {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Adds the project's own clusters and its global projects, which `find` gives by name.
    pub fn permissions<'a>(
        &self,
        settings: &Settings,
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
    pub fn permits_repository(&self, url: &str) -> bool {
        let decide = |normalise: fn(&str) -> String| {
            let url = normalise(url);
            let verdicts = self.spec.source_repos.iter().map(|pattern| {
                let Rule { denies, pattern } = Rule::new(pattern);
                (Rule { denies, pattern: &normalise(pattern) }.admits(&url, Some('/')), denies)
            });
            conclude(verdicts.map(|(admitted, denies)| (admitted, !admitted && denies)))
        };
        // Argo CD takes all URLs that it cannot parse for one and the same. We ask that their text matches too.
        decide(|url| patterns::normal_url(url).unwrap_or_default())
            && (patterns::normal_url(url).is_some() || decide(patterns::plain_url))
    }

    /// `destination` needs both the name and the server of its cluster, as a rule may go by either.
    pub fn permits_destination(&self, destination: &Destination) -> bool {
        let verdicts = self.spec.destinations.iter().map(|rule| {
            let [name, server, namespace] = [&rule.name, &rule.server, &rule.namespace].map(|text| Rule::new(text));
            let name_fits = !destination.name.is_empty() && name.admits(&destination.name, None);
            let server_fits = !destination.server.is_empty() && server.admits(&destination.server, None);
            let namespace_fits = namespace.admits(&destination.namespace, None);
            let admitted = (name_fits || server_fits) && namespace_fits;
            // The asymmetry between names and servers is Argo CD's.
            let denied = (name.denies && !name_fits)
                || (server.denies && !server_fits && namespace_fits)
                || (namespace.denies && !namespace_fits && server_fits);
            (admitted, denied && !admitted)
        });
        let is_own = |(name, server): &(String, String)| {
            (!name.is_empty() && *name == destination.name) || *server == destination.server
        };
        conclude(verdicts) && (!self.spec.permit_only_project_scoped_clusters || self.own_clusters.iter().any(is_own))
    }

    /// Whether an Application that lives in this namespace may use the project.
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

/// From whether each rule admits and whether it denies: one must admit, and none deny.
fn conclude(mut verdicts: impl Iterator<Item = (bool, bool)>) -> bool {
    verdicts.try_fold(false, |any, (admitted, denied)| (!denied).then_some(any || admitted)).unwrap_or(false)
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
