//! An Application, reduced to what the ledger decides by.

use std::collections::BTreeMap;

use crate::argocd::{Application, CacheEntry, Digest, OnChange, Overridden, PLUGIN_NAME, Source, SyncStatus};

/// What Argo CD's errors say if this plugin failed, or could not be reached.
const SIGNS_OF_OUR_ERROR: [&str; 3] = ["argocd-templating generate", PLUGIN_NAME, "plugin sidecar failed"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    /// Of the UID, the project and the destination.
    pub placement: Digest,
    pub project: String,
    pub slots: Vec<Slot>,
    pub on_change: OnChange,
    /// With `manifest-generate-paths`, Argo CD moves a cache entry on to a commit that does not touch it.
    pub moves_entries: bool,
    pub is_refreshing: bool,
    pub is_refreshing_hard: bool,
    pub is_syncing: bool,
    pub is_automated: bool,
    pub heals_itself: bool,
    pub is_out_of_sync: bool,
    pub shows_our_error: bool,
}

/// One source. Each has a slot, because a `.argocd-source.yaml` can switch any over to the plugin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    /// Of all in the spec that is in Argo CD's cache key.
    pub digest: Digest,
    pub names_plugin: bool,
    pub namespace: String,
    pub location: Digest,
    /// As in its `Chart.yaml`. Empty unless the source is a chart repository.
    pub chart: String,
    pub parameters: Digest,
    /// `None` if Argo CD fills in variables.
    pub env: Option<Digest>,
    pub target_revision: String,
    /// The revision in use. `None` until Argo CD has compared this spec without an error.
    pub revision: Option<String>,
}

/// A request for a hard refresh, as the API server showed it on an Application while a render was running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HardRefresh {
    /// The Application's resource version at that moment.
    pub(super) version: u64,
}

impl HardRefresh {
    pub fn of(application: &Application) -> Option<Self> {
        if application.annotation(Application::REFRESH) != Some("hard") {
            return None;
        }
        Some(Self { version: application.metadata.resource_version.as_ref()?.parse().ok()? })
    }
}

impl Subject {
    pub fn of(application: &Application) -> Self {
        let (status, automated) = (&application.status, application.sync_policy.automated());
        // A refresh does not make the hydrator render again.
        let is_followed = !application.is_hydrated && !application.is_being_deleted();
        let sources = application.sources.iter().enumerate().filter(|_| is_followed);
        let slots: Vec<_> = sources.map(|(index, source)| Slot::of(application, index, source)).collect();
        let mut errors = status.conditions.iter().filter(|condition| condition.kind == "ComparisonError");
        Self {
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
            shows_our_error: slots.iter().any(|slot| slot.names_plugin)
                && errors.any(|error| SIGNS_OF_OUR_ERROR.iter().any(|sign| error.message.contains(sign))),
            slots,
        }
    }
}

impl Slot {
    fn of(application: &Application, index: usize, source: &Source) -> Self {
        let (status, namespace) = (&application.status, &application.destination.namespace);
        let env: BTreeMap<_, _> = source.plugin.env.iter().map(|variable| (&variable.name, &variable.value)).collect();
        let (location, parameters) = (source.location(), Digest::of(&source.plugin.parameters));
        let has_no_place =
            source.path.is_empty() && source.chart.is_empty() && !source.repository.starts_with("oci://");
        let is_only_a_ref = has_no_place && application.sources.len() > 1;
        let is_compared = status.is_for_spec && status.sync != SyncStatus::Unknown;
        Self {
            digest: Digest::of(&(namespace, location, &source.chart, &source.plugin.name, parameters, &env)),
            names_plugin: source.names_plugin() && !is_only_a_ref,
            chart: source.chart.rsplit('/').next().unwrap_or_default().to_owned(),
            namespace: namespace.clone(),
            location,
            parameters,
            env: (!env.values().any(|value| value.contains('$'))).then(|| Digest::of(&env)),
            target_revision: source.target_revision.clone(),
            revision: application.revision_of(index).filter(|_| is_compared).map(str::to_owned),
        }
    }

    /// Whether Argo CD would make this request for the slot, at some revision.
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
