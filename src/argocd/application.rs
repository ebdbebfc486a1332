//! Reads an Application, and keeps only what we use so that thousands are cheap to hold.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value as Json;

use super::cache_key::source_digests;
use super::sync::{Resources, SyncPolicy};
use super::{Digest, FIELD_MANAGER, Source, from_json, or_empty};
use crate::source::ObjectId;

const LONGEST_MESSAGE: usize = 600;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "StoredApplication")]
pub struct Application {
    /// Holds only the name, namespace, UID, resource version, deletion time and the annotations named below.
    pub metadata: ObjectMeta,
    pub project: String,
    pub destination: Destination,
    /// The repo server renders these sources. They come from `source`, `sources`, or a hydrator's dry source.
    pub sources: Vec<Source>,
    /// Each source has a digest of all that it contributes to Argo CD's cache key.
    pub source_digests: Vec<Digest>,
    /// The Application has a `sourceHydrator`, which commits the output to Git.
    pub is_hydrated: bool,
    pub sync_policy: SyncPolicy,
    /// An operation is asked for or running.
    pub is_operating: bool,
    /// The pending request for a refresh was written by a broker, and not by a person.
    pub is_refreshed_by_broker: bool,
    /// An ApplicationSet owns the Application, and has started one of its syncs.
    pub is_synced_by_application_set: bool,
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Destination {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub server: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub sync: SyncStatus,
    /// Argo CD last compared a single `source` at this revision.
    pub revision: String,
    /// Argo CD last compared the items of `sources` at these revisions, in their order.
    pub revisions: Vec<String>,
    /// The last comparison was made for the sources and destination that the spec has now.
    pub is_for_spec: bool,
    pub reconciled_at: Option<Timestamp>,
    /// Names the namespace of the Argo CD that manages the Application. It is empty until one does.
    pub controller_namespace: String,
    pub conditions: Vec<Condition>,
    pub resources: Resources,
    /// At least one sync has succeeded.
    pub was_deployed: bool,
    /// Lists the revisions of the last sync, if it is running or has failed.
    pub unfinished_sync: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum SyncStatus {
    Synced,
    OutOfSync,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// A long message is cut short.
    pub message: String,
}

/// Says what the broker does when an Application's output has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    #[default]
    Refresh,
    Sync,
    Ignore,
}

impl Application {
    pub const REFRESH: &str = "argocd.argoproj.io/refresh";
    pub const REFRESH_TIMESTAMP: &str = "argocd.argoproj.io/refresh-timestamp";
    pub const GENERATE_PATHS: &str = "argocd.argoproj.io/manifest-generate-paths";
    pub const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
    pub const ON_CHANGE: &str = "argocd-templating.io/on-change";
    /// This advice is for the owner of an Application that [`Self::is_under_rolling_sync`].
    pub const ROLLING_SYNC_ADVICE: &str = "its ApplicationSet has the strategy RollingSync, which syncs it only after \
        a new revision or spec. So a change of looked-up data leaves it OutOfSync: sync it by hand, or take it out of \
        RollingSync and turn on selfHeal.";

