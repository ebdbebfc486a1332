//! A snapshot reduces an Application to the fields that the ledger decides by.

use std::collections::BTreeMap;

use crate::argocd::{Application, CacheEntry, Digest, OnChange, Overridden, PLUGIN_NAME, Source, SyncStatus};

/// Argo CD's errors contain one of these if the plugin failed or could not be reached. The wording varies by version.
const SIGNS_OF_OUR_ERROR: [&str; 4] =
    ["argocd-templating generate", PLUGIN_NAME, "plugin sidecar failed", "CMP processing failed"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplicationSnapshot {
    /// Holds the Application's resource version.
    pub version: u64,
    /// Digests the UID, the project and the destination.
    pub placement: Digest,
    pub project: String,
    pub sources: Vec<SourceSnapshot>,
    pub on_change: OnChange,
    /// With `manifest-generate-paths`, Argo CD moves a cache entry on to a commit that does not touch it.
    pub moves_entries: bool,
    pub is_refreshing: bool,
    pub is_refreshing_hard: bool,
    pub is_syncing: bool,
    pub is_automated: bool,
    pub heals_itself: bool,
    pub is_out_of_sync: bool,
    pub is_under_rolling_sync: bool,
    pub skips_reconcile: bool,
    pub shows_our_error: bool,
}

/// Describes one source. Every source is followed, because a `.argocd-source.yaml` can switch any to the plugin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceSnapshot {
    /// Digests what the spec contributes to a request.
    pub digest: Digest,
    /// Digests all of the spec that is in Argo CD's cache key, which is more than a request shows.
    pub variant: Digest,
    pub names_plugin: bool,
    pub namespace: String,
    pub location: Digest,
    /// Holds the name in the chart's `Chart.yaml`. It is empty unless the source is a chart repository.
    pub chart: String,
    pub parameters: Digest,
    /// This is `None` if Argo CD substitutes variables in the values.
    pub env: Option<Digest>,
    pub target_revision: String,
    /// Names the revision in use. It is `None` until Argo CD has compared this spec without an error.
    pub revision: Option<String>,
}

impl ApplicationSnapshot {
    pub fn of(application: &Application) -> Self {
        let status = &application.status;
        let automated = application.sync_policy.automated();
        // A refresh does not make the hydrator render again.
        let is_followed = !application.is_hydrated && !application.is_being_deleted();
        let followed = if is_followed { &application.sources[..] } else { &[] };
        let sources = followed.iter().enumerate();
        let sources: Vec<_> = sources.map(|(index, source)| SourceSnapshot::of(application, index, source)).collect();
        let mut errors = status.conditions.iter().filter(|condition| condition.kind == "ComparisonError");
        Self {
            version: application.version().unwrap_or_default(),
            placement: Digest::of(&(application.uid(), &application.project, &application.destination)),
            project: application.project.clone(),
            on_change: application.on_change().unwrap_or_default(),
            moves_entries: application.annotation(Application::GENERATE_PATHS).is_some_and(|paths| !paths.is_empty()),
            is_refreshing: application.annotation(Application::REFRESH).is_some(),
            is_refreshing_hard: application.annotation(Application::REFRESH) == Some("hard"),
            is_syncing: application.is_operating,
            is_automated: automated.is_some(),
            heals_itself: automated.is_some_and(|automated| automated.self_heal),
            is_out_of_sync: status.sync == SyncStatus::OutOfSync,
            is_under_rolling_sync: application.is_under_rolling_sync(),
            skips_reconcile: application.skips_reconcile(),
            shows_our_error: errors.any(|error| is_our_error(&error.message, &sources)),
            sources,
        }
    }

    /// Returns whether Argo CD has compared the present spec without an error.
    pub fn is_compared(&self) -> bool {
        self.sources.iter().any(|source| source.revision.is_some())
    }
}

fn is_our_error(message: &str, sources: &[SourceSnapshot]) -> bool {
    // Another source of the Application may use another plugin.
    let number = message.split_once("manifest for source ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let is_our_source = match number.and_then(|number: usize| sources.get(number.checked_sub(1)?)) {
        Some(source) => source.names_plugin,
        None => sources.iter().any(|source| source.names_plugin),
    };
    is_our_source && SIGNS_OF_OUR_ERROR.iter().any(|sign| message.contains(sign))
}

impl SourceSnapshot {
    fn of(application: &Application, index: usize, source: &Source) -> Self {
        let status = &application.status;
        let namespace = &application.destination.namespace;
        let env: BTreeMap<_, _> = source.plugin.env.iter().map(|variable| (&variable.name, &variable.value)).collect();
        let location = source.location();
        let parameters = Digest::of(&source.plugin.parameters);
        let has_no_place =
            source.path.is_empty() && source.chart.is_empty() && !source.repository.starts_with("oci://");
        let is_only_a_ref = has_no_place && application.sources.len() > 1;
        let has_variables = env.values().any(|value| value.contains('$'));
        let is_compared = status.is_for_spec && status.sync != SyncStatus::Unknown;
        Self {
            digest: Digest::of(&(namespace, location, &source.chart, &source.plugin.name, parameters, &env)),
            variant: application.source_digests.get(index).copied().unwrap_or_default(),
            names_plugin: source.names_plugin() && !is_only_a_ref,
            chart: source.chart.rsplit('/').next().unwrap_or_default().to_owned(),
            namespace: namespace.clone(),
            location,
            parameters,
            env: if has_variables { None } else { Some(Digest::of(&env)) },
            target_revision: source.target_revision.clone(),
            revision: if is_compared { application.revision_of(index).map(str::to_owned) } else { None },
        }
    }

    /// Returns whether Argo CD would make this request for the source, at some revision.
    pub fn describes(&self, entry: &CacheEntry) -> bool {
        let has_settings = match entry.overridden {
            Some(Overridden::Parameters) => true,
            Some(Overridden::Settings) => self.parameters == entry.parameters,
            None => {
                self.names_plugin && self.parameters == entry.parameters && self.env.is_none_or(|env| env == entry.env)
            }
        };
        let is_chart = self.chart.is_empty() || entry.chart.is_empty() || self.chart == entry.chart;
        has_settings && is_chart && self.namespace == entry.namespace && self.location == entry.location()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_ours_in_each_versions_words_but_only_for_our_source() {
        let sources = [false, true].map(|names_plugin| SourceSnapshot { names_plugin, ..SourceSnapshot::default() });
        for (number, cause, is_ours) in [
            (2, "plugin sidecar failed. error generating manifests in cmp: context canceled", true),
            (2, "Manifest generation error (cached): CMP processing failed for application \"web\": EOF", true),
            (1, "CMP processing failed for application \"web\": EOF", false),
            (2, "failed to list refs: connection refused", false),
        ] {
            let message =
                format!("Failed to load target state: failed to generate manifest for source {number} of 2: {cause}");
            assert_eq!(is_our_error(&message, &sources), is_ours, "{message}");
        }
    }
}
