//! Reads the settings that we need from the ConfigMap `argocd-cm`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};

use super::AppProject;

/// The default is that of an empty ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArgoSettings {
    /// This label marks an Application's objects, if the tracking method is `label`.
    pub(super) tracking_label: Option<String>,
    pub(super) installation_id: String,
    /// Holds the tracking method and the instance label as set. Both are in the cache key, whichever is in use.
    tracking_settings: [Option<String>; 2],
    global_projects: Vec<GlobalProject>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GlobalProject {
    project_name: String,
    label_selector: Option<LabelSelector>,
}

impl ArgoSettings {
    pub const CONFIG_MAP: &str = "argocd-cm";

    pub fn from_data(data: &BTreeMap<String, String>) -> Self {
        let setting = |key: &str| data.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let label = setting("application.instanceLabelKey").unwrap_or("app.kubernetes.io/instance");
        let global_projects = setting("globalProjects").and_then(|text| {
            // Argo CD also carries on without global projects if the setting is invalid.
            let parsed = serde_yaml::from_str(text);
            parsed.inspect_err(|error| tracing::warn!(%error, "globalProjects in argocd-cm is invalid")).ok()
        });
        Self {
            tracking_label: (setting("application.resourceTrackingMethod") == Some("label")).then(|| label.to_owned()),
            installation_id: setting("installationID").unwrap_or_default().to_owned(),
            tracking_settings: ["application.resourceTrackingMethod", "application.instanceLabelKey"]
                .map(|key| setting(key).map(str::to_owned)),
            global_projects: global_projects.unwrap_or_default(),
        }
    }

    /// Returns the settings that are in Argo CD's cache key.
    pub(super) fn tracking_key(&self) -> impl Serialize {
        (&self.tracking_settings, &self.installation_id)
    }

    /// Returns the names of the global projects that apply to a project. An invalid selector ends the list.
    pub(super) fn global_projects_of(&self, project: &AppProject) -> impl Iterator<Item = &str> {
        let labels = project.metadata.labels.clone().unwrap_or_default();
        let others = self.global_projects.iter().filter(|global| global.project_name != project.name());
        let selectors = others.map_while(|global| {
            Some((global, Selector::try_from(global.label_selector.clone().unwrap_or_default()).ok()?))
        });
        selectors.filter(move |(_, selector)| selector.matches(&labels)).map(|(global, _)| global.project_name.as_str())
    }
}