    /// Reads an Application that a user has written. A malformed spec is an error here, unlike in a stored Application.
    pub fn from_object(object: serde_json::Value) -> Result<Self, String> {
        let explain = |error| format!("{error}. Numbers and booleans in parameters and revisions need quotes.");
        let spec = from_json(object["spec"].clone()).map_err(explain)?;
        Ok(StoredApplication { spec, ..from_json(object).map_err(explain)? }.into())
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Returns the resource version, which etcd counts up.
    pub fn version(&self) -> Option<u64> {
        self.metadata.resource_version.as_ref()?.parse().ok()
    }

    /// Returns whether the controller was told to skip the Application. The values are those that Go takes for true.
    pub fn skips_reconcile(&self) -> bool {
        matches!(self.annotation(Self::SKIP_RECONCILE), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Reads the annotation `on-change`. An unknown value is returned as the error.
    pub fn on_change(&self) -> Result<OnChange, &str> {
        match self.annotation(Self::ON_CHANGE).map(str::trim) {
            None | Some("" | "refresh") => Ok(OnChange::Refresh),
            Some("sync") => Ok(OnChange::Sync),
            Some("ignore") => Ok(OnChange::Ignore),
            Some(unknown) => Err(unknown),
        }
    }

    /// RollingSync turns automated syncs off and starts each sync itself, so the Application alone shows it.
    pub fn is_under_rolling_sync(&self) -> bool {
        self.is_synced_by_application_set && self.sync_policy.automated().is_none()
    }

    /// Returns whether more than one source gives manifests. A source that is only a `ref` gives none.
    pub fn has_several_sources(&self) -> bool {
        self.sources.iter().filter(|source| source.gives_manifests()).count() > 1
    }

    /// Returns the release names that several sources with the parameter `remember` share.
    pub fn shared_memories(&self) -> std::collections::BTreeSet<String> {
        let remembering = self
            .plugin_sources()
            .filter(|source| source.text_parameter("remember").is_some_and(|it| it.eq_ignore_ascii_case("true")));
        let releases: Vec<_> =
            remembering.map(|source| source.text_parameter("releaseName").unwrap_or(self.name())).collect();
        let is_shared = |release: &&&str| releases.iter().filter(|other| other == release).count() > 1;
        releases.iter().filter(is_shared).map(|release| (*release).to_owned()).collect()
    }

    pub fn plugin_sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.names_plugin())
    }

    /// Returns the revision at which the source of that index was last compared.
    pub fn revision_of(&self, index: usize) -> Option<&str> {
        let Status { revision, revisions, .. } = &self.status;
        let revision = if revisions.is_empty() && index == 0 { revision } else { revisions.get(index)? };
        if revision.is_empty() || self.is_hydrated { None } else { Some(revision) }
    }
}

/// Mirrors an Application as the API server sends it. Serde skips all other fields without building them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredApplication {
    metadata: StoredMetadata,
    #[serde(deserialize_with = "or_empty")]
    spec: Spec,
    operation: Option<Operation>,
    status: StoredStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Time>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Owner>,
    managed_fields: Vec<ManagedFields>,
}

/// Describes one writer of the object. Of the fields that it owns, only the request for a refresh is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: OwnedFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnedFields {
    #[serde(rename = "f:metadata", alias = "f:annotations")]
    inner: Option<Box<Self>>,
    #[serde(rename = "f:argocd.argoproj.io/refresh")]
    refresh: Option<IgnoredAny>,
}

impl OwnedFields {
    fn has_refresh(&self) -> bool {
        self.refresh.is_some() || self.inner.as_deref().is_some_and(Self::has_refresh)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    project: String,
    destination: Destination,
    source: Option<StoredSource>,
    sources: Vec<StoredSource>,
    source_hydrator: Option<Hydrator>,
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hydrator {
    dry_source: StoredSource,
}

/// Pairs a parsed source with all its fields as they were written.
#[derive(Default)]
struct StoredSource(Source, Json);

impl<'de> Deserialize<'de> for StoredSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        Ok(Self(Source::deserialize(&json).map_err(de::Error::custom)?, json))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredStatus {
    #[serde(deserialize_with = "or_empty")]
    sync: StoredComparison,
    #[serde(deserialize_with = "or_empty")]
    reconciled_at: Option<Timestamp>,
    controller_namespace: String,
    #[serde(deserialize_with = "or_empty")]
    conditions: Vec<Condition>,
    resources: Resources,
    operation_state: Option<OperationState>,
    history: Option<Vec<Operation>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredComparison {
    status: SyncStatus,
    revision: String,
    revisions: Vec<String>,
    compared_to: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperationState {
    phase: String,
    operation: Operation,
    #[serde(rename = "syncResult")]
    result: SyncResult,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SyncResult {
    resources: Option<Vec<ObjectId>>,
    revision: String,
    revisions: Vec<String>,
}

/// Describes a sync that is requested, running or past.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Operation {
    initiated_by: Initiator,
    sync: Option<Revisions>,
}

/// A sync has one revision for a single source, or one for each of several.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Revisions {
    revision: String,
    revisions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Initiator {
    username: String,
}

impl Spec {
    fn take_sources(&mut self) -> (Vec<Source>, Vec<Json>) {
        let sources = match self.source_hydrator.take() {
            Some(hydrator) => vec![hydrator.dry_source],
            None if self.sources.is_empty() => self.source.take().into_iter().collect(),
            None => std::mem::take(&mut self.sources),
        };
        sources.into_iter().map(|StoredSource(source, json)| (source, json)).unzip()
    }
}

impl From<StoredApplication> for Application {
    fn from(StoredApplication { metadata, mut spec, operation, mut status }: StoredApplication) -> Self {
        let is_hydrated = spec.source_hydrator.is_some();
        let (sources, as_written) = spec.take_sources();
        let StoredComparison { status: sync, revision, revisions, mut compared_to } = status.sync;
        // A hydrator's comparison is of the branch that it writes to, never of its dry source.
        let is_for_spec =
            compared_to.destination == spec.destination && (is_hydrated || compared_to.take_sources().0 == sources);
        for Condition { message, .. } in &mut status.conditions {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
            message.shrink_to_fit();
        }
        let last_operation = status.operation_state.iter().map(|state| &state.operation);
        let mut operations = status.history.iter().flatten().chain(last_operation);
        let is_synced_by_application_set = metadata.owner_references.iter().any(|owner| owner.kind == "ApplicationSet")
            && operations.any(|operation| operation.initiated_by.username == "applicationset-controller");
        // A failed comparison lists no CRD, since only the manifests tell Argo CD that a CRD is the Application's.
        let synced = status.operation_state.iter().flat_map(|state| state.result.resources.iter().flatten());
        for id in synced.filter(|id| id.is_definition()) {
            status.resources.inventory.add(&ObjectId { namespace: String::new(), ..id.clone() }, "v1");
        }
        let mut writers = metadata.managed_fields.iter();
        let is_refreshed_by_broker = writers.any(|it| it.manager == FIELD_MANAGER && it.fields_v1.has_refresh());
        let unfinished = status.operation_state.iter().filter(|state| state.phase != "Succeeded");
        let applied = unfinished.flat_map(|it| it.result.revisions.iter().chain([&it.result.revision]));
        // A sync has no result until its first step has ended, by when it has applied the first hooks.
        let requested =
            operation.iter().flat_map(|it| &it.sync).flat_map(|it| it.revisions.iter().chain([&it.revision]));
        let unfinished_sync = applied.chain(requested).filter(|revision| !revision.is_empty()).cloned().collect();
        let is_running = status.operation_state.is_some_and(|state| matches!(&*state.phase, "Running" | "Terminating"));
        Self {
            metadata: metadata.into(),
            project: if spec.project.is_empty() { "default".into() } else { spec.project },
            destination: spec.destination,
            sources,
            source_digests: source_digests(&as_written),
            is_hydrated,
            sync_policy: spec.sync_policy,
            is_operating: operation.is_some() || is_running,
            is_refreshed_by_broker,
            is_synced_by_application_set,
            status: Status {
                sync,
                revision,
                revisions,
                is_for_spec,
                reconciled_at: status.reconciled_at,
                controller_namespace: status.controller_namespace,
                conditions: status.conditions,
                resources: status.resources,
                unfinished_sync,
                was_deployed: status.history.is_some_and(|history| !history.is_empty()),
            },
        }
    }
}

impl From<StoredMetadata> for ObjectMeta {
    fn from(stored: StoredMetadata) -> Self {
        use Application as A;
        let StoredMetadata { name, namespace, uid, resource_version, deletion_timestamp, mut annotations, .. } = stored;
        annotations.retain(|key, _| [A::REFRESH, A::GENERATE_PATHS, A::SKIP_RECONCILE, A::ON_CHANGE].contains(&&**key));
        let annotations = Some(annotations).filter(|annotations| !annotations.is_empty());
        Self { name, namespace, uid, resource_version, deletion_timestamp, annotations, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(spec: Json, status: Json) -> Application {
        let annotations = json!({"note": "long", Application::ON_CHANGE: "sync"});
        let metadata = json!({"name": "web", "namespace": "shop", "annotations": annotations});
        serde_json::from_str(&json!({"metadata": metadata, "spec": spec, "status": status}).to_string()).unwrap()
    }

    fn source(path: &str) -> Json {
        json!({"repoURL": "https://git.example/a", "path": path, "plugin": {"name": "argocd-templating-v1.0"}})
    }

    #[test]
    fn only_what_we_use_is_kept() {
        let status = json!({"conditions": [{"type": "ComparisonError", "message": format!("x{}", "é".repeat(400))}]});
        let application = stored(json!({"source": source("a"), "sources": null}), status);
        assert_eq!((application.annotation("note"), application.on_change()), (None, Ok(OnChange::Sync)));
        assert_eq!(application.status.conditions[0].message.len(), LONGEST_MESSAGE - 1);
        assert_eq!((application.project.as_str(), application.plugin_sources().count()), ("default", 1));
    }

    #[test]
    fn a_request_for_a_refresh_belongs_to_whoever_wrote_it() {
        let is_brokers = |manager: &str, annotation: &str| {
            let fields =
                json!({"f:metadata": {"f:annotations": {".": {}, format!("f:{annotation}"): {}}}, "f:spec": {}});
            let metadata = json!({"managedFields": [{"manager": manager, "fieldsV1": fields}]});
            Application::deserialize(json!({"metadata": metadata})).unwrap().is_refreshed_by_broker
        };
        assert!(is_brokers(FIELD_MANAGER, Application::REFRESH));
        assert!(!is_brokers("argocd-server", Application::REFRESH));
        assert!(!is_brokers(FIELD_MANAGER, Application::REFRESH_TIMESTAMP));
    }

    #[test]
    fn a_sync_is_unfinished_from_its_request_on() {
        let unfinished = |object| Application::deserialize(object).unwrap().status.unfinished_sync;
        let state = |phase| json!({"operationState": {"phase": phase, "syncResult": {"revision": "old"}}});
        assert_eq!(
            unfinished(json!({"operation": {"sync": {"revision": "new"}}, "status": state("Succeeded")})),
            ["new"]
        );
        assert_eq!(unfinished(json!({"status": state("Failed")})), ["old"]);
        assert!(unfinished(json!({"status": state("Succeeded")})).is_empty());
    }

    #[test]
    fn a_hydrator_outranks_sources_which_outrank_source() {
        let paths = |spec| stored(spec, json!({})).sources.into_iter().map(|source| source.path).collect::<Vec<_>>();
        let mut spec = json!({"source": source("a"), "sources": [source("b"), source("c")]});
        assert_eq!(paths(spec.clone()), ["b", "c"]);
        spec["sourceHydrator"] = json!({"drySource": source("d")});
        assert_eq!(paths(spec), ["d"]);
    }

    #[test]
    fn a_comparison_of_an_older_spec_is_told_apart() {
        let spec = json!({"sources": [source("a")], "destination": {"namespace": "shop"}});
        let compared = |path, namespace| {
            let compared_to =
                json!({"source": {"repoURL": ""}, "sources": [source(path)], "destination": {"namespace": namespace}});
            stored(spec.clone(), json!({"sync": {"revisions": ["abc"], "comparedTo": compared_to}}))
        };
        assert!(compared("a", "shop").status.is_for_spec);
        assert!(!compared("b", "shop").status.is_for_spec && !compared("a", "other").status.is_for_spec);
        assert_eq!(compared("a", "shop").revision_of(0), Some("abc"));
    }

    #[test]
    fn values_of_any_depth_hide_neither_their_application_nor_its_list() {
        let mut chart = source("a");
        chart["helm"] = json!({"valuesObject": (0..200).fold(json!(1), |inner, _| json!({"a": [inner]}))});
        let spec = json!({"project": "shop", "sources": [chart, source("b")]});
        let application = stored(spec.clone(), json!({"sync": {"comparedTo": spec}}));
        assert_eq!((application.project.as_str(), application.sources.len()), ("shop", 2));
        assert!(application.status.is_for_spec);
    }

    #[test]
    fn a_malformed_spec_is_empty_in_a_cluster_and_an_error_in_a_file() {
        assert!(stored(json!({"source": 7}), json!({})).sources.is_empty());
        let error = Application::from_object(json!({"spec": {"source": {"targetRevision": 1.2}}})).unwrap_err();
        assert!(error.contains("need quotes"), "{error}");
    }
}
